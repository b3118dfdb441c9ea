"""A selection model's rows, for cross-validation of its model-averaged predictions."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayes_models import tables
from bayes_models.selection.data import SelectionData
from inference.arrays import Floats, Ints
from inference.comparison.units import Observed, Units, hash_cells


class SelectionRows(Units):
    def __init__(self, data: SelectionData, unit: str | None) -> None:
        tables.require_choice("unit", unit, [None, "row"])
        self._data, labels = data, pd.RangeIndex(len(data.outcome), name="row")
        self.observed = Observed("row", labels, np.ones(len(labels)), hash_cells([data.outcome]))

    def log_likelihood(self, posterior: xr.Dataset, entries: Ints) -> Floats:
        data, draws = self._data, posterior.sizes["chain"] * posterior.sizes["draw"]

        def flat(name: str) -> Floats:
            return posterior[name].transpose("chain", "draw", ...).to_numpy().reshape(draws, -1)

        eta = flat("intercept") + flat("coef") @ (data.predictors[entries] * data.scales).T
        if data.family == "probit":
            return special.log_ndtr((2 * data.outcome[entries] - 1) * eta)
        sd = flat("noise_sd")
        return -0.5 * ((data.outcome[entries] - eta) / sd) ** 2 - np.log(np.sqrt(2 * np.pi) * sd)
