"""Small tables, and a way to sample them."""

import numpy as np
import pandas as pd

import bayes_models as bm
import inference

PRIORS = ["mom", "t-mom", "emom", "normal"]
FAMILIES = ["probit", "gaussian"]
#: A factor, an interaction and, with ``include="w"``, a forced term.
STRUCTURED = "y ~ a * b + group + w"


def example(family, rows=40):
    """`a` and `b` are correlated enough for the sampler to move them together."""
    rng = np.random.default_rng(3)
    a, c, w, other, noise = rng.standard_normal((5, rows))
    group = np.resize(["p", "q", "r"], rows)
    latent = 0.3 + 0.5 * a - 0.3 * c + 0.5 * (group == "q") + noise
    y = (latent > 0).astype(int) if family == "probit" else 10 + 3 * latent
    columns = {"a": a + 2, "b": 5 * (0.85 * a + 0.5 * other), "c": c, "w": w, "group": group}
    return pd.DataFrame(columns | {"y": y})


def fit(formula, table, draws=None, **options):
    model = bm.selection_model(formula, table, **options)
    return model, inference.sample(model, draws, cores=1, random_seed=1)


def standardised(values):
    values = np.asarray(values, float)
    return (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)
