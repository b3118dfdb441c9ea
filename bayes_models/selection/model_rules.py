"""The prior over models in the form that kernels take. `included` is a boolean for each term."""

from typing import NamedTuple

import numpy as np

from inference.arrays import Bools, Floats, Ints
from inference.compiled import kernel


class ModelRules(NamedTuple):
    """A model's log prior is ``log_weight[size]`` if its terms may stand together.

    Size counts terms, the forced ones too. `log_weight` has an entry for each size up to one more
    than the number of terms, and is −inf at sizes that are ruled out. The terms that t needs are
    ``links[link_starts[3 * t] : link_starts[3 * t + 1]]``; those that need it, and then its twins,
    follow. `alpha` and `beta` are those of the beta-binomial prior, or 0 for a fixed rate.
    """

    log_weight: Floats
    forced: Bools
    link_starts: Ints
    links: Ints
    n_forced: int
    alpha: float
    beta: float


@kernel(inner=True, inline=True)
def _all_are(rules: ModelRules, included: Bools, run: int, wanted: bool) -> bool:
    for link in range(rules.link_starts[run], rules.link_starts[run + 1]):
        if included[rules.links[link]] != wanted:
            return False
    return True


@kernel(inner=True, inline=True)
def may_add(rules: ModelRules, included: Bools, term: int) -> bool:
    """Whether the term's parents are all in and its twins all out. Size is not checked."""
    return _all_are(rules, included, 3 * term, True) and _all_are(
        rules, included, 3 * term + 2, False
    )


@kernel(inner=True, inline=True)
def may_drop(rules: ModelRules, included: Bools, term: int) -> bool:
    """Whether the term is not forced and no included term needs it."""
    return not rules.forced[term] and _all_are(rules, included, 3 * term + 1, False)


@kernel(inner=True)
def log_model_prior(rules: ModelRules, included: Bools) -> float:
    """The log prior of any model, up to a constant; −inf if it is ruled out."""
    size = 0
    for term in range(len(included)):
        if included[term]:
            size += 1
            if not may_add(rules, included, term):
                return -np.inf
        elif rules.forced[term]:
            return -np.inf
    return rules.log_weight[size]


@kernel(inner=True)
def draw_inclusion_rate(rules: ModelRules, size: int, rng: np.random.Generator) -> float:
    """Draw the declaration's ``inclusion_rate`` given the model's size; NaN if it has none."""
    if rules.alpha == 0.0:
        return np.nan
    return rng.beta(rules.alpha + size - rules.n_forced, rules.beta + len(rules.forced) - size)
