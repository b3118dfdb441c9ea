"""The concentration and the weights, given the sizes of the clusters."""

import math

import numpy as np

from bayes_models.mixtures.sampler.state import SPARE, Problem, State
from bayes_models.numerics.positive import accepts, log_density, log_step
from inference.subroutines import subroutine


@subroutine()
def log_cluster_prior(problem: Problem, concentration: float, size: float) -> float:
    """One cluster's factor in the prior of a partition."""
    if problem.bound == 0:
        return math.log(concentration) + math.lgamma(size)
    each = concentration / problem.bound
    return math.lgamma(size + each) - math.lgamma(each)


@subroutine()
def _log_posterior(problem: Problem, state: State, concentration: float) -> float:
    """Of the log of the concentration, with the weights integrated out."""
    total = log_density(problem.concentration, concentration) + math.log(concentration)
    for size in state.sizes:
        if size > 0.0:
            total += log_cluster_prior(problem, concentration, size)
    return total + math.lgamma(concentration) - math.lgamma(concentration + problem.total)


@subroutine()
def update_concentration(
    problem: Problem, state: State, rng: np.random.Generator, count: int
) -> None:
    scalars = state.scalars[0]
    if problem.concentration.lower < problem.concentration.upper:
        current = _log_posterior(problem, state, scalars.concentration)
        for _ in range(2):
            value = scalars.concentration * math.exp(log_step(rng, count + 1.0))
            proposed = _log_posterior(problem, state, value)
            if accepts(rng, proposed - current):
                scalars.concentration, current = value, proposed


@subroutine()
def draw_weights(problem: Problem, state: State, rng: np.random.Generator) -> None:
    """In logs, since the weight of an empty component of a sparse mixture underflows."""
    scalars, logs = state.scalars[0], state.log_weights
    each = scalars.concentration / problem.bound if problem.bound else 0.0
    total = rest = 0.0 if problem.bound else rng.standard_gamma(scalars.concentration)
    for slot in range(len(logs) - SPARE):
        shape, logs[slot] = state.sizes[slot] + each, -math.inf
        if shape > 0.0:
            logs[slot] = math.log(rng.standard_gamma(shape + (shape < 1.0)))
            logs[slot] -= rng.standard_exponential() / shape if shape < 1.0 else 0.0
            total += math.exp(logs[slot])
    log_total = math.log(total)
    for slot in range(len(logs) - SPARE):
        logs[slot] -= log_total
    scalars.unbroken, scalars.dust = rest / total, 0.0


@subroutine()
def break_sticks(problem: Problem, state: State, rng: np.random.Generator, wanted: int) -> bool:
    """Give a slot to each new atom of a Dirichlet process that is above the least weight.

    It returns False, and can be called again with more slots, unless `wanted` are left unused.
    """
    scalars, logs, least = state.scalars[0], state.log_weights, math.exp(problem.least_log_weight)
    while True:
        unused = slot = 0
        for other in range(len(logs) - SPARE - 1, -1, -1):
            if logs[other] == -math.inf:
                unused, slot = unused + 1, other
        if unused < wanted or scalars.unbroken <= least:
            return unused >= wanted
        weight = -scalars.unbroken * math.expm1(-rng.standard_exponential() / scalars.concentration)
        scalars.unbroken = max(scalars.unbroken - weight, 0.0)
        if weight > least:
            logs[slot] = math.log(weight)
        else:
            scalars.dust += weight
