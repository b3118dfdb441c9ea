"""The moment priors as PyMC distributions, and their scale."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError
from scipy import integrate, stats

import bayes_models as bm
from bayes_models.selection.nonlocal_priors.densities import EXPONENTIAL, MOMENT, log_constants
from bayes_models.selection.nonlocal_priors.grouped import GroupedMoment
from tests.bayes_models.selection.nonlocal_priors.oracles import log_prior
from tests.monte_carlo import assert_mean

DISTRIBUTIONS = {"mom": bm.MOM, "t-mom": bm.TMOM, "emom": bm.EMOM}
each_prior = pytest.mark.parametrize("prior", DISTRIBUTIONS)


def evaluate(graph):
    return pytensor.function([], graph, mode="FAST_COMPILE")()


def density(prior, x, tau):
    return np.exp(log_prior(prior, np.asarray(x)[..., None], tau, 1.0))


@each_prior
def test_the_density_is_the_papers_and_vanishes_at_zero(prior):
    x = np.array([-7.0, -0.4, 0.05, 1.3])
    logp = evaluate(pm.logp(DISTRIBUTIONS[prior].dist(0.3), np.r_[x, 0.0]))
    np.testing.assert_allclose(logp[:-1], np.log(density(prior, x, 0.3)))
    assert logp[-1] == -np.inf
    assert integrate.quad(lambda x: density(prior, x, 0.3), 0, np.inf)[0] == pytest.approx(0.5)
    with pytest.raises(ParameterValueError):
        evaluate(pm.logp(DISTRIBUTIONS[prior].dist(-1.0), 1.0))


@pytest.mark.parametrize(
    "variable",
    [bm.MOM.dist, bm.EMOM.dist, bm.TMOM.dist, lambda tau, **size: bm.TMOM.dist(tau, 7, **size)],
)
def test_draws_follow_the_density(variable):
    tau = np.array([0.05, 2.0])
    draws = pm.draw(variable(tau, size=(4000, 2)), random_seed=1, mode="FAST_COMPILE")
    x = np.sinh(np.linspace(-7, 7, 8000))
    cdf = integrate.cumulative_trapezoid(np.exp(evaluate(pm.logp(variable(1.0), x))), x, initial=0)
    scaled = (draws / np.sqrt(tau)).ravel()
    assert stats.kstest(scaled, lambda values: np.interp(values, x, cdf)).pvalue > 0.001


@each_prior
def test_pymc_visits_both_sides_of_a_deep_gap_in_a_users_own_model(prior):
    with pm.Model():
        effect = DISTRIBUTIONS[prior]("effect", 0.2)
        pm.Normal("y", effect, 0.05, observed=0.004)
        post = pm.sample(
            400,
            tune=30,
            chains=1,
            random_seed=1,
            progressbar=False,
            compute_convergence_checks=False,
            compile_kwargs={"mode": "FAST_COMPILE"},
        )
    x = np.linspace(-1, 1, 2000)
    mass = density(prior, x, 0.2) * stats.norm.pdf(0.004, x, 0.05)
    assert_mean(post["posterior"]["effect"] > 0, mass[x > 0].sum() / mass.sum())
    assert_mean(post["posterior"]["effect"] ** 2, mass @ x**2 / mass.sum())


@pytest.mark.parametrize(("kind", "gap"), [(MOMENT, 1), (EXPONENTIAL, 1), (EXPONENTIAL, 0.1)])
def test_the_prior_of_a_factor_is_normalised_and_drawn_from(kind, gap):
    """Under the prior, N(x; 0, I) / prior(x) reweights draws to any normal expectation."""
    prior = GroupedMoment.dist(np.array([0, 0, 0, 1]), kind, gap)
    draws = pm.draw(prior, 3000, random_seed=1, mode="FAST_COMPILE")
    value = pt.dvector()
    logp = pytensor.function([value], pm.logp(prior, value), mode="FAST_COMPILE")
    weights = np.exp(stats.norm.logpdf(draws).sum(axis=1) - [logp(each) for each in draws])
    away = ((draws[:, :3] ** 2).sum(axis=1) > 2) & (draws[:, 3] ** 2 > 0.5)
    assert_mean((weights * away)[None], stats.chi2.sf(2, 3) * stats.chi2.sf(0.5, 1))


def test_the_exponential_constant_for_one_column_and_for_thousands():
    for gap in (1, 1e-3, 1e-9):
        found = log_constants(EXPONENTIAL, [1], gap)
        np.testing.assert_allclose(found, np.sqrt(2 * gap), rtol=0, atol=1e-10)
    np.testing.assert_allclose(log_constants(EXPONENTIAL, [5000], 1), 1, atol=1e-3)


@pytest.mark.parametrize(("prior", "paper"), [("mom", 0.139), ("emom", 0.048)])
def test_tau_leaves_the_stated_probability_on_smaller_effects(prior, paper):
    assert bm.tau_for_effect(0.126, prior) == pytest.approx(paper, abs=0.001)
    tau = bm.tau_for_effect(0.3, prior, probability=0.05)
    assert integrate.quad(lambda x: density(prior, x, tau), 0, 0.3)[0] == pytest.approx(0.025)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((0,), "smallest_effect"), ((0.1, "imom"), "prior"), ((0.1, "mom", 1), "probability")],
)
def test_a_bad_effect_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        bm.tau_for_effect(*arguments)
