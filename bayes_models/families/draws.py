"""Recorded parameters, and what they say about rows: a block at a time, in bounded memory."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from bayes_models.families import linked
from bayes_models.families.allocation import Block, new_block, weigh_block
from bayes_models.families.contract import BLOCK
from bayes_models.families.joint import JointFamily
from bayes_models.families.linked import Linked
from inference.arrays import Floats, Ints
from inference.compiled import kernel
from inference.decisions.draws import evenly_spaced

NONE_KNOWN = np.zeros(0, np.int64)
_ROWS_AT_ONCE = 16 * BLOCK
_CELLS_AT_ONCE = 250_000

type LinkedBlock = tuple[slice, JointFamily, Linked]


def flat_draws(
    posterior: xr.Dataset, names: list[str], most: int | None = None
) -> dict[str, Floats]:
    """Chains end to end, thinned to `most` draws in all."""
    chains, length = posterior.sizes["chain"], posterior.sizes["draw"]
    arrays = {name: posterior[name].transpose("chain", "draw", ...).to_numpy() for name in names}
    if most is None or most >= chains * length:
        return {name: array.reshape(-1, *array.shape[2:]) for name, array in arrays.items()}
    kept = np.divmod(evenly_spaced(chains * length, most), length)
    return {name: array[kept] for name, array in arrays.items()}


def affordable_draws(rows: int, joint: JointFamily | None = None) -> int:
    """How many draws a summary of this many rows averages over. More rows need fewer.

    So do the families of `joint`, if they simulate their densities.
    """
    cost = 1 + (joint.simulation_seconds / 25e-9 if joint else 0)
    return int(np.clip(2e7 / (rows * cost), 100, 2000))


class ComponentDraws(NamedTuple):
    """Draws as `Linked` lays them out. A component of weight 0 is never evaluated."""

    weights: Floats  # draws × components
    components: Floats  # draws × components × width
    shared: Floats  # draws × shared width

    def take(self, draws: Ints | slice) -> Self:
        return type(self)(*(array[draws] for array in self))

    def thinned(self, most: int) -> Self:
        return self.take(evenly_spaced(len(self.weights), most))

    def permuted(self, order: Ints) -> Self:
        """Component k of draw d becomes what ``order[d, k]`` was."""
        draw = np.arange(len(order))[:, np.newaxis]
        return type(self)(self.weights[draw, order], self.components[draw, order], self.shared)


class Weighed(NamedTuple):
    """Some rows under some draws."""

    draws: slice
    rows: slice
    probabilities: Floats  # draws × components × rows
    log_density: Floats  # draws × rows, of the mixture


def row_blocks(joint: JointFamily) -> Iterator[tuple[slice, JointFamily]]:
    for first in range(0, len(joint), _ROWS_AT_ONCE):
        rows = slice(first, min(first + _ROWS_AT_ONCE, len(joint)))
        yield rows, joint if len(joint) <= _ROWS_AT_ONCE else joint.take(rows)


def weigh(
    joint: JointFamily, draws: ComponentDraws, known: Ints = NONE_KNOWN, *, shares: bool = True
) -> Iterator[Weighed]:
    """Go through all rows and draws. A `known` component counts as part of the row.

    Without `shares` the probabilities are left empty, which saves time.
    """
    return weigh_blocks(linked_blocks(joint, draws.weights.shape[1]), draws, known, shares)


def linked_blocks(joint: JointFamily, components: int) -> Iterator[LinkedBlock]:
    """Linking is slow beside weighing a few draws, so a search keeps these between its steps."""
    return ((rows, part, part.link(components)) for rows, part in row_blocks(joint))


def weigh_blocks(
    blocks: Iterable[LinkedBlock], draws: ComponentDraws, known: Ints, shares: bool
) -> Iterator[Weighed]:
    count, components = draws.weights.shape
    for rows, part, states in blocks:
        step = max(1, _CELLS_AT_ONCE // (components * len(part)))
        for start in range(0, count, step):
            some = slice(start, min(start + step, count))
            probabilities, log_density = weigh_linked(
                states, len(part), draws.take(some), known[rows], shares
            )
            log_density += part.constants
            yield Weighed(some, rows, probabilities, log_density)


def log_likelihoods(
    blocks: Iterable[LinkedBlock], draws: ComponentDraws, known: Ints, counts: Floats
) -> Floats:
    """Each draw's sum of the rows' log-densities, with each row as often as it `counts`."""
    logs = np.zeros(len(draws.weights))
    for rows, part, states in blocks:
        own, step = counts[rows], max(1, _CELLS_AT_ONCE // (draws.weights.shape[1] * len(part)))
        logs += part.constants @ own
        # A total is at most the number of components, so a run of them needs only one logarithm.
        runs = np.arange(0, len(part), 32) if (own == 1).all() else np.arange(len(part))
        for start in range(0, len(logs), step):
            some = draws.take(slice(start, start + step))
            _, totals, peaks = _call(states, len(part), some, known[rows], len(some.weights), False)
            if len(runs) < len(part):
                totals = np.multiply.reduceat(totals, runs, axis=1)
            with np.errstate(divide="ignore"):
                logs[start : start + step] += peaks @ own + np.log(totals) @ own[runs]
    return logs


def mean_probabilities(
    joint: JointFamily, draws: ComponentDraws, known: Ints = NONE_KNOWN
) -> Floats:
    """Components × rows: membership probabilities, averaged over the draws."""
    total = np.zeros((draws.weights.shape[1], len(joint)))
    for rows, part in row_blocks(joint):
        states = part.link(len(total))
        total[:, rows] = _call(states, len(part), draws, known[rows], 1, True)[0][0]
    total /= len(draws.weights)
    return total


def weigh_linked(
    states: Linked, rows: int, draws: ComponentDraws, known: Ints, shares: bool = True
) -> tuple[Floats, Floats]:
    """As `Weighed`, for all rows at once and without constants. It overwrites the states."""
    probabilities, totals, peaks = _call(states, rows, draws, known, len(draws.weights), shares)
    with np.errstate(divide="ignore"):
        peaks += np.log(totals, out=totals)
    return probabilities, peaks


def _call(
    states: Linked, rows: int, draws: ComponentDraws, known: Ints, kept: int, shares: bool
) -> tuple[Floats, Floats, Floats]:
    """If only one draw is `kept`, it holds the sum of the probabilities."""
    components = draws.weights.shape[1]
    probabilities = np.zeros((kept * shares, components, rows))
    results = probabilities, np.empty((kept, rows)), np.empty((kept, rows))
    arrays = ComponentDraws(*(np.require(array, float, ["C", "W"]) for array in draws))
    scratch = np.zeros(components, np.int64), np.zeros(components), new_block(components)
    _weigh(states.table, arrays, np.array(known), *scratch, *results)
    return results


@kernel()
def _weigh(
    table: Ints,
    draws: ComponentDraws,
    known: Ints,
    slots: Ints,
    log_weights: Floats,
    block: Block,
    probabilities: Floats,
    totals: Floats,
    peaks: Floats,
) -> None:
    rows = totals.shape[1]
    for draw in range(len(draws.weights)):
        linked.write_shared(table, draws.shared[draw])
        count, kept = 0, draw % len(totals)
        for slot in range(len(slots)):
            if draws.weights[draw, slot] > 0.0:
                linked.write_slot(table, slot, draws.components[draw, slot])
                slots[count], log_weights[count] = slot, math.log(draws.weights[draw, slot])
                count += 1
        for first in range(0, rows, BLOCK):
            last = min(first + BLOCK, rows)
            weigh_block(table, slots[:count], log_weights, known, first, last, block)
            total, peak = totals[kept, first:last], peaks[kept, first:last]
            for i in range(last - first):
                total[i], peak[i] = block.total[i], block.peak[i]
            if len(probabilities) == 0:
                continue
            for i in range(last - first):
                block.total[i] = 1.0 / block.total[i]
            for j in range(count):
                out = probabilities[kept, slots[j], first:last]
                for i in range(last - first):
                    out[i] += block.odds[j, i] * block.total[i]


def draw_labels(probabilities: Floats, rng: np.random.Generator) -> Ints:
    """One label for each row, from probabilities shaped (..., components, rows)."""
    cumulative = np.array(probabilities, order="C")
    for component in range(1, cumulative.shape[-2]):  # several times faster than np.cumsum
        cumulative[..., component, :] += cumulative[..., component - 1, :]
    total = cumulative[..., -1:, :]
    return (cumulative < total * (1 - rng.random(total.shape))).sum(axis=-2)
