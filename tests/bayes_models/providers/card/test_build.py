import json
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import logit

import bayes_models as bm
import inference

SIX = [f"H{number}" for number in range(54, 60)]
MEDPAR = "died ~ age80 + C(type) + white + hmo"


@pytest.mark.parametrize("seed", range(3))
def test_six_good_providers_do_not_get_the_rest_flagged(fitted, totals, seed):
    table = totals([0.10] * 54 + [0.04] * 6, seed)
    card = bm.report_card(*fitted("deaths ~ 1", table, trials="cases"), outcome="adverse")
    assert card.flagged.empty
    assert card.false_discovery_rate == 0
    assert set(card.table["prob_better"].nlargest(5).index) <= set(SIX)


@pytest.mark.parametrize("seed", range(3))
def test_six_bad_providers_are_flagged(fitted, totals, seed):
    table = totals([0.10] * 54 + [0.20] * 6, seed)
    card = bm.report_card(*fitted("deaths ~ 1", table, trials="cases"), outcome="adverse")
    # One that had a lucky year, nearer 15% than 20%, may sit on the 0.95 line.
    assert sorted([*card.flagged, *card.undecided]) == SIX
    assert set(table["site"][table["deaths"] >= 85]) <= set(card.flagged)
    assert card.table["cluster"][SIX].min() > card.table["cluster"].median()
    assert card.table["rank"][SIX].min() > 50
    chances = card.table["prob_worse"][card.flagged]
    assert card.false_discovery_rate == pytest.approx(1 - chances.mean())
    assert set(card.discoveries(0.05).units) >= set(SIX)


def test_default_rule_is_95_percent_against_the_median_in_each_draw(fitted, totals):
    table = totals(np.linspace(0.05, 0.2, 20))
    model, post = fitted("deaths ~ 1", table, trials="cases", effects="normal")
    effects = post.posterior["provider_effect"]
    for margin in (0, 0.2):
        card = bm.report_card(model, post, outcome="adverse", margin=margin).table
        excess = effects - effects.median("provider")
        np.testing.assert_allclose(card["prob_worse"], (excess > margin).mean(["chain", "draw"]))
        np.testing.assert_allclose(card["prob_better"], (excess < -margin).mean(["chain", "draw"]))
        assert card["flagged"].any()
        assert (card["flagged"] == (card["prob_worse"] >= 0.95))[
            card["decision"] != "undecided"
        ].all()
        assert card["cluster"].isna().all()
    lenient = bm.report_card(model, post, outcome="adverse", cost_ratio=3).table
    assert ((lenient["bayes_action"] == "flag") == (lenient["prob_worse"] >= 0.25)).all()


@pytest.mark.parametrize(
    ("deaths", "survivals"),
    [
        ({}, {}),
        ({"target_rate": 0.3, "margin": 0.1}, {"target_rate": 0.7, "margin": 0.1}),
        ({"threshold": -0.6}, {"threshold": 0.6}),
    ],
)
def test_deaths_and_survivals_give_the_same_card(medpar, medpar_fit, deaths, survivals):
    model, post = medpar_fit
    mirror = bm.provider_model(MEDPAR, medpar.assign(died=1 - medpar["died"]), provider="provnum")
    draws = post.posterior.to_dataset()
    draws = draws.assign(provider_effect=-draws["provider_effect"], coef=-draws["coef"])
    mirrored = type(post).from_dict({"posterior": draws})
    loss = inference.Linex(-1)
    one = bm.report_card(model, post, outcome="adverse", loss=loss, **deaths).table
    other = bm.report_card(mirror, mirrored, outcome="favourable", loss=loss, **survivals).table

    same = one.loc[:, "prob_worse":].columns
    pd.testing.assert_frame_equal(one[same], other[same], rtol=1e-3)
    np.testing.assert_allclose(one["expected"], other["cases"] - other["expected"], rtol=1e-3)
    for rate in ("direct_rate", "indirect_rate"):
        np.testing.assert_allclose(one[rate], 1 - other[rate], atol=1e-4)
        np.testing.assert_allclose(one[f"{rate}_lower"], 1 - other[f"{rate}_upper"], atol=1e-4)


def test_medpar_counts_and_marks(medpar, medpar_fit):
    card = bm.report_card(*medpar_fit, outcome="adverse")
    groups = medpar.groupby(medpar["provnum"].astype(str))["died"]
    assert card.table["cases"].to_dict() == groups.size().to_dict()
    assert card.table["observed"].to_dict() == groups.sum().to_dict()
    assert card.table["few_cases"].to_dict() == (groups.size() < 25).to_dict()
    assert card.table["expected"].sum() == pytest.approx(medpar["died"].sum(), rel=1e-3)
    assert "None of the 54 providers is flagged" in repr(card)


@pytest.fixture(scope="module")
def papers_fit(fitted, medpar):
    table = medpar.assign(died=1 - medpar["died"])
    priors = bm.ProviderPriors.guglielmi()
    return fitted(MEDPAR, table, 5_000, provider="provnum", priors=priors)


def test_the_papers_rule_on_medpar_agrees_with_the_reference(papers_fit, public_data):
    reference = json.loads((public_data.parent / "reference/medpar_dp.json").read_text())
    options = {"outcome": "favourable", "threshold": reference["beta_t"], "cost_ratio": 1}
    table = bm.report_card(*papers_fit, **options).table
    expected = pd.Series(reference["prob_below_threshold"])[table.index]
    # At k = 1 the difference in risk is 2 P(worse) − 1.
    theirs = pd.Series(reference["prob_below_threshold_mcse"])[table.index]
    error = np.hypot(table["monte_carlo_error"] / 2, theirs)
    assert (abs(table["prob_worse"] - expected) < 4 * error).all()
    assert table["flagged"].sum() <= 13 <= (table["decision"] != "acceptable").sum()
    assert table["flagged"][expected > 0.5 + 6 * error].all()
    assert not table["flagged"][expected < 0.5 - 2 * error].any()


def test_linex_risk_from_a_few_draws_leaves_a_medpar_hospital_undecided(papers_fit):
    threshold = logit(1 - 513 / 1495)
    options = {"outcome": "favourable", "threshold": threshold, "loss": inference.Linex(-1)}
    table = bm.report_card(*papers_fit, **options).table
    dominated = table[table["largest_draw_share"] > 0.5]
    assert len(dominated)
    assert (dominated["decision"] == "undecided").all()


def test_sensitivity_agrees_with_cards_made_one_by_one(medpar_fit):
    card = bm.report_card(*medpar_fit, outcome="adverse")
    result = card.sensitivity(target_rates=[0.33, 0.36])
    assert result.flagged.shape == (8, 3)
    for row, target, loss in [(0, 0.33, inference.ZeroOne()), (7, 0.36, inference.Linex(-1))]:
        options = {"target_rate": target, "loss": loss, "cost_ratio": 2}
        table = bm.report_card(*medpar_fit, outcome="adverse", **options).table
        assert set(result.flagged.iloc[row][2]) == set(table.query("bayes_action == 'flag'").index)
    assert result.counts.iloc[0][2] > result.counts.iloc[4][2]


def test_linex_is_refused_or_left_out_under_a_heavy_tailed_prior(fitted, totals):
    priors = bm.ProviderPriors(base_sd=bm.priors.HalfCauchy(1))
    fit = fitted("deaths ~ 1", totals([0.1] * 5), 100, trials="cases", priors=priors)
    with pytest.raises(ValueError, match="infinite"):
        bm.report_card(*fit, outcome="adverse", loss=inference.Linex(-1))
    result = bm.report_card(*fit, outcome="adverse").sensitivity()
    assert len(result.counts) == 9
    assert "LINEX loss is left out" in repr(result)


def test_new_yorks_two_high_outliers_have_the_highest_probability(fitted, public_data):
    table = pd.read_csv(public_data / "ny_cardiac_by_hospital.csv").query(
        "Procedure == 'CABG' and `Year of Hospital Discharge` == '2019' and `Facility ID` != 0"
    )
    table = table.assign(
        site=table["Hospital Name"],
        deaths=table["Number of Deaths"],
        given=table["Number of Cases"] * table["Expected Mortality Rate"] / 100,
    )
    fit = fitted("deaths ~ 1", table, 3_000, trials="Number of Cases", expected="given")
    card = bm.report_card(*fit, outcome="adverse").table
    outliers = table["site"][table["Comparison Results"].str.contains("higher")]
    assert set(card["prob_worse"].nlargest(2).index) == set(outliers)
    np.testing.assert_allclose(card["expected"][table["site"]], table["given"])


def test_draws_from_plain_pymc_give_the_same_probabilities(fitted, totals):
    table = totals([0.08, 0.1, 0.1, 0.12, 0.2])
    model, post = fitted("deaths ~ 1", table, trials="cases", effects="normal")
    with warnings.catch_warnings(action="ignore"):
        plain = pm.sample(
            model=model,
            chains=2,
            cores=1,
            random_seed=1,
            nuts_sampler="pymc",
            progressbar=False,
            compute_convergence_checks=False,
        )
    ours, theirs = (
        bm.report_card(model, draws, outcome="adverse", cost_ratio=1).table
        for draws in (post, plain)
    )
    error = np.hypot(ours["monte_carlo_error"], theirs["monte_carlo_error"]) / 2
    assert (abs(ours["prob_worse"] - theirs["prob_worse"]) < 4 * error).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": "bad"}, "'adverse' or 'favourable'"),
        ({"target_rate": 30}, "0.05 for 5%"),
        ({"target_rate": 0.3, "threshold": 0}, "not both"),
        ({"threshold": np.inf}, "finite"),
        ({"margin": -0.1}, "margin"),
        ({"cost_ratio": -1}, "cost_ratio"),
    ],
)
def test_bad_options_are_named(medpar_fit, options, message):
    with pytest.raises(ValueError, match=message):
        bm.report_card(*medpar_fit, **{"outcome": "adverse"} | options)


def test_a_posterior_from_other_data_is_refused(medpar, medpar_fit):
    other = bm.provider_model(MEDPAR, medpar.assign(died=1 - medpar["died"]), provider="provnum")
    with pytest.raises(ValueError, match="does not belong"):
        bm.report_card(other, medpar_fit[1], outcome="adverse")
