"""Launches that are kept in warm-up, to be used again and again after it.

A new launch is costly and seldom finds the one division that is in doubt. A kept one goes straight
to it: its anchors are two rows, which name the clusters to split or merge.
"""

import numpy as np

from bayes_models.mixtures.sampler.pair import FIXED
from bayes_models.mixtures.sampler.state import Pair, Problem, State
from inference.subroutines import subroutine


@subroutine()
def keep(pair: Pair, rng: np.random.Generator, worth: float) -> None:
    """Offer the new launch to a sample of them that is weighted by worth: the least keys stay."""
    anchors, parameters, odds, keys = pair.launches
    keys[0], worst = rng.standard_exponential() / worth, 1
    for number in range(1, len(keys)):
        worst = number if keys[number] > keys[worst] else worst
    if keys[0] < keys[worst] and -1 != anchors[0, 0] != anchors[0, 1] != -1:
        keys[worst], odds[worst] = keys[0], odds[0]
        for side in range(2):
            anchors[worst, side] = anchors[0, side]
            for i in range(parameters.shape[2]):
                parameters[worst, side, i] = parameters[0, side, i]


@subroutine()
def count_kept(pair: Pair) -> int:
    """They fill the places in order, from number 1."""
    count = 0
    for key in pair.launches.keys[1:]:
        count += key < 1.0
    return count


@subroutine()
def slot_of(problem: Problem, state: State, rng: np.random.Generator, row: int) -> int:
    """That of one of the row's copies, chosen uniformly."""
    entries, left = state.entries, problem.counts[row] * rng.random()
    for e in range(state.scalars[0].entries):
        if entries.rows[e] == row:
            left -= entries.copies[e]
            if left < 0.0:
                return entries.slots[e]
    return -1


@subroutine()
def fix_anchors(pair: Pair, size: int, number: int) -> None:
    for side in range(2):
        for i in range(size):
            pair.copies[FIXED + side, i] += pair.rows[i] == pair.launches.anchors[number, side]
