"""Powers of a stochastic matrix and their derivatives, in a time logarithmic in the exponent.

Every product is renormalised. Otherwise rounding in the row sums would grow with the exponent, and
so would the part of a gradient that points out of the stochastic matrices.
"""

from typing import NamedTuple

import numpy as np

from inference.arrays import Floats, Ints
from inference.compiled import kernel
from inference.subroutines import subroutine

#: After this many steps every row is the stationary distribution.
FOREVER = 2**62
_MOST_PRODUCTS = 124


class Products(NamedTuple):
    """``values[d + 1]`` is ``values[d] @ values[factors[d]]``, and ``values[0]`` is the base."""

    values: Floats
    factors: Ints
    gradients: Floats


@subroutine(allocates=True)
def new_products(states: int) -> Products:
    shape = (_MOST_PRODUCTS + 1, states, states)
    return Products(np.zeros(shape), np.zeros(_MOST_PRODUCTS, np.int64), np.zeros(shape))


@subroutine()
def raise_base(products: Products, power: int) -> int:
    """Raise the base to a power from 1 up. Returns where in `values` the result stands."""
    depth, bit = 0, 0
    while power >> (bit + 1):
        bit += 1
    while bit:
        bit -= 1
        for turn in range(1 + ((power >> bit) & 1)):
            products.factors[depth] = 0 if turn else depth
            depth += 1
            if _multiply(products.values, depth, products.factors[depth - 1]):
                return depth
    return depth


@subroutine(hot=True)
def _multiply(values: Floats, depth: int, factor: int) -> bool:
    """Returns whether the rows now agree, so that further products would change nothing."""
    states, settled = values.shape[1], True
    for i in range(states):
        total = 0.0
        for j in range(states):
            entry = 0.0
            for k in range(states):
                entry += values[depth - 1, i, k] * values[factor, k, j]
            values[depth, i, j] = entry
            total += entry
        for j in range(states):
            values[depth, i, j] /= total
            settled &= abs(values[depth, i, j] - values[depth, 0, j]) <= 1e-14 * values[depth, 0, j]
    return settled


@subroutine()
def pull_back(products: Products, depth: int) -> None:
    """From the gradient by the power, in ``gradients[depth]``, to that by the base, in ``[0]``."""
    values, gradients, states = products.values, products.gradients, products.values.shape[1]
    for level in range(depth):
        for i in range(states):
            for j in range(states):
                gradients[level, i, j] = 0.0
    for level in range(depth, 0, -1):
        factor = products.factors[level - 1]
        for i in range(states):
            mean = 0.0
            for j in range(states):
                mean += gradients[level, i, j] * values[level, i, j]
            for j in range(states):
                slope = gradients[level, i, j] - mean
                for k in range(states):
                    gradients[level - 1, i, k] += slope * values[factor, k, j]
                    gradients[factor, k, j] += slope * values[level - 1, i, k]


@subroutine()
def copy_matrix(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        for j in range(len(source)):
            target[i, j] = source[i, j]


@kernel()
def raise_each(bases: Floats, powers: Ints, products: Products, out: Floats) -> None:
    for kind in range(len(bases)):
        copy_matrix(bases[kind], products.values[0])
        copy_matrix(products.values[raise_base(products, powers[kind])], out[kind])


def matrix_powers(bases: Floats, powers: Ints) -> Floats:
    """Each of a stack of stochastic matrices, raised to its own power."""
    bases = np.array(bases, float, order="C")
    raise_each(bases, np.array(powers, np.int64), new_products(bases.shape[1]), bases)
    return bases


def stationary(transitions: Floats) -> Floats:
    """The stationary distribution of each of a stack of irreducible chains."""
    lazy = (transitions + np.eye(transitions.shape[1])) / 2  # so that none is periodic
    return matrix_powers(lazy, np.full(len(lazy), FOREVER))[:, 0]
