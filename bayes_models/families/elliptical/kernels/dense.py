"""Distances, missing cells and means, for structures whose precision Ω = W′W is a full matrix.

A structure's `refresh` writes W into ``core.root``, padded with zeros to a multiple of four, and
calls `finish_refresh`. With r zero in the missing cells m, and g = (Ωr)ₘ, the observed cells are
at distance r′Ωr − g′Ωₘₘ⁻¹g, and the missing ones are N(−Ωₘₘ⁻¹g, Ωₘₘ⁻¹).
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.families.elliptical.kernels.core import (
    ABSENT,
    COPIES,
    CORRECTION,
    DISTANCE,
    KEEP,
    MEAN,
    PARTIAL,
    WEIGHT,
    Core,
    part,
)
from bayes_models.families.elliptical.kernels.linear import (
    factorise_leading,
    gamma,
    log_diagonal,
    move_gaussian,
    set_to,
)
from bayes_models.numerics.cholesky import solve_lower, solve_upper
from inference.arrays import Floats, Ints
from inference.subroutines import subroutine

TILE = 4


@subroutine()
def finish_refresh(core: Core, slot: int) -> None:
    d, root, precision = len(core.values), core.root[slot], core.inner[slot]
    for i in range(d):
        for j in range(i + 1):
            total = 0.0
            for a in range(d):
                total += root[a, i] * root[a, j]
            precision[i, j] = precision[j, i] = total


@subroutine(inline=True)
def residual(value: float, mean: float) -> float:
    return value - mean if value == value else 0.0


@subroutine(hot=True)
def _add_tile(
    root: Floats, top: int, left: int, mean: Floats, cells: Floats, first: int, count: int,
    lines: Floats,
) -> None:  # fmt: skip
    """Apply four columns of W to four of its rows. The diagonal tile comes last, and squares them.

    Writing the tile out keeps its sixteen numbers in registers while the rows stream past.
    """
    last = len(mean) - 1
    c0, c1, c2, c3 = left, min(left + 1, last), min(left + 2, last), min(left + 3, last)
    y0, y1, y2, y3 = cells[c0, first:], cells[c1, first:], cells[c2, first:], cells[c3, first:]
    m0, m1, m2, m3 = mean[c0], mean[c1], mean[c2], mean[c3]
    if left != top:
        for a in range(min(TILE, last + 1 - top)):
            w, z = root[top + a, left:], lines[PARTIAL + a]
            w0, w1, w2, w3 = w[0], w[1], w[2], w[3]
            for i in range(count):
                z[i] += (
                    w0 * residual(y0[i], m0)
                    + w1 * residual(y1[i], m1)
                    + w2 * residual(y2[i], m2)
                    + w3 * residual(y3[i], m3)
                )
        return
    w00, w10, w11 = root[top, top], root[top + 1, top], root[top + 1, top + 1]
    w20, w21, w22 = root[top + 2, top], root[top + 2, top + 1], root[top + 2, top + 2]
    w30, w31 = root[top + 3, top], root[top + 3, top + 1]
    w32, w33 = root[top + 3, top + 2], root[top + 3, top + 3]
    z0, z1, z2, z3 = lines[PARTIAL], lines[PARTIAL + 1], lines[PARTIAL + 2], lines[PARTIAL + 3]
    distance = lines[DISTANCE]
    for i in range(count):
        r0, r1 = residual(y0[i], m0), residual(y1[i], m1)
        r2, r3 = residual(y2[i], m2), residual(y3[i], m3)
        x0, x1 = w00 * r0, w10 * r0 + w11 * r1
        x2, x3 = w20 * r0 + w21 * r1 + w22 * r2, w30 * r0 + w31 * r1 + w32 * r2 + w33 * r3
        if top == 0:
            distance[i] = x0 * x0 + x1 * x1 + x2 * x2 + x3 * x3
        else:
            x0, x1, x2, x3 = x0 + z0[i], x1 + z1[i], x2 + z2[i], x3 + z3[i]
            distance[i] += x0 * x0 + x1 * x1 + x2 * x2 + x3 * x3


@subroutine(inline=True)
def _condition(
    precision: Floats, mean: Floats, cells: Floats, row: int, factor: Floats, vectors: Floats,
    missing: Ints,
) -> int:  # fmt: skip
    """List a row's missing cells, and leave L = chol(Ωₘₘ) and ``vectors[0]`` = L⁻¹g."""
    count = 0
    for c in range(len(mean)):
        value = cells[c, row]
        vectors[1, c] = residual(value, mean[c])
        missing[count] = c
        count += value != value
    for a in range(count):
        total = 0.0
        for c in range(len(mean)):
            total += precision[missing[a], c] * vectors[1, c]
        vectors[0, a] = total
        for b in range(a + 1):
            factor[a, b] = precision[missing[a], missing[b]]
    factorise_leading(factor, count)
    solve_lower(factor, vectors[0, :count])
    return count


@subroutine()
def find_distances(
    _: "Dense", core: Core, slot: int, cells: Floats, first: int, count: int
) -> None:
    mean, lines = part(core.parameters, MEAN, slot), core.lines
    for top in range(0, len(mean), TILE):
        for a in range(TILE if top else 0):
            set_to(lines[PARTIAL + a, :count], 0.0)
        for left in range(0, top + 1, TILE):
            _add_tile(core.root[slot], top, left, mean, cells, first, count, lines)
    if not core.incomplete:
        return
    precision, factor, vectors = core.inner[slot], core.matrices[0], core.vectors
    for i in range(count):
        lines[CORRECTION, i] = 0.0
        if lines[ABSENT, i] > 0.0:
            size = _condition(precision, mean, cells, first + i, factor, vectors, core.indices[0])
            distance = lines[DISTANCE, i]
            for a in range(size):
                distance -= vectors[0, a] * vectors[0, a]
            lines[DISTANCE, i] = max(distance, 0.0)
            lines[CORRECTION, i] = -log_diagonal(factor, size)


@subroutine()
def complete(
    _: "Dense", core: Core, rng: np.random.Generator, slot: int, count: int, draw: bool
) -> None:
    if not core.incomplete:
        return
    mean, cells, lines = part(core.parameters, MEAN, slot), core.block[1:], core.lines
    factor, missing, gram = core.matrices[0], core.indices[0], core.gram[slot]
    for i in range(count):
        if lines[ABSENT, i] == 0.0:
            continue
        size = _condition(core.inner[slot], mean, cells, i, factor, core.vectors, missing)
        x, copies = core.vectors[0, :size], lines[COPIES, i]
        sd = 1.0 / math.sqrt(lines[WEIGHT, i]) if draw and copies > 0.0 else 0.0
        for a in range(size):
            x[a] = sd * rng.standard_normal() - x[a]
        solve_upper(factor, x)
        for a in range(size):
            cells[missing[a], i] = mean[missing[a]] + x[a]
        for term in range(count_terms(size, copies, draw)):
            scatter_term(rng, x, term, copies, draw)
            solve_upper(factor, x)
            for a in range(size):
                for b in range(a, size):
                    gram[1 + missing[a], 1 + missing[b]] += x[a] * x[b]


@subroutine(inline=True)
def count_terms(size: int, copies: float, draw: bool) -> int:
    return int(min(size, copies - 1.0)) if draw else size


@subroutine()
def scatter_term(rng: np.random.Generator, x: Floats, term: int, copies: float, draw: bool) -> None:
    """One of the vectors whose outer products sum to the scatter of a row's standard latents.

    About their mean, the latents of a row's copies have a Wishart scatter, drawn in a time that
    does not depend on their number. If they are not drawn, this is their expected scatter.
    """
    for a in range(len(x)):
        x[a] = rng.standard_normal() if draw and a > term else 0.0
    x[term] = math.sqrt(gamma(rng, 0.5 * (copies - 1.0 - term), 0.5) if draw else copies)


@subroutine()
def move_mean(
    _: "Dense", core: Core, rng: np.random.Generator, slot: int, weight: float, centre: Floats,
    strength: float, mode: int,
) -> float:  # fmt: skip
    mean, precision = part(core.parameters, MEAN, slot), core.matrices[0]
    linear, offset = core.vectors[0], core.vectors[1, : len(mean)]
    for i in range(len(mean)):
        for j in range(i + 1):
            precision[i, j] = weight * core.inner[slot, i, j]
        prior = strength * core.column_precisions[0, i]
        precision[i, i] += prior
        linear[i], offset[i] = -prior * centre[i], mean[i] - centre[i]
    log_proposal = move_gaussian(rng, precision, linear, offset, mode)
    for i in range(0 if mode == KEEP else len(mean)):
        mean[i] = centre[i] + offset[i]
    return log_proposal


class Dense(NamedTuple):
    unused: int = 0

    find_distances = staticmethod(find_distances)  # type: ignore[misc]
    complete = staticmethod(complete)  # type: ignore[misc]
    move_mean = staticmethod(move_mean)  # type: ignore[misc]
