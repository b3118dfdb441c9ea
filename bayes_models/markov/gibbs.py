"""One chain of the sampler: parameters given the states, then forward filtering and backward
sampling of the states."""

from typing import NamedTuple

import numpy as np

from bayes_models.families import linked
from bayes_models.families.allocation import settle
from bayes_models.families.contract import Members
from bayes_models.families.joint import JointFamily
from bayes_models.markov.filtering import Filter, filter_rows, new_filter
from bayes_models.markov.messages import sample_path
from bayes_models.markov.moves import (
    Trajectory,
    draw_initial,
    draw_rows,
    hamiltonian_step,
    new_trajectory,
)
from bayes_models.markov.transitions import Links, Transitions, new_transitions, set_matrices
from inference.arrays import Floats, Ints
from inference.compiled import kernel
from inference.subroutines import subroutine

#: With more gaps and stationary starts than this, `draw_rows` alone may seldom be accepted.
_FEW_GAPS, _SMALL_SHARE = 3, 0.05


class Records(NamedTuple):
    """Each has the draws first. Families' parameters are laid out as `Linked` has them."""

    weights: Floats
    initial: Floats
    components: Floats
    shared: Floats
    shares: Floats  # of the rows, in each state
    log_likelihood: Floats


class Path(NamedTuple):
    labels: Ints
    counts: Ints  # kinds × states × states
    members: Members


class Run:
    """The state of a chain, and its scratch."""

    def __init__(self, joint: JointFamily, links: Links, prior: Floats) -> None:
        states, rows = len(prior), len(joint)
        self.prior, self.families = prior, joint.link(states)
        self.chain, self.filter = new_transitions(links, states), new_filter(rows, states)
        order, edges = np.zeros(rows, np.int64), np.zeros(states + 1, np.int64)
        members = Members(np.arange(states), edges, order, np.ones(rows))
        counts = np.zeros(self.chain.matrices.shape, np.int64)
        self.path = Path(np.zeros(rows, np.int64), counts, members)
        gaps = np.count_nonzero(links.powers[links.kinds] > 1)
        needed = links.design.shape[1] > 1 or gaps > max(_FEW_GAPS, _SMALL_SHARE * rows)
        self.trajectory = new_trajectory(self.chain) if needed and states > 1 else None

    def start_from_labels(self, labels: Ints, rng: np.random.Generator) -> None:
        self.path.labels[:] = labels
        _count_path(self.chain.kinds, self.path)
        moves = self.path.counts[self.chain.powers > 0].sum(axis=0)
        self.chain.weights[:] = 0.0
        self.chain.weights[..., 0] = np.log(moves + self.prior)
        settle(self.families.table, rng, self.path.members)

    def start_from_record(self, records: Records, rng: np.random.Generator) -> None:
        """Take the last parameters of any run of this model, and draw the states given them."""
        self.families.write(records.components[-1], records.shared[-1])
        self.chain.weights[:], self.chain.initial[:] = records.weights[-1], records.initial[-1]
        self.advance(rng, 1, thin=0)

    def advance(
        self, rng: np.random.Generator, draws: int, thin: int = 1, climbing: bool = False
    ) -> Records:
        """Keep the last of each `thin` iterations. With `thin` 0, only the states are drawn."""
        states, families = len(self.prior), self.families
        shapes = self.chain.weights.shape, (states,), (states, families.width)
        shapes += (families.shared_width,), (states,), ()  # type: ignore[assignment]
        records = Records(*(np.empty((draws, *shape)) for shape in shapes))
        arrays = self.chain, self.filter, self.path, self.prior, self.trajectory
        _advance(families.table, rng, *arrays, climbing, thin, records)
        return records


@kernel()
def _count_path(kinds: Ints, path: Path) -> None:
    counts, labels = path.counts, path.labels
    _clear(counts)
    for t in range(len(kinds)):
        counts[kinds[t], labels[t - 1] if t else 0, labels[t]] += 1
    _group_rows(labels, path.members)


@subroutine(hot=True)
def _group_rows(labels: Ints, members: Members) -> None:
    """List each state's rows in `members`, a run of equal labels at a time."""
    edges = members.edges
    edges[0] = start = 0
    for j in range(len(members.slots)):
        edges[j + 1] = start  # it advances to the group's end as the rows are placed
        for row in range(len(labels)):
            start += labels[row] == j
    row = 0
    while row < len(labels):
        label = labels[row]
        place = edges[label + 1]
        while row < len(labels) and labels[np.uint64(row)] == label:
            members.rows[np.uint64(place)] = row
            row, place = row + 1, place + 1
        edges[label + 1] = place


@subroutine(hot=True)
def _clear(counts: Ints) -> None:
    for i in range(counts.size):
        counts.flat[i] = 0


@kernel()
def _advance(
    table: Ints,
    rng: np.random.Generator,
    chain: Transitions,
    work: Filter,
    path: Path,
    prior: Floats,
    trajectory: Trajectory | None,
    climbing: bool,
    thin: int,
    records: Records,
) -> None:
    edges, labels, counts, scratch = (
        path.members.edges,
        path.labels,
        path.counts,
        work.block.uniform,
    )
    for draw in range(len(records.weights)):
        for _ in range(max(thin, 1)):
            if thin:
                linked.update(table, rng, path.members)
                draw_initial(chain, rng, counts)
                if chain.weights.shape[2] == 1:
                    draw_rows(chain, rng, counts, prior, scratch)
                if trajectory is not None:  # compiled only for a model that needs it
                    hamiltonian_step(chain, rng, counts, prior, trajectory, climbing)
            set_matrices(chain)
            records.log_likelihood[draw] = filter_rows(table, chain.matrices, chain.kinds, work)
            _clear(counts)
            sample_path(rng, chain.matrices, chain.kinds, work.filtered, scratch, labels, counts)
            _group_rows(labels, path.members)
        linked.read_shared(table, records.shared[draw])
        for i in range(len(prior)):
            linked.read_slot(table, i, records.components[draw, i])
            records.initial[draw, i] = chain.initial[i]
            records.shares[draw, i] = (edges[i + 1] - edges[i]) / len(labels)
            for j in range(len(prior)):
                for term in range(chain.weights.shape[2]):
                    records.weights[draw, i, j, term] = chain.weights[i, j, term]
