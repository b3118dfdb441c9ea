"""A normal mean with a sampler in plain Python, so that tests of the plumbing compile nothing."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy import stats

from inference.sampling.contract import FastSampler, Specification


@dataclass(frozen=True, eq=False)
class NormalMean(Specification):
    """y ~ N(mean, 1) and mean ~ N(0, prior_sd²). `shift` and `stretch` make the sampler wrong."""

    y: np.ndarray
    prior_sd: float = 1.0
    correlation: float = 0.0
    shift: float = 0.0
    stretch: float = 1.0

    reported = ("mean",)

    @property
    def settings(self):
        return {"prior_sd": self.prior_sd}

    def declare(self):
        with pm.Model(model=None) as model:
            pm.Normal("y", pm.Normal("mean", 0, self.prior_sd), 1, observed=self.y)
        return model

    def sampler(self):
        return _Autoregression(self)

    @property
    def log_evidence(self):
        covariance = np.eye(len(self.y)) + self.prior_sd**2
        return stats.multivariate_normal(cov=covariance).logpdf(self.y)

    @property
    def left_out(self):
        precision = len(self.y) - 1 + self.prior_sd**-2
        others = (self.y.sum() - self.y) / precision
        return stats.norm.logpdf(self.y, others, np.sqrt(1 + 1 / precision))


class _Autoregression(FastSampler):
    default_tune = 50

    def __init__(self, target):
        precision = len(target.y) + target.prior_sd**-2
        self._centre = target.y.sum() / precision + target.shift * precision**-0.5
        self._sd, self._correlation = target.stretch * precision**-0.5, target.correlation

    def start(self, rng, chain, tune):
        return rng.standard_normal(1)

    def tune(self, state, rng, iterations):
        self.draw(state, rng, iterations, 1)

    def draw(self, state, rng, draws, thin):
        values = np.sqrt(1 - self._correlation**2) * rng.standard_normal(draws * thin)
        for step, noise in enumerate(values):
            values[step] = state[0] = self._correlation * state[0] + noise
        return {"mean": self._centre + self._sd * values[thin - 1 :: thin]}


def simulation(**faults):
    def simulate(rng):
        mean = rng.standard_normal()
        return NormalMean(rng.normal(mean, 1, 5), **faults), {"mean": mean}

    return simulate
