"""Missing cells, for structures whose precision Ω is a full matrix.

With a row's residual r zero in its missing cells m, and g = (Ωr)ₘ, the observed cells are at
distance r′Ωr − g′Ωₘₘ⁻¹g, and the missing ones are N(−Ωₘₘ⁻¹g, Ωₘₘ⁻¹). Each partly observed row of a
block gets a lane (see lanes.py), so the cost does not depend on the number of patterns.
"""

import math
from typing import Any

import numpy as np

from bayes_models.families.elliptical.kernels.core import (
    ABSENT,
    COPIES,
    CORRECTION,
    DISTANCE,
    MEAN,
    PARTIAL,
    WEIGHT,
    Core,
    part,
)
from bayes_models.families.elliptical.kernels.lanes import copy_factor, eliminate, substitute
from bayes_models.families.elliptical.kernels.linear import gamma, residual, set_to
from bayes_models.numerics.cholesky import solve_upper
from inference.arrays import Floats
from inference.subroutines import subroutine

# Rows of `Core.gaps`: each lane's row, its number of missing cells, and then their columns.
ROW, FOUND, COLUMNS = range(3)


@subroutine(hot=True)
def list_gaps(_: Any, core: Core, cells: Floats, first: int, count: int) -> None:
    d, absent, reach, gaps = len(cells), core.lines[ABSENT], core.reach, core.gaps
    rows, found, lanes = gaps[ROW], gaps[FOUND], 0
    most = 0
    for i in range(count):
        most = max(most, int(absent[i]) if absent[i] < d else 0)
    for a in range(d - 1, -1, -1):  # no branch on a row, since none could be predicted
        for i in range(count if a < most else 0):
            rows[np.uint64(lanes)] = i
            lanes += absent[i] == a + 1.0
        reach[a] = lanes
    reach[d] = most
    for lane in range(lanes):
        found[lane] = COLUMNS
    for c in range(d):
        column, packed = cells[c, first:], core.packed[c]
        for lane in range(lanes):
            packed[lane] = value = column[np.uint64(rows[lane])]
            gaps[np.uint64(found[lane]), lane] = c
            found[lane] += value != value


@subroutine(hot=True)
def condition(core: Core, slot: int) -> None:
    """Correct the distances, and leave chol(Ωₘₘ) and its inverse times g in the lanes."""
    mean, precision, reach = part(core, MEAN, slot), core.inner[slot], core.reach
    gaps, matrix, vector, lines = core.gaps, core.lane_matrix, core.lane_vector, core.lines
    most = reach[len(mean)]
    for a in range(most):
        columns, g = gaps[COLUMNS + a], vector[a, : reach[a]]
        set_to(g, 0.0)
        for c in range(len(mean)):
            packed, weights, centre = core.packed[c], precision[c], mean[c]
            for lane in range(len(g)):
                g[lane] += weights[np.uint64(columns[lane])] * residual(packed[lane], centre)
        for b in range(a + 1):
            others, entry = gaps[COLUMNS + b], matrix[a, b]
            for lane in range(len(g)):
                entry[lane] = precision[np.uint64(columns[lane]), np.uint64(others[lane])]
    squares, logs = lines[PARTIAL, : reach[0]], lines[PARTIAL + 1, : reach[0]]
    set_to(squares, 0.0)
    set_to(logs, 0.0)
    set_to(lines[CORRECTION], 0.0)
    eliminate(matrix, vector, reach, most, squares, logs)
    for lane in range(reach[0]):
        i = np.uint64(gaps[ROW, lane])
        lines[DISTANCE, i] = max(lines[DISTANCE, i] + squares[lane], 0.0)
        lines[CORRECTION, i] = logs[lane]


@subroutine()
def complete(
    _: Any, core: Core, rng: np.random.Generator, slot: int, count: int, draw: bool
) -> None:
    mean, cells, lines, gram = part(core, MEAN, slot), core.block[1:], core.lines, core.gram[slot]
    gaps, reach, vector, factor = core.gaps, core.reach, core.lane_vector, core.matrices[0]
    most, sd = reach[len(mean)], lines[PARTIAL]
    for lane in range(reach[0]):
        i = gaps[ROW, lane]
        size, copies = gaps[FOUND, lane] - COLUMNS, lines[COPIES, i]
        sd[lane] = 1.0 / math.sqrt(lines[WEIGHT, i])
        if size == 1 and not draw:
            top = 1 + gaps[COLUMNS, lane]
            gram[top, top] += copies * core.lane_matrix[0, 0, lane] ** 2
        elif copies > 1.0 or not draw:
            copy_factor(core.lane_matrix, lane, size, factor)
            x = core.vectors[0, :size]
            for term in range(count_terms(size, copies, draw)):
                scatter_term(rng, x, term, copies, draw)
                solve_upper(factor, x)
                for a in range(size):
                    top = 1 + gaps[COLUMNS + a, lane]
                    for b in range(a, size):
                        gram[top, 1 + gaps[COLUMNS + b, lane]] += x[a] * x[b]
    for a in range(most if draw else 0):
        for lane in range(reach[a]):
            vector[a, lane] += sd[lane] * rng.standard_normal()
    substitute(core.lane_matrix, vector, reach, most)
    for a in range(most):
        for lane in range(reach[a]):
            c = gaps[COLUMNS + a, lane]
            cells[c, gaps[ROW, lane]] = mean[c] - vector[a, lane]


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
