"""The compiled half of the CUB family.

A component has, for each column, the coefficients θ of logit π and then of logit ξ. Steps follow
Fisher scoring, with the products of the rows' scores as the information.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from bayes_models.families.contract import BLOCK, Kernels, Members
from bayes_models.numerics.cholesky import factorise, solve_lower, solve_upper
from bayes_models.numerics.elementary import exp_into
from bayes_models.numerics.logarithm import vector_log
from bayes_models.numerics.positive import accepts
from inference.arrays import Floats, Ints
from inference.references import refer_to
from inference.subroutines import subroutine

#: Of each coefficient. At the average covariates, π and ξ are then close to uniform.
PRIOR_SD = 1.5
_SCORING_STEPS = 10
# NumPy scalars, since Numba compiles a function anew for each literal that it is given.
_NOW, _NEXT = cast(list[int], list(np.arange(2)))
# Rows of `CubState.lines`, which hold one number for each case of a block.
_PI, _XI, _MASS, _FEELING, _WORK = range(5)


class CubState(NamedTuple):
    components: Floats
    shared: Floats
    places: Ints  # columns × rows, −1 where missing
    design: Floats  # terms × rows
    ways: Floats  # columns × places: binomial coefficients
    trials: Floats
    pi_terms: int
    # Scratch. The first axis of the last three is the current point and the proposed one.
    cases: Floats  # (terms, place, weight) × cases: one component's rows of one column
    lines: Floats
    scores: Floats
    points: Floats
    steps: Floats  # to the mode of the local normal approximation
    factors: Floats  # the Cholesky factor of its precision


def new_state(
    slots: int, places: Ints, design: Floats, ways: Floats, trials: Floats, pi_terms: int
) -> CubState:
    terms = len(design)
    return CubState(
        components=np.zeros((slots, len(places) * terms)),
        shared=np.zeros(0),
        places=places,
        design=design,
        ways=ways,
        trials=trials,
        pi_terms=pi_terms,
        cases=np.ones((terms + 2, BLOCK)),
        lines=np.zeros((5, BLOCK)),
        scores=np.zeros((terms, BLOCK)),
        points=np.zeros((2, terms)),
        steps=np.zeros((2, terms)),
        factors=np.zeros((2, terms, terms)),
    )


@subroutine(hot=True)
def _evaluate(state: CubState, column: int, theta: Floats, size: int) -> None:
    """For the first cases: π, ξ, the rating's probability, and the part of it due to feeling."""
    lines, cases, trials = state.lines, state.cases, state.trials[column]
    pi, xi, work, place = lines[_PI, :size], lines[_XI, :size], lines[_WORK, :size], cases[-2]
    mass, feeling = lines[_MASS, :size], lines[_FEELING, :size]
    for i in range(size):
        mass[i] = work[i] = 0.0
    for term in range(len(theta)):
        logit, coef = (mass if term < state.pi_terms else work), theta[term]
        for i in range(size):
            logit[i] += coef * cases[term, i]
    for i in range(size):
        mass[i], work[i] = min(max(mass[i], -300.0), 300.0), min(max(work[i], -300.0), 300.0)
    exp_into(mass, pi)
    exp_into(work, xi)
    for i in range(size):
        work[i] = (trials - place[i]) * work[i] - trials * vector_log(1.0 + xi[i])
        xi[i] /= 1.0 + xi[i]
    exp_into(work, feeling)
    ways = state.ways[column]
    for i in range(size):
        feeling[i] *= ways[np.uint64(place[i])]
    for i in range(size):
        guess = 1.0 / (1.0 + pi[i])
        pi[i] *= guess
        feeling[i] *= pi[i]
        mass[i] = feeling[i] + guess / (trials + 1.0)


@subroutine(hot=True)
def _log_density(whole: CubState, slots: Ints, first: int, last: int, out: Floats) -> None:
    state = refer_to(whole)
    terms, cases = len(state.design), state.cases
    plain = terms == 2  # with no covariates, a case for each level is enough
    for term in range(0 if plain else terms):
        values = state.design[term, first:last]
        for i in range(last - first):
            cases[term, i] = values[i]
    for column in range(len(state.places)):
        places = state.places[column, first:last]
        size = int(state.trials[column]) + 1 if plain else last - first
        for i in range(size):
            cases[-2, i] = i if plain else max(places[i], 0)
        logs = state.lines[_MASS]
        for j in range(len(slots)):
            _evaluate(state, column, state.components[slots[j], column * terms :][:terms], size)
            for i in range(size):
                logs[i] = vector_log(logs[i])
            logs[-1] = 0.0 if plain else logs[-1]  # place −1 is a blank
            for i in range(last - first):
                out[j, i] += logs[places[i]] if plain else logs[i] * (places[i] >= 0)


@subroutine()
def _tally(state: CubState, column: int, rows: Ints, weights: Floats) -> None:
    """With no covariates, make a case of each level, once for all steps."""
    if len(state.design) == 2:
        places, counts = state.places[column], state.cases[-1]
        for level in range(int(state.trials[column]) + 1):
            state.cases[-2, level], counts[level] = level, 0.0
        for e in range(len(rows)):
            counts[places[rows[e]]] += weights[e]  # blanks go to the far end


@subroutine(hot=True)
def _add_cases(state: CubState, column: int, size: int, at: int) -> float:
    """Add the first cases' scores and information to a point's. Returns their log-likelihood."""
    _evaluate(state, column, state.points[at], size)
    lines, cases, scores, trials = state.lines, state.cases, state.scores, state.trials[column]
    place, weight, total = cases[-2], cases[-1], 0.0
    pi, xi, mass, feeling = lines[_PI], lines[_XI], lines[_MASS], lines[_FEELING]
    for i in range(size):
        share = feeling[i] / mass[i]
        pi[i], xi[i] = share - pi[i], share * (trials * (1.0 - xi[i]) - place[i])
    for a in range(len(scores)):
        slope, score = (pi if a < state.pi_terms else xi), 0.0
        for i in range(size):
            scores[a, i] = slope[i] * cases[a, i]
            score += weight[i] * scores[a, i]
        state.steps[at, a] += score
        for b in range(a + 1):
            product = 0.0
            for i in range(size):
                product += weight[i] * scores[a, i] * scores[b, i]
            state.factors[at, a, b] += product
    for i in range(size):
        total += weight[i] * vector_log(mass[i])
    return total


@subroutine()
def _log_prior(theta: Floats) -> float:
    """Without 2π."""
    total = 0.0
    for a in range(len(theta)):
        total -= 0.5 * (theta[a] / PRIOR_SD) ** 2 + math.log(PRIOR_SD)
    return total


@subroutine(hot=True)
def _survey(state: CubState, column: int, rows: Ints, weights: Floats, at: int) -> float:
    """Fill in a point's step and factor, and return its log-posterior."""
    terms, theta, cases = len(state.design), state.points[at], state.cases
    for a in range(terms):
        state.steps[at, a] = -theta[a] / PRIOR_SD**2
        for b in range(a + 1):
            state.factors[at, a, b] = (a == b) / PRIOR_SD**2
    total = _log_prior(theta)
    for first in range(0, 1 if terms == 2 else len(rows), BLOCK):
        size = int(state.trials[column]) + 1
        if terms > 2:
            some = rows[first : first + BLOCK]
            size = len(some)
            for term in range(terms):
                for i in range(size):
                    cases[term, i] = state.design[term, np.uint64(some[i])]
            for i in range(size):
                place = state.places[column, some[i]]
                cases[-2, i], cases[-1, i] = max(place, 0), weights[first + i] * (place >= 0)
        total += _add_cases(state, column, size, at)
    factorise(state.factors[at])
    solve_lower(state.factors[at], state.steps[at])
    solve_upper(state.factors[at], state.steps[at])
    return total


@subroutine()
def _jump(state: CubState, rng: np.random.Generator, share: float, out: Floats) -> None:
    """Go a share of the step, with the noise that would keep the normal approximation invariant."""
    for a in range(len(out)):
        out[a] = rng.standard_normal() * math.sqrt(share * (2.0 - share))
    solve_upper(state.factors[_NOW], out)
    for a in range(len(out)):
        out[a] += state.points[_NOW, a] + share * state.steps[_NOW, a]


@subroutine()
def _log_jump(state: CubState, at: int, share: float, to: Floats) -> float:
    """The log-density of a jump from a point, without 2π or what depends on the share alone."""
    total = 0.0
    for a in range(len(to)):
        z = 0.0
        for b in range(a, len(to)):
            z += state.factors[at, b, a] * (
                to[b] - state.points[at, b] - share * state.steps[at, b]
            )
        total += math.log(state.factors[at, a, a]) - 0.5 * z * z / (share * (2.0 - share))
    return total


@subroutine()
def _adopt(state: CubState) -> None:
    for a in range(len(state.design)):
        state.points[_NOW, a], state.steps[_NOW, a] = state.points[_NEXT, a], state.steps[_NEXT, a]
        for b in range(a + 1):
            state.factors[_NOW, a, b] = state.factors[_NEXT, a, b]


@subroutine()
def _propose(
    whole: CubState, rng: np.random.Generator, slot: int, rows: Ints, weights: Floats, draw: bool
) -> float:
    """The normal approximation, after scoring steps from zero that are halved if they go down."""
    state = refer_to(whole)
    terms, log_ratio = len(state.design), 0.0
    for column in range(len(state.places)):
        theta = state.components[slot, column * terms :][:terms]
        _tally(state, column, rows, weights)
        for a in range(terms):
            state.points[_NOW, a] = 0.0
        best, share = _survey(state, column, rows, weights, _NOW), 1.0
        for _ in range(_SCORING_STEPS if len(rows) else 0):
            for a in range(terms):
                state.points[_NEXT, a] = state.points[_NOW, a] + share * state.steps[_NOW, a]
            gain = _survey(state, column, rows, weights, _NEXT) - best
            if gain > 0.0:
                _adopt(state)
                best += gain
            share = 1.0 if gain > 0.0 else 0.5 * share
            if abs(gain) < 0.05:
                break
        if draw:
            _jump(state, rng, np.float64(1.0), theta)
        log_ratio += _log_prior(theta) - _log_jump(state, _NOW, np.float64(1.0), theta)
    return log_ratio


@subroutine()
def _update(whole: CubState, rng: np.random.Generator, members: Members) -> None:
    """Two Metropolis-Hastings jumps: a whole one, and a short one that works in the tails."""
    state = refer_to(whole)
    terms = len(state.design)
    for j in range(len(members.slots)):
        first, last = members.edges[j], members.edges[j + 1]
        rows, weights = members.rows[first:last], members.weights[first:last]
        for column in range(len(state.places)):
            theta = state.components[members.slots[j], column * terms :][:terms]
            _tally(state, column, rows, weights)
            for a in range(terms):
                state.points[_NOW, a] = theta[a]
            current = _survey(state, column, rows, weights, _NOW)
            for turn in range(2):
                share = 1.0 if turn == 0 else 0.01 + rng.random() ** 2
                _jump(state, rng, share, state.points[_NEXT])
                proposed = _survey(state, column, rows, weights, _NEXT)
                back = _log_jump(state, _NEXT, share, state.points[_NOW])
                forth = _log_jump(state, _NOW, share, state.points[_NEXT])
                if accepts(rng, proposed - current + back - forth):
                    _adopt(state)
                    current = proposed
            for a in range(terms):
                theta[a] = state.points[_NOW, a]


KERNELS = Kernels(_log_density, _update, _propose)
