"""The checked arrays behind a selection model, and the structure of its terms."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayes_models import tables
from bayes_models.formulas import (
    MAX_COLUMNS,
    Design,
    build_design,
    parse_formula,
    require_separable_terms,
)
from bayes_models.selection.linear.least_squares import COLLINEAR
from inference.arrays import Bools, Floats, Ints
from inference.sampling.contract import frozen

type Family = Literal["gaussian", "probit"]


@dataclass(frozen=True, eq=False)
class SelectionData:
    """Rows in the user's order. A term is a run of columns that enter a model together.

    Attributes
    ----------
    outcome
        In the user's units; 0 or 1 for the probit family.
    outcome_centre, outcome_scale
        Its mean and standard deviation; 0 and 1 for the probit family.
    classes
        For the probit family, the user's values that 0 and 1 stand for.
    predictors
        Rows × columns, less `centres` and divided by `scales`: mean 0 and sample variance 1.
    starts
        Term t has the columns ``starts[t]:starts[t + 1]``.
    parents
        For each term, all the terms of the formula that it needs. They come before it.
    forced
        The terms in every model: those that the user named, and their parents.
    twins
        Pairs of terms that hold the same column, up to units and sign. No model has both.
    dropped_rows
        How many rows ``missing="drop"`` removed.
    """

    family: Family
    formula: str
    outcome_name: str
    design: Design
    outcome: Floats
    outcome_centre: float
    outcome_scale: float
    classes: tuple[Any, ...]
    predictors: Floats
    centres: Floats
    scales: Floats
    starts: Ints
    parents: tuple[tuple[int, ...], ...]
    forced: Bools
    twins: tuple[tuple[int, int], ...]
    dropped_rows: int

    @cached_property
    def terms(self) -> tuple[str, ...]:
        return tuple(self.design.terms)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.design.columns

    @cached_property
    def term_of_column(self) -> Ints:
        return frozen(np.repeat(np.arange(len(self.terms)), np.diff(self.starts)))

    @cached_property
    def standard_outcome(self) -> Floats:
        """The outcome with mean 0 and sample variance 1; unchanged for the probit family."""
        if self.family == "probit":
            return self.outcome
        return frozen(standardise(self.outcome[:, None])[0][:, 0])

    @property
    def units(self) -> Floats:
        """What 0 and 1 on the standard scale stand for, in each column and, last, the outcome."""
        centres = np.append(self.centres, self.outcome_centre)
        return np.array([centres, centres + np.append(self.scales, self.outcome_scale)])

    @property
    def coords(self) -> dict[str, tuple[str, ...]]:
        return {"term": self.terms, "column": self.columns}

    @property
    def notes(self) -> list[str]:
        """What a reader of the results should know about the data."""
        notes = []
        if self.twins:
            pairs = (f"{self.terms[a]!r} and {self.terms[b]!r}" for a, b in self.twins)
            notes.append(
                f"These terms hold identical columns, up to units: {tables.listing(pairs)}. "
                "Models with both have probability zero, so they share their inclusion probability."
            )
        if self.dropped_rows:
            notes.append(f"Rows left out for missing cells: {self.dropped_rows:,}.")
        return notes

    def centred(self, new_data: pd.DataFrame) -> Floats:
        """Encode new rows, so that their linear predictor is ``intercept + centred @ coef``."""
        return self.design.matrix(new_data) - self.centres


def read_data(
    formula: str,
    table: pd.DataFrame,
    *,
    family: Family = "gaussian",
    include: str | Iterable[str] | None = None,
    event: Any = None,
    missing: str = "error",
) -> SelectionData:
    """Check and encode the user's table."""
    table = tables.with_text_names(table)
    parsed = parse_formula(formula, table)
    used = list(dict.fromkeys([*parsed.outcome_columns, *parsed.predictor_columns]))
    complete = tables.complete_rows(table, used, missing)
    table = table.loc[complete, used]
    if len(table) < 3:
        raise ValueError(f"Selection needs at least 3 rows, and the data have {len(table)}.")

    values = parsed.outcome_values(table)
    if family == "probit":
        outcome = tables.binary(values, event)
    else:
        outcome = tables.numbers(values, 'For an outcome with two values, give `family="probit"`.')
    if np.ptp(outcome) == 0:
        raise ValueError(f"The outcome {parsed.outcome!r} is constant.")
    centre, scale, classes = 0.0, 1.0, ()
    if family == "probit":
        classes = tuple(values.iloc[[outcome.argmin(), outcome.argmax()]].tolist())
    else:
        centre, scale = (float(each[0]) for each in standardise(outcome[:, None])[1:])

    require_separable_terms(parsed, table)
    design, matrix = build_design(parsed, table, MAX_COLUMNS)
    predictors, centres, scales = standardise(matrix)
    starts = np.cumsum([0, *map(len, design.terms.values())])
    parents = _parents(design)
    return SelectionData(
        family=family,
        formula=formula,
        outcome_name=parsed.outcome,
        design=design,
        outcome=frozen(outcome),
        outcome_centre=centre,
        outcome_scale=scale,
        classes=classes,
        predictors=frozen(predictors),
        centres=frozen(centres),
        scales=frozen(scales),
        starts=frozen(starts),
        parents=parents,
        forced=frozen(_forced(design, parents, () if include is None else include)),
        twins=_twins(predictors, starts, parents),
        dropped_rows=int((~complete).sum()),
    )


def standardise(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Columns with mean 0 and sample variance 1, and the centres and scales that were removed."""
    centres = matrix.mean(axis=0)
    centred = matrix - centres
    rounding = centred.mean(axis=0)  # what the first pass missed, far from zero
    centred -= rounding
    spans = np.ptp(centred, axis=0)  # so that squares neither overflow nor underflow
    centred /= spans
    scales = np.sqrt(np.einsum("ij,ij->j", centred, centred) / (len(matrix) - 1))
    centred /= scales
    return centred, centres + rounding, spans * scales


def _parents(design: Design) -> tuple[tuple[int, ...], ...]:
    position = {factors: term for term, factors in enumerate(design.factors.values())}
    return tuple(
        tuple(
            sorted(
                position[margin]
                for degree in range(1, len(factors))
                for margin in map(frozenset, combinations(factors, degree))
                if margin in position
            )
        )
        for factors in position
    )


def _forced(
    design: Design, parents: tuple[tuple[int, ...], ...], include: str | Iterable[str]
) -> Bools:
    def spelling(name: object) -> frozenset[str]:
        return frozenset(str(name).replace("`", "").replace(" ", "").split(":"))

    position = {name: term for term, name in enumerate(design.terms)}
    respelt = {spelling(name): term for name, term in position.items()}
    forced = np.zeros(len(position), bool)
    for name in map(str, [include] if isinstance(include, str | int) else include):
        term = position.get(name, respelt.get(spelling(name), respelt.get(spelling(f"C({name})"))))
        if term is None:
            raise ValueError(
                f"`include=` names {name!r}, which is not a term of the formula. "
                f"Its terms are {tables.listing(map(repr, position), 20)}."
            )
        forced[[term, *parents[term]]] = True
    return forced


def _twins(
    predictors: Floats, starts: Ints, parents: tuple[tuple[int, ...], ...]
) -> tuple[tuple[int, int], ...]:
    """Only columns that are close along a random direction are compared, not all pairs."""
    rows = len(predictors)
    direction = np.random.default_rng(0).standard_normal(rows)
    shadows = np.abs(direction @ predictors) / (np.linalg.norm(direction) * np.sqrt(rows - 1))
    order = np.argsort(shadows)
    ends = np.searchsorted(shadows[order], shadows[order] + np.sqrt(COLLINEAR), side="right")
    term_of = np.searchsorted(starts, np.arange(len(order)), side="right") - 1
    pairs = set()
    for rank in np.flatnonzero(ends > np.arange(1, len(order) + 1)):
        column, others = order[rank], order[rank + 1 : ends[rank]]
        correlations = predictors[:, column] @ predictors[:, others] / (rows - 1)
        for other in others[1 - correlations**2 < COLLINEAR]:
            first, second = sorted((int(term_of[column]), int(term_of[other])))
            # Far from zero a product is nearly a multiple of a parent, yet adds to it.
            if {first, *parents[first]}.isdisjoint([second, *parents[second]]):
                pairs.add((first, second))
    return tuple(sorted(pairs))
