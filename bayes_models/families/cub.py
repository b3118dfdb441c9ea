"""Ratings: Piccolo's combination of a uniform and a shifted binomial, with covariates."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from bayes_models import tables
from bayes_models.families import cub_kernels
from bayes_models.families.contract import BoundFamily, Family, Kernels, Variables
from bayes_models.families.cub_kernels import PRIOR_SD, CubState
from bayes_models.families.joint import require_varying
from bayes_models.families.predictors import Predictors, read_predictors
from inference.arrays import Floats, Ints

#: With fewer levels the model is not identified.
_FEWEST_LEVELS, _MOST_LEVELS = 4, 101
_PARTS = ("pi", "xi")


class Cub(Family):
    """Ratings on a scale of m levels: a feeling with probability π, and otherwise any level.

    A feeling is 1 + Binomial(m − 1, 1 − ξ), so a low ξ means high ratings and a low π means much
    uncertainty. Both are logistic in their covariates. With one component this is the CUB(p, q)
    regression.

    The posterior has ``pi`` and ``xi`` ``[component, rating]`` at the average covariates, and
    ``pi_coef`` and ``xi_coef`` in the data's units for the parts that have covariates.

    Parameters
    ----------
    columns
        Columns of whole numbers or ordered categories, independent given the component.
    levels
        The scale: m for 1 to m, or its levels in order, such as ``range(0, 11)``. By default, a
        column's ordered categories, or the numbers from 1 (0 if it occurs) to its greatest.
    feeling, uncertainty
        The covariates of ξ and of π, as the right side of a formula: ``"age + C(region)"``.

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.Cub("food", levels=7, feeling="age")
    Cub(['food'], levels=7, feeling='age', uncertainty=None)
    """

    def __init__(
        self,
        columns: Hashable | Iterable[Hashable],
        levels: int | Iterable[Any] | None = None,
        *,
        feeling: str | None = None,
        uncertainty: str | None = None,
    ) -> None:
        super().__init__(columns)
        self.levels = list(levels) if isinstance(levels, Iterable) else levels
        self.feeling, self.uncertainty = feeling, uncertainty

    def bind(self, data: pd.DataFrame, weights: Floats, components: int | None) -> "BoundCub":
        scales = tuple(self._scale(data[name]) for name in self.columns)
        predictors = tuple(
            read_predictors(formula, data, weights, self.columns)
            for formula in (self.uncertainty, self.feeling)
        )
        designs = tuple(each.matrix(data) for each in predictors)
        values = _places(data, self.columns, scales)
        require_varying(self.columns, values, weights)
        return BoundCub(self.columns, values, scales, predictors, designs)

    def _scale(self, column: pd.Series) -> pd.Index:
        levels: Any = self.levels
        if levels is None and getattr(column.dtype, "ordered", False):
            levels = column.cat.categories
        elif levels is None:
            ratings = tables.counts(column)
            levels = range(int(min(np.nanmin(ratings), 1)), int(np.nanmax(ratings)) + 1)
        elif isinstance(levels, int | np.integer):
            levels = range(1, levels + 1)
        elif not isinstance(levels, list):
            raise TypeError(f"`levels=` must be a whole number or a list, not {levels!r}.")
        if not _FEWEST_LEVELS <= len(levels) <= _MOST_LEVELS or len(set(levels)) < len(levels):
            raise ValueError(
                f"Cub needs a scale of {_FEWEST_LEVELS} to {_MOST_LEVELS} different levels, and "
                f"that of {column.name!r} has {len(levels):,}. Give `levels=`, or use Categorical."
            )
        return pd.Index(list(levels))


def _places(data: pd.DataFrame, names: tuple[Any, ...], scales: tuple[pd.Index, ...]) -> Floats:
    """Each rating's place on its scale, from 0."""
    columns = []
    for name, scale in zip(names, scales, strict=True):
        column, blank = data[name], tables.is_blank(data[name])
        numbered = scale.dtype.kind in "iuf"
        places = scale.get_indexer(tables.numbers(column) if numbered else column.astype(object))
        tables.refuse_rows(
            data.index,
            (places < 0) & ~blank,
            f"Column {name!r} is off its scale ({tables.listing(scale, 11)})",
        )
        columns.append(np.where(blank, np.nan, places))
    return np.column_stack(columns)


@dataclass(frozen=True, eq=False)
class BoundCub(BoundFamily):
    """Pairs are for π and then ξ. The coefficients of the designs are independent normals."""

    scales: tuple[pd.Index, ...]
    predictors: tuple[Predictors, ...]
    designs: tuple[Floats, ...]  # rows × (1 + terms)

    group = "cub"
    parameters = ("pi_standard", "xi_standard")

    @property
    def covariates(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"{part}_design" for part, each in self._parts if each.terms)

    @property
    def _parts(self) -> list[tuple[str, Predictors]]:
        return list(zip(_PARTS, self.predictors, strict=True))

    @property
    def _trials(self) -> Floats:
        return np.array([len(scale) - 1.0 for scale in self.scales])

    @property
    def reported(self) -> tuple[str, ...]:
        return (*_PARTS, *(f"{part}_coef" for part, each in self._parts if each.terms))

    @property
    def settings(self) -> Mapping[str, Any]:
        terms = {part: list(each.terms) for part, each in self._parts}
        return {"family": "Cub", "levels": [list(map(str, s)) for s in self.scales], **terms}

    def declare(self, dim: str) -> None:
        model, rating = pm.modelcontext(None), self.name("rating")
        model.add_coord(rating, list(map(str, self.columns)))
        for (part, each), design in zip(self._parts, self.designs, strict=True):
            dims = dim, rating, self.name(f"{part}_term")
            model.add_coord(dims[2], ["Intercept", *each.terms])
            standard = pm.Normal(self.name(f"{part}_standard"), 0, PRIOR_SD, dims=dims)
            pm.Deterministic(self.name(part), pt.sigmoid(standard[..., 0]), dims=dims[:2])
            if each.terms:
                pm.Data(self.name(f"{part}_design"), design)
                pm.Deterministic(self.name(f"{part}_coef"), standard @ each.basis.T, dims=dims)

    def log_density(self, variables: Mapping[str, Any], values: Any) -> Any:
        pi, xi = (  # logits: rows × components × columns
            pt.tensordot(variables.get(f"{part}_design", x), variables[f"{part}_standard"], (1, 2))
            for part, x in zip(_PARTS, self.designs, strict=True)
        )
        place, trials = values[:, np.newaxis], self._trials
        ways = special.gammaln(trials + 1) - pt.gammaln(place + 1) - pt.gammaln(trials - place + 1)
        feeling = ways + (trials - place) * xi - trials * pt.softplus(xi)
        logs = pt.logaddexp(feeling + pi, -np.log(trials + 1)) - pt.softplus(pi)
        return pt.switch(self.observed[:, np.newaxis], logs, 0.0).sum(axis=2)

    def n_parameters(self, components: int) -> int:
        return components * len(self.columns) * sum(x.shape[1] for x in self.designs)

    @property
    def kernels(self) -> Kernels:
        return cub_kernels.KERNELS

    @cached_property
    def _by_column(self) -> tuple[Ints, Floats, Floats]:
        trials = self._trials[:, np.newaxis]
        places = np.nan_to_num(self.values, nan=-1).T.astype(np.int64, order="C")
        ways = special.binom(trials, np.arange(trials.max() + 1))
        return places, np.hstack(self.designs).T.copy(), ways

    def state(self, slots: int) -> CubState:
        pi_terms = self.designs[0].shape[1]
        return cub_kernels.new_state(slots, *self._by_column, self._trials, pi_terms)

    def unpack(self, components: Floats, shared: Floats) -> dict[str, np.ndarray]:
        both = components.reshape(*components.shape[:2], len(self.columns), -1)
        variables: dict[str, np.ndarray] = {}
        pieces = np.split(both, [self.designs[0].shape[1]], axis=-1)
        for (part, each), standard in zip(self._parts, pieces, strict=True):
            variables |= {f"{part}_standard": standard, part: special.expit(standard[..., 0])}
            if each.terms:
                variables[f"{part}_coef"] = standard @ each.basis.T
        return variables

    def pack(self, variables: Variables) -> tuple[Floats, Floats]:
        both = np.concatenate([variables[name] for name in self.parameters], axis=-1)
        return both.reshape(*both.shape[:2], -1), np.zeros((len(both), 0))

    def features(self) -> Floats:
        return 3.5 * self.values / self._trials

    def fill(self, variables: Variables, labels: Ints, rng: np.random.Generator) -> Floats:
        filled = self.values.copy()
        rows, columns = np.nonzero(~self.observed)
        logits = []
        for part, design in zip(_PARTS, self.designs, strict=True):
            coef = variables[f"{part}_standard"][labels[rows], columns]
            logits.append((variables.get(f"{part}_design", design)[rows] * coef).sum(axis=1))
        (pi, xi), trials = special.expit(logits), self._trials.astype(np.int64)[columns]
        feels = rng.random(len(rows)) < pi
        filled[rows, columns] = np.where(
            feels, rng.binomial(trials, 1 - xi), rng.integers(trials + 1)
        )
        return filled

    def encode(self, data: pd.DataFrame) -> Floats:
        return _places(data, self.columns, self.scales)

    def decode(self, position: int, values: Floats) -> Any:
        return self.scales[position].to_numpy()[values.astype(np.int64)]

    def read(self, data: pd.DataFrame) -> Self:
        designs = tuple(each.matrix(data) for each in self.predictors)
        return replace(self, values=self.encode(data), designs=designs)

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, values=self.values[rows], designs=tuple(x[rows] for x in self.designs))
