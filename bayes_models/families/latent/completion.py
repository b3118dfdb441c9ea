"""Rows' latent values and missing cells, given their components and one draw of the parameters."""

import math

import numpy as np
from scipy import special

from bayes_models.families.elliptical.matrices import cholesky
from bayes_models.families.latent.assembly import Assembly
from bayes_models.families.latent.prior import LatentPrior
from inference.arrays import Floats, Ints

_ENTRIES_AT_ONCE = 2_000_000
#: Gibbs scans of a row's observed ordinal cells, for a draw and for a typical value.
_SCANS, _TYPICAL_SCANS = 30, 4


def complete(
    prior: LatentPrior,
    parts: Assembly,
    values: Floats,
    labels: Ints,
    rng: np.random.Generator | None,
) -> Floats:
    """Rows × columns in standard units: a draw, or with no `rng` nearly the mean."""
    step = max(_ENTRIES_AT_ONCE // prior.size**2, 1)
    blocks = (slice(first, first + step) for first in range(0, len(values), step))
    done = [_complete(prior, parts, values[rows], labels[rows], rng) for rows in blocks]
    return np.vstack([values[:0], *done])


def _complete(
    prior: LatentPrior,
    parts: Assembly,
    values: Floats,
    labels: Ints,
    rng: np.random.Generator | None,
) -> Floats:
    seen, mean = ~np.isnan(values), parts.mean[labels]
    free = np.zeros(values.shape)
    if rng is not None:
        free = _times(cholesky(parts.covariance), labels, rng.standard_normal(values.shape))
    if not seen.any():
        return mean + free
    keys = np.column_stack([labels, np.packbits(seen, axis=1)])
    keys = np.ascontiguousarray(keys).view(f"V{keys[0].nbytes}")[:, 0]  # faster than by axis
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    both = seen[first, :, None] & seen[first, None]
    observed = np.where(both, parts.covariance[labels[first]], np.eye(prior.size))
    precision = np.linalg.inv(observed).swapaxes(0, 1).take(kind, axis=1)  # columns come first

    residuals, codes = np.nan_to_num(prior.scores(values) - mean), prior.codes(values)
    lowers, uppers = (np.take_along_axis(parts.cuts, at, axis=1) for at in (codes, codes + 1))
    scans = _TYPICAL_SCANS if rng is None else _SCANS
    for _ in range(scans if seen[:, prior.continuous :].sum(axis=1).max(initial=0) > 1 else 1):
        for column, (lower, upper) in enumerate(zip(lowers, uppers, strict=True), prior.continuous):
            sd = 1 / np.sqrt(precision[column, :, column])
            centre = residuals[:, column] - sd**2 * np.vecdot(precision[column], residuals)
            origin = mean[:, column] + centre
            point = _truncated((lower - origin) / sd, (upper - origin) / sd, rng)
            residuals[:, column] = centre + sd * point
    pull = np.vecdot(precision, (residuals - free) * seen).T
    return mean + free + _times(parts.covariance, labels, pull)


def _truncated(lower: Floats, upper: Floats, rng: np.random.Generator | None) -> Floats:
    """Draws of a standard normal between bounds, or its means.

    `numerics.truncated_normal` has one bound, no means, and serves only compiled code.
    """
    sign = np.where(lower + upper > 0, -1.0, 1.0)
    lower, upper = np.minimum(sign * lower, sign * upper), np.maximum(sign * lower, sign * upper)
    top = special.log_ndtr(upper)
    inside = -np.expm1(special.log_ndtr(lower) - top)
    if rng is None:
        heights = np.exp(-0.5 * np.square([lower, upper]) - top) / math.sqrt(2 * math.pi)
        return sign * np.clip((heights[0] - heights[1]) / inside, lower, upper)
    return sign * special.ndtri_exp(top + np.log1p(-inside * rng.random(len(top))))


def _times(matrices: Floats, labels: Ints, vectors: Floats) -> Floats:
    """Each row of `vectors` times the matrix of its component."""
    products = np.empty(vectors.shape)
    for label in np.flatnonzero(np.bincount(labels)):
        rows = np.flatnonzero(labels == label)
        products[rows] = vectors[rows] @ matrices[label].T
    return products
