"""Let a far row leave its cluster for one of its own, or rejoin, in a Metropolis-Hastings step.

In a large table these few rows decide the number of clusters, and other moves seldom find them. The
rows are chosen once, before the chain starts, and each counts once and has no label.
"""

import math

import numpy as np

from bayes_models.families import linked
from bayes_models.mixtures.sampler.pair import evaluate_block
from bayes_models.mixtures.sampler.state import ONE, SPARE, Pair, Problem, State
from bayes_models.numerics.positive import accepts
from inference.subroutines import subroutine


@subroutine()
def move_strays(problem: Problem, state: State, pair: Pair, rng: np.random.Generator) -> None:
    strays, entries, marks = state.strays, state.entries, pair.dense[0]
    for row in strays:
        marks[row] = 1.0
    for e in range(state.scalars[0].entries):
        if marks[entries.rows[e]]:
            pair.rows[entries.rows[e]] = e
    for row in strays:
        marks[row] = 0.0
    for _ in range(problem.stray_moves):
        row = strays[int(len(strays) * rng.random() ** 3)]  # the farthest come first
        _move(problem, state, rng, pair.rows[row])


@subroutine()
def _log_density(state: State, slot: int, row: int) -> float:
    first = evaluate_block(state, slot, ONE, row, row + 1)
    return state.block.logs[0, row - first]


@subroutine()
def _move(problem: Problem, state: State, rng: np.random.Generator, e: int) -> None:
    entries, sizes, spare = state.entries, state.sizes, len(state.sizes) - SPARE
    row, slot, concentration = entries.rows[e], entries.slots[e], state.scalars[0].concentration
    each = concentration / problem.bound if problem.bound else 0.0
    sizes[slot] -= 1.0
    log_total, joined, empty, occupied = -math.inf, -1, -1, 0
    for other in range(spare):
        if sizes[other] == 0.0:
            empty = other
            continue
        log_odds = math.log(sizes[other] + each) + _log_density(state, other, row)
        log_total = max(log_total, log_odds) + math.log1p(math.exp(-abs(log_total - log_odds)))
        joined = other if accepts(rng, log_odds - log_total) else joined
        occupied += 1

    if empty >= 0 and joined >= 0:
        leaving = sizes[slot] > 0.0
        own = empty if leaving else slot
        rows, copies = entries.rows[e : e + 1], entries.copies[e : e + 1]
        gain = linked.propose(state.table, rng, own, rows, copies, leaving)
        gain += _log_density(state, own, row) - log_total
        gain += math.log(concentration - occupied * each)
        if accepts(rng, gain if leaving else -gain):
            slot = entries.slots[e] = empty if leaving else joined
    sizes[slot] += 1.0
