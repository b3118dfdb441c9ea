"""Summaries that treat angles as angles. `turn` is 360 or 2π."""

import numpy as np

from inference.arrays import Floats


def wrap(angles: Floats, lowest: float | Floats, turn: float) -> Floats:
    """The same angles, from `lowest` up to a turn above it."""
    return angles - turn * np.floor((angles - lowest) / turn)


def circular_mean(angles: Floats, lowest: float | Floats, turn: float) -> Floats:
    """Along the first axis, leaving out NaN."""
    radians = angles * (2 * np.pi / turn)
    mean = np.arctan2(np.nansum(np.sin(radians), axis=0), np.nansum(np.cos(radians), axis=0))
    return wrap(mean * (turn / (2 * np.pi)), lowest, turn)


def gathered(angles: Floats, lowest: float | Floats, turn: float) -> Floats:
    """Each within half a turn of the circular mean, so that means and quantiles are right."""
    return wrap(angles, circular_mean(angles, lowest, turn) - turn / 2, turn)
