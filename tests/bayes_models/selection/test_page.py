import numpy as np
import pandas as pd
import pytest

import bayes_models as bm
import inference
from tests.pages import MARKUP, NOT_CONVERGED, read_page


def test_the_answer_has_signs_stand_ins_and_forced_terms(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 5)), columns=[MARKUP, "down", "a", "age", "noise"])
    table["twin"] = table["a"] + 1e-3 * rng.normal(size=200)
    table["y"] = table[MARKUP] - table["down"] + table["a"] + rng.normal(size=200)
    space = bm.model_space(bm.selection_model("y ~ .", table, include=["age"]))
    page = read_page(space, tmp_path)
    assert page.headline == "The data support 2 of 5 candidates as predictors of “y”."
    assert f"“y” rises with {MARKUP}; it falls with down." in page.text
    assert "a with twin" in page.text or "twin with a" in page.text
    rows = {row[0]: row for row in page.rows("predictors")}
    verdicts = [rows[name][1] for name in ("down", "twin", "age", "noise")]
    assert verdicts == ["very likely", "unsettled", "always included", "unlikely"]
    effect = space.coefficients.loc["down", ["mean", "lower", "upper"]]
    shown = rows["down"][3].replace(" to", "").split()
    assert [*map(float, shown)] == pytest.approx(effect.tolist(), abs=0.005)
    assert all(MARKUP in texts for texts in page.plots)


def test_terms_that_share_one_effect_are_not_written_off(tmp_path):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(100, 1))
    table = pd.DataFrame(signal + 1e-3 * rng.normal(size=(100, 8))).add_prefix("x")
    table["y"] = signal[:, 0] + rng.normal(size=100)
    page = read_page(bm.model_space(bm.selection_model("y ~ .", table)), tmp_path)
    assert "single out none" in page.headline
    assert "Together they may still predict well" in page.text


def test_a_short_search_of_many_terms_is_flagged_whoever_sampled_it(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 601))).add_prefix("x")
    model = bm.selection_model("x0 ~ .", table)
    with pytest.warns(inference.ConvergenceWarning):
        post = inference.sample(model, 10, tune=10, chains=2, random_seed=1)
    post.attrs = {}  # as pm.sample leaves them
    page = read_page(bm.model_space(model, post), tmp_path)
    assert NOT_CONVERGED in page.text
    assert len(page.rows("predictors")) == 500
    assert "the likeliest 500 of 600" in page.text


def test_a_level_is_named_with_the_one_that_it_is_set_against(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.choice(["big", "mid", "small"], 200), "ward": [1, 2] * 100})
    table["y"] = table["size"].map({"big": 0, "mid": 3, "small": -3}) + rng.normal(size=200)
    page = read_page(bm.model_space(bm.selection_model("y ~ size + C(ward)", table)), tmp_path)
    assert (
        "“y” is higher for size = mid (against big); it is lower for size = small (against big)."
    ) in page.text
    assert page.rows("predictors")[-1][0] == "ward = 2"
