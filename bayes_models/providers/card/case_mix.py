"""A short list of rows that stands in for all the patients in sums over draws."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_models.providers.card.fit import Fit
from inference.arrays import Floats, Ints

#: Up to this many distinct rows are kept as they are.
MOST_EXACT_ROWS = 10_000
_BIN_WIDTH = 0.75  # of the linear predictor
_STEADY_SD = 0.1


@dataclass(frozen=True, eq=False)
class CaseMix:
    """Weighted rows, sorted by the group that each belongs to."""

    group: Ints
    size: Floats
    covariates: Floats
    offset: Floats

    def predictor(self, coef: Floats, rows: slice = slice(None)) -> Floats:
        """The linear predictor without provider effects, shaped (row, draw)."""
        predictor = self.covariates[rows] @ coef.T
        predictor += self.offset[rows, None]
        return predictor


def case_mix(fit: Fit, group: Ints) -> CaseMix:
    """Pool the rows of each group: equal rows or, if that leaves too many, rows of like risk.

    A bin of like rows becomes two, at its mean covariates and one standard deviation either side
    of its mean risk. That keeps the mean of the linear predictor in every draw, and its variance
    on average, so sums of a smooth function of it are right to second order.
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
    spread = np.sqrt(np.maximum(variance - fit.variance_of(means.covariates), 0))
    return CaseMix(
        means.group.repeat(2),
        means.size.repeat(2) / 2,
        means.covariates.repeat(2, axis=0),
        (means.offset[:, None] + spread[:, None] * [-1, 1]).ravel(),
    )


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
    covariates = np.empty((len(size), len(data.terms)))
    for term, values in enumerate(data.covariates.T):
        covariates[:, term] = _cell_means(fit, cell, values)
    return CaseMix(cell_group, size, covariates, _cell_means(fit, cell, data.offset))
