"""The driver: routes, seeds, stopping, interruption and the result's form."""

import _thread
import copy
import time
from dataclasses import dataclass

import arviz as az
import cloudpickle
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import bayes_models as bm
import inference
from bayes_models.providers.specification import ProviderSpecification
from inference.sampling import chains
from inference.sampling.contract import FastSampler, Specification, find_specification
from inference.sampling.edits import find_edit
from inference.sampling.provenance import checked_specification
from tests.bayes_models.providers.cases import example, fit
from tests.monte_carlo import assert_mean


@dataclass(frozen=True)
class Autoregression(Specification, FastSampler):
    """A standard normal, sampled as slowly or as badly as a test needs."""

    correlation: float = 0.0
    chain_gap: float = 0.0
    interrupt_at: int = -1
    reported, max_iterations = ("x",), 16_000

    @property
    def settings(self):
        return {}

    def declare(self):
        with pm.Model(model=None) as model:
            pm.Normal("x")
        return model

    def sampler(self):
        return self

    def start(self, rng, chain, tune):
        return {"x": rng.normal(), "chain": chain, "count": 0}

    def tune(self, state, rng, iterations):
        self.draw(state, rng, iterations, 1)

    def draw(self, state, rng, draws, thin):
        values = []
        for noise in rng.normal(size=draws * thin) * np.sqrt(1 - self.correlation**2):
            state["x"] = self.correlation * state["x"] + noise
            state["count"] += 1
            if state["count"] == self.interrupt_at and state["chain"] == 0:
                _thread.interrupt_main()
                time.sleep(0.05)
            values.append((state["x"] + self.chain_gap * (state["chain"] % 2), state["count"]))
        x, count = np.transpose(values[thin - 1 :: thin])
        return {"x": x, "iteration": count}


def provider_model(table=None, **options):
    table = example("trials") if table is None else table
    return bm.provider_model("y ~ x", table, provider="provider", trials="size", **options)


@pytest.fixture(scope="module")
def post():
    return fit(provider_model())


def test_draws_depend_on_the_seed_alone(post, monkeypatch):
    monkeypatch.setattr(chains, "CHUNK_SECONDS", 1e-3)
    xr.testing.assert_equal(fit(provider_model(), cores=1), post)
    assert not fit(provider_model(), seed=2).posterior.equals(post.posterior)


def test_the_fast_route_compiles_no_graph(monkeypatch):
    def refuse(*args, **kwargs):
        raise AssertionError("a graph was compiled")

    monkeypatch.setattr("pytensor.compile.maker.FunctionMaker.__init__", refuse)
    assert fit(provider_model()).attrs["sampler"] == "fast"


def test_sampling_goes_on_until_convergence_with_evenly_spaced_draws():
    post = fit(Autoregression(correlation=0.95).model())
    thin = post.posterior.attrs["thin"]
    assert thin > 1
    assert az.ess(post)["x"] >= 400
    assert az.rhat(post)["x"] <= 1.01
    np.testing.assert_array_equal(
        post.sample_stats["iteration"][0], 500 + thin * np.arange(1, 1001)
    )


def test_chains_in_different_modes_are_reported():
    model = Autoregression(chain_gap=10).model()
    with pytest.warns(inference.ConvergenceWarning, match="different modes"):
        post = fit(model)
    assert not post.attrs["converged"]
    assert "R-hat" in post.attrs["problems"]
    assert not inference.diagnose(model, post).converged


def test_ctrl_c_keeps_the_draws_so_far(monkeypatch):
    monkeypatch.setattr(chains, "CHUNK_SECONDS", 1e-3)
    with pytest.warns(inference.ConvergenceWarning, match="interrupted"):
        cut = fit(Autoregression(interrupt_at=3000).model(), 5000)
    length = cut.posterior.sizes["draw"]
    assert 0 < length < 5000
    whole = fit(Autoregression().model(), 5000)
    np.testing.assert_array_equal(cut.posterior["x"], whole.posterior["x"][:, :length])


def test_the_result_survives_netcdf_and_suits_arviz(post, tmp_path):
    post.to_netcdf(tmp_path / "post.nc")
    with xr.open_datatree(tmp_path / "post.nc") as loaded:
        xr.testing.assert_identical(loaded, post)
        checked_specification(provider_model(), loaded, ProviderSpecification)
        with pytest.raises(TypeError, match="open_datatree"):
            checked_specification(provider_model(), tmp_path / "post.nc", ProviderSpecification)
        with pytest.raises(ValueError, match=r"a hidden Markov model .* got a provider model"):
            bm.decode(provider_model(), loaded)
        assert "coef[x]" in az.summary(loaded, var_names=["coef"]).index
    assert az.plot_trace_dist(post, var_names=["base_sd"]).viz["figure"].item().axes


def test_diagnostics_are_those_of_arviz(post):
    table = inference.diagnose(provider_model(), post).table
    for name in ["n_clusters", "provider_effect"]:
        ours = table[table.index.str.startswith(name)]
        np.testing.assert_allclose(ours["r_hat"], az.rhat(post, var_names=name)[name])
        np.testing.assert_allclose(ours["ess_bulk"], az.ess(post, var_names=name)[name])


def test_pymc_works_on_the_declaration_and_the_fast_draws(post):
    model, table = provider_model(), example("trials")
    post = post.isel(draw=slice(100), missing_dims="ignore")
    options = {"model": model, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    prior = pm.sample_prior_predictive(20, random_seed=1, **options)
    assert (prior.prior_predictive["outcome"] <= table["size"].to_numpy()).all()
    replicas = pm.sample_posterior_predictive(post, random_seed=1, progressbar=False, **options)
    expected = bm.predict(model, post, table)["mean"]
    assert_mean(replicas.posterior_predictive["outcome"], expected.to_numpy())
    pm.compute_log_likelihood(post, progressbar=False, **options)
    assert np.isfinite(post.log_likelihood["outcome"]).all()
    assert "provider_effect -> outcome" in pm.model_to_graphviz(model).source


def adding(make):
    def edit(model):
        with model:
            make(model)
        return model

    return edit


def overwriting(model):
    model["covariates"].get_value(borrow=True)[0] += 1
    return model


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (adding(lambda model: pm.Potential("tilt", model["intercept"])), "'tilt' was added"),
        (adding(lambda model: pm.Normal("extra")), "'extra' was added"),
        (adding(lambda model: pm.Normal("seen", model["intercept"], observed=1)), "'seen'"),
        (adding(lambda model: pm.set_data({"offset": np.ones(35)})), "'outcome' changed"),
        (adding(lambda model: model.set_initval(model["base_sd"], 0.3)), "initial value"),
        (overwriting, "'outcome' changed"),
        (lambda model: pm.do(model, {"base_sd": 0.5}), "'base_sd' is no longer"),
        (lambda model: pm.do(model, {"coef": np.ones(1)}), "coef"),
        (lambda model: pm.observe(model, {"outcome": np.zeros(35, int)}), "'outcome' changed"),
        (lambda model: pm.observe(model, {"intercept": 0.0}), "'intercept'"),
        (pm.model.transform.remove_value_transforms, "transform"),
    ],
)
def test_edits_are_noticed(edit, message, post):
    model = provider_model()
    assert find_edit(model, find_specification(model)) is None  # the reference is now kept
    edited = edit(model)
    assert message in find_edit(edited, find_specification(edited))
    with pytest.raises(ValueError, match="does not belong"):
        checked_specification(edited, post, ProviderSpecification)


@pytest.mark.parametrize(
    "duplicate", [pm.Model.copy, copy.deepcopy, lambda m: cloudpickle.loads(cloudpickle.dumps(m))]
)
def test_copies_are_not_edits(duplicate):
    model = duplicate(provider_model())
    assert find_edit(model, find_specification(model)) is None


def test_the_reference_is_declared_once_and_does_not_travel(monkeypatch):
    model, declare, calls = Autoregression().model(), Autoregression.declare, []
    monkeypatch.setattr(Autoregression, "declare", lambda self: calls.append(1) or declare(self))
    inference.diagnose(model, fit(model))
    assert len(calls) == 1
    assert "reference" not in vars(copy.copy(find_specification(model)))


def test_added_deterministics_are_computed():
    with Autoregression().model() as model:
        pm.Deterministic("twice", 2 * model["x"])
        post = inference.sample(random_seed=1)
    assert post.attrs["sampler"] == "fast"
    np.testing.assert_allclose(post.posterior["twice"], 2 * post.posterior["x"])


def test_an_edited_model_goes_to_pymc(caplog):
    with Autoregression().model() as model:
        pm.Potential("tilt", 3 * model["x"])
    post = fit(model, cores=1)
    assert "'tilt' was added" in caplog.text
    assert post.attrs["sampler"] == "pymc"
    assert_mean(post.posterior["x"], 3)


@pytest.mark.parametrize(
    "other",
    [
        lambda: provider_model(example("trials", seed=1)),
        lambda: provider_model(example("trials").assign(x=lambda table: table["x"] ** 2)),
        lambda: provider_model(example("trials").assign(provider=lambda t: t["provider"] + 1)),
        lambda: provider_model(effects="normal"),
        lambda: provider_model(priors=bm.ProviderPriors(concentration=bm.priors.Gamma(1, 1))),
    ],
)
def test_a_posterior_of_another_model_is_refused(other, post):
    with pytest.raises(ValueError, match="does not belong"):
        checked_specification(other(), post, ProviderSpecification)
    with pytest.raises(ValueError, match="does not belong"):
        inference.diagnose(other(), post)


@pytest.mark.parametrize("options", [{"draws": 0}, {"chains": 1.5}, {"tune": -1}, {"cores": 0}])
def test_bad_arguments(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        inference.sample(provider_model(), **options)
