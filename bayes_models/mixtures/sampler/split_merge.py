"""Split one cluster or merge two, in a Metropolis-Hastings step after Jain and Neal (2007).

Weights are integrated out. Two anchors, A and B, are kept apart. A short restricted run from the
anchors gives a pair of launch components, which share out the other rows; then each side's
parameters come from the families' proposals. The run never looks at how the rows are divided now,
so a merge can compute the probability of the split that undoes it. Labelled rows stay with A.
"""

import math

import numpy as np

from bayes_models.families import linked
from bayes_models.families.contract import BLOCK
from bayes_models.mixtures.sampler.state import ONE, SPARE, TRUE, Pair, Problem, State, unliteral
from bayes_models.mixtures.sampler.weights import log_cluster_prior
from bayes_models.numerics.binomial import binomial
from inference.subroutines import subroutine

# Lines of `Pair.copies`: all copies of each row; those that must stay on each side; those on each
# side now; and those on each side in the launch.
_ALL, _FIXED, _NOW, _TRIAL = map(unliteral, (0, 1, 3, 5))
LINES = 7
#: A launch looks at about this many rows, at the least.
_LAUNCH_ROWS = 1024
_NONE, _TWO = unliteral(0), unliteral(2)


@subroutine()
def split_or_merge(problem: Problem, state: State, pair: Pair, rng: np.random.Generator) -> None:
    spare, occupied, empty = len(state.sizes) - SPARE, 0, -1
    for slot in range(spare - 1, -1, -1):
        if state.sizes[slot] > 0.0:
            state.listed[occupied] = slot
            occupied += 1
        else:
            empty = slot
    splitting, place = rng.random() < 0.5, int(rng.random() * occupied)
    a = state.listed[place]
    b = state.listed[(place + 1 + int(rng.random() * (occupied - 1))) % occupied]
    if splitting:
        b = empty
    if b < problem.classes or a == b:
        return
    size = _gather(problem, state, pair, a, b)
    if not (
        _anchor(pair, rng, size, _NOW, _FIXED)
        and _anchor(pair, rng, size, _NOW if splitting else _NOW + 1, _FIXED + 1)
    ):
        return

    whole = occupied if splitting else occupied - 1  # clusters when this one is in one piece
    level, log_q, line = -rng.standard_exponential(), 0.0, _NOW
    if splitting:
        line, log_q = _TRIAL, _launch(state, pair, rng, size, _TRIAL)
    gain = _log_odds(problem, state, pair, size, line, whole)
    for side in range(2):
        slot = spare + side if splitting else (a, b)[side]
        gain += _evidence(state, pair, rng, size, line + side, slot, splitting)
    gain -= _evidence(state, pair, rng, size, _ALL, a if splitting else spare + 2, not splitting)
    if splitting and gain - log_q > level:
        _commit(problem, state, pair, size, _TRIAL, a, spare)
        _commit(problem, state, pair, size, _TRIAL + 1, b, spare + 1)
    # The launch's probability is below 1, so most merges are rejected without it.
    elif not splitting and -gain > level and _launch(state, pair, rng, size, _NOW) - gain > level:
        _commit(problem, state, pair, _NONE, _ALL, b, spare + 2)
        _commit(problem, state, pair, size, _ALL, a, spare + 2)


@subroutine()
def _gather(problem: Problem, state: State, pair: Pair, a: int, b: int) -> int:
    """List the rows of both slots, and return how many there are."""
    entries, dense, copies, size = state.entries, pair.dense, pair.copies, 0
    for e in range(state.scalars[0].entries):
        if entries.slots[e] == a or entries.slots[e] == b:
            side = 2 if e < problem.pinned else np.int64(entries.slots[e] == b)
            dense[side, entries.rows[e]] += entries.copies[e]
    for row in range(dense.shape[1]):
        in_a, in_b, pinned = dense[0, row], dense[1, row], dense[2, row]
        if in_a + in_b + pinned > 0.0:
            pair.rows[size], copies[_ALL, size] = row, in_a + in_b + pinned
            copies[_FIXED, size], copies[_FIXED + 1, size] = pinned, 0.0
            copies[_NOW, size], copies[_NOW + 1, size] = in_a + pinned, in_b
            dense[0, row] = dense[1, row] = dense[2, row] = 0.0
            size += 1
    return size


@subroutine(hot=True)
def _sum(pair: Pair, size: int, line: int) -> float:
    total = 0.0
    for i in range(size):
        total += pair.copies[line, i]
    return total


@subroutine()
def _anchor(pair: Pair, rng: np.random.Generator, size: int, line: int, fixed: int) -> bool:
    """Fix one of a side's free copies, chosen uniformly. False if it has none."""
    taken = _FIXED + line - _NOW
    left = (_sum(pair, size, line) - _sum(pair, size, taken)) * rng.random()
    for i in range(size):
        left -= pair.copies[line, i] - pair.copies[taken, i]
        if left < 0.0:
            pair.copies[fixed, i] += 1.0
            return True
    return False


@subroutine()
def _log_odds(
    problem: Problem, state: State, pair: Pair, size: int, line: int, whole: int
) -> float:
    """For the split against the whole: the prior odds, times those of choosing the reverse move."""
    concentration, in_a = state.scalars[0].concentration, _sum(pair, size, line)
    in_b, pinned = _sum(pair, size, line + 1), _sum(pair, size, _FIXED) - 1.0
    free = in_a + in_b - pinned
    ways = (
        max(problem.bound - whole, 1) * free * (free - 1) / ((whole + 1) * (in_a - pinned) * in_b)
    )
    return (
        math.log(ways)
        + log_cluster_prior(problem, concentration, in_a)
        + log_cluster_prior(problem, concentration, in_b)
        - log_cluster_prior(problem, concentration, in_a + in_b)
    )


@subroutine()
def _select(pair: Pair, size: int, line: int) -> int:
    count = 0
    for i in range(size):
        pair.chosen_rows[count], pair.chosen_copies[count] = pair.rows[i], pair.copies[line, i]
        count += pair.copies[line, i] > 0.0
    return count


@subroutine(hot=True)
def evaluate_block(state: State, slot: int, slots: int, row: int, end: int) -> int:
    """Log-densities of the row's block, up to `end`, under consecutive slots. Returns its start."""
    first, logs = row - row % BLOCK, state.block.logs
    for j in range(slots):
        state.listed[j] = slot + j
        for i in range(BLOCK):
            logs[j, i] = 0.0
    last = min(first + BLOCK, end)
    linked.add_log_density(state.table, state.listed[:slots], first, last, logs)
    return first


@subroutine()
def _evidence(
    state: State, pair: Pair, rng: np.random.Generator, size: int, line: int, slot: int, draw: bool
) -> float:
    """log(likelihood · prior / proposal) of a line's rows, at the slot's new or present values."""
    count, first = _select(pair, size, line), -BLOCK
    rows, copies = pair.chosen_rows[:count], pair.chosen_copies[:count]
    total = linked.propose(state.table, rng, slot, rows, copies, draw)
    for e in range(count):
        if rows[e] >= first + BLOCK:
            first = evaluate_block(state, slot, ONE, rows[e], len(state.free))
        total += copies[e] * state.block.logs[0, rows[e] - first]
    return total


@subroutine()
def _launch(state: State, pair: Pair, rng: np.random.Generator, size: int, line: int) -> float:
    """The log-probability of the division in `line`, which is drawn if it is the trial one.

    Either both sides grow from their anchors, or B starts alone beside all the rest.
    """
    spare, copies, alone = len(state.sizes) - SPARE, pair.copies, rng.random() < 0.4
    scans = int(rng.random() * 3) if alone else 2 + int(rng.random() * 6)
    for i in range(size):
        copies[_TRIAL + 1, i] = copies[_FIXED + 1, i]
        copies[_TRIAL, i] = copies[_ALL, i] - copies[_FIXED + 1, i] if alone else copies[_FIXED, i]
    mask, log_q = 0, 0.0
    while 2 * (mask + 1) * _LAUNCH_ROWS <= size and not alone:
        mask = 2 * mask + 1
    for scan in range(scans + 1):
        for side in range(2):
            count = _select(pair, size, _TRIAL + side)
            rows, weights = pair.chosen_rows[:count], pair.chosen_copies[:count]
            linked.propose(state.table, rng, spare + side, rows, weights, TRUE)
        odds = _sum(pair, size, _TRIAL + 1) / _sum(pair, size, _TRIAL) if scan or alone else 1.0
        final = scan == scans
        log_q = _divide(
            state, pair, rng, size, line if final else _TRIAL, odds, 0 if final else mask, final
        )
    return log_q


@subroutine()
def _divide(
    state: State, pair: Pair, rng: np.random.Generator, size: int, line: int, odds: float,
    mask: int, scored: bool,
) -> float:  # fmt: skip
    """Share the free copies between the launch components, in the blocks that `mask` leaves."""
    copies, logs, first, log_q = pair.copies, state.block.logs, -BLOCK, 0.0
    log_odds, start, launch = math.log(odds), pair.rows[0] // BLOCK, len(state.sizes) - SPARE
    for i in range(size):
        row, free = pair.rows[i], copies[_ALL, i] - copies[_FIXED, i] - copies[_FIXED + 1, i]
        to_b = 0.0
        if (row // BLOCK - start) & mask:
            free = 0.0
        if free > 0.0:
            if row >= first + BLOCK:
                first = evaluate_block(state, launch, _TWO, row, len(state.free))
            logit = min(max(log_odds + logs[1, row - first] - logs[0, row - first], -600.0), 600.0)
            ratio = math.exp(logit)
            if line == _NOW:
                to_b = copies[_NOW + 1, i] - copies[_FIXED + 1, i]
            elif free == 1.0:
                to_b = 1.0 * (rng.random() * (1.0 + ratio) < ratio)
            else:
                to_b = binomial(rng, free, ratio / (1.0 + ratio))
            if scored:
                log_q += to_b * logit - free * math.log(1.0 + ratio)
        if line == _TRIAL:
            copies[_TRIAL, i] = copies[_FIXED, i] + free - to_b
            copies[_TRIAL + 1, i] = copies[_FIXED + 1, i] + to_b
    return log_q


@subroutine()
def _commit(
    problem: Problem, state: State, pair: Pair, size: int, line: int, slot: int, source: int
) -> None:
    """Give a slot the rows of a line, in place of its own, and another slot's parameters."""
    entries, done = state.entries, problem.pinned
    for e in range(done, state.scalars[0].entries):
        entries.rows[done], entries.copies[done] = entries.rows[e], entries.copies[e]
        entries.slots[done] = entries.slots[e]
        done += entries.slots[e] != slot
    for i in range(size):
        row = pair.rows[i]
        if pair.copies[line, i] > 0.0 and (problem.classes == 0 or problem.known[row] < 0):
            entries.rows[done], entries.copies[done] = row, pair.copies[line, i]
            entries.slots[done] = slot
            done += 1
    state.scalars[0].entries, state.sizes[slot] = done, _sum(pair, size, line)
    linked.read_slot(state.table, source, pair.parameters)
    linked.write_slot(state.table, slot, pair.parameters)
