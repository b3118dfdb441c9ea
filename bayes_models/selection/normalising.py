"""Estimate the sum of prior × Bayes factor over all models, from a search that saw only some.

Dividing by the sum over the visited models instead would overstate every probability.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp

from inference.arrays import Bools, Floats, Ints

type LogWeight = Callable[[Bools], Floats]

#: If the halves of a run share models for less than this part of it, a bridge does better.
_LEAST_RECAPTURED = 0.25
_BRIDGE_DRAWS = 2000
#: A bridge rests on the draws that either distribution could have made. It needs this many.
_LEAST_OVERLAP = 10.0


def estimate_log_total(
    log_weight: LogWeight,
    parents: tuple[tuple[int, ...], ...],
    inclusion: Floats,
    visits: Bools,
    which: Ints,
    log_weights: Floats,
) -> tuple[float, bool]:
    """The log of the sum, and whether it can be relied on.

    Draw i is the model ``visits[i]``, whose log weight is ``log_weights[which[i]]``.
    """
    # The models of one half of the run have a known sum of weights, and the share of the other
    # half that is spent in them estimates their probability.
    halves = np.array_split(which, 2)
    recaptured = np.isin(halves[0], halves[1]).sum() + np.isin(halves[1], halves[0]).sum()
    if recaptured >= _LEAST_RECAPTURED * len(which):
        known = logsumexp(log_weights[np.concatenate([np.unique(half) for half in halves])])
        return float(known - np.log(2 * recaptured / len(which))), True

    kept = slice(None, None, max(1, len(visits) // _BRIDGE_DRAWS))
    visits, visited_weights = visits[kept], log_weights[which[kept]]
    proposals, log_densities = _propose(parents, inclusion, visits)
    return _bridge(visited_weights - log_densities[0], log_weight(proposals) - log_densities[1])


def _propose(
    parents: tuple[tuple[int, ...], ...], inclusion: Floats, visits: Bools
) -> tuple[Bools, Floats]:
    """As many models as `visits`, each term in at its own rate if its parents are.

    Also returns that distribution's log probabilities: of the visits, and of these models.
    """
    rng = np.random.default_rng(0)  # a summary should not change from call to call
    both = np.stack([visits.T, np.zeros_like(visits.T)])
    log_densities = np.zeros((2, len(visits)))
    for term, needed in enumerate(parents):
        may_enter = both[:, list(needed)].all(axis=1)
        rate = np.clip(inclusion[term] / max(may_enter[0].mean(), 1 / len(visits)), 1e-9, 1 - 1e-9)
        if needed:  # that ratio is of two estimates, and must not rule out what was visited
            rate = min(rate, 1 - 0.5 / max(may_enter[0].sum(), 1))
        both[1, term] = may_enter[1] & (rng.random(len(visits)) < rate)
        log_densities += may_enter * np.where(both[:, term], np.log(rate), np.log1p(-rate))
    return both[1].T, log_densities


def _bridge(visited: Floats, proposed: Floats) -> tuple[float, bool]:
    """Bennett's optimal bridge, from log weight − log proposal at equal numbers of draws."""
    finite = np.append(visited, proposed[np.isfinite(proposed)])

    def imbalance(log_total: float) -> float:
        return float(expit(proposed - log_total).sum() - expit(log_total - visited).sum())

    low, high = finite.min() - 50, finite.max() + 50
    if imbalance(low) <= 0:  # no proposal was an allowed model
        return float(visited.min()), False
    log_total = brentq(imbalance, low, high)
    return log_total, bool(expit(log_total - visited).sum() >= _LEAST_OVERLAP)
