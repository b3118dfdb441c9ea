"""The moves that only t families make."""

import math
from typing import Any

import numpy as np

from bayes_models.families.contract import BLOCK, Members
from bayes_models.families.elliptical.kernels import wishart
from bayes_models.families.elliptical.kernels.core import (
    ABSENT,
    COPIES,
    DISTANCE,
    DOF,
    DOF_RATE,
    DOF_SHAPE,
    GIBBS,
    SHAPE,
    VOLUME,
    VOLUME_SHAPE,
    Core,
    count_groups,
    group_size,
    has,
    is_own,
    part,
    volume_rate,
)
from bayes_models.families.elliptical.kernels.linear import multiply, set_to
from bayes_models.families.elliptical.kernels.moments import gather
from bayes_models.numerics.logarithm import vector_log
from bayes_models.numerics.tilted import tilted_step
from inference.arrays import Floats, Ints
from inference.subroutines import subroutine

_SLICE_WIDTH = 3.0  # of log ν: about four of its prior's standard deviations


@subroutine(hot=True)
def _log_posterior(log_dof: float, terms: Floats, count: int, by_seen: Floats) -> float:
    dof = math.exp(log_dof)
    distance, copies, seen = terms[0], terms[1], terms[2]
    total = 0.0
    for i in range(count):
        total -= 0.5 * copies[i] * (dof + seen[i]) * vector_log(1.0 + distance[i] / dof)
    for cells in range(len(by_seen)):
        if by_seen[cells] > 0.0:
            ratio = math.lgamma(0.5 * (dof + cells)) - math.lgamma(0.5 * dof)
            total += by_seen[cells] * (ratio - 0.5 * cells * log_dof)
    return total + DOF_SHAPE * log_dof - DOF_RATE * dof


@subroutine()
def _slice_dof(
    rng: np.random.Generator, dof: float, terms: Floats, count: int, by_seen: Floats
) -> float:
    now = math.log(dof)
    level = _log_posterior(now, terms, count, by_seen) - rng.standard_exponential()
    left = now - _SLICE_WIDTH * rng.random()
    right = left + _SLICE_WIDTH
    for _ in range(100):
        x = left + (right - left) * rng.random()
        if _log_posterior(x, terms, count, by_seen) >= level:
            return math.exp(x)
        if x < now:
            left = x
        else:
            right = x
    return dof


@subroutine(allocates=True)
def update_dof(form: Any, core: Core, rng: np.random.Generator, members: Members) -> None:
    """Slice-sample ν with the rows' scales u integrated out; given those it would hardly move."""
    _update_dof(form, core, rng, members, np.empty((3, members.edges[len(members.slots)])))


@subroutine()
def _update_dof(
    form: Any, core: Core, rng: np.random.Generator, members: Members, terms: Floats
) -> None:
    d, slots, lines = len(core.values), members.slots, core.lines
    by_seen = core.vectors[3, : d + 1]
    count = 0
    set_to(by_seen, 0.0)
    for j in range(len(slots)):
        for first in range(members.edges[j], members.edges[j + 1], BLOCK):
            last = min(first + BLOCK, members.edges[j + 1])
            gather(form, core, slots[j], members.rows[first:last], members.weights[first:])
            for i in range(last - first):
                seen = d - lines[ABSENT, i]
                terms[0, count], terms[1, count] = lines[DISTANCE, i], lines[COPIES, i]
                terms[2, count] = seen
                by_seen[int(seen)] += lines[COPIES, i]
                count += 1
        if is_own(core, DOF) or j == len(slots) - 1:
            dof = part(core, DOF, slots[j])
            dof[0] = _slice_dof(rng, dof[0], terms, count, by_seen)
            count = 0
            set_to(by_seen, 0.0)


@subroutine()
def stretch(core: Core, rng: np.random.Generator, slots: Ints) -> None:
    """Multiply the precisions by c and divide each u by c, which leaves the cells' density alone.

    Without this, the precisions and the u hold each other still when there are many columns.
    """
    d, q = len(core.values), core.factors
    which = VOLUME if has(core, VOLUME) else SHAPE
    for number in range(count_groups(core, which, slots, GIBBS)):
        users = slots[number : number + group_size(core, which, slots)]
        value = part(core, which, users[0])
        if which == VOLUME:
            of_prior, up = VOLUME_SHAPE, volume_rate(core) * value[0]
        else:
            of_prior, up = 0.5 * d * core.shape_dof, 0.5 * wishart.trace(value, core.shape_rate, d)
        of_rows = down = 0.0
        for slot in users:
            dof = part(core, DOF, slot)[0]
            of_rows += 0.5 * core.sizes[slot] * (dof + q)
            down += 0.5 * dof * core.gram[slot, 0, 0]
            for a in range(1, 1 + q):
                down += 0.5 * core.gram[slot, a, a]
        c = tilted_step(rng, of_prior - of_rows, up, down, of_prior + of_rows, 0.0, math.inf)
        multiply(value, c if which == VOLUME else math.sqrt(c))
        for slot in users:
            multiply(core.gram[slot, 0], 1.0 / c)  # all that the update of the mean reads
