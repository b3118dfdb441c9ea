"""Leave-one-out scores from one fit, by importance sampling that ArviZ smooths."""

import math
from contextlib import suppress

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from inference.arrays import Floats
from inference.comparison.units import Units
from inference.decisions.draws import blocks

#: Where ties leave no tail to fit, or after a refit, this many effective draws must carry a score.
LEAST_EFFECTIVE = 10
#: Among more units than this, weights of which none is over `_EVEN` times the mean are left raw.
_MANY_UNITS, _EVEN = 500, 2.0
_CELLS_AT_ONCE = 4_000_000


def by_importance(
    units: Units, posterior: xr.Dataset
) -> tuple[dict[str, np.ndarray], Floats, Floats, float]:
    """Columns of the table; each unit's score when left in; and Monte Carlo variances.

    Each unreliable unit has its own, since a refit may replace it. The rest have one together.
    """
    counts, chains = units.observed.counts, posterior.sizes["chain"]
    draws, size = chains * posterior.sizes["draw"], len(counts)
    elpd, fitted, shapes, variances = np.zeros((4, size))
    reliable, influence = np.empty(size, bool), np.zeros(draws)
    step, limit = units.at_once or _CELLS_AT_ONCE // draws, min(1 - 1 / math.log10(draws), 0.7)
    smoother = _Smoother(_EVEN if size > _MANY_UNITS else 1 + 1e-9)
    for entries in np.split(np.arange(size), range(step, size, step)):
        block = units.log_likelihood(posterior, entries)
        for part in blocks(len(entries), draws):  # small enough to stay in the processor's cache
            some, logs = entries[part], np.ascontiguousarray(block[:, part].T)
            if not (finite := np.isfinite(logs).all(axis=1)).all():
                label = units.observed.labels[some[finite.argmin()]]
                raise ValueError(f"The log-likelihood of {label} is not finite in every draw.")
            weights, elpd[some], shapes[some] = smoother.weigh(logs)
            even = weights.max(axis=1) * LEAST_EFFECTIVE < 1
            reliable[some] = passed = np.where(np.isnan(shapes[some]), even, shapes[some] <= limit)
            fitted[some] = _left_in(logs, weights)
            influence += (counts[some] * passed) @ weights
            for unit, own in zip(some[~passed], weights[~passed], strict=True):
                variances[unit] = variance_of_sum(counts[unit] * own, chains)
    columns = {"elpd": elpd, "pareto_k": shapes, "refitted": np.zeros(size, bool)}
    return columns | {"reliable": reliable}, fitted, variances, variance_of_sum(influence, chains)


class _Smoother:
    """PSIS for units with a weight over `even` times their mean. Equal units are smoothed once."""

    def __init__(self, even: float) -> None:
        self._even = even
        self._known: dict[int, tuple[float, float]] = {}

    def weigh(self, logs: Floats) -> tuple[Floats, Floats, Floats]:
        """Units × draws of raw, normalised weights; each unit's score; its Pareto k, if fitted."""
        lowest, shapes = logs.min(axis=1), np.full(len(logs), np.nan)
        weights = np.exp(lowest[:, np.newaxis] - logs)
        means = weights.mean(axis=1)
        scores = lowest - np.log(means)  # unsmoothed, it is the harmonic mean
        for place in np.flatnonzero(means * self._even < 1):
            own = logs[place]
            if (key := hash(own.tobytes())) not in self._known:
                self._known[key] = _smoothed(own, scores[place])
            scores[place], shapes[place] = self._known[key]
        weights *= 1 / (logs.shape[1] * means[:, np.newaxis])
        return weights, scores, shapes


def _smoothed(logs: Floats, score: float) -> tuple[float, float]:
    """The score and Pareto k of one unit. The raw `score` stands if no tail can be fitted."""
    shape = math.nan
    with suppress(ValueError), np.errstate(all="ignore"):  # a tail of equal weights
        smooth, shape = array_stats.psislw(logs)
        if np.isfinite(smooth).all():
            score = log_sum((smooth + logs)[np.newaxis])[0]
    return score, float(shape)


def _left_in(logs: Floats, weights: Floats) -> Floats:
    """The log of each unit's mean density. Dividing by raw weights is faster than exponentials."""
    if weights.min() < 1e-300:
        return log_sum(logs) - math.log(logs.shape[1])
    return logs[:, 0] + np.log(weights[:, 0] * (1 / weights).mean(axis=1))


def log_sum(logs: Floats) -> Floats:
    peak = logs.max(axis=1)
    return peak + np.log(np.exp(logs - peak[:, np.newaxis]).sum(axis=1))


def variance_of_sum(weights: Floats, chains: int) -> float:
    """Of a sum of logs of means, from each draw's share of those means, added up."""
    if np.ptp(weights) == 0:
        return 0.0
    by_chain = len(weights) * weights.reshape(chains, -1)
    return float(array_stats.mcse(by_chain, chain_axis=0, draw_axis=1)) ** 2
