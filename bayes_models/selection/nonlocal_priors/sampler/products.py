"""Inner products of columns, from the Gram matrix if there is one."""

from inference.arrays import Floats, Ints
from inference.compiled import kernel


@kernel(inner=True, reorder=True)
def project(columns: Floats, column: int, vector: Floats) -> float:
    total = 0.0
    for row in range(len(vector)):
        total += columns[column, row] * vector[row]
    return total


@kernel(inner=True, inline=True)
def inner_product(columns: Floats, gram: Floats, left: int, right: int) -> float:
    return gram[left, right] if len(gram) else project(columns, left, columns[right])


@kernel(inner=True, reorder=True)
def add_multiple(matrix: Floats, row: int, multiple: float, out: Floats) -> None:
    for i in range(len(out)):
        out[i] += multiple * matrix[row, i]


@kernel(inner=True)
def combine(matrix: Floats, order: Ints, count: int, coef: Floats, out: Floats) -> None:
    """The sum of the matrix's rows ``order[:count]``, each times its entry of `coef`."""
    for i in range(len(out)):
        out[i] = 0.0
    for position in range(count):
        add_multiple(matrix, order[position], coef[order[position]], out)


@kernel(inner=True)
def products_with_fit(
    columns: Floats, gram: Floats, order: Ints, count: int, coef: Floats, fit: Floats, out: Floats
) -> None:
    """X′Xθ for all columns, where `fit` is work space by row. `out` may not be `coef`."""
    if len(gram):
        combine(gram, order, count, coef, out)
    else:
        combine(columns, order, count, coef, fit)
        for column in range(len(out)):
            out[column] = project(columns, column, fit)


@kernel(inner=True)
def quadratic(
    columns: Floats, gram: Floats, linear: Floats, order: Ints, count: int, coef: Floats
) -> float:
    """linear′θ − θ′X′Xθ / 2."""
    total = 0.0
    for i in range(count):
        column = order[i]
        slope = linear[column] - 0.5 * coef[column] * inner_product(columns, gram, column, column)
        for j in range(i):
            slope -= coef[order[j]] * inner_product(columns, gram, column, order[j])
        total += slope * coef[column]
    return total


@kernel(inner=True, reorder=True)
def extend_factor(
    columns: Floats, gram: Floats, order: Ints, position: int, weight: float, lower: Floats
) -> float:
    """Fill one row of the Cholesky factor of weight · X′X; return its diagonal entry, squared."""
    column = order[position]
    square = weight * inner_product(columns, gram, column, column)
    for i in range(position):
        total = weight * inner_product(columns, gram, order[i], column)
        for j in range(i):
            total -= lower[i, j] * lower[position, j]
        lower[position, i] = total / lower[i, i]
        square -= lower[position, i] ** 2
    return square
