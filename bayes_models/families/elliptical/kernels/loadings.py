"""The factor-analytic structure, and the diagonal patterns as the case with no factors."""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.families.elliptical.kernels import wishart
from bayes_models.families.elliptical.kernels.core import (
    BASIS,
    BEST,
    DRAW,
    GIBBS,
    KEEP,
    LOADING_RATE,
    Core,
    count_groups,
    group_size,
    part,
)
from bayes_models.families.elliptical.kernels.linear import (
    add_multiple,
    copy,
    gamma,
    move_gaussian,
    multiply,
    set_to,
)
from bayes_models.families.elliptical.kernels.low_rank import derive
from bayes_models.families.elliptical.kernels.regression import move_regression
from bayes_models.numerics.cholesky import factorise_leading, solve_upper
from bayes_models.numerics.dot import dot
from inference.arrays import Floats, Ints
from inference.subroutines import subroutine


@subroutine(hot=True)
def _weighted_dot(weights: Floats, left: Floats, right: Floats) -> float:
    total = 0.0
    for c in range(len(weights)):
        total += weights[c] * left[c] * right[c]
    return total


@subroutine()
def _find_rate(core: Core, loadings: Floats, share: float, rate: Floats) -> None:
    """The rate of Ψ's Wishart distribution: given the loadings, or with no `share` its prior's."""
    d, q = len(core.values), core.factors
    for a in range(q):
        for b in range(q):
            product = _weighted_dot(core.column_precisions, loadings[a * d :], loadings[b * d :])
            rate[a * q + b] = LOADING_RATE * (a == b) + share * product


@subroutine()
def _log_prior(core: Core, loadings: Floats, rate: Floats) -> float:
    """With Ψ integrated out, and without the powers of 2π."""
    d, q = len(core.values), core.factors
    _find_rate(core, loadings, 1.0, rate)
    total = -0.5 * (q + 1 + d) * wishart.log_det_rate(rate, q, core.matrices[0])
    for a in range(q):
        total += math.lgamma(0.5 * (2 + a + d)) - math.lgamma(0.5 * (2 + a))
    for c in range(d):
        total += 0.5 * q * math.log(2.0 * core.column_precisions[c])
    return total + 0.5 * q * (q + 1) * math.log(LOADING_RATE)


@subroutine()
def _transform(core: Core, rng: np.random.Generator, loadings: Floats, slots: Ints) -> None:
    """Multiply the factors by a triangle A, the loadings by A′⁻¹ and Ψ by both A and A′.

    With many columns, factors and loadings fix each other, and only such a move lets them go.
    """
    d, q, x = len(core.values), core.factors, core.vectors[1, : core.factors]
    total, triangle, dof = core.matrices[1], core.matrices[2], q + 1.0
    for a in range(q):
        multiply(total[a], LOADING_RATE)  # it held Ψ
    for slot in slots:
        dof += core.sizes[slot]
        for a in range(q):
            add_multiple(total[a], 1.0, core.gram[slot, 1 + a, 1:])
    factorise_leading(total, q)
    for a in range(q):
        for b in range(a):
            triangle[a, b] = rng.standard_normal()
        triangle[a, a] = math.sqrt(gamma(rng, 0.5 * (dof - a), 0.5))
        solve_upper(total, triangle[a, : a + 1])
    for c in range(d):
        for a in range(q):
            x[a] = loadings[a * d + c]
        solve_upper(triangle, x)
        for a in range(q):
            loadings[a * d + c] = x[a]
    for slot in slots:  # of the Gram matrix's rows for factors, only the diagonal is read again
        for a in range(q - 1, -1, -1):
            row, squares = triangle[a, : a + 1], 0.0
            for b in range(a + 1):
                squares += row[b] * dot(row, core.gram[slot, 1 + b, 1:])
            core.gram[slot, 1 + a, 1 + a] = squares


@subroutine()
def move_coefficients(
    structure: "Loadings", core: Core, rng: np.random.Generator, slots: Ints, mode: int
) -> float:
    """Each column's loadings, given their prior precision Ψ, which is drawn afresh and not kept.

    A proposal from rows fixes Ψ at what the spare slot suggests.
    """
    d, q, gram, prior = len(core.values), core.factors, core.gram, core.matrices[1]
    precision, linear, x = core.matrices[0], core.vectors[0], core.vectors[1, :q]
    rate, root, log_ratio = structure.scratch[0], structure.scratch[1], 0.0
    for number in range(count_groups(core, BASIS, slots, mode)):
        users = slots[number : number + group_size(core, BASIS, slots)]
        loadings, share = part(core, BASIS, users[0]), 1.0 * (core.sizes[users[0]] > 0.0)
        guide = loadings if mode == GIBBS else part(core, BASIS, len(core.sizes) - 1)
        _find_rate(core, guide, share, rate)
        fixed = mode == KEEP or (mode != GIBBS and share > 0.0)
        wishart.draw(rng, root, q + 1.0 + share * d, rate, q, precision, BEST if fixed else DRAW)
        for a in range(q):
            set_to(prior[a], 0.0)
            for b in range(q):
                add_multiple(prior[a], root[b * q + a], root[b * q :])
        for c in range(d):
            for a in range(q):
                linear[a], x[a] = 0.0, loadings[a * d + c]
                for b in range(a + 1):
                    precision[a, b] = prior[a, b] * core.column_precisions[c]
                for slot in users:
                    weight = core.precisions[slot, c]
                    linear[a] += weight * gram[slot, 1 + a, 1 + q + c]
                    for b in range(a + 1):
                        precision[a, b] += weight * gram[slot, 1 + a, 1 + b]
            log_ratio -= share * move_gaussian(rng, precision, linear, x, mode)
            for a in range(q):
                loadings[a * d + c] = x[a]
        if mode == GIBBS:
            _transform(core, rng, loadings, users)
        elif share > 0.0:
            log_ratio += _log_prior(core, loadings, rate)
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


class _Fields(NamedTuple):
    scratch: Floats  # 2 × q²


class Loadings(_Fields):
    derive = staticmethod(derive)
    move_covariance = staticmethod(move_regression)
    move_coefficients = staticmethod(move_coefficients)
    find_spread = staticmethod(find_spread)
