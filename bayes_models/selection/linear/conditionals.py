"""Exact draws of g, the noise and the coefficients, given each of a list of models."""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.numerics.cholesky import solve_upper
from bayes_models.selection.linear.basis import Basis
from bayes_models.selection.linear.criteria import NOT_GENERATIVE, Criterion
from bayes_models.selection.linear.g_mixtures import CLOSED_FORM, GMixture, draw_g
from bayes_models.selection.linear.least_squares import fit, list_columns
from bayes_models.selection.model_prior import ModelPrior
from bayes_models.selection.model_rules import ModelRules, draw_inclusion_rate
from inference.arrays import Bools, Floats, Ints
from inference.compiled import kernel
from inference.sampling.contract import Draws


class _Parameters(NamedTuple):
    """A row for each model, for the standardised outcome and the working columns."""

    g: Floats
    chi_square: Floats
    noise: Floats
    intercept_score: Floats
    coef_score: Floats
    coef: Floats
    rate: Floats


@kernel()
def _draw(
    gram: Floats,
    starts: Ints,
    models: Bools,
    prior: GMixture,
    fixed_g: float,
    rules: ModelRules,
    columns: Ints,
    factor: Floats,
    out: _Parameters,
    rng: np.random.Generator,
) -> None:
    total = prior.rows - 1.0  # the standardised outcome's sum of squares
    for i in range(len(models)):
        k = list_columns(starts, models[i], columns)
        ratio = fit(gram, columns, k, factor, 0.0)
        g = fixed_g if prior.kind == CLOSED_FORM else draw_g(prior, k, 1.0 / ratio - 1.0, rng)
        shrinkage = 1.0 / (1.0 + 1.0 / g)
        chi_square = 2.0 * rng.standard_gamma(0.5 * (total - k if g == math.inf else total))
        noise = math.sqrt(total * (1.0 / (1.0 + g) + shrinkage * ratio) / chi_square)
        out.g[i], out.chi_square[i], out.noise[i] = g, chi_square, noise
        out.intercept_score[i] = rng.standard_normal()
        for column in range(out.coef.shape[1]):
            out.coef_score[i, column] = rng.standard_normal()
        whitened = factor[k, :k]
        for j in range(k):
            whitened[j] *= shrinkage * math.sqrt(total)
            whitened[j] += noise * math.sqrt(shrinkage) * out.coef_score[i, columns[j]]
        solve_upper(factor, whitened)
        for j in range(k):
            out.coef[i, columns[j]] = whitened[j]
        size = 0
        for term in range(models.shape[1]):
            size += models[i, term]
        out.rate[i] = draw_inclusion_rate(rules, size, rng)


def draw_parameters(
    basis: Basis, prior: ModelPrior, criterion: Criterion, models: Bools, rng: np.random.Generator
) -> Draws:
    """Every variable of the declaration, for each row of indicators."""
    data, count = prior.data, len(models)
    rows, columns = basis.predictors.shape
    sizes = models @ np.diff(basis.starts)
    most = sizes.max() + 1
    g, chi_square, noise, intercept_score, rate = np.empty((5, count))
    coef_score, coef = np.empty((count, columns)), np.zeros((count, columns))
    _draw(
        basis.gram,
        basis.starts,
        models,
        criterion.mixture(),
        criterion.g,
        prior.rules,
        np.empty(most, np.int64),
        np.empty((most, most)),
        _Parameters(g, chi_square, noise, intercept_score, coef_score, coef, rate),
        rng,
    )
    intercept = noise * intercept_score / math.sqrt(rows)
    draws = {
        "included": models.astype(np.int8),
        "model_size": models.sum(axis=1),
        "coef": coef @ basis.to_user.T,
        "coef_score": coef_score,
        "intercept": data.outcome_centre + data.outcome_scale * intercept,
        "noise_sd": data.outcome_scale * noise,
    }
    if prior.shape is not None:
        draws["inclusion_rate"] = rate
    if criterion.name in NOT_GENERATIVE:
        return draws | {"chi_square": chi_square, "intercept_score": intercept_score}
    draws |= {"standard_log_noise": np.log(noise), "standard_intercept": intercept}
    if criterion.is_mixture:
        draws["g"] = g
    if criterion.name == "hyper-g":
        draws["one_plus_g"] = 1 + g
    elif criterion.name == "intrinsic":
        draws["angle"] = np.arcsin(np.sqrt(np.minimum(rows / (sizes + 2) / g, 1.0)))
    return draws
