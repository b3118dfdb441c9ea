"""Kernels between log-densities and `Members`: weigh a block of rows, and group labelled rows."""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.families import linked
from bayes_models.families.contract import BLOCK, Members
from inference.arrays import Floats, Ints
from inference.compiled import kernel

#: The label of a row whose component is not known.
UNKNOWN = -1

_LOG2_E = 1 / math.log(2)
_TAYLOR = tuple(math.log(2) ** order / math.factorial(order) for order in range(12))


class Block(NamedTuple):
    """Scratch for `BLOCK` rows. Row i and component j have density ``exp(peak[i]) odds[j, i]``."""

    logs: Floats
    odds: Floats
    peak: Floats
    total: Floats
    uniform: Floats


def new_block(slots: int) -> Block:
    return Block(*np.zeros((2, slots, BLOCK)), *np.zeros((3, BLOCK)))


def new_members(slots: int, entries: int) -> Members:
    edges = np.zeros(slots + 1, np.int64)
    return Members(np.arange(slots), edges, np.zeros(entries, np.int64), np.ones(entries))


@kernel(inner=True, reorder=True)
def _exponentiate(logs: Floats, peak: Floats, odds: Floats, total: Floats, size: int) -> None:
    """The hottest loop of a mixture. No power is positive, so it is shorter than `exp_into`."""
    c = _TAYLOR
    for i in range(size):
        power = (logs[i] - peak[i]) * _LOG2_E
        power = power if power > -1023.0 else -1023.0  # whose bits below make exactly 0
        whole = np.rint(power)
        r = power - whole
        r2 = r * r
        even = c[0] + r2 * (c[2] + r2 * (c[4] + r2 * (c[6] + r2 * (c[8] + r2 * c[10]))))
        odd = c[1] + r2 * (c[3] + r2 * (c[5] + r2 * (c[7] + r2 * (c[9] + r2 * c[11]))))
        bits = np.float64(whole + (2.0**52 + 1023.0)).view(np.int64) << 52
        odds[i] = value = (even + r * odd) * np.int64(bits).view(np.float64)
        total[i] += value


@kernel(inner=True)
def weigh_block(
    table: Ints, slots: Ints, log_weights: Floats, known: Ints, first: int, last: int, block: Block
) -> None:
    """Fill in `odds`, their `total` and `peak`. `known` is a slot for each row, or empty."""
    logs, peak, total, size = block.logs, block.peak, block.total, last - first
    for j in range(len(slots)):
        log_weight = log_weights[j]
        for i in range(size):
            logs[j, i] = log_weight
    linked.add_log_density(table, slots, first, last, logs)
    classes, highest = known[first:last], total
    for i in range(size):
        highest[i] = -1e300
    for j in range(len(slots)):
        slot, higher = slots[j], block.odds[j]
        for i in range(len(classes)):
            if classes[i] != UNKNOWN and classes[i] != slot:
                logs[j, i] = -np.inf
        for i in range(size):  # in place, this compiles to masked stores, which some CPUs crawl on
            higher[i] = logs[j, i] if logs[j, i] > highest[i] else highest[i]
        highest = higher
    for i in range(size):
        peak[i] = highest[i]
    for i in range(size):
        total[i] = 0.0
    for j in range(len(slots)):
        _exponentiate(logs[j], peak, block.odds[j], total, size)


@kernel(inner=True)
def fill_uniform(rng: np.random.Generator, out: Floats) -> None:
    """SplitMix64 from a seed of the generator's. Unlike calls to the generator, it vectorises."""
    seed = np.uint64(rng.random() * 2.0**53) * np.uint64(0xD1342543DE82EF95)
    for i in range(len(out)):
        bits = seed + np.uint64(i + 1) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        bits = (bits ^ (bits >> np.uint64(31))) >> np.uint64(12) | np.uint64(0x3FF0000000000000)
        out[i] = np.uint64(bits).view(np.float64) - (1.0 - 2.0**-53)  # from a mantissa in [1, 2)


@kernel()
def settle(table: Ints, rng: np.random.Generator, members: Members) -> None:
    """Give the members' slots, and the shared parameters, values that suit their rows."""
    for j in range(len(members.slots)):
        first, last = members.edges[j], members.edges[j + 1]
        rows, weights = members.rows[first:last], members.weights[first:last]
        linked.propose(table, rng, members.slots[j], rows, weights, True)
    for _ in range(3):
        linked.update(table, rng, members)


def members_of(labels: Ints, components: int, weights: Floats | None = None) -> Members:
    """The members of slots 0 to `components` − 1, from a label for each row."""
    rows = np.argsort(labels, kind="stable")
    edges = np.searchsorted(labels[rows], np.arange(components + 1))
    weights = np.ones(len(rows)) if weights is None else weights[rows]
    return Members(np.arange(components), edges, rows, weights)
