"""Completed tables keep what was there, and draw the rest from the posterior."""

import numpy as np
import pandas as pd
import pytest

import bayes_models as bm
from tests.bayes_models.mixtures.cases import TINY, TINY_FAMILIES, fit
from tests.monte_carlo import assert_mean


def test_observed_cells_and_types_are_untouched():
    rng = np.random.default_rng(0)
    whole, words = rng.integers(1, 6, 60), rng.choice(["low", "mid", "high", "top"], 60)
    ordered = pd.Categorical(words, ["none", "low", "mid", "high", "top"], ordered=True)
    full = pd.DataFrame(
        {
            "single": rng.normal(size=60).astype("float32"),
            "byte": pd.array(rng.integers(0, 256, 60), "UInt8"),
            "arrow": pd.array(rng.gamma(2, size=60), "double[pyarrow]"),
            "count": pd.array(whole, "int64[pyarrow]"),
            "typed count": whole.astype(str),
            "flag": pd.array(whole > 2, "boolean"),
            "text": words,
            "object": pd.Series(whole, dtype=object),
            "day": pd.to_datetime(whole, unit="D"),
            "category": ordered,
            "grade": ordered,
            "rating": pd.array(whole, "Int8"),
            "unmodelled": words,
        }
    )
    table = full.mask(rng.random(full.shape) < 0.3).set_axis(np.arange(60) // 2)
    families = [
        bm.Gaussian(["single", "byte"]),
        bm.Gamma("arrow"),
        bm.Poisson(["count", "typed count"]),
        bm.Categorical(["flag", "text", "object", "day", "category"]),
        bm.Cub(["grade", "rating"]),
    ]
    before, model = table.copy(), bm.mixture_model(table, families, 1)
    copies = bm.impute(model, fit(model), 3)
    for copy in copies:
        assert copy.columns[copy.isna().any()].tolist() == ["unmodelled"]
        pd.testing.assert_frame_equal(copy.mask(table.isna().to_numpy()), table)
        assert set(copy["object"]) == set(whole)
    assert not copies[0].equals(copies[1])
    pd.testing.assert_frame_equal(table, before)


def test_draws_carry_the_uncertainty_of_the_parameters():
    """With one component, two blanks agree as often as two draws from a Pólya urn do."""
    table = pd.DataFrame({"word": ["a", "b", None, None]})
    model = bm.mixture_model(table, components=1)
    copies = bm.impute(model, fit(model), 1000)
    assert_mean([[copy["word"][2] == copy["word"][3] for copy in copies]], 0.6)


@pytest.mark.parametrize("components", [2, "dirichlet"])
def test_blanks_follow_their_rows_cluster(components):
    table = pd.DataFrame({"n": [0, 1, 60, 50] * 10, "word": ["a", "a", "b", "b"] * 10})
    table.loc[[0, 2], "word"] = None
    model = bm.mixture_model(table, [bm.Poisson("n"), bm.Categorical("word")], components)
    words = pd.DataFrame(copy["word"] for copy in bm.impute(model, fit(model), 40))
    assert (words[0] == "a").mean() > 0.8 < (words[2] == "b").mean()


def test_an_incomplete_row_of_several_copies_is_written_out():
    model = bm.mixture_model(TINY, TINY_FAMILIES, 2, weights="times")
    (copy,) = bm.impute(model, fit(model), 1)
    assert copy.index.tolist() == [0, 1, 2, 3, 4, 4, 5]
    assert copy["times"].tolist() == [2, 1, 0, 1, 1, 1, 1]
