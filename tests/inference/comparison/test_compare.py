"""Comparison of models that ``inference`` knows nothing about."""

import arviz_stats
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import special, stats

import inference
from inference.comparison import importance
from inference.comparison.stacking import stacking_weights
from tests.inference.comparison.evidence.cases import SHAPE, assert_evidence, tree
from tests.inference.normal_mean import NormalMean

Y = np.random.default_rng(0).normal(1.0, 1, 40)


def fitted(y=Y, prior_sd=1.0, seed=1):
    """With the log-likelihood stored, so that no graph is compiled."""
    model = NormalMean(y, prior_sd).model()
    post = inference.sample(model, random_seed=seed)
    mean = post["posterior"]["mean"]
    post["log_likelihood"] = xr.Dataset(
        {"y": xr.apply_ufunc(stats.norm.logpdf, xr.DataArray(y, dims="row"), mean)}
    )
    return model, post


@pytest.fixture(scope="module")
def fits():
    return {"tight": fitted(prior_sd=0.02), "<wide>": fitted(), "wider": fitted(Y, 1.5, seed=2)}


@pytest.fixture(scope="module")
def result(fits):
    return inference.compare(fits)


def test_the_table_agrees_with_closed_forms(result):
    exact = {"tight": NormalMean(Y, 0.02), "<wide>": NormalMean(Y), "wider": NormalMean(Y, 1.5)}
    for name, row in result.table.iterrows():
        error = result.scores[name].loo.monte_carlo_error
        assert abs(row["elpd"] - exact[name].left_out.sum()) < 4.5 * error < 0.3
        assert abs(row["log_evidence"] - exact[name].log_evidence) < 4.5 * row["evidence_error"]
    chances = special.softmax([exact[name].log_evidence for name in result.table.index])
    np.testing.assert_allclose(result.table["probability"], chances, atol=0.005)
    assert result.table["loo_within_error"].tolist() == [True, True, False]
    assert "Within the error of it" in repr(result)
    assert "bic" not in result.table


def test_scores_and_weights_are_arviz_own(fits, result):
    theirs = {
        name: arviz_stats.loo(post, pointwise=True, reff=1) for name, (_, post) in fits.items()
    }
    for name, each in theirs.items():
        ours = result.scores[name].loo
        np.testing.assert_allclose(ours.table["elpd"], each.elpd_i)
        np.testing.assert_allclose(ours.table["pareto_k"], each.pareto_k)
        assert (ours.error, ours.effective_parameters) == pytest.approx((each.se, each.p))
    weights = arviz_stats.compare(theirs, round_to="none")["weight"]
    np.testing.assert_allclose(result.weights(), weights[result.table.index], atol=0.02)


def test_even_weights_among_many_units_are_left_raw_at_no_loss(monkeypatch):
    y = np.random.default_rng(0).normal(size=600) * np.r_[[8.0] * 10, np.ones(590)]
    model, post = fitted(y)
    found, draws = inference.loo(model, post), post["posterior"]["mean"].size
    monkeypatch.setattr(importance, "_MANY_UNITS", len(y))
    smoothed = inference.loo(model, post)
    raw = found.table["pareto_k"].isna()
    assert 0 < raw.sum() < len(y)
    assert smoothed.table["pareto_k"][raw].max(skipna=False) < 0.5
    pd.testing.assert_frame_equal(found.table[~raw], smoothed.table[~raw])
    np.testing.assert_allclose(found.table["elpd"], smoothed.table["elpd"], rtol=0, atol=1 / draws)
    assert abs(found.elpd - smoothed.elpd) < found.monte_carlo_error
    assert abs(found.elpd - NormalMean(y).left_out.sum()) < 4.5 * found.monte_carlo_error


@pytest.mark.parametrize("scale", [1, 2500, 10**7])
def test_stacking_takes_counts_and_scores_too_low_for_an_exponential(scale):
    scores = np.array([[-2000.0, -2900.0], [-2900.0, -2000.0], [-3000.0, -3000.0]])
    weights = stacking_weights(scores, scale * np.array([3.0, 1.0]))
    np.testing.assert_allclose(weights, [0.75, 0.25, 0], atol=2e-3)


def test_the_monte_carlo_error_has_its_stated_size():
    found = [inference.loo(*fitted(Y[:5], seed=seed)) for seed in range(25)]
    scores = [(f.elpd - NormalMean(Y[:5]).left_out.sum()) / f.monte_carlo_error for f in found]
    assert 0.001 < stats.chi2.cdf(np.square(scores).sum(), len(scores)) < 0.999


def test_the_log_likelihood_is_computed_if_it_is_not_stored(fits, result):
    model, post = fits["wider"]
    bare = inference.loo(model, post.drop_nodes("log_likelihood"))
    assert bare.elpd == pytest.approx(result.table.loc["wider", "elpd"])
    with pytest.raises(ValueError, match="no unit='provider'"):
        inference.loo(model, post.drop_nodes("log_likelihood"), unit="provider")


def test_a_likelihood_that_is_a_potential_is_compared_by_its_evidence():
    with pm.Model() as model:
        pm.Potential("fit", pm.logp(pm.Normal.dist(pm.Normal("mean"), 1), Y).sum())
    post = xr.DataTree.from_dict({"posterior": fitted()[1]["posterior"].to_dataset()})
    found = inference.compare(
        {"own": (model, post, inference.evidence(model, post, normalised="fit"))}
    )
    assert found.by == "evidence"
    assert found.notes[0].startswith("own: No LOO.")


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_rows_with_imputed_cells_have_an_evidence_and_no_loo():
    with pm.Model() as model:
        pm.MvNormal(
            "y", np.zeros(2), [[1, 0.6], [0.6, 1]], observed=np.array([[1, np.nan], [0, 0]])
        )
    draws = np.random.default_rng(0).normal(0.6, 0.8, (*SHAPE, 1))
    found = inference.compare({"imputed": (model, tree(y_unobserved=draws))})
    assert "includes its imputed cells" in " ".join(found.notes)
    truth = stats.norm.logpdf(1) - np.log(2 * np.pi * 0.8)
    assert_evidence(found.scores["imputed"].evidence, truth)


def test_a_failure_of_psis_is_reported():
    found = inference.compare({"one": fitted(np.array([0.0, 0.1, 30.0]))}, criteria="loo")
    assert not found.table["loo_reliable"].iloc[0]
    assert "PSIS failed" in found.notes[0]
    assert "unreliable" in found.verdict


@pytest.mark.parametrize(
    ("y", "message"),
    [(Y[1:], "different data"), (2 * Y, "different data"), (Y[::-1].copy(), "another order")],
)
def test_other_data_are_refused(fits, y, message):
    with pytest.raises(ValueError, match=message):
        inference.compare(fits | {"other": fitted(y)})


def test_other_units_are_refused(fits):
    model, post = fitted()
    post["log_likelihood"] = post["log_likelihood"].to_dataset().coarsen(row=4).sum()
    with pytest.raises(ValueError, match="40 observations against 10"):
        inference.compare(fits | {"grouped": (model, post)})


def test_relative_evidence_is_never_mixed_with_absolute(fits):
    relative = inference.Evidence(3.0, 0.0, "exact", relative_to="the null model")
    found = inference.compare(fits | {"tight": (*fits["tight"], relative)})
    assert np.isnan(found.table.loc["tight", "log_evidence"])
    assert found.table["log_relative_evidence"].dropna().to_dict() == {"tight": 3.0}
    assert "probability" not in found.table


def test_bad_arguments_are_named(fits):
    for options, message in [
        ({"criteria": "aic"}, "`criteria=`"),
        ({"criteria": "loo", "by": "bic"}, "`by=`"),
        ({"criteria": "bic"}, "cannot be ranked by BIC"),
        ({"folds": 1}, "`folds`"),
        ({"var_name": "z"}, "`var_name=`"),
    ]:
        with pytest.raises(ValueError, match=message):
            inference.compare(fits, **options)
    with pytest.raises(ValueError, match=r"'mixed'.*does not belong"):
        inference.compare({"mixed": (fits["tight"][0], fits["wider"][1])})
    with pytest.raises(TypeError, match=r"Expected \(model, post\)"):
        inference.compare({"bare": fits["tight"][1]})


def test_output_and_averages(result):
    assert "<wide>" not in result._repr_html_()
    assert [label.get_text() for label in result.plot().get_yticklabels()] == [*result.table.index]
    means = pd.Series(
        {k: float(p["posterior"]["mean"].mean()) for k, (_, p) in result.fits.items()}
    )
    average = result.average(lambda _, post: float(post["posterior"]["mean"].mean()), "evidence")
    assert average == pytest.approx(means @ result.table["probability"], abs=1e-3)


class Failing(NormalMean):
    def sampler(self):
        raise KeyboardInterrupt if self.prior_sd == 3 else FloatingPointError("no good")


def test_a_grid_keeps_what_did_not_fail():
    def build(sd, kind):
        if kind == "absent":
            return None
        return {"plain": NormalMean, "failing": Failing}[kind](Y, sd).model()

    axes = {"sd": [0.02, 1.0], "kind": ["failing", "plain", "absent", "unknown"]}
    found = inference.grid(build, axes, criteria="evidence", random_seed=1)
    assert found.table.index.tolist() == [(1.0, "plain"), (0.02, "plain")]
    assert [type(error) for error in found.failures.values()] == [FloatingPointError, KeyError] * 2
    assert "no good" in repr(found)
    assert found.plot().get_xlabel() == "sd"
    with pytest.raises(FloatingPointError):
        inference.grid(build, axes | {"kind": "failing"})


def test_ctrl_c_keeps_the_fits_so_far():
    def build(sd):
        return (Failing if sd == 3 else NormalMean)(Y, sd).model()

    found = inference.grid(build, {"sd": [1, 3, 5]}, criteria="evidence", random_seed=1)
    assert list(found.fits) == [1]
    assert found.notes == ["Interrupted after 1 of 3 fits."]
