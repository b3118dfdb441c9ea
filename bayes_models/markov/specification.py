"""What ``inference`` and the shared entry points ask of a hidden Markov model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_models.imputation import Imputations
from bayes_models.markov import comparison, declaration, pointwise, prediction
from bayes_models.markov.evidence import markov_evidence
from bayes_models.markov.posterior import relabelled
from bayes_models.markov.sampler import HiddenMarkovSampler
from bayes_models.markov.series import Series
from inference.arrays import Floats
from inference.comparison.evidence.result import Evidence
from inference.comparison.maximum import Likelihood
from inference.comparison.units import Units
from inference.sampling.contract import Specification
from inference.sampling.provenance import checked_specification


@dataclass(frozen=True, eq=False)
class HiddenMarkovSpecification(Specification):
    series: Series
    states: int
    sticky: float

    @property
    def prior(self) -> Floats:
        """The Dirichlet counts of the transition matrix."""
        return 1 + self.sticky * np.eye(self.states)

    def declare(self) -> pm.Model:
        return declaration.declare(self.series, self.prior)

    def sampler(self) -> HiddenMarkovSampler:
        return HiddenMarkovSampler(self.series, self.prior)

    @property
    def reported(self) -> tuple[str, ...]:
        own = "total_log_likelihood", "initial", "transition", "transition_coef"
        return (*own, *self.series.rows.joint.reported)

    @property
    def settings(self) -> Mapping[str, Any]:
        return {
            "model": "hidden Markov",
            "start": self.series.rows.start,
            "sticky": self.sticky,
            "blanks": self.series.blanks_digest,
            "families": self.series.rows.joint.settings,
        }

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        return super().monitored(relabelled(self.series, posterior))

    def evidence(
        self, model: pm.Model, posterior: xr.Dataset | None, rng: np.random.Generator
    ) -> Evidence:
        return markov_evidence(self.series, self.states, model, posterior, rng)

    def units(self, posterior: xr.Dataset, unit: str | None) -> Units:
        return comparison.SeriesUnits(self, unit or "row")

    def likelihood(self) -> Likelihood:
        return comparison.SeriesLikelihood(self.series, self.states)

    def co_clustering(self, posterior: xr.Dataset) -> pd.DataFrame:
        return comparison.co_clustering(self.series, posterior)

    def average_predictions(self, tables: list[pd.DataFrame], weights: Floats) -> pd.DataFrame:
        return comparison.average_predictions(self.series, tables, weights)

    def predict(
        self, model: pm.Model, post: xr.DataTree, new_data: pd.DataFrame, **options: Any
    ) -> pd.DataFrame:
        return prediction.predict_rows(self.series, draws_of(model, post)[1], new_data, **options)

    def imputations(
        self, model: pm.Model, post: xr.DataTree, count: int, rng: np.random.Generator
    ) -> Imputations:
        return prediction.imputations(self.series, draws_of(model, post)[1], count, rng)

    def pointwise_log_likelihood(
        self, post: xr.DataTree, unit: str = "row"
    ) -> tuple[str, xr.DataArray]:
        return pointwise.log_likelihood(self.series, post["posterior"].to_dataset(), unit)


def draws_of(model: pm.Model, post: xr.DataTree) -> tuple[Series, xr.Dataset]:
    """The fitted series and relabelled draws, once it is sure that they are this model's."""
    series = checked_specification(model, post, HiddenMarkovSpecification).series
    return series, relabelled(series, post["posterior"].to_dataset())
