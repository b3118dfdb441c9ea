"""Log Bayes factors for hot loops: one logarithm and, for mixtures of g-priors, one polynomial.

For a given size, the average over g is a smooth function of v = 1 + n R² / (1 − R²). Each octave of
v is cut into pieces, found from the bits of v. When a piece is first needed, its polynomial is
fitted to exact integrals and kept in a cache of fixed size.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.selection.linear.criteria import Criterion
from bayes_models.selection.linear.g_mixtures import CLOSED_FORM, GMixture, average_over_g
from bayes_models.selection.linear.least_squares import PERFECT
from inference.arrays import Floats, Ints
from inference.compiled import kernel

_ORDER = 8
_SLOTS = 2**13
_SIGN_BIT = -(2**63)
_NODES = np.cos(np.pi * (np.arange(_ORDER) + 0.5) / _ORDER)
_NODES_TO_POWERS = np.linalg.inv(np.vander(_NODES, increasing=True))


class Scores(NamedTuple):
    """A criterion by model size, with a cache that belongs to one thread."""

    offset: Floats
    power: Floats
    inverse_g: float
    mixture: GMixture
    fine_bits: Ints
    keys: Ints
    polynomials: Floats


def new_scores(criterion: Criterion, most_columns: int) -> Scores:
    sizes = np.arange(most_columns + 1)
    # The function bends over a range of about 1 / √size, so larger models need shorter pieces.
    piece_bits = np.ceil(np.log2(np.maximum(sizes, 32) / 2) / 2).astype(np.int64)
    return Scores(
        *criterion.closed_form(sizes),
        1 / criterion.g,
        criterion.mixture(),
        52 - piece_bits,
        np.full(_SLOTS, -1),
        np.empty((_SLOTS, 2 * _ORDER)),
    )


@kernel(inner=True)
def _fit_piece(prior: GMixture, size: int, low: float, high: float, out: Floats) -> None:
    for power in range(2 * _ORDER):
        out[power] = 0.0
    level = 0.0
    for node in range(_ORDER):
        v = 0.5 * (low + high) + 0.5 * (high - low) * _NODES[node]
        average, shrinkage = average_over_g(prior, size, (v - 1.0) / prior.rows)
        if node == 0:
            level = average
        for power in range(_ORDER):
            out[power] += _NODES_TO_POWERS[power, node] * (average - level)
            out[_ORDER + power] += _NODES_TO_POWERS[power, node] * shrinkage
    out[0] += level


@kernel(inner=True, inline=True, reorder=True)
def _polynomial(table: Floats, slot: np.uint64, first: int, x: float) -> float:
    square = x * x
    low = table[slot, first] + x * table[slot, first + 1]
    low += square * (table[slot, first + 2] + x * table[slot, first + 3])
    high = table[slot, first + 4] + x * table[slot, first + 5]
    high += square * (table[slot, first + 6] + x * table[slot, first + 7])
    return low + square * square * high


@kernel(inner=True, inline=True)
def look_up(scores: Scores, size: int, ratio: float) -> tuple[float, float]:
    """What `average_over_g` gives, for a ratio between `PERFECT` and 1."""
    bits = np.float64(1.0 + scores.mixture.rows * (1.0 - ratio) / ratio).view(np.int64)
    fine = scores.fine_bits[np.uint64(size)]
    piece = bits >> fine
    key, slot = (piece << 20) + size, np.uint64((piece + 199 * size) & (_SLOTS - 1))
    if scores.keys[slot] != key:
        low = np.int64(piece << fine).view(np.float64)
        high = np.int64((piece + 1) << fine).view(np.float64)
        _fit_piece(scores.mixture, size, low, high, scores.polynomials[slot])
        scores.keys[slot] = key
    x = ((bits << (64 - fine)) ^ _SIGN_BIT) * 2.0**-63  # the place in the piece, from −1 to 1
    table = scores.polynomials
    return _polynomial(table, slot, 0, x), _polynomial(table, slot, _ORDER, x)


@kernel(inner=True, inline=True)
def score(scores: Scores, size: int, ratio: float) -> float:
    """The log Bayes factor of a model with `size` columns and this 1 − R²."""
    ratio = min(max(ratio, PERFECT), 1.0)
    value = scores.offset[size] - scores.power[size] * math.log(ratio + scores.inverse_g)
    return value if scores.mixture.kind == CLOSED_FORM else value + look_up(scores, size, ratio)[0]
