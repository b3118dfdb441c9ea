"""The provider model as PyMC declares it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from bayes_models.providers.comparison import pointwise, provider_units, replicates
from bayes_models.providers.data import ProviderData
from bayes_models.providers.evidence import provider_evidence
from bayes_models.providers.prediction import predict_rows
from bayes_models.providers.priors import ResolvedPriors
from bayes_models.providers.sampler.chain import ProviderSampler
from inference.comparison.evidence.result import Evidence
from inference.comparison.predictive_loss import Replicates
from inference.comparison.units import Units
from inference.sampling.contract import Specification, frozen
from inference.sampling.provenance import checked_specification

type Effects = Literal["dirichlet", "normal"]


@dataclass(frozen=True, eq=False)
class ProviderSpecification(Specification):
    data: ProviderData
    priors: ResolvedPriors

    @property
    def effects(self) -> Effects:
        return "normal" if self.priors.concentration is None else "dirichlet"

    @property
    def reported(self) -> tuple[str, ...]:
        scalars = ("intercept", "base_sd", "noise_sd", "concentration", "n_clusters")
        return (*scalars, "coef", "provider_effect")

    @property
    def settings(self) -> Mapping[str, Any]:
        return {
            "model": "provider",
            "family": self.data.family,
            "effects": self.effects,
            "priors": self.priors.setting,
        }

    def sampler(self) -> ProviderSampler:
        return ProviderSampler(self.data, self.priors)

    def declare(self) -> pm.Model:
        data, priors = self.data, self.priors
        coords = {"provider": data.providers} | ({"term": data.terms} if data.terms else {})
        with pm.Model(coords=coords, model=None) as model:
            model.add_coord("row", length=len(data.outcome))
            intercept = priors.intercept.declare("intercept")
            base_sd = priors.base_sd.declare("base_sd")
            if priors.concentration is None:
                deviation = pm.Normal("deviation", dims="provider")
            else:
                concentration = priors.concentration.declare("concentration")
                deviation = _dirichlet_process(concentration, len(data.providers))
            effect = pm.Deterministic(
                "provider_effect", intercept + base_sd * deviation, dims="provider"
            )
            eta = effect[pm.Data("provider_index", data.provider_index, dims="row")]
            if data.terms:
                standard = pm.Normal("standard_coef", dims="term")
                coef = priors.coef_mean + pt.dot(priors.coef_factor, standard)
                covariates = pm.Data("covariates", data.covariates, dims=("row", "term"))
                eta += pt.dot(covariates, pm.Deterministic("coef", coef, dims="term"))
            self._observe(eta + pm.Data("offset", data.offset, dims="row"))
        return model

    def _observe(self, eta: Any) -> None:
        data, noise = self.data, self.priors.noise_sd
        if noise is not None:
            pm.Normal("outcome", eta, noise.declare("noise_sd"), observed=data.outcome, dims="row")
            return
        events = data.outcome.astype(np.int64)
        if data.family == "poisson":
            exposure = pm.Data("exposure", data.size, dims="row")
            pm.Poisson("outcome", exposure * pt.exp(eta), observed=events, dims="row")
        else:
            trials = pm.Data("trials", data.size.astype(np.int64), dims="row")
            pm.Binomial("outcome", trials, logit_p=eta, observed=events, dims="row")

    def evidence(
        self, model: pm.Model, posterior: xr.Dataset | None, rng: np.random.Generator
    ) -> Evidence:
        return provider_evidence(self.data, model, posterior, rng)

    def units(self, posterior: xr.Dataset, unit: str | None) -> Units:
        return provider_units(self, posterior, unit)

    def pointwise_log_likelihood(self, post: xr.DataTree) -> tuple[str, xr.DataArray]:
        return "outcome", pointwise(self, post["posterior"].to_dataset())

    def replicates(self, post: xr.DataTree) -> Iterator[Replicates]:
        return replicates(self, post["posterior"].to_dataset())

    def observing(self, values: Mapping[str, np.ndarray]) -> Self:
        outcome = frozen(np.array(values["outcome"], float))
        return replace(self, data=replace(self.data, outcome=outcome))

    def predict(
        self, model: pm.Model, post: xr.DataTree, new_data: pd.DataFrame, **options: Any
    ) -> pd.DataFrame:
        checked_specification(model, post, ProviderSpecification)
        return predict_rows(self.data, model, post, new_data, **options)

    def require_finite_linex(self, a: float) -> None:
        """Refuse a LINEX loss whose risk the prior on σ can make infinite.

        A provider whose outcomes are all alike bounds its effect on one side only. On the other,
        the risk grows like the prior mean of exp(a²σ²/2).
        """
        density = self.priors.base_sd.density
        if np.isinf(density.upper) and a * a >= density.precision:
            raise ValueError(
                f"LINEX risk with a = {a:g} can be infinite under the prior "
                f"{self.priors.base_sd!r} on base_sd. Give base_sd a bounded prior, such as "
                "Uniform(0, 2), or use another loss."
            )


def _dirichlet_process(concentration: Any, units: int) -> Any:
    """Standard normal values, tied as draws from an exact Dirichlet process are.

    Unit j opens a cluster with probability α / (α + j), and otherwise joins the cluster of one of
    the j earlier units. It takes the atom of the unit that opened its cluster.
    """
    position = np.arange(units)
    last_earlier = np.maximum(position - 1, 0)
    opens = pm.Bernoulli(
        "opens_cluster", concentration / (concentration + position), dims="provider"
    )
    link = pm.DiscreteUniform("link", 0, last_earlier, dims="provider")
    atom = pm.Normal("atom", dims="provider")
    # PyMC's Metropolis step proposes links out of range, which must not be used as indices.
    root = pt.switch(opens, position, pt.clip(link, 0, last_earlier))
    for _ in range((units - 1).bit_length()):
        root = root[root]
    pm.Deterministic("n_clusters", opens.sum())
    return atom[pm.Deterministic("cluster", root, dims="provider")]
