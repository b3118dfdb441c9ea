"""Distances and means, for structures whose precision Ω = W′W is a full matrix.

A structure's `derive` writes the lower triangle W into ``core.root``, which is padded with zeros to
a multiple of four, and calls `finish_refresh`.
"""

import numpy as np

from bayes_models.families.elliptical.kernels.core import (
    DISTANCE,
    KEEP,
    MEAN,
    PARTIAL,
    Core,
    Tag,
    part,
)
from bayes_models.families.elliptical.kernels.gaps import complete, condition, list_gaps
from bayes_models.families.elliptical.kernels.linear import (
    move_gaussian,
    residual,
    set_to,
)
from inference.arrays import Floats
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


@subroutine(hot=True)
def find_distances(
    _: "Dense", core: Core, slot: int, cells: Floats, first: int, count: int
) -> None:
    mean, lines, root = part(core, MEAN, slot), core.lines, core.root[slot]
    if len(mean) == 1:
        column, distance, centre, weight = cells[0, first:], lines[DISTANCE], mean[0], root[0, 0]
        for i in range(count):
            x = weight * residual(column[i], centre)
            distance[i] = x * x
        return
    for top in range(0, len(mean), TILE):
        for a in range(TILE if top else 0):
            set_to(lines[PARTIAL + a, :count], 0.0)
        for left in range(0, top + 1, TILE):
            _add_tile(root, top, left, mean, cells, first, count, lines)
    if core.incomplete:
        condition(core, slot)


@subroutine()
def move_mean(
    _: "Dense", core: Core, rng: np.random.Generator, slot: int, weight: float, centre: Floats,
    strength: float, mode: int,
) -> float:  # fmt: skip
    mean, precision = part(core, MEAN, slot), core.matrices[0]
    linear, offset = core.vectors[0], core.vectors[1, : len(mean)]
    for i in range(len(mean)):
        for j in range(i + 1):
            precision[i, j] = weight * core.inner[slot, i, j]
        prior = strength * core.column_precisions[i]
        precision[i, i] += prior
        linear[i], offset[i] = -prior * centre[i], mean[i] - centre[i]
    log_proposal = move_gaussian(rng, precision, linear, offset, mode)
    for i in range(0 if mode == KEEP else len(mean)):
        mean[i] = centre[i] + offset[i]
    return log_proposal


class Dense(Tag):
    list_gaps = staticmethod(list_gaps)
    find_distances = staticmethod(find_distances)
    complete = staticmethod(complete)
    move_mean = staticmethod(move_mean)
