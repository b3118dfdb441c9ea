"""The factor-analytic structure, and the diagonal patterns as the case with no factors."""

import math

import numpy as np

from bayes_models.families.elliptical.kernels.core import (
    BASIS,
    GIBBS,
    LOADING_PRECISION,
    LOADING_RATE,
    LOADING_SHAPE,
    Core,
    Tag,
    count_groups,
    group_size,
    part,
)
from bayes_models.families.elliptical.kernels.linear import (
    add_multiple,
    copy,
    gamma,
    move_gamma,
    move_gaussian,
    multiply,
)
from bayes_models.families.elliptical.kernels.low_rank import derive
from bayes_models.families.elliptical.kernels.regression import move_regression
from inference.arrays import Floats, Ints
from inference.subroutines import subroutine


@subroutine(hot=True)
def _weighted_dot(weights: Floats, left: Floats, right: Floats) -> float:
    total = 0.0
    for c in range(len(weights)):
        total += weights[c] * left[c] * right[c]
    return total


@subroutine()
def _transform(core: Core, rng: np.random.Generator, loadings: Floats, slots: Ints) -> None:
    """Scale and shear the factors, and the loadings the other way.

    With many columns, factors and loadings fix each other, and only such moves let them go.
    """
    d, q, prior = len(core.values), core.factors, core.column_precisions
    strengths = part(core, LOADING_PRECISION, slots[0])
    for a in range(q):
        row = loadings[a * d : (a + 1) * d]
        for b in range(q):
            other = loadings[b * d : (b + 1) * d]
            size = squares = product = 0.0
            for slot in slots:
                size += core.sizes[slot]
                squares += core.gram[slot, 1 + b, 1 + b]
                product += core.gram[slot, 1 + a, 1 + b]
            if a == b:  # the loadings' precision is scaled too
                rate = LOADING_RATE * strengths[a] + 0.5 * squares
                c = gamma(rng, LOADING_SHAPE + 0.5 * size, rate)
                step = math.sqrt(c) - 1.0
                strengths[a] *= c
                multiply(row, 1.0 / math.sqrt(c))
            else:
                total = squares + strengths[b] * _weighted_dot(prior, row, row)
                step = (strengths[b] * _weighted_dot(prior, row, other) - product) / total
                step += rng.standard_normal() / math.sqrt(total)
                add_multiple(other, -step, row)
            for slot in slots:  # factor a gains `step` times factor b
                gram = core.gram[slot]
                for i in range(1, 1 + q):
                    gram[1 + a, i] += step * gram[1 + b, i]
                for i in range(1, 1 + q):
                    gram[i, 1 + a] += step * gram[i, 1 + b]


@subroutine()
def move_coefficients(
    _: "Loadings", core: Core, rng: np.random.Generator, slots: Ints, mode: int
) -> float:
    d, q, gram = len(core.values), core.factors, core.gram
    precision, linear, x = core.matrices[0], core.vectors[0], core.vectors[1, :q]
    log_ratio = 0.0
    for number in range(count_groups(core, BASIS, slots, mode)):
        users = slots[number : number + group_size(core, BASIS, slots)]
        loadings = part(core, BASIS, users[0])
        strengths = part(core, LOADING_PRECISION, users[0])
        guide = loadings if mode == GIBBS else part(core, BASIS, len(core.sizes) - 1)
        half = 0.5 if core.sizes[users[0]] > 0.0 else 0.0
        for a in range(q):
            length = _weighted_dot(core.column_precisions, guide[a * d :], guide[a * d :])
            log_ratio += move_gamma(
                rng, strengths[a:], LOADING_SHAPE, LOADING_RATE, half * d, half * length, mode
            )
        for c in range(d):
            for a in range(q):
                linear[a], x[a] = 0.0, loadings[a * d + c]
                for b in range(a + 1):
                    precision[a, b] = strengths[a] * core.column_precisions[c] if a == b else 0.0
                for slot in users:
                    weight = core.precisions[slot, c]
                    linear[a] += weight * gram[slot, 1 + a, 1 + q + c]
                    for b in range(a + 1):
                        precision[a, b] += weight * gram[slot, 1 + a, 1 + b]
            log_ratio -= move_gaussian(rng, precision, linear, x, mode)
            for a in range(q):
                if mode != GIBBS:
                    prior = strengths[a] * core.column_precisions[c]
                    log_ratio += 0.5 * (math.log(prior) - prior * x[a] * x[a])
                loadings[a * d + c] = x[a]
        if mode == GIBBS:
            _transform(core, rng, loadings, users)
    return log_ratio


@subroutine()
def find_spread(_: "Loadings", core: Core, slot: int, basis: Floats) -> None:
    d, q, gram, spread = len(core.values), core.factors, core.gram[slot], core.spread[slot]
    copy(spread, gram[-1, 1 + q :])
    for c in range(d if q else 0):
        for a in range(q):
            fitted = -2.0 * gram[1 + a, 1 + q + c]
            for b in range(q):
                fitted += gram[1 + a, 1 + b] * basis[b * d + c]
            spread[c] += basis[a * d + c] * fitted
        spread[c] = max(spread[c], 0.0)


class Loadings(Tag):
    derive = staticmethod(derive)
    move_covariance = staticmethod(move_regression)
    move_coefficients = staticmethod(move_coefficients)
    find_spread = staticmethod(find_spread)
