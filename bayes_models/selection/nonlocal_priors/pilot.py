"""A rough least-squares fit, which keeps the default priors from contradicting a close fit.

In linear regression the kernel's variance is τ times the noise's, so θ′θ / τ adds to the residual
sum of squares. If effects are far larger than τ expects, the noise is overstated many times over.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayes_models.selection.data import COLLINEAR, SelectionData
from bayes_models.selection.nonlocal_priors.basis import Basis
from bayes_models.selection.nonlocal_priors.densities import NOISE_SCALE, NOISE_SHAPE
from inference.arrays import Bools, Floats
from inference.sampling.contract import frozen

#: With fewer residual degrees of freedom, close fits arise by chance.
_LEAST_FREEDOM = 3
#: The search goes on past its best score, since terms may matter only together, but not this far.
_PATIENCE = 60.0
#: Many like effects each look small at first. So a tall table is searched to the end, if rows ×
#: columns² is below this.
_CHEAP = 5e8
#: A perfect fit is taken to leave this share of the variance, which is well above rounding.
_LEAST_NOISE = 1e-8


@dataclass(frozen=True, eq=False)
class Pilot:
    """One allowed model, with its coefficients on the basis and the share of variance left."""

    included: Bools
    coef: Floats
    noise: float

    @property
    def noise_scale(self) -> float:
        """Of the noise variance's prior, which is worth one row and must not outweigh the rest."""
        return min(NOISE_SCALE, _rounded(NOISE_SHAPE * self.noise))

    def least_variance(self, data: SelectionData, prior: str) -> float:
        """The kernel's variance, over the noise's, that overstates the noise by half its error."""
        free = self.included & ~data.forced
        coef = self.coef[free[data.term_of_column]]
        expected = len(coef) + 2 * int(free.sum()) * (prior == "mom")  # of θ′θ / (τφ)
        allowed = expected + math.sqrt(len(data.outcome) / 2)
        return _rounded(float(coef @ coef) / self.noise / allowed)


def _rounded(value: float) -> float:
    """So that neither the data's units nor a machine's rounding changes the model."""
    return float(f"{value:.2g}")


def fit_pilot(data: SelectionData, basis: Basis, max_size: int) -> Pilot:
    """Forward selection by terms, cut where its penalised deviance is best."""
    columns, outcome = basis.columns(data.predictors), data.standard_outcome
    rows, widths = len(outcome), np.diff(data.starts)
    usable = np.array([term not in basis.redundant for term in data.terms])
    children = [(term, list(each)) for term, each in enumerate(data.parents) if each]
    included, best = data.forced.copy(), data.forced.copy()
    span = np.linalg.qr(columns[:, included[data.term_of_column]])[0]
    explained = span.T @ columns
    width = columns.shape[1]
    patience = math.inf if 2 * width <= rows and rows * width**2 < _CHEAP else _PATIENCE
    score = best_score = 0.0
    for _ in range(max_size - int(included.sum())):
        residual = outcome - span @ (span.T @ outcome)
        squares, freedom = residual @ residual, rows - 1 - span.shape[1] - widths
        open_terms = usable & ~included & (freedom >= _LEAST_FREEDOM)
        for term, parents in children:
            open_terms[term] &= included[parents].all()
        if squares < _LEAST_NOISE * rows or score < best_score - patience:
            break
        gains = _gains(data, explained, residual @ columns, open_terms)
        if np.isnan(gains).all():
            break
        left = np.maximum(1 - gains / squares, COLLINEAR)
        steps = -freedom * np.log(left) - 2 * widths - 2 * math.log(len(widths))
        term = int(np.nanargmax(steps))
        own = columns[:, data.starts[term] : data.starts[term + 1]]
        added = np.linalg.qr(own - span @ (span.T @ own))[0]
        span, explained = np.hstack([span, added]), np.vstack([explained, added.T @ columns])
        included[term], score = True, score + steps[term]
        if score > best_score:
            best, best_score = included.copy(), score
    active, coef = best[data.term_of_column], np.zeros(width)
    coef[active] = np.linalg.lstsq(columns[:, active], outcome)[0]
    noise = np.square(outcome - columns @ coef).sum() / (rows - 1 - active.sum())
    return Pilot(frozen(best), frozen(coef), max(float(noise), _LEAST_NOISE))


def _gains(data: SelectionData, explained: Floats, products: Floats, open_terms: Bools) -> Floats:
    """What each term would take off the residual sum of squares; NaN if it cannot enter."""
    length, starts = len(data.outcome) - 1, data.starts
    least = 100 * COLLINEAR * length
    left = length - np.square(explained[:, starts[:-1]]).sum(axis=0)
    gains = products[starts[:-1]] ** 2 / np.where(open_terms & (left > least), left, np.nan)
    for term in np.flatnonzero(open_terms & (np.diff(starts) > 1)):
        own = slice(starts[term], starts[term + 1])
        block = explained[:, own]
        # By the singular values, so that a factor of many levels costs little in a small model.
        _, values, vectors = np.linalg.svd(block, full_matrices=False)
        gains[term] = np.nan
        if (length - values**2 > least).all():
            overlap = (vectors @ products[own] * values) ** 2 / (length - values**2)
            gains[term] = (products[own] @ products[own] + overlap.sum()) / length
    return np.asarray(gains)
