"""The rows of the one or two clusters that a split or merge concerns."""

import numpy as np

from bayes_models.families import linked
from bayes_models.families.contract import BLOCK
from bayes_models.mixtures.sampler.state import SPARE, Pair, Problem, State, unliteral
from inference.subroutines import subroutine

# Lines of `Pair.copies`: all copies of each row; those that must stay on each side; those on each
# side now; and those on each side in the launch.
ALL, FIXED, NOW, TRIAL = map(unliteral, (0, 1, 3, 5))
LINES = 7


@subroutine()
def list_occupied(state: State) -> tuple[int, int]:
    """Put the occupied slots in `listed`. Returns their number, and an empty slot or −1."""
    occupied, empty = 0, -1
    for slot in range(len(state.sizes) - SPARE - 1, -1, -1):
        if state.sizes[slot] > 0.0:
            state.listed[occupied] = slot
            occupied += 1
        else:
            empty = slot
    return occupied, empty


@subroutine()
def two_slots(state: State, rng: np.random.Generator, occupied: int) -> tuple[int, int]:
    """They differ, unless only one is listed."""
    place = int(rng.random() * occupied)
    other = (place + 1 + int(rng.random() * (occupied - 1))) % occupied
    return state.listed[place], state.listed[other]


@subroutine()
def gather(problem: Problem, state: State, pair: Pair, a: int, b: int) -> int:
    """List the rows of both slots, and return how many there are."""
    entries, dense, copies, size = state.entries, pair.dense, pair.copies, 0
    for e in range(state.scalars[0].entries):
        if entries.slots[e] == a or entries.slots[e] == b:
            side = 2 if e < problem.pinned else np.int64(entries.slots[e] != a)
            dense[side, entries.rows[e]] += entries.copies[e]
    for row in range(dense.shape[1]):
        in_a, in_b, pinned = dense[0, row], dense[1, row], dense[2, row]
        if in_a + in_b + pinned > 0.0:
            pair.rows[size], copies[ALL, size] = row, in_a + in_b + pinned
            copies[FIXED, size], copies[FIXED + 1, size] = pinned, 0.0
            copies[NOW, size], copies[NOW + 1, size] = in_a + pinned, in_b
            dense[0, row] = dense[1, row] = dense[2, row] = 0.0
            size += 1
    return size


@subroutine(hot=True)
def count_copies(pair: Pair, size: int, line: int) -> float:
    total = 0.0
    for i in range(size):
        total += pair.copies[line, i]
    return total


@subroutine()
def anchor(pair: Pair, rng: np.random.Generator, size: int, splitting: bool) -> bool:
    """Fix a free copy on each side: any two, or one of each cluster. False if there are none."""
    copies = pair.copies
    for side in range(2):
        line, taken = (ALL, FIXED) if splitting else (NOW + side, FIXED + side)
        left = (count_copies(pair, size, line) - count_copies(pair, size, taken)) * rng.random()
        for i in range(size):
            left -= copies[line, i] - copies[taken, i]
            if left < 0.0:
                copies[FIXED + side, i] += 1.0
                break
        if left >= 0.0:
            return False
    return True


@subroutine()
def select(pair: Pair, size: int, line: int) -> int:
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
def commit(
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
    state.scalars[0].entries, state.sizes[slot] = done, count_copies(pair, size, line)
    linked.read_slot(state.table, source, pair.parameters)
    linked.write_slot(state.table, slot, pair.parameters)
