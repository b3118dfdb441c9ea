import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import integrate, signal, stats

import inference
from inference import Absolute, Linex, Squared, ZeroOne, decide

FORMULAS = {
    ZeroOne(): lambda gap: 1.0,
    Absolute(): abs,
    Squared(): lambda gap: gap**2,
    Linex(-1): lambda gap: np.exp(-gap) + gap - 1,
}


def normal(means, shape=(4, 1000), seed=0):
    return np.random.default_rng(seed).normal(means, 1, (*shape, len(means)))


@pytest.mark.parametrize("loss", FORMULAS, ids=str)
def test_risks_match_quadrature(loss):
    grid = stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000, 0.3, 0.5)
    draws = np.random.default_rng(0).permutation(grid)
    row = decide(draws, 0.1, worse="below", loss=loss, cost_ratio=2).table.iloc[0]

    def risk(*limits):
        density = stats.norm(0.3, 0.5).pdf
        return integrate.quad(lambda b: FORMULAS[loss](b - 0.1) * density(b), *limits)[0]

    assert row.risk_flag == pytest.approx(risk(0.1, 8), rel=1e-3)
    assert row.risk_accept == pytest.approx(2 * risk(-8, 0.1), rel=1e-3)


@pytest.mark.parametrize("loss", FORMULAS, ids=str)
def test_action_turns_at_the_break_even_ratio(loss):
    draws = normal([0.4])
    k = decide(draws, 0, worse="below", loss=loss).table.break_even_k[0]
    below, above = (
        decide(draws, 0, worse="below", loss=loss, cost_ratio=k * factor).table.iloc[0]
        for factor in (0.999, 1.001)
    )
    assert (below.bayes_action, above.bayes_action) == ("accept", "flag")
    assert below.decision == above.decision == "undecided"
    assert not above.flagged


@pytest.mark.parametrize("units", [6, 7])
def test_mirrored_draws_give_the_same_table(units):
    draws = normal(np.linspace(-1, 1, units)).round(0) * 0.1 + 0.7
    options = {"loss": Linex(-1), "margin": 0.05}
    pd.testing.assert_frame_equal(
        decide(draws, "median", worse="above", **options).table,
        decide(-draws, "median", worse="below", **options).table,
    )


@pytest.mark.parametrize("loss", FORMULAS, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ties_with_the_median_are_acceptable(loss, dtype):
    draws = (normal([0.0]) + np.array([0, 0, 0, 0, 0, 1.0])).astype(dtype)
    table = decide(draws, "median", worse="above", loss=loss, cost_ratio=5).table
    assert table.decision.tolist() == ["acceptable"] * 5 + ["flagged"]
    assert table.prob_worse.tolist() == [0] * 5 + [1]
    assert (table.prob_better == 0).all()


def test_margin_applies_on_both_sides():
    draws = np.tile([-0.3, -0.1, 0.1, 0.3], (100, 1))
    table = decide(draws, 0, worse="above", margin=0.2).table
    assert table.prob_worse.tolist() == [0, 0, 0, 1]
    assert table.prob_better.tolist() == [1, 0, 0, 0]


def test_error_matches_the_spread_of_autocorrelated_runs():
    runs = 300
    noise = normal(np.zeros(runs), (4, 1200))
    draws = signal.lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], noise, axis=1)[:, 200:]
    table = decide(draws, 0, worse="above", loss=Squared()).table
    spread = (table.risk_accept - table.risk_flag).std()
    assert table.monte_carlo_error.mean() == pytest.approx(spread, rel=4 / np.sqrt(2 * runs))
    # Every run is exactly at break-even, so a settled action is a 2-sigma event.
    assert (table.decision != "undecided").sum() <= stats.binom.ppf(0.999, runs, 0.05)


def test_chains_that_disagree_leave_the_unit_undecided():
    draws = 0.1 * normal([0.0]) + np.array([1, 1, 1, -1])[:, None, None]
    assert decide(draws, 0, worse="above").table.decision[0] == "undecided"


def test_one_huge_draw_cannot_flag_a_unit_nor_clear_a_bad_one():
    draws = normal([-2.0, 4.0])
    draws[0, 17] = 400
    table = decide(draws, 0, worse="above", loss=Linex(-1)).table
    assert (table.largest_draw_share > 0.99).all()
    assert table.bayes_action.tolist() == ["flag", "flag"]
    assert table.decision.tolist() == ["undecided", "flagged"]


def test_a_heavy_tail_against_the_action_leaves_it_undecided():
    draws = 0.2 * normal([-5.0])
    draws[0, 17] = 5  # a tenth of the other risk, but far above every other cost
    row = decide(draws, 0, worse="above", loss=Linex(-1)).table.iloc[0]
    assert (row.bayes_action, row.decision) == ("accept", "undecided")


def test_a_side_never_visited_is_not_taken_as_impossible():
    draws = normal([-10.0], (1, 100))
    assert decide(draws, 0, worse="above", cost_ratio=1000).table.decision[0] == "undecided"
    assert decide(draws, 0, worse="above", cost_ratio=10).table.decision[0] == "acceptable"


def test_decisions_do_not_depend_on_units():
    draws = normal([-1, 0.01, 1])
    for scale in (1e-12, 1e12):
        table = decide(scale * draws, 0, worse="above", loss=Squared()).table
        assert table.decision.tolist() == ["acceptable", "undecided", "flagged"]


def test_a_users_loss_sees_negative_gaps_on_the_worse_side():
    draws = np.tile([[3.0], [-1.0]], (50, 1))
    result = decide(draws, 0, worse="above", loss=lambda gap: np.where(gap < 0, -10 * gap, gap))
    assert result.table.loc[0, ["risk_accept", "risk_flag"]].tolist() == [15, 0.5]
    assert "custom loss" in repr(result)


def test_labels_and_thresholds_are_aligned_by_name():
    draws = xr.DataArray(
        normal([0, 10.0]), dims=("chain", "draw", "site"), coords={"site": ["<a>", "b"]}
    ).transpose("site", "draw", "chain")
    by_site = pd.Series({"b": 20.0, "<a>": -10.0}).rename_axis("site")
    for threshold in (by_site, by_site.to_xarray()):
        assert decide(draws, threshold, worse="above").flagged.tolist() == ["<a>"]
    result = decide(draws, draws.mean("site"), worse="above")
    assert result.flagged.tolist() == result.discoveries().units.tolist() == ["b"]
    assert "<a>" not in result._repr_html_()


def test_false_discovery_rate_is_that_of_the_flagged_units():
    draws = normal([1, 2, -2])
    expected = (draws[..., :2] <= 0).mean()
    assert decide(draws, 0, worse="above").false_discovery_rate == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"worse": "high"}, ValueError, "'above' or 'below'"),
        ({"cost_ratio": 0}, ValueError, "cost_ratio"),
        ({"margin": -1}, ValueError, "margin"),
        ({"threshold": np.nan}, ValueError, "finite"),
        ({"threshold": "mean"}, ValueError, "median"),
        ({"threshold": np.zeros(7)}, ValueError, "broadcast"),
        ({"loss": Squared}, TypeError, r"Squared\(\)"),
        ({"loss": lambda gap: gap}, ValueError, "not negative"),
        ({"loss": lambda gap: 1.0}, ValueError, "one cost for each gap"),
        ({"loss": Linex(-1000)}, ValueError, "nearer 0"),
        ({"draws": [[0, np.nan]]}, ValueError, "unit '1'"),
        ({"draws": [["a"]]}, TypeError, "numbers"),
        ({"draws": xr.Dataset()}, TypeError, "one variable"),
    ],
)
def test_bad_input_is_named(options, error, message):
    with pytest.raises(error, match=message):
        decide(**{"draws": normal([0, 1]), "threshold": 0, "worse": "above"} | options)


def test_linex_refuses_zero():
    with pytest.raises(ValueError, match="other than 0"):
        inference.Linex(0)
