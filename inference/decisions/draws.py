"""Draws for a set of units, as one checked array with its labels set aside."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

_BLOCK_ELEMENTS = 60_000  # temporaries of this size stay in the processor's cache


class UnitDraws(NamedTuple):
    """`values` is shaped (chain, draw, unit)."""

    values: NDArray[Any]
    units: pd.Index

    @property
    def pooled(self) -> NDArray[Any]:
        """All chains end to end, shaped (draw, unit)."""
        return self.values.reshape(-1, len(self.units))


def unit_draws(draws: ArrayLike | UnitDraws) -> UnitDraws:
    """Check a DataArray, a DataFrame of draws × units, or an array ([chain,] draw[, unit])."""
    if isinstance(draws, UnitDraws):
        return draws
    units = None
    if isinstance(draws, xr.Dataset | xr.DataTree):
        raise TypeError("Pass the draws of one variable, such as post.posterior['effect'].")
    if isinstance(draws, xr.DataArray):
        others = [dim for dim in draws.dims if dim not in ("chain", "draw")]
        if "draw" not in draws.dims or len(others) > 1:
            raise ValueError(
                f"Draws need the dimensions chain, draw and one for the units, not {draws.dims}."
            )
        if others:
            units = draws.get_index(others[0])
        else:
            draws = draws.expand_dims("unit")
        draws = draws.transpose("chain", "draw", ..., missing_dims="ignore")
    elif isinstance(draws, pd.DataFrame):
        units = draws.columns
    values = np.asarray(draws)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"Draws must be numbers, not {values.dtype}.")
    if not 1 <= values.ndim <= 3 or values.size == 0:
        raise ValueError(
            f"Draws must be shaped (chain, draw, unit) or (draw, unit), not {values.shape}."
        )
    if values.ndim < 3:
        values = values.reshape(1, len(values), -1)
    if units is None:
        units = pd.RangeIndex(values.shape[-1], name="unit")
    finite = np.isfinite(values).all(axis=(0, 1))
    if not finite.all():
        raise ValueError(f"The draws of unit '{units[finite.argmin()]}' hold NaN or infinity.")
    return UnitDraws(values, units)


def blocks(count: int, width: int) -> Iterator[slice]:
    """Cut `count` items of `width` numbers each into slices that are cheap to work on."""
    step = max(1, _BLOCK_ELEMENTS // width)
    return (slice(start, start + step) for start in range(0, count, step))


def evenly_spaced(count: int, at_most: int) -> NDArray[np.intp]:
    """Positions of `at_most` items spread over `count`, or of them all."""
    return np.linspace(0, count - 1, min(count, at_most)).round().astype(np.intp)
