"""EEE, VEE, EVV and VVV, where shape and orientation go together as one Wishart matrix."""

import math

import numpy as np

from bayes_models.families.elliptical.kernels.core import SHAPE, Core, Tag, part
from bayes_models.families.elliptical.kernels.dense import finish_refresh
from bayes_models.families.elliptical.kernels.linear import copy, log_diagonal
from bayes_models.families.elliptical.kernels.scales import move_scales, multiplier
from inference.arrays import Ints
from inference.subroutines import subroutine


@subroutine()
def derive(_: "Matrix", core: Core, slot: int) -> float:
    d, shape = len(core.values), part(core, SHAPE, slot)
    factor = math.sqrt(multiplier(core, slot, d))
    for i in range(d):
        for j in range(i + 1):
            core.root[slot, i, j] = factor * shape[i * d + j]
    finish_refresh(core, slot)
    return log_diagonal(core.root[slot], d)


@subroutine()
def move_covariance(
    _: "Matrix", core: Core, rng: np.random.Generator, slots: Ints, mode: int
) -> float:
    d = len(core.values)
    for slot in slots:
        for i in range(d):
            copy(core.spread[slot, i * d : (i + 1) * d], core.gram[slot, 1 + i, 1:])
    return move_scales(core, rng, slots, mode)


class Matrix(Tag):
    derive = staticmethod(derive)
    move_covariance = staticmethod(move_covariance)
