"""A short list of rows that stands in for all the patients in sums over draws."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_models.providers.card.fit import Fit
from inference.arrays import Floats, Ints
from inference.decisions.draws import blocks

#: Up to this many distinct rows are kept as they are.
MOST_EXACT_ROWS = 10_000
_BIN_WIDTH = 0.75  # of the linear predictor
_STEADY_SD = 0.1


@dataclass(frozen=True, eq=False)
class CaseMix:
    """Weighted rows, sorted by the group that each belongs to.

    Their linear predictor, without provider effects, is `factors` (row × factor) times `loadings`
    (factor × draw). The first factors are the covariates and the offset.
    """

    group: Ints
    size: Floats
    factors: Floats
    loadings: Floats

    def predictor(self, rows: slice = slice(None), draws: slice | Ints = slice(None)) -> Floats:
        return self.factors[rows] @ self.loadings[:, draws]


def case_mix(fit: Fit, group: Ints) -> CaseMix:
    """Pool the rows of each group: equal rows or, if that leaves too many, rows of like risk.

    A bin of like rows becomes two, at its mean covariates and one standard deviation either side
    of its mean risk. That keeps the mean of the linear predictor in every draw, and very nearly its
    variance, so sums of a smooth function of it are right to second order.
    """
    data = fit.data
    if data.family == "gaussian":  # the mean of a linear function needs only the mean row
        return _mean_rows(fit, group, _cells(group))
    if len(data.terms):
        # Rows that differ anywhere differ in a random projection.
        direction = np.random.default_rng(0).normal(size=len(data.terms))
        fingerprint = data.covariates @ (direction / np.ptp(data.covariates, axis=0))
        cell = _cells(group, fingerprint + data.offset)
    else:
        cell = _cells(group, data.offset)
    if cell.max() < MOST_EXACT_ROWS:
        return _mean_rows(fit, group, cell)

    # Rows whose risk is uncertain, as in a rare category, are kept apart from steady ones.
    unsteadiness = np.log2(np.maximum(fit.risk_variance / _STEADY_SD**2, 1)).round()
    cell = _cells(group, np.round((fit.risk - fit.risk.mean()) / _BIN_WIDTH), unsteadiness)
    means = _mean_rows(fit, group, cell)
    deviation = fit.risk - _cell_means(fit, cell, fit.risk)[cell]
    variance = _cell_means(fit, cell, deviation**2 + fit.risk_variance)
    spread = np.sqrt(np.maximum(variance - fit.variance_of(means.factors[:, :-1]), 0))
    return CaseMix(
        means.group.repeat(2),
        means.size.repeat(2) / 2,
        np.column_stack([means.factors.repeat(2, axis=0), np.outer(spread, [-1, 1]).ravel()]),
        np.vstack([means.loadings, _stretch(fit, cell, means)]),
    )


def _stretch(fit: Fit, cell: Ints, means: CaseMix) -> Floats:
    """How widely the predictor varies within bins in each draw, relative to the average draw."""
    data = fit.data
    width = len(means.loadings)
    within = np.zeros((width, width))
    for rows in blocks(len(cell), width):
        factors = np.column_stack([data.covariates[rows], data.offset[rows]])
        deviation = factors - means.factors[cell[rows]]
        within += (deviation.T * data.size[rows]) @ deviation
    variance = np.maximum(np.sum(means.loadings * (within @ means.loadings), axis=0), 1e-300)
    return np.sqrt(variance / variance.mean())


def _cells(group: Ints, *keys: Floats) -> Ints:
    """Number the combinations of keys, in the order of the groups."""
    cell = group
    for key in keys:
        codes, levels = pd.factorize(key)
        cell = pd.factorize(cell * len(levels) + codes, sort=True)[0]
    return cell if keys else pd.factorize(cell, sort=True)[0]


def _cell_means(fit: Fit, cell: Ints, values: Floats) -> Floats:
    totals = np.bincount(cell, fit.data.size)
    return np.bincount(cell, fit.data.size * values) / np.where(totals > 0, totals, 1)


def _mean_rows(fit: Fit, group: Ints, cell: Ints) -> CaseMix:
    data = fit.data
    size = np.bincount(cell, data.size).astype(float)
    cell_group = np.empty(len(size), np.int64)
    cell_group[cell] = group
    factors = [_cell_means(fit, cell, values) for values in (*data.covariates.T, data.offset)]
    loadings = np.vstack([fit.coef.T, np.ones(len(fit.coef))])
    return CaseMix(cell_group, size, np.column_stack(factors), loadings)
