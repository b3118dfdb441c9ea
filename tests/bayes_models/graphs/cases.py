"""Tables and prior draws for the tests of graph models, written without the package's help."""

import numpy as np
import pandas as pd
import pytest

import inference
from bayes_models.graphs.priors import GIVEN, LEARNED
from inference.sampling.contract import find_specification
from tests.family_proofs import UNCOMPILED


def sample(model, draws=None, **options):
    return inference.sample(model, draws, **{"random_seed": 1, "progressbar": False} | options)


def only_when_calibrating(calibration_scale):
    """For proofs whose compiling would take longer than the other tests together."""
    if calibration_scale == 1:
        pytest.skip("runs under `make calibrate`")


def noise(rows, columns, seed=0, blank=0.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, len(columns))), columns=list(columns))
    return table.mask(rng.random(table.shape) < blank)


def chain_table(rows=200, blank=0.0):
    """a ↔ b ↔ c, with the second edge negative, and d apart."""
    e = noise(rows, "abcdef")
    table = pd.DataFrame({"a": e.a + e.e, "b": e.b + e.e - e.f, "c": e.c + e.f, "d": e.d})
    return table.mask(np.random.default_rng(1).random(table.shape) < blank)


def correlations(scores, margin):
    """R and d, from a stack of symmetric score matrices."""
    diagonal = margin - np.linalg.eigvalsh(scores)[:, 0]
    return np.eye(scores.shape[1]) + scores / diagonal[:, None, None], diagonal


def prior_parameters(model, count, rng):
    """Rows of the sampler's parameters, from the prior as the manual states it."""
    structure = find_specification(model).structure
    p, k = structure.loads.shape
    eta, rate = rng.random((2, count, p))
    if structure.inclusion:
        eta[:], rate[:] = np.sqrt(structure.inclusion), structure.inclusion
    chosen = (structure.arrow_rule == LEARNED) & (rng.random((count, p, p)) < rate[:, :, None])
    coef = (chosen | (structure.arrow_rule == GIVEN)) * rng.normal(size=chosen.shape)
    joined = (rng.random(chosen.shape) < eta[:, :, None] * eta[:, None, :]) & ~chosen
    joined = (joined & (structure.pair_rule == LEARNED)) | (structure.pair_rule == GIVEN)
    scores = np.tril(joined * rng.standard_t(4, joined.shape))
    error, diagonal = correlations(scores + scores.mT, rng.uniform(0, 4, count))
    sd = rng.gamma(2, 0.5, (count, p))
    factor = np.tril(rng.uniform(-1, 1, (3 * count, k, k)), -1)
    factor = np.eye(k) + factor + factor.mT
    factor = factor[(np.linalg.eigvalsh(factor) > 0).all(axis=1)][:count]
    loading = structure.loads * rng.normal(size=(count, p, k))
    parts = [rng.normal(0, 2, (count, p)), error * sd[:, :, None] * sd[:, None, :], coef, loading]
    parts += [factor, eta, rate, diagonal]
    return np.hstack([part.reshape(count, -1) for part in parts])


def covariance(parameters):
    reach = np.linalg.inv(np.eye(parameters.mean.shape[-1]) - parameters.coef)
    sigma = parameters.loading @ parameters.factor @ parameters.loading.mT + parameters.error
    return reach @ sigma @ reach.mT


def python_function(model, outputs):
    """A function of the model's value variables that needs no compiling."""
    return model.compile_fn(
        model.replace_rvs_by_values(outputs),
        inputs=model.value_vars,
        on_unused_input="ignore",
        mode=UNCOMPILED,
    )
