"""All subsets of a few single columns at once, in loops that the processor runs side by side.

Lane i is the model that adds column s if bit s of i is set. Each column doubles the lanes: the old
ones go without it, and the new ones have it eliminated from the later columns and the outcome.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.numerics.logarithm import vector_log
from bayes_models.selection.linear.g_mixtures import CLOSED_FORM
from bayes_models.selection.linear.least_squares import COLLINEAR, PERFECT
from bayes_models.selection.linear.scores import Scores, look_up
from inference.arrays import Floats, Ints
from inference.compiled import kernel

MOST_COLUMNS = 10
#: Stands for the number of added columns in a lane that is collinear.
RULED_OUT = 2**20
_LENGTH = 2**MOST_COLUMNS + 8  # not a power of two, so that rows do not compete for the cache


class Lanes(NamedTuple):
    """`positions` are those of the columns' terms in the branch. Other arrays end with the lane.

    `sums` has a row for each column's coefficient, then the weight and the weight × shrinkage.
    """

    positions: Ints
    products: Floats
    inverse: Floats
    added: Ints
    log_weight: Floats
    sums: Floats


def new_lanes() -> Lanes:
    return Lanes(
        positions=np.zeros(MOST_COLUMNS, np.int64),
        products=np.empty((MOST_COLUMNS + 1, MOST_COLUMNS + 1, _LENGTH)),
        inverse=np.empty((MOST_COLUMNS, _LENGTH)),
        added=np.zeros(_LENGTH, np.int64),
        log_weight=np.empty(_LENGTH),
        sums=np.empty((MOST_COLUMNS + 2, _LENGTH)),
    )


@kernel(inner=True, reorder=True)
def spread(lanes: Lanes, width: int) -> None:
    """From the cross-products of `width` columns and the outcome in lane 0, fill all lanes."""
    products, added = lanes.products, lanes.added
    for s in range(width):
        n = 1 << s
        pivots, inverse, more = products[s, s], lanes.inverse[s], added[n:]
        for i in range(n):
            estimable = pivots[i] > COLLINEAR
            inverse[i] = 1.0 / pivots[i] if estimable else 0.0
            more[i] = added[i] + 1 if estimable else RULED_OUT
        for a in range(s + 1, width + 1):
            for b in range(a, width + 1):
                left, right, old = products[s, a], products[s, b], products[a, b]
                new = old[n:]
                for i in range(n):
                    new[i] = old[i] - left[i] * right[i] * inverse[i]


@kernel(inner=True, inline=True)
def weigh(
    lanes: Lanes, width: int, scores: Scores, columns: int, log_prior: Floats, most_added: int
) -> float:
    """Fill in the log weights and shrinkages, and return the greatest log weight.

    `columns` counts those of lane 0, and `log_prior` is by the number of added columns.
    """
    count = 1 << width
    ratios, log_weight = lanes.products[width, width], lanes.log_weight[:count]
    shrinkage, inverse_g = lanes.sums[MOST_COLUMNS + 1], scores.inverse_g
    for i in range(count):
        ratios[i] = min(max(ratios[i], PERFECT), 1.0)
        log_weight[i] = ratios[i] + inverse_g
        shrinkage[i] = 1.0 / (1.0 + inverse_g)
    for i in range(count):
        log_weight[i] = vector_log(log_weight[i])
    peak = -math.inf
    for i in range(count):
        added = lanes.added[i]
        value = -math.inf
        if added <= most_added:
            size = np.uint64(columns + added)
            value = log_prior[np.uint64(added)] + scores.offset[size]
            value -= scores.power[size] * log_weight[i]
            if scores.mixture.kind != CLOSED_FORM:
                average, shrinkage[i] = look_up(scores, columns + added, ratios[i])
                value += average
        log_weight[i] = value
        if value > peak:
            peak = value
    return peak


@kernel(inner=True, reorder=True)
def gather(lanes: Lanes, width: int, inclusion: Floats) -> None:
    """Fold the sums of all lanes into lane 0, solving for each coefficient on the way."""
    products, sums = lanes.products, lanes.sums
    weight, shrunk = sums[MOST_COLUMNS], sums[MOST_COLUMNS + 1]
    for s in range(width - 1, -1, -1):
        n = 1 << s
        own, fitted, inverse = sums[s], products[s, width], lanes.inverse[s]
        weight_with, shrunk_with, total = weight[n:], shrunk[n:], 0.0
        for i in range(n):
            total += weight_with[i]
            weight[i] += weight_with[i]
        inclusion[lanes.positions[s]] += total
        for i in range(n):
            own[i] = shrunk_with[i] * fitted[i] * inverse[i]
            shrunk[i] += shrunk_with[i]
        for later in range(s + 1, width):
            cross, other = products[s, later], sums[later]
            other_with = other[n:]
            for i in range(n):
                own[i] -= cross[i] * other_with[i] * inverse[i]
                other[i] += other_with[i]
