"""The columns on which the priors are placed.

A term's columns are freed of its parents and made orthogonal with variance 1. The prior then
ignores units, origins and reference levels, as a prior on the raw columns would not. The forced
columns are made orthogonal as one set, so that their prior is vague however correlated they are.
"""

from dataclasses import dataclass

import numpy as np

from bayes_models import tables
from bayes_models.selection.data import COLLINEAR, SelectionData
from inference.arrays import Floats, Ints
from inference.sampling.contract import frozen


@dataclass(frozen=True, eq=False)
class Basis:
    """The basis is the standardised predictors with columns `mixed` multiplied by `mixing`.

    `redundant` names the terms whose columns are collinear with each other or their parents'.
    `may_be_deficient` is False if no set of columns is collinear.
    """

    mixed: Ints
    mixing: Floats
    redundant: tuple[str, ...]
    may_be_deficient: bool

    def columns(self, predictors: Floats) -> Floats:
        basis = predictors.copy()
        basis[:, self.mixed] = predictors[:, self.mixed] @ self.mixing
        return basis

    def standard_coefficients(self, coef: Floats) -> Floats:
        """From coefficients of the basis (draws × columns) to those of the predictors."""
        standard = coef.copy()
        standard[:, self.mixed] = np.einsum("ij,dj->di", self.mixing, coef[:, self.mixed])
        return standard


def has_full_rank(columns: Floats) -> bool:
    """For standardised columns; one residual degree of freedom must be left too."""
    rows, width = columns.shape
    if width > rows - 2:
        return False
    try:  # succeeds if the least eigenvalue exceeds COLLINEAR
        np.linalg.cholesky(columns.T @ columns / (rows - 1) - COLLINEAR * np.eye(width))
    except np.linalg.LinAlgError:
        return False
    return True


def _triangle(columns: Floats) -> Floats:
    """The upper Cholesky factor of standardised columns' correlations."""
    factor = np.linalg.qr(columns, mode="r") / np.sqrt(len(columns) - 1)
    return np.asarray(factor * np.sign(np.diag(factor))[:, np.newaxis])


def build_basis(data: SelectionData) -> Basis:
    predictors, term_of = data.predictors, data.term_of_column
    rows, widths, fixed = len(predictors), np.diff(data.starts), data.forced[term_of]
    if not has_full_rank(predictors[:, fixed]):
        forced = (repr(data.terms[term]) for term in np.flatnonzero(data.forced))
        raise ValueError(
            f"The forced terms {tables.listing(forced)} are collinear, or too many for {rows} rows."
        )
    compound = [
        t for t, d in enumerate(widths) if not data.forced[t] and (d > 1 or data.parents[t])
    ]
    parents = [parent for term in compound for parent in data.parents[term]]
    mixed = np.flatnonzero(np.isin(term_of, compound + parents) | fixed)
    mixing, redundant = np.eye(len(mixed)), []
    if fixed.any():
        factor = _triangle(predictors[:, fixed])
        mixing[np.ix_(fixed[mixed], fixed[mixed])] = np.linalg.inv(factor)
    for term in compound:
        family = np.flatnonzero(np.isin(term_of[mixed], [*data.parents[term], term]))
        own = slice(-int(widths[term]), None)
        factor = _triangle(predictors[:, mixed[family]])
        if len(family) > rows - 2 or (np.diag(factor) ** 2 < COLLINEAR).any():
            redundant.append(data.terms[term])
        else:
            mixing[np.ix_(family, family[own])] = np.linalg.inv(factor)[:, own]
    return Basis(frozen(mixed), frozen(mixing), tuple(redundant), not has_full_rank(predictors))
