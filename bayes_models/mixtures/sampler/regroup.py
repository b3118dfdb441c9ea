"""Merge two clusters and split one in one Metropolis-Hastings step, so that their number stays.

With fewer components than groups, the posterior has a mode for each choice of groups to put
together, and nothing else crosses between them. The cluster to split may be the merged one.

In the terms of split_merge.py, the ratio is R(split) / R(merge). The way back is the merge that
undoes the split, and then the split that undoes the merge, so the state in between cancels. The
clusters, or the two kept launches, are chosen with the same chance in both directions.
"""

import math

import numpy as np

from bayes_models.families import linked
from bayes_models.mixtures.sampler.kept import count_kept, fix_anchors, keep, slot_of
from bayes_models.mixtures.sampler.launch import GROWN
from bayes_models.mixtures.sampler.pair import (
    ALL,
    NOW,
    TRIAL,
    anchor,
    commit,
    count_copies,
    gather,
    list_occupied,
    two_slots,
)
from bayes_models.mixtures.sampler.split_merge import weigh_move
from bayes_models.mixtures.sampler.state import SPARE, ZERO, Pair, Problem, State
from bayes_models.numerics.positive import accepts
from inference.subroutines import subroutine

#: What warm-up knows of rival groupings: one fitted about as well; one was nearly accepted.
SUSPECTED, CONFIRMED = 1, 2
#: A rival moves at least this share of the rows, and has about this log-ratio or more.
_RIVAL_SHARE, _RIVAL_LOG_RATIO = 0.2, -6.0


@subroutine()
def regroup(problem: Problem, state: State, pair: Pair, rng: np.random.Generator) -> None:
    """With clusters chosen at random, and new launches."""
    occupied = list_occupied(state)[0]
    (a, b), c = two_slots(state, rng, occupied), state.listed[int(rng.random() * occupied)]
    _attempt(problem, state, pair, rng, a, b, a if c == b else c, GROWN, GROWN)


@subroutine()
def revisit(problem: Problem, state: State, pair: Pair, rng: np.random.Generator) -> None:
    """With two kept launches, if the first's anchors are apart and the second's then together."""
    count, anchors = count_kept(pair), pair.launches.anchors
    if count == 0:
        return
    merge, split = 1 + int(rng.random() * count), 1 + int(rng.random() * count)
    a = slot_of(problem, state, rng, anchors[merge, 0])
    b = slot_of(problem, state, rng, anchors[merge, 1])
    c = slot_of(problem, state, rng, anchors[split, 0])
    d = slot_of(problem, state, rng, anchors[split, 1])
    c, d = a if c == b else c, a if d == b else d
    if c == d:
        _attempt(problem, state, pair, rng, a, b, c, merge, split)


@subroutine()
def _attempt(
    problem: Problem, state: State, pair: Pair, rng: np.random.Generator, a: int, b: int, c: int,
    merge: int, split: int,
) -> None:  # fmt: skip
    """Merge b into a, and split c into c and b, with these launches."""
    if b < problem.classes or a == b:
        return
    spare, whole = len(state.sizes) - SPARE, list_occupied(state)[0] - 1
    log_ratio, gain, size = 0.0, 0.0, ZERO
    for step in range(2):
        splitting, source = step == 1, (merge, split)[step]
        first, second = (c, c) if splitting and c != a else (a, b)
        size = gather(problem, state, pair, first, second)
        if source != GROWN:
            fix_anchors(pair, size, source)
        elif not anchor(pair, rng, size, splitting):
            return
        slot = spare + 2 if splitting and c == a else first  # where the merge left its parameters
        terms = weigh_move(
            problem, state, pair, rng, size, slot, b, whole, splitting, source, -math.inf
        )
        log_ratio, gain = log_ratio + terms[0], gain + terms[1]
    if problem.learning:
        _learn(state, pair, rng, size, c != a, log_ratio, gain)
    if accepts(rng, log_ratio):
        for e in range(state.scalars[0].entries):
            if state.entries.slots[e] == b:
                state.entries.slots[e] = a
        state.sizes[a] += state.sizes[b]
        linked.read_slot(state.table, spare + 2, pair.parameters)
        linked.write_slot(state.table, a, pair.parameters)
        commit(problem, state, pair, size, TRIAL, c, spare)
        commit(problem, state, pair, size, TRIAL + 1, b, spare + 1)


@subroutine()
def _learn(
    state: State, pair: Pair, rng: np.random.Generator, size: int, elsewhere: bool,
    log_ratio: float, gain: float,
) -> None:  # fmt: skip
    """Note a rival, and offer the split's launch. `gain` is rough, but needs no lucky merge."""
    scalars, total, moved = state.scalars[0], count_copies(pair, size, ALL), 0.0
    for i in range(size):
        moved += abs(pair.copies[TRIAL, i] - pair.copies[NOW, i])
    differs = elsewhere or min(moved, total - moved) > _RIVAL_SHARE * total
    if differs and log_ratio > _RIVAL_LOG_RATIO:
        scalars.rivals = CONFIRMED
    elif differs and gain > _RIVAL_LOG_RATIO - math.sqrt(total):
        scalars.rivals = max(scalars.rivals, SUSPECTED)
    keep(pair, rng, (20.0 if differs else 5.0) * math.exp(0.5 * min(log_ratio, 0.0)))
