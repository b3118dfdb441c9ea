"""Enumeration against least squares on each model in turn."""

import math
import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

import bayes_models as bm
from bayes_models.selection.linear import branches
from tests.bayes_models.selection.cases import MIXED, PRIORS, brute_force, mixed, numeric


def assert_exact(formula, table, prior="g", log_prior=None, forced=(), **options):
    cap = options.get("max_size", math.inf)
    models, coef = brute_force(formula, table, prior, log_prior, forced, cap)
    space = bm.model_space(bm.selection_model(formula, table, prior=prior, **options), top=25)
    assert space.n_models == len(models)
    inclusion = models.explode("terms").groupby("terms")["probability"].sum()
    inclusion = inclusion.reindex(space.inclusion.index, fill_value=0)
    np.testing.assert_allclose(space.inclusion, inclusion, atol=1e-8)
    np.testing.assert_allclose(space.coefficients["mean"], coef, atol=1e-8)
    np.testing.assert_allclose(space.top["probability"], models["probability"][:25], atol=1e-8)
    factors = dict(zip(models["terms"], models["log_bayes_factor"], strict=True))
    expected = [factors[terms] for terms in space.top["terms"]]
    np.testing.assert_allclose(space.top["log_bayes_factor"], expected, atol=1e-8)
    log_prior = special.log_softmax(models["log_prior"])
    log_evidence = special.logsumexp(log_prior + models["log_bayes_factor"].to_numpy())
    assert space.log_evidence == pytest.approx(log_evidence)


@pytest.mark.parametrize("prior", PRIORS)
def test_factors_and_interactions_under_each_prior(prior):
    assert_exact(MIXED, mixed(), prior)


@pytest.mark.parametrize(
    ("options", "log_prior"),
    [
        ({"model_prior": "uniform"}, lambda k, p: 0.0),
        ({"model_prior": "bernoulli", "inclusion": 0.2}, lambda k, p: k * math.log(0.25)),
        ({"model_prior": "bernoulli", "expected_size": 2}, lambda k, p: k * math.log(0.5)),
        ({"inclusion": (2, 5)}, lambda k, p: special.betaln(2 + k, 5 + p - k)),
        ({"expected_size": 2}, lambda k, p: special.betaln(1 + k, 2 + p - k)),
    ],
)
def test_priors_over_models(options, log_prior):
    assert_exact("y ~ .", numeric(30, 6), log_prior=log_prior, **options)


@pytest.mark.parametrize("max_size", [1, 2, 3, 4, 6])
def test_a_cap_on_size(max_size):
    assert_exact(MIXED, mixed(), max_size=max_size)
    assert_exact("y ~ .", numeric(30, 12), max_size=max_size)


def test_a_forced_interaction_brings_its_parents():
    assert_exact(MIXED, mixed(), forced=["f", "x1", "f:x1"], include="x1:f", max_size=6)


def test_more_columns_than_rows():
    assert_exact("y ~ .", numeric(8, 12))


def test_a_column_that_is_the_sum_of_others():
    assert_exact("y ~ .", numeric(30, 11).eval("total = x0 + x10"))


def test_effects_so_strong_that_weights_are_rescaled():
    effects = [0.1, *[0] * 9, 3, 3]
    assert_exact("y ~ .", numeric(400, 12, effects=effects[::-1]))


@pytest.mark.parametrize("most", [5, 40])
def test_cutting_the_space_into_branches_changes_nothing(monkeypatch, most):
    monkeypatch.setattr(branches, "BRANCH_MODELS", most)
    assert_exact(MIXED, mixed())
    assert_exact("y ~ .", numeric(30, 9), forced=["x4"], include="x4", max_size=6)
    model = bm.selection_model(MIXED, mixed())
    one, three = (bm.model_space(model, cores=cores) for cores in (1, 3))
    assert one.top.equals(three.top)
    assert one.coefficients.equals(three.coefficients)
    # Models are picked at stratified quantiles, so their shares err less than independent draws'.
    shares, inclusion = (one.draws.coef != 0).mean(axis=0), one.coefficients["inclusion"]
    assert (abs(shares - inclusion) < 4.5 * np.sqrt(inclusion * (1 - inclusion) / 10_000)).all()


def test_intervals_of_one_model_are_those_of_students_t():
    table = numeric(12, 3)
    model = bm.selection_model("y ~ .", table, prior="schwarz", include=["x0", "x1", "x2"])
    x = np.column_stack([np.ones(12), table.drop(columns="y")])
    coef, (rss,), *_ = np.linalg.lstsq(x, table["y"])
    covariance = rss / 8 * np.linalg.inv(x.T @ x)
    leverage = np.einsum("ij,jk,ik->i", x, covariance, x)
    space = bm.model_space(model, prob=0.9)
    predicted = bm.predict(model, space, table, prob=0.9)
    for bounds, centre, variance, draws in [
        (space.coefficients[["lower", "upper"]], coef[1:], np.diag(covariance)[1:], 10_000),
        (predicted[["lower", "upper"]], x @ coef, leverage, 10_000),
        (predicted.filter(like="predictive"), x @ coef, leverage + rss / 8, 2000),
    ]:
        levels = stats.t.cdf((bounds.to_numpy().T - centre) / np.sqrt(variance), 8).T
        assert np.abs(levels - [0.05, 0.95]).max() < 4.5 * math.sqrt(0.05 * 0.95 / draws)
    np.testing.assert_allclose(predicted["mean"], x @ coef)


def test_memory_does_not_grow_with_the_number_of_models():
    peaks = []
    for columns in (12, 12, 24):  # the first run loads the kernels
        model = bm.selection_model("y ~ .", numeric(50, columns), prior="g")
        if peaks:
            tracemalloc.start()
        assert bm.model_space(model, cores=1).n_models == 2**columns
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]


def test_too_many_models_are_refused_with_advice():
    with pytest.raises(ValueError, match=r"too many models.*inference\.sample"):
        bm.model_space(bm.selection_model("y ~ .", numeric(50, 33)))
