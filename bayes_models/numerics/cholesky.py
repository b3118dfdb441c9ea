"""Cholesky routines for small matrices, in place, where LAPACK's call costs more than its work."""

import math

from inference.arrays import Floats
from inference.compiled import kernel
from inference.subroutines import subroutine

#: The share of a diagonal entry below which its pivot is taken to be lost in rounding.
ROUNDING = 1e-13


@subroutine()
def factorise_leading(matrix: Floats, size: int) -> bool:
    """Overwrite the lower triangle with L, where matrix = L L′. False if not positive definite.

    A pivot that rounding has wiped out, as beside a very far outlier, is raised to that rounding.
    """
    definite = True
    for i in range(size):
        floor, total = ROUNDING * abs(matrix[i, i]) + 1e-300, 0.0
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = total / matrix[j, j] if j < i else math.sqrt(max(total, floor))
        definite &= total > 0.0
    return definite


@subroutine(inline=True)
def factorise(matrix: Floats) -> bool:
    return factorise_leading(matrix, len(matrix))


@kernel(inner=True)
def solve_lower(factor: Floats, vector: Floats) -> None:
    """Overwrite the vector with L⁻¹ vector."""
    for i in range(len(vector)):
        total = vector[i]
        for k in range(i):
            total -= factor[i, k] * vector[k]
        vector[i] = total / factor[i, i]


@kernel(inner=True)
def solve_upper(factor: Floats, vector: Floats) -> None:
    """Overwrite the vector with L′⁻¹ vector. It works along the rows of L, which vectorises."""
    for i in range(len(vector) - 1, -1, -1):
        value = vector[i] = vector[i] / factor[i, i]
        for k in range(i):
            vector[k] -= factor[i, k] * value
