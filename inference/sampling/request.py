"""The checked arguments of ``inference.sample``."""

from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from inference.sampling.tasks import require_executor


@dataclass(frozen=True)
class Request:
    draws: int | None
    tune: int | None
    chains: int
    cores: int
    thin: int
    rng: np.random.Generator
    progressbar: bool
    executor: Executor | None = None

    def __post_init__(self) -> None:
        for name, least in [("draws", 1), ("tune", 0), ("chains", 1), ("cores", 1), ("thin", 1)]:
            value = getattr(self, name)
            if value is not None or name not in ("draws", "tune"):
                require_whole(name, value, least)
        require_executor(self.executor)


def require_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"`{name}` must be a whole number from {least} up, not {value!r}.")
