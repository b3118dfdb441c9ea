"""Varied first guesses at the labels, for a sampler to try in short runs."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from inference.arrays import Floats, Ints

_MOST_FEATURES = 30


class Guesses:
    """Labels from k-means on the features, from k-means on sphered features, and at random.

    Sphering matters where the columns share a factor, such as size, that hides the groups.
    """

    KINDS = 3

    def __init__(self, features: Floats, rng: np.random.Generator) -> None:
        self._rng = rng
        # One far row would otherwise squeeze the rest together.
        lower, upper = np.quantile(features, [0.01, 0.99], axis=0)
        features = np.clip(features, 2 * lower - upper, 2 * upper - lower)
        sphered, scales, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
        rank = np.clip(np.sum(scales > 1e-8 * scales[0]), 1, _MOST_FEATURES)
        self._spaces = sphered[:, :rank] * scales[:rank], sphered[:, :rank].copy()

    def labels(self, kind: int, components: int, rows: Ints | slice = slice(None)) -> Ints:
        """A guess for these rows. Kinds are taken in turn as `kind` counts up."""
        rng, kind = self._rng, kind % self.KINDS
        points = self._spaces[kind % 2][rows]
        if kind == 2 or components == 1:
            return rng.integers(components, size=len(points))
        with warnings.catch_warnings(action="ignore"):  # a cluster may fall empty
            centres, _ = kmeans2(
                points, _seeds(points, components, rng), 5, minit="matrix", check_finite=False
            )
        return vq(points, centres, check_finite=False)[0].astype(np.int64)


def _seeds(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Greedy k-means++: of a few candidates far from the seeds so far, take the most useful."""
    norms = np.square(points).sum(axis=1)
    nearest, chosen = np.full(len(points), np.inf), []
    candidates = rng.integers(len(points), size=1)
    for _ in range(count):
        distances = norms[candidates, np.newaxis] + norms - 2 * points[candidates] @ points.T
        distances = np.clip(distances, 0, nearest)
        best = distances.sum(axis=1).argmin()
        nearest = distances[best]
        chosen.append(candidates[best])
        cumulative = nearest.cumsum()
        candidates = np.searchsorted(cumulative, cumulative[-1] * rng.random(4))
    return points[chosen]


def sample_rows(counts: Floats, most: int, rng: np.random.Generator) -> Ints:
    """Rows of the table expanded by its counts: all of them, or `most` taken at random."""
    edges = np.cumsum(counts).astype(np.int64)
    total = int(edges[-1])
    copies = np.arange(total) if total <= most else np.sort(rng.choice(total, most, replace=False))
    return np.searchsorted(edges, copies, side="right")
