"""One small system of equations for each row of a block, all solved together.

The rows are the last axis of each array, the *lanes*, so that every loop vectorises. Systems may
differ in size if the largest come first: unknown a exists in the first ``reach[a]`` lanes.
"""

import math

from bayes_models.numerics.cholesky import ROUNDING
from bayes_models.numerics.logarithm import vector_log
from inference.arrays import Floats, Ints
from inference.subroutines import subroutine


@subroutine(hot=True)
def eliminate(
    matrix: Floats, vector: Floats, reach: Ints, size: int, squares: Floats, logs: Floats
) -> None:
    """Overwrite A with its Cholesky factor L, the diagonal inverted, and v with L⁻¹v.

    v′A⁻¹v is taken from `squares`, and ½ log |A| from `logs`.
    """
    for a in range(size):
        count, x, diagonal = reach[a], vector[a], matrix[a, a]
        for b in range(a):
            entry = matrix[a, b]
            for k in range(b):
                left, right = matrix[a, k], matrix[b, k]
                for i in range(count):
                    entry[i] -= left[i] * right[i]
            inverse, y = matrix[b, b], vector[b]
            for i in range(count):
                entry[i] *= inverse[i]
                x[i] -= entry[i] * y[i]
                diagonal[i] = max(diagonal[i] - entry[i] * entry[i], ROUNDING * diagonal[i])
        for i in range(count):
            logs[i] -= 0.5 * vector_log(diagonal[i])
            diagonal[i] = 1.0 / math.sqrt(diagonal[i])
        for i in range(count):
            x[i] *= diagonal[i]
            squares[i] -= x[i] * x[i]


@subroutine(hot=True)
def substitute(matrix: Floats, vector: Floats, reach: Ints, size: int) -> None:
    """After `eliminate`, overwrite v with L′⁻¹v."""
    for a in range(size - 1, -1, -1):
        x, inverse = vector[a], matrix[a, a]
        for i in range(reach[a]):
            x[i] *= inverse[i]
        for b in range(a):
            y, entry = vector[b], matrix[a, b]
            for i in range(reach[a]):
                y[i] -= entry[i] * x[i]


@subroutine()
def copy_factor(matrix: Floats, lane: int, size: int, factor: Floats) -> None:
    """After `eliminate`, one lane's L."""
    for a in range(size):
        for b in range(a):
            factor[a, b] = matrix[a, b, lane]
        factor[a, a] = 1.0 / matrix[a, a, lane]
