"""The prior of a component of angles, as maps from standard variables.

A direction is uniform. A concentration is (1 + ceiling)ᵇ − 1 with b ~ Beta(1, 2), so it may be 0 or
huge. The link λ is √((1 + κ₁)(1 + κ₂)) sinh z with z ~ Normal(0, 1), bent to stay under its own
ceiling. Without ceilings, tied angles would have an unbounded likelihood.
"""

import math
from typing import Any

import numpy as np

from bayes_models.families.circular.state import CONCENTRATION, LINK, CircularState
from inference.arrays import Floats
from inference.subroutines import subroutine

#: A standard deviation of 0.06 degrees.
GREATEST_CONCENTRATION = 1e6
_COARSEST_STEP = 2 * math.pi / 8


def find_ceilings(radians: Floats, weights: Floats) -> Floats:
    """Of κ₁, κ₂ and |λ|.

    Where angles were rounded to a step, no component may give one value a probability above 1.
    Otherwise a component would collapse on a common value.
    """
    ceilings = np.full(2, GREATEST_CONCENTRATION)
    for angle, column in enumerate(radians.T):
        seen = ~np.isnan(column) & (weights > 0)
        distinct, places = np.unique(column[seen].round(9), return_inverse=True)
        if 3 < len(distinct) < 0.8 * weights[seen].sum():
            step = min(_usual_step(distinct, np.bincount(places, weights[seen])), _COARSEST_STEP)
            ceilings[angle] = min(2 * np.pi / max(step, 1e-9) ** 2, GREATEST_CONCENTRATION)
    return np.append(ceilings, 2 * math.sqrt(ceilings.prod()))


def _usual_step(distinct: Floats, counts: Floats) -> float:
    """A short gap between neighbours that many rows share, so that a stray value has no say."""
    gaps = np.diff(distinct, append=distinct[0] + 2 * np.pi)
    shared = np.minimum(counts, np.roll(counts, -1))
    least, next_least = np.argsort(gaps)[:2]
    if gaps[least] < 0.4 * gaps[next_least]:  # one angle written in two ways, as 0 and 6.28
        shared[least] = 0.0
    return float(np.quantile(gaps, 0.2, weights=shared, method="inverted_cdf"))


def rounding_step(ceiling: float) -> float:
    """The step, in radians, that a concentration's ceiling stands for."""
    return math.sqrt(2 * math.pi / ceiling)


@subroutine()
def link_from(standard: Any, first: Any, second: Any, ceiling: float) -> Any:
    """λ from z. It serves numbers, arrays and PyTensor variables."""
    free = np.sqrt((1 + first) * (1 + second)) * np.sinh(standard)
    return free / np.sqrt(1 + (free / ceiling) ** 2)


@subroutine()
def standard_link(link: Any, first: Any, second: Any, ceiling: float) -> Any:
    """z from λ."""
    return np.arcsinh(link / np.sqrt((1 - (link / ceiling) ** 2) * (1 + first) * (1 + second)))


@subroutine()
def log_prior(state: CircularState, point: Floats) -> float:
    """The density of (μ, κ, λ), up to a constant."""
    density = 1.0
    for angle in range(1 + state.paired):
        concentration, ceiling = point[CONCENTRATION + angle], state.ceilings[angle]
        if not 0.0 < concentration < ceiling:
            return -math.inf
        density *= math.log((1 + ceiling) / (1 + concentration)) / (1 + concentration)
    if not state.paired:
        return math.log(density)
    first, second, link = point[CONCENTRATION], point[CONCENTRATION + 1], point[LINK]
    room = 1 - (link / state.ceilings[2]) ** 2
    if not room > 0.0:
        return -math.inf
    density /= room * math.sqrt(room * (1 + first) * (1 + second) + link * link)
    return math.log(density) - 0.5 * standard_link(link, first, second, state.ceilings[2]) ** 2
