"""Small vectors and matrices. Each routine works on the leading part of a scratch matrix."""

import math

import numpy as np

from bayes_models.families.elliptical.kernels.core import BEST, GIBBS, KEEP
from bayes_models.numerics.cholesky import factorise_leading, solve_lower, solve_upper
from inference.arrays import Floats
from inference.subroutines import subroutine


@subroutine(inline=True)
def residual(value: float, mean: float) -> float:
    """It is 0 in a missing cell."""
    return value - mean if value == value else 0.0


@subroutine(hot=True)
def set_to(values: Floats, value: float) -> None:
    for i in range(len(values)):
        values[i] = value


@subroutine(hot=True)
def multiply(values: Floats, factor: float) -> None:
    for i in range(len(values)):
        values[i] *= factor


@subroutine(hot=True)
def add_multiple(values: Floats, factor: float, other: Floats) -> None:
    for i in range(len(values)):
        values[i] += factor * other[i]


@subroutine()
def copy(values: Floats, source: Floats) -> None:
    for i in range(len(values)):
        values[i] = source[i]


@subroutine()
def log_diagonal(matrix: Floats, size: int) -> float:
    """The log of the product of a positive diagonal."""
    total, product = 0.0, 1.0
    for i in range(size):
        product *= matrix[i, i]
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@subroutine()
def move_gaussian(
    rng: np.random.Generator, precision: Floats, linear: Floats, value: Floats, mode: int
) -> float:
    """Move a value under N(precision⁻¹ linear, precision⁻¹), overwriting those two.

    Returns the log-density without its powers of 2π, where the mode needs it.
    """
    size = len(value)
    factorise_leading(precision, size)
    solve_lower(precision, linear[:size])
    squares = 0.0
    for i in range(size):
        if mode == KEEP:
            z = -linear[i]
            for k in range(i, size):
                z += precision[k, i] * value[k]
        else:
            z = 0.0 if mode == BEST else rng.standard_normal()
            value[i] = linear[i] + z
        squares += z * z
    if mode != KEEP:
        solve_upper(precision, value)
    return 0.0 if mode == GIBBS else log_diagonal(precision, size) - 0.5 * squares


@subroutine()
def gamma(rng: np.random.Generator, shape: float, rate: float) -> float:
    return max(rng.standard_gamma(shape), 1e-100) / rate


@subroutine()
def log_gamma_density(x: float, shape: float, rate: float) -> float:
    """The density of log x."""
    return shape * math.log(rate * x) - rate * x - math.lgamma(shape)


@subroutine()
def move_gamma(
    rng: np.random.Generator,
    value: Floats,
    shape: float,
    rate: float,
    more_shape: float,
    more_rate: float,
    mode: int,
) -> float:
    """Move ``value[0]``, whose prior is Gamma(shape, rate), under the gamma with more of each."""
    if mode == BEST:
        value[0] = (shape + more_shape) / (rate + more_rate)
    elif mode != KEEP:
        value[0] = gamma(rng, shape + more_shape, rate + more_rate)
    if mode == GIBBS:
        return 0.0
    proposal = log_gamma_density(value[0], shape + more_shape, rate + more_rate)
    return log_gamma_density(value[0], shape, rate) - proposal
