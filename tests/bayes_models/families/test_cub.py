"""CUB(p, q) regression against maximum likelihood on the formula of Bonnini et al. (2013)."""

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import bayes_models as bm
from tests.bayes_models.mixtures.cases import fit
from tests.monte_carlo import assert_same_mean


def ratings(rows=3000):
    rng = np.random.default_rng(0)
    age, woman = rng.normal(40, 10, rows), rng.random(rows) < 0.5
    pi, xi = special.expit(0.3 + 1.0 * woman), special.expit(0.5 - 0.04 * age)
    rating = np.where(rng.random(rows) < pi, 1 + rng.binomial(6, 1 - xi), rng.integers(1, 8, rows))
    return pd.DataFrame({"rating": rating, "age": age, "sex": np.where(woman, "w", "m")})


def regress(table):
    model = bm.mixture_model(table, bm.Cub("rating", feeling="age", uncertainty="sex"), 1)
    return fit(model).posterior.isel(component=0, rating=0)


def test_posterior_is_centred_on_the_maximum_likelihood_fit():
    table = ratings()

    def deviance(theta):
        pi = special.expit(theta[0] + theta[1] * (table["sex"] == "w"))
        xi = special.expit(theta[2] + theta[3] * table["age"])
        return -np.log(pi * stats.binom.pmf(table["rating"] - 1, 6, 1 - xi) + (1 - pi) / 7).sum()

    best = optimize.minimize(deviance, [0.3, 1.0, 0.5, -0.04]).x
    posterior = regress(table)
    draws = np.concatenate([posterior["pi_coef"], posterior["xi_coef"]], axis=-1)
    assert (np.abs(draws.mean(axis=(0, 1)) - best) < 0.25 * draws.std(axis=(0, 1))).all()


def test_units_and_coding_of_covariates_do_not_matter():
    table = ratings(150)
    other = table.assign(age=1e9 - table["age"], sex=table["sex"].replace("w", "f"))
    first, second = regress(table), regress(other)
    assert_same_mean(first["xi"], second["xi"])
    for name in ("pi_coef", "xi_coef"):
        assert_same_mean(first[name][..., 1], -second[name][..., 1])
