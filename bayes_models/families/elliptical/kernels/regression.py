"""Structures whose basis holds regression coefficients, and whose scales are of the residuals."""

from typing import Any

import numpy as np

from bayes_models.families.elliptical.kernels.core import BASIS, GIBBS, Core, dispatched, part
from bayes_models.families.elliptical.kernels.scales import find_precisions, move_scales
from inference.arrays import Floats, Ints
from inference.subroutines import subroutine


@dispatched
def move_coefficients(
    structure: Any, core: Core, rng: np.random.Generator, slots: Ints, mode: int
) -> float:
    """Move the basis under its normal conditional, given ``core.precisions``."""
    raise NotImplementedError


@dispatched
def find_spread(structure: Any, core: Core, slot: int, basis: Floats) -> None:
    """Set the slot's sums of squared residuals under this basis."""


@subroutine()
def move_regression(
    structure: Any, core: Core, rng: np.random.Generator, slots: Ints, mode: int
) -> float:
    """A proposal may not look at the slot's coefficients, so it takes the spare slot's."""
    for slot in slots:
        source = slot if mode == GIBBS else len(core.sizes) - 1
        find_spread(structure, core, slot, part(core, BASIS, source))
    log_ratio = move_scales(core, rng, slots, mode)
    for slot in slots:
        find_precisions(core, slot, core.precisions[slot])
    return log_ratio + move_coefficients(structure, core, rng, slots, mode)
