"""One chain's arrays for a family of angles, and the densities that its moves evaluate.

A component is (μ₁, μ₂, κ₁, κ₂, λ) in radians. With one angle, μ₂, κ₂ and λ stay at 0. A *lone* row
has only one of two angles; the other is integrated out, never drawn.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.families.circular.sine_model import (
    LOG_2_PI,
    MOST_NODES,
    NODES,
    log_constant,
    log_i0_in_place,
)
from inference.arrays import Floats, Ints
from inference.subroutines import subroutine

DIRECTION, CONCENTRATION, LINK, WIDTH = 0, 2, 4, 5
#: Places in `CircularState.sums`. Cosines and sines come first, as in `AngleRows.trig`.
PRODUCTS, SEEN, COMPLETE, ROWS = 4, 8, 10, 11


class AngleRows(NamedTuple):
    """The data, which chains share. Lone rows of the first angle come before the second's."""

    trig: Floats  # (cos, sin of each angle) × rows, 0 where missing
    seen: Floats  # 1 for a row with any angle
    lone_rows: Ints
    lone_trig: Floats  # (cos, sin) × lone rows
    lone_before: Ints  # angles × (rows + 1): where the lone rows from a row on begin
    codes: Ints  # for each row, its place among the distinct lone values, or −1
    distinct: Floats  # (cos, sin) × distinct lone values
    distinct_edges: Ints


class CircularState(NamedTuple):
    components: Floats
    shared: Floats
    data: AngleRows
    paired: bool
    ceilings: Floats  # of κ₁, κ₂ and |λ|
    log_constants: Floats
    nodes: Floats
    # Statistics of the rows in hand
    sums: Floats
    tally: Floats  # by code; all 0 between calls
    listed: Ints  # the codes that occur, from each of `distinct_edges` to each of `ends`
    lone: Floats  # (cos, sin, count) of those codes
    ends: Ints
    # Scratch
    work: Floats
    vectors: Floats
    matrix: Floats


def angle_rows(radians: Floats) -> AngleRows:
    """From rows × angles, NaN where missing."""
    seen = ~np.isnan(radians.T)
    lone = seen & ~seen[::-1]
    rows = [np.flatnonzero(each) for each in lone]
    codes, distinct, edges = np.full(len(radians), -1), [], [0]
    for angle, some in enumerate(rows):
        values, places = np.unique(radians[some, angle], return_inverse=True)
        codes[some] = edges[-1] + places
        distinct.append(values)
        edges.append(edges[-1] + len(values))
    lone_rows, distinct_trig = np.concatenate(rows), _trig(np.concatenate(distinct))
    before = np.pad(lone, ((0, 0), (1, 0))).cumsum().reshape(len(lone), -1)
    return AngleRows(
        np.nan_to_num(np.vstack([_trig(angles) for angles in radians.T])),
        seen.any(axis=0).astype(float),
        lone_rows,
        np.ascontiguousarray(distinct_trig[:, codes[lone_rows]]),
        before,
        codes,
        distinct_trig,
        np.array(edges),
    )


def _trig(angles: Floats) -> Floats:
    return np.stack([np.cos(angles), np.sin(angles)])


def new_state(data: AngleRows, ceilings: Floats, slots: int) -> CircularState:
    distinct = data.distinct.shape[1]
    return CircularState(
        components=np.zeros((slots, WIDTH)),
        shared=np.zeros(0),
        data=data,
        paired=len(data.trig) == 4,
        ceilings=ceilings.copy(),
        log_constants=np.zeros(slots),
        nodes=NODES,
        sums=np.zeros(ROWS + 1),
        tally=np.zeros(distinct),
        listed=np.zeros(distinct, np.int64),
        lone=np.zeros((3, distinct)),
        ends=np.zeros(2, np.int64),
        work=np.zeros((2, max(MOST_NODES, distinct))),
        vectors=np.zeros((3, WIDTH)),
        matrix=np.zeros((3, 3)),
    )


@subroutine()
def find_log_constant(state: CircularState, point: Floats) -> float:
    first, second = point[CONCENTRATION], point[CONCENTRATION + 1]
    if state.paired:
        return log_constant(first, second, point[LINK], state.nodes, state.work)
    state.work[0, 0] = first * first
    log_i0_in_place(state.work[0, :1])
    return LOG_2_PI + state.work[0, 0]


@subroutine()
def refresh(state: CircularState, slot: int) -> None:
    state.log_constants[slot] = find_log_constant(state, state.components[slot])


@subroutine(hot=True)
def _integrate_other(
    point: Floats, angle: int, cosines: Floats, sines: Floats, out: Floats
) -> None:
    """For lone values of one angle: the log of the mean, over the other angle, of its terms."""
    c, s = point[LINK] * math.cos(point[angle]), point[LINK] * math.sin(point[angle])
    square = point[CONCENTRATION + 1 - angle] ** 2
    for i in range(len(out)):
        out[i] = square + (sines[i] * c - cosines[i] * s) ** 2
    log_i0_in_place(out)


@subroutine(hot=True)
def log_density(state: CircularState, slots: Ints, first: int, last: int, out: Floats) -> None:
    data = state.data
    seen, cos_a, sin_a = data.seen[first:last], data.trig[0, first:], data.trig[1, first:]
    cos_b, sin_b = data.trig[-2, first:], data.trig[-1, first:]
    for j in range(len(slots)):
        point, constant, total = state.components[slots[j]], state.log_constants[slots[j]], out[j]
        c1, s1, c2, s2 = (
            math.cos(point[0]),
            math.sin(point[0]),
            math.cos(point[1]),
            math.sin(point[1]),
        )
        k1, k2, link = point[CONCENTRATION], point[CONCENTRATION + 1], point[LINK]
        for i in range(len(seen)):
            total[i] += (
                k1 * (cos_a[i] * c1 + sin_a[i] * s1)
                + k2 * (cos_b[i] * c2 + sin_b[i] * s2)
                + link * (sin_a[i] * c1 - cos_a[i] * s1) * (sin_b[i] * c2 - cos_b[i] * s2)
                - constant * seen[i]
            )
        for angle in range(len(data.lone_before)):
            start, end = data.lone_before[angle, first], data.lone_before[angle, last]
            if end > start:
                terms, rows = state.work[0, : end - start], data.lone_rows[start:end]
                lone = data.lone_trig
                _integrate_other(point, angle, lone[0, start:], lone[1, start:], terms)
                for i in range(len(rows)):
                    total[np.uint64(rows[i] - first)] += LOG_2_PI + terms[i]


@subroutine(hot=True)
def collect(state: CircularState, rows: Ints, weights: Floats) -> None:
    """Reduce some rows to the statistics that `log_likelihood` reads."""
    data, ends, trig = state.data, state.ends, state.data.trig
    split, b = data.distinct_edges[1], np.uint64(len(trig) - 2)
    ends[0], ends[1] = 0, split
    c1 = s1 = c2 = s2 = cc = cs = sc = ss = size = 0.0
    for e in range(len(rows)):
        row, weight = np.uint64(rows[e]), weights[e]
        c, s = weight * trig[0, row], weight * trig[1, row]
        cos_b, sin_b = trig[b, row], trig[b + np.uint64(1), row]
        c1, s1, c2, s2 = c1 + c, s1 + s, c2 + weight * cos_b, s2 + weight * sin_b
        cc, cs, sc, ss = cc + c * cos_b, cs + c * sin_b, sc + s * cos_b, ss + s * sin_b
        size += weight * data.seen[row]
        code = data.codes[row]
        if code >= 0:
            if state.tally[code] == 0.0:
                angle = 1 if code >= split else 0
                state.listed[ends[angle]] = code
                ends[angle] += 1
            state.tally[code] += weight
    sums = state.sums
    sums[0], sums[1], sums[2], sums[3] = c1, s1, c2, s2
    sums[PRODUCTS], sums[PRODUCTS + 1], sums[PRODUCTS + 2], sums[PRODUCTS + 3] = cc, cs, sc, ss
    sums[SEEN] = sums[SEEN + 1] = sums[COMPLETE] = sums[ROWS] = size
    for angle in range(2):
        for place in range(angle * split, ends[angle]):
            code = state.listed[place]
            count, state.tally[code] = state.tally[code], 0.0
            state.lone[0, place] = data.distinct[0, code]
            state.lone[1, place] = data.distinct[1, code]
            state.lone[2, place] = count
            sums[SEEN + 1 - angle] -= count
            sums[COMPLETE] -= count


@subroutine(inline=True)
def sum_of_sine_products(sums: Floats, c1: float, s1: float, c2: float, s2: float) -> float:
    """Σ sin(a − μ₁) sin(b − μ₂), from the cosines and sines of the directions."""
    with_sine = sums[PRODUCTS + 3] * c2 - sums[PRODUCTS + 2] * s2
    return c1 * with_sine - s1 * (sums[PRODUCTS + 1] * c2 - sums[PRODUCTS] * s2)


@subroutine(hot=True)
def log_likelihood(state: CircularState, point: Floats, constant: float) -> float:
    """Of the collected rows, up to a term that is free of parameters."""
    sums, lone = state.sums, state.lone
    c1, s1, c2, s2 = math.cos(point[0]), math.sin(point[0]), math.cos(point[1]), math.sin(point[1])
    total = point[CONCENTRATION] * (sums[0] * c1 + sums[1] * s1) - sums[ROWS] * constant
    total += point[CONCENTRATION + 1] * (sums[2] * c2 + sums[3] * s2)
    total += point[LINK] * sum_of_sine_products(sums, c1, s1, c2, s2)
    for angle in range(2):
        start, end = angle * state.data.distinct_edges[1], state.ends[angle]
        if end > start:
            terms, counts = state.work[0, : end - start], lone[2, start:end]
            _integrate_other(point, angle, lone[0, start:], lone[1, start:], terms)
            for i in range(len(terms)):
                total += counts[i] * terms[i]
    return total
