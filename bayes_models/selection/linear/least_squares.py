"""Least squares on subsets of columns, from their correlations with, last, the outcome's."""

import math

import numpy as np

from inference.arrays import Bools, Floats, Ints
from inference.compiled import kernel

#: A column is collinear with others if they leave less than this share of its variance.
COLLINEAR = 1e-10
#: Below this share of the outcome's variance, a residual is mostly rounding. Fits stop here.
PERFECT = 1e-12


@kernel(inner=True)
def list_columns(starts: Ints, included: Bools, columns: Ints) -> int:
    """Write out the columns of the included terms, and return their number."""
    count = 0
    for term in range(len(included)):
        if included[term]:
            for column in range(starts[term], starts[term + 1]):
                columns[count] = column
                count += 1
    return count


@kernel(inner=True, reorder=True)
def fit(gram: Floats, columns: Ints, count: int, factor: Floats, least: float) -> float:
    """The share of variance that the first `count` of `columns` leave.

    `factor` receives their Cholesky factor L and then, in row `count`, L⁻¹ X′y. The result is
    NaN if they do not fit in it, or if a column has no more than `least` of its variance left.
    """
    if count >= len(factor):
        return np.nan
    total = 0.0
    for i in range(count + 1):
        source = gram[columns[i] if i < count else len(gram) - 1]
        row = factor[i]
        for j in range(i + 1):
            above = factor[j]
            total = source[columns[j] if j < count else len(gram) - 1]
            for k in range(j):
                total -= row[k] * above[k]
            if j < i:
                row[j] = total / above[j]
        if i < count:
            if not total > least:
                return np.nan
            row[i] = math.sqrt(total)
    return min(max(total, PERFECT), 1.0)


@kernel()
def _fit_each(
    gram: Floats, starts: Ints, models: Bools, columns: Ints, factor: Floats, out: Floats
) -> None:
    for i in range(len(models)):
        out[i] = fit(gram, columns, list_columns(starts, models[i], columns), factor, COLLINEAR)


def residual_ratios(gram: Floats, starts: Ints, models: Bools) -> tuple[Ints, Floats]:
    """Each model's number of columns and 1 − R², as `Criterion.log_bayes_factor` takes them.

    Parameters
    ----------
    gram
        Correlations of the predictors and, last, the outcome.
    starts
        Term t has the columns ``starts[t]:starts[t + 1]``.
    models
        A row of indicators for each model. Those of deficient rank get NaN.
    """
    sizes: Ints = np.dot(models, np.diff(starts))
    most, ratios = sizes.max(initial=0) + 1, np.empty(len(models))
    # Copies are writable, so that one compiled signature serves every caller.
    gram, starts = np.require(gram, float, ["C", "W"]), np.array(starts, np.int64)
    models = np.require(models, bool, ["C", "W"])
    _fit_each(gram, starts, models, np.empty(most, np.int64), np.empty((most, most)), ratios)
    return sizes, ratios
