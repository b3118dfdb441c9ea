"""Update the clusters' effects, and the base distribution from which they come."""

import math

import numpy as np

from bayes_models.numerics.positive import accepts, log_density
from bayes_models.providers.sampler.likelihood import log_likelihood
from bayes_models.providers.sampler.state import Problem, State
from inference.compiled import kernel

#: The best random-walk step on a normal target, in standard deviations.
_STEP = 2.4


@kernel(inner=True)
def total_information(state: State) -> None:
    """Sum each cluster's information. The moves below need it to be current."""
    providers, clusters, now = state.providers, state.clusters, state.scalars[0]
    for slot in state.order[: now.clusters]:
        clusters[slot].information = 0.0
    for j in range(len(providers)):
        clusters[providers[j].cluster].information += now.precision * providers[j].information


@kernel(inner=True)
def walk_effects(state: State, rng: np.random.Generator) -> None:
    """A random-walk step for each cluster's effect."""
    clusters, now = state.clusters, state.scalars[0]
    in_use, prior_precision = state.order[: now.clusters], now.base_sd**-2
    for slot in in_use:
        cluster = clusters[slot]
        width = _STEP / math.sqrt(cluster.information + prior_precision)
        cluster.proposal = cluster.effect + width * rng.standard_normal()
    evaluate_proposals(state)
    for slot in in_use:
        cluster = clusters[slot]
        squares = (cluster.proposal - now.intercept) ** 2 - (cluster.effect - now.intercept) ** 2
        if not accepts(rng, cluster.gain - 0.5 * prior_precision * squares):
            cluster.proposal = cluster.effect
    adopt_proposals(state)


@kernel(inner=True)
def shift_or_stretch(
    problem: Problem, state: State, rng: np.random.Generator, stretch: bool
) -> None:
    """Move μ or σ and carry all effects along, which is what mixes when providers are small.

    A stretch is about the effects' information-weighted mean, which it leaves in place.
    """
    clusters, now = state.clusters, state.scalars[0]
    in_use = state.order[: now.clusters]
    information, pivot = 0.0, 0.0
    for slot in in_use:
        information += clusters[slot].information
        pivot += clusters[slot].information * (clusters[slot].effect - now.intercept)
    pivot = now.intercept + pivot / information
    shift, base_sd, log_ratio = 0.0, now.base_sd, 0.0
    if stretch:
        curvature = problem.base_sd.typical**-2
        for slot in in_use:
            curvature += (
                clusters[slot].information * ((clusters[slot].effect - pivot) / base_sd) ** 2
            )
        base_sd += _STEP * rng.standard_normal() / math.sqrt(curvature)
        log_ratio = log_density(problem.base_sd, base_sd) - log_density(
            problem.base_sd, now.base_sd
        )
        if not log_ratio > -math.inf:
            return
    else:
        shift = _STEP * rng.standard_normal() / math.sqrt(information + problem.intercept_sd**-2)
    factor = base_sd / now.base_sd
    for slot in in_use:
        clusters[slot].proposal = pivot + shift + factor * (clusters[slot].effect - pivot)
    intercept = pivot + shift + factor * (now.intercept - pivot)
    squares = (intercept - problem.intercept_mean) ** 2 - (
        now.intercept - problem.intercept_mean
    ) ** 2
    if accepts(
        rng, log_ratio + evaluate_proposals(state) - 0.5 * squares / problem.intercept_sd**2
    ):
        adopt_proposals(state)
        now.intercept, now.base_sd = intercept, base_sd


@kernel(inner=True)
def evaluate_proposals(state: State) -> float:
    """Find each cluster's gain in log-likelihood at its proposal, and return their sum."""
    rows, providers, clusters, order, scalars = state[:5]
    for slot in order[: scalars[0].clusters]:
        clusters[slot].proposed_odds = math.exp(clusters[slot].proposal)
        clusters[slot].gain = 0.0
    total = 0.0
    for j in range(len(providers)):
        provider = providers[j]
        cluster = clusters[provider.cluster]
        provider.proposed = log_likelihood(
            rows, provider, scalars[0].precision, cluster.proposal, cluster.proposed_odds
        )
        cluster.gain += provider.proposed - provider.log_likelihood
        total += provider.proposed - provider.log_likelihood
    return total


@kernel(inner=True)
def adopt_proposals(state: State) -> None:
    """Move every cluster whose proposal is not its present effect."""
    providers, clusters = state.providers, state.clusters
    for j in range(len(providers)):
        provider = providers[j]
        cluster = clusters[provider.cluster]
        moves = cluster.proposal != cluster.effect
        provider.log_likelihood = provider.proposed if moves else provider.log_likelihood
    for slot in state.order[: state.scalars[0].clusters]:
        cluster = clusters[slot]
        if cluster.proposal != cluster.effect:
            cluster.effect, cluster.odds = cluster.proposal, cluster.proposed_odds
