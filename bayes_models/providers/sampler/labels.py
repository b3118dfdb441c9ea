"""Move providers between clusters, one at a time."""

import math

import numpy as np

from bayes_models.numerics.positive import accepts
from bayes_models.providers.sampler.likelihood import log_likelihood
from bayes_models.providers.sampler.state import State, move_provider, open_cluster
from inference.compiled import kernel


@kernel(inner=True)
def sweep_from_prior(state: State, rng: np.random.Generator) -> None:
    """Propose each label from its conditional prior (Neal, 2000, algorithm 5).

    A provider costs one likelihood however many clusters there are.
    """
    rows, providers, clusters, order, scalars = state[:5]
    now = scalars[0]
    others = len(providers) - 1
    for j in range(len(providers)):
        provider = providers[j]
        pick = rng.random() * (others + now.concentration)
        if pick < others:
            slot = providers[int(pick) + (int(pick) >= j)].cluster
            if slot == provider.cluster:
                continue
            effect, odds = clusters[slot].effect, clusters[slot].odds
        else:
            slot, effect = -1, now.intercept + now.base_sd * rng.standard_normal()
            odds = math.exp(effect)
        proposed = log_likelihood(rows, provider, now.precision, effect, odds)
        if accepts(rng, proposed - provider.log_likelihood):
            if slot < 0:
                slot = open_cluster(clusters, order, scalars, effect, odds)
            move_provider(provider, clusters, order, scalars, slot, proposed)


@kernel(inner=True)
def sweep_informed(state: State, rng: np.random.Generator) -> None:
    """Propose each label from its conditional under an approximate likelihood, and correct.

    This finds the small or new cluster that suits an outlying provider, which the prior would
    seldom propose. The approximation is a normal curve for a new cluster, so that its effect can
    be drawn, and a heavier-tailed one that needs no exponential for existing clusters. The
    proposal does not depend on the provider's present label, so the Hastings ratio is that of
    likelihood / approximation.
    """
    rows, providers, clusters, order, scalars = state[:5]
    now, cumulative = scalars[0], state.weights
    variance = now.base_sd**2
    for j in range(len(providers)):
        provider = providers[j]
        information, peak = provider.information * now.precision, provider.peak
        own = clusters[provider.cluster]
        own.size -= 1
        total = 0.0
        for place in range(now.clusters):
            cluster = clusters[order[place]]
            total += cluster.size * _bell(information * (cluster.effect - peak) ** 2)
            cumulative[place] = total
        own.size += 1
        shrinkage = 1.0 / (1.0 + information * variance)
        distance = information * shrinkage * (peak - now.intercept) ** 2
        fresh = now.concentration * math.sqrt(shrinkage) * math.exp(-0.5 * distance)

        pick = rng.random() * (total + fresh)
        if pick < total:
            place = 0
            while cumulative[place] <= pick:
                place += 1
            slot = order[place]
            if slot == provider.cluster:
                continue
            effect, odds = clusters[slot].effect, clusters[slot].odds
        else:
            slot, effect = -1, peak + shrinkage * (now.intercept - peak)
            effect += math.sqrt(variance * shrinkage) * rng.standard_normal()
            odds = math.exp(effect)
        proposed = log_likelihood(rows, provider, now.precision, effect, odds)
        forward = _log_approximation(information * (effect - peak) ** 2, slot < 0)
        backward = _log_approximation(information * (own.effect - peak) ** 2, own.size == 1)
        if accepts(rng, proposed - forward - provider.log_likelihood + backward):
            if slot < 0:
                slot = open_cluster(clusters, order, scalars, effect, odds)
            move_provider(provider, clusters, order, scalars, slot, proposed)


@kernel(inner=True, inline=True)
def _bell(squared_distance: float) -> float:
    """Close to exp(−squared_distance / 2) in the bulk, and heavier in the tails."""
    return (1.0 / (1.0 + squared_distance * (1 / 32))) ** 16


@kernel(inner=True)
def _log_approximation(squared_distance: float, alone: bool) -> float:
    return -0.5 * squared_distance if alone else -16.0 * math.log(1.0 + squared_distance * (1 / 32))
