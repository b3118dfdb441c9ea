"""How far each unit lies from a threshold in each draw."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from inference.arrays import Floats
from inference.decisions.draws import UnitDraws, blocks, unit_draws

type Side = Literal["above", "below"]


@dataclass(frozen=True, eq=False)
class Gaps:
    """Distances from a threshold, negative on the worse side, made a few units at a time.

    `threshold` broadcasts against the draws. `margin` moves it towards the worse side.
    """

    draws: UnitDraws
    threshold: Floats
    worse: Side
    margin: float = 0.0

    def __post_init__(self) -> None:
        if self.worse not in ("above", "below"):
            raise ValueError(f"`worse` must be 'above' or 'below', not {self.worse!r}.")

    def __iter__(self) -> Iterator[Floats]:
        """Yield arrays shaped (unit, chain, draw)."""
        chains, draws, units = self.draws.values.shape
        values = np.moveaxis(self.draws.values, -1, 0)
        threshold = np.moveaxis(np.broadcast_to(self.threshold, (chains, draws, units)), -1, 0)
        for block in blocks(units, chains * draws):
            gap = np.subtract(values[block], threshold[block], dtype=float, order="C")
            if self.worse == "above":
                gap *= -1
            gap += self.margin  # last, so that rounding cannot break a tie with the threshold
            yield gap


def gaps_from(
    draws: ArrayLike | UnitDraws, threshold: ArrayLike, worse: Side, margin: float
) -> Gaps:
    """Check the arguments of `inference.decide` that say what is worse."""
    if not (math.isfinite(margin) and margin >= 0):
        raise ValueError(f"`margin` must be zero or positive, not {margin}.")
    checked = unit_draws(draws)
    if isinstance(threshold, str):
        if threshold != "median":
            raise ValueError(f"`threshold` must be numeric or 'median', not {threshold!r}.")
        return Gaps(checked, median_unit(checked), worse, margin)
    if isinstance(threshold, pd.Series):
        threshold = threshold.reindex(checked.units)
    elif isinstance(threshold, xr.DataArray) and isinstance(draws, xr.DataArray):
        threshold = _aligned(threshold, draws)
    values = np.asarray(threshold, dtype=float)
    if not np.isfinite(values).all():
        raise ValueError("`threshold` must be finite, with a value for every unit and draw.")
    try:
        np.broadcast_to(values, checked.values.shape)
    except ValueError:
        raise ValueError(
            f"A threshold of shape {values.shape} does not broadcast against draws of shape "
            f"{checked.values.shape}. For one value in each draw, add a last axis of length 1."
        ) from None
    return Gaps(checked, values, worse, margin)


def median_unit(draws: UnitDraws) -> Floats:
    """The median over units in each draw, shaped (chain, draw, 1)."""
    pooled = draws.pooled
    count = pooled.shape[1]
    # Sorting is faster than np.median when many values tie.
    middles = [
        np.sort(pooled[block], axis=1)[:, [(count - 1) // 2, count // 2]]
        for block in blocks(*pooled.shape)
    ]
    return np.concatenate(middles).mean(axis=1, dtype=float).reshape(*draws.values.shape[:2], 1)


def _aligned(threshold: xr.DataArray, draws: xr.DataArray) -> Floats:
    if extra := set(threshold.dims) - set(draws.dims):
        raise ValueError(f"`threshold` has dimensions that the draws lack: {extra}.")
    spread = threshold.reindex_like(draws).broadcast_like(draws)
    ordered = spread.transpose("chain", "draw", ..., missing_dims="ignore").to_numpy()
    return ordered.reshape(draws.sizes.get("chain", 1), draws.sizes["draw"], -1)
