"""A Gaussian or Student t family with its rows: the contract's side of it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayes_models import tables
from bayes_models.families.contract import BoundFamily, Kernels, Variables
from bayes_models.families.elliptical import checks, declaration
from bayes_models.families.elliptical.assembly import Assembly
from bayes_models.families.elliptical.conditionals import Component, components_of
from bayes_models.families.elliptical.kernels import core
from bayes_models.families.elliptical.kernels.steps import KERNELS, EllipticalState
from bayes_models.families.elliptical.layout import Layout
from bayes_models.families.elliptical.priors import Priors
from bayes_models.families.elliptical.state import new_state
from inference.arrays import Floats, Ints


def read_numbers(data: pd.DataFrame, columns: Sequence[Hashable]) -> Floats:
    return np.column_stack([tables.numbers(data[name]) for name in columns])


@dataclass(frozen=True, eq=False)
class BoundElliptical(BoundFamily):
    layout: Layout
    priors: Priors

    group = "elliptical"

    @property
    def parameters(self) -> tuple[str, ...]:
        used = (core.MEAN, core.DOF, core.VOLUME, core.SHAPE, core.BASIS)
        return tuple(part.name for which, part in self.layout.parts.items() if which in used)

    @property
    def reported(self) -> tuple[str, ...]:
        structure, heavy = self.layout.structure, bool(self.layout.dof)
        sd, matrix = ("scale", "scale_matrix") if heavy else ("sd", "covariance")
        noise = (f"noise_{sd}",) if structure.factors else ()
        return ("mean", matrix if structure.dense else sd, *noise) + ("dof",) * heavy

    @property
    def settings(self) -> Mapping[str, Any]:
        """The priors follow from the data, which are saved beside these."""
        dof = self.layout.dof
        family = {"family": "StudentT", "dof": dof} if dof else {"family": "Gaussian"}
        return family | {"covariance": self.layout.structure.name}

    def declare(self, dim: str) -> None:
        declaration.declare(self.layout, self.priors, list(map(str, self.columns)), dim, self.name)

    def log_density(self, variables: Mapping[str, Any], values: Any) -> Any:
        parts = Assembly(pt, self.layout, variables)
        return declaration.log_density(self.layout, self.priors, parts, values, self.observed)

    def n_parameters(self, components: int) -> int:
        d, dof = self.layout.d, {None: 0, "shared": 1, "component": components}[self.layout.dof]
        return components * d + dof + self.layout.structure.n_parameters(d, components)

    @property
    def kernels(self) -> Kernels:
        return KERNELS

    @cached_property
    def _by_column(self) -> Floats:
        cells = np.subtract(self.values.T, self.priors.centre[:, None], order="C")
        cells /= self.priors.scale[:, None]
        return cells

    @cached_property
    def _incomplete(self) -> bool:
        return bool(np.isnan(self.values).any())

    def state(self, slots: int) -> EllipticalState:
        return new_state(self.layout, self.priors, self._by_column, self._incomplete, slots)

    @property
    def constants(self) -> Floats:
        each = -np.log(np.sqrt(2 * np.pi) * self.priors.scale)
        return np.einsum("ic,c->i", self.observed, each)

    def unpack(self, components: Floats, shared: Floats) -> dict[str, np.ndarray]:
        free = self.layout.unpack(components, shared)
        return free | Assembly(np, self.layout, free).in_units(self.priors)

    def pack(self, variables: Variables) -> tuple[Floats, Floats]:
        return self.layout.pack(variables)

    def features(self) -> Floats:
        return self.priors.standardise(self.values)

    def _components(self, variables: Variables) -> list[Component]:
        parts = Assembly(np, self.layout, variables)
        return list(components_of(parts, self.layout.structure.dense))

    def fill(self, variables: Variables, labels: Ints, rng: np.random.Generator) -> Floats:
        filled, gaps = self.values.copy(), ~self.observed
        incomplete = gaps.any(axis=1)
        for k, component in enumerate(self._components(variables)):
            rows = np.flatnonzero(incomplete & (labels == k))
            cells = self.priors.standardise(filled[rows])
            component.condition(cells, rng)
            drawn = self.priors.centre + self.priors.scale * cells
            filled[rows] = np.where(gaps[rows], drawn, filled[rows])
        return filled

    def outlier_scores(self, variables: Variables) -> Floats | None:
        """The share of its weight that a row loses for being far: 1 − E[u], or 0 if it gains."""
        if not self.layout.dof:
            return None
        cells, seen = self.features(), self.observed.sum(axis=1)
        weights = [
            (each.dof + seen) / (each.dof + each.condition(cells))
            for each in self._components(variables)
            if each.dof is not None
        ]
        return np.maximum(1 - np.column_stack(weights), 0.0)

    def ellipsoids(self, variables: Variables) -> tuple[Floats, Floats]:
        scatters = []
        for each in self._components(variables):
            if each.root is None:
                scatters.append(each.loadings.T @ each.loadings + np.diag(1 / each.precisions))
            else:
                scatters.append((inverse := np.linalg.inv(each.root)) @ inverse.T)
        centre, scale = self.priors.centre, self.priors.scale
        return centre + scale * variables["standard_mean"], np.outer(scale, scale) * scatters

    def encode(self, data: pd.DataFrame) -> Floats:
        values = read_numbers(data, self.columns)
        checks.check_range(self.columns, data.index, values, self.priors)
        return values
