"""Split one cluster or merge two, in Metropolis-Hastings steps after Jain and Neal (2007).

Weights are integrated out. Two anchors, A and B, are kept apart, and labelled rows stay with A. A
launch shares out the other rows, with probability q(z); then each side's parameters θ come from the
families' proposals. For the rows S of a cluster, let

    m(S) = c(|S|) p(θ) p(rows of S | θ) / q(θ | S),

where c is a cluster's factor in the prior of a partition. With k clusters before the split, and
room for K, a split is accepted with the ratio below, and a merge with its inverse:

    R = (K − k) m(A) m(B) / (m(A ∪ B) q(z)) × C.

A Dirichlet process has no factor K − k. C is the chance of choosing the merge and its anchors, over
that of choosing the split and its anchors. Each move below states its own.
"""

import math

import numpy as np

from bayes_models.families import linked
from bayes_models.families.contract import BLOCK
from bayes_models.mixtures.sampler.kept import fix_anchors, keep, slot_of
from bayes_models.mixtures.sampler.launch import ALONE, GROWN, launch
from bayes_models.mixtures.sampler.pair import (
    ALL,
    FIXED,
    NOW,
    TRIAL,
    anchor,
    commit,
    count_copies,
    evaluate_block,
    gather,
    list_occupied,
    select,
    two_slots,
)
from bayes_models.mixtures.sampler.state import ONE, SPARE, ZERO, Pair, Problem, State
from bayes_models.mixtures.sampler.weights import log_cluster_prior
from inference.subroutines import subroutine


@subroutine()
def split_or_merge(problem: Problem, state: State, pair: Pair, rng: np.random.Generator) -> None:
    """Toss a coin, choose a cluster or an ordered pair of them, and fit a new launch.

    With a and b unlabelled rows on the two sides, C = (a + b)(a + b − 1) / ((k + 1) a b).
    """
    occupied, empty = list_occupied(state)
    splitting, (a, b) = rng.random() < 0.5, two_slots(state, rng, occupied)
    if splitting:
        b = empty
    if b < problem.classes or a == b:
        return
    size = gather(problem, state, pair, a, b)
    if anchor(pair, rng, size, splitting):
        source = ALONE if rng.random() < 0.4 else GROWN
        log_ratio, smaller = _attempt(problem, state, pair, rng, size, a, b, occupied, source)
        if problem.learning:  # near ties between large groupings are the slowest to mix
            keep(pair, rng, 0.1 * smaller * math.exp(-0.3 * abs(log_ratio)))


@subroutine()
def recall(problem: Problem, state: State, pair: Pair, rng: np.random.Generator) -> None:
    """Take a launch kept from warm-up: split if its anchors are together, and otherwise merge.

    Neither the launch nor its anchors are chosen by the state, so C = 1.
    """
    number = 1 + int(rng.random() * (len(pair.launches.keys) - 1))
    if pair.launches.keys[number] >= 1.0:
        return
    anchors, (occupied, empty) = pair.launches.anchors[number], list_occupied(state)
    a, b = slot_of(problem, state, rng, anchors[0]), slot_of(problem, state, rng, anchors[1])
    if a == b:
        b = empty
    if b < problem.classes:
        return
    size = gather(problem, state, pair, a, b)
    fix_anchors(pair, size, number)
    _attempt(problem, state, pair, rng, size, a, b, occupied, number)


@subroutine()
def _attempt(
    problem: Problem, state: State, pair: Pair, rng: np.random.Generator, size: int, a: int, b: int,
    occupied: int, source: int,
) -> tuple[float, float]:  # fmt: skip
    """Split a if b is empty, or else merge them. Returns the log-ratio and the smaller side."""
    spare, splitting = len(state.sizes) - SPARE, state.sizes[b] == 0.0
    whole, level = occupied if splitting else occupied - 1, -rng.standard_exponential()
    log_ratio = weigh_move(problem, state, pair, rng, size, a, b, whole, splitting, source, level)[
        0
    ]
    if log_ratio > level and splitting:
        commit(problem, state, pair, size, TRIAL, a, spare)
        commit(problem, state, pair, size, TRIAL + 1, b, spare + 1)
    elif log_ratio > level:
        commit(problem, state, pair, ZERO, ALL, b, spare + 2)
        commit(problem, state, pair, size, ALL, a, spare + 2)
    line = TRIAL if splitting else NOW
    return log_ratio, min(count_copies(pair, size, line), count_copies(pair, size, line + 1))


@subroutine()
def weigh_move(
    problem: Problem, state: State, pair: Pair, rng: np.random.Generator, size: int, a: int, b: int,
    whole: int, splitting: bool, source: int, level: float,
) -> tuple[float, float]:  # fmt: skip
    """log R for a split of slot a, or −log R for a merge of a and b; and the same without q(z).

    `whole` is k. New parameters are left in the spare slots: the two sides', then the merged ones.
    """
    spare, concentration = len(state.sizes) - SPARE, state.scalars[0].concentration
    line = TRIAL if splitting else NOW
    log_q = launch(problem, state, pair, rng, size, line, source) if splitting else 0.0
    in_a, in_b = count_copies(pair, size, line), count_copies(pair, size, line + 1)
    gain = math.log(max(problem.bound - whole, 1))
    if source <= GROWN:
        free_a = in_a - (count_copies(pair, size, FIXED) - 1.0)
        gain += math.log((free_a + in_b) * (free_a + in_b - 1.0) / ((whole + 1) * free_a * in_b))
    for side in range(2):
        slot = spare + side if splitting else (a, b)[side]
        gain += log_cluster_prior(problem, concentration, (in_a, in_b)[side])
        gain += _evidence(state, pair, rng, size, line + side, slot, splitting)
    gain -= log_cluster_prior(problem, concentration, in_a + in_b)
    gain -= _evidence(state, pair, rng, size, ALL, a if splitting else spare + 2, not splitting)
    if splitting:
        return gain - log_q, gain
    if -gain <= level:  # q(z) is below 1, so most merges are rejected without their launch
        return -math.inf, -gain
    return launch(problem, state, pair, rng, size, line, source) - gain, -gain


@subroutine()
def _evidence(
    state: State, pair: Pair, rng: np.random.Generator, size: int, line: int, slot: int, draw: bool
) -> float:
    """log(likelihood · prior / proposal) of a line's rows, at the slot's new or present values."""
    count, first = select(pair, size, line), -BLOCK
    rows, copies = pair.chosen_rows[:count], pair.chosen_copies[:count]
    total = linked.propose(state.table, rng, slot, rows, copies, draw)
    for e in range(count):
        if rows[e] >= first + BLOCK:
            first = evaluate_block(state, slot, ONE, rows[e], len(state.free))
        total += copies[e] * state.block.logs[0, rows[e] - first]
    return total
