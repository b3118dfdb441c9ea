"""Jump between the two ways in which providers can be alike.

Either they form one cluster, so that α is small and σ is free, or σ is small and the partition is
free. Other moves take hundreds of sweeps from one to the other. This one scatters a single cluster
into a partition from the prior, or gathers any other partition into one cluster.

Both directions draw α and σ from exponential distributions and the effects' standard scores from
their prior, and choose μ to keep the effects' information-weighted mean, for a Jacobian of 1.
"""

import math

import numpy as np

from bayes_models.numerics.positive import accepts, log_density
from bayes_models.providers.sampler.likelihood import log_likelihood
from bayes_models.providers.sampler.state import Problem, State
from inference.compiled import kernel


@kernel(inner=True)
def scatter_or_gather(problem: Problem, state: State, rng: np.random.Generator) -> None:
    rows, providers, clusters, order, scalars = state[:5]
    now, labels = scalars[0], state.members
    scattering = now.clusters == 1
    information, centre = 0.0, 0.0
    for j in range(len(providers)):
        information += providers[j].information
        centre += providers[j].information * clusters[providers[j].cluster].effect
    # Effects that are scattered much more widely than this would spoil the fit.
    tolerated = 1.5 / math.sqrt(now.precision * information)

    alpha, base_sd = _proposal_means(problem, tolerated, scattering)
    alpha *= rng.standard_exponential()
    base_sd *= rng.standard_exponential()
    count, intercept = 0, centre / information
    for j in range(len(providers)):
        pick = rng.random() * (j + alpha) if scattering else 0.0
        if pick < j:
            labels[j] = labels[int(pick)]
        else:
            labels[j] = order[count]
            clusters[labels[j]].proposal = base_sd * rng.standard_normal()
            count += 1
        intercept -= providers[j].information / information * clusters[labels[j]].proposal
    log_ratio = _log_weight(problem, tolerated, scattering, alpha, base_sd, intercept)
    log_ratio -= _log_weight(
        problem, tolerated, now.clusters > 1, now.concentration, now.base_sd, now.intercept
    )
    if (scattering and count == 1) or not log_ratio > -math.inf:
        return

    for slot in order[:count]:
        clusters[slot].proposal += intercept
        clusters[slot].proposed_odds = math.exp(clusters[slot].proposal)
    for j in range(len(providers)):
        provider, cluster = providers[j], clusters[labels[j]]
        provider.proposed = log_likelihood(
            rows, provider, now.precision, cluster.proposal, cluster.proposed_odds
        )
        log_ratio += provider.proposed - provider.log_likelihood
    if not accepts(rng, log_ratio):
        return
    for slot in order[: max(count, now.clusters)]:
        cluster = clusters[slot]
        cluster.effect, cluster.odds, cluster.size = cluster.proposal, cluster.proposed_odds, 0
    for j in range(len(providers)):
        providers[j].cluster, providers[j].log_likelihood = labels[j], providers[j].proposed
        clusters[labels[j]].size += 1
    now.clusters, now.concentration, now.base_sd, now.intercept = count, alpha, base_sd, intercept


@kernel(inner=True)
def _proposal_means(problem: Problem, tolerated: float, scattered: bool) -> tuple[float, float]:
    """Of α and σ."""
    alpha, base_sd = problem.concentration.typical, problem.base_sd.typical
    if scattered:
        return alpha, min(base_sd, tolerated)
    return min(alpha, 1.5 / math.log(len(problem.by_peak))), base_sd


@kernel(inner=True)
def _log_weight(
    problem: Problem,
    tolerated: float,
    scattered: bool,
    alpha: float,
    base_sd: float,
    intercept: float,
) -> float:
    """A state's prior density over that with which it is proposed."""
    alpha_mean, sd_mean = _proposal_means(problem, tolerated, scattered)
    total = log_density(problem.concentration, alpha) + log_density(problem.base_sd, base_sd)
    total -= 0.5 * ((intercept - problem.intercept_mean) / problem.intercept_sd) ** 2
    total += math.log(alpha_mean * sd_mean) + alpha / alpha_mean + base_sd / sd_mean
    if not scattered:  # one cluster is proposed for certain, and has this prior probability
        count = float(len(problem.by_peak))
        total += math.lgamma(alpha + 1.0) + math.lgamma(count) - math.lgamma(alpha + count)
    return total
