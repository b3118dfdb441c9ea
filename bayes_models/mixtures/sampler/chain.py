"""One chain of the mixture sampler: its arrays, which grow with a Dirichlet process."""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.families.allocation import UNKNOWN, members_of, new_block, new_members, settle
from bayes_models.families.contract import BLOCK
from bayes_models.families.draws import ComponentDraws, weigh
from bayes_models.mixtures.data import Mixing, Rows
from bayes_models.mixtures.sampler.pair import LINES
from bayes_models.mixtures.sampler.regroup import CONFIRMED
from bayes_models.mixtures.sampler.state import (
    SCALARS,
    SPARE,
    Entries,
    Launches,
    Pair,
    Problem,
    Record,
    State,
)
from bayes_models.mixtures.sampler.sweep import run
from inference.arrays import Floats, Ints

MAX_COMPONENTS = 1024
_FIRST_SLOTS = 32
_LAUNCHES = 1 + 24
_STRAYS_FOR_EACH_MOVE = 16
#: A component sits out a sweep if its weight is worth fewer rows than this.
_LEAST_ROWS = 0.1
_NO_RECORD = Record(0, 0, np.zeros((0, 0, 0)), np.zeros((0, 0)))


class Position(NamedTuple):
    """Parameters, from which a chain on any rows can go on."""

    log_weights: Floats
    sizes: Floats
    components: Floats
    shared: Floats
    concentration: float


class Chain:
    def __init__(self, rows: Rows, mixing: Mixing) -> None:
        self.rows = rows
        joint, counts, known = rows
        self._pinned = np.flatnonzero(known != UNKNOWN)
        least = -math.inf if mixing.kind == "fixed" else math.log(_LEAST_ROWS / counts.sum())
        self.problem = Problem(
            bound=mixing.bound,
            concentration=mixing.concentration.density,
            counts=np.require(counts, requirements="W"),
            total=float(counts.sum()),
            known=np.array(known),
            classes=rows.classes,
            pinned=len(self._pinned),
            plain=not len(known) and bool((counts == 1).all()),
            least_log_weight=least,
            clones=1.0 if joint.keeps_latents else 8.0,
        )
        self._scalars, self._strays = np.zeros(1, SCALARS), np.zeros(0, np.int64)
        self._make_room(mixing.bound or rows.classes + _FIRST_SLOTS)
        self._first_shared = self._linked.read()[1]
        self._pair = Pair(
            dense=np.zeros((3, len(joint))),
            rows=np.zeros(len(joint), np.int64),
            copies=np.zeros((LINES, len(joint))),
            chosen_rows=np.zeros(len(joint), np.int64),
            chosen_copies=np.zeros(len(joint)),
            parameters=np.zeros(self._linked.width),
            launches=Launches(
                np.zeros((_LAUNCHES, 2), np.int64),
                np.zeros((_LAUNCHES, 2, self._linked.width)),
                *np.ones((2, _LAUNCHES)),
            ),
        )

    def _make_room(self, slots: int) -> None:
        """A new state with no weights, whose only entries are the labelled rows."""
        (joint, counts, known), pinned = self.rows, self._pinned
        self.slots, self._linked = slots, joint.link(slots + SPARE)
        # Each regrouping can give a row one more entry, and grouping writes one past the end.
        capacity = int(np.minimum(counts, slots + 2).sum())
        entries = Entries(
            np.zeros(capacity, np.int64), np.ones(capacity), np.zeros(capacity, np.int64)
        )
        for array, values in zip(entries, (pinned, counts[pinned], known[pinned]), strict=True):
            array[: len(pinned)] = values
        free = counts.copy()
        free[pinned] = 0
        slots += SPARE
        self.state = State(
            table=self._linked.table,
            scalars=self._scalars,
            log_weights=np.full(slots, -np.inf),
            sizes=np.zeros(slots),
            entries=entries,
            strays=self._strays,
            free=free,
            listed=np.zeros(slots, np.int64),
            listed_log_weights=np.zeros(slots),
            cursors=np.zeros(slots, np.int64),
            members=new_members(slots, capacity + 1),
            block=new_block(slots),
            labels=np.zeros(BLOCK, np.int64),
        )

    def _grow(self) -> None:
        if self.slots >= MAX_COMPONENTS:
            raise ValueError(
                f"The Dirichlet process has passed the limit of {MAX_COMPONENTS:,} clusters. "
                "The families do not suit the data, or the concentration is too great."
            )
        position, entries = self.position(), self.state.entries
        self._make_room(2 * self.slots)
        self._load(position)
        for new, old in zip(self.state.entries, entries, strict=True):
            new[: len(old)] = old

    def position(self) -> Position:
        (components, shared), state, used = self._linked.read(), self.state, slice(self.slots)
        concentration = float(self._scalars["concentration"][0])
        arrays = state.log_weights[used].copy(), state.sizes[used].copy(), components[used]
        return Position(*arrays, shared, concentration)

    def _load(self, position: Position) -> None:
        count = len(position.sizes)
        self.state.log_weights[:], self.state.sizes[:] = -np.inf, 0
        self.state.log_weights[:count], self.state.sizes[:count] = position[:2]
        components = position.components.copy()
        components[position.sizes == 0] = components[position.sizes.argmax()]  # any valid values
        self._linked.write(components, position.shared)

    def go_to(self, position: Position) -> None:
        """The next sweep allocates all rows afresh, and no occupied slot sits it out."""
        if len(position.sizes) > self.slots:
            self._make_room(len(position.sizes))
        shares = np.log(np.maximum(position.sizes, 1) / position.sizes.sum())
        log_weights = np.where(position.sizes > 0, shares, position.log_weights)
        self._load(position._replace(log_weights=log_weights))
        self._restart(position.concentration)

    def go_to_labels(self, labels: Ints, rng: np.random.Generator) -> None:
        """Start from parameters that suit these labels. Rows labelled `UNKNOWN` have no say."""
        count, state = int(labels.max()) + 1, self.state
        members = members_of(labels, count, self.rows.counts)
        self._linked.write(np.zeros((0, self._linked.width)), self._first_shared)
        settle(state.table, rng, members)
        sizes = np.diff(np.append(0, members.weights.cumsum())[members.edges])
        state.log_weights[:], state.sizes[:] = -np.inf, 0
        state.log_weights[:count] = np.log((sizes + 0.5) / (sizes + 0.5).sum())
        state.sizes[:count] = sizes
        self._restart(self.problem.concentration.scattered(rng))

    def find_strays(self, moves: int) -> None:
        """From now on, give so many moves a sweep to the rows now farthest from the clusters."""
        position = self.position()
        weights = position.sizes * (position.sizes >= min(5, position.sizes.max()))
        draw = ComponentDraws(*(x[np.newaxis] for x in (weights, *position[2:4])))
        logs = np.concatenate([block.log_density[0] for block in weigh(self.rows.joint, draw)])
        single = np.flatnonzero(self.state.free == 1)
        self._strays = single[np.argsort(logs[single])[: _STRAYS_FOR_EACH_MOVE * moves]]
        self.state = self.state._replace(strays=self._strays)
        self.problem = self.problem._replace(stray_moves=min(moves, len(single)))

    @property
    def has_rivals(self) -> bool:
        """Whether warm-up met another grouping, as probable as to be worth going back to."""
        return bool(self._scalars["rivals"][0] == CONFIRMED)

    def _restart(self, concentration: float) -> None:
        scalars = self._scalars[0]
        scalars["entries"], scalars["concentration"] = self.problem.pinned, concentration
        scalars["unbroken"] = scalars["dust"] = 0.0

    def advance(self, rng: np.random.Generator, sweeps: int, moves: float) -> float:
        """Returns the mean log-likelihood, without constants."""
        until = int(self._scalars["clock"][0]) + sweeps
        self._scalars["log_likelihood"] = 0.0
        while not run(self.problem, self.state, self._pair, _NO_RECORD, rng, until, moves):
            self._grow()
        return float(self._scalars["log_likelihood"][0]) / max(sweeps, 1)

    def record(self, rng: np.random.Generator, draws: int, every: int, moves: float) -> Record:
        """Slots that a Dirichlet process does not use have a log-weight of −inf."""
        start, unbounded = int(self._scalars["clock"][0]), self.problem.bound == 0
        slots = np.zeros((draws, self.slots + unbounded, 2 + self._linked.width))
        record = Record(start, every, slots, np.zeros((draws, 2 + self._linked.shared_width)))
        until = start + draws * every
        while not run(self.problem, self.state, self._pair, record, rng, until, moves):
            self._grow()
            wider = np.zeros((draws, self.slots + 1, slots.shape[2]))
            wider[..., 0], wider[:, : record.slots.shape[1]] = -np.inf, record.slots
            record = record._replace(slots=wider)
        return record
