"""Average predictions and co-clustering over models."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import special

from inference.arrays import Floats
from inference.decisions.partitions import MOST_CO_CLUSTERED_UNITS
from inference.sampling.contract import find_specification

type Fits = Sequence[tuple[pm.Model, xr.DataTree]]


@runtime_checkable
class Predicts(Protocol):
    def predict(
        self, model: pm.Model, post: Any, new_data: pd.DataFrame, **options: Any
    ) -> Any: ...


@runtime_checkable
class AveragesPredictions(Protocol):
    """For predictions whose averages are not those of the columns ``mean`` and ``log_density``."""

    def average_predictions(self, tables: list[pd.DataFrame], weights: Floats) -> pd.DataFrame: ...


@runtime_checkable
class CoClusters(Protocol):
    def co_clustering(self, posterior: xr.Dataset) -> pd.DataFrame:
        """The probability that each pair shares a cluster. See `require_pairs`."""


def require_pairs(units: int) -> None:
    if units > MOST_CO_CLUSTERED_UNITS:
        raise ValueError(
            f"A co-clustering matrix is limited to {MOST_CO_CLUSTERED_UNITS:,} rows, not {units:,}."
        )


def average_predictions(
    fits: Fits, weights: Floats, new_data: pd.DataFrame, options: dict[str, Any]
) -> pd.DataFrame:
    """Intervals, and probabilities of components, have no average and are left out."""
    specifications = _specifications(fits, Predicts, "predictions of new rows")
    tables = [
        specification.predict(model, post, new_data, **options)
        for specification, (model, post) in zip(specifications, fits, strict=True)
    ]
    if all(isinstance(each, AveragesPredictions) for each in specifications):
        return specifications[0].average_predictions(tables, weights)
    averages = {}
    if all("mean" in table for table in tables):
        averages["mean"] = weights @ np.array([table["mean"] for table in tables])
    if all("log_density" in table for table in tables):
        logs = np.array([table["log_density"] for table in tables])
        averages["log_density"] = special.logsumexp(logs, axis=0, b=weights[:, np.newaxis])
        with np.errstate(over="ignore"):
            averages["density"] = np.exp(averages["log_density"])
    if not averages:
        raise ValueError("These models predict different things. Use `average` with a function.")
    return pd.DataFrame(averages, new_data.index)


def average_co_clustering(fits: Fits, weights: Floats) -> pd.DataFrame:
    total: Any = 0.0
    specifications = _specifications(fits, CoClusters, "clusters")
    for specification, (_, post), weight in zip(specifications, fits, weights, strict=True):
        together = specification.co_clustering(post["posterior"].to_dataset())
        total += weight * together.to_numpy()
    return pd.DataFrame(total.clip(max=1), together.index, together.columns, copy=False)


def _specifications(fits: Fits, protocol: type, what: str) -> list[Any]:
    specifications = [find_specification(model) for model, _ in fits]
    if not all(isinstance(each, protocol) for each in specifications):
        raise ValueError(f"Not all these models have {what}. Use `average` with a function.")
    return specifications
