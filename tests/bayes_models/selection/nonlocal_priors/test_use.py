"""Non-local selection through the public calls: hard data, predictions and the choice of τ."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy.special import ndtr

import bayes_models as bm
import inference
from examples import colon_classification, nonlocal_simulation
from inference.sampling.contract import find_specification
from tests.bayes_models.selection.nonlocal_priors.cases import FAMILIES, STRUCTURED, example, fit
from tests.monte_carlo import assert_same_mean

each_family = pytest.mark.parametrize("family", FAMILIES)


def inclusion(post):
    return post["sample_stats"]["inclusion_probability"]


def noise_table(rows, columns):
    return pd.DataFrame(np.random.default_rng(0).standard_normal((rows, columns))).add_prefix("x")


@pytest.fixture(scope="module")
def diagnosis():
    table = example("probit").assign(y=lambda t: np.where(t["y"], "ill", "well"))
    return table, *fit("y ~ a + c + group", table, family="probit", event="ill")


@each_family
def test_units_origins_and_reference_levels_change_nothing(family):
    table = example(family)
    moved = table.assign(a=table["a"] * 1e-9, b=table["b"] + 1e3, w=table["w"] + 1e9)
    moved["group"] = table["group"].map({"p": "z", "q": "q", "r": "a"})
    if family == "gaussian":
        moved["y"] += 1e9
    posts = [
        fit(STRUCTURED, each, 1000, family=family, prior="mom", include="w")[1]
        for each in (table, moved)
    ]
    assert_same_mean(*(inclusion(post).drop_sel(term="w") for post in posts))
    assert (posts[1]["posterior"]["included"].sel(term="w") == 1).all()


def test_many_rows_of_nearly_equal_columns():
    x = noise_table(10_000, 4)
    table = x.assign(x1=0.995 * x["x0"] + 0.0999 * x["x1"], y=x["x0"] + x["x3"])
    model, post = fit("y ~ x0 + x1 + x2", table, prior="mom")
    assert bm.model_space(model, post).highest == ("x0",)


@pytest.mark.parametrize("prior", ["mom", "t-mom"])
@each_family
def test_a_perfect_fit_has_a_finite_answer(family, prior):
    x = noise_table(30, 3)
    table = x.assign(y=x["x0"] > 0 if family == "probit" else 2 * x["x0"])
    model, post = fit("y ~ .", table, family=family, prior=prior)
    assert bm.model_space(model, post).inclusion["x0"] > 0.999
    assert bm.predict(model, post, table).notna().all(axis=None)


@pytest.mark.parametrize("prior", ["mom", "emom", "normal"])
@pytest.mark.parametrize(("largest", "columns"), [(1000, 5), (30, 90)])
def test_large_effects_neither_inflate_the_noise_nor_hide_others(prior, largest, columns):
    x = noise_table(80, columns + 1)
    x, noise = x.iloc[:, :-1], x.iloc[:, -1]
    table = x.assign(y=largest * (x["x0"] - x["x1"]) + 1.5 * x["x2"] + noise)
    model, post = fit("y ~ .", table, 300, prior=prior)
    space = bm.model_space(model, post)
    assert float(post["posterior"]["noise_sd"].median()) == pytest.approx(noise.std(), rel=0.12)
    assert space.median == ("x0", "x1", "x2")
    assert ["was raised" in note for note in space.notes] == [True]


def test_hundreds_of_large_effects_widen_the_kernel():
    x = noise_table(900, 251)
    table = x.iloc[:, 1:].assign(y=3 * x.sum(axis=1) - 2 * x["x0"])
    specification = find_specification(bm.selection_model("y ~ .", table, prior="mom"))
    assert specification.variance == pytest.approx(3**2 / 3, rel=0.25)  # pMOM has E θ² = 3τφ


@pytest.mark.parametrize(("prior", "include"), [("mom", ["year", "square"]), ("t-mom", None)])
def test_a_curve_in_calendar_years_is_found(prior, include):
    """Its two coefficients are hundreds of standard deviations, and neither helps alone."""
    x = noise_table(30, 2).assign(year=np.arange(1990.0, 2020)).eval("square = year**2")
    table = x.eval("y = 0.2 * (year - 2004.5)**2 + x1")
    _, post = fit("y ~ year + square + x0", table, 300, prior=prior, include=include)
    assert float(post["posterior"]["noise_sd"].median()) == pytest.approx(x["x1"].std(), rel=0.15)
    assert float(post["posterior"]["coef"].sel(column="square").mean()) == pytest.approx(0.2, 0.05)


def test_the_widening_ignores_units_and_reference_levels_and_obeys_the_cap():
    table = example("gaussian").eval("y = y + 40 * (group == 'q') + 20 * a")
    moved = table.assign(a=table["a"] * 1e-9, y=table["y"] + 1e9)
    moved["group"] = table["group"].map({"p": "z", "q": "q", "r": "a"})
    first, second, capped = (
        find_specification(bm.selection_model(STRUCTURED, each, prior="mom", max_size=most))
        for each, most in [(table, None), (moved, None), (table, 1)]
    )
    assert first.widened
    assert first.variance == second.variance
    assert not capped.widened


def test_the_user_is_told_when_a_stated_tau_inflates_the_noise():
    x = noise_table(50, 3)
    table = x.assign(y=10 * x["x0"] + x["x2"])
    (model, post), heavy = (
        fit("y ~ x0 + x1", table, prior=each, tau=0.348) for each in ("mom", "t-mom")
    )
    noise, reference = (float(each["posterior"]["noise_sd"].mean()) for each in (post, heavy[1]))
    assert noise > 2 * reference
    assert reference == pytest.approx(x["x2"].std(), rel=0.1)
    assert "inflates noise_sd" in repr(bm.model_space(model, post))
    assert not bm.model_space(*heavy).notes


@each_family
def test_more_columns_than_rows(family):
    x = noise_table(14, 15)
    table = x.assign(y=x["x0"] > 0 if family == "probit" else x["x0"] + x["x1"] ** 2)
    model, post = fit("y ~ .", table, family=family, prior="emom")
    assert post["posterior"]["model_size"].max() == 12
    assert bm.predict(model, post, table.head(1)).notna().all(axis=None)


@each_family
def test_identical_columns_share_their_probability(family):
    with pytest.warns(UserWarning, match="identical"):
        _, post = fit(
            "y ~ a + c + twin", example(family).eval("twin = -2 * a"), family=family, prior="mom"
        )
    included = post["posterior"]["included"]
    assert included.sel(term=["a", "twin"]).sum("term").max() == 1
    assert_same_mean(inclusion(post).sel(term="a"), inclusion(post).sel(term="twin"))


def test_an_interaction_that_adds_nothing_to_its_parents_is_left_out_and_named():
    table = example("gaussian").eval("high = 1.0 * (a > 2)").eval("highest = 1.0 * (a > 2.5)")
    space = bm.model_space(*fit("y ~ high * highest", table, prior="mom"))
    assert space.inclusion["high:highest"] == 0
    assert "No model holds 'high:highest'" in repr(space)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tau": 0}, "tau"),
        ({"tau": np.nan}, "tau"),
        ({"smallest_effect": "0.1"}, "smallest_effect"),
        ({"tau": 1, "smallest_effect": 0.1}, "not both"),
        ({"include": ["a", "c", "total"]}, "nothing to select"),
    ],
)
def test_bad_options_are_named(options, message):
    table = example("probit").eval("total = a + c")
    with pytest.raises(ValueError, match=message):
        bm.selection_model("y ~ a + c + total", table, family="probit", **options)


def test_collinear_forced_terms_are_refused():
    table = example("probit").eval("total = a + c")
    with pytest.raises(ValueError, match=r"forced terms.*collinear"):
        bm.selection_model("y ~ .", table, family="probit", include=["a", "c", "total"])


def test_a_seed_fixes_the_draws_whatever_the_chunks_and_cores(diagnosis, monkeypatch, tmp_path):
    table, model, post = diagnosis
    monkeypatch.setattr("inference.sampling.chains.CHUNK_SECONDS", 0.002)
    again = inference.sample(model, cores=2, random_seed=1)
    np.testing.assert_array_equal(again["posterior"]["coef"], post["posterior"]["coef"])
    again.to_netcdf(tmp_path / "post.nc")
    with xr.open_datatree(tmp_path / "post.nc") as saved:
        assert bm.predict(model, saved, table).equals(bm.predict(model, post, table))


def test_class_probabilities_are_those_of_the_declaration(diagnosis):
    table, model, post = diagnosis
    few = post.isel(chain=[0], draw=slice(40), missing_dims="ignore")
    logp = pm.compute_log_likelihood(
        few,
        model=model,
        extend_inferencedata=False,
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    of_observed = np.exp(logp["outcome"]).mean(["chain", "draw"])
    found = bm.predict(model, few, table.drop(columns="y"))
    np.testing.assert_allclose(
        found["mean"], np.where(table["y"] == "ill", of_observed, 1 - of_observed)
    )
    assert (found["class"] == np.where(found["mean"] > 0.5, "ill", "well")).all()


def test_intervals_are_quantiles_of_the_probability(diagnosis):
    table, model, post = diagnosis
    centred = pd.get_dummies(table[["a", "c", "group"]], drop_first=True).astype(float)
    centred -= centred.mean()
    eta = post["posterior"]["coef"].values @ centred.values[7] + post["posterior"]["intercept"]
    row = bm.predict(model, post, table.iloc[[7]], prob=0.8).loc[7]
    expected = np.quantile(ndtr(eta), [0.1, 0.9])
    np.testing.assert_allclose(row[["lower", "upper"]].astype(float), expected, atol=2e-3)


def test_costs_move_the_threshold_and_allow_other_actions(diagnosis):
    table, model, post = diagnosis
    found = bm.predict(model, post, table, costs={"ill": 1, "well": 2})
    assert (found["class"] == np.where(found["mean"] > 2 / 3, "ill", "well")).all()
    np.testing.assert_allclose(
        found["expected_loss"], np.minimum(found["mean"], 2 - 2 * found["mean"])
    )
    space = bm.model_space(model, post)
    assert bm.predict(model, space, table, costs={"ill": 1, "well": 2}).equals(found)
    loss = pd.DataFrame({"ill": [0, 1, 0.3], "well": [1, 0, 0.3]}, ["treat", "wait", "refer"])
    found = bm.predict(model, post, table, costs=loss)
    assert ((found["class"] == "refer") == found["mean"].between(0.3, 0.7)).all()
    assert found["class"].nunique() > 1


def test_bad_requests_for_predictions_are_named(diagnosis):
    table, model, post = diagnosis
    for costs in ({"ill": 1}, {"ill": 1, "well": -1}, 3):
        with pytest.raises(ValueError, match="cost"):
            bm.predict(model, post, table, costs=costs)
    with pytest.raises(ValueError, match="unheard"):
        bm.predict(model, post, table.assign(group="unheard"))
    with pytest.raises(ValueError, match="no rows"):
        bm.predict(model, post, table.head(0))
    with pytest.raises(ValueError, match=r"inference\.sample"):
        bm.predict(model, None, table)
    other = bm.selection_model("y ~ a + c + group", table, family="probit", event="ill", tau=1)
    with pytest.raises(ValueError, match="tau"):
        bm.predict(other, post, table)


@pytest.mark.parametrize(
    ("family", "prior"), [("gaussian", "mom"), ("probit", "mom"), ("gaussian", "g")]
)
def test_the_predictive_loss_agrees_with_simulated_replicates(family, prior):
    model, post = fit("y ~ a + c", example(family), family=family, prior=prior)
    known = inference.predictive_loss(model, post)
    with model:
        pm.Potential("nothing", pm.math.constant(0.0))  # an edit, so replicates are simulated
    del post.attrs["settings"]
    with pytest.warns(UserWarning, match="Potential"):
        post["posterior_predictive"] = pm.sample_posterior_predictive(
            post, model, random_seed=1, progressbar=False, compile_kwargs={"mode": "FAST_COMPILE"}
        )["posterior_predictive"]
    simulated = inference.predictive_loss(model, post)
    assert simulated.error > known.error
    assert abs(simulated.total - known.total) < 4.5 * simulated.error


def test_the_chosen_tau_has_the_least_loss():
    x = noise_table(60, 3)
    model = bm.selection_model("y ~ x0 + x1", x.assign(y=2 * x["x0"] > x["x2"]), family="probit")
    choice = bm.choose_tau(model, [1.0, 0.001, 0.01], random_seed=1, cores=1)
    assert choice.tau == 1.0 == choice.table["total"].idxmin()
    assert choice.table["tied"].tolist() == [False, False, True]
    assert inference.predictive_loss(choice.model, choice.post).total == choice.table["total"].min()
    assert "end of the grid" in repr(choice)
    with pytest.raises(ValueError, match="two different"):
        bm.choose_tau(model, [1.0, 1.0])
    with pytest.raises(ValueError, match="prior="):
        bm.choose_tau(bm.selection_model("x0 ~ .", x))


@pytest.mark.calibration
def test_the_papers_simulation(calibration_scale):
    table = nonlocal_simulation.compare(4 * calibration_scale, ["mom"])
    # Accuracy varies by up to 0.03 between training sets, and the paper's error is 0.003.
    error = np.hypot(0.03 / np.sqrt(4 * calibration_scale), 0.003)
    np.testing.assert_allclose(table["ours"], table["paper"], atol=4 * error)


@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
def test_colon_tissue_is_classified_as_well_as_by_the_lasso(public_data):
    genes = colon_classification.read_genes(public_data / "alon_colon.csv")
    training, test = genes.iloc[np.arange(62) % 3 > 0], genes.iloc[::3]
    ours = colon_classification.selection(training, test, "mom", draws=300, tune=100, chains=1)
    errors = (np.array([ours, colon_classification.lasso(training, test)]) - [test["tumour"]]) ** 2
    excess = errors[0] - errors[1]
    assert excess.mean() < 2 * excess.std(ddof=1) / np.sqrt(len(test))
    assert errors[0].mean() < test["tumour"].var(ddof=0)
