"""The forward pass over a series, from the families' kernels, a block of rows at a time."""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.families.allocation import Block, new_block, weigh_block
from bayes_models.families.contract import BLOCK
from bayes_models.markov.messages import filter_forward
from inference.arrays import Floats, Ints
from inference.compiled import kernel


class Filter(NamedTuple):
    """`filtered` and `odds` are as in ``messages.py``. The last two may be empty."""

    slots: Ints
    zeros: Floats
    block: Block
    filtered: Floats
    odds: Floats
    peaks: Floats  # the log-density to which each row's odds are relative


def new_filter(rows: int, states: int, odds: bool = False) -> Filter:
    return Filter(
        np.arange(states),
        np.zeros(states),
        new_block(states),
        np.empty((rows, states)),
        np.empty((states * odds, rows)),
        np.empty(rows * odds),
    )


@kernel(reorder=True)
def filter_rows(table: Ints, matrices: Floats, kinds: Ints, work: Filter) -> float:
    """Returns the log-likelihood, without the families' constants."""
    block, states, rows, total = work.block, len(work.slots), len(kinds), 0.0
    for first in range(0, rows, BLOCK):
        size = min(BLOCK, rows - first)
        weigh_block(table, work.slots, work.zeros, kinds[:0], first, first + size, block)
        total += filter_forward(states, matrices, kinds, block.odds, work.filtered, first)
        for i in range(size):
            total += block.peak[i]
        peaks = work.peaks[first : first + size]
        for i in range(len(peaks)):
            peaks[i] = block.peak[i]
        for j in range(len(work.odds)):
            odds = work.odds[j, first:]
            for i in range(size):
                odds[i] = block.odds[j, i]
    last = 0.0
    for j in range(states):
        last += work.filtered[rows - 1, j]
    return total + math.log(last)
