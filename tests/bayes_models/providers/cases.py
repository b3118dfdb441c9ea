"""Simulated providers for each kind of outcome."""

import numpy as np
import pandas as pd
from scipy.special import expit

import inference

OUTCOMES = {
    "binary": {"family": "binomial"},
    "trials": {"trials": "size"},
    "poisson": {"exposure": "size"},
    "gaussian": {"family": "gaussian"},
}
FORMULA = "y ~ x + beds + rare"


def layout(outcome, rng, providers=7, rows=35):
    """Uneven providers with a patient covariate, a provider covariate, a rare one and an offset."""
    provider = np.concatenate([np.arange(providers), rng.integers(4, size=rows - providers)])
    return pd.DataFrame(
        {
            "provider": provider,
            "x": rng.normal(provider / 4, 1),
            "beds": rng.normal(size=providers)[provider],
            "rare": np.isin(np.arange(rows), [5, 9]) * 1.0,
            "shift": rng.normal(0, 0.3, rows),
            "size": rng.integers(5, 15, rows) if outcome in ("trials", "poisson") else 1,
        }
    )


def observe(outcome, table, eta, rng, noise_sd=1.0):
    if outcome == "gaussian":
        return table.assign(y=rng.normal(eta, noise_sd))
    if outcome == "poisson":
        return table.assign(y=rng.poisson(table["size"] * np.exp(eta)))
    return table.assign(y=rng.binomial(table["size"], expit(eta)))


def example(outcome, seed=0):
    rng = np.random.default_rng(seed)
    table = layout(outcome, rng)
    return observe(outcome, table, 0.5 * table["x"] - 1 + 0.7 * (table["provider"] % 2), rng)


def fit(model, draws=None, seed=1, **options):
    return inference.sample(model, draws, random_seed=seed, progressbar=False, **options)
