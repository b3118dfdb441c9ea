"""What a walk over models keeps of them: counts, the best, and those at given quantiles."""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.selection.linear.lanes import MOST_COLUMNS, Lanes
from inference.arrays import Floats, Ints
from inference.compiled import kernel


class Tally(NamedTuple):
    """Models are kept as the positions of their terms in the branch, padded with −1.

    `counts` is by the number of terms added to the root. `best` is a heap of log weights with the
    least on top, and `best_rows` says where each one's model is. The model at which the `running`
    weight passes each of `targets` goes to `picked`; ``picks[0]`` have so far.
    """

    inclusion: Floats
    counts: Ints
    best: Floats
    best_rows: Ints
    best_models: Ints
    targets: Floats
    running: Floats
    picks: Ints
    picked: Ints


def new_tally(terms: int, room: int, top: int, targets: Floats) -> Tally:
    return Tally(
        inclusion=np.zeros(terms),
        counts=np.zeros(room + 1, np.int64),
        best=np.full(top, -np.inf),
        best_rows=np.arange(top),
        best_models=np.empty((top, room), np.int64),
        targets=targets,
        running=np.zeros(1),
        picks=np.zeros(1, np.int64),
        picked=np.full((len(targets), room), -1),
    )


@kernel(inner=True)
def _write_model(path: Ints, depth: int, positions: Ints, lane: int, out: Ints) -> None:
    for level in range(len(out)):
        out[level] = path[level] if level < depth else -1
    for bit in range(MOST_COLUMNS):
        if lane >> bit & 1:
            out[depth] = positions[bit]
            depth += 1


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


@kernel(inner=True, inline=True)
def record_best(
    tally: Tally, lanes: Lanes, count: int, peak: float, path: Ints, depth: int
) -> None:
    """Count the models that add a lane's columns to the path's, and keep any that rank."""
    log_weight, counts = lanes.log_weight, tally.counts[depth:]
    for lane in range(count):
        if log_weight[lane] > -math.inf:
            counts[np.uint64(lanes.added[lane])] += 1
    if peak > tally.best[0]:
        for lane in range(count):
            if log_weight[lane] > tally.best[0]:
                row = _replace_least(tally.best, tally.best_rows, log_weight[lane])
                _write_model(path, depth, lanes.positions, lane, tally.best_models[row])


@kernel(inner=True)
def record_picks(tally: Tally, lanes: Lanes, count: int, path: Ints, depth: int) -> None:
    running, picks = tally.running[0], tally.picks[0]
    for lane in range(count):
        running += lanes.sums[MOST_COLUMNS, lane]
        while picks < len(tally.targets) and tally.targets[picks] < running:
            _write_model(path, depth, lanes.positions, lane, tally.picked[picks])
            picks += 1
    tally.running[0], tally.picks[0] = running, picks
