import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy import optimize

import inference


def with_replicates(observed, replicates, bernoulli=False):
    with pm.Model() as model:
        level = pm.Uniform("level")
        (pm.Bernoulli if bernoulli else pm.Normal)("y", level, observed=observed)
    groups = {
        "posterior": {"level": (("chain", "draw"), np.full(replicates.shape[:2], 0.5))},
        "posterior_predictive": {"y": (("chain", "draw", "row"), replicates)},
    }
    return model, xr.DataTree.from_dict({name: xr.Dataset(each) for name, each in groups.items()})


def deviance(y, guess):
    return (y + 0.5) * np.log((y + 0.5) / (guess + 0.5)) + (1.5 - y) * np.log(
        (1.5 - y) / (1.5 - guess)
    )


@pytest.mark.parametrize("weight", [1.0, 3.0])
@pytest.mark.parametrize("bernoulli", [False, True])
def test_it_is_the_least_expected_loss_of_a_guess(bernoulli, weight):
    observed = np.array([0, 1, 1])
    replicates = np.random.default_rng(1).random((2, 100, 3))
    replicates = replicates < [0.2, 0.5, 0.9] if bernoulli else replicates
    loss = deviance if bernoulli else lambda y, guess: (y - guess) ** 2
    least = optimize.minimize(
        lambda guess: (loss(replicates, guess) + weight * loss(observed, guess)).sum() / 200,
        [0.5] * 3,
        bounds=[(0, 1)] * 3,
    )
    found = inference.predictive_loss(
        *with_replicates(observed, replicates, bernoulli), weight=weight
    )
    assert found.loss == ("bernoulli" if bernoulli else "squared")
    assert found.total == pytest.approx(least.fun)
    spread = loss(replicates, replicates.mean(axis=(0, 1))).sum() / 200
    assert (found.penalty, found.fit) == pytest.approx((spread, least.fun - spread))


@pytest.mark.parametrize("bernoulli", [False, True])
def test_the_error_is_the_spread_over_seeds(bernoulli):
    runs = np.random.default_rng(1).random((50, 2, 200, 3)) < [0.2, 0.5, 0.9]
    found = [inference.predictive_loss(*with_replicates([0, 0, 1], run, bernoulli)) for run in runs]
    ratio = np.std([each.total for each in found], ddof=1) / np.mean([each.error for each in found])
    assert ratio == pytest.approx(1, abs=3.5 / np.sqrt(2 * 50))


def test_replicates_are_simulated_for_any_model():
    model, post = with_replicates(np.array([0.5, 2.5]), np.zeros((2, 500, 2)))
    del post["posterior_predictive"]
    post = xr.DataTree.from_dict(
        {"posterior": post["posterior"].to_dataset().assign_coords(chain=[0, 1], draw=range(500))}
    )
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        found = inference.predictive_loss(model, post)
    assert abs(found.total - (2 + 2.0**2 / 2)) < 4 * found.error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "absolute"}, "`loss`"),
        ({"loss": "bernoulli"}, "0 and 1"),
        ({"weight": 0}, "`weight`"),
        ({"var_name": "level"}, "observed variables"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        inference.predictive_loss(*with_replicates([0.3], np.ones((2, 10, 1))), **options)
