import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import logit

from bayes_models.providers.card.case_mix import case_mix
from bayes_models.providers.card.population import Population
from bayes_models.providers.card.rates import provider_rates
from bayes_models.providers.data import inverse_link


def by_definition(fit):
    """Loop over draws, providers and patients."""
    data = fit.data
    cases = data.by_provider(data.size)
    overall = data.outcome.mean()
    direct, indirect, expected = [], [], []
    for effects, coef in zip(fit.effects.pooled, fit.coef, strict=True):
        risk = data.covariates @ coef + data.offset

        def means(effect, risk=risk):
            return inverse_link(data.family, effect + risk)

        average = brentq(lambda effect: means(effect).mean() - overall, -20, 20)
        predicted = data.by_provider(means(effects[data.provider_index]))
        expected.append(data.by_provider(means(average)))
        direct.append([means(effect).mean() for effect in effects])
        if data.family == "gaussian":
            indirect.append(overall + (predicted - expected[-1]) / cases)
        else:
            indirect.append(overall * predicted / expected[-1])
    table = {"expected": np.mean(expected, axis=0) / (cases if data.family == "gaussian" else 1)}
    for name, draws in (("direct_rate", direct), ("indirect_rate", indirect)):
        table[name] = np.mean(draws, axis=0)
        table[f"{name}_lower"] = np.quantile(draws, 0.025, axis=0, method="lower")
        table[f"{name}_upper"] = np.quantile(draws, 0.975, axis=0, method="higher")
    return pd.DataFrame(table, fit.providers)


@pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])
def test_rates_follow_their_definitions(simulated, family):
    fit = simulated(family, 600)
    exact = by_definition(fit)
    np.testing.assert_allclose(
        provider_rates(fit, Population(fit), 0.95)[list(exact)], exact, rtol=5e-4
    )


@pytest.mark.parametrize(("family", "base"), [("binomial", -1), ("binomial", -4.5), ("poisson", 0)])
def test_binned_rows_keep_rates_within_half_a_percent(simulated, family, base):
    fit = simulated(family, 12_000, coef_sd=0.05, base=base)
    assert len(case_mix(fit, fit.data.provider_index).size) < 2_000
    exact = by_definition(fit)
    np.testing.assert_allclose(
        provider_rates(fit, Population(fit), 0.95)[list(exact)], exact, rtol=5e-3
    )


@pytest.mark.parametrize("family", ["binomial", "poisson", "gaussian"])
@pytest.mark.parametrize("target", [0.001, 0.2, 0.9])
def test_the_target_effect_gives_the_population_that_rate(simulated, family, target):
    fit = simulated(family, 600)
    effect = Population(fit).effect(target)
    risk = fit.data.covariates @ fit.coef.T + fit.data.offset[:, None]
    np.testing.assert_allclose(inverse_link(family, effect + risk).mean(0), target, rtol=1e-3)
    assert abs(effect.mean() - logit(target)) > 0.1
