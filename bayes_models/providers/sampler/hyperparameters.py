"""Update μ, σ, α and τ, given the clusters."""

import math

import numpy as np

from bayes_models.numerics.positive import PositiveDensity, accepts, log_density, log_step
from bayes_models.providers.sampler.state import Problem, State
from inference.compiled import kernel

_STEPS = 3


@kernel(inner=True)
def update_base(problem: Problem, state: State, rng: np.random.Generator) -> None:
    """Update σ with μ integrated out, and then draw μ."""
    clusters, now = state.clusters, state.scalars[0]
    count, in_use = now.clusters, state.order[: now.clusters]
    mean, squares = 0.0, 0.0  # about the prior mean of μ
    for slot in in_use:
        mean += (clusters[slot].effect - problem.intercept_mean) / count
    for slot in in_use:
        squares += (clusters[slot].effect - problem.intercept_mean - mean) ** 2
    spread = count * problem.intercept_sd**2

    base_sd, current = now.base_sd, -math.inf
    for step in range(_STEPS + 1):  # the first pass evaluates the present value
        proposal = base_sd * math.exp(log_step(rng, 2.0 * count - 1.5)) if step else base_sd
        variance = proposal**2
        target = log_density(problem.base_sd, proposal) - (count - 2) * math.log(proposal)
        target -= 0.5 * (squares / variance + count * mean**2 / (variance + spread))
        target -= 0.5 * math.log(variance + spread)
        if accepts(rng, target - current):
            base_sd, current = proposal, target
    weight = spread / (spread + base_sd**2)
    noise = base_sd * math.sqrt(weight / count) * rng.standard_normal()
    now.base_sd, now.intercept = base_sd, problem.intercept_mean + weight * mean + noise


@kernel(inner=True)
def update_concentration(prior: PositiveDensity, state: State, rng: np.random.Generator) -> None:
    """The partition has a probability proportional to α^K Γ(α) / Γ(α + J)."""
    now, current = state.scalars[0], -math.inf
    for step in range(_STEPS + 1):
        alpha = now.concentration
        if step:
            alpha *= math.exp(log_step(rng, now.clusters))
        target = log_density(prior, alpha) + (now.clusters + 1) * math.log(alpha)
        target += math.lgamma(alpha) - math.lgamma(alpha + len(state.providers))
        if accepts(rng, target - current):
            now.concentration, current = alpha, target


@kernel(inner=True)
def update_noise(prior: PositiveDensity, state: State, rng: np.random.Generator) -> None:
    providers, now, rows = state.providers, state.scalars[0], len(state.rows.eta)
    half_squares = -now.row_term
    for j in range(len(providers)):
        half_squares -= providers[j].log_likelihood / now.precision
    noise_sd, precision, current = now.precision**-0.5, now.precision, -math.inf
    for step in range(4 * _STEPS + 1):
        proposal = noise_sd * math.exp(log_step(rng, 2.0 * rows)) if step else noise_sd
        target = log_density(prior, proposal) - (rows - 1) * math.log(proposal)
        target -= half_squares / proposal**2
        if accepts(rng, target - current):
            noise_sd, precision, current = proposal, proposal**-2, target
    for j in range(len(providers)):
        providers[j].log_likelihood *= precision / now.precision
    now.precision = precision
