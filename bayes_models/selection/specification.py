"""What every selection model shares, whatever its prior on the coefficients."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.special import ndtr

from bayes_models.likelihood import by_row
from bayes_models.selection.averaging import CoefficientDraws, predict_outcome
from bayes_models.selection.comparison import SelectionRows
from bayes_models.selection.data import SelectionData
from bayes_models.selection.model_prior import ModelPrior
from inference.arrays import Bools, Floats
from inference.comparison.evidence.result import Evidence
from inference.comparison.predictive_loss import Replicates
from inference.sampling.contract import Specification
from inference.sampling.edits import find_edit
from inference.sampling.provenance import checked_specification

#: Convergence is judged on the terms that are in at least this share of some chain's draws.
MONITORED_SHARE = 0.02


class Enumeration(NamedTuple):
    """The exact posterior over models.

    `models` holds the indicators of the most probable ones, best first. `log_total` is the log of
    Σ prior weight × Bayes factor, and `log_evidence` the same with the prior normalised.
    `draws` makes independent draws of the coefficients, with their exact means.
    """

    inclusion: Floats
    models: Bools
    n_models: int
    log_total: float
    log_evidence: float
    draws: Callable[[], CoefficientDraws]


@dataclass(frozen=True, eq=False)
class SelectionSpecification(Specification):
    """A subclass adds `declare`, `sampler` and `prior_setting`, and gets all summaries and plots.

    Its posterior must hold ``included[term]``, ``model_size`` and, for a beta-binomial prior,
    ``inclusion_rate`` (all from `ModelPrior.declare`); ``coef[column]`` in the user's units, zero
    when excluded; ``intercept``, the linear predictor at the average row; and, for the Gaussian
    family, ``noise_sd``. Its sampler should record the sample statistic
    ``inclusion_probability[term]``: each term's conditional probability of being in, whose mean
    estimates the inclusion probability. Without it, the indicators are averaged.
    """

    data: SelectionData
    model_prior: ModelPrior

    @property
    @abstractmethod
    def prior_setting(self) -> Mapping[str, Any]:
        """The prior's name under "prior", and its parameters, as JSON values."""

    @property
    def settings(self) -> Mapping[str, Any]:
        shared = {"model": "selection", "family": self.data.family}
        return {**shared, **self.prior_setting, "model_prior": self.model_prior.setting}

    @property
    def reported(self) -> tuple[str, ...]:
        return ("model_size", "intercept", "noise_sd", "included", "coef")

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        """Leave out the terms that are hardly ever in: there may be thousands."""
        shares = posterior["included"].mean("draw").max("chain").to_numpy()
        seen = shares >= min(MONITORED_SHARE, shares.max())
        quantities = super().monitored(posterior)
        return quantities.isel(term=seen, column=seen[self.data.term_of_column])

    def log_bayes_factors(self, models: Bools) -> Floats | None:
        """Exact log Bayes factors of rows of indicators against the intercept alone, if known."""
        return None

    def enumerate(self, top: int, cores: int | None = None) -> Enumeration:
        """Sum over all models, keeping the `top` best, where Bayes factors are exact."""
        raise ValueError(
            f"Models cannot be enumerated under prior={self.prior_setting['prior']!r}. "
            "Sample them with post = inference.sample(model), and pass `post` too."
        )

    def evidence(
        self, model: pm.Model, posterior: xr.Dataset | None, rng: np.random.Generator
    ) -> Evidence:
        raise ValueError(
            f"The evidence under prior={self.prior_setting['prior']!r} is not known. "
            "bm.model_space(model, post) gives the probabilities of its submodels; compare it with "
            "other models by inference.predictive_loss or by cross-validation."
        )

    def units(self, posterior: xr.Dataset, unit: str | None) -> SelectionRows:
        return SelectionRows(self.data, unit)

    def pointwise_log_likelihood(self, post: xr.DataTree) -> tuple[str, xr.DataArray]:
        posterior = post["posterior"].to_dataset()
        density = partial(self.units(posterior, None).log_likelihood, posterior)
        return "outcome", by_row(posterior, len(self.data.outcome), density)

    def replicates(self, post: xr.DataTree) -> Iterator[Replicates]:
        """For ``inference.predictive_loss``."""
        data, draws = self.data, CoefficientDraws.from_posterior(post)
        chains, first = post["posterior"].sizes["chain"], 0
        for block in draws.linear_predictors(data.predictors * data.scales):
            observed, first = data.outcome[first : first + len(block)], first + len(block)
            eta = block.T.reshape(chains, -1, len(block))
            if draws.noise_sd is None:
                chance = ndtr(eta)
                yield Replicates(observed, chance, chance * (1 - chance))
            else:
                yield Replicates(observed, eta, draws.noise_sd.reshape(chains, -1, 1) ** 2)

    def enumerate_unedited(self, model: pm.Model, top: int, cores: int | None) -> Enumeration:
        """As `enumerate`, but refuse a model whose edits the enumeration would ignore."""
        if edit := find_edit(model, self):
            raise ValueError(
                f"The model was edited ({edit}), so it cannot be enumerated. "
                "Sample it with post = inference.sample(model), and pass `post` too."
            )
        return self.enumerate(top, cores)

    def notes(self, best: Bools) -> list[str]:
        """What a reader should know about the results, given the most probable model."""
        return self.data.notes

    def coefficient_draws(self, model: pm.Model, post: Any) -> CoefficientDraws:
        """The draws of a checked posterior or a ``ModelSpace``; with None, of the enumeration."""
        from bayes_models.selection.space import ModelSpace  # which imports this module

        if isinstance(post, ModelSpace):
            if post.specification is not self or (post.exact and find_edit(model, self)):
                raise ValueError("This result of bm.model_space comes from another model.")
            return post.draws
        if post is None:
            return self.enumerate_unedited(model, 1, None).draws()
        checked_specification(model, post, SelectionSpecification)
        return CoefficientDraws.from_posterior(post)

    def predict(
        self, model: pm.Model, post: Any, new_data: pd.DataFrame, **options: Any
    ) -> pd.DataFrame:
        """Model-averaged predictions for the Gaussian family. Other families override this."""
        rows = np.asarray(self.data.centred(new_data))
        return predict_outcome(self.coefficient_draws(model, post), rows, new_data.index, **options)
