"""Wishart shapes, full or diagonal.

A shape G = W′W is kept as its root W: a flattened lower triangle of d² numbers, or d numbers if it
is diagonal. With ν degrees of freedom and a `rate` R, laid out like W, its density is proportional
to |G|^(ν/2) exp(−tr(RG)/2) with respect to the invariant measure.
"""

import math

import numpy as np

from bayes_models.families.elliptical.kernels.core import BEST
from bayes_models.families.elliptical.kernels.linear import gamma, log_diagonal
from bayes_models.numerics.cholesky import factorise_leading, solve_upper
from inference.arrays import Floats
from inference.subroutines import subroutine


@subroutine(hot=True)
def trace(root: Floats, rate: Floats, d: int) -> float:
    """tr(RG)."""
    total = 0.0
    if len(root) == d:
        for i in range(d):
            total += root[i] * root[i] * rate[i]
        return total
    for a in range(d):
        for i in range(a + 1):
            for j in range(a + 1):
                total += root[a * d + i] * rate[i * d + j] * root[a * d + j]
    return max(total, 0.0)


@subroutine()
def log_det(root: Floats, d: int) -> float:
    """log |G|."""
    step = 1 if len(root) == d else d + 1
    total = 0.0
    for i in range(d):
        total += math.log(root[i * step])
    return 2.0 * total


@subroutine()
def _factorise(rate: Floats, d: int, matrix: Floats) -> None:
    for i in range(d):
        for j in range(i + 1):
            matrix[i, j] = rate[i * d + j]
    factorise_leading(matrix, d)


@subroutine()
def log_det_rate(rate: Floats, d: int, matrix: Floats) -> float:
    if len(rate) == d:
        return 0.5 * log_det(rate, d)
    _factorise(rate, d, matrix)
    return 2.0 * log_diagonal(matrix, d)


@subroutine()
def draw(
    rng: np.random.Generator,
    root: Floats,
    dof: float,
    rate: Floats,
    d: int,
    matrix: Floats,
    mode: int,
) -> None:
    """Draw the root by Bartlett's decomposition; or, for BEST, take that of the mean."""
    if len(root) == d:
        for i in range(d):
            root[i] = math.sqrt((dof if mode == BEST else gamma(rng, 0.5 * dof, 0.5)) / rate[i])
        return
    _factorise(rate, d, matrix)
    for i in range(d):
        row = root[i * d : i * d + i + 1]
        for j in range(i):
            row[j] = 0.0 if mode == BEST else rng.standard_normal()
        row[i] = math.sqrt(dof if mode == BEST else gamma(rng, 0.5 * (dof - d + 1 + i), 0.5))
        solve_upper(matrix, row)


@subroutine()
def log_density(
    root: Floats, dof: float, rate: Floats, d: int, matrix: Floats, direction_only: bool
) -> float:
    """Up to terms free of `dof` and `rate`: of G, or of G scaled to determinant 1."""
    total = 0.5 * dof * (log_det(root, d) + log_det_rate(rate, d, matrix) - d * math.log(2.0))
    if len(root) == d:
        total -= d * math.lgamma(0.5 * dof)
    else:
        for i in range(d):
            total -= math.lgamma(0.5 * (dof - i))
    radius = 0.5 * trace(root, rate, d)  # Gamma(dν/2), and independent of the direction
    if direction_only:
        return total - 0.5 * d * dof * math.log(radius) + math.lgamma(0.5 * d * dof)
    return total - radius
