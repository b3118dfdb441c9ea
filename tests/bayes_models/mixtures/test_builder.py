"""What `mixture_model` chooses, and what it refuses."""

import numpy as np
import pandas as pd
import pytest

import bayes_models as bm
from bayes_models.families.choice import choose_families
from tests.bayes_models.mixtures.cases import TINY, TINY_FAMILIES


def test_families_follow_the_column_types():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "height": rng.normal(170, 9, 300),
            "age": pd.array(rng.integers(18, 90, 300), "int64[pyarrow]"),
            "answer": rng.integers(1, 6, 300),
            "smokes": pd.array(rng.random(300) < 0.3, "boolean"),
            "town": rng.choice(["Aix", "Nîmes"], 300),
            "visits": rng.negative_binomial(1, 0.2, 300),
            "spent": rng.gamma(4, 500, 300).round() * (rng.random(300) < 0.8),
            "percent": 25 * rng.integers(5, size=300),
            "dose": rng.choice([0.5, 1.0, 2.0], 300),
        }
    )
    chosen = {type(f).__name__: f.columns for f in choose_families(table, list(table))}
    assert chosen == {
        "Gaussian": ("height", "age", "spent"),
        "Categorical": ("answer", "smokes", "town", "percent", "dose"),
        "Poisson": ("visits",),
    }
    wide = pd.DataFrame(rng.normal(size=(20, 40)))
    assert choose_families(wide, list(wide))[0].covariance == bm.FactorAnalytic(2)


def test_the_choice_is_logged_and_the_table_left_alone(caplog):
    table = TINY.rename(columns={"count": "chain", "word": "draw"})
    before = table.copy()
    bm.mixture_model(table, weights="times", labels="group")
    assert "Categorical for 'chain', 'draw'" in caplog.text
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.arange(30), "like an identifier"),
        ([f"p{k}" for k in range(30)], "like an identifier"),
        ([*map(str, range(29)), "n/a"], "numbers as text"),
        (pd.date_range("2020", periods=30), "make them numbers"),
        ([np.nan] * 30, "has no values"),
        ([np.inf, *np.linspace(0, 1, 29)], "infinite in row 0"),
        (["a"] * 30, "constant"),
    ],
)
def test_unusable_columns_are_named(column, message):
    with pytest.raises(ValueError, match=f"'x'.*{message}"):
        bm.mixture_model(pd.DataFrame({"x": column}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": TINY[:0]}, "no rows"),
        ({"data": TINY[:1]}, "at least two rows"),
        ({"data": TINY[["count", "word", "word"]]}, "more than one column named 'word'"),
        ({"components": 0}, "whole number from 1 to 500"),
        ({"components": 2.5}, "whole number"),
        ({"components": "dp"}, '"sparse" or "dirichlet"'),
        ({"components": 2, "max_components": 5}, "sparse"),
        ({"components": 1, "labels": "group"}, "2 classes"),
        ({"labels": "word"}, "two roles"),
        ({"weights": "time"}, "Did you mean 'times'"),
        ({"data": TINY.assign(w=0.5), "weights": "w"}, "not a whole number"),
        ({"data": TINY.assign(w=1e6), "weights": "w", "components": "dirichlet"}, "limited to"),
        ({"concentration": -1}, "positive"),
        ({"families": [bm.Poisson("count"), bm.Gamma("count")]}, "more than once"),
        ({"families": bm.Gamma("count")}, "zero or negative in row 0"),
        ({"families": bm.Cub("count", 5)}, "off its scale"),
        ({"families": bm.Cub("times")}, "scale of 4 to"),
        ({"families": bm.Cub("count", feeling="word")}, "Cells are missing"),
        ({"families": bm.Cub("count", feeling="times + I(2 * times)")}, "combination"),
    ],
)
def test_bad_arguments_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        bm.mixture_model(**{"data": TINY, "families": TINY_FAMILIES} | options)
