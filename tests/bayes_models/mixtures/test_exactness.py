"""The mixture sampler against enumeration, its declaration, calibration and PyMC's samplers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayes_models as bm
import inference
from bayes_models.mixtures.sampler.chain import Chain
from bayes_models.numerics.binomial import binomial
from inference.diagnostics.calibration import calibrate
from inference.sampling.contract import find_specification
from tests.bayes_models.mixtures.cases import TINY, TINY_FAMILIES, enumerate_posterior, fit, shapes
from tests.family_proofs import UNCOMPILED
from tests.monte_carlo import assert_mean, assert_same_mean

PRIORS = {
    "fixed": {"components": 3},
    "sparse": {"max_components": 5, "concentration": bm.priors.Gamma(2, 1)},
    "dirichlet": {"components": "dirichlet", "concentration": bm.priors.Gamma(2, 1)},
}
ROWS = {"plain": {}, "weights and labels": {"weights": "times", "labels": "group"}}
#: With no labels, the moves need no help from sweeps.
ALL_ROWS = ROWS | {"weights": {"weights": "times"}}


def tiny(prior, rows="plain", **options):
    return bm.mixture_model(TINY, TINY_FAMILIES, **PRIORS[prior] | ALL_ROWS[rows] | options)


def assert_sizes_match(model, sizes):
    """`sizes` is (chain, draw, component)."""
    found, probabilities, _ = enumerate_posterior(model)
    falling = -np.sort(-sizes, axis=-1)
    for shape, probability in shapes(found, probabilities).items():
        if probability > 0.003:
            assert_mean((falling[..., : len(shape)] == shape).all(axis=-1), probability)


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize(("moves", "strays"), [(0.0, 0), (6.0, 0), (0.0, 6)])
def test_sweeps_and_moves_match_enumeration(prior, rows, moves, strays):
    model, rng = tiny(prior, rows), np.random.default_rng(1)
    specification = find_specification(model)
    chain = Chain(specification.data.rows.pooled(), specification.mixing)
    if prior != "fixed":  # so that clusters often sit out a sweep
        chain.problem = chain.problem._replace(least_log_weight=np.log(0.08))
    chain.go_to_labels(
        np.maximum(chain.rows.known, 0) if "labels" in rows else np.zeros(6, int), rng
    )
    chain.find_strays(strays)
    chain.advance(rng, 100, moves)
    if moves and "labels" not in rows:  # all clusters sit out, since sweeps hide a wrong ratio
        chain.problem = chain.problem._replace(least_log_weight=0.0)
    record = chain.record(rng, 12_000, 1 if moves or strays else 3, moves)
    assert_sizes_match(model, record.slots[np.newaxis, :, :, 1])
    found, probabilities, means = enumerate_posterior(model)
    if prior != "fixed":
        assert_mean(record.scalars[np.newaxis, :, 0], probabilities @ means, 1e-3)
    if "labels" in rows:  # the first unit is of the first class
        size = (found == found[:, :1]).sum(axis=1)
        assert_mean(record.slots[np.newaxis, :, 0, 1], probabilities @ size)


@pytest.mark.calibration
@pytest.mark.parametrize("rows", ALL_ROWS)
@pytest.mark.parametrize("move", ["regroups", "revisits", "sparse", "dirichlet"])
def test_moves_tuned_in_warm_up_match_enumeration(move, rows, calibration_scale):
    """Clusters sit out all sweeps, or most, so that the moves do the work."""
    fixed = move not in PRIORS
    model, rng = tiny("fixed" if fixed else move, rows), np.random.default_rng(1)
    specification = find_specification(model)
    chain = Chain(specification.data.rows.pooled(), specification.mixing)
    known = chain.rows.known if "labels" in rows else np.zeros(len(chain.rows.joint), int)
    chain.go_to_labels(np.maximum(known, 0), rng)
    chain.problem = chain.problem._replace(learning=True, regroups=1.0 * fixed)
    chain.advance(rng, 500, 0.0 if fixed else 1.0)
    rates = {"regroups": 0.0, move: 1.0} if fixed else {"recalls": 32}
    least = np.log(0.25) if "labels" in rows else 0.0  # only a sweep gives a class its first row
    chain.problem = chain.problem._replace(learning=False, least_log_weight=least, **rates)
    record = chain.record(rng, 10_000 * calibration_scale, 8 if fixed else 4, 1 / 8)
    assert_sizes_match(model, record.slots[np.newaxis, :, :, 1])


def test_dirichlet_process_outgrows_its_first_slots(monkeypatch):
    monkeypatch.setattr("bayes_models.mixtures.sampler.chain._FIRST_SLOTS", 2)
    model = tiny("dirichlet", concentration=3.0)
    post = fit(model, 1500)
    assert_sizes_match(model, post.posterior["component_size"].to_numpy())
    np.testing.assert_allclose(post.posterior["weight"].sum("component"), 1)


@pytest.mark.parametrize("rows", ROWS)
def test_completed_links_have_the_enumerated_posterior(rows):
    model = tiny("dirichlet", rows)
    completed = inference.complete(model, fit(model, 500), draws=80).posterior
    found, probabilities, _ = enumerate_posterior(model)
    unit_rows = find_specification(model).data.unit_rows
    cluster = completed["cluster"].to_numpy()[..., np.argsort(unit_rows, kind="stable")]
    left, right = np.triu_indices(len(unit_rows), 1)
    expected = probabilities @ (found[:, left] == found[:, right])
    assert_mean(cluster[..., left] == cluster[..., right], expected, 1e-3)

    declared = pm.compile(
        model.free_RVs, model.deterministics, mode=UNCOMPILED, on_unused_input="ignore"
    )
    for draw in range(10):
        point = completed.isel(chain=0, draw=draw)
        values = declared(*(point[each.name].to_numpy() for each in model.free_RVs))
        for variable, value in zip(model.deterministics, values, strict=True):
            np.testing.assert_allclose(point[variable.name], value)


def declared_log_likelihood(model, point):
    observed = model["observation"]
    function = pm.compile(
        model.free_RVs,
        pm.logp(observed, model.rvs_to_values[observed], warn_rvs=False),
        mode=UNCOMPILED,
        on_unused_input="ignore",
    )
    return function(*(point[each.name].to_numpy() for each in model.free_RVs))


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("prior", ["fixed", "sparse"])
def test_likelihood_is_the_declared_one(prior, rows):
    model = tiny(prior, rows)
    post = bm.log_likelihood(model, fit(model, 1000), draws=3)
    point = post.posterior.isel(chain=1, draw=1)
    expected = declared_log_likelihood(model, point)
    found = post.log_likelihood["observation"][1, 1].reindex(row=range(6), fill_value=0)
    np.testing.assert_allclose(found, expected, atol=1e-10)
    if prior == "fixed":
        np.testing.assert_allclose(point["total_log_likelihood"], expected.sum())


def test_linked_likelihood_is_that_of_each_units_atom():
    model = tiny("dirichlet", "weights and labels")
    point = inference.complete(model, fit(model, 500), draws=1).posterior.isel(chain=0, draw=0)
    expected = np.zeros(len(TINY))
    for row, atom in zip(find_specification(model).data.unit_rows, point["cluster"], strict=True):
        count, word = TINY.loc[row, ["count", "word"]]
        if pd.notna(count):
            expected[row] += stats.poisson.logpmf(count, point["rate"][atom, 0])
        if pd.notna(word):
            expected[row] += np.log(point["probability"][atom].sel(level=f"word={word}"))
    np.testing.assert_allclose(declared_log_likelihood(model, point), expected)


def test_sparse_free_variables_have_their_prior_when_the_data_say_nothing():
    specification = find_specification(tiny("sparse"))
    rows = specification.data.rows
    data = replace(specification.data, rows=rows._replace(joint=rows.joint.blank()))
    sampler, rng = replace(specification, data=data).sampler(), np.random.default_rng(1)
    chain = sampler.start(rng, 0, 0)
    draws = sampler.finish({k: v[np.newaxis] for k, v in sampler.draw(chain, rng, 4000, 1).items()})
    each = draws["concentration"][..., np.newaxis] / 5
    assert_mean(draws["concentration"], 2.0)
    assert_mean(stats.expon.cdf(draws["weight_decay"]).mean(axis=-1), 0.5)
    assert_mean(stats.gamma.cdf(draws["weight_mass"], 1 + each).mean(axis=-1), 0.5)


@pytest.mark.calibration
@pytest.mark.parametrize("prior", PRIORS)
def test_calibration(prior, calibration_scale):
    """Gamma's proposals are inexact, so this also proves the correction for them."""
    table = pd.DataFrame({"amount": np.linspace(1, 9, 20), "word": ["a", "b"] * 10})
    families = [bm.Gamma("amount"), bm.Categorical("word")]
    template = find_specification(bm.mixture_model(table, families, **PRIORS[prior]))
    rows, bound = template.data.rows, template.mixing.bound
    gamma = replace(rows.joint.parts[0], shape_rate=np.array([0.05]))
    blank = replace(rows.joint, parts=(gamma, rows.joint.parts[1])).blank()

    def simulate(rng):
        while True:  # a choice by the data alone leaves calibration as it was
            alpha = 3.0 if prior == "fixed" else rng.gamma(2)
            weights = rng.dirichlet(np.full(bound or 2000, alpha / (bound or 2000)))
            labels = pd.factorize(rng.choice(len(weights), 20, p=weights))[0]
            variables = {
                "gamma_shape": rng.gamma(0.5, 20, (20, 1)),
                "gamma_mean": gamma.unit / rng.gamma(0.5, 2, (20, 1)),
                "probability": rng.dirichlet([1, 1], 20),
            }
            values = blank.fill(variables, labels, rng)
            if values[:, 0].min() > 1e-30:
                break
        data = replace(template.data, rows=rows._replace(joint=blank.with_values(values)))
        truth = {"n_clusters": labels.max() + 1, "largest": np.bincount(labels).max()}
        truth["shape"] = np.log(variables["gamma_shape"][labels]).sum()
        truth |= {} if prior == "fixed" else {"concentration": alpha}
        return replace(template, data=data), truth

    def quantities(_, draws):
        sizes = draws["component_size"]
        shape = (sizes * np.log(draws["gamma_shape"][..., 0])).sum(axis=-1)
        return draws | {"largest": sizes.max(axis=-1), "shape": shape}

    runs = 15 * calibration_scale
    result = calibrate(simulate, runs, random_seed=1, thin=1, tune=10, quantities=quantities)
    assert result.p_value > 0.001


@pytest.mark.calibration
def test_nuts_on_the_declaration_agrees(calibration_scale):
    if calibration_scale == 1:
        pytest.skip("compiling the gradient takes a minute; `make calibrate` runs this")
    rng = np.random.default_rng(0)
    group = rng.random(80) < 0.4
    table = pd.DataFrame(rng.normal(5.0 * group, 1, (2, 80)).T, columns=["a", "b"])
    table = table.assign(word=rng.random(80) < 0.2 + 0.6 * group).mask(rng.random((80, 3)) < 0.1)
    model = bm.mixture_model(table, [bm.Gaussian(["a", "b"]), bm.Categorical("word")], 2)
    theirs = pm.sample(1000, model=model, chains=2, cores=1, random_seed=1, progressbar=False)
    ours = fit(model, 2000)
    aligned = find_specification(model).monitored(theirs.posterior.to_dataset())
    for name in ("weight", "mean", "covariance", "probability"):
        assert_same_mean(aligned[name], ours.posterior[name])
    found = [bm.clusters(model, post).probabilities for post in (theirs, ours)]
    np.testing.assert_allclose(*found, atol=4.5 * 0.5 / np.sqrt(1000))


@pytest.mark.parametrize(("trials", "p"), [(3, 0.4), (70, 0.9), (400, 0.3), (1e6, 0.6), (9, 0.0)])
def test_binomial_draws(trials, p):
    rng = np.random.default_rng(0)
    draws = np.array([binomial(rng, trials, p) for _ in range(4000)])
    spread = stats.binom.cdf(draws, trials, p) - rng.random(4000) * stats.binom.pmf(
        draws, trials, p
    )
    assert stats.kstest(spread, "uniform").pvalue > 0.001
