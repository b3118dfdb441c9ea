"""Passes over the rows: log-densities, and the sufficient statistics of each slot."""

import math
from typing import Any

import numpy as np

from bayes_models.families.contract import BLOCK
from bayes_models.families.elliptical.kernels.core import (
    ABSENT,
    COPIES,
    CORRECTION,
    DISTANCE,
    DOF,
    MEAN,
    PARTIAL,
    WEIGHT,
    Core,
    dispatched,
    has,
    part,
)
from bayes_models.families.elliptical.kernels.linear import add_multiple, dot, gamma, set_to
from bayes_models.numerics.logarithm import vector_log
from inference.arrays import Floats, Ints
from inference.subroutines import subroutine


@dispatched
def find_distances(form: Any, core: Core, slot: int, cells: Floats, first: int, count: int) -> None:
    """Set the line DISTANCE to the squared Mahalanobis distances of some rows' observed cells.

    If the data are incomplete, the line ABSENT must count each row's missing cells, and CORRECTION
    is set to what they add to half the log-determinant of the precision.
    """


@dispatched
def complete(
    form: Any, core: Core, rng: np.random.Generator, slot: int, count: int, draw: bool
) -> None:
    """Fill in the block's factors and missing cells, each averaged over the row's copies.

    They are drawn, or else take their expectations. The scatter about those averages is added to
    the upper triangle of the slot's Gram matrix.
    """


@subroutine(hot=True)
def _count_absent(cells: Floats, first: int, absent: Floats) -> None:
    set_to(absent, 0.0)
    for c in range(len(cells)):
        column = cells[c, first:]
        for i in range(len(absent)):
            absent[i] += 0.0 if column[i] == column[i] else 1.0


@subroutine(hot=True)
def add_log_densities(
    form: Any, core: Core, slots: Ints, first: int, last: int, out: Floats
) -> None:
    count, d = last - first, len(core.values)
    distance, correction, absent = core.lines[DISTANCE], core.lines[CORRECTION], core.lines[ABSENT]
    if core.incomplete:
        _count_absent(core.values, first, absent[:count])
    for j in range(len(slots)):
        find_distances(form, core, slots[j], core.values, first, count)
        total, log_norm = out[j], core.log_norm[slots[j]]
        constant = log_norm[0]
        if has(core.parameters, DOF):
            dof = part(core.parameters, DOF, slots[j])[0]
            for i in range(count):
                power = 0.5 * (dof + d - absent[i])
                total[i] += constant - power * vector_log(1.0 + distance[i] / dof)
        else:
            for i in range(count):
                total[i] += constant - 0.5 * distance[i]
        for i in range(count if core.incomplete else 0):
            total[i] += correction[i] + log_norm[np.uint32(absent[i])] - constant


@subroutine(hot=True)
def gather(form: Any, core: Core, slot: int, rows: Ints, weights: Floats) -> None:
    """Copy some rows into the block. A wholly missing one says nothing, so it gets no copies."""
    cells, count, d = core.block[1 + core.factors :], len(rows), len(core.values)
    for c in range(d):
        source, column = core.values[c], cells[c]
        for i in range(count):
            column[i] = source[np.uint64(rows[i])]
    copies, absent = core.lines[COPIES], core.lines[ABSENT]
    if core.incomplete:
        _count_absent(cells, 0, absent[:count])
    for i in range(count):
        copies[i] = weights[i] if absent[i] < d else 0.0
    if has(core.parameters, DOF):
        find_distances(form, core, slot, cells, 0, count)


@subroutine(hot=True)
def _weigh(core: Core, rng: np.random.Generator, slot: int, count: int, draw: bool) -> None:
    """A t row is Gaussian with its precision times u ~ Gamma(ν/2, ν/2). Sum u over its copies."""
    lines, size = core.lines, 0.0
    copies, weight = lines[COPIES], lines[WEIGHT]
    for i in range(count):
        weight[i] = copies[i]
        size += copies[i]
    core.sizes[slot] += size
    if has(core.parameters, DOF):
        dof = part(core.parameters, DOF, slot)[0]
        for i in range(count):
            shape = 0.5 * copies[i] * (dof + len(core.values) - lines[ABSENT, i])
            rate = 0.5 * (dof + lines[DISTANCE, i])
            weight[i] = gamma(rng, shape, rate) if draw and shape > 0.0 else shape / rate


@subroutine(hot=True)
def _accumulate(core: Core, slot: int, count: int) -> None:
    block, gram, mean = core.block, core.gram[slot], part(core.parameters, MEAN, slot)
    weight, weighted = core.lines[WEIGHT, :count], core.lines[PARTIAL, :count]
    for c in range(len(mean)):
        column, centre, squares = block[1 + core.factors + c], mean[c], 0.0
        for i in range(count):
            column[i] -= centre
            squares += weight[i] * column[i] * column[i]
        gram[-1, 1 + core.factors + c] += squares
    for a in range(len(gram) - 1):
        column = block[a]
        for i in range(count):
            weighted[i] = weight[i] * column[i]
        for b in range(a, len(block)):
            gram[a, b] += dot(weighted, block[b])


@subroutine()
def collect(
    form: Any, core: Core, rng: np.random.Generator, slot: int, rows: Ints, weights: Floats,
    draw: bool,
) -> None:  # fmt: skip
    """Draw the rows' latents, or take their expectations, and sum what the updates need.

    With x = (1, factors, cells − mean), the slot's Gram matrix has the leading rows of Σ u x x′
    (all of them if the precision is a full matrix), and then a row with the cells' diagonal.
    """
    gram = core.gram[slot]
    core.sizes[slot] = 0.0
    for a in range(len(gram)):
        set_to(gram[a], 0.0)
    for first in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - first)
        gather(form, core, slot, rows[first : first + count], weights[first:])
        _weigh(core, rng, slot, count, draw)
        complete(form, core, rng, slot, count, draw)
        _accumulate(core, slot, count)
    for a in range(len(gram) - 1):
        for b in range(a):
            gram[a, b] = gram[b, a]


@subroutine()
def recentre(core: Core, slot: int) -> None:
    """Move the slot's mean to that of its rows, and its Gram matrix with it."""
    gram, mean = core.gram[slot], part(core.parameters, MEAN, slot)
    weight = gram[0, 0]
    add_multiple(mean, 1.0 / weight, gram[0, 1 + core.factors :])
    for b in range(1, gram.shape[1]):
        gram[-1, b] = max(gram[-1, b] - gram[0, b] ** 2 / weight, 0.0)
    for a in range(1, len(gram) - 1):
        add_multiple(gram[a, 1:], -gram[0, a] / weight, gram[0, 1:])
        gram[a, 0], gram[a, a] = 0.0, max(gram[a, a], 0.0)
    set_to(gram[0, 1:], 0.0)


@subroutine()
def set_log_norm(core: Core, slot: int, half_log_det: float) -> None:
    """The normalising constants, but for (2π)^(−½) for each observed cell."""
    set_to(core.log_norm[slot], half_log_det)
    if has(core.parameters, DOF):
        half = 0.5 * part(core.parameters, DOF, slot)[0]
        for absent in range(core.log_norm.shape[1]):
            seen = 0.5 * (len(core.values) - absent)
            ratio = math.lgamma(half + seen) - math.lgamma(half)
            core.log_norm[slot, absent] += ratio - seen * math.log(half)
