"""Positive amounts: independent gamma columns, each with a mean and a shape."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayes_models import tables
from bayes_models.families.contract import BoundFamily, Family, Kernels, Members, Variables
from bayes_models.families.joint import require_varying
from inference.arrays import Floats, Ints
from inference.compiled import kernel

#: The gamma priors of the shape and of the reciprocal mean both have this shape.
_PRIOR_SHAPE = 0.5
#: Beyond this the terms of the log-density cancel, and a Gaussian is as good.
_GREATEST_SHAPE = 1e7


class Gamma(Family):
    """Positive, skewed amounts such as costs or wind speeds, independent given the component.

    The posterior has ``gamma_mean`` and ``gamma_shape``, both ``[component, gamma_column]``.

    Parameters
    ----------
    columns
        Columns of numbers above zero.

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.Gamma("cost")
    Gamma(['cost'])
    """

    def bind(self, data: pd.DataFrame, weights: Floats, components: int | None) -> "BoundGamma":
        values = _positive_columns(data, self.columns)
        require_varying(self.columns, values, weights)
        units, rates = np.empty((2, len(self.columns)))
        for position, (name, column) in enumerate(zip(self.columns, values.T, strict=True)):
            seen = ~np.isnan(column) & (weights > 0)
            amounts, counts = column[seen], weights[seen]
            units[position] = np.quantile(amounts, 0.1, weights=counts, method="inverted_cdf")
            logs = np.log(amounts / units[position])
            variance = np.average((logs - np.average(logs, weights=counts)) ** 2, weights=counts)
            if variance < 1 / _GREATEST_SHAPE:
                raise ValueError(
                    f"Column {name!r} varies too little for its distance from zero: use Gaussian."
                )
            # A component may be far tighter than its column, whose shape is about 1 / variance.
            rates[position] = _PRIOR_SHAPE / 100 * min(variance, 1.0)
        return BoundGamma(self.columns, values, units, rates)


def _positive_columns(data: pd.DataFrame, names: tuple[Any, ...]) -> Floats:
    columns = [tables.numbers(data[name]) for name in names]
    for name, values in zip(names, columns, strict=True):
        tables.refuse_rows(
            data.index,
            values <= 0,
            f"Column {name!r} should be positive for Gamma, but is zero or negative",
            "If 0 means too small to measure, put half the least step in its place.",
        )
    return np.column_stack(columns)


@dataclass(frozen=True, eq=False)
class BoundGamma(BoundFamily):
    unit: Floats  # the lowest decile; the prior of a mean has a long tail above it
    shape_rate: Floats

    group = "gamma"
    parameters = reported = ("gamma_mean", "gamma_shape")

    @property
    def settings(self) -> Mapping[str, Any]:
        return {"family": "Gamma", "unit": self.unit.tolist(), "shape": self.shape_rate.tolist()}

    def declare(self, dim: str) -> None:
        dims = dim, self.name("gamma_column")
        pm.modelcontext(None).add_coord(dims[1], list(map(str, self.columns)))
        pm.Gamma(self.name("gamma_shape"), _PRIOR_SHAPE, self.shape_rate, dims=dims)
        inverse = pm.Gamma(self.name("gamma_inverse_mean"), _PRIOR_SHAPE, _PRIOR_SHAPE, dims=dims)
        pm.Deterministic(self.name("gamma_mean"), self.unit / inverse, dims=dims)

    def log_density(self, variables: Mapping[str, Any], values: Any) -> Any:
        shape, seen = variables["gamma_shape"], self.observed
        rate = shape / variables["gamma_mean"]
        return (
            pt.dot(seen * 1.0, (shape * pt.log(rate) - pt.gammaln(shape)).T)
            + pt.dot(pt.log(pt.switch(seen, values, 1.0)), (shape - 1).T)
            - pt.dot(values, rate.T)
        )

    def n_parameters(self, components: int) -> int:
        return 2 * components * len(self.columns)

    @property
    def kernels(self) -> Kernels:
        return Kernels(_log_density, _update, _propose)

    @cached_property
    def _by_column(self) -> Floats:
        amounts = (self.values / self.unit).T
        return np.nan_to_num(np.stack([self.observed.T, amounts, np.log(amounts)], axis=1)).copy()

    def state(self, slots: int) -> "GammaState":
        components = np.ones((slots, 2 * len(self.columns)))
        return GammaState(components, np.zeros(0), self._by_column, self.shape_rate.copy())

    @property
    def constants(self) -> Floats:
        return -np.nansum(np.log(self.values), axis=1)

    def unpack(self, components: Floats, shared: Floats) -> dict[str, np.ndarray]:
        shape, inverse = components[..., ::2], components[..., 1::2]
        return {
            "gamma_shape": shape,
            "gamma_inverse_mean": inverse,
            "gamma_mean": self.unit / inverse,
        }

    def pack(self, variables: Variables) -> tuple[Floats, Floats]:
        pairs = np.stack([variables["gamma_shape"], self.unit / variables["gamma_mean"]], axis=-1)
        return pairs.reshape(*pairs.shape[:2], -1), np.zeros((len(pairs), 0))

    def features(self) -> Floats:
        return np.log(self.values / self.unit) / np.sqrt(self.shape_rate * 100 / _PRIOR_SHAPE)

    def fill(self, variables: Variables, labels: Ints, rng: np.random.Generator) -> Floats:
        filled = self.values.copy()
        rows, columns = np.nonzero(~self.observed)
        mean, shape = (variables[name][labels[rows], columns] for name in self.parameters)
        filled[rows, columns] = np.maximum(rng.gamma(shape, mean / shape), 1e-300)
        return filled

    def encode(self, data: pd.DataFrame) -> Floats:
        return _positive_columns(data, self.columns)


class GammaState(NamedTuple):
    components: Floats  # slots × (the shape a and the reciprocal mean r of each column in turn)
    shared: Floats
    cells: Floats  # columns × (1, x, log x) × rows, with 0 where missing
    shape_rate: Floats


@kernel(inner=True, reorder=True)
def _log_density(state: GammaState, slots: Ints, first: int, last: int, out: Floats) -> None:
    for column in range(len(state.cells)):
        cells = state.cells[column]
        seen, amounts, logs = cells[0, first:last], cells[1, first:last], cells[2, first:last]
        for j in range(len(slots)):
            shape = state.components[slots[j], 2 * column]
            rate = shape * state.components[slots[j], 2 * column + 1]
            constant = shape * math.log(rate) - math.lgamma(shape)
            for i in range(last - first):
                out[j, i] += seen[i] * constant + shape * logs[i] - rate * amounts[i]


@kernel(inner=True)
def _sums(cells: Floats, rows: Ints, weights: Floats) -> tuple[float, float, float]:
    size = total = logs = 0.0
    for e in range(len(rows)):
        size += weights[e] * cells[0, rows[e]]
        total += weights[e] * cells[1, rows[e]]
        logs += weights[e] * cells[2, rows[e]]
    return size, total, logs


@kernel(inner=True)
def _gamma(rng: np.random.Generator, shape: float, rate: float) -> float:
    return max(rng.standard_gamma(shape) / rate, 1e-100)


@kernel(inner=True)
def _log_gamma(x: float, shape: float, rate: float) -> float:
    """The log-density of log x."""
    return shape * math.log(rate * x) - rate * x - math.lgamma(shape)


@kernel(inner=True)
def _propose(
    state: GammaState, rng: np.random.Generator, slot: int, rows: Ints, weights: Floats, draw: bool
) -> float:
    """The shape from a gamma approximation to its margin; then the mean from its conditional."""
    theta, log_ratio = state.components[slot], 0.0
    for column in range(len(state.cells)):
        size, total, logs = _sums(state.cells[column], rows, weights)
        power, decay = _PRIOR_SHAPE, state.shape_rate[column]
        if size > 1.0:
            gap = max(math.log(total / size) - logs / size, 1e-12)
            estimate = (3 - gap + math.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # Minka's
            power, decay = power + 0.5 * (size - 1), decay + 0.5 * size / estimate
        if draw:
            theta[2 * column] = _gamma(rng, power, decay)
        shape = theta[2 * column]
        events, exposure = _PRIOR_SHAPE + shape * size, _PRIOR_SHAPE + shape * total
        if draw:
            theta[2 * column + 1] = _gamma(rng, events, exposure)
        inverse = theta[2 * column + 1]
        log_ratio += _log_gamma(shape, _PRIOR_SHAPE, state.shape_rate[column])
        log_ratio += _log_gamma(inverse, _PRIOR_SHAPE, _PRIOR_SHAPE)
        log_ratio -= _log_gamma(shape, power, decay) + _log_gamma(inverse, events, exposure)
    return log_ratio


@kernel(inner=True)
def _log_margin(x: float, decay: float, size: float, total: float, logs: float) -> float:
    """The log-posterior of x = log a, with the mean integrated out."""
    a = math.exp(x)
    events = _PRIOR_SHAPE + a * size
    margin = math.lgamma(events) - events * math.log(_PRIOR_SHAPE + a * total)
    return _PRIOR_SHAPE * x - decay * a + size * (a * x - math.lgamma(a)) + a * logs + margin


@kernel(inner=True)
def _update(state: GammaState, rng: np.random.Generator, members: Members) -> None:
    """A slice step on the margin of the shape, and then the mean from its conditional."""
    for j in range(len(members.slots)):
        first, last = members.edges[j], members.edges[j + 1]
        theta = state.components[members.slots[j]]
        for column in range(len(state.cells)):
            size, total, logs = _sums(
                state.cells[column], members.rows[first:last], members.weights[first:last]
            )
            decay, now = state.shape_rate[column], math.log(theta[2 * column])
            level = _log_margin(now, decay, size, total, logs) - rng.standard_exponential()
            width = 16.0 / math.sqrt(size + 1.0)
            left = now - width * rng.random()
            right = left + width
            for _ in range(60):
                x = left + (right - left) * rng.random()
                if _log_margin(x, decay, size, total, logs) >= level:
                    theta[2 * column] = math.exp(x)
                    break
                left, right = (x, right) if x < now else (left, x)
            shape = theta[2 * column]
            theta[2 * column + 1] = _gamma(
                rng, _PRIOR_SHAPE + shape * size, _PRIOR_SHAPE + shape * total
            )
