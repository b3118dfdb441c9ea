"""Draw every row's component, and group the rows by it."""

import numpy as np

from bayes_models.families import linked
from bayes_models.families.allocation import fill_uniform, weigh_block
from bayes_models.families.contract import BLOCK, Members
from bayes_models.mixtures.sampler.state import SPARE, TRUE, Problem, State
from bayes_models.numerics.binomial import binomial
from bayes_models.numerics.logarithm import vector_log
from inference.arrays import Floats, Ints
from inference.subroutines import subroutine

#: With this few, a pass for each slot is quicker than one pass that keeps a cursor for each.
_FEW_SLOTS = 4


@subroutine()
def draw_from_prior(state: State, rng: np.random.Generator, slot: int) -> None:
    members = state.members
    linked.propose(state.table, rng, slot, members.rows[:0], members.weights[:0], TRUE)


@subroutine(hot=True)
def allocate(problem: Problem, state: State, rng: np.random.Generator) -> float:
    """Returns the log-likelihood, without constants.

    Rows move only among the components above the least weight, and the few in lighter ones stay.
    That set depends on the weights alone, so this is an exact Gibbs step, and an infinite
    mixture needs no truncation.
    """
    entries, block, listed, least = (
        state.entries,
        state.block,
        state.listed,
        problem.least_log_weight,
    )
    slots, heavy = len(state.sizes) - SPARE, 0
    for slot in range(slots):
        if state.log_weights[slot] > least:
            if state.sizes[slot] == 0.0:
                draw_from_prior(state, rng, slot)
            listed[heavy] = slot
            heavy += 1
    count = heavy
    for slot in range(slots):
        if state.log_weights[slot] <= least and state.sizes[slot] > 0.0:
            listed[count] = slot
            count += 1
    for j in range(count):
        state.listed_log_weights[j] = state.log_weights[listed[j]]

    kept = problem.pinned
    for e in range(kept, state.scalars[0].entries if count > heavy else 0):
        if state.log_weights[entries.slots[e]] <= least:
            state.free[entries.rows[e]] -= entries.copies[e]
            entries.rows[kept], entries.copies[kept] = entries.rows[e], entries.copies[e]
            entries.slots[kept] = entries.slots[e]
            kept += 1

    done, log_likelihood = kept, 0.0
    for first in range(0, len(state.free), BLOCK):
        last = min(first + BLOCK, len(state.free))
        weigh_block(
            state.table, listed[:count], state.listed_log_weights, problem.known, first, last, block
        )
        log_likelihood += _log_likelihood(problem, first, last, block.peak, block.total)
        if count > heavy:
            _add_up(block.odds[:heavy], block.total)
        if problem.plain and kept == 0:
            _choose(state, rng, heavy, entries.slots[first:last])
            rows, done = entries.rows[first:last], last
            for i in range(len(rows)):
                rows[i] = first + i
        else:
            _choose(state, rng, heavy, state.labels[: last - first])
            done = _append(state, rng, heavy, first, last, done)
    for e in range(problem.pinned, kept):
        state.free[entries.rows[e]] += entries.copies[e]
    state.scalars[0].entries = done
    _tally(problem, state, count)
    return log_likelihood


@subroutine(hot=True)
def _log_likelihood(problem: Problem, first: int, last: int, peak: Floats, total: Floats) -> float:
    counts, result = problem.counts[first:last], 0.0
    for i in range(0 if problem.plain else len(counts)):
        result += counts[i] * (peak[i] + vector_log(total[i]))
    # A total is at most the number of components, so 64 of them multiply without overflow.
    for start in range(0, len(counts) if problem.plain else 0, 64):
        peaks, totals, product = peak[start:], total[start:], 1.0
        for i in range(min(64, len(counts) - start)):
            result += peaks[i]
            product *= totals[i]
        result += vector_log(product)
    return result


@subroutine()
def _add_up(odds: Floats, total: Floats) -> None:
    for i in range(len(total)):
        total[i] = 0.0
        for j in range(len(odds)):
            total[i] += odds[j, i]


@subroutine(hot=True)
def _choose(state: State, rng: np.random.Generator, count: int, labels: Ints) -> None:
    """One slot for each row of the block, by inversion without branches."""
    odds, total, excess = state.block.odds, state.block.total, state.block.uniform[: len(labels)]
    fill_uniform(rng, excess)
    slot = state.listed[0]
    for i in range(len(labels)):
        excess[i] *= -total[i]
        labels[i] = slot
    for j in range(1, count):
        step = state.listed[j] - state.listed[j - 1]
        for i in range(len(labels)):
            excess[i] = value = excess[i] + odds[j - 1, i]
            labels[i] += step & (np.float64(value).view(np.int64) >> 63)  # if it is negative


@subroutine(hot=True)
def _append(
    state: State, rng: np.random.Generator, count: int, first: int, last: int, done: int
) -> int:
    """Add the block's entries. A row of several copies is shared out multinomially."""
    entries, odds, free = state.entries, state.block.odds, state.free[first:last]
    for i in range(last - first):
        left, rest = free[i], state.block.total[i]
        for j in range(count):
            if left == 0.0:
                break
            slot, copies = state.listed[j], left
            if free[i] == 1.0:
                slot = state.labels[i]
            elif j < count - 1 and odds[j, i] < rest:
                copies = binomial(rng, left, odds[j, i] / rest)
            if copies > 0.0:
                entries.rows[done], entries.copies[done] = first + i, copies
                entries.slots[done] = slot
                done += 1
            left, rest = left - copies, rest - odds[j, i]
    return done


@subroutine(hot=True)
def _tally(problem: Problem, state: State, count: int) -> None:
    slots = state.entries.slots[: state.scalars[0].entries]
    for slot in range(len(state.sizes)):
        state.sizes[slot] = 0.0
    for j in range(count if problem.plain else 0):
        slot, size = state.listed[j], 0
        for e in range(len(slots)):
            size += slots[e] == slot
        state.sizes[slot] = size
    for e in range(0 if problem.plain else len(slots)):
        state.sizes[slots[e]] += state.entries.copies[e]


@subroutine(hot=True)
def group(problem: Problem, state: State) -> Members:
    """The occupied slots and their rows."""
    entries, members, cursors = state.entries, state.members, state.cursors
    slots = entries.slots[: state.scalars[0].entries]
    for slot in range(len(cursors)):
        cursors[slot] = int(state.sizes[slot]) if problem.plain else 0
    for e in range(0 if problem.plain else len(slots)):
        cursors[slots[e]] += 1
    count = 0
    for slot in range(len(cursors)):
        if cursors[slot] > 0:
            members.slots[count] = slot
            members.edges[count + 1] = members.edges[count] + cursors[slot]
            cursors[slot] = members.edges[count]
            count += 1
    # Places are unsigned, so that none is checked for being negative.
    rows, grouped, sifting = entries.rows, members.rows, problem.plain and count <= _FEW_SLOTS
    for j in range(count if sifting else 0):
        slot, place = members.slots[j], np.uint64(members.edges[j])
        for e in range(len(slots)):
            grouped[place] = rows[e]  # the next row overwrites one that does not belong
            place += np.uint64(slots[e] == slot)
    for e in range(0 if sifting else len(slots)):
        own = np.uint64(slots[e])
        place = np.uint64(cursors[own])
        cursors[own] += 1
        grouped[place] = rows[e]
        if not problem.plain:
            members.weights[place] = entries.copies[e]
    return Members(members.slots[:count], members.edges, members.rows, members.weights)
