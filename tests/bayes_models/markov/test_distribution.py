"""The forward Op and the distribution that users put in their own models."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError
from scipy import stats

import bayes_models as bm
from tests.bayes_models.markov.cases import Enumeration, counts, fit, poisson_logs, stationary
from tests.family_proofs import UNCOMPILED
from tests.monte_carlo import assert_same_mean

MOVES = np.array([[0.7, 0.2, 0.1], [0.3, 0.5, 0.2], [0.1, 0.1, 0.8]])
ONWARD = np.array([[0.7, 0.3, 0.0], [0.0, 0.5, 0.5], [0.0, 0.0, 1.0]])
RATES, VALUES = np.array([1.0, 4.0, 9.0]), np.array([0, 3, np.nan, 8, 11, 2])


def observed_logp(*arguments, **options):
    with pm.Model() as model:
        bm.HiddenMarkov("y", *arguments, **options)
    return model.logp().eval(mode=UNCOMPILED)


def test_the_log_density_by_enumeration():
    logs, initial = poisson_logs(VALUES, RATES), np.array([0.2, 0.3, 0.5])
    emission = pm.Poisson.dist(RATES)
    expected = Enumeration(logs, stationary(MOVES), MOVES).log_likelihood
    assert observed_logp(MOVES, emission, observed=VALUES) == pytest.approx(expected)

    varying = np.random.default_rng(0).dirichlet(np.ones(3), (5, 3))
    parts = Enumeration(logs[:4], initial, varying[:3]), Enumeration(logs[4:], initial, varying[4:])
    found = observed_logp(varying, emission, initial, [4, 2], observed=VALUES)
    assert found == pytest.approx(sum(each.log_likelihood for each in parts))


def test_vector_emissions_that_change_with_time():
    rng = np.random.default_rng(0)
    means, values = rng.standard_normal((5, 3, 2)), rng.standard_normal((5, 2))
    logs = stats.norm.logpdf(values[:, None], means).sum(axis=2)
    values[2], logs[2] = np.nan, 0.0
    found = observed_logp(MOVES, pm.MvNormal.dist(means, np.eye(2)), observed=values)
    assert found == pytest.approx(Enumeration(logs, stationary(MOVES), MOVES).log_likelihood)


def test_a_state_that_falls_far_behind_is_not_lost():
    """The scaled recursion would drop state 0, to which there is no way back."""
    logs = np.array([[0.0, 0, 0], [-2000, 0, 0], [0, -3000, -3000], [0, -3000, -3000]])
    found = bm.forward_log_likelihood(logs, ONWARD, [1.0, 0, 0]).eval(mode=UNCOMPILED)
    assert found == pytest.approx(Enumeration(logs, [1.0, 0, 0], ONWARD).log_likelihood)


@pytest.mark.parametrize("pattern", [MOVES, ONWARD])
def test_the_gradient_by_finite_differences(pattern):
    def value(logs, weights, first):
        moves = weights * pattern / (weights * pattern).sum(axis=1, keepdims=True)
        return bm.forward_log_likelihood(logs, moves, pt.special.softmax(first, axis=0), [4, 2])

    point = [poisson_logs(VALUES, RATES), np.ones((3, 3)), np.arange(3.0)]
    pytensor.gradient.verify_grad(value, point, rng=np.random.default_rng(0), mode=UNCOMPILED)


def test_the_op_compiles_with_numba():
    logs = pt.dmatrix()
    value = bm.forward_log_likelihood(logs, MOVES, MOVES[0])
    function = pytensor.function([logs], [value, pt.grad(value, logs)], mode="NUMBA")
    exact = Enumeration(poisson_logs(VALUES, RATES), MOVES[0], MOVES)
    found, smoothed = function(poisson_logs(VALUES, RATES))
    assert found == pytest.approx(exact.log_likelihood)
    np.testing.assert_allclose(smoothed, exact.smoothed)


def test_draws_follow_the_chain():
    emission = pm.Normal.dist([0.0, 1.0, 2.0], 0.01)
    series = bm.HiddenMarkov.dist(MOVES, emission, [0, 0, 1.0], [2] * 3000, shape=6000)
    first, second = pm.draw(series, 2, random_seed=0, mode=UNCOMPILED).round().astype(int)
    assert (first[::2] == 2).all()
    assert (first != second).any()
    assert stats.chisquare(np.bincount(first[1::2]), 3000 * MOVES[2]).pvalue > 1e-4


def test_bad_arguments_are_refused():
    emission = pm.Poisson.dist(RATES)
    with pytest.raises(ParameterValueError, match="sum to 1"):
        observed_logp(2 * MOVES, emission, MOVES[0], observed=VALUES)
    with pytest.raises(ValueError, match="sum to the steps"):
        observed_logp(MOVES, emission, lengths=[2, 2], observed=VALUES)
    with pytest.raises(ValueError, match="do not match"):
        observed_logp(np.eye(2), emission, [1.0, 0], observed=VALUES)
    with pytest.raises(ValueError, match="wholly observed"):
        observed_logp(MOVES, emission, observed=[[1, np.nan], [1, 2]])
    with pytest.raises(TypeError, match="must be a distribution"):
        observed_logp(MOVES, RATES, observed=VALUES)


@pytest.mark.calibration
def test_a_users_model_under_nutpie_agrees_with_the_fast_sampler(calibration_scale):
    if calibration_scale == 1:
        pytest.skip("compiling the graph takes half a minute; `make calibrate` runs it")
    table = counts(200)
    table.loc[::9, "n"] = np.nan
    ready = bm.hidden_markov_model(table, bm.Poisson("n"), 2, start="stationary")
    family = ready["rate"].tag.specification.series.rows.joint.parts[0]
    with pm.Model():
        moves = pm.Dirichlet("transition", np.ones((2, 2)))
        rate = pm.Gamma("rate", family.prior_shape[0], family.prior_rate[0], shape=2)
        bm.HiddenMarkov("n", moves, pm.Poisson.dist(rate), observed=table["n"])
        post = pm.sample(nuts_sampler="nutpie", chains=2, cores=1, random_seed=1, progressbar=False)
        replicas = pm.sample_posterior_predictive(post, random_seed=1, progressbar=False)
    ours = fit(ready).posterior
    assert_same_mean(np.sort(post.posterior["rate"]), ours["rate"][..., 0])
    assert_same_mean(
        *(np.trace(x["transition"].to_numpy(), 0, 2, 3) for x in (post.posterior, ours))
    )
    assert replicas.posterior_predictive["n"].mean() == pytest.approx(table["n"].mean(), rel=0.1)
