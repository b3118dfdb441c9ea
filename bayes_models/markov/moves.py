"""Updates of the transition parameters, given the counts of moves between the rows' states.

The states inside a gap are never drawn: a long gap's imputed moves would pin the parameters down.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.families.contract import BLOCK
from bayes_models.markov.powers import pull_back
from bayes_models.markov.transitions import (
    COEF_SD,
    FREE_START,
    Transitions,
    raise_kind,
    weigh_moves,
)
from bayes_models.numerics.cholesky import factorise, solve_lower, solve_upper
from bayes_models.numerics.logarithm import vector_log
from inference.arrays import Floats, Ints
from inference.subroutines import subroutine


class Trajectory(NamedTuple):
    """Scratch for `hamiltonian_step`. The first four are shaped as the weights."""

    origin: Floats
    momentum: Floats
    gradient: Floats
    events: Floats  # the design, summed over the single steps from i to j
    mass: Floats  # a Cholesky factor for each pair of states
    departures: Floats  # the design of single steps, with their number in place of the ones
    edges: Ints  # where the departures from each state begin


def new_trajectory(chain: Transitions) -> Trajectory:
    states, _, terms = shape = chain.weights.shape
    origin, momentum, gradient, events = np.zeros((4, *shape))
    departures = np.zeros((terms, min(len(chain.kinds), states * len(chain.powers))))
    mass, edges = np.zeros((*shape, terms)), np.zeros(states + 1, np.int64)
    return Trajectory(origin, momentum, gradient, events, mass, departures, edges)


@subroutine()
def draw_initial(chain: Transitions, rng: np.random.Generator, counts: Ints) -> None:
    """From its Dirichlet posterior. A free start is always the first kind."""
    initial, total = chain.initial, 0.0
    for j in range(len(initial)):
        starts = 0
        for i in range(len(initial) if chain.powers[0] == FREE_START else 0):
            starts += counts[0, i, j]
        initial[j] = rng.standard_gamma(1.0 + starts)
        total += initial[j]
    for j in range(len(initial)):
        initial[j] /= total


@subroutine()
def draw_rows(
    chain: Transitions, rng: np.random.Generator, counts: Ints, prior: Floats, kept: Floats
) -> None:
    """With no covariates, so that kinds rise in power: propose rows given the single steps.

    Gaps and stationary starts decide on acceptance. With neither, this is a Gibbs step.
    """
    weights, score = chain.weights, _score_gaps(chain, counts)
    for i in range(len(weights)):
        for j in range(len(weights)):
            shape = prior[i, j]
            for kind in range(min(2, len(chain.powers))):
                shape += counts[kind, i, j] if chain.powers[kind] == 1 else 0
            kept[j], weights[i, j, 0] = weights[i, j, 0], math.log(rng.standard_gamma(shape))
        proposed = _score_gaps(chain, counts)
        if proposed >= score or proposed - score > math.log(rng.random()):
            score = proposed
        else:
            for j in range(len(weights)):
                weights[i, j, 0] = kept[j]


@subroutine()
def _score_gaps(chain: Transitions, counts: Ints) -> float:
    score, states = 0.0, len(chain.weights)
    for kind in range(len(chain.powers)):
        if chain.powers[kind] > 1:
            matrix = chain.products.values[raise_kind(chain, kind)]
            for i in range(states):
                for j in range(states):
                    score += counts[kind, i, j] * math.log(matrix[i, j])
    return score


@subroutine()
def hamiltonian_step(
    chain: Transitions,
    rng: np.random.Generator,
    counts: Ints,
    prior: Floats,
    path: Trajectory,
    climbing: bool,
) -> None:
    """Move all weights at once. If `climbing`, any gain is accepted, which suits only a search.

    A Dirichlet row is a row of gamma variables over their sum. In their logarithms the posterior's
    curvature is about the number of moves of each sort, so the mass matrix needs no adaptation.
    """
    weights, states, terms = chain.weights, len(chain.weights), chain.weights.shape[2]
    _redraw_levels(chain, rng, prior)
    _gather(chain, counts, prior, path)
    energy = 0.0
    for i in range(states):
        for j in range(states):
            for term in range(terms):
                path.origin[i, j, term] = weights[i, j, term]
                path.momentum[i, j, term] = rng.standard_normal()
                energy += 0.5 * path.momentum[i, j, term] ** 2
    size = 1.1 * weights.size**-0.25
    leaps = math.ceil(1.4 / size)
    size *= 1.0 - rng.random() ** 3  # now and then far shorter, in case the mass is too light
    first = last = 0.0
    for leap in range(leaps + 1):
        last = _log_posterior(chain, counts, prior, path)
        first = first if leap else last
        kick = size if 0 < leap < leaps else 0.5 * size
        for i in range(states):
            for j in range(states):
                force, momentum = path.gradient[i, j], path.momentum[i, j]
                solve_lower(path.mass[i, j], force)
                for term in range(terms):
                    force[term] = momentum[term] = momentum[term] + kick * force[term]
                    energy -= 0.5 * momentum[term] ** 2 if leap == leaps else 0.0
                solve_upper(path.mass[i, j], force)
                for term in range(terms if leap < leaps else 0):
                    weights[i, j, term] += size * force[term]
    if not (last - first + energy > math.log(rng.random()) or (climbing and last > first)):
        for i in range(states):
            for j in range(states):
                for term in range(terms):
                    weights[i, j, term] = path.origin[i, j, term]


@subroutine()
def _redraw_levels(chain: Transitions, rng: np.random.Generator, prior: Floats) -> None:
    """What a row's weights have in common does not touch the likelihood: draw it from the prior."""
    weights, states = chain.weights, len(chain.weights)
    for i in range(states):
        for term in range(weights.shape[2]):
            total = shape = 0.0
            for j in range(states):
                total += weights[i, j, term] if term else math.exp(weights[i, j, 0])
                shape += prior[i, j]
            if term:
                shift = (COEF_SD * math.sqrt(states) * rng.standard_normal() - total) / states
            else:
                shift = math.log(rng.standard_gamma(shape) / total)
            for j in range(states):
                weights[i, j, term] += shift


@subroutine(hot=True)
def _gather(chain: Transitions, counts: Ints, prior: Floats, path: Trajectory) -> None:
    """Set the mass, and what `_log_posterior` needs to know of the single steps."""
    states, terms, design, mass = len(prior), len(chain.design), chain.design, path.mass
    listed = 0
    for i in range(states):
        for j in range(states):
            for a in range(terms):
                for b in range(a):
                    mass[i, j, a, b] = 0.0
                mass[i, j, a, a] = 0.5 + (1.0 + COEF_SD**-2 if a else prior[i, j])
                path.events[i, j, a] = 0.0
        for kind in range(len(counts)):
            leaving, power = 0, chain.powers[kind]
            for j in range(states):
                leaving += counts[kind, i, j]
            if leaving == 0 or power == FREE_START:
                continue
            for j in range(states):
                for a in range(terms if counts[kind, i, j] else 0):
                    moment = counts[kind, i, j] * design[a, kind]
                    path.events[i, j, a] += moment if power == 1 else 0.0
                    for b in range(a + 1):
                        mass[i, j, a, b] += moment * design[b, kind]
            if power == 1:
                for a in range(terms):
                    path.departures[a, listed] = design[a, kind] if a else leaving
                listed += 1
        path.edges[i + 1] = listed
        for j in range(states):
            factorise(mass[i, j])


@subroutine(hot=True)
def _log_posterior(chain: Transitions, counts: Ints, prior: Floats, path: Trajectory) -> float:
    """Its gradient is left in `path`."""
    weights, block, gradient, score = chain.weights, chain.block, path.gradient, 0.0
    for i in range(len(prior)):
        for j in range(len(prior)):
            for term in range(weights.shape[2]):
                weight, slope = weights[i, j, term], path.events[i, j, term]
                if term:
                    score += weight * (slope - 0.5 * weight / COEF_SD**2)
                    gradient[i, j, term] = slope - weight / COEF_SD**2
                else:
                    score += weight * (slope + prior[i, j]) - math.exp(weight)
                    gradient[i, j, 0] = slope + prior[i, j] - math.exp(weight)
        for first in range(path.edges[i], path.edges[i + 1], BLOCK):
            size, leaving = min(BLOCK, path.edges[i + 1] - first), path.departures[0, first:]
            weigh_moves(weights[i], path.departures, first, size, block)
            for n in range(size):
                score -= leaving[n] * (block.peak[n] + vector_log(block.total[n]))
                block.total[n] = leaving[n] / block.total[n]
            for j in range(len(prior)):
                for term in range(weights.shape[2]):
                    covariate, odds, expected = path.departures[term, first:], block.odds[j], 0.0
                    for n in range(size):
                        expected += odds[n] * block.total[n] * (covariate[n] if term else 1.0)
                    gradient[i, j, term] -= expected
    for kind in range(len(counts)):
        if chain.powers[kind] > 1:
            score += _add_gap(chain, counts[kind], kind, gradient)
    return score


@subroutine()
def _add_gap(chain: Transitions, counts: Ints, kind: int, gradient: Floats) -> float:
    values, slopes, score = chain.products.values, chain.products.gradients, 0.0
    depth, states = raise_kind(chain, kind), len(counts)
    for i in range(states):
        for j in range(states):
            slopes[depth, i, j] = counts[i, j] / values[depth, i, j]
            score += counts[i, j] * math.log(values[depth, i, j]) if counts[i, j] else 0.0
    pull_back(chain.products, depth)
    for i in range(states):
        mean = 0.0
        for j in range(states):
            mean += slopes[0, i, j] * values[0, i, j]
        for j in range(states):
            for term in range(len(chain.design)):
                by_logit = values[0, i, j] * (slopes[0, i, j] - mean)
                gradient[i, j, term] += by_logit * chain.design[term, kind]
    return score
