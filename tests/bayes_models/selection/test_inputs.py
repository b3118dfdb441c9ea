"""Hard data give a defined answer or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

import bayes_models as bm
from tests.bayes_models.selection.cases import MIXED, PRIORS, brute_force, mixed, numeric, sample


def space_of(formula, table, **options):
    return bm.model_space(bm.selection_model(formula, table, **options))


@pytest.mark.parametrize("prior", PRIORS)
def test_ten_thousand_rows_at_correlation_0995(prior):
    table = numeric(10_000, 4, correlation=0.995, effects=[5, 5])
    assert table["y"].corr(table["x0"] + table["x1"]) > 0.99
    top = space_of("y ~ .", table, prior=prior).top
    expected = brute_force("y ~ .", table, prior)[0]["log_bayes_factor"]
    np.testing.assert_allclose(sorted(top["log_bayes_factor"]), sorted(expected), atol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.assign(y=t["y"] + 1e9),
        lambda t: t.assign(x1=t["x1"] * 1e-9, x0=t["x0"] * 1e150),
        lambda t: t.assign(x1=t["x1"] + 1e6, x0=t["x0"] + 1e9, y=t["y"] * 1e-9),
        lambda t: t.assign(f=pd.Categorical(t["f"], ["c", "unused", "a", "b"])),
        lambda t: t.sample(frac=1, random_state=0).set_axis([7] * len(t)),
        lambda t: t.convert_dtypes(),
    ],
    ids=["origin", "units", "both", "reference level", "rows", "nullable"],
)
def test_what_should_not_matter_does_not(change):
    table = change(mixed())
    untouched = table.copy()
    before, after = space_of(MIXED, mixed()), space_of(MIXED, table)
    # Adding 1e9 rounds the data themselves to 1e-7.
    np.testing.assert_allclose(after.inclusion, before.inclusion, atol=1e-6)
    np.testing.assert_allclose(
        after.top["log_bayes_factor"], before.top["log_bayes_factor"], atol=1e-5
    )
    pd.testing.assert_frame_equal(table, untouched)


@pytest.mark.parametrize("prior", PRIORS)
def test_a_perfect_fit(prior):
    table = numeric(30, 5).eval("y = x0 - 2 * x3")
    model = bm.selection_model("y ~ .", table, prior=prior)
    for space in (bm.model_space(model), bm.model_space(model, sample(model))):
        assert space.highest == ("x0", "x3")
        assert "perfectly" in repr(space)
        assert np.isfinite(space.top["log_bayes_factor"]).all()
        assert np.isfinite(space.coefficients).all(axis=None)
        assert np.isfinite(bm.predict(model, space, table)).all(axis=None)


def test_identical_columns_never_stand_together_and_the_user_is_told():
    with pytest.warns(UserWarning, match="identical columns.*'x0' and 'copy'"):
        model = bm.selection_model("y ~ .", numeric(40, 3).eval("copy = 3 - 2 * x0"))
    post = sample(model)
    exact, found = bm.model_space(model), bm.model_space(model, post)
    assert exact.n_models == 12
    assert exact.inclusion["x0"] == pytest.approx(exact.inclusion["copy"])
    assert abs(found.inclusion["x0"] - exact.inclusion["x0"]) < 4.5 * found.monte_carlo_error["x0"]
    assert post.posterior["included"].sel(term=["x0", "copy"]).sum("term").max() == 1
    for space in (exact, found):
        assert not space.indicators[["x0", "copy"]].all(axis=1).any()
        assert "identical columns" in repr(space)


def test_a_term_that_cannot_be_estimated_is_named():
    table = mixed().assign(z=lambda t: t["x0"].where(t["h"] == "u", 1.0))
    space = space_of("y ~ h * z", table)
    assert space.inclusion["h:z"] == 0
    assert "Models with 'h:z' have probability zero" in repr(space)


def test_14_rows_with_15_predictors_fit_and_predict():
    table = numeric(14, 15)
    model = bm.selection_model("y ~ .", table)
    assert bm.model_space(model).n_models == 2**15 - 1 - 15 - 105
    for post in (None, sample(model)):
        (row,) = bm.predict(model, post, table.drop(columns="y")[3:4]).itertuples()
        assert row.Index == 3
        assert row.predictive_lower < row.lower < row.mean < row.upper < row.predictive_upper


def test_rows_with_missing_cells_are_dropped_only_on_request():
    table = numeric(30, 3)
    holed = table.assign(x1=table["x1"].mask(table.index < 2))
    with pytest.raises(ValueError, match="x1"):
        bm.selection_model("y ~ .", holed)
    space = space_of("y ~ .", holed, missing="drop")
    assert space.top.equals(space_of("y ~ .", table[2:]).top)
    assert "missing cells: 2" in repr(space)


@pytest.mark.parametrize(
    ("formula", "table", "options", "message"),
    [
        ("y ~ .", mixed().assign(x2=4.0), {}, "'x2' is constant"),
        ("y ~ .", mixed().assign(y=4.0), {}, "'y' is constant"),
        ("y ~ .", mixed().assign(x2=np.inf), {}, "x2"),
        ("y ~ .", mixed()[:2], {}, "at least 3 rows"),
        ("y ~ .", mixed()[:0], {}, "no rows"),
        ("y ~ 1", mixed(), {}, "no terms"),
        ("y ~ f * h", mixed().query("f != 'b' or h != 'v'"), {}, "no row has f = 'b' and h = 'v'"),
        ("y ~ .", numeric(14, 15), {"prior": "fractional"}, "trains on 17 rows"),
        ("y ~ .", mixed(), {"prior": "jeffreys"}, "zellner-siow"),
        ("y ~ .", mixed(), {"g": 10}, "only to prior='g'"),
        ("y ~ .", mixed(), {"prior": "g", "g": -1}, "above 0"),
        ("y ~ .", mixed(), {"prior": "hyper-g", "a": 2}, "above 2"),
        ("y ~ .", mixed(), {"tau": 1}, "does not apply"),
        ("y ~ .", mixed(), {"family": "probit", "prior": "g"}, "for linear regression"),
        ("y ~ .", mixed(), {"include": "age"}, "'age', which is not a term"),
        ("y ~ .", mixed(), {"include": ["f", "h"], "max_size": 1}, "at least 2"),
        ("y ~ .", mixed(), {"inclusion": 1.0}, "between 0 and 1"),
        ("y ~ .", mixed(), {"expected_size": 6}, "between 0 and 6"),
        ("y ~ .", mixed(), {"model_prior": "uniform", "inclusion": 0.2}, "takes neither"),
        ("y ~ .", mixed().eval("s = x0 + x1"), {"include": ["x0", "x1", "s"]}, "collinear"),
    ],
)
def test_errors_name_their_cause(formula, table, options, message):
    with pytest.raises(ValueError, match=message):
        bm.selection_model(formula, table, **options)


def test_an_outcome_of_labels_is_pointed_to_the_probit_family():
    table = numeric(30, 3).assign(y=["smoker", "nonsmoker"] * 15)
    with pytest.raises(ValueError, match=r'only text.*`family="probit"`'):
        bm.selection_model("y ~ .", table)
