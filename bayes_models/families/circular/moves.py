"""Slice moves for a component of angles, along curves on which its parameters are nearly free."""

import math

import numpy as np

from bayes_models.families.circular.prior import link_from, log_prior, standard_link
from bayes_models.families.circular.state import (
    COMPLETE,
    CONCENTRATION,
    DIRECTION,
    LINK,
    ROWS,
    SEEN,
    WIDTH,
    CircularState,
    collect,
    find_log_constant,
    log_likelihood,
    refresh,
    sum_of_sine_products,
)
from bayes_models.families.contract import Members
from bayes_models.numerics.cholesky import factorise, solve_upper
from inference.arrays import Floats, Ints
from inference.subroutines import subroutine

# What a move does along its heading: shift the directions, shift κ and λ, or scale 1 + κ and λ.
_TURN, _SHIFT, _SCALE = range(3)
# Rows of `CircularState.vectors`.
_HEADING, _TRIAL, _MEANS = range(3)
#: A slice is sought in an interval of about this many posterior standard deviations.
_SPAN = 8.0
_FEWEST_SURVEYED, _MOST_SURVEYED = 20, 128


@subroutine()
def update(state: CircularState, rng: np.random.Generator, members: Members) -> None:
    for j in range(len(members.slots)):
        first, last = members.edges[j], members.edges[j + 1]
        slot, rows, weights = (
            members.slots[j],
            members.rows[first:last],
            members.weights[first:last],
        )
        collect(state, rows, weights)
        if state.sums[ROWS] == 0.0:
            _from_statistics(state, rng, slot, True)
            continue
        point, heading = state.components[slot], state.vectors[_HEADING]
        lead = int(state.sums[SEEN + 1] > state.sums[SEEN])  # the angle seen more often
        score = log_prior(state, point) + log_likelihood(state, point, state.log_constants[slot])
        if state.paired:
            score = _flip(state, rng, slot, score)
        whitened = False
        for move in range(6 if state.paired else 2):
            for k in range(WIDTH):
                heading[k] = 0.0
            if move == 3:
                whitened = _whiten(state, point, rows, weights, lead)
            kind = _aim(state, point, move, lead, whitened)
            score = _slice(state, rng, slot, kind, score)
        for angle in range(2):
            point[DIRECTION + angle] %= 2 * math.pi


@subroutine()
def _aim(state: CircularState, point: Floats, move: int, lead: int, whitened: bool) -> int:
    """Set the heading, whose length is the slice's interval. It must not depend on what moves."""
    heading, sums, other = state.vectors[_HEADING], state.sums, 1 - lead
    major, minor, link = point[CONCENTRATION + lead], point[CONCENTRATION + other], point[LINK]
    scale = math.sqrt((1 + major) * (1 + minor))
    correlation = min(max(link / scale, -1.0), 1.0)
    if move == 0:  # both directions, along the ridge
        heading[lead] = _turn(sums[SEEN + lead], major * (1.01 - correlation**2))
        heading[other] = heading[lead] * correlation * scale / (1 + minor)
        return _TURN
    if move == 1:
        # The least width lets a component that starts far off come back in a few steps.
        width = 0.5 + 1.5 * _SPAN / math.sqrt(1 + sums[ROWS])
        for k in range(CONCENTRATION, WIDTH if state.paired else CONCENTRATION + 1):
            heading[k] = width
        return _SCALE
    if move == 2:
        heading[other] = _turn(sums[SEEN + other], minor + 0.25 * abs(link))
        return _TURN
    if whitened:
        axis = state.vectors[_MEANS, :3]
        for k in range(3):
            axis[k] = _SPAN / math.sqrt(sums[COMPLETE]) if k == move - 3 else 0.0
        solve_upper(state.matrix, axis)
        heading[CONCENTRATION + lead], heading[CONCENTRATION + other] = axis[0], axis[1]
        heading[LINK] = axis[2]
        return _SHIFT
    if move == 5:
        heading[LINK] = 2 * _SPAN * scale / math.sqrt(4 + sums[COMPLETE])
        return _SHIFT
    heading[CONCENTRATION + move - 3] = 1.5 * _SPAN / math.sqrt(1 + sums[SEEN + move - 3])
    heading[LINK] = 0.5 * heading[CONCENTRATION + move - 3]
    return _SCALE


@subroutine()
def _turn(rows: float, concentration: float) -> float:
    return min(2 * math.pi, _SPAN / math.sqrt(rows * concentration**2 / (2 + concentration)))


@subroutine()
def _slice(
    state: CircularState, rng: np.random.Generator, slot: int, kind: int, score: float
) -> float:
    """Neal's (2003) shrinkage from an interval of fixed width. Returns the new log posterior."""
    point, heading, trial = state.components[slot], state.vectors[_HEADING], state.vectors[_TRIAL]
    level, lower = score + math.log(1.0 - rng.random()), -rng.random()
    upper, constant = lower + 1.0, state.log_constants[slot]
    for _ in range(60):
        step, log_jacobian = lower + (upper - lower) * rng.random(), 0.0
        for k in range(WIDTH):
            change = step * heading[k]
            if kind == _SCALE and change != 0.0:
                log_jacobian += change
                change = math.expm1(change) * (point[k] + (k != LINK))
            trial[k] = point[k] + change
        found = log_prior(state, trial)
        if found > -math.inf:
            constant = constant if kind == _TURN else find_log_constant(state, trial)
            found += log_likelihood(state, trial, constant)
        if found + log_jacobian >= level:
            for k in range(WIDTH):
                point[k] = trial[k]
            state.log_constants[slot] = constant
            return found
        lower, upper = (step, upper) if step < 0.0 else (lower, step)
    return score


@subroutine()
def _flip(state: CircularState, rng: np.random.Generator, slot: int, score: float) -> float:
    """Where an angle's κ is near 0, turning it by π and negating λ gives a second mode."""
    point, trial, which = state.components[slot], state.vectors[_TRIAL], 1 + int(3 * rng.random())
    for k in range(WIDTH):
        trial[k] = point[k]
    for angle in range(2):
        if which >> angle & 1:
            trial[angle], trial[LINK] = trial[angle] + math.pi, -trial[LINK]
    found = log_prior(state, trial) + log_likelihood(state, trial, state.log_constants[slot])
    if not found - score > math.log(rng.random()):
        return score
    for k in range(WIDTH):
        point[k] = trial[k]
    return found


@subroutine()
def _whiten(state: CircularState, point: Floats, rows: Ints, weights: Floats, lead: int) -> bool:
    """Factorise the covariance of (cos a, cos b, sin a sin b), which is the information on (κ, λ).

    The leading angle comes first, so that two of the three axes leave its margin as it is: lone
    rows pin that margin down. Returns whether there were enough complete rows.
    """
    data, matrix, means, terms = state.data, state.matrix, state.vectors[_MEANS], state.work[0]
    for a in range(3):
        means[a] = matrix[a, 0] = matrix[a, 1] = matrix[a, 2] = 0.0
    c1, s1, c2, s2 = math.cos(point[0]), math.sin(point[0]), math.cos(point[1]), math.sin(point[1])
    e, surveyed, size = 0, 0, 0.0
    while e < len(rows):
        row = rows[e]
        if data.codes[row] >= 0 or data.seen[row] == 0.0:
            e += 1
            continue
        cos_a, sin_a = data.trig[0, row], data.trig[1, row]
        cos_b, sin_b = data.trig[2, row], data.trig[3, row]
        terms[lead], terms[1 - lead] = cos_a * c1 + sin_a * s1, cos_b * c2 + sin_b * s2
        terms[2] = (sin_a * c1 - cos_a * s1) * (sin_b * c2 - cos_b * s2)
        surveyed, size = surveyed + 1, size + weights[e]
        for a in range(3):
            terms[a] -= means[a]
            means[a] += terms[a] * weights[e] / size
            for b in range(a + 1):
                matrix[a, b] += terms[a] * terms[b] * weights[e] * (1 - weights[e] / size)
        e += 1 + len(rows) // _MOST_SURVEYED
    if surveyed < _FEWEST_SURVEYED:
        return False
    for a in range(3):
        for b in range(a + 1):
            matrix[a, b] /= size
        matrix[a, a] += 0.1 / state.ceilings[2] ** 2  # tied rows would give an endless axis
    return factorise(matrix)


@subroutine()
def propose(
    state: CircularState,
    rng: np.random.Generator,
    slot: int,
    rows: Ints,
    weights: Floats,
    draw: bool,
) -> float:
    collect(state, rows, weights)
    return _from_statistics(state, rng, slot, draw)


@subroutine()
def _from_statistics(
    state: CircularState, rng: np.random.Generator, slot: int, draw: bool
) -> float:
    """q is a wrapped Cauchy for each μ, a beta for each b and a normal for z, set by moments."""
    point, sums, log_ratio = state.components[slot], state.sums, 0.0
    first, second = math.atan2(sums[1], sums[0]), math.atan2(sums[3], sums[2])
    margins, sine_variances = state.vectors[_MEANS], 1.0
    for angle in range(1 + state.paired):
        length = math.hypot(sums[2 * angle], sums[2 * angle + 1]) / max(sums[SEEN + angle], 1.0)
        # Banerjee and others' (2005) inverse of the mean resultant length; one row says nothing.
        margin = length * (2 - length**2) / max(1 - length**2, 1e-9)
        margins[angle] = min(margin, state.ceilings[angle] if sums[SEEN + angle] > 2 else 5.0)
        sine_variances /= math.hypot(2.0, margins[angle])
    pairs, correlation = sums[COMPLETE] if state.paired else 0.0, 0.0
    if pairs > 0.0:
        product = sum_of_sine_products(
            sums, math.cos(first), math.sin(first), math.cos(second), math.sin(second)
        )
        correlation = min(max(product / (pairs + 2) / math.sqrt(sine_variances), -0.95), 0.95)

    for angle in range(1 + state.paired):
        size, margin, centre = sums[SEEN + angle], margins[angle], second if angle else first
        spread = 1 / math.sqrt(1 + 8 * size * margin**2 / (2 + margin))
        span = math.log1p(state.ceilings[angle])
        guess = min(math.log1p(margin / (1 - correlation**2)) / span, 0.98)
        strength = max(size - 1, 0.0) / 4 * (guess + 0.01) * (1 - guess) * span**2
        a, b = 1 + strength * guess, 2 + strength * (1 - guess)
        if draw:
            turn = 2 * math.atan(spread * math.tan(math.pi * (rng.random() - 0.5)))
            point[DIRECTION + angle] = (centre + turn) % (2 * math.pi)
            mass = rng.standard_gamma(a)
            point[CONCENTRATION + angle] = math.expm1(span * mass / (mass + rng.standard_gamma(b)))
        half = 0.5 * (point[DIRECTION + angle] - centre)
        log_ratio += math.log(spread * math.cos(half) ** 2 + math.sin(half) ** 2 / spread)
        share = math.log1p(point[CONCENTRATION + angle]) / span
        log_ratio += math.log(2.0) + math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
        log_ratio -= (a - 1) * math.log(share) + (b - 2) * math.log1p(-share)

    if state.paired:
        k1, k2, ceiling = point[CONCENTRATION], point[CONCENTRATION + 1], state.ceilings[2]
        centre = math.asinh(correlation * math.sqrt((2 + k1) * (2 + k2) / ((1 + k1) * (1 + k2))))
        spread = math.sqrt(3 / (3 + pairs))
        if draw:
            point[LINK] = link_from(centre + spread * rng.standard_normal(), k1, k2, ceiling)
        z = standard_link(point[LINK], k1, k2, ceiling)
        log_ratio += math.log(spread) + 0.5 * (((z - centre) / spread) ** 2 - z * z)
    if draw:
        refresh(state, slot)
    return log_ratio
