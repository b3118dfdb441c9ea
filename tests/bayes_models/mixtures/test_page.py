import numpy as np
import pandas as pd
import pytest

import bayes_models as bm
import inference
from tests.pages import MARKUP, NOT_CONVERGED, read_page


def test_weighted_rows_are_counted_and_the_least_sure_come_first(tmp_path):
    table = pd.DataFrame(
        {MARKUP: [1, 2, 3, 9, 19, 20, 22, 50], "times": [20, 30, 20, 1, 10, 10, 10, 0]},
        ["a", "b", "c", MARKUP, "e", "f", "g", "absent"],
    )
    model = bm.mixture_model(table, [bm.Poisson(MARKUP)], 2, weights="times")
    post = inference.sample(model, random_seed=1)
    found = bm.clusters(model, post, prob=0.5)
    page = read_page(found, tmp_path)
    assert "its 50% interval" in page.text
    assert (found.components["lower"] > bm.clusters(model, post).components["lower"]).all()
    assert page.headline == "The 101 rows were divided into 2 clusters."
    assert f"Cluster 0, {found.components['rows'][0]} rows: low “{MARKUP}” (about 2)." in page.text
    assert "set beforehand" in page.text
    assert "set beforehand" in repr(found)
    assert NOT_CONVERGED not in page.text
    rows = page.rows("rows")
    assert (len(rows), rows[0][0]) == (7, MARKUP)
    assert float(rows[0][2][:-1]) == pytest.approx(100 - 100 * found.uncertainty[MARKUP], abs=0.1)
    assert all(MARKUP in texts for texts in page.plots)


def test_many_rows_and_clusters_give_a_short_page_under_a_banner(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.poisson(30 * rng.integers(1, 5, (6000, 2)) ** 2), columns=["a", "b"])
    model = bm.mixture_model(table, [bm.Poisson(["a", "b"])], 16)
    with pytest.warns(inference.ConvergenceWarning):
        post = inference.sample(model, 5, tune=5, chains=1, random_seed=1)
    page = read_page(bm.clusters(model, post), tmp_path)
    assert NOT_CONVERGED in page.text
    assert (len(page.rows("clusters")), len(page.rows("rows"))) == (12, 1000)
    assert "1,000 least certain" in page.text
    assert len(page.source) < 600_000
