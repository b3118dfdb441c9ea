"""Predictions, printed results and plots."""

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayes_models as bm
from bayes_models.selection.normalising import estimate_log_total
from tests.bayes_models.selection.cases import MIXED, brute_force, mixed, numeric, sample


@pytest.fixture(scope="module")
def fitted():
    model = bm.selection_model(MIXED, mixed())
    return model, sample(model), bm.model_space(model)


def test_predictions_average_over_models(fitted):
    model, post, space = fitted
    table = mixed()
    x = model.free_RVs[0].tag.specification.data.design.matrix(table)
    expected = (
        table["y"].mean() + (x - x.mean(axis=0)) @ brute_force(MIXED, table, "zellner-siow")[1]
    )
    exact = bm.predict(model, None, table)
    np.testing.assert_allclose(exact["mean"], expected, atol=1e-8)
    assert exact.equals(bm.predict(model, space, table))
    np.testing.assert_allclose(bm.predict(model, space, table.iloc[[5], ::-1]), exact[5:6])
    # The interval for a new observation holds its share of the sampler's mixture of normals.
    draws = bm.model_space(model, post).draws
    means = draws.intercept + (x - x.mean(axis=0)) @ draws.coef.T
    for name, level in [("predictive_lower", 0.025), ("predictive_upper", 0.975)]:
        below = stats.norm.cdf(exact[[name]].to_numpy(), means, draws.noise_sd)
        error = below.std(axis=1) * np.sqrt(1 / 2000 + 1 / 2000)
        assert (abs(below.mean(axis=1) - level) < 4.5 * error).all()


def test_new_data_that_cannot_be_encoded(fitted):
    model, post, _ = fitted
    with pytest.raises(ValueError, match="'f' has 'z', unseen in fitting"):
        bm.predict(model, post, mixed()[:1].assign(f="z"))
    with pytest.raises(ValueError, match="x3"):
        bm.predict(model, post, mixed().drop(columns="x3"))


def test_results_of_another_model_are_refused(fitted):
    _, post, space = fitted
    for other in (
        bm.selection_model(MIXED, mixed(), prior="intrinsic"),
        bm.selection_model(MIXED, mixed().eval("y = y + x3")),
        bm.selection_model(MIXED, mixed().eval("x3 = x3 * 2")),
    ):
        with pytest.raises(ValueError, match="model"):
            bm.model_space(other, post)
        with pytest.raises(ValueError, match="another model"):
            bm.predict(other, space, mixed())


def test_an_edited_model_is_not_enumerated():
    with bm.selection_model("y ~ .", numeric(20, 3)) as model:
        pm.Potential("penalty", -model["model_size"])
    with pytest.raises(ValueError, match=r"edited.*'penalty'"):
        bm.model_space(model)


@pytest.mark.parametrize("option", [{"top": 0}, {"prob": 95}, {"cores": 0}])
def test_bad_options(fitted, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        bm.model_space(fitted[0], **option)


def test_a_saved_posterior_gives_the_same_summary(fitted, tmp_path):
    model, post, _ = fitted
    post.to_netcdf(tmp_path / "post.nc")
    with xr.open_datatree(tmp_path / "post.nc") as loaded:
        assert repr(bm.model_space(model, loaded)) == repr(bm.model_space(model, post))


def test_a_total_that_no_draw_supports_is_not_relied_on():
    """Sixty tied pairs: independent indicators almost never propose an allowed model."""
    visits = np.repeat(np.random.default_rng(0).random((500, 60)) < 0.5, 2, axis=1)

    def log_weight(models):
        return np.where((models[:, ::2] == models[:, 1::2]).all(axis=1), 0.0, -np.inf)

    log_total, reliable = estimate_log_total(
        log_weight, ((),) * 120, np.full(120, 0.5), visits, np.arange(500), np.zeros(500)
    )
    assert np.isfinite(log_total)
    assert not reliable


def test_names_stay_text_in_pages_and_plots():
    names = {"x0": "<b>é 1</b>", "x1": r"$\bad{$", "x2": "chain"}
    model = bm.selection_model("y ~ .", numeric(40, 3).rename(columns=names))
    space = bm.model_space(model, sample(model))
    assert list(space.inclusion.index) == list(names.values())
    assert "<b>" not in space._repr_html_()
    assert "&lt;b&gt;é 1" in space._repr_html_()
    space.plot_models().figure.canvas.draw()
    space.plot_coefficients(names["x1"])[0].figure.canvas.draw()
    plt.close("all")


def test_plots_show_the_results(fitted):
    model, post, space = fitted
    ranked = space.inclusion.sort_values(ascending=False)
    ax = space.plot_inclusion()
    assert [bar.get_width() for bar in ax.patches] == ranked.tolist()
    assert [label.get_text() for label in ax.get_yticklabels()] == ranked.index.tolist()

    cells = space.plot_models(5).collections[0]
    assert (cells.get_array() == space.indicators[:5][ranked.index].T.to_numpy()).all()
    np.testing.assert_allclose(
        np.diff(cells.get_coordinates()[0, :, 0]), space.top["probability"][:5]
    )

    spike = space.plot_coefficient("x3").lines[-1].get_xydata()
    assert spike.tolist() == [[0, 0], [0, 1 - space.inclusion["x3"]]]

    ax = bm.plot_priors({"exact": space, "search": bm.model_space(model, post)}, terms=4)
    assert len(ax.patches) == 8
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["exact", "search"]
    plt.close("all")
