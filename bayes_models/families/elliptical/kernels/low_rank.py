"""Distances, latents and means where the covariance is Λ′Λ + P⁻¹, in time linear in the columns.

Λ is q × d, and q is 0 for the diagonal patterns. ``core.root`` holds ΛP and then log p.
``core.inner`` holds M = I + ΛPΛ′ and then its Cholesky factor. A row's factors given its residual
r are N(M⁻¹h, M⁻¹) with h = ΛPr, and its distance is r′Pr − h′M⁻¹h; missing cells drop out of both.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayes_models.families.elliptical.kernels.core import (
    ABSENT,
    BASIS,
    COPIES,
    CORRECTION,
    DISTANCE,
    GIBBS,
    KEEP,
    MEAN,
    WEIGHT,
    Core,
    part,
)
from bayes_models.families.elliptical.kernels.dense import count_terms, residual, scatter_term
from bayes_models.families.elliptical.kernels.linear import (
    add_multiple,
    copy,
    dot,
    factorise_leading,
    gamma,
    log_diagonal,
    move_gaussian,
    multiply,
    set_to,
)
from bayes_models.families.elliptical.kernels.scales import find_precisions
from bayes_models.numerics.cholesky import solve_lower, solve_upper
from bayes_models.numerics.logarithm import vector_log
from inference.arrays import Floats
from inference.subroutines import subroutine


@subroutine(hot=True)
def derive(_: Any, core: Core, slot: int) -> float:
    d, q, loadings = len(core.values), core.factors, part(core.parameters, BASIS, slot)
    precisions, root, inner = core.precisions[slot], core.root[slot], core.inner[slot]
    find_precisions(core.parameters, slot, precisions)
    log_det = 0.0
    for c in range(d):
        root[q, c] = vector_log(precisions[c])
        log_det += root[q, c]
    for a in range(q):
        for c in range(d):
            root[a, c] = loadings[a * d + c] * precisions[c]
        for b in range(a + 1):
            inner[a, b] = inner[q + a, b] = (a == b) + dot(root[a], loadings[b * d :])
    factorise_leading(inner[q:], q)
    return 0.5 * log_det - log_diagonal(inner[q:], q)


@subroutine(hot=True)
def _project(core: Core, slot: int, cells: Floats, first: int, count: int) -> None:
    """Put h into the block's rows for the factors."""
    mean = part(core.parameters, MEAN, slot)
    for a in range(core.factors):
        h = core.block[1 + a, :count]
        set_to(h, 0.0)
        for c in range(len(mean)):
            column, centre, weight = cells[c, first:], mean[c], core.root[slot, a, c]
            for i in range(count):
                h[i] += weight * residual(column[i], centre)


@subroutine()
def _factorise_observed(
    inner: Floats, root: Floats, loadings: Floats, cells: Floats, row: int, factor: Floats
) -> None:
    """The Cholesky factor of M without the row's missing cells."""
    d, q = len(cells), len(root) - 1
    for a in range(q):
        for b in range(a + 1):
            factor[a, b] = inner[a, b]
    for c in range(d):
        if cells[c, row] != cells[c, row]:
            for a in range(q):
                for b in range(a + 1):
                    factor[a, b] -= root[a, c] * loadings[b * d + c]
    factorise_leading(factor, q)


@subroutine(hot=True)
def find_distances(
    _: "LowRank", core: Core, slot: int, cells: Floats, first: int, count: int
) -> None:
    q, mean, lines = core.factors, part(core.parameters, MEAN, slot), core.lines
    distance, correction = lines[DISTANCE, :count], lines[CORRECTION, :count]
    set_to(distance, 0.0)
    set_to(correction, 0.0)
    for c in range(len(mean)):
        column, centre, precision = cells[c, first:], mean[c], core.precisions[slot, c]
        for i in range(count):
            distance[i] += precision * residual(column[i], centre) ** 2
        half_log = 0.5 * core.root[slot, q, c]
        for i in range(count if core.incomplete else 0):
            correction[i] -= 0.0 if column[i] == column[i] else half_log
    if q == 0:
        return
    _project(core, slot, cells, first, count)
    inner, root, loadings = core.inner[slot], core.root[slot], part(core.parameters, BASIS, slot)
    h, factor, x = core.block[1:], core.matrices[0], core.vectors[0, :q]
    whole = log_diagonal(inner[q:], q)
    for i in range(count if core.incomplete else 0):
        if lines[ABSENT, i] > 0.0:
            _factorise_observed(inner, root, loadings, cells, first + i, factor)
            for a in range(q):
                x[a], h[a, i] = h[a, i], 0.0
            solve_lower(factor, x)
            distance[i] -= dot(x, x)
            correction[i] += whole - log_diagonal(factor, q)
    for a in range(q):
        z = h[a, :count]
        for b in range(a):
            add_multiple(z, -inner[q + a, b], h[b])
        multiply(z, 1.0 / inner[q + a, a])
        for i in range(count):
            distance[i] = max(distance[i] - z[i] * z[i], 0.0)


@subroutine()
def _add_scatter(
    core: Core, rng: np.random.Generator, slot: int, i: int, factor: Floats, draw: bool
) -> None:
    """The scatter of a row's copies about their average: of factors, and of missing cells."""
    d, q, loadings = len(core.values), core.factors, part(core.parameters, BASIS, slot)
    gram, cells, x = core.gram[slot], core.block[1 + q :], core.vectors[0, :q]
    copies, terms = core.lines[COPIES, i], count_terms(q, core.lines[COPIES, i], draw)
    columns = d if core.lines[ABSENT, i] > 0.0 else 0
    for term in range(terms):
        scatter_term(rng, x, term, copies, draw)
        solve_upper(factor, x)
        for a in range(q):
            add_multiple(gram[1 + a, 1 + a : 1 + q], x[a], x[a:])
        for c in range(columns):
            if cells[c, i] != cells[c, i]:
                value = rng.standard_normal() / math.sqrt(core.precisions[slot, c]) if draw else 0.0
                for a in range(q):
                    value += loadings[a * d + c] * x[a]
                for a in range(q):
                    gram[1 + a, 1 + q + c] += x[a] * value
                gram[-1, 1 + q + c] += value * value
    left = copies - 1.0 - terms if draw else copies
    for c in range(columns if left > 0.0 else 0):
        if cells[c, i] != cells[c, i]:
            squares = gamma(rng, 0.5 * left, 0.5) if draw else left
            gram[-1, 1 + q + c] += squares / core.precisions[slot, c]


@subroutine()
def complete(
    _: "LowRank", core: Core, rng: np.random.Generator, slot: int, count: int, draw: bool
) -> None:
    d, q, lines = len(core.values), core.factors, core.lines
    if q == 0 and not core.incomplete:
        return
    mean, loadings = part(core.parameters, MEAN, slot), part(core.parameters, BASIS, slot)
    inner, root, precisions = core.inner[slot], core.root[slot], core.precisions[slot]
    factors, cells, x = core.block[1:], core.block[1 + q :], core.vectors[1, :q]
    _project(core, slot, cells, 0, count)
    for i in range(count):
        gaps, copies, factor = lines[ABSENT, i] > 0.0, lines[COPIES, i], inner[q:]
        if q == 0 and not gaps:
            continue
        if gaps and q > 0:
            factor = core.matrices[0]
            _factorise_observed(inner, root, loadings, cells, i, factor)
        if copies > (1.0 if draw else 0.0):
            _add_scatter(core, rng, slot, i, factor, draw)
        sd = 1.0 / math.sqrt(lines[WEIGHT, i]) if draw and copies > 0.0 else 0.0
        for a in range(q):
            x[a] = factors[a, i]
        solve_lower(factor, x)
        for a in range(q):
            x[a] += sd * rng.standard_normal()
        solve_upper(factor, x)
        for a in range(q):
            factors[a, i] = x[a]
        for c in range(d if gaps else 0):
            if cells[c, i] != cells[c, i]:
                value = mean[c] + sd * rng.standard_normal() / math.sqrt(precisions[c])
                for a in range(q):
                    value += loadings[a * d + c] * x[a]
                cells[c, i] = value


@subroutine()
def _move_average_factor(
    core: Core, rng: np.random.Generator, slot: int, weight: float, precisions: Floats,
    residuals: Floats, average: Floats, mode: int,
) -> float:  # fmt: skip
    """The rows' average factors f ~ N(0, 1/weight), given residuals ~ N(Λ′f, 1/precisions)."""
    d, loadings = len(precisions), part(core.parameters, BASIS, slot)
    precision, linear, weighted = core.matrices[0], core.vectors[0], core.vectors[1, :d]
    for a in range(len(average)):
        for c in range(d):
            weighted[c] = precisions[c] * loadings[a * d + c]
        linear[a] = dot(weighted, residuals)
        for b in range(a + 1):
            precision[a, b] = weight * (a == b) + dot(weighted, loadings[b * d :])
    return move_gaussian(rng, precision, linear, average, mode)


@subroutine()
def move_mean(
    _: "LowRank", core: Core, rng: np.random.Generator, slot: int, weight: float, centre: Floats,
    strength: float, mode: int,
) -> float:  # fmt: skip
    """The factors are integrated out, by drawing their average f and then the mean given f."""
    d, q = len(centre), core.factors if weight > 0.0 else 0
    mean, loadings = part(core.parameters, MEAN, slot), part(core.parameters, BASIS, slot)
    precisions, rest, average = core.vectors[3, :d], core.vectors[4, :d], core.vectors[5, :q]
    for c in range(d):
        of_rows, of_prior = weight * core.precisions[slot, c], core.column_precisions[0, c]
        precisions[c] = 1.0 / (1.0 / of_rows + 1.0 / (strength * of_prior))
    set_to(average, 0.0)
    log_proposal = _move_average_factor(core, rng, slot, weight, precisions, centre, average, mode)
    copy(rest, centre)
    for a in range(q):
        add_multiple(rest, -average[a], loadings[a * d :])
    for c in range(d):
        precisions[c] = weight * core.precisions[slot, c]
        total = precisions[c] + strength * core.column_precisions[0, c]
        expected = rest[c] * precisions[c] / total
        if mode != KEEP:
            mean[c] = expected + rng.standard_normal() / math.sqrt(total)
        if mode != GIBBS:
            log_proposal += 0.5 * (math.log(total) - total * (mean[c] - expected) ** 2)
        rest[c] = centre[c] - mean[c]
    if mode != GIBBS:  # q(mean) = q(f) q(mean | f) / q(f | mean), at any f
        log_proposal -= _move_average_factor(
            core, rng, slot, weight, precisions, rest, average, KEEP
        )
    return log_proposal


class LowRank(NamedTuple):
    unused: int = 0

    find_distances = staticmethod(find_distances)  # type: ignore[misc]
    complete = staticmethod(complete)  # type: ignore[misc]
    move_mean = staticmethod(move_mean)  # type: ignore[misc]
