"""Distances, latents and means where the covariance is Λ′Λ + P⁻¹, in time linear in the columns.

Λ is q × d, and q is 0 for the diagonal patterns. With M = I + ΛPΛ′ and h = ΛPr, a row's factors
given its residual r are N(M⁻¹h, M⁻¹), and its distance is r′Pr − h′M⁻¹h. Missing cells drop out of
M and h. ``core.inner`` holds the Cholesky factor of M. ``core.root`` holds ΛP, and then a row with
log p and half the log-determinant of the precision.
"""

import math
from typing import Any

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
    PARTIAL,
    WEIGHT,
    Core,
    Tag,
    part,
)
from bayes_models.families.elliptical.kernels.gaps import count_terms, scatter_term
from bayes_models.families.elliptical.kernels.lanes import copy_factor, eliminate, substitute
from bayes_models.families.elliptical.kernels.linear import (
    add_multiple,
    copy,
    gamma,
    log_diagonal,
    move_gaussian,
    multiply,
    residual,
    set_to,
)
from bayes_models.families.elliptical.kernels.scales import find_precisions
from bayes_models.numerics.cholesky import factorise_leading, solve_upper
from bayes_models.numerics.dot import dot
from bayes_models.numerics.logarithm import vector_log
from inference.arrays import Floats
from inference.subroutines import subroutine


@subroutine(hot=True)
def derive(_: Any, core: Core, slot: int) -> float:
    d, q, loadings = len(core.values), core.factors, part(core, BASIS, slot)
    precisions, root, inner = core.precisions[slot], core.root[slot], core.inner[slot]
    find_precisions(core, slot, precisions)
    log_det = 0.0
    for c in range(d):
        root[q, c] = vector_log(precisions[c])
        log_det += root[q, c]
    for a in range(q):
        for c in range(d):
            root[a, c] = loadings[a * d + c] * precisions[c]
        for b in range(a + 1):
            inner[a, b] = (a == b) + dot(root[a, :d], loadings[b * d :])
    factorise_leading(inner, q)
    root[q, d] = 0.5 * log_det - log_diagonal(inner, q)
    return root[q, d]


@subroutine()
def list_gaps(_: "LowRank", core: Core, cells: Floats, first: int, count: int) -> None:
    """Every row gets a lane, for its own M."""
    for a in range(core.factors):
        core.reach[a] = count


@subroutine(hot=True)
def _add_where_seen(total: Floats, column: Floats, amount: float) -> None:
    for i in range(len(total)):
        total[i] += amount if column[i] == column[i] else 0.0


@subroutine(hot=True)
def find_distances(
    _: "LowRank", core: Core, slot: int, cells: Floats, first: int, count: int
) -> None:
    """It leaves L⁻¹h, where M = LL′, in the block's rows for the factors."""
    d, q, mean, loadings = len(cells), core.factors, part(core, MEAN, slot), part(core, BASIS, slot)
    distance, correction = core.lines[DISTANCE, :count], core.lines[CORRECTION, :count]
    root, factor, matrix, h = core.root[slot], core.inner[slot], core.lane_matrix, core.block[1:]
    own = q if core.incomplete else 0
    set_to(distance, 0.0)
    set_to(correction, -root[q, d])
    for a in range(q):
        set_to(h[a, :count], 0.0)
        for b in range(min(a + 1, own)):
            set_to(matrix[a, b, :count], 1.0 if a == b else 0.0)
    for c in range(d):
        column, centre, precision = cells[c, first:], mean[c], core.precisions[slot, c]
        residuals = core.lines[PARTIAL]
        for i in range(count):
            residuals[i] = r = residual(column[i], centre)
            distance[i] += precision * r * r
        if core.incomplete:
            _add_where_seen(correction, column, 0.5 * root[q, c])
        for a in range(q):
            add_multiple(h[a, :count], root[a, c], residuals)
            for b in range(min(a + 1, own)):
                _add_where_seen(matrix[a, b, :count], column, root[a, c] * loadings[b * d + c])
    eliminate(matrix, h, core.reach, own, distance, correction)
    for a in range(own, q):
        z, inverse = h[a, :count], 1.0 / factor[a, a]
        for b in range(a):
            add_multiple(z, -factor[a, b], h[b])
        for i in range(count):
            z[i] *= inverse
            distance[i] -= z[i] * z[i]
    for i in range(count):
        distance[i] = max(distance[i], 0.0)


@subroutine()
def _add_scatter(
    core: Core, rng: np.random.Generator, slot: int, i: int, factor: Floats, draw: bool
) -> None:
    """The scatter of a row's copies about their average: of factors, and of missing cells."""
    d, q, loadings = len(core.values), core.factors, part(core, BASIS, slot)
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
    d, q, mean, loadings = (
        len(core.values),
        core.factors,
        part(core, MEAN, slot),
        part(core, BASIS, slot),
    )
    lines, factors, cells = core.lines, core.block[1:], core.block[1 + q :]
    sd, factor = lines[PARTIAL], core.matrices[0] if core.incomplete else core.inner[slot]
    for i in range(count):
        copies = lines[COPIES, i]
        sd[i] = 1.0 / math.sqrt(lines[WEIGHT, i]) if draw and copies > 0.0 else 0.0
        if copies > (1.0 if draw else 0.0):
            copy_factor(core.lane_matrix, i, q if core.incomplete else 0, factor)
            _add_scatter(core, rng, slot, i, factor, draw)
        for a in range(q if draw else 0):
            factors[a, i] += sd[i] * rng.standard_normal()
    if not core.incomplete:
        for a in range(q - 1, -1, -1):
            multiply(factors[a, :count], 1.0 / factor[a, a])
            for b in range(a):
                add_multiple(factors[b, :count], -factor[a, b], factors[a])
        return
    substitute(core.lane_matrix, factors, core.reach, q)
    rows = core.gaps[0]
    for c in range(d):
        column, noise, found = cells[c], 1.0 / math.sqrt(core.precisions[slot, c]), 0
        for i in range(count):  # no branch on a row, since none could be predicted
            rows[found] = i
            found += column[i] != column[i]
        for i in rows[:found]:
            value = mean[c] + sd[i] * noise * rng.standard_normal() if draw else mean[c]
            for a in range(q):
                value += loadings[a * d + c] * factors[a, i]
            column[i] = value


@subroutine()
def _move_average_factor(
    core: Core, rng: np.random.Generator, slot: int, weight: float, precisions: Floats,
    residuals: Floats, average: Floats, mode: int,
) -> float:  # fmt: skip
    """The rows' average factors f ~ N(0, 1/weight), given residuals ~ N(Λ′f, 1/precisions)."""
    d, loadings = len(precisions), part(core, BASIS, slot)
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
    mean, loadings = part(core, MEAN, slot), part(core, BASIS, slot)
    precisions, rest, average = core.vectors[3, :d], core.vectors[4, :d], core.vectors[5, :q]
    for c in range(d):
        of_rows, of_prior = weight * core.precisions[slot, c], core.column_precisions[c]
        precisions[c] = 1.0 / (1.0 / of_rows + 1.0 / (strength * of_prior))
    set_to(average, 0.0)
    log_proposal = _move_average_factor(core, rng, slot, weight, precisions, centre, average, mode)
    copy(rest, centre)
    for a in range(q):
        add_multiple(rest, -average[a], loadings[a * d :])
    for c in range(d):
        precisions[c] = weight * core.precisions[slot, c]
        total = precisions[c] + strength * core.column_precisions[c]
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


class LowRank(Tag):
    list_gaps = staticmethod(list_gaps)
    find_distances = staticmethod(find_distances)
    complete = staticmethod(complete)
    move_mean = staticmethod(move_mean)
