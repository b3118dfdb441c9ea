"""Each model's own route to its evidence, against enumeration, closed forms and simulation."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayes_models as bm
import inference
from bayes_models.families.elliptical.evidence import Loadings, Orientations
from bayes_models.providers.evidence import MarginalLikelihood
from bayes_models.selection import evidence as selection
from inference.comparison.evidence import batches, bridge
from inference.comparison.evidence.integral import integrate
from inference.sampling.contract import find_specification
from tests.inference.comparison.evidence.cases import assert_coverage, assert_evidence, tree
from tests.poisson_paths import TinyMixture, markov_log_evidence

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
FAR, NEAR = [0, 1, 0, 30, 34, 95, 90], [2, 3, 3, 4, 6, 7, 4]


@pytest.fixture(autouse=True)
def nothing_is_compiled(monkeypatch):
    monkeypatch.setattr(batches, "_SLOW_SECONDS", np.inf)
    monkeypatch.delattr(batches.Batched, "_compiled")


def sample(model, seed=1, draws=1000):
    return inference.sample(model, draws, random_seed=seed, progressbar=False, cores=1)


def evidence(model, seed=1, draws=1000):
    return inference.evidence(model, sample(model, seed, draws), random_seed=seed)


def gamma_prior(rows):
    return rows.joint.parts[0].prior_shape[0], rows.joint.parts[0].prior_rate[0]


def tiny_mixture(table, components, counts, known=(), **options):
    model = bm.mixture_model(table, [bm.Poisson("n")], components, **options)
    specification = find_specification(model)
    weight = specification.mixing.concentration.density.typical / components
    prior = gamma_prior(specification.data.rows)
    return model, TinyMixture(counts, components, *prior, weight, known).log_evidence


def tiny_markov(counts, states):
    model = bm.hidden_markov_model(pd.DataFrame({"n": counts}), [bm.Poisson("n")], states, sticky=2)
    specification = find_specification(model)
    prior = gamma_prior(specification.series.rows)
    return model, markov_log_evidence(counts, *prior, specification.prior)


@pytest.mark.parametrize(("counts", "components"), [(NEAR, 1), (FAR, 3), (NEAR, 4)])
def test_mixture_by_enumeration(counts, components):
    model, truth = tiny_mixture(pd.DataFrame({"n": counts}), components, counts)
    assert_evidence(evidence(model), truth)


def test_known_classes_keep_their_labels_and_weights_repeat_rows():
    table = pd.DataFrame(
        {"n": [0, 1, 30, 95, None], "kind": ["a", *[None] * 4], "times": [1, 2, 3, 1, 2]}
    )
    counts = [0, 1, 1, 30, 30, 30, 95]
    model, truth = tiny_mixture(table, 3, counts, [(0, 0)], labels="kind", weights="times")
    found = evidence(model)
    assert_evidence(found, truth)
    assert found.notes == ("Counts all 2! orders of the components.",)


@pytest.mark.parametrize(("counts", "states"), [(NEAR, 1), (NEAR, 2), (FAR, 3)])
def test_hidden_markov_model_by_enumeration(counts, states):
    model, truth = tiny_markov(counts, states)
    assert_evidence(evidence(model), truth)


def test_a_costly_model_uses_fewer_draws_unless_they_are_asked_for(monkeypatch):
    monkeypatch.setattr(bridge, "_SECONDS", 0.0)
    model, truth = tiny_mixture(pd.DataFrame({"n": FAR}), 3, FAR)
    post = sample(model)
    few, every = inference.evidence(model, post), inference.evidence(model, post, draws=1000)
    assert_evidence(few, truth, 0.1)
    assert every.error < few.error
    assert ("Pass `draws=`" in repr(few), "Pass `draws=`" in repr(every)) == (True, False)


@pytest.mark.calibration
@pytest.mark.parametrize("kind", ["mixture", "markov", "costly markov"])
def test_errors_cover_with_the_fast_samplers(kind, calibration_scale, monkeypatch):
    if kind == "costly markov":
        monkeypatch.setattr(bridge, "_SECONDS", 0.0)
    table = pd.DataFrame({"n": NEAR})
    model, truth = tiny_mixture(table, 3, NEAR) if kind == "mixture" else tiny_markov(FAR, 2)
    seeds = range(100 if calibration_scale > 1 else 2)
    assert_coverage([evidence(model, seed, 500) for seed in seeds], truth)


@pytest.mark.parametrize(
    ("chart", "shape"), [(Orientations, (2, 3, 3)), (Orientations, (2, 2)), (Loadings, (2, 3, 4))]
)
def test_charts_keep_the_prior_mass(chart, shape):
    with pm.Model() as model:
        pm.Normal("basis", shape=shape)
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(4, 500, *shape))
    draws = np.linalg.qr(draws)[0] if chart is Orientations else draws
    posterior = tree(basis=draws)["posterior"].to_dataset()
    assert_evidence(integrate(model, posterior, rng, charts={"basis": chart}), 0.0)


FAMILIES = {
    "VVE": lambda: [bm.Gaussian(list("abc"), "VVE")],
    "VE": lambda: [bm.Gaussian(list("ab"), "VE")],
    "VVV": lambda: [bm.Gaussian(list("ab"), "VVV")],
    "factors": lambda: [bm.StudentT(list("abc"), bm.FactorAnalytic(2))],
    "angles and levels": lambda: [bm.VonMises(list("ab")), bm.Categorical("level")],
    "discriminative": lambda: [bm.LatentGaussian(list("abc"), discriminative=2)],
}


@pytest.mark.calibration
@pytest.mark.parametrize("name", FAMILIES)
def test_blank_rows_have_an_evidence_of_one(name, calibration_scale):
    """So it is only if each prior is normalised, and each sign, order and rotation counted once."""
    if calibration_scale == 1:
        pytest.skip("compiles every family")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), columns=list("abc"))
    model = bm.mixture_model(table.assign(level=list("xyz") * 4), FAMILIES[name](), 2)
    specification = find_specification(model)
    rows = specification.data.rows
    data = replace(specification.data, rows=rows._replace(joint=rows.joint.blank()))
    model = replace(specification, data=data).model()
    post = sample(model, draws=5000)
    if "orientation" in post["posterior"]:  # the sampler turns only axes that some cell informs
        axes = post["posterior"]["orientation"]
        axes[:] = np.random.default_rng(0).normal(size=axes.shape)
    found = inference.evidence(model, post)
    print(name, found)
    assert_evidence(found, 0.0, 0.15)


def prior_likelihoods(model, cells, own_volumes, rng, count=400_000):
    """Of two components with one shape and their own axes, at draws of the prior.

    Labels are summed and means integrated out. Drawn means would seldom lie close enough to a row
    to show the mass at tiny variances.
    """
    specification, (rows, d) = find_specification(model), cells.shape
    priors = specification.data.rows.joint.parts[0].priors
    weight = rng.dirichlet([specification.mixing.concentration.density.typical / 2] * 2, count)
    mean_variance = priors.variances / rng.exponential(size=(count, 2, 1))
    typical = np.exp(rng.uniform(*np.log(priors.bounds), (count, 1, d)))
    variance = 3 * typical / rng.chisquare(3, (count, 1, d))
    if own_volumes:
        variance = 3 * variance / rng.chisquare(3, (count, 2, 1))
    axes = np.linalg.qr(rng.normal(size=(count, 2, d, d)))[0]
    scatter = (axes * variance[:, :, None]) @ axes.mT

    def joint(members):
        """The chance that these rows all fall in each component, times their density there."""
        own, size = priors.standardise(cells)[list(members)], sum(members)
        if size == 0:
            return np.ones((count, 2))
        centre = own.mean(axis=0)
        between = scatter / size + mean_variance[..., None] * np.eye(d)
        logs = np.linalg.slogdet(between)[1] + np.linalg.solve(between, centre) @ centre
        logs += (np.square((own - centre) @ axes).sum(axis=2) / variance).sum(axis=2)
        logs += (size - 1) * np.log(variance).sum(axis=2) + d * np.log(size * (2 * np.pi) ** size)
        return weight**size * np.exp(-logs / 2)

    # The same place from the other end holds the other rows.
    parts = [joint(members) for members in itertools.product([False, True], repeat=rows)]
    total = sum(one[:, 0] * other[:, 1] for one, other in zip(parts, parts[::-1], strict=True))
    return total / priors.scale.prod() ** rows


@pytest.mark.calibration
@pytest.mark.parametrize(("covariance", "columns"), [("EEV", 2), ("EEV", 3), ("VEV", 2)])
def test_orientations_agree_with_the_prior_mean_of_the_likelihood(
    covariance, columns, calibration_scale
):
    """The oracle uses no chart, symmetry or prior density."""
    if calibration_scale == 1:
        pytest.skip("compiles the moves of orientations")
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(4, columns)).cumsum(axis=1)
    table = pd.DataFrame(cells).add_prefix("x")
    model = bm.mixture_model(table, [bm.Gaussian(list(table), covariance)], 2)
    likelihoods = prior_likelihoods(model, cells, covariance == "VEV", rng)
    truth, error = np.log(likelihoods.mean()), stats.sem(likelihoods) / likelihoods.mean()
    found = evidence(model, draws=5000)
    print(covariance, found, f"oracle {truth:.3f} ± {error:.3f}")
    assert found.reliable, found.reason
    # A sign or an order that was miscounted would show as log 2.
    assert abs(found.log - truth) < 4 * np.hypot(found.error, error) < np.log(2) / 2


@pytest.mark.parametrize("covariance", ["VVV", "VEE"])
def test_full_covariances_have_a_log_density(covariance):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2)), columns=list("ab"))
    model = bm.mixture_model(table, [bm.Gaussian(list("ab"), covariance)], 2)
    assert model.logp(model.free_RVs).ndim == 0


def provider_table(rng, providers=6, rows=24):
    return pd.DataFrame(
        {
            "site": rng.permutation(np.arange(rows) % providers),
            "x": rng.normal(size=rows),
            "size": rng.integers(1, 40, rows),
        }
    )


@pytest.mark.parametrize("options", [{}, {"trials": "size"}, {"exposure": "size"}])
def test_effects_are_integrated_out(options):
    rng = np.random.default_rng(0)
    table = provider_table(rng)
    table["y"] = rng.binomial(table["size"] if options else 1, 0.4, 24) * (table["site"] > 0)
    model = bm.provider_model("y ~ x", table, provider="site", effects="normal", **options)
    data = find_specification(model).data
    rough = tree(provider_effect=np.full((1, 1, 6), -1.0), coef=np.zeros((1, 1, 1)))["posterior"]
    sds = np.array([1e-9, 0.3, 2.0, 10.0])
    values = {"intercept": np.full(4, -0.5), "base_sd": sds, "coef": np.full((4, 1), 0.2)}
    z, step = np.linspace(-8, 8, 8001, retstep=True)
    eta = -0.5 + 0.2 * data.covariates + (sds[:, None] * z)[:, None]
    y, size = data.outcome[:, None], data.size[:, None]
    if "exposure" in options:
        logs = stats.poisson.logpmf(y, size * np.exp(eta))
    else:
        logs = stats.binom.logpmf(y, size, special.expit(eta))
    expected = sum(
        special.logsumexp(logs[:, data.provider_index == j].sum(1) + stats.norm.logpdf(z), axis=1)
        for j in range(6)
    )
    found = MarginalLikelihood(data, rough.to_dataset())(values)
    np.testing.assert_allclose(found, expected + 6 * np.log(step), atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_providers_agree_with_their_declaration(family):
    rng = np.random.default_rng(1)
    table = provider_table(rng).assign(y=rng.normal(size=24))
    table["y"] = table["y"] > 0 if family == "binomial" else 10 * table["y"]
    model = bm.provider_model("y ~ x", table, provider="site", effects="normal")
    post = sample(model)
    declared = integrate(model, post["posterior"].to_dataset(), rng)
    found = inference.evidence(model, post)
    assert found.reliable
    assert found.error < declared.error < 0.03
    assert abs(found.log - declared.log) < 4 * np.hypot(found.error, declared.error)


def regression_table(rows, columns):
    x = np.random.default_rng(0).normal(size=(rows, columns + 1))
    table = pd.DataFrame(x[:, 1:]).add_prefix("x")
    return table.assign(x1=table["x0"] + 0.3 * table["x1"], y=x[:, 0] + x[:, 1] + 0.4 * x[:, -1])


def test_selection_is_exact_and_relative_to_its_null_model():
    table = regression_table(20, 2)
    model = bm.selection_model("y ~ x0", table, prior="g", g=7, model_prior="uniform")
    factor = 8.0**9 / (1 + 7 * (1 - table["y"].corr(table["x0"]) ** 2)) ** 9.5
    found = inference.evidence(model)
    assert (found.log, found.error) == (pytest.approx(np.log((1 + factor) / 2)), 0)
    assert found.relative_to == "the intercept-only model"
    other = bm.selection_model("y ~ x0", table[1:], prior="g")
    with pytest.raises(ValueError, match="different data"):
        inference.bayes_factor(found, inference.evidence(other))


@pytest.mark.parametrize(
    ("formula", "rows"), [("y ~ .", 60), ("y ~ .", 10), ("y ~ (x0 + x1 + x2 + x3)**2", 40)]
)
def test_a_search_estimates_what_enumeration_finds(formula, rows, monkeypatch):
    model = bm.selection_model(formula, regression_table(rows, 16), prior="g")
    monkeypatch.setattr(selection, "MOST_ENUMERATED", 1)
    assert_evidence(evidence(model), inference.evidence(model).log)


def test_models_with_no_route_say_what_to_use():
    table = regression_table(20, 2).assign(site=np.arange(20) % 4)
    for model, advice in [
        (bm.mixture_model(table, [bm.Gaussian("y")]), "components=2"),
        (bm.mixture_model(table, [bm.Gaussian("y")], "dirichlet"), "components=2"),
        (bm.provider_model("y ~ x0", table, provider="site"), 'effects="normal"'),
        (bm.selection_model("y ~ x0", table, prior="mom"), "bm.model_space"),
    ]:
        with pytest.raises(ValueError, match=advice):
            inference.evidence(model)


@pytest.mark.parametrize(
    ("build", "other", "advice"),
    [
        (partial(bm.mixture_model, families=bm.Poisson("n")), {"components": 2}, "components=2"),
        (
            partial(bm.provider_model, "n ~ 1", provider="site", trials="cases"),
            {"effects": "normal"},
            'effects="normal"',
        ),
    ],
    ids=["sparse mixture", "Dirichlet-process providers"],
)
def test_a_default_model_with_no_evidence_keeps_its_place_in_a_comparison(build, other, advice):
    table = pd.DataFrame({"n": NEAR, "cases": 50, "site": list("ABCDEFG")})
    models = {"default": build(table), "other": build(table, **other)}
    found = inference.compare({k: (m, sample(m, draws=250)) for k, m in models.items()}, folds=0)
    assert found.table[["elpd", "stacking_weight"]].notna().all(axis=None)
    assert found.table["log_evidence"].dropna().index.tolist() == ["other"]
    assert any(n.startswith("default: No evidence.") and advice in n for n in found.notes)


def test_an_edit_is_not_ignored():
    model, _ = tiny_mixture(pd.DataFrame({"n": FAR}), 2, FAR)
    with model:
        pm.Potential("order", -model["rate"][0, 0])
    with pytest.raises(ValueError, match="Potential 'order'"):
        inference.evidence(model)
