"""Cholesky routines for small matrices, in place, where LAPACK's call costs more than its work."""

import math

from inference.arrays import Floats
from inference.compiled import kernel


@kernel(inner=True)
def factorise(matrix: Floats) -> bool:
    """Overwrite the lower triangle with L, where matrix = L L′. False if not positive definite."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = total / matrix[j, j]
            elif total > 0.0:
                matrix[i, i] = math.sqrt(total)
            else:
                return False
    return True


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
    """Overwrite the vector with L′⁻¹ vector."""
    for i in range(len(vector) - 1, -1, -1):
        total = vector[i]
        for k in range(i + 1, len(vector)):
            total -= factor[k, i] * vector[k]
        vector[i] = total / factor[i, i]
