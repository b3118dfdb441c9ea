"""Labels: independent categorical columns, as in latent class analysis."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayes_models import priors, tables
from bayes_models.families.contract import BoundFamily, Family, Kernels, Members, Variables
from bayes_models.families.joint import require_varying
from inference.arrays import Floats, Ints
from inference.compiled import kernel

MAX_LEVELS = 1000
#: By default the prior counts for one answer at each level, and for at most this many in all.
_MOST_PRIOR_ANSWERS = 4.0
_INDICATORS = 4


class Categorical(Family):
    """Labels of any type, independent given the component. Columns may differ in their levels.

    The posterior has ``probability[component, level]``, where a level is named ``column=label``.

    Parameters
    ----------
    columns
        The columns, each with the levels that occur in it.
    concentration
        The Dirichlet prior's count for each level. By default it is 1, or 4 / levels if that is
        less.

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.Categorical(["smoker", "region"])
    Categorical(['smoker', 'region'], concentration=None)
    """

    def __init__(
        self, columns: Hashable | Iterable[Hashable], concentration: float | None = None
    ) -> None:
        super().__init__(columns)
        if concentration is not None and priors.Fixed(concentration).value < 0.05:
            raise ValueError(f"`concentration=` must be at least 0.05, not {concentration}.")
        self.concentration = concentration

    def bind(
        self, data: pd.DataFrame, weights: Floats, components: int | None
    ) -> "BoundCategorical":
        codes, names, entries = [], [], []
        for name in self.columns:
            labels = tables.labels(data[name])
            if len(labels.categories) > MAX_LEVELS:
                raise ValueError(
                    f"Column {name!r} has {len(labels.categories):,} different values; the limit "
                    f"for Categorical is {MAX_LEVELS:,}."
                )
            found, first_rows = np.unique(labels.codes, return_index=True)
            codes.append(np.where(labels.codes < 0, np.nan, labels.codes))
            names.append(tuple(labels.categories))
            entries.append(data[name].array.take(first_rows[found >= 0]))
        sizes = np.array([len(levels) for levels in names])
        each = np.minimum(1.0, _MOST_PRIOR_ANSWERS / sizes)
        each = each if self.concentration is None else np.full(len(sizes), self.concentration * 1.0)
        values = np.column_stack(codes).astype(float, copy=False)
        require_varying(self.columns, values, weights)
        return BoundCategorical(self.columns, values, tuple(names), tuple(entries), each)


@dataclass(frozen=True, eq=False)
class BoundCategorical(BoundFamily):
    """A column's probabilities are its gamma masses over their sum, which makes them Dirichlet."""

    levels: tuple[tuple[str, ...], ...]
    entries: tuple[Any, ...]  # each level as the table has it
    concentration: Floats  # by column

    group = "categorical"
    parameters = reported = ("probability",)

    @cached_property
    def _edges(self) -> Ints:
        return np.cumsum([0, *map(len, self.levels)])

    @cached_property
    def _column_of(self) -> Ints:
        return np.repeat(np.arange(len(self.levels)), np.diff(self._edges))

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"family": "Categorical", "concentration": self.concentration.tolist()}

    def declare(self, dim: str) -> None:
        names = [f"{c}={x}" for c, xs in zip(self.columns, self.levels, strict=True) for x in xs]
        pm.modelcontext(None).add_coord(self.name("level"), names)
        dims, column = (dim, self.name("level")), self._column_of
        mass = pm.Gamma(self.name("level_mass"), self.concentration[column], 1.0, dims=dims)
        totals = pt.zeros((len(self.levels), mass.shape[0]))[column].inc(mass.T)
        pm.Deterministic(self.name("probability"), mass / totals[column].T, dims=dims)

    def log_density(self, variables: Mapping[str, Any], values: Any) -> Any:
        logs = pt.log(variables["probability"]).T[values.astype("int64") + self._edges[:-1]]
        return pt.switch(self.observed[:, :, np.newaxis], logs, 0.0).sum(axis=1)

    def n_parameters(self, components: int) -> int:
        return components * int(self._edges[-1] - len(self.levels))

    @property
    def kernels(self) -> Kernels:
        return Kernels(_log_density, _update, _propose, _refresh)

    @cached_property
    def _cells(self) -> np.ndarray:
        """Rows × columns: places among all levels. The place after the last stands for a blank."""
        places = np.nan_to_num(self.values + self._edges[:-1], nan=self._edges[-1])
        return np.ascontiguousarray(places, np.uint32)

    def state(self, slots: int) -> "CategoricalState":
        width = self._edges[-1]
        return CategoricalState(
            components=np.ones((slots, width)),
            shared=np.zeros(0),
            cells=self._cells,
            edges=self._edges,
            concentration=self.concentration.copy(),
            logs=np.zeros((slots, width + 1)),
            counts=np.zeros(width + 1),
        )

    def unpack(self, components: Floats, shared: Floats) -> dict[str, np.ndarray]:
        totals = np.add.reduceat(components, self._edges[:-1], axis=-1)
        return {"level_mass": components, "probability": components / totals[..., self._column_of]}

    def pack(self, variables: Variables) -> tuple[Floats, Floats]:
        masses = np.maximum(variables["probability"], 1e-300)
        return masses, np.zeros((len(masses), 0))

    def features(self) -> Floats:
        """Each column's place in the order of its levels, and indicators of its commonest ones."""
        sizes = np.diff(self._edges)
        features = [2 * self.values / (sizes - 1)]
        for codes, size in zip(self.values.T, sizes, strict=True):
            if size > 2:
                counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=size)
                common = np.argsort(-counts, kind="stable")[:_INDICATORS]
                features.append((codes[:, np.newaxis] == common) + 0 * codes[:, np.newaxis])
        return np.hstack(features)

    def fill(self, variables: Variables, labels: Ints, rng: np.random.Generator) -> Floats:
        filled = self.values.copy()
        for codes, first, last in zip(filled.T, self._edges, self._edges[1:], strict=False):
            rows = np.flatnonzero(np.isnan(codes))
            cumulative = variables["probability"][:, first : last - 1].cumsum(axis=1)
            codes[rows] = (cumulative[labels[rows]] < rng.random((len(rows), 1))).sum(axis=1)
        return filled

    def encode(self, data: pd.DataFrame) -> Floats:
        columns = []
        for name, levels in zip(self.columns, self.levels, strict=True):
            labels = tables.labels(data[name])
            unseen = [label for label in labels.categories if label not in levels]
            tables.refuse_rows(
                data.index,
                labels.isin(unseen),
                f"Column {name!r} has {tables.listing(map(repr, unseen))}, unseen in fitting,",
                f"Its levels are {tables.listing(map(repr, levels), 10)}.",
            )
            codes = labels.set_categories(levels).codes
            columns.append(np.where(codes < 0, np.nan, codes))
        return np.column_stack(columns).astype(float, copy=False)

    def decode(self, position: int, values: Floats) -> Any:
        return self.entries[position].take(values.astype(np.int64))


class CategoricalState(NamedTuple):
    components: Floats  # slots × levels: the masses
    shared: Floats
    cells: np.ndarray
    edges: Ints
    concentration: Floats
    logs: Floats  # slots × (levels + 1): log-probabilities, and 0 for a blank
    counts: Floats


@kernel(inner=True)
def _log_density(state: CategoricalState, slots: Ints, first: int, last: int, out: Floats) -> None:
    """Four slots at a time, so that a cell is loaded once for four independent sums."""
    cells, top = state.cells[first:last], len(slots) - 1
    for j in range(0, len(slots), 4):
        a, b = state.logs[slots[j]], state.logs[slots[min(j + 1, top)]]
        c, d = state.logs[slots[min(j + 2, top)]], state.logs[slots[min(j + 3, top)]]
        for i in range(last - first):
            sum_a = sum_b = sum_c = sum_d = 0.0
            for column in range(cells.shape[1]):
                cell = cells[i, column]
                sum_a, sum_b = sum_a + a[cell], sum_b + b[cell]
                sum_c, sum_d = sum_c + c[cell], sum_d + d[cell]
            out[j, i] += sum_a
            if j + 1 <= top:
                out[j + 1, i] += sum_b
            if j + 2 <= top:
                out[j + 2, i] += sum_c
            if j + 3 <= top:
                out[j + 3, i] += sum_d


@kernel(inner=True)
def _refresh(state: CategoricalState, slot: int) -> None:
    for column in range(len(state.concentration)):
        total = 0.0
        for level in range(state.edges[column], state.edges[column + 1]):
            total += state.components[slot, level]
        for level in range(state.edges[column], state.edges[column + 1]):
            state.logs[slot, level] = math.log(state.components[slot, level] / total)


@kernel(inner=True)
def _count(state: CategoricalState, rows: Ints, weights: Floats) -> None:
    counts = state.counts
    for level in range(len(counts)):
        counts[level] = 0.0
    for e in range(len(rows)):
        cells, weight = state.cells[rows[e]], weights[e]
        for column in range(len(cells)):
            counts[cells[column]] += weight


@kernel(inner=True)
def _draw(state: CategoricalState, rng: np.random.Generator, slot: int) -> None:
    """Probabilities from their posterior. Data say nothing of the sum of a column's masses."""
    masses = state.components[slot]
    for column in range(len(state.concentration)):
        first, last, prior = (
            state.edges[column],
            state.edges[column + 1],
            state.concentration[column],
        )
        total = 0.0
        for level in range(first, last):
            masses[level] = max(rng.standard_gamma(prior + state.counts[level]), 1e-150)
            total += masses[level]
        scale = max(rng.standard_gamma(prior * (last - first)), 1e-100) / total
        for level in range(first, last):
            state.logs[slot, level] = math.log(masses[level] / total)
            masses[level] *= scale


@kernel(inner=True)
def _propose(
    state: CategoricalState,
    rng: np.random.Generator,
    slot: int,
    rows: Ints,
    weights: Floats,
    draw: bool,
) -> float:
    """The proposal is the exact posterior."""
    _count(state, rows, weights)
    if draw:
        _draw(state, rng, slot)
    log_ratio = 0.0
    for column in range(len(state.concentration) if len(rows) else 0):
        first, last, prior = (
            state.edges[column],
            state.edges[column + 1],
            state.concentration[column],
        )
        size, baseline = 0.0, math.lgamma(prior)
        for level in range(first, last):
            count = state.counts[level]
            if count > 0.0:
                log_ratio += math.lgamma(prior + count) - baseline - count * state.logs[slot, level]
                size += count
        whole = prior * (last - first)
        log_ratio += math.lgamma(whole) - math.lgamma(whole + size)
    return log_ratio


@kernel(inner=True)
def _update(state: CategoricalState, rng: np.random.Generator, members: Members) -> None:
    for j in range(len(members.slots)):
        first, last = members.edges[j], members.edges[j + 1]
        _count(state, members.rows[first:last], members.weights[first:last])
        _draw(state, rng, members.slots[j])
