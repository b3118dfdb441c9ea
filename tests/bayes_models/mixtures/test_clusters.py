"""What a user sees of a mixture: clusters, predictions, plots, and awkward data."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import bayes_models as bm
import inference
from tests.bayes_models.mixtures.cases import TINY, TINY_FAMILIES, blobs, fit
from tests.family_proofs import UNCOMPILED
from tests.monte_carlo import assert_same_mean

PAIR = bm.Gaussian(["a", "b"])
CORNERS = [(0, 0), (10, 0), (0, 10)]


def cluster(table, families=PAIR, components=3, **options):
    model = bm.mixture_model(table, families, components, **options)
    return bm.clusters(model, fit(model))


@pytest.fixture(scope="module")
def mixed():
    """Two clusters, told apart by a number and a word, on an awkward index with blanks."""
    table, truth = blobs([(0, 0), (4, 2)], 100)
    rng = np.random.default_rng(1)
    table["<b>$x$"] = np.where(rng.random(200) < 0.15 + 0.7 * truth, "oui", "_non")
    table = table.mask(rng.random(table.shape) < 0.1).set_axis([f"r{k // 2}" for k in range(200)])
    table.iloc[0] = None
    model = bm.mixture_model(table, components=2)
    return table, truth, model, fit(model)


def test_twelve_clusters_are_found_with_no_setting_changed():
    table, truth = blobs([(9 * i, 9 * j) for i in range(4) for j in range(3)], 40)
    model = bm.mixture_model(table)
    found = bm.clusters(model, fit(model))
    assert not any(note.startswith("Clusters") for note in found.notes)
    assert found.n_clusters.idxmax() == len(found.components) == 12
    assert adjusted_rand_score(truth, found.labels) == 1
    np.testing.assert_allclose(found.probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("case", ["duplicates", "offset", "tiny units", "outlier", "surplus"])
def test_awkward_data_give_the_plain_answer(case):
    table, truth = blobs(CORNERS, 60)
    changed, components = {
        "duplicates": (pd.concat([table, pd.DataFrame({"a": [10.0] * 40, "b": 10.0})]), 4),
        "offset": (table + 1e9, 3),
        "tiny units": (table * [1e-9, 1], 3),
        "outlier": (pd.concat([table, pd.DataFrame({"a": [1e4], "b": -1e4})]), "sparse"),
        "surplus": (table, 6),
    }[case]
    model = bm.mixture_model(changed, PAIR, components)
    post = fit(model)
    assert all(np.isfinite(values).all() for values in post.posterior.values())
    assert adjusted_rand_score(truth, bm.clusters(model, post).labels[:180]) > 0.97


def test_rounding_makes_no_clusters():
    table, truth = blobs([(60,), (76,)], 400, sd=2.5)
    model = bm.mixture_model(table.round())
    post = fit(model)
    found = bm.clusters(model, post)
    assert adjusted_rand_score(truth, found.labels) > 0.97
    large = post.posterior["sd"].where(post.posterior["component_size"] > 300)
    assert float(large.mean()) == pytest.approx(
        table.round().groupby(truth).std().mean()["a"], 0.03
    )
    edges = found.plot_density().patches[0].get_data().edges
    np.testing.assert_allclose(edges % 1, 0.5)
    plt.close("all")


def test_clusters_of_strays_or_of_one_value_are_pointed_out():
    table, _ = blobs([(0, 0), (10, 0)], 80)
    table.loc[:29, "a"], table.loc[30] = -99, [500, 500]
    model = bm.mixture_model(table, PAIR)
    notes = "\n".join(bm.clusters(model, fit(model)).notes)
    assert "one repeated value: 0 ('a' = -99)." in notes
    assert "outliers than groups: 3." in notes


def test_components_with_one_mean_keep_their_labels_in_all_chains_and_seeds():
    table, truth = blobs([(0, 0), (0, 0)], 150)
    model = bm.mixture_model(table.mul(1 + 5 * truth, axis=0), PAIR, 2)
    spreads = [fit(model, seed=seed).posterior["sd"].sel(column="a") for seed in (1, 2, 3)]
    wide = [(sd > 3).mean(["chain", "draw"]).to_numpy().tolist() for sd in spreads]
    assert wide[0] in ([0, 1], [1, 0])
    assert wide[0] == wide[1] == wide[2]


def test_a_t_family_scores_outliers():
    table, _ = blobs(CORNERS, 60)
    table.loc[7] = [25, 25]
    scores = cluster(table, bm.StudentT(["a", "b"])).outlier_scores
    assert scores.idxmax() == 7
    assert scores.median() < 0.1 < 0.8 < scores[7]


def test_summary_is_on_the_index_and_says_what_was_chosen(mixed):
    table, truth, model, post = mixed
    found = bm.clusters(model, post)
    assert found.labels.index.equals(table.index)
    assert (found.labels == truth).mean() > 0.9
    assert found.outlier_scores is None
    weights = post.posterior["weight"].mean(["chain", "draw"])
    np.testing.assert_allclose(found.probabilities.iloc[0], weights)
    assert "Categorical for '<b>$x$'" in repr(found)
    assert "<b>" not in found._repr_html_()
    for loss in ("vi", "binder"):
        assert (bm.clusters(model, post, loss=loss).labels == found.labels).mean() > 0.93


def test_prediction_is_the_posterior_mean_of_the_density(mixed):
    _, _, model, post = mixed
    new = pd.DataFrame({"<b>$x$": ["oui", None], "other": 1, "b": [1.0, None], "a": [None, None]})
    found, draws = bm.predict(model, post, new), post.posterior
    b = draws.sel(column="b", level="<b>$x$=oui")
    parts = b["weight"] * b["probability"] * stats.norm.pdf(1.0, b["mean"], b["sd"])
    parts, total = parts.to_numpy(), parts.sum("component").to_numpy()
    assert found["density"].tolist() == pytest.approx([total.mean(), 1])
    assert found["probability_1"][0] == pytest.approx(parts[..., 1].mean() / total.mean())
    ends = found.loc[0, ["lower", "upper"]].tolist()
    assert ends == pytest.approx(np.quantile(total, [0.025, 0.975]), rel=0.01)
    with pytest.raises(ValueError, match="'peut-être', unseen"):
        bm.predict(model, post, new.assign(**{"<b>$x$": "peut-être"}))
    with pytest.raises(ValueError, match="no column 'a'"):
        bm.predict(model, post, new.drop(columns="a"))


def test_log_likelihood_is_ready_for_loo(mixed):
    table, _, _, _ = mixed
    scores = []
    for components in (1, 2):
        model = bm.mixture_model(table, components=components)
        loo = az.loo(bm.log_likelihood(model, fit(model), draws=250), pointwise=True)
        assert np.array_equal(loo.elpd_i["row"], np.flatnonzero(table.notna().any(axis=1)))
        scores.append(loo.elpd)
    assert scores[1] > scores[0] + 20


def test_saved_draws_serve_and_foreign_ones_are_refused(mixed, tmp_path):
    table, _, model, post = mixed
    post.to_netcdf(tmp_path / "post.nc")
    with xr.open_datatree(tmp_path / "post.nc") as saved:
        assert bm.clusters(model, saved).table.equals(bm.clusters(model, post).table)
    with pytest.raises(ValueError, match="does not belong"):
        bm.clusters(bm.mixture_model(table.fillna({"a": 0}), components=2), post)


def test_draws_of_another_sampler_are_relabelled(mixed):
    _, _, model, post = mixed
    draws = post.posterior.to_dataset().drop_vars(["component_size", "n_clusters"])
    swapped = draws.isel(chain=[2, 3], component=[1, 0]).assign_coords(component=[0, 1])
    both = xr.concat([draws.isel(chain=[0, 1]), swapped], "chain")
    theirs = xr.DataTree.from_dict({"posterior": both})
    assert inference.diagnose(model, theirs).converged
    found = bm.clusters(model, theirs)
    assert found.labels.equals(bm.clusters(model, post).labels)
    assert found.n_clusters.to_dict() == {2: 1.0}


def test_plots_draw_users_text_as_text(mixed):
    found = bm.clusters(*mixed[2:])
    assert len(found.plot_pairs()[0, 0].lines) == 2
    fitted = found.plot_density("a").lines[-1]
    assert np.trapezoid(fitted.get_ydata(), fitted.get_xdata()) == pytest.approx(1, abs=0.02)
    ax = found.plot_density("<b>$x$")
    assert ax.lines[-1].get_ydata().sum() == pytest.approx(1)
    assert ax.get_xlabel() == r"<b>\$x\$"
    legend = found.plot_profiles()[0, 2].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["_non", "oui"]
    assert found.plot_n_clusters().patches[0].get_height() == 1
    plt.close("all")


@pytest.mark.parametrize("components", [3, "sparse", "dirichlet"])
def test_known_labels_stay_and_leave_room_for_a_new_class(components):
    table, truth = blobs(CORNERS, 40)
    names = np.array(["z", "y", "new 1"])[truth]
    table["kind"] = np.where((truth < 2) & (np.arange(120) < 30), names, None)
    wrong = np.flatnonzero(truth == 0)[-1]
    table.loc[wrong, "kind"] = names[wrong] = "y"
    found = cluster(table, bm.Gaussian(["a", "b"], "EEE"), components, labels="kind")
    assert found.labels.tolist() == names.tolist()
    assert found.uncertainty[wrong] < 1e-12


def test_discriminant_analysis_predicts_classes_as_the_table_has_them():
    table, truth = blobs(CORNERS, 20)
    model = bm.mixture_model(table.assign(kind=10 * truth), PAIR, 3, labels="kind")
    new = pd.DataFrame(CORNERS, columns=["a", "b"])
    assert bm.predict(model, fit(model), new)["cluster"].tolist() == [0, 10, 20]


def test_weights_are_copies_of_rows():
    counted = pd.DataFrame({"n": [0, 1, 3, 8, 12, 30], "times": [2, 3, 1, 3, 2, 0]})
    expanded = counted.loc[counted.index.repeat(counted["times"])]
    models = [
        bm.mixture_model(counted, bm.Poisson("n"), 2, weights="times"),
        bm.mixture_model(expanded, bm.Poisson("n"), 2),
    ]
    posts = [fit(model, seed=seed) for seed, model in enumerate(models)]
    copies = (
        bm.log_likelihood(models[0], posts[0], expand=True),
        bm.log_likelihood(*models[1:], posts[1]),
    )
    assert_same_mean(*(post.posterior["weight"] for post in posts))
    assert_same_mean(*(post.log_likelihood["observation"] for post in copies))


@pytest.mark.parametrize("components", ["sparse", "dirichlet"])
def test_a_seed_fixes_the_draws_whatever_the_cores(components):
    model = bm.mixture_model(TINY, TINY_FAMILIES, components)
    one, two = (inference.sample(model, 500, cores=k, random_seed=3) for k in (1, 2))
    xr.testing.assert_equal(one.posterior.to_dataset(), two.posterior.to_dataset())


@pytest.mark.parametrize("components", [2, "dirichlet"])
def test_pymc_simulates_from_the_declaration(components):
    table = pd.DataFrame({"n": [0, 1, 0, 1, 50, 60, 55, 52]})
    model, options = bm.mixture_model(table, bm.Poisson("n"), components), {"mode": UNCOMPILED}
    prior = pm.sample_prior_predictive(5, model, random_seed=1, compile_kwargs=options)
    assert prior.prior_predictive["observation"].shape == (1, 5, 8, 1)
    post = inference.complete(model, fit(model), draws=25)
    replicates = pm.sample_posterior_predictive(
        post, model, random_seed=1, compile_kwargs=options, progressbar=False
    ).posterior_predictive["observation"]
    assert ((replicates < 6) | (replicates > 30)).mean() > 0.97
    assert 0.35 < (replicates > 30).mean() < 0.65
    assert bm.clusters(model, post).labels.tolist() == [0] * 4 + [1] * 4
    assert inference.sample(model.copy(), random_seed=1).attrs["sampler"] == "fast"
