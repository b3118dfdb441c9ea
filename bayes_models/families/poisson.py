"""Counts: independent Poisson columns, with a gamma prior on each rate."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from bayes_models import tables
from bayes_models.families.contract import BoundFamily, Family, Kernels, Members, Variables
from bayes_models.families.joint import require_varying
from inference.arrays import Floats, Ints
from inference.compiled import kernel


class Poisson(Family):
    """Counts, independent given the component.

    The posterior has ``rate[component, count_column]``. Each rate has a gamma prior with about
    the mean of its column, wide enough to cover the column's spread.

    Parameters
    ----------
    columns
        Columns of whole numbers from zero up.

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.Poisson(["visits", "calls"])
    Poisson(['visits', 'calls'])
    """

    def bind(self, data: pd.DataFrame, weights: Floats, components: int | None) -> "BoundPoisson":
        values = np.column_stack([tables.counts(data[name]) for name in self.columns])
        require_varying(self.columns, values, weights)
        seen = weights @ ~np.isnan(values)
        mean = (weights @ np.nan_to_num(values) + 0.5) / seen
        variance = weights @ np.nan_to_num(values - mean) ** 2 / seen
        shape = np.clip(mean**2 / variance, 0.25, 1.0)
        return BoundPoisson(self.columns, values, shape, shape / mean)


@dataclass(frozen=True, eq=False)
class BoundPoisson(BoundFamily):
    prior_shape: Floats
    prior_rate: Floats

    group = "poisson"
    parameters = reported = ("rate",)

    @property
    def settings(self) -> Mapping[str, Any]:
        prior = [self.prior_shape.tolist(), self.prior_rate.tolist()]
        return {"family": "Poisson", "rate": prior}

    def declare(self, dim: str) -> None:
        column = self.name("count_column")
        pm.modelcontext(None).add_coord(column, list(map(str, self.columns)))
        pm.Gamma(self.name("rate"), self.prior_shape, self.prior_rate, dims=(dim, column))

    def log_density(self, variables: Mapping[str, Any], values: Any) -> Any:
        rate = variables["rate"]
        kernel_part = pt.dot(values, pt.log(rate).T) - pt.dot(self.observed * 1.0, rate.T)
        return kernel_part - pt.gammaln(values + 1).sum(axis=1, keepdims=True)

    def n_parameters(self, components: int) -> int:
        return components * len(self.columns)

    @property
    def kernels(self) -> Kernels:
        return Kernels(_log_density, _update, _propose)

    @cached_property
    def _by_column(self) -> tuple[Floats, Floats]:
        return np.nan_to_num(self.values).T.copy(), self.observed.T.astype(float, order="C")

    def state(self, slots: int) -> "PoissonState":
        rates = np.ones((slots, len(self.columns)))
        prior = self.prior_shape.copy(), self.prior_rate.copy()
        return PoissonState(rates, np.zeros(0), *self._by_column, *prior)

    @property
    def constants(self) -> Floats:
        return -np.nansum(special.gammaln(self.values + 1), axis=1)

    def unpack(self, components: Floats, shared: Floats) -> dict[str, np.ndarray]:
        return {"rate": components}

    def pack(self, variables: Variables) -> tuple[Floats, Floats]:
        return variables["rate"], np.zeros((len(variables["rate"]), 0))

    def features(self) -> Floats:
        return np.sqrt(self.values * self.prior_rate / self.prior_shape) * 2

    def fill(self, variables: Variables, labels: Ints, rng: np.random.Generator) -> Floats:
        filled = self.values.copy()
        rows, columns = np.nonzero(~self.observed)
        filled[rows, columns] = rng.poisson(variables["rate"][labels[rows], columns])
        return filled

    def encode(self, data: pd.DataFrame) -> Floats:
        return np.column_stack([tables.counts(data[name]) for name in self.columns])


class PoissonState(NamedTuple):
    components: Floats  # slots × columns: the rates
    shared: Floats
    counts: Floats  # columns × rows, 0 where missing
    seen: Floats  # columns × rows, 1 where observed
    prior_shape: Floats
    prior_rate: Floats


@kernel(inner=True, reorder=True)
def _log_density(state: PoissonState, slots: Ints, first: int, last: int, out: Floats) -> None:
    for column in range(len(state.counts)):
        # Loops from zero over slices vectorise; an index that might be negative prevents it.
        counts, seen = state.counts[column, first:last], state.seen[column, first:last]
        for j in range(len(slots)):
            rate = state.components[slots[j], column]
            log_rate = math.log(rate)
            for i in range(last - first):
                out[j, i] += counts[i] * log_rate - seen[i] * rate


@kernel(inner=True)
def _propose(
    state: PoissonState,
    rng: np.random.Generator,
    slot: int,
    rows: Ints,
    weights: Floats,
    draw: bool,
) -> float:
    """The proposal is the exact posterior."""
    log_ratio = 0.0
    for column in range(len(state.counts)):
        events = size = 0.0
        for e in range(len(rows)):
            events += weights[e] * state.counts[column, rows[e]]
            size += weights[e] * state.seen[column, rows[e]]
        a, b = state.prior_shape[column], state.prior_rate[column]
        if draw:
            state.components[slot, column] = max(
                rng.standard_gamma(a + events) / (b + size), 1e-300
            )
        rate = state.components[slot, column]
        log_ratio += a * math.log(b) - math.lgamma(a) - events * math.log(rate) + size * rate
        log_ratio -= (a + events) * math.log(b + size) - math.lgamma(a + events)
    return log_ratio


@kernel(inner=True)
def _update(state: PoissonState, rng: np.random.Generator, members: Members) -> None:
    for j in range(len(members.slots)):
        first, last = members.edges[j], members.edges[j + 1]
        rows, weights = members.rows[first:last], members.weights[first:last]
        _propose(state, rng, members.slots[j], rows, weights, True)
