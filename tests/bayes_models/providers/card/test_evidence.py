import numpy as np
import pandas as pd
import pytest

import bayes_models as bm


def costs(rng, tail):
    """Thirty sites of 40 cases, of which "dear" really is; and one site with one extreme case."""
    site = np.repeat(["dear", *(f"H{number}" for number in range(29))], 40)
    cost = {"normal": rng.normal, "skewed": rng.lognormal}[tail](size=len(site))
    cost += 4 * (site == "dear")
    return pd.DataFrame({"site": [*site, "tiny"], "cost": [*cost, 25.0]})


@pytest.mark.parametrize(("sign", "outcome"), [(1, "adverse"), (-1, "favourable")])
def test_one_extreme_case_of_a_skewed_outcome_names_nobody(fitted, tmp_path, sign, outcome):
    table = costs(np.random.default_rng(0), "skewed")
    table["cost"] *= sign
    card = bm.report_card(*fitted("cost ~ 1", table), outcome=outcome)
    assert card.table.loc["tiny", "prob_worse"] > 0.99
    assert (card.flagged.tolist(), card.withheld.tolist()) == (["dear"], ["tiny"])
    assert "tiny" not in card.discoveries().units
    card.to_html(tmp_path / "card.html")
    page = (tmp_path / "card.html").read_text(encoding="utf-8")
    assert "skewed" in page
    assert "Withheld: tiny" in page


def test_a_normal_outcome_has_nothing_withheld(fitted):
    table = costs(np.random.default_rng(0), "normal")
    card = bm.report_card(*fitted("cost ~ 1", table), outcome="adverse")
    assert set(card.flagged) == {"dear", "tiny"}


def test_a_missed_target_is_not_blamed_on_providers_without_evidence(fitted, tmp_path):
    table = pd.DataFrame(
        {"site": range(6), "cases": [300, 200, 0, 250, 220, 2], "y": [33, 22, 0, 30, 22, 0]}
    )
    fit = fitted("y ~ 1", table, trials="cases")
    card = bm.report_card(*fit, outcome="adverse", target_rate=0.02)
    assert card.table.loc["2", "prob_worse"] > 0.95
    assert card.table.loc["2", "decision"] == "not assessed"
    assert "2" not in card.flagged
    assert "providers that do not: provider 5." in " ".join(str(card).split())
    card.to_html(tmp_path / "card.html")
    assert "lack of cases: provider 2." in (tmp_path / "card.html").read_text(encoding="utf-8")


def test_a_list_of_mostly_wrong_flags_carries_a_caution(medpar_fit):
    card = bm.report_card(*medpar_fit, outcome="adverse", cost_ratio=10)
    assert str(card).startswith("Most of these flags are expected to be wrong.")
    result = card.sensitivity(cost_ratios=[10])
    listed = list(result.flagged.iloc[0, 0])
    assert result.false_discovery_rates.iloc[0, 0] == pytest.approx(
        1 - card.table.loc[listed, "prob_worse"].mean()
    )


def test_extreme_cases_that_chance_brought_together_name_nobody(fitted, medpar):
    # All hospitals are alike, but in this sample three hold two or three of the dearest stays.
    cost = np.random.default_rng(102).lognormal(8, 1.3, len(medpar))
    fit = fitted("cost ~ 1", medpar.assign(cost=cost), provider="provnum")
    card = bm.report_card(*fit, outcome="adverse")
    assert card.flagged.empty
    assert (card.table.loc[card.withheld, "cases"] > 20).any()
