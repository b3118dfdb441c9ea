"""A linear selection model under an objective Bayes factor."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayes_models import tables
from bayes_models.selection.data import SelectionData
from bayes_models.selection.evidence import selection_evidence
from bayes_models.selection.linear.basis import Basis, working_basis
from bayes_models.selection.linear.criteria import Criterion
from bayes_models.selection.linear.declaration import declare_linear
from bayes_models.selection.linear.enumeration import Enumerator
from bayes_models.selection.linear.least_squares import PERFECT, residual_ratios
from bayes_models.selection.linear.sampler import LinearSampler
from bayes_models.selection.model_prior import ModelPrior
from bayes_models.selection.specification import Enumeration, SelectionSpecification
from inference.arrays import Bools, Floats
from inference.comparison.evidence.result import Evidence


@dataclass(frozen=True, eq=False)
class LinearSpecification(SelectionSpecification):
    criterion: Criterion
    basis: Basis

    @property
    def prior_setting(self) -> Mapping[str, Any]:
        criterion = self.criterion
        g = criterion.g if math.isfinite(criterion.g) else None
        return {"prior": criterion.name, "g": g, "a": criterion.a or None}

    def declare(self) -> pm.Model:
        return declare_linear(self.basis, self.model_prior, self.criterion)

    def sampler(self) -> LinearSampler:
        return LinearSampler(self.basis, self.model_prior, self.criterion)

    def enumerate(self, top: int, cores: int | None = None) -> Enumeration:
        return Enumerator(self.basis, self.model_prior, self.criterion, cores).run(top)

    def evidence(
        self, model: pm.Model, posterior: xr.Dataset | None, rng: np.random.Generator
    ) -> Evidence:
        return selection_evidence(self, posterior, rng)

    def log_bayes_factors(self, models: Bools) -> Floats:
        fits = residual_ratios(self.basis.gram, self.basis.starts, models)
        return self.criterion.log_bayes_factor(*fits)

    def notes(self, best: Bools) -> list[str]:
        notes = super().notes(best)
        if self.basis.redundant:
            notes.append(self.redundancy)
        if residual_ratios(self.basis.gram, self.basis.starts, best[None])[1][0] <= PERFECT:
            notes.append(
                f"The best model fits {self.data.outcome_name!r} perfectly. Bayes factors are "
                f"computed as if such models left {PERFECT:g} of its variance."
            )
        return notes

    @property
    def redundancy(self) -> str:
        names = tables.listing(repr(self.data.terms[term]) for term in self.basis.redundant)
        return (
            f"Models with {names} have probability zero: the term's columns are collinear with "
            "each other or with its parents', or outnumber the rows."
        )


def linear_specification(
    data: SelectionData, model_prior: ModelPrior, criterion: Criterion
) -> LinearSpecification:
    """Refuse forced terms that leave no model to choose."""
    specification = LinearSpecification(data, model_prior, criterion, working_basis(data))
    if data.forced.any() and np.isinf(specification.log_bayes_factors(data.forced[None])[0]):
        names = tables.listing(repr(data.terms[term]) for term in np.flatnonzero(data.forced))
        raise ValueError(
            f"The forced terms ({names}) are collinear, or leave no residual degree of freedom in "
            f"{len(data.outcome):,} rows."
        )
    return specification
