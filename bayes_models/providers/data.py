"""The checked arrays behind a provider model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_models.formulas import Design
from inference.arrays import Floats, Ints

type Family = Literal["binomial", "poisson", "gaussian"]


@dataclass(frozen=True)
class Columns:
    """The columns of the user's table that play a part outside the formula."""

    provider: str
    trials: str | None = None
    expected: str | None = None
    exposure: str | None = None
    offset: str | None = None


@dataclass(frozen=True, eq=False)
class ProviderData:
    """Rows in the user's order. Row i has the mean ``size[i] * inverse_link(eta[i])``, where

    ``eta = provider_effect[provider_index] + covariates @ coef + offset``.

    Attributes
    ----------
    outcome
        Events, counts or measurements.
    size
        Trials (binomial), exposure or expected count (Poisson), or 1.
    offset
        The user's offset plus, for events out of trials, the logit of expected / trials.
    covariates
        Rows × terms, in the user's units, less `centres`: their means weighted by `size`.
    providers
        Identifiers as text, sorted.
    dropped_rows, dropped_providers
        What ``missing="drop"`` removed: the number of rows by provider identifier ("" where that
        was the missing cell), and the providers left with no row.
    """

    family: Family
    formula: str
    outcome_name: str
    columns: Columns
    design: Design
    outcome: Floats
    size: Floats
    offset: Floats
    covariates: Floats
    centres: Floats
    providers: tuple[str, ...]
    provider_index: Ints
    dropped_rows: pd.Series
    dropped_providers: tuple[str, ...]

    @property
    def terms(self) -> tuple[str, ...]:
        return self.design.columns

    def by_provider(self, values: Floats) -> Floats:
        """Sum a value of each row within providers."""
        return np.bincount(self.provider_index, values, len(self.providers)).astype(float)


def inverse_link(family: Family, eta: Floats) -> Floats:
    """The mean outcome for one trial or unit of exposure."""
    if family == "binomial":
        return np.asarray(expit(eta))
    return np.exp(eta) if family == "poisson" else eta
