"""One column given the others, which for an ordinal column is an ordered probit regression."""

import math

import numpy as np

from bayes_models.families.allocation import fill_uniform
from bayes_models.families.contract import BLOCK, Members
from bayes_models.families.latent.kernels.intervals import (
    LOWER_DENSITY,
    MASS,
    OFFSET,
    SHARE,
    UPPER_DENSITY,
    measure,
)
from bayes_models.families.latent.kernels.sequential import advance, bound
from bayes_models.families.latent.kernels.state import LatentState, add_to, assign, set_all
from bayes_models.numerics.logarithm import vector_log
from inference.arrays import Floats
from inference.subroutines import subroutine


@subroutine()
def combine(state: LatentState, factors: Floats, column: int, first: int, out: Floats) -> None:
    """Add up the other columns of ``work``, from row `first`, times their factors."""
    set_all(out, 0.0)
    for other in range(len(state.cells)):
        if other != column:
            add_to(out, factors[other], state.work[other, first:])


@subroutine()
def find_predictors(state: LatentState, members: Members, column: int) -> None:
    """In the last row of ``work``: minus each row's conditional mean, in standard units."""
    for group in range(len(members.slots)):
        first, last = members.edges[group], members.edges[group + 1]
        factors = state.vectors[0, : len(state.cells)]
        find_factors(state, members.slots[group], column, factors)
        combine(state, factors, column, first, state.work[-1, first:last])


@subroutine()
def find_factors(state: LatentState, slot: int, column: int, out: Floats) -> None:
    """The combination of residuals that is the column's standardised regression error."""
    set_all(out, 0.0)
    add_to(out, state.precision[slot, column, column] ** -0.5, state.precision[slot, column])


@subroutine()
def measure_block(
    state: LatentState, members: Members, column: int, group: int, first: int, shift: float,
    stretch: float, cuts: Floats,
) -> int:  # fmt: skip
    """After `find_predictors`: measure a block of a group's intervals, and say how many."""
    slot, rows = members.slots[group], members.rows[first : members.edges[group + 1]][:BLOCK]
    scale = stretch * math.sqrt(state.precision[slot, column, column])
    centre = (state.centre[slot, column] + shift) / stretch
    assign(state.lines[OFFSET : OFFSET + len(rows)], state.work[-1, first:])
    bound(state.lines, cuts, state.codes[column - len(state.log_typical)], rows, centre, scale)
    measure(state.lines, len(rows))
    return len(rows)


@subroutine(hot=True)
def differentiate(lines: Floats, size: int) -> float:
    """The sum of the log masses. The densities become its slopes by the two bounds."""
    total = 0.0
    for i in range(size):
        total += vector_log(lines[MASS + i])
    for i in range(size):
        inverse = 1.0 / lines[MASS + i]
        lines[LOWER_DENSITY + i] *= -inverse
        lines[UPPER_DENSITY + i] *= inverse
    return total


@subroutine()
def draw_column(
    state: LatentState, rng: np.random.Generator, members: Members, column: int
) -> None:
    """After `find_predictors`: the residuals of latent values, or of missing continuous cells."""
    ordinal, lines = column - len(state.log_typical), state.lines
    shift, stretch = state.shifts[column], state.stretches[column]
    for group in range(len(members.slots)):
        slot, last = members.slots[group], members.edges[group + 1]
        scale = math.sqrt(state.precision[slot, column, column])
        for e in range(members.edges[group], last if ordinal < 0 else 0):
            if math.isnan(state.cells[column, members.rows[e]]):
                state.work[column, e] = (rng.standard_normal() - state.work[-1, e]) / scale
        for first in range(members.edges[group], last if ordinal >= 0 else 0, BLOCK):
            cuts = state.cuts[ordinal]
            size = measure_block(state, members, column, group, first, shift, stretch, cuts)
            fill_uniform(rng, lines[SHARE : SHARE + size])
            advance(lines, state.work[column, first:], size, scale, size > 0)
