"""Visit every model of one branch of the model space, depth first, in constant time for each.

Level d of the stack holds the cross-products of the later columns and the outcome, given the d
terms on the path. Adding a term updates only that trailing block, which is small for most models.
Going back up, one step of back-substitution turns a subtree's weighted sum of later coefficients
into that of the term's own, so the averaged coefficients cost no more than the Bayes factors.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.numerics.elementary import exp_into
from bayes_models.selection.linear.lanes import MOST_COLUMNS, Lanes, gather, spread, weigh
from bayes_models.selection.linear.least_squares import COLLINEAR
from bayes_models.selection.linear.scores import Scores
from bayes_models.selection.linear.tally import Tally, record_best, record_picks
from bayes_models.selection.model_rules import ModelRules, may_add
from inference.arrays import Bools, Floats, Ints
from inference.compiled import kernel

#: Weights are relative to a reference, which moves up when a model exceeds it by this much.
_HEADROOM = 200.0
#: With room for fewer terms, most lanes would hold models that are too large.
_LEAST_ROOM_FOR_LANES = 3
_ONE = np.uint64(1)


class Branch(NamedTuple):
    """A root model and those that add up to `room` of `terms`, the first from ``terms[:stop]``.

    `starts` gives the terms' columns in the stack's matrices, and `included` the root's indicators.
    The terms from position `tail` on are single columns that no other needs: they go in lanes.
    """

    terms: Ints
    starts: Ints
    stop: int
    tail: int
    room: int
    included: Bools
    root_size: int
    root_columns: int
    with_root: bool
    widest: int


class Stack(NamedTuple):
    """For each level: cross-products, the term that led on from it, and sums over its subtree.

    `sums` holds the weighted sum of each coefficient, then the weight and the weight × shrinkage.
    """

    products: Floats
    path: Ints
    columns: Ints
    sums: Floats


@kernel(inner=True, inline=True, reorder=True)
def _eliminate(products: Floats, level: int, low: int, high: int, reach: int, band: int) -> bool:
    """Fill the next level, given columns `low` to `high`. False if they are collinear.

    Only columns before `reach`, and within `band` of the diagonal, will be read.
    """
    source, target = np.uint64(level), np.uint64(level + 1)
    y, end = np.uint64(products.shape[1] - 1), np.uint64(reach)
    for j in range(np.uint64(low), np.uint64(high)):
        pivot = products[source, j, j]
        if not pivot > COLLINEAR:
            return False
        inverse, fitted = 1.0 / pivot, products[source, j, y]
        products[target, y, y] = products[source, y, y] - fitted * fitted * inverse
        for a in range(j + _ONE, end):
            slope = products[source, j, a] * inverse
            products[target, a, y] = products[source, a, y] - slope * fitted
            last = end if a < np.uint64(high) else min(end, a + np.uint64(band))
            for b in range(a, last):
                products[target, a, b] = products[source, a, b] - slope * products[source, j, b]
        source = target
    return True


@kernel(inner=True, inline=True)
def _substitute(stack: Stack, level: int, low: int, high: int, reach: int) -> None:
    """Move the sums of the next level, which added columns `low` to `high`, into this one."""
    products, sums = stack.products, stack.sums
    here, below = np.uint64(level), np.uint64(level + 1)
    y = np.uint64(products.shape[1] - 1)
    for column in range(high - 1, low - 1, -1):
        j, source = np.uint64(column), here if column == low else below
        total = sums[below, y + _ONE] * products[source, j, y]
        for later in range(j + _ONE, np.uint64(reach)):
            total -= products[source, j, later] * sums[below, later]
        sums[below, j] = total / products[source, j, j]
    for each in range(np.uint64(low), np.uint64(reach)):
        sums[here, each] += sums[below, each]
        sums[below, each] = 0.0
    sums[here, y] += sums[below, y]
    sums[here, y + _ONE] += sums[below, y + _ONE]


@kernel(inner=True)
def _rescale(sums: Floats, inclusion: Floats, scale: float) -> None:
    for level in range(len(sums)):
        for j in range(sums.shape[1]):
            sums[level, j] *= scale
    for term in range(len(inclusion)):
        inclusion[term] *= scale


@kernel(inner=True, inline=True)
def _fill_lanes(
    lanes: Lanes, branch: Branch, rules: ModelRules, products: Floats, first: int
) -> int:
    """Give the lanes those terms from position `first` on that may be added; return how many."""
    width, y = 0, len(products) - 1
    for position in range(first, len(branch.terms)):
        if may_add(rules, branch.included, branch.terms[position]):
            lanes.positions[width] = position
            width += 1
    for a in range(width):
        row = branch.starts[lanes.positions[a]]
        for b in range(a, width):
            lanes.products[a, b, 0] = products[row, branch.starts[lanes.positions[b]]]
        lanes.products[a, width, 0] = products[row, y]
    lanes.products[width, width, 0] = products[y, y]
    if width:
        spread(lanes, width)
    return width


@kernel(inner=True, inline=True)
def _exponentiate(lanes: Lanes, count: int, reference: float) -> None:
    weight, shrunk = lanes.sums[MOST_COLUMNS], lanes.sums[MOST_COLUMNS + 1]
    relative = lanes.log_weight[:count]
    for lane in range(count):
        excess = relative[lane] - reference
        # Weights far below any that matter become zero, since subnormal numbers are slow.
        relative[lane] = excess if excess > -500.0 else -1000.0
    exp_into(relative, weight)
    for lane in range(count):
        shrunk[lane] *= weight[lane]


@kernel(inner=True, inline=True)
def _visit(
    branch: Branch,
    rules: ModelRules,
    scores: Scores,
    stack: Stack,
    lanes: Lanes,
    tally: Tally,
    depth: int,
    first: int,
    reference: float,
) -> float:
    """Start a level's sums with its model, and all that add terms from `first` on to it."""
    columns, sums = stack.columns[depth], stack.sums[depth]
    width = _fill_lanes(lanes, branch, rules, stack.products[depth], first)
    most_added = min(branch.room - depth, len(scores.offset) - 1 - columns)
    log_prior = rules.log_weight[branch.root_size + depth :]
    peak = weigh(lanes, width, scores, columns, log_prior, most_added)
    if depth == 0 and not branch.with_root:
        lanes.log_weight[0] = peak = -math.inf
        for lane in range(1, 1 << width):
            peak = max(peak, lanes.log_weight[lane])
    if peak > reference + _HEADROOM:
        _rescale(stack.sums, tally.inclusion, math.exp(reference - peak))
        reference = peak
    record_best(tally, lanes, 1 << width, peak, stack.path, depth)
    _exponentiate(lanes, 1 << width, reference)
    if len(tally.targets):
        record_picks(tally, lanes, 1 << width, stack.path, depth)
    if width:
        gather(lanes, width, tally.inclusion)
    for s in range(width):
        sums[branch.starts[lanes.positions[s]]] = lanes.sums[s, 0]
    sums[-2], sums[-1] = lanes.sums[MOST_COLUMNS, 0], lanes.sums[MOST_COLUMNS + 1, 0]
    return reference


@kernel()
def walk(
    branch: Branch,
    rules: ModelRules,
    scores: Scores,
    stack: Stack,
    lanes: Lanes,
    tally: Tally,
    reference: float,
) -> float:
    """Sum over the branch. Returns the log of the unit of weight, which starts at `reference`."""
    terms, starts, included, room = branch.terms, branch.starts, branch.included, branch.room
    path, columns, width = stack.path, stack.columns, starts[-1]
    depth, position, arrived = 0, 0, True
    columns[0] = branch.root_columns
    while True:
        end = len(terms) if depth else branch.stop
        in_lanes = end == len(terms) and room - depth >= _LEAST_ROOM_FOR_LANES
        if arrived:
            first = max(branch.tail, position) if in_lanes else len(terms)
            reference = _visit(branch, rules, scores, stack, lanes, tally, depth, first, reference)
        arrived = False
        if position < (branch.tail if in_lanes else end) and depth < room:
            low, high, term = starts[position], starts[position + 1], terms[position]
            path[depth], columns[depth + 1] = position, columns[depth] + high - low
            position += 1
            reach = high if depth + 1 == room else width
            band = branch.widest if depth + 2 == room else width
            if (
                columns[depth + 1] < len(scores.offset)
                and may_add(rules, included, term)
                and _eliminate(stack.products, depth, low, high, reach, band)
            ):
                included[term], depth, arrived = True, depth + 1, True
        elif depth:
            position = path[depth - 1]
            low, high = starts[position], starts[position + 1]
            tally.inclusion[position] += stack.sums[depth, -2]
            included[terms[position]] = False
            _substitute(stack, depth - 1, low, high, high if depth == room else width)
            depth, position = depth - 1, position + 1
        else:
            return reference
