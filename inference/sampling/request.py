"""The checked arguments of ``inference.sample``."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np


@dataclass(frozen=True)
class Request:
    draws: int | None
    tune: int | None
    chains: int
    cores: int
    thin: int
    rng: np.random.Generator
    progressbar: bool

    def __post_init__(self) -> None:
        for name, least in [("draws", 1), ("tune", 0), ("chains", 1), ("cores", 1), ("thin", 1)]:
            value = getattr(self, name)
            if value is None and name in ("draws", "tune"):
                continue
            if not isinstance(value, Integral) or int(value) < least:
                raise ValueError(f"`{name}` must be a whole number from {least} up, not {value!r}.")
