"""Posteriors on real tables and hard cases, and what must not change them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import adjusted_rand_score

import bayes_models as bm
import inference
from bayes_models.priors import Normal
from inference.sampling.contract import find_specification
from tests.bayes_models.providers.cases import example, fit
from tests.monte_carlo import assert_mean, assert_same_mean

MEDPAR = "died ~ age80 + C(type) + white + hmo"


def effects_of(formula, table, **options):
    options.setdefault("provider", "provnum")
    return fit(bm.provider_model(formula, table, **options)).posterior["provider_effect"].to_numpy()


@pytest.fixture(scope="module")
def medpar_effects(medpar):
    return effects_of(MEDPAR, medpar)


def test_medpar_agrees_with_nimble(medpar):
    reference = json.loads(Path(__file__).with_name("medpar_reference.json").read_text())
    formula = MEDPAR.replace("died", "I(1 - died)")
    model = bm.provider_model(
        formula, medpar, provider="provnum", priors=bm.ProviderPriors.guglielmi()
    )
    draws = fit(model, 5000).posterior
    for name in ["coef", "provider_effect", "n_clusters", "concentration", "base_sd"]:
        assert_mean(draws[name], *np.transpose(reference[name]))
    below = draws["provider_effect"] < reference["threshold"]
    assert_mean(below, *np.transpose(reference["prob_below_threshold"]))


def test_patient_rows_and_their_totals_agree(medpar, medpar_effects):
    groups = medpar.groupby(["provnum", "age80", "type", "white", "hmo"], as_index=False)
    totals = groups.agg(died=("died", "sum"), cases=("died", "size"))
    assert_same_mean(effects_of(MEDPAR, totals, trials="cases"), medpar_effects)


def test_counts_and_their_totals_agree():
    rows = example("poisson").assign(x=lambda table: table["x"] > 0.5)
    totals = rows.groupby(["provider", "x"], as_index=False)[["y", "size"]].sum()
    both = [
        effects_of("y ~ x", table, provider="provider", exposure="size") for table in (rows, totals)
    ]
    assert_same_mean(*both)


def test_survivals_mirror_deaths(medpar, medpar_effects):
    survivals = effects_of(MEDPAR, medpar.assign(died=1 - medpar["died"]))
    np.testing.assert_allclose(survivals, -medpar_effects, atol=1e-6)


def test_units_origins_and_orders_do_not_matter(medpar):
    formula = "died ~ los * white + admission"
    plain = medpar.assign(admission=medpar["type"].map({1: "a", 2: "b", 3: "c"}))
    changed = medpar.assign(
        los=medpar["los"] * 1e-9,
        white=medpar["white"] + 1e9,
        admission=medpar["type"].map({1: "c", 2: "b", 3: "a"}),
    ).sample(frac=1, random_state=0)
    first, second = (
        fit(bm.provider_model(formula, t, provider="provnum")).posterior for t in (plain, changed)
    )
    assert_same_mean(second["provider_effect"], first["provider_effect"])
    interaction = {"term": "los:white"}
    assert_same_mean(second["coef"].sel(interaction) * 1e-9, first["coef"].sel(interaction))


@pytest.mark.parametrize(("scale", "origin"), [(1e-9, 0.0), (1.0, 1e9), (1e9, 0.0)])
def test_units_of_a_continuous_outcome_do_not_matter(scale, origin):
    table = example("gaussian")
    changed = effects_of("y ~ x", table.assign(y=table["y"] * scale + origin), provider="provider")
    assert_same_mean((changed - origin) / scale, effects_of("y ~ x", table, provider="provider"))


def test_units_of_exposure_only_shift_the_effects():
    table, options = example("poisson"), {"provider": "provider", "exposure": "size"}
    changed = effects_of("y ~ x", table.assign(size=table["size"] * 1e-9), **options)
    assert_same_mean(changed + np.log(1e-9), effects_of("y ~ x", table, **options))


def test_fixed_hyperparameters_stay_fixed():
    priors = bm.ProviderPriors(base_sd=0.4, concentration=2, noise_sd=1.5)
    model = bm.provider_model("y ~ x", example("gaussian"), provider="provider", priors=priors)
    draws = fit(model).posterior
    for name, value in [("base_sd", 0.4), ("concentration", 2), ("noise_sd", 1.5)]:
        np.testing.assert_allclose(draws[name], value, rtol=1e-12)


@pytest.mark.parametrize("effects", ["dirichlet", "normal"])
def test_rare_events_with_empty_and_tiny_providers(effects):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"provnum": [*rng.integers(30, size=6000), 99], "x": rng.normal(size=6001)}
    )
    table["y"] = (rng.random(6001) < expit(-4.7 + 0.5 * table["x"])) & (table["provnum"] > 0)
    rates = expit(effects_of("y ~ x", table, effects=effects)).mean(axis=(0, 1))
    assert ((rates > 0.002) & (rates < 0.03)).all()


@pytest.mark.parametrize("priors", [None, bm.ProviderPriors(coef=Normal(0, 10))])
def test_perfect_separation(priors):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": rng.integers(8, size=300), "age": rng.normal(70, 10, 300)})
    model = bm.provider_model(
        "y ~ age", table.assign(y=table["age"] > 70), provider="site", priors=priors
    )
    draws = fit(model).posterior
    assert draws["coef"].min() > 0.2
    assert np.isfinite(draws["provider_effect"]).all()


def test_no_events_anywhere():
    table = pd.DataFrame({"provnum": list("ABCD"), "y": 0, "n": [50, 80, 20, 0]})
    assert expit(effects_of("y ~ 1", table, trials="n")).mean() < 0.02


def test_surgical_hospital_with_no_deaths(public_data):
    table = pd.read_csv(public_data / "bugs_surgical.csv")
    options = {"provider": "hospital", "trials": "operations"}
    rates = expit(effects_of("deaths ~ 1", table, **options)).mean(axis=(0, 1))
    observed = (table["deaths"] / table["operations"]).to_numpy()
    assert 0.01 < rates[observed.argmin()] < table["deaths"].sum() / table["operations"].sum()
    assert rates.argmax() == observed.argmax()


def test_cms_suppressed_counts_are_refused_until_dropped_by_choice(public_data):
    table = pd.read_csv(public_data / "cms_hrrp_fy2025.csv", dtype={"Facility ID": str})
    table = table[table["Measure Name"] == "READM-30-CABG-HRRP"].copy()
    count, cases = "Number of Readmissions", "Number of Discharges"

    def build(rows, **options):
        return bm.provider_model(
            f"`{count}` ~ 1", rows, provider="Facility ID", trials=cases, **options
        )

    with pytest.raises(ValueError, match=f"missing.*{count}"):
        build(table)
    with pytest.raises(ValueError, match="Too Few to Report"):
        build(table.fillna({cases: 25}), missing="drop")
    table[count] = pd.to_numeric(table[count], errors="coerce")
    model = build(table, missing="drop")
    kept = fit(model).posterior.sizes["provider"]
    assert kept == len(table.dropna(subset=[count, cases]))
    assert kept + len(find_specification(model).data.dropped_providers) == len(table)


@pytest.mark.parametrize("effects", ["dirichlet", "normal"])
def test_many_levels_with_few_events_converge_without_thinning(effects):
    rng = np.random.default_rng(0)
    shares = np.array([200, 100, 8, 4, 4, 2, 2, 1, 1, 1])
    table = pd.DataFrame(
        {
            "site": rng.integers(20, size=2000),
            "level": 9 - rng.choice(10, 2000, p=shares / shares.sum()),  # a rare reference
            "died": rng.random(2000) < 0.04,
        }
    )
    model = bm.provider_model("died ~ C(level)", table, provider="site", effects=effects)
    assert inference.diagnose(model, fit(model, 4000)).converged


def test_the_default_prior_finds_three_groups_and_no_false_differences():
    groups, agreement, false_alarms = np.arange(60) % 3, [], 0
    for seed in range(10):
        rng, cards = np.random.default_rng(seed), []
        for effects in (groups - 1.0, np.zeros(60)):
            deaths = rng.binomial(500, expit(logit(0.2) + effects))
            table = pd.DataFrame({"site": range(100, 160), "deaths": deaths, "cases": 500})
            model = bm.provider_model("deaths ~ 1", table, provider="site", trials="cases")
            cards.append(bm.report_card(model, fit(model, seed=seed), outcome="adverse").table)
        agreement.append(adjusted_rand_score(groups, cards[0].sort_index()["cluster"]))
        false_alarms += cards[1]["flagged"].any()
    assert np.mean(agreement) >= 0.9
    assert false_alarms <= 1
