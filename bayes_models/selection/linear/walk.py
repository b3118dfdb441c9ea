"""Visit every model of one branch of the model space, depth first, in constant time for each.

Level d of the stack holds the cross-products of the later columns and the outcome, given the d
terms on the path. Adding a term updates only that trailing block, which is small for most models.
Going back up, one step of back-substitution turns a subtree's weighted sum of later coefficients
into that of the term's own, so the averaged coefficients cost no more than the Bayes factors.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.selection.linear.least_squares import COLLINEAR
from bayes_models.selection.linear.scores import Scores, score
from bayes_models.selection.model_rules import ModelRules, may_add
from inference.arrays import Bools, Floats, Ints
from inference.compiled import kernel

#: Weights are relative to a reference, which moves up when a model exceeds it by this much.
_HEADROOM = 200.0
_ONE = np.uint64(1)


class Branch(NamedTuple):
    """A root model and those that add some of `terms` to it, the first from ``terms[:stop]``.

    `starts` gives the terms' columns in the stack's matrices, and `included` the root's indicators.
    """

    terms: Ints
    starts: Ints
    stop: int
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


class Tally(NamedTuple):
    """What a walk collects. Models are kept as their positions in `Branch.terms`, ended by −1.

    `best` is a heap of log weights with the least on top, and `best_rows` says where each one's
    model is. The model at which the running weight passes each of `targets` goes to `picked`.
    """

    inclusion: Floats
    counts: Ints
    best: Floats
    best_rows: Ints
    best_models: Ints
    targets: Floats
    picked: Ints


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
    for j in range(np.uint64(low), np.uint64(reach)):
        sums[here, j] += sums[below, j]
        sums[below, j] = 0.0
    sums[here, y] += sums[below, y]
    sums[here, y + _ONE] += sums[below, y + _ONE]


@kernel(inner=True)
def _write_path(path: Ints, depth: int, out: Ints) -> None:
    for level in range(len(out)):
        out[level] = path[level] if level < depth else -1


@kernel(inner=True)
def _replace_least(heap: Floats, rows: Ints, value: float) -> int:
    """Put a value in place of the heap's least, and return the row that it takes over."""
    row, node = rows[0], 0
    while True:
        child = 2 * node + 1
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if child >= len(heap) or heap[child] >= value:
            heap[node], rows[node] = value, row
            return int(row)
        heap[node], rows[node] = heap[child], rows[child]
        node = child


@kernel(inner=True)
def _rescale(sums: Floats, inclusion: Floats, scale: float) -> None:
    for level in range(len(sums)):
        for j in range(sums.shape[1]):
            sums[level, j] *= scale
    for term in range(len(inclusion)):
        inclusion[term] *= scale


@kernel()
def walk(
    branch: Branch,
    rules: ModelRules,
    scores: Scores,
    stack: Stack,
    tally: Tally,
    room: int,
    reference: float,
) -> float:
    """Sum over the branch, adding at most `room` terms. Returns the log of the unit of weight."""
    terms, starts, included = branch.terms, branch.starts, branch.included
    products, path, columns, sums = stack.products, stack.path, stack.columns, stack.sums
    y = np.uint64(products.shape[1] - 1)
    width, most_columns, linked = starts[-1], len(scores.offset) - 1, len(rules.links) > 0
    depth, position, running, picks = 0, 0, 0.0, 0
    columns[0] = branch.root_columns
    arrived = branch.with_root
    while True:
        level = np.uint64(depth)
        if arrived:
            size = np.uint64(branch.root_size + depth)
            log_weight, shrinkage = score(scores, columns[level], products[level, y, y])
            log_weight += rules.log_weight[size]
            if log_weight > reference + _HEADROOM:
                _rescale(sums, tally.inclusion, math.exp(reference - log_weight))
                reference = log_weight
            weight = math.exp(log_weight - reference) if log_weight > reference - 500.0 else 0.0
            sums[level, y], sums[level, y + _ONE] = weight, weight * shrinkage
            tally.counts[size] += 1
            if log_weight > tally.best[0]:
                row = _replace_least(tally.best, tally.best_rows, log_weight)
                _write_path(path, depth, tally.best_models[row])
            running += weight
            while picks < len(tally.targets) and tally.targets[picks] < running:
                _write_path(path, depth, tally.picked[picks])
                picks += 1
        arrived = False
        if position < (len(terms) if depth else branch.stop) and depth < room:
            at = np.uint64(position)
            low, high = starts[at], starts[at + _ONE]
            position += 1
            columns[level + _ONE] = columns[level] + high - low
            if columns[level + _ONE] > most_columns:
                continue
            if linked and not may_add(rules, included, terms[at]):
                continue
            reach = high if depth + 1 == room else width
            band = branch.widest if depth + 2 == room else width
            if _eliminate(products, depth, low, high, reach, band):
                path[level], included[np.uint64(terms[at])] = at, True
                depth, arrived = depth + 1, True
        elif depth:
            at = np.uint64(path[level - _ONE])
            low, high = starts[at], starts[at + _ONE]
            tally.inclusion[at] += sums[level, y]
            included[np.uint64(terms[at])] = False
            _substitute(stack, depth - 1, low, high, high if depth == room else width)
            depth, position = depth - 1, np.int64(at) + 1
        else:
            return reference
