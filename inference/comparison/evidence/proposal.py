"""The normal distribution that bridge sampling compares a posterior with."""

from typing import NamedTuple

import numpy as np

from inference.arrays import Floats

_SHRINKAGES = np.concatenate([[0.0], np.geomspace(1e-4, 0.1, 7), np.linspace(0.2, 1, 9)])


class Normal(NamedTuple):
    """Points are ``centre + scale * ((z * roots) @ axes.T)`` for a standard normal z."""

    centre: Floats
    scale: Floats
    axes: Floats
    roots: Floats

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        standard = rng.standard_normal((count, len(self.centre)))
        return self.centre + self.scale * ((standard * self.roots) @ self.axes.T)

    def log_density(self, points: Floats) -> Floats:
        standard = ((points - self.centre) / self.scale) @ self.axes / self.roots
        log_volume = np.log(self.scale * self.roots * np.sqrt(2 * np.pi)).sum()
        return -0.5 * np.square(standard).sum(axis=1) - log_volume


def fit_normal(draws: Floats) -> Normal:
    """Match the draws' moments, shrinking correlations by as much as predicts other draws best."""
    first, second = np.array_split(draws, 2)
    trial = _moments(first)
    spread = np.square(((second - trial.centre) / trial.scale) @ trial.axes).mean(axis=0)
    variances = _shrunk(trial.roots**2, _SHRINKAGES[:, np.newaxis])
    best = _SHRINKAGES[np.argmin((np.log(variances) + spread / variances).sum(axis=1))]
    # Twice the draws halve the odds on the identity.
    normal = _moments(draws)
    return normal._replace(roots=np.sqrt(_shrunk(normal.roots**2, best / (2 - best))))


def _moments(draws: Floats) -> Normal:
    centre, scale = draws.mean(axis=0), draws.std(axis=0)
    scale[scale == 0] = 1.0  # a stuck chain, which the verdict reports
    standard = (draws - centre) / scale
    variances, axes = np.linalg.eigh(standard.T @ standard / len(draws))
    return Normal(centre, scale, axes, np.sqrt(variances.clip(0)))


def _shrunk(variances: Floats, share: Floats) -> Floats:
    return np.maximum((1 - share) * variances + share, 1e-14)
