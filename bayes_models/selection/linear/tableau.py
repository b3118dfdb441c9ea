"""A regression that columns enter and leave, and that tells at once what each move would do."""

from typing import NamedTuple

import numpy as np

from bayes_models.selection.linear.least_squares import COLLINEAR
from inference.arrays import Floats, Ints
from inference.compiled import kernel


class Tableau(NamedTuple):
    """The included rows of the swept correlation matrix, whose last column is the outcome's.

    Row i belongs to ``columns[i]``, and `row_of` is the way back. It holds that column's
    coefficient in the regression of each excluded column and of the outcome, and the inverse of
    X′X at the included ones. `variance` and `covariance` (with the outcome) are those of the
    excluded columns' residuals, so ``variance[-1]`` is 1 − R². ``used[0]`` rows are in use.
    """

    gram: Floats
    rows: Floats
    columns: Ints
    row_of: Ints
    used: Ints
    variance: Floats
    covariance: Floats
    block: Floats


def new_tableau(gram: Floats, most_columns: int, widest: int) -> Tableau:
    return Tableau(
        gram=gram,
        rows=np.empty((most_columns, len(gram))),
        columns=np.zeros(most_columns, np.int64),
        row_of=np.zeros(len(gram), np.int64),
        used=np.zeros(1, np.int64),
        variance=np.empty(len(gram)),
        covariance=np.empty(len(gram)),
        block=np.empty((widest, widest + 1)),
    )


@kernel(inner=True)
def clear(tableau: Tableau) -> None:
    gram = tableau.gram
    tableau.used[0] = 0
    for j in range(len(gram)):
        tableau.variance[j], tableau.covariance[j] = gram[j, j], gram[len(gram) - 1, j]


@kernel(inner=True, reorder=True)
def _subtract(target: Floats, multiple: float, source: Floats) -> None:
    for j in range(len(target)):
        target[j] -= multiple * source[j]


@kernel(inner=True, reorder=True)
def _shift_residuals(tableau: Tableau, row: Floats, scale: float) -> None:
    variance, covariance, slope = tableau.variance, tableau.covariance, row[len(row) - 1]
    for j in range(len(row)):
        variance[j] += scale * row[j] * row[j]
        covariance[j] += scale * row[j] * slope


@kernel(inner=True, reorder=True)
def enter(tableau: Tableau, column: int) -> None:
    count, rows, pivot = tableau.used[0], tableau.rows, tableau.variance[column]
    new, source, inverse = rows[count], tableau.gram[column], 1.0 / pivot
    for j in range(len(new)):
        new[j] = source[j] * inverse
    for i in range(count):
        _subtract(new, source[tableau.columns[i]] * inverse, rows[i])
    _shift_residuals(tableau, new, -pivot)
    new[column] = inverse
    for i in range(count):
        new[tableau.columns[i]] = -rows[i, column] * inverse
    for i in range(count):
        slope, rows[i, column] = rows[i, column], 0.0
        _subtract(rows[i], slope, new)
    tableau.columns[count], tableau.row_of[column], tableau.used[0] = column, count, count + 1


@kernel(inner=True, reorder=True)
def leave(tableau: Tableau, column: int) -> None:
    last, rows, position = tableau.used[0] - 1, tableau.rows, tableau.row_of[column]
    old = rows[position]
    pivot = 1.0 / old[column]
    _shift_residuals(tableau, old, pivot)
    tableau.variance[column], tableau.covariance[column] = pivot, pivot * old[len(old) - 1]
    for i in range(last + 1):
        if i != position:
            slope = rows[i, column] * pivot
            _subtract(rows[i], slope, old)
            rows[i, column] = -slope
    for j in range(len(old)):
        old[j] = rows[last, j]
    moved = tableau.columns[last]
    tableau.columns[position], tableau.row_of[moved], tableau.used[0] = moved, position, last


@kernel(inner=True)
def _block_change(tableau: Tableau, low: int, width: int, entering: bool) -> float:
    """b′ A⁻¹ b: for residual cross-products if entering, else for coefficients and (X′X)⁻¹."""
    block, rows, y = tableau.block, tableau.rows, len(tableau.gram) - 1
    for a in range(width):
        for b in range(a, width + 1):
            other = low + b if b < width else y
            if entering:
                total = tableau.gram[low + a, other]
                for i in range(tableau.used[0]):
                    total -= tableau.gram[low + a, tableau.columns[i]] * rows[i, other]
                block[a, b] = total
            else:
                block[a, b] = rows[tableau.row_of[low + a], other]
    change = 0.0
    for j in range(width):
        if not block[j, j] > COLLINEAR:
            return np.nan
        change += block[j, width] ** 2 / block[j, j]
        for a in range(j + 1, width):
            slope = block[j, a] / block[j, j]
            for b in range(a, width + 1):
                block[a, b] -= slope * block[j, b]
    return change


@kernel(inner=True, inline=True)
def ratio_after(tableau: Tableau, low: int, high: int, entering: bool) -> float:
    """1 − R² if these columns entered or left; NaN if they are collinear or there is no room."""
    y = len(tableau.gram) - 1
    if entering and tableau.used[0] + high - low > len(tableau.rows):
        return np.nan
    if high - low > 1:
        change = _block_change(tableau, low, high - low, entering)
    elif not entering:
        row = tableau.row_of[low]
        change = tableau.rows[row, y] ** 2 / tableau.rows[row, low]
    elif tableau.variance[low] > COLLINEAR:
        change = tableau.covariance[low] ** 2 / tableau.variance[low]
    else:
        return np.nan
    return tableau.variance[y] - change if entering else tableau.variance[y] + change
