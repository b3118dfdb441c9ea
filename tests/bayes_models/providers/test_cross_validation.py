import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayes_models as bm
import inference
from inference.comparison.fits import checked_fit
from inference.sampling.contract import find_specification
from tests.bayes_models.providers.cases import FORMULA, OUTCOMES, example, fit
from tests.monte_carlo import standard_error

PRIORS = bm.ProviderPriors(intercept=bm.priors.Normal(-2, 2), base_sd=bm.priors.HalfNormal(1))
NODES = np.linspace(-7, 7, 401)
WEIGHTS = special.softmax(-(NODES**2) / 2)


def totals(table, effects, priors=PRIORS):
    return bm.provider_model(
        "deaths ~ 1",
        table,
        provider="hospital",
        trials="operations",
        effects=effects,
        priors=priors,
    )


def as_new(draws, others, density):
    """By the definition. `density` takes effects shaped (chain, draw, any)."""
    effects = draws["intercept"].values[..., None] + draws["base_sd"].values[..., None] * NODES
    fresh = density(effects) @ WEIGHTS
    if "concentration" not in draws:
        return fresh
    alpha = draws["concentration"].values
    return (alpha * fresh + density(others).sum(axis=-1)) / (alpha + others.shape[-1])


def by_refit(table, effects, place):
    """One hospital's log score and its error, from a model that is built without it."""
    draws = fit(totals(table.drop(index=place), effects))["posterior"]
    deaths, operations = table.loc[place, ["deaths", "operations"]]

    def density(effect):
        logs = deaths * effect - operations * np.logaddexp(0, effect)
        return special.comb(operations, deaths) * np.exp(logs)

    chances = as_new(draws, draws["provider_effect"].values, density)
    return np.log(chances.mean()), standard_error(chances) / chances.mean()


@pytest.mark.calibration
@pytest.mark.parametrize("effects", ["normal", "dirichlet"])
def test_leaving_out_a_hospital_agrees_with_twelve_refits(public_data, effects, calibration_scale):
    if effects == "dirichlet" and calibration_scale == 1:
        pytest.skip("runs under `make calibrate`")
    table = pd.read_csv(public_data / "bugs_surgical.csv")
    model = totals(table, effects)
    found = inference.loo(model, fit(model, 2000), folds=0)
    scores, errors = np.array([by_refit(table, effects, place) for place in table.index]).T
    assert found.unit == "provider"
    assert abs(found.elpd - scores.sum()) < 4.5 * np.hypot(
        found.monte_carlo_error, np.hypot.reduce(errors)
    )
    assert (
        abs(found.table["elpd"] - scores) < 4.5 * np.hypot(found.monte_carlo_error, errors)
    ).all()


@pytest.mark.parametrize("effects", ["normal", "dirichlet"])
def test_a_hospital_on_which_psis_fails_is_refitted(effects):
    table = pd.DataFrame({"hospital": list("ABCDEFGH"), "operations": 400})
    table["deaths"] = [20, 22, 18, 25, 19, 21, 23, 90]
    model = totals(table, effects)
    post = fit(model)
    assert "Pass folds=10" in inference.loo(model, post, folds=0).problems[-1]
    found, (score, error) = inference.loo(model, post), by_refit(table, effects, 7)
    assert found.table.loc["H", "refitted"]
    assert abs(found.table.loc["H", "elpd"] - score) < 4.5 * np.hypot(
        error, found.monte_carlo_error
    )


@pytest.mark.parametrize("effects", ["normal", "dirichlet"])
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_each_density_is_its_definition(outcome, effects):
    table = example(outcome)
    options = {"provider": "provider", "offset": "shift", "effects": effects} | OUTCOMES[outcome]
    model = bm.provider_model(FORMULA, table, **options)
    checked = checked_fit(model, fit(model))
    data, draws = checked.specification.data, checked.posterior.isel(draw=slice(2))
    rest = draws["coef"].values @ data.covariates.T + data.offset
    own = draws["provider_effect"].values

    def density(rows, effect):
        eta, y, size = (
            effect[..., None] + rest[:, :, None, rows],
            data.outcome[rows],
            data.size[rows],
        )
        if outcome == "gaussian":
            return stats.norm.pdf(y, eta, draws["noise_sd"].values[..., None, None]).prod(axis=-1)
        if outcome == "poisson":
            return stats.poisson.pmf(y, size * np.exp(eta)).prod(axis=-1)
        return stats.binom.pmf(y, size, special.expit(eta)).prod(axis=-1)

    def found(unit, count):
        return checked.units(unit, None).log_likelihood(draws, np.arange(count)).T.reshape(-1, 4, 2)

    by_provider, by_row = found("provider", 7), found("row", len(table))
    for provider, logs in enumerate(by_provider):
        rows = np.flatnonzero(data.provider_index == provider)
        expected = as_new(draws, np.delete(own, provider, -1), lambda e, r=rows: density(r, e))
        np.testing.assert_allclose(logs, np.log(expected), atol=1e-4)
        if len(rows) > 1:
            expected = density(rows[:1], own[..., [provider]])[..., 0]
        np.testing.assert_allclose(by_row[rows[0]], np.log(expected), atol=1e-4)


def test_a_table_of_totals_leaves_out_the_same_patients_as_their_rows():
    table = pd.DataFrame({"hospital": list("ABC"), "deaths": [3, 9, 0], "operations": [30, 40, 20]})
    rows = table.loc[table.index.repeat(table["operations"]), ["hospital", "deaths"]]
    rows["deaths"] = 1 * (rows.groupby("hospital").cumcount() < rows["deaths"]).to_numpy()
    models = totals(table, "normal"), totals(rows.assign(operations=1), "normal")
    pooled, single = (inference.loo(model, fit(model), unit="patient") for model in models)
    assert pooled.table["count"].tolist() == [27, 3, 31, 9, 20]
    assert abs(pooled.elpd - single.elpd) < 4.5 * np.hypot(
        pooled.monte_carlo_error, single.monte_carlo_error
    )
    assert pooled.error == pytest.approx(single.error, rel=0.05)
    left = checked_fit(models[0], fit(models[0])).units("patient", None).without(np.array([1, 4]))
    assert (left.data.outcome.tolist(), left.data.size.tolist()) == ([2, 9, 0], [29, 40, 19])


def test_a_slow_model_refits_its_most_influential_failure_and_names_the_rest():
    table = example("gaussian")
    table.loc[[3, 20], "y"] = [-36.0, 40.0]
    model = bm.provider_model("y ~ 1", table, provider="provider", effects="normal")
    post = fit(model)
    failed = np.flatnonzero(~inference.loo(model, post, folds=0).table["reliable"])
    post["posterior"].attrs["thin"] = 1000
    found = inference.loo(model, post)
    assert failed.tolist() == [3, 20]
    assert np.flatnonzero(found.table["refitted"]).tolist() == [20]
    assert f"PSIS failed for 1 of {len(table)} patients (3)" in repr(found)
    assert "Pass folds=10" in repr(found)
    assert inference.loo(model, post, folds=10).table["refitted"][failed].all()


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_replicates_have_the_moments_of_the_declared_outcome(outcome):
    model = bm.provider_model(FORMULA, example(outcome), provider="provider", **OUTCOMES[outcome])
    post = fit(model)
    (found,) = find_specification(model).replicates(post.isel(chain=[1], draw=[7]))
    draw = post["posterior"].isel(chain=1, draw=7)
    given = pm.do(
        model,
        {
            name: draw[name].values
            for name in ("provider_effect", "coef", "noise_sd")
            if name in draw
        },
    )
    simulated = pm.draw(given["outcome"], 2000, random_seed=0, mode="FAST_COMPILE")
    for terms in (simulated - found.mean[0], (simulated - found.mean[0]) ** 2 - found.variance[0]):
        assert (abs(terms.mean(axis=0)) < 5 * stats.sem(terms) + 2e-3).all()


def test_a_slow_model_makes_no_refit_that_would_leave_most_failures():
    table = example("gaussian")
    table.loc[[3, 11, 20], "y"] = [-35.0, 38.0, 40.0]
    priors = bm.ProviderPriors(noise_sd=1.0)
    model = bm.provider_model("y ~ 1", table, provider="provider", effects="normal", priors=priors)
    post = fit(model)
    post["posterior"].attrs["thin"] = 1000
    found = inference.loo(model, post)
    assert (~found.table["reliable"]).sum() >= 3
    assert not found.table["refitted"].any()
    assert "Pass folds=10" in repr(found)


def test_a_patient_on_whom_psis_fails_is_refitted():
    table = example("gaussian").assign(y=lambda t: t["y"].mask(t.index == 20, 7.0))
    priors = bm.ProviderPriors(
        intercept=bm.priors.Normal(0, 3), base_sd=1.0, noise_sd=bm.priors.HalfNormal(3)
    )

    def model(rows):
        return bm.provider_model(
            "y ~ 1", rows, provider="provider", effects="normal", priors=priors
        )

    found = inference.loo(whole := model(table), fit(whole))
    draws = fit(model(table.drop(index=20)), 2000)["posterior"]
    effect = draws["provider_effect"].sel(provider=str(table["provider"][20]))
    chances = stats.norm.pdf(7.0, effect, draws["noise_sd"])
    error = np.hypot(standard_error(chances) / chances.mean(), found.monte_carlo_error)
    assert found.table["refitted"][20]
    assert abs(found.table["elpd"][20] - np.log(chances.mean())) < 4.5 * error


def test_both_kinds_of_effect_are_compared_on_one_unit_and_one_table():
    table = pd.DataFrame({"hospital": list("ABCD"), "deaths": [3, 9, 4, 5], "operations": 80})
    fits = {e: (model := totals(table, e), fit(model)) for e in ("normal", "dirichlet")}
    found = inference.compare(fits)
    assert found.table["loo_within_error"].all()
    assert found.table["log_evidence"].dropna().index.tolist() == ["normal"]
    assert found.notes[0].startswith("dirichlet: No evidence.")
    new = pd.DataFrame({"hospital": ["B"]})
    means = pd.Series({name: bm.predict(*each, new)["mean"][0] for name, each in fits.items()})
    assert found.predict(new)["mean"][0] == pytest.approx(means @ found.weights(), rel=1e-3)

    by_patient = inference.loo(*fits["normal"], unit="patient")
    with pytest.raises(ValueError, match="320 patients against 4 providers"):
        inference.compare(fits | {"normal": (*fits["normal"], by_patient)})
    other = totals(table.assign(operations=81), "normal")
    with pytest.raises(ValueError, match="different data"):
        inference.compare(fits | {"other": (other, fit(other))})


@pytest.mark.calibration
def test_a_provider_model_is_calibrated_from_its_declaration(calibration_scale):
    table = pd.DataFrame({"hospital": list("ABCD"), "deaths": [3, 9, 4, 5], "operations": 80})
    result = inference.calibrate(totals(table, "normal"), 60 * calibration_scale, random_seed=1)
    assert result.p_value > 0.001
    assert "provider_effect[3]" in result.ranks
