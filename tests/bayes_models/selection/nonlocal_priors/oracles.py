"""Posteriors by numerical integration, from the paper's formulas and none of our code."""

import itertools
import math

import numpy as np
from scipy import special, stats

from tests.bayes_models.selection.nonlocal_priors.cases import standardised

NOISE_PRIOR = stats.invgamma(0.5, scale=0.0005)


def log_prior(prior, theta, tau, phi):
    """Equations (2) to (4) of Rossell et al. (2013), for θ's non-zero entries on the last axis."""
    k, squares = (theta != 0).sum(axis=-1), (theta**2).sum(axis=-1)
    safe = np.where(theta != 0, theta**2, 1.0)
    if prior == "t-mom":
        a, b = 2.0, 4 * tau
        power = 1.5 * k + a / 2
        constant = special.gammaln(power) - math.lgamma(a / 2) - k / 2 * np.log(np.pi * phi * b)
        moments = np.log(safe).sum(axis=-1) - k * np.log(b * phi / 2)
        return moments + constant - power * np.log1p(squares / (phi * b))
    normal = -squares / (2 * tau * phi) - k / 2 * np.log(2 * np.pi * tau * phi)
    if prior == "mom":
        return normal + np.log(safe).sum(axis=-1) - k * np.log(tau * phi)
    if prior == "emom":
        return normal + k * math.sqrt(2) - tau * phi * ((theta != 0) / safe).sum(axis=-1)
    return normal


class ThreePredictors:
    """One grid serves all eight models: each axis has Gauss-Legendre nodes and an atom at 0."""

    def __init__(self, table, family):
        nodes, reach = (20, 2.2) if family == "probit" else (22, 1.6)
        points, weights = np.polynomial.legendre.leggauss(nodes)
        half = (points + 1) * reach / 2
        axis, weight = np.r_[-half, 0, half], np.r_[weights, 2 / reach, weights] * reach / 2
        cells = np.indices([len(axis)] * 3).reshape(3, -1).T
        self.theta, self.x = axis[cells], standardised(table[["a", "b", "c"]])
        size = (self.theta != 0).sum(axis=1)
        self.log_weight = np.log(weight[cells]).sum(axis=1) + special.betaln(1 + size, 4 - size)
        fitted, rows = self.theta @ self.x.T, len(table)
        if family == "probit":
            sign, self.phi = 2 * table["y"].to_numpy() - 1, np.ones(1)
            self.nuisance = np.linspace(-1.2, 2.0, 13)  # the intercept
            self.log_likelihood = np.array(
                [
                    special.log_ndtr(sign * (fitted + level)).sum(axis=1) - level**2 / 200
                    for level in self.nuisance
                ]
            )
        else:
            phi = self.phi = np.geomspace(0.15, 4, 16)
            self.nuisance = np.sqrt(phi) * table["y"].std()  # the noise's standard deviation
            squares = ((standardised(table["y"]) - fitted) ** 2).sum(axis=1)
            by_phi = NOISE_PRIOR.logpdf(phi) + (3 - rows) / 2 * np.log(phi)
            by_phi -= np.log(phi + 100 * rows) / 2  # the intercept, integrated out
            self.log_likelihood = by_phi[:, None] - squares / (2 * phi[:, None])

    def posterior(self, prior, tau):
        """The probability of each (nuisance value, row of `theta`)."""
        priors = log_prior(prior, self.theta, tau, self.phi[:, None])
        return special.softmax(self.log_likelihood + self.log_weight + priors)


def linear_models(outcome, terms, prior, tau, allowed=lambda names: True, gap=1.0):
    """Each model's indicators and probability under a uniform prior, for pMOM or peMOM.

    `terms` maps names to columns that are orthogonal within a term, with variance 1. Given the
    noise, the evidence is the normal kernel's times the posterior mean of the penalty.
    """
    y, models, evidence = standardised(outcome), [], []
    rows, phis = len(y), np.geomspace(0.003, 20, 46)
    width = sum(each.shape[1] for each in terms.values())
    scores = stats.qmc.MultivariateNormalQMC(np.zeros(width), rng=0).random(2048)
    scale = {d: stats.chi2(d).expect(lambda q, d=d: math.exp(-gap * d / q)) for d in (1, 2)}
    for model in itertools.product([False, True], repeat=len(terms)):
        names = list(itertools.compress(terms, model))
        x = np.hstack([np.empty((rows, 0)), *(terms[name] for name in names)])
        if not allowed(names) or np.linalg.matrix_rank(np.c_[np.ones(rows), x]) <= x.shape[1]:
            continue
        covariance = np.linalg.inv(x.T @ x + np.eye(x.shape[1]) / tau)
        mean = covariance @ x.T @ y
        log_kernel = (
            np.linalg.slogdet(covariance / tau)[1] / 2 - (y @ y - mean @ x.T @ y) / phis / 2
        )
        log_kernel += NOISE_PRIOR.logpdf(phis) + (3 - rows) / 2 * np.log(phis)
        log_kernel -= np.log(phis + 100 * rows) / 2
        spread = scores[:, : x.shape[1]] @ np.linalg.cholesky(covariance).T
        squares = (mean / np.sqrt(phis)[:, None, None] + spread) ** 2 / tau
        penalty, first = np.ones(squares.shape[:2]), 0
        for d in (terms[name].shape[1] for name in names):
            square, first = squares[..., first : first + d].mean(axis=-1), first + d
            penalty *= square if prior == "mom" else np.exp(-gap / square) / scale[d]
        models.append(model)
        evidence.append(special.logsumexp(log_kernel, b=penalty.mean(axis=1)))
    return np.array(models), special.softmax(evidence)


def orthonormal(columns, *parents):
    """Columns freed of the intercept and `parents`, in a basis of our own choosing."""
    known = np.column_stack([np.ones(len(columns)), *parents])
    columns = np.asarray(columns, float).reshape(len(known), -1)
    residuals = columns - known @ np.linalg.lstsq(known, columns)[0]
    return np.linalg.svd(residuals, full_matrices=False)[0] * np.sqrt(len(known) - 1)
