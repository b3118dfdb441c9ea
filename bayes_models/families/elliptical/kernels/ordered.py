"""Shapes whose variances fall from axis to axis in every component: Bagnato's pattern VE.

The precisions p are sorted exponential draws, so their gaps are independent and exponential.
"""

import math

import numpy as np

from bayes_models.families.elliptical.kernels.core import GIBBS, SHAPE, Core, part
from bayes_models.families.elliptical.kernels.linear import move_gamma, multiply
from bayes_models.numerics.tilted import tilted_step
from inference.arrays import Floats, Ints
from inference.subroutines import subroutine


@subroutine()
def _scale_runs(
    rng: np.random.Generator, root: Floats, size: float, spread: Floats, rate: float
) -> None:
    """Scale each run of neighbours: precisions that the order presses together move as one."""
    d = len(root)
    for first in range(d):
        for last in range(first + 1, d + 1):
            up = 0.0
            for a in range(first, last):
                up += (rate + 0.5 * spread[a]) * root[a] ** 2
            power = (last - first) * (1.0 + 0.5 * size)
            lower = (root[first - 1] / root[first]) ** 2 if first > 0 else 0.0
            upper = (root[last] / root[last - 1]) ** 2 if last < d else math.inf
            c = tilted_step(rng, power, up, 0.0, power, lower, upper)
            multiply(root[first:last], math.sqrt(c))


@subroutine()
def move_ordered(core: Core, rng: np.random.Generator, slots: Ints, mode: int) -> float:
    rate, gap = 0.5 * core.shape_rate[0], core.vectors[0]
    log_ratio = 0.0
    for slot in slots:
        root, size, spread = part(core, SHAPE, slot), core.sizes[slot], core.spread[slot]
        if mode == GIBBS:
            _scale_runs(rng, root, size, spread, rate)
            continue
        below = 0.0
        for a in range(len(root)):
            # A gamma gap with about the mean and variance that this axis alone would give it.
            prior_rate = (len(root) - a) * rate
            own_rate = prior_rate + 0.5 * spread[a]
            best, sd = (1.0 + 0.5 * size) / own_rate, math.sqrt(1.0 + 0.5 * size) / own_rate
            mean = max(best - below, 0.0) + sd * sd / (sd + abs(best - below))
            shape = max((mean / sd) ** 2, 1.0)
            more_shape, more_rate = (shape - 1.0, shape / mean - prior_rate) if size else (0.0, 0.0)
            gap[0] = max(root[a] ** 2 - below, 1e-300)
            log_ratio += move_gamma(rng, gap, 1.0, prior_rate, more_shape, more_rate, mode)
            below += gap[0]
            root[a] = math.sqrt(below)
    return log_ratio
