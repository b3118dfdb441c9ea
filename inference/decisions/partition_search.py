"""Local search for the partition of least posterior expected loss.

Binder's loss and the variation of information both have the form

    Σ_k f(n_k) − 2 · mean over draws of Σ_kl f(n_kl) + mean over draws of Σ_l f(n_l),

where n_k counts the units in cluster k of the candidate, n_l those in cluster l of a draw (here a
"group"), and n_kl those in both. With f(0) = f(1) = 0, only cells with n_kl > 0 matter. They are
kept in a short list for each group, so memory is at most proportional to units × draws.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inference.arrays import Floats, Ints
from inference.compiled import kernel

type Int32s = NDArray[np.int32]

UNPLACED = -1
_MOST_SWEEPS = 50
_LEAST_GAIN = 1e-9
_NEGLIGIBLE_SHARE = 1e-4  # of the loss, as the gain of a whole sweep


class Overlaps(NamedTuple):
    """Group g has the cells ``start[g] : start[g] + length[g]`` of `cluster` and `members`."""

    groups: Int32s  # (unit, draw), numbered across draws
    start: Ints
    length: Ints
    cluster: Int32s
    members: Int32s
    sizes: Ints  # n_k
    labels: Ints  # of the candidate


class PartitionSearch:
    """The expected loss over a set of draws, and descent on it.

    `labels` is shaped (draw, unit), with each draw's clusters numbered from 0 without gaps, and
    `cost` tabulates f from 0 to one more than the number of units.
    """

    def __init__(self, labels: Int32s, cost: Floats, most_clusters: int) -> None:
        counts = labels.max(axis=1) + 1
        first_group = (np.cumsum(counts) - counts).astype(np.int32)
        self._groups = np.add(labels.T, first_group, order="C")
        group_sizes = np.concatenate([np.bincount(part) for part in labels])
        room = np.minimum(group_sizes, most_clusters)
        self._start, self._cells = np.cumsum(room) - room, int(room.sum())
        self._constant = cost[group_sizes].sum() / len(labels)
        self._cost, self._steps, self._most_clusters = cost, np.diff(cost), most_clusters

    def descend(self, labels: Ints, order: Ints) -> tuple[float, Ints]:
        """Move units, in this order, and merge clusters while the loss falls.

        Units labelled UNPLACED are first placed one by one, each where it costs least.
        """
        table = self._tabulate(labels)
        scores = np.empty(self._most_clusters)
        # Up to a hundred units, the search runs to an exact local optimum.
        negligible = _NEGLIGIBLE_SHARE if len(order) > 100 else 0.0
        loss = np.inf
        for _ in range(_MOST_SWEEPS):
            moves = _sweep(table, order, self._steps, scores)
            merged = self._merge(table)
            before, loss = loss, self._loss(table)
            if not merged and (moves == 0 or before - loss < negligible * loss):
                break
        return loss, table.labels

    def _loss(self, table: Overlaps) -> float:
        shared = self._cost[table.members].sum() / self._groups.shape[1]
        return max(float(self._cost[table.sizes].sum() - 2 * shared + self._constant), 0.0)

    def _tabulate(self, labels: Ints) -> Overlaps:
        table = Overlaps(
            self._groups,
            self._start,
            np.zeros_like(self._start),
            np.zeros(self._cells, np.int32),
            np.zeros(self._cells, np.int32),
            np.zeros(self._most_clusters, np.int64),
            np.full(len(labels), UNPLACED),
        )
        _assign(table, labels)
        return table

    def _merge(self, table: Overlaps) -> bool:
        """Join disjoint pairs of clusters, best first, wherever that lowers the loss."""
        used = np.flatnonzero(table.sizes)
        sizes, cost = table.sizes[used], self._cost
        shared = np.zeros((used[-1] + 1, used[-1] + 1))
        _merger_overlaps(table, cost, shared)
        shared = (shared + shared.T)[np.ix_(used, used)] / self._groups.shape[1]
        left, right = np.triu_indices(len(used), 1)
        growth = cost[sizes[left] + sizes[right]] - cost[sizes[left]] - cost[sizes[right]]
        gain = 2 * shared[left, right] - growth
        target = np.arange(self._most_clusters)
        joined: set[int] = set()
        for pair in np.argsort(-gain)[: np.count_nonzero(gain > _LEAST_GAIN)]:
            kept, absorbed = used[left[pair]], used[right[pair]]
            if joined.isdisjoint((kept, absorbed)):
                joined.update((kept, absorbed))
                target[absorbed] = kept
        if joined:
            _assign(table, target[table.labels])
        return bool(joined)


@kernel(inner=True)
def _move(table: Overlaps, unit: int, new: int) -> None:
    old = table.labels[unit]
    cluster, count, length = table.cluster, table.members, table.length
    for draw in range(table.groups.shape[1]):
        group = table.groups[unit, draw]
        start = table.start[group]
        end = start + length[group]
        if old != UNPLACED:
            cell = start
            while cluster[cell] != old:
                cell += 1
            count[cell] -= 1
            if count[cell] == 0:
                end -= 1
                cluster[cell], count[cell] = cluster[end], count[end]
                count[end] = 0
        cell = start
        while cell < end and cluster[cell] != new:
            cell += 1
        cluster[cell] = new
        count[cell] += 1
        length[group] = max(end, cell + 1) - start
    if old != UNPLACED:
        table.sizes[old] -= 1
    table.sizes[new] += 1
    table.labels[unit] = new


@kernel()
def _assign(table: Overlaps, labels: Ints) -> None:
    for unit in range(len(labels)):
        if labels[unit] != table.labels[unit]:
            _move(table, unit, labels[unit])


@kernel()
def _sweep(table: Overlaps, order: Ints, steps: Floats, scores: Floats) -> int:
    """Give each unit in turn its best cluster. ``steps[n]`` is f(n + 1) − f(n)."""
    draws = table.groups.shape[1]
    moves = 0
    for unit in order:
        own = table.labels[unit]
        for k in range(len(scores)):
            scores[k] = 0.0
        for draw in range(draws):
            # Unsigned indices spare the check for negative ones.
            group = np.uint32(table.groups[unit, draw])
            start = table.start[group]
            for cell in range(np.uint64(start), np.uint64(start + table.length[group])):
                k = table.cluster[cell]
                scores[np.uint32(k)] += steps[np.uint32(table.members[cell] - (k == own))]
        best, least = own, np.inf
        for k in range(len(scores)):
            change = steps[table.sizes[k] - (k == own)] - 2 * scores[k] / draws
            if k == own:
                change -= _LEAST_GAIN
            if change < least:
                best, least = k, change
        if best != own:
            _move(table, unit, best)
            moves += 1
    return moves


@kernel()
def _merger_overlaps(table: Overlaps, cost: Floats, shared: Floats) -> None:
    """Add up, for each pair of clusters, how much joining them would raise Σ f(n_kl)."""
    for group in range(len(table.start)):
        start = table.start[group]
        for one in range(start, start + table.length[group]):
            for other in range(start, one):
                a, b = table.members[one], table.members[other]
                shared[table.cluster[one], table.cluster[other]] += cost[a + b] - cost[a] - cost[b]
