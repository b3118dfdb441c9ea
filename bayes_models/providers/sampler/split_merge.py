"""Split one cluster in two, or merge two, with their members' labels summed out.

Two providers are picked as anchors. If they share a cluster with effect θ, it is split: draw a
share w ~ U(0, 1) and a gap δ, give the anchors the effects a = θ − (1 − w)δ and b = θ + wδ (the
Jacobian is 1), and send each other member to a with probability ∝ w·L(a). Otherwise their
clusters merge, with w ~ Beta(n_a, n_b). That Beta's constant cancels the Dirichlet process's
Γ(n_a)Γ(n_b)/Γ(n), which leaves for a split the ratio

    α · G₀(a)G₀(b) / (G₀(θ) q(δ)) · L_i(a)L_j(b) / (L_i(θ)L_j(θ))
      · Π [w·L(a) + (1 − w)·L(b)] / L(θ).
"""

import math

import numpy as np

from bayes_models.numerics.positive import accepts
from bayes_models.providers.sampler.likelihood import log_likelihood
from bayes_models.providers.sampler.state import Problem, State, move_provider, open_cluster
from inference.compiled import kernel


@kernel(inner=True)
def split_or_merge(problem: Problem, state: State, rng: np.random.Generator) -> None:
    rows, providers, clusters, order, scalars = state[:5]
    now, members = scalars[0], state.members
    first, second = _anchors(problem, rng)
    slot_a, slot_b = providers[first].cluster, providers[second].cluster
    splitting = slot_a == slot_b
    count, information = 0, 0.0
    for j in range(len(providers)):
        member = (providers[j].cluster == slot_a) | (providers[j].cluster == slot_b)
        members[count] = j
        count += member
        information += member * providers[j].information

    # The gap comes from the prior, or is as wide as a cluster this large could hide.
    wide = math.sqrt(2.0) * now.base_sd
    narrow = 1.0 / math.sqrt(wide**-2 + now.precision * information / (9.0 * math.sqrt(count)))
    if splitting:
        share, merged = rng.random(), clusters[slot_a].effect
        gap = (wide if rng.random() < 0.25 else narrow) * rng.standard_normal()
        a, b = merged - (1.0 - share) * gap, merged + share * gap
    else:
        share = rng.standard_gamma(float(clusters[slot_a].size))
        share /= share + rng.standard_gamma(float(clusters[slot_b].size))
        a, b = clusters[slot_a].effect, clusters[slot_b].effect
        merged, gap = share * a + (1.0 - share) * b, b - a
    proposal = 0.25 * math.exp(-0.5 * (gap / wide) ** 2) / wide
    proposal += 0.75 * math.exp(-0.5 * (gap / narrow) ** 2) / narrow
    squares = (a - now.intercept) ** 2 + (b - now.intercept) ** 2 - (merged - now.intercept) ** 2
    log_split = math.log(now.concentration / (now.base_sd * proposal)) - squares / wide**2

    odds_a, odds_b, odds_merged = math.exp(a), math.exp(b), math.exp(merged)
    for j in members[:count]:
        provider = providers[j]
        in_a = provider.cluster == slot_a
        # Of the likelihoods at a, b and θ, the present one is known.
        effect, odds = (a, odds_a) if splitting else (merged, odds_merged)
        provider.proposed = log_likelihood(rows, provider, now.precision, effect, odds)
        effect, odds = (b, odds_b) if in_a else (a, odds_a)
        provider.alternative = log_likelihood(rows, provider, now.precision, effect, odds)
        here, there = provider.log_likelihood, provider.alternative
        at_merged = here if splitting else provider.proposed
        at_a = provider.proposed if splitting else (here if in_a else there)
        at_b = there if in_a else here
        if j == first:
            log_split += at_a - at_merged
        elif j == second:
            log_split += at_b - at_merged
        else:
            top, weight = (at_a, share) if at_a > at_b else (at_b, 1.0 - share)
            mixed = weight + (1.0 - weight) * math.exp(-abs(at_a - at_b))
            log_split += top + math.log(mixed) - at_merged
    if not accepts(rng, log_split if splitting else -log_split):
        return

    clusters[slot_a].effect, clusters[slot_a].odds = (
        (a, odds_a) if splitting else (merged, odds_merged)
    )
    if splitting:
        slot_b = open_cluster(clusters, order, scalars, b, odds_b)
    for j in members[:count]:
        provider = providers[j]
        slot, value = slot_a, provider.proposed
        if splitting and j != first:
            weight_b = (1.0 - share) * math.exp(provider.alternative - provider.proposed)
            if j == second or rng.random() * (share + weight_b) >= share:
                slot, value = slot_b, provider.alternative
        move_provider(provider, clusters, order, scalars, slot, value)


@kernel(inner=True)
def _anchors(problem: Problem, rng: np.random.Generator) -> tuple[int, int]:
    """Two providers, chosen without regard to the state, and often with like outcomes."""
    count = len(problem.by_peak)
    reach = 1 + int((count - 1) * rng.random() ** 3)
    rank = int((count - reach) * rng.random())
    return problem.by_peak[rank], problem.by_peak[rank + reach]
