import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_models as bm
import inference
from bayes_models.providers.card.fit import Fit
from bayes_models.providers.data import inverse_link
from inference.sampling.contract import find_specification


@pytest.fixture(scope="session")
def fitted():
    """Build and sample a model. With `draws` given, the run need not converge."""

    def fit(formula, table, draws=None, **options):
        model = bm.provider_model(formula, table, **{"provider": "site"} | options)
        with warnings.catch_warnings():
            if draws:
                warnings.simplefilter("ignore", inference.ConvergenceWarning)
            return model, inference.sample(model, draws=draws, random_seed=1, progressbar=False)

    return fit


@pytest.fixture(scope="session")
def medpar_fit(fitted, medpar):
    return fitted("died ~ age80 + C(type) + white + hmo", medpar, provider="provnum")


@pytest.fixture(scope="session")
def totals():
    """Hospitals of 500 patients with these true rates."""

    def table(rates, seed=0):
        deaths = np.random.default_rng(seed).binomial(500, rates)
        sites = [f"H{number:02}" for number in range(len(rates))]
        return pd.DataFrame({"site": sites, "deaths": deaths, "cases": 500})

    return table


@pytest.fixture(scope="session")
def simulated():
    """A Fit with no sampling: patients from the model, and draws scattered about the truth."""

    def make(family, rows, *, coef_sd=0.1, base=-1.5, outcome="adverse", distort=lambda x: 0):
        rng = np.random.default_rng(0)
        site = rng.integers(0, 20, rows)
        table = pd.DataFrame(
            {
                "site": site,
                "x": rng.normal(site / 10, 1),
                "z": rng.exponential(size=rows),
                "rare": rng.random(rows) < 0.02,
                "shift": rng.normal(0, 0.2, rows),
            }
        )
        covariates = table[["x", "z", "rare"]].to_numpy(float)
        coef, effects = np.array([0.7, -0.4, 1.0]), rng.normal(base, 0.4, 20)
        eta = effects[site] + (covariates - covariates.mean(axis=0)) @ coef + table["shift"]
        mean = inverse_link(family, (eta + distort(table["x"])).to_numpy())
        draw = {"binomial": lambda p: rng.binomial(1, p), "poisson": rng.poisson}
        table["y"] = draw.get(family, rng.normal)(mean)
        table = table.assign(site=table["site"].map("{:02}".format), rare=covariates[:, 2])
        model = bm.provider_model(
            "y ~ x + z + rare", table, provider="site", family=family, offset="shift"
        )
        data = find_specification(model).data
        posterior = xr.Dataset(
            {
                "provider_effect": (
                    ("chain", "draw", "provider"),
                    rng.normal(effects, 0.15, (2, 100, 20)),
                ),
                "coef": (
                    ("chain", "draw", "term"),
                    rng.normal(coef, coef_sd * np.array([1, 1, 7]), (2, 100, 3)),
                ),
                "noise_sd": (("chain", "draw"), np.ones((2, 100))),
            },
            coords={"provider": list(data.providers), "term": list(data.terms)},
        )
        return Fit.read(data, posterior, outcome)

    return make
