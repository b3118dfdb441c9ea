"""The set of pairs with the greatest total gain in which no record is used too often."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

from inference.arrays import Bools, Floats, Ints

_MOST_DENSE_CELLS = 250_000


class Slots(NamedTuple):
    """By pair: the two slots that linking it fills. A slot takes one link.

    Where a record may have many links, each of its pairs has a slot of its own.
    """

    left: Ints
    right: Ints


def assign(slots: Slots, gains: Floats) -> Bools:
    """The exact optimum. A pair that gains nothing is never chosen."""
    chosen, pairs = _settle_clear_pairs(slots, gains)
    if not len(pairs):
        return chosen
    left, right = (np.unique(side[pairs], return_inverse=True)[1] for side in slots)
    offset = left.max() + 1
    size = offset + right.max() + 1
    graph = sparse.coo_array((np.ones(len(pairs)), (left, offset + right)), (size, size))
    count, component = connected_components(graph, directed=False)
    heights, widths = (np.bincount(part, minlength=count) for part in np.split(component, [offset]))

    order = np.lexsort((-gains[pairs], component[left]))
    starts = np.searchsorted(component[left][order], np.arange(count + 1))
    star = np.minimum(heights, widths) == 1  # all of its pairs share a slot, so the best one wins
    chosen[pairs[order[starts[:-1][star]]]] = True
    for number in np.flatnonzero(~star):
        members = order[starts[number] : starts[number + 1]]
        chosen[pairs[members]] = _solve(left[members], right[members], gains[pairs[members]])
    return chosen


def _settle_clear_pairs(slots: Slots, gains: Floats) -> tuple[Bools, Ints]:
    """Choose each pair that gains more than its best two rivals, and return those left open.

    Every optimum has such a pair. Without them a long chain of rivals falls apart, and the solver's
    time grows as the square of a chain's length.
    """
    chosen, pairs = np.zeros(len(gains), bool), np.flatnonzero(gains > 0)
    while before := len(pairs):
        rivals = sum(_best_rivals(side[pairs], gains[pairs]) for side in slots)
        chosen[clear := pairs[gains[pairs] > rivals]] = True
        for side in slots:
            pairs = pairs[~np.isin(side[pairs], side[clear])]
        if len(pairs) > 0.9 * before:
            break
    return chosen, pairs


def _best_rivals(side: Ints, gains: Floats) -> Floats:
    """For the best pair of each slot, the gain of the next best, or 0. Infinite for the others."""
    order, rivals = np.lexsort((-gains, side)), np.empty(len(gains))
    shared = np.diff(side[order]) == 0
    rivals[order] = np.append(np.where(shared, gains[order[1:]], 0.0), 0.0)
    rivals[order[1:][shared]] = np.inf
    return rivals


def _solve(left: Ints, right: Ints, gains: Floats) -> Bools:
    left, right = (np.unique(side, return_inverse=True)[1] for side in (left, right))
    height, width = left.max() + 1, right.max() + 1
    if height * width <= _MOST_DENSE_CELLS:
        matrix = np.zeros((height, width))
        matrix[left, right] = gains
        rows, columns = linear_sum_assignment(matrix, maximize=True)
    else:
        # Every row must be assigned, so each has a spare column that stands for no link.
        spare = np.arange(height)
        costs = np.append(2 - gains / gains.max(), np.full(height, 2.0))
        places = np.append(left, spare), np.append(right, width + spare)
        rows, columns = min_weight_full_bipartite_matching(sparse.csr_array((costs, places)))
    partner = np.full(height, -1)
    partner[rows] = columns
    return partner[left] == right
