"""``bm.VonMises``: one angle, or two that depend on each other."""

import logging
import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayes_models import tables
from bayes_models.families.circular import moves, prior, sine_model
from bayes_models.families.circular.angles import circular_mean, gathered, wrap
from bayes_models.families.circular.state import (
    CONCENTRATION,
    LINK,
    WIDTH,
    AngleRows,
    CircularState,
    angle_rows,
    log_density,
    new_state,
    refresh,
)
from bayes_models.families.contract import BoundFamily, Family, Kernels, Variables
from inference.arrays import Floats, Ints

#: 2π, rounded up to one decimal.
_GREATEST_RADIANS = 6.3

_log = logging.getLogger("bayes_models")


class VonMises(Family):
    """One angle, or two under the bivariate sine model, such as wind and wave directions.

    The posterior has ``direction[component, angle_column]`` in the data's units,
    ``angle_concentration[component, angle_column]`` and, for two angles,
    ``angle_dependence[component]``. Convergence is judged on ``direction_vector``, the cosine and
    sine of each direction.

    Parameters
    ----------
    columns
        One or two columns. For independent angles, give each its own `VonMises`.
    degrees
        Whether the angles are in degrees. Otherwise they are in radians.

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.VonMises(["wind", "wave"], degrees=True)
    VonMises(['wind', 'wave'], degrees=True)
    """

    def __init__(self, columns: Hashable | Iterable[Hashable], degrees: bool = False) -> None:
        super().__init__(columns)
        if len(self.columns) > 2:
            raise ValueError(
                f"VonMises takes one or two columns, not {len(self.columns)}. Use several "
                "VonMises families, which are independent given the component or state."
            )
        tables.require_choice("degrees", degrees, [True, False])
        self.degrees = bool(degrees)

    def bind(self, data: pd.DataFrame, weights: Floats, components: int | None) -> "BoundVonMises":
        turn = 360.0 if self.degrees else 2 * math.pi
        given = _angles(data, self.columns, turn)
        lowest = np.where((given < 0).any(axis=0), -turn / 2, 0.0)
        values = wrap(given, lowest, turn)
        for name, column, raw in zip(self.columns, values.T, given.T, strict=True):
            if np.nanmin(column[weights > 0]) == np.nanmax(column[weights > 0]):
                raise ValueError(f"Column {name!r} is constant: leave it out.")
            if self.degrees and np.nanmax(np.abs(raw)) <= _GREATEST_RADIANS:
                _log.warning("Column %r is read as degrees, but looks like radians.", name)
        ceilings = prior.find_ceilings(values * (2 * np.pi / turn), weights)
        centres = circular_mean(values[weights > 0], 0.0, turn)
        return BoundVonMises(self.columns, values, turn, lowest, centres, ceilings)


def _angles(data: pd.DataFrame, names: tuple[Hashable, ...], turn: float) -> Floats:
    columns = [tables.numbers(data[name]) for name in names]
    for name, values in zip(names, columns, strict=True):
        if turn == 360:
            bad, problem, advice = np.abs(values) > 360, "is beyond 360 degrees", ""
        else:
            bad, problem = np.abs(values) > _GREATEST_RADIANS, "cannot be radians: it is beyond 2π"
            advice = "For degrees, pass `degrees=True`. "
        advice += "Make blank any code for a missing value, such as 999."
        tables.refuse_rows(data.index, bad, f"Column {name!r} {problem}", advice)
    return np.column_stack(columns)


@dataclass(frozen=True, eq=False)
class BoundVonMises(BoundFamily):
    turn: float  # 360 or 2π
    lowest: Floats  # where each column's range begins: 0, or half a turn below
    centres: Floats  # each column's circular mean
    ceilings: Floats

    group = "von_mises"

    @property
    def _paired(self) -> bool:
        return len(self.columns) == 2

    @property
    def _radian(self) -> float:
        return self.turn / (2 * math.pi)

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("direction", "angle_concentration", "angle_dependence")[: 2 + self._paired]

    @property
    def reported(self) -> tuple[str, ...]:
        return ("direction_vector", *self.parameters[1:])

    @property
    def settings(self) -> Mapping[str, Any]:
        ceilings = [float(f"{ceiling:.6g}") for ceiling in self.ceilings]
        return {"family": "VonMises", "degrees": self.turn == 360, "ceilings": ceilings}

    def declare(self, dim: str) -> None:
        model, name = pm.modelcontext(None), self.name
        dims = dim, name("angle_column")
        model.add_coord(dims[1], list(map(str, self.columns)))
        model.add_coord(name("angle_axis"), ["cos", "sin"])
        circle = pm.distributions.transforms.circular
        phase = pm.Uniform(name("angle_phase"), -np.pi, np.pi, default_transform=circle, dims=dims)
        direction = self.lowest + (phase + np.pi) * self._radian
        radians = pm.Deterministic(name("direction"), direction, dims=dims) / self._radian
        vector = pt.stack([pt.cos(radians), pt.sin(radians)], axis=-1)
        pm.Deterministic(name("direction_vector"), vector, dims=(*dims, name("angle_axis")))
        share = pm.Beta(name("angle_concentration_standard"), 1, 2, dims=dims)
        kappa = pt.expm1(share * np.log1p(self.ceilings[: len(self.columns)]))
        kappa = pm.Deterministic(name("angle_concentration"), kappa, dims=dims)
        if self._paired:
            standard = pm.Normal(name("angle_dependence_standard"), dims=dim)
            link = prior.link_from(standard, kappa[:, 0], kappa[:, 1], self.ceilings[2])
            pm.Deterministic(name("angle_dependence"), link, dims=dim)

    def log_density(self, variables: Mapping[str, Any], values: Any) -> Any:
        kappa, seen = variables["angle_concentration"].T, self.observed.T[:, :, np.newaxis]
        angles = values.T[:, :, np.newaxis] / self._radian
        directions = variables["direction"].T[:, np.newaxis] / self._radian
        # Expanded, so that no sine or cosine is taken of each row under each component.
        cos, sin = pt.cos(angles) * seen, pt.sin(angles) * seen
        along = cos * pt.cos(directions) + sin * pt.sin(directions)
        across = sin * pt.cos(directions) - cos * pt.sin(directions)
        total = kappa[0] * along[0] + self.constants[:, np.newaxis]
        if not self._paired:
            return total - seen[0] * (sine_model.LOG_2_PI + sine_model.symbolic_log_i0(kappa[0]))
        link = variables["angle_dependence"]
        total += kappa[1] * along[1] + link * across[0] * across[1]
        total -= seen.any(axis=0) * sine_model.symbolic_log_constant(kappa[0], kappa[1], link)
        for angle in range(2):
            if len(rows := np.flatnonzero(seen[angle] & ~seen[1 - angle])):
                reach = pt.sqrt(kappa[1 - angle] ** 2 + (link * across[angle][rows]) ** 2)
                total = total[rows].inc(sine_model.LOG_2_PI + sine_model.symbolic_log_i0(reach))
        return total

    def n_parameters(self, components: int) -> int:
        return components * (5 if self._paired else 2)

    @property
    def kernels(self) -> Kernels:
        return Kernels(log_density, moves.update, moves.propose, refresh)

    @cached_property
    def _rows(self) -> AngleRows:
        return angle_rows(self.values / self._radian)

    def state(self, slots: int) -> CircularState:
        return new_state(self._rows, self.ceilings, slots)

    @property
    def constants(self) -> Floats:
        return -math.log(self._radian) * self.observed.sum(axis=1, dtype=float)

    def unpack(self, components: Floats, shared: Floats) -> dict[str, np.ndarray]:
        count = len(self.columns)
        radians, kappa = components[..., :count], components[..., CONCENTRATION:][..., :count]
        variables = {
            "angle_phase": wrap(radians - self.lowest / self._radian - np.pi, -np.pi, 2 * np.pi),
            # Whole turns are added where draws straddle north, so that their plain mean is right.
            "direction": gathered(radians * self._radian, self.lowest, self.turn),
            "direction_vector": np.stack([np.cos(radians), np.sin(radians)], axis=-1),
            "angle_concentration_standard": np.log1p(kappa) / np.log1p(self.ceilings[:count]),
            "angle_concentration": kappa,
        }
        if self._paired:
            link = variables["angle_dependence"] = components[..., LINK]
            variables["angle_dependence_standard"] = prior.standard_link(
                link, kappa[..., 0], kappa[..., 1], self.ceilings[2]
            )
        return variables

    def pack(self, variables: Variables) -> tuple[Floats, Floats]:
        count, direction = len(self.columns), variables["direction"]
        components = np.zeros((*direction.shape[:2], WIDTH))
        components[..., :count] = direction / self._radian
        components[..., CONCENTRATION : CONCENTRATION + count] = variables["angle_concentration"]
        components[..., LINK] = variables["angle_dependence"] if self._paired else 0.0
        return components, np.zeros((len(components), 0))

    def features(self) -> Floats:
        """Measured from each column's mean, so that rotating a column changes nothing."""
        radians = (self.values - self.centres) / self._radian
        points = np.stack([np.sin(radians), np.cos(radians)], axis=-1)
        seen = np.maximum(self.observed.sum(axis=0), 1)[:, np.newaxis]
        points -= np.nansum(points, axis=0) / seen
        variance = (np.nansum(points**2, axis=0) / seen).sum(axis=1, keepdims=True)
        return (points / np.sqrt(np.maximum(variance, 1e-12))).reshape(len(points), -1)

    def fill(self, variables: Variables, labels: Ints, rng: np.random.Generator) -> Floats:
        rows = np.flatnonzero(~self.observed.all(axis=1))
        labels, kappa = labels[rows], variables["angle_concentration"]
        direction = variables["direction"][labels]
        offsets = (self.values[rows] - direction) / self._radian
        if self._paired:
            link, neither = variables["angle_dependence"], np.isnan(offsets).all(axis=1)
            for label in np.unique(labels[neither]):
                some = neither & (labels == label)
                offsets[some, 0] = sine_model.draw_first(
                    kappa[label, 0], kappa[label, 1], link[label], some.sum(), rng
                )
            for angle in range(2):
                some = np.isnan(offsets[:, angle])
                offsets[some, angle] = sine_model.draw_given(
                    offsets[some, 1 - angle], kappa[labels[some], angle], link[labels[some]], rng
                )
        else:
            offsets = rng.vonmises(0.0, kappa[labels])
        drawn = wrap(direction + offsets * self._radian, self.lowest, self.turn)
        filled = self.values.copy()
        filled[rows] = np.where(self.observed[rows], filled[rows], drawn)
        return filled

    def encode(self, data: pd.DataFrame) -> Floats:
        return wrap(_angles(data, self.columns, self.turn), self.lowest, self.turn)
