"""Models whose evidence has a closed form, with exact draws of their posteriors."""

import numpy as np
import pymc as pm
import xarray as xr
from scipy import signal, special, stats

SHAPE = (4, 500)


def tree(**arrays):
    """A posterior from arrays shaped (chain, draw, ...)."""
    variables = {
        name: (("chain", "draw", *(f"{name}_{i}" for i in range(np.ndim(array) - 2))), array)
        for name, array in arrays.items()
    }
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables)})


def normal_chains(rng, shape, correlation=0.0):
    """Standard normal draws, with this correlation between one and the next."""
    shocks = rng.standard_normal(shape)
    shocks[:, 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1.0], [1.0, -correlation], shocks, axis=1)


def assert_evidence(found, truth, most_error=0.05):
    assert found.reliable, found.reason
    assert found.error < most_error
    assert abs(found.log - truth) < 4 * found.error, f"{found}, but it is {truth}"


def assert_coverage(results, truth):
    """The stated 95% intervals cover as often as they should, and are no wider than need be."""
    scores = np.array([(each.log - truth) / each.error for each in results])
    count, covered = len(scores), int((np.abs(scores) < 1.96).sum())
    print(f"covered {covered} of {count}; scores {scores.mean():.2f} ± {scores.std():.2f}")
    assert np.mean([each.reliable for each in results]) > 0.95
    assert covered >= stats.binom.ppf(0.001, count, 0.95)
    assert abs(scores.mean()) < 3.5 / np.sqrt(count)
    assert 0.001 < stats.chi2.cdf(scores @ scores, count) < 0.999


class Regression:
    """β | σ² ~ N(0, σ² prior), and σ² ~ InverseGamma(2, 3)."""

    def __init__(self, g_prior=False, rows=30, columns=4):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(rows, columns)) + 3 * rng.normal(size=(rows, 1))
        y = x @ np.linspace(-1, 1, columns) + rng.normal(size=rows)
        prior = rows * np.linalg.inv(x.T @ x) if g_prior else 4 * np.eye(columns)
        with pm.Model() as self.model:
            variance = pm.InverseGamma("variance", 2, 3)
            coef = pm.MvNormal("coef", np.zeros(columns), variance * prior)
            pm.Normal("y", pm.Data("x", x) @ coef, variance**0.5, observed=y)
        scale = 1.5 * (np.eye(rows) + x @ prior @ x.T)
        self.truth = stats.multivariate_t(np.zeros(rows), scale, df=4).logpdf(y)
        covariance = np.linalg.inv(x.T @ x + np.linalg.inv(prior))
        self._mean, self._root = covariance @ x.T @ y, np.linalg.cholesky(covariance)
        self._variance = stats.invgamma(2 + rows / 2, scale=3 + (y @ y - y @ x @ self._mean) / 2)

    def posterior(self, seed, correlation=0.0, shape=SHAPE):
        z = normal_chains(np.random.default_rng(seed), (*shape, len(self._mean) + 1), correlation)
        variance = self._variance.ppf(special.ndtr(z[..., 0]))
        coef = self._mean + np.sqrt(variance)[..., None] * z[..., 1:] @ self._root.T
        return tree(variance=variance, coef=coef)
