import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_models as bm
from tests.bayes_models.providers.cases import example, fit


@pytest.fixture(scope="module")
def fitted(medpar):
    model = bm.provider_model("died ~ los + C(type)", medpar, provider="provnum")
    return model, fit(model)


def test_a_known_provider_against_the_draws(fitted, medpar):
    model, post = fitted
    patient = pd.DataFrame({"type": [3], "provnum": [30002], "los": [4]}, index=["p"])
    x = np.array([4, 0, 1]) - medpar[["los", "type2", "type3"]].mean().to_numpy()
    draws = post.posterior
    risk = expit(draws["provider_effect"].sel(provider="30002") + draws["coef"].to_numpy() @ x)
    row = bm.predict(model, post, patient, prob=0.5).loc["p"]
    assert row["mean"] == pytest.approx(float(risk.mean()))
    assert float((risk < row["lower"]).mean()) == pytest.approx(0.25, abs=1e-3)
    assert float((risk > row["upper"]).mean()) == pytest.approx(0.25, abs=1e-3)
    assert not row["new_provider"]


@pytest.mark.parametrize("effects", ["dirichlet", "normal"])
def test_a_new_provider_is_like_a_fitted_one_with_no_cases(effects):
    table = pd.DataFrame({"site": list("ABCDEZ"), "y": [5, 7, 30, 33, 6, 0], "n": [100] * 5 + [0]})
    options = {"provider": "site", "trials": "n", "effects": effects}
    models = [bm.provider_model("y ~ 1", rows, **options) for rows in (table, table[:5])]
    empty, new = (
        bm.predict(m, fit(m, 5000), pd.DataFrame({"site": ["Z"]}), prob=0.6).iloc[0] for m in models
    )
    assert new["new_provider"]
    assert not empty["new_provider"]
    # Rates have sd 0.16 at most; each mean rests on over 10,000 effective draws.
    assert new["mean"] == pytest.approx(empty["mean"], abs=4 * 0.16 * np.sqrt(2 / 10_000))


def test_exposure_scales_the_expected_count():
    table = example("poisson")
    priors = bm.ProviderPriors(base_sd=0.5, concentration=1)
    model = bm.provider_model("y ~ x", table, provider="provider", exposure="size", priors=priors)
    post = fit(model)
    counts = bm.predict(model, post, table)["mean"]
    rates = bm.predict(model, post, table.drop(columns="size"))["mean"]
    np.testing.assert_allclose(counts, rates * table["size"])
    assert abs(counts.sum() - table["y"].sum()) < np.sqrt(table["y"].sum())


@pytest.mark.parametrize(
    ("change", "message"),
    [({"type": 7}, "unseen"), ({"los": np.nan}, "missing"), ({"provnum": "030001"}, "'30001' was")],
)
def test_bad_new_rows(fitted, medpar, change, message):
    with pytest.raises(ValueError, match=message):
        bm.predict(*fitted, medpar.head(2).assign(**change))
