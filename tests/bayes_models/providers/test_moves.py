"""Each intricate move on a case where it does the work, so that no other can hide its faults."""

import math

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayes_models as bm
from bayes_models.priors import Gamma, Normal, Uniform
from bayes_models.providers.sampler.effects import total_information, walk_effects
from bayes_models.providers.sampler.scatter_gather import scatter_or_gather
from bayes_models.providers.sampler.split_merge import split_or_merge
from inference.sampling.contract import find_specification
from tests.bayes_models.providers.cases import fit
from tests.monte_carlo import assert_mean


@numba.njit
def count_clusters(problem, state, rng, counts):
    for step in range(len(counts)):
        split_or_merge(problem, state, rng)
        total_information(state)
        walk_effects(state, rng)
        counts[step] = state.scalars[0].clusters


def test_splits_and_merges_alone_keep_the_prior_when_the_data_say_nothing():
    table = pd.DataFrame({"site": range(8), "y": 0, "years": 1e-9})
    priors = bm.ProviderPriors(Normal(0, 1), base_sd=1, concentration=1)
    model = bm.provider_model("y ~ 1", table, provider="site", exposure="years", priors=priors)
    sampler, rng = find_specification(model).sampler(), np.random.default_rng(0)
    chain = sampler.start(rng, 0, 0)
    sampler.tune(chain, rng, 20)
    counts = np.empty(2_000_000)
    count_clusters(sampler.problem, chain.state, rng, counts)
    assert_mean(counts.reshape(4, 500, -1).mean(axis=2), np.sum(1 / np.arange(1, 9)))


@numba.njit
def scatter_and_gather(problem, state, rng, out):
    for step in range(len(out)):
        scatter_or_gather(problem, state, rng)
        total_information(state)
        walk_effects(state, rng)
        now = state.scalars[0]
        out[step, 0], out[step, 1] = now.clusters == 1, now.concentration
        out[step, 2], out[step, 3] = now.base_sd, now.intercept


def test_scattering_and_gathering_alone_against_quadrature(calibration_scale):
    table = pd.DataFrame({"site": range(3), "y": [9, 19, 6], "n": [40, 50, 20]})
    priors = bm.ProviderPriors(Normal(0.5, 0.7), None, Uniform(0.1, 1.1), Gamma(3, 2))
    model = bm.provider_model("y ~ 1", table, provider="site", trials="n", priors=priors)
    z, z_weight = special.roots_hermitenorm(120)
    nodes, sigma_weight = special.roots_legendre(16)
    alpha, sigma, mu = np.ix_(np.linspace(0.01, 12, 400), 0.6 + nodes / 2, np.linspace(-4, 4, 61))
    chance = special.expit(mu[..., None] + sigma[..., None] * z)
    a, b, c = (stats.binom.pmf(y, n, chance) for y, n in zip(table["y"], table["n"], strict=True))

    def blocks(*likelihoods):
        return math.prod(alpha * (each @ z_weight) / z_weight.sum() for each in likelihoods)

    one = 2 * blocks(a * b * c)
    every = one + blocks(a, b * c) + blocks(b, a * c) + blocks(c, a * b) + blocks(a, b, c)
    prior = stats.gamma.pdf(alpha, 3, scale=1 / 2) / special.poch(alpha, 3)
    prior = prior * sigma_weight[:, None] * stats.norm.pdf(mu, 0.5, 0.7)
    exact = [np.sum(prior * f) for f in (one, every * alpha, every * sigma, every * mu)]

    sampler, rng = find_specification(model).sampler(), np.random.default_rng(0)
    chain = sampler.start(rng, 0, 0)
    sampler.tune(chain, rng, 20)
    draws = np.empty((1_000_000 * calibration_scale, 4))
    scatter_and_gather(sampler.problem, chain.state, rng, draws)
    assert_mean(draws.reshape(4, 250, -1, 4).mean(axis=2), exact / np.sum(prior * every))


def test_a_providers_covariate_against_the_closed_form():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(8), 30)
    beds = rng.normal(size=8)[site]
    y = rng.normal(0.5 * beds + rng.normal(0, 0.5, 8)[site])
    priors = bm.ProviderPriors(Normal(0, 1), Normal(0, 2), base_sd=0.5, noise_sd=1)
    table = pd.DataFrame({"site": site, "beds": beds, "y": y})
    model = bm.provider_model("y ~ beds", table, provider="site", effects="normal", priors=priors)
    x = beds - beds.mean()
    weighted = np.linalg.solve(np.eye(240) + 0.25 * (site[:, None] == site) + 1, x)
    variance = 1 / (weighted @ x + 0.25)
    error = fit(model, 3000).posterior["coef"][..., 0] - variance * weighted @ y
    assert_mean(error, 0)
    assert_mean(error**2, variance)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_overlapping_rare_groups_against_quadrature(family):
    table = pd.DataFrame(
        {
            "site": list("AAAABBBB"),
            "u": [0, 1, 0, 1] * 2,
            "v": [0, 0, 1, 1] * 2,
            "n": [30, 1, 1, 12] * 2,
            "y": [9, 0, 0, 1, 12, 0, 1, 1],
        }
    )
    priors = bm.ProviderPriors(Normal(-1, 0.4), Normal(0.5, 2), base_sd=0.5)
    size = {"trials" if family == "binomial" else "exposure": "n"}
    model = bm.provider_model(
        "y ~ u + v", table, provider="site", effects="normal", priors=priors, **size
    )
    mu, u, v = np.ix_(np.linspace(-3.5, 0.5, 25), *[np.linspace(-9, 7, 49)] * 2)
    z, z_weight = special.roots_hermitenorm(24)
    table[["u", "v"]] -= np.average(table[["u", "v"]], axis=0, weights=table["n"])
    density = stats.norm.pdf(mu, -1, 0.4) * stats.norm.pdf(u, 0.5, 2) * stats.norm.pdf(v, 0.5, 2)
    for _, site in table.groupby("site"):
        log_likelihood = 0.0
        for row in site.itertuples():
            eta = (mu + row.u * u + row.v * v)[..., None] + 0.5 * z
            cumulant = np.logaddexp(0, eta) if family == "binomial" else np.exp(eta)
            log_likelihood += row.y * eta - row.n * cumulant
        density = density * (np.exp(log_likelihood) @ z_weight)
    density /= density.sum()
    draws = fit(model, 5000).posterior
    assert_mean(draws["intercept"], (density * mu).sum())
    for power in (1, 2):
        assert_mean(draws["coef"][..., 0] ** power, (density * u**power).sum())
        assert_mean(draws["coef"].sum("term") ** power, (density * (u + v) ** power).sum())
