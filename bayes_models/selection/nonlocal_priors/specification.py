"""Selection with a non-local prior, as PyMC declares it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayes_models import tables
from bayes_models.selection.data import COLLINEAR
from bayes_models.selection.nonlocal_priors import densities
from bayes_models.selection.nonlocal_priors.basis import Basis
from bayes_models.selection.nonlocal_priors.distributions import EMOM, MOM
from bayes_models.selection.nonlocal_priors.grouped import GroupedMoment
from bayes_models.selection.nonlocal_priors.pilot import Pilot
from bayes_models.selection.nonlocal_priors.prediction import predict_classes
from bayes_models.selection.nonlocal_priors.sampler.chain import NonlocalSampler
from bayes_models.selection.specification import SelectionSpecification
from inference.arrays import Bools

_NOTABLE_INFLATION = 1.25


@dataclass(frozen=True, eq=False)
class NonlocalSpecification(SelectionSpecification):
    """`variance` is the kernel's, over the noise's: `tau`, unless the `pilot` fit widened it."""

    prior: str
    tau: float
    variance: float
    basis: Basis
    pilot: Pilot | None

    @property
    def widened(self) -> bool:
        return self.variance > self.tau

    @property
    def gap(self) -> float:
        """See `densities`. Other penalties have no scale of their own."""
        return self.tau / self.variance if self.prior == "emom" else 1.0

    @property
    def noise_scale(self) -> float:
        return self.pilot.noise_scale if self.pilot else densities.NOISE_SCALE

    @property
    def dispersion_scale(self) -> float:
        """The scale of τ's inverse gamma prior; 0 if τ is fixed."""
        return self.tau * (densities.DISPERSION_SHAPE + 1) if self.prior == "t-mom" else 0.0

    @property
    def prior_setting(self) -> Mapping[str, Any]:
        return {"prior": self.prior, "tau": self.tau, "variance": self.variance}

    @property
    def reported(self) -> tuple[str, ...]:
        return (*super().reported, "tau")

    def notes(self, best: Bools) -> list[str]:
        notes = super().notes(best)
        if redundant := self.basis.redundant:
            notes.append(
                f"No model holds {tables.listing(map(repr, redundant))}: with its parents, such a "
                "term has collinear columns (an empty cell?) or more than the rows allow."
            )
        if self.widened:
            notes.append(
                "The effects are large against the noise, so the variance of the prior's normal "
                f"kernel was raised from {self.tau:.3g} to {self.variance:g} times the noise's."
            )
        if self.data.family == "gaussian" and not self.dispersion_scale:
            inflation = self._noise_inflation(best)
            if inflation > _NOTABLE_INFLATION:
                notes.append(
                    "The effects are larger than the prior expects, which inflates noise_sd by "
                    f'about {inflation - 1:.0%}. Use prior="t-mom" or a larger tau.'
                )
        return notes

    def _noise_inflation(self, included: Bools) -> float:
        """The prior's scale is the noise's, so θ′θ / τ adds to the residual sum of squares."""
        data = self.data
        active, freedom = included[data.term_of_column], len(data.outcome) - 1
        columns, outcome = self.basis.columns(data.predictors)[:, active], data.standard_outcome
        ridge = np.diag(~data.forced[data.term_of_column][active] / self.variance)
        gram, linear = columns.T @ columns, columns.T @ outcome
        plain, penalised = (
            outcome @ outcome + 2 * self.noise_scale - linear @ np.linalg.lstsq(each, linear)[0]
            for each in (gram, gram + ridge)
        )
        moments = 2 * (included & ~data.forced).sum() * (self.prior == "mom")
        return float(np.sqrt(penalised / (freedom + moments) * (freedom - active.sum()) / plain))

    def sampler(self) -> NonlocalSampler:
        return NonlocalSampler(self)

    def declare(self) -> pm.Model:
        data, basis = self.data, self.basis
        with pm.Model(coords=data.coords, model=None) as model:
            model.add_coord("row", length=len(data.outcome))
            predictors = pm.Data("predictors", data.predictors, dims=("row", "column"))
            active = self.model_prior.declare()[data.term_of_column]
            if basis.may_be_deficient:
                pm.Potential("full_rank", _log_full_rank(predictors, active))
            variance = self.variance
            if self.dispersion_scale:
                variance = pm.InverseGamma("tau", densities.DISPERSION_SHAPE, self.dispersion_scale)
            if data.family == "gaussian":
                noise = pm.InverseGamma(
                    "standard_noise_variance", densities.NOISE_SHAPE, self.noise_scale
                )
                variance = variance * noise
            standard = active * self._coefficients(model, variance**0.5)
            if len(basis.mixed):
                standard = standard[basis.mixed].set(pt.dot(basis.mixing, standard[basis.mixed]))
            pm.Deterministic("coef", standard * (data.outcome_scale / data.scales), dims="column")
            level = pm.Normal("standard_intercept", sigma=densities.FIXED_SD)
            intercept = pm.Deterministic(
                "intercept", data.outcome_centre + data.outcome_scale * level
            )
            eta = intercept + data.outcome_scale * pt.dot(predictors, standard)
            if data.family == "gaussian":
                sd = pm.Deterministic("noise_sd", data.outcome_scale * pt.sqrt(noise))
                pm.Normal("outcome", eta, sd, observed=data.outcome, dims="row")
            else:
                # As log odds, which stay exact where Φ itself rounds to 0 or 1.
                normal = pm.Normal.dist()
                odds = pm.logcdf(normal, eta) - pm.logcdf(normal, -eta)
                events = data.outcome.astype(np.int64)
                pm.Bernoulli("outcome", logit_p=odds, observed=events, dims="row")
        return model

    def _coefficients(self, model: pm.Model, sd: Any) -> Any:
        """Of the basis, as they would be if every term were in."""
        data, kind = self.data, densities.KINDS[self.prior]
        forced, names = data.forced[data.term_of_column], np.array(data.columns, object)
        model.add_coord("candidate", tuple(names[~forced]))
        terms, term_of = np.unique(data.term_of_column[~forced], return_inverse=True)
        if kind == densities.NORMAL:
            candidates = pm.Normal("standard_coef", dims="candidate")
        elif len(terms) < len(term_of) or self.gap < 1:
            candidates = GroupedMoment("standard_coef", term_of, kind, self.gap, dims="candidate")
        else:
            distribution = MOM if kind == densities.MOMENT else EMOM
            candidates = distribution("standard_coef", tau=1.0, dims="candidate")
        if not forced.any():
            return sd * candidates
        model.add_coord("forced_column", tuple(names[forced]))
        fixed = pm.Normal("forced_coef", sigma=densities.FIXED_SD, dims="forced_column")
        position = np.argsort(np.argsort(forced, kind="stable"))
        return pt.concatenate([sd * candidates, fixed])[position]

    def predict(
        self, model: pm.Model, post: Any, new_data: pd.DataFrame, **options: Any
    ) -> pd.DataFrame:
        if self.data.family == "gaussian":
            return super().predict(model, post, new_data, **options)
        return predict_classes(self.data, self.coefficient_draws(model, post), new_data, **options)


def _log_full_rank(predictors: Any, active: Any) -> Any:
    """0 if the intercept and active columns have full rank with a row to spare, or else −inf."""
    rows = predictors.shape[0]
    chosen = pt.concatenate([pt.ones((rows, 1)), predictors[:, pt.flatnonzero(active)]], axis=1)
    least = pt.linalg.svd(chosen, full_matrices=False, compute_uv=False).min()
    return pt.switch((least**2 > COLLINEAR * (rows - 1)) & (chosen.shape[1] < rows), 0.0, -np.inf)
