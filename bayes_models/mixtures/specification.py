"""The mixture's specification: what ``inference`` and the shared entry points ask of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_models.imputation import Imputations
from bayes_models.mixtures import comparison, declaration, prediction
from bayes_models.mixtures.completion import complete_links
from bayes_models.mixtures.data import Mixing, MixtureData
from bayes_models.mixtures.declaration import COMPONENT, OBSERVATION
from bayes_models.mixtures.evidence import mixture_evidence
from bayes_models.mixtures.posterior import SIZE, relabelled
from bayes_models.mixtures.sampler.driver import MixtureSampler
from inference.comparison.evidence.result import Evidence
from inference.comparison.maximum import Likelihood
from inference.comparison.units import Units
from inference.sampling.contract import Draws, Specification
from inference.sampling.provenance import checked_specification

#: Where their number is learned, components are judged if they exist in this share of the draws.
_LASTING = 0.99


@dataclass(frozen=True, eq=False)
class MixtureSpecification(Specification):
    data: MixtureData
    mixing: Mixing

    def declare(self) -> pm.Model:
        return declaration.declare(self.data, self.mixing)

    def sampler(self) -> MixtureSampler:
        return MixtureSampler(self.data.rows, self.mixing)

    @property
    def reported(self) -> tuple[str, ...]:
        counted = () if self.mixing.kind == "fixed" else ("n_clusters",)
        own = "total_log_likelihood", "concentration", *counted, "weight"
        return (*own, *self.data.rows.joint.reported)

    @property
    def settings(self) -> Mapping[str, Any]:
        return {
            "model": "mixture",
            "components": [self.mixing.kind, self.mixing.bound],
            "concentration": self.mixing.concentration.setting,
            "blanks, weights and labels": self.data.digest,
            "families": self.data.rows.joint.settings,
        }

    @property
    def omitted(self) -> tuple[str, ...]:
        return ("opens_cluster", "link") if self.mixing.kind == "dirichlet" else ()

    def complete(self, posterior: xr.Dataset, rng: np.random.Generator) -> Draws:
        return complete_links(self.data, self.mixing, posterior, rng)

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        """Another sampler's draws are relabelled first. Passing components are left out."""
        if "weight" not in posterior:
            return super().monitored(posterior).drop_dims(COMPONENT, errors="ignore")
        if SIZE not in posterior:
            posterior = relabelled(self.data.rows, self.mixing, posterior)
        quantities = super().monitored(posterior)
        if self.mixing.kind == "fixed":
            return quantities
        sizes = posterior.get(SIZE, posterior["weight"] * self.data.rows.counts.sum())
        lasting = (sizes >= 1).mean(["chain", "draw"]) >= _LASTING
        return quantities.isel({COMPONENT: lasting.to_numpy()})

    def evidence(
        self, model: pm.Model, posterior: xr.Dataset | None, rng: np.random.Generator
    ) -> Evidence:
        return mixture_evidence(self.data, self.mixing, model, posterior, rng)

    def units(self, posterior: xr.Dataset, unit: str | None) -> Units:
        return comparison.MixtureRows(self, unit)

    def likelihood(self) -> Likelihood:
        return comparison.MixtureLikelihood(self.data.rows, self.mixing)

    def co_clustering(self, posterior: xr.Dataset) -> pd.DataFrame:
        return comparison.co_clustering(self, posterior)

    def predict(
        self, model: pm.Model, post: xr.DataTree, new_data: pd.DataFrame, **options: Any
    ) -> pd.DataFrame:
        checked_specification(model, post, MixtureSpecification)
        posterior = post["posterior"].to_dataset()
        return prediction.predict_rows(self.data, self.mixing, posterior, new_data, **options)

    def imputations(
        self, model: pm.Model, post: xr.DataTree, count: int, rng: np.random.Generator
    ) -> Imputations:
        checked_specification(model, post, MixtureSpecification)
        posterior = post["posterior"].to_dataset()
        return prediction.imputations(self.data, self.mixing, posterior, count, rng)

    def pointwise_log_likelihood(
        self, post: xr.DataTree, expand: bool = False
    ) -> tuple[str, xr.DataArray]:
        posterior = post["posterior"].to_dataset()
        return OBSERVATION, prediction.pointwise(self.data.rows, self.mixing, posterior, expand)
