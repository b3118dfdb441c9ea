"""Rank-normalised R-hat and bulk effective sample size of many quantities.

The figures are ArviZ's. Ranks are taken here, from one sort for both statistics, because ArviZ's
three would take longer than sampling a model with thousands of quantities.
"""

import hashlib
import threading
from functools import lru_cache

import numpy as np
from arviz_stats.base import array_stats
from cachetools import LRUCache, cached
from scipy.special import ndtri

from inference.arrays import Floats

MIN_DRAWS = 8


def mixing(draws: Floats) -> tuple[Floats, Floats]:
    """R-hat and bulk ESS of each quantity in a contiguous (quantity, chain, draw) array.

    A quantity with one value in all draws has R-hat 1. Both are NaN if any draw is not finite.
    """
    figures = np.full((len(draws), 2), np.nan)
    if draws.shape[2] >= MIN_DRAWS:
        least, most = draws.min(axis=(1, 2)), draws.max(axis=(1, 2))
        finite = np.isfinite(least) & np.isfinite(most)
        figures[finite] = 1.0, draws[0].size
        for quantity in np.flatnonzero(finite & (least < most)):
            figures[quantity] = of_quantity(draws[quantity])
    return figures[:, 0], figures[:, 1]


def _fingerprint(draws: Floats) -> tuple[int, bytes]:
    return len(draws), hashlib.sha1(draws, usedforsecurity=False).digest()


# The same draws are judged by the stopping rule, by `diagnose` and by each report, and a symmetric
# matrix holds them twice.
@cached(LRUCache(maxsize=50_000), key=_fingerprint, lock=threading.Lock())
def of_quantity(draws: Floats) -> tuple[float, float]:
    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]]).ravel()
    order = np.argsort(split)
    ascending, middle = split[order], len(split) // 2
    distances = np.abs(ascending - (ascending[middle - 1] + ascending[middle]) / 2)
    outwards = np.argsort(distances, kind="stable")  # which merges the two sorted runs
    scores = np.empty((2, len(split)))
    scores[0][order] = _normal_scores(ascending)
    scores[1][order[outwards]] = _normal_scores(distances[outwards])
    bulk_and_tails = scores.reshape(2, -1, half)
    with np.errstate(divide="ignore", invalid="ignore"):  # chains that never move
        r_hat = np.fmax(*array_stats.rhat(bulk_and_tails, method="identity"))
        return float(r_hat), float(array_stats.ess(bulk_and_tails[0], method="identity"))


def _normal_scores(ascending: Floats) -> Floats:
    """The normal quantiles of the average ranks of sorted values."""
    edges = np.flatnonzero(np.concatenate([[True], ascending[1:] != ascending[:-1], [True]]))
    scores = _score_of_twice_rank(len(ascending))
    if len(edges) > len(ascending):  # no ties
        return scores[::2]
    return np.repeat(scores[edges[:-1] + edges[1:] - 1], np.diff(edges))


@lru_cache(maxsize=1)
def _score_of_twice_rank(size: int) -> Floats:
    return ndtri((np.arange(2, 2 * size + 1) / 2 - 0.375) / (size + 0.25))
