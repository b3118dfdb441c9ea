"""Updates of the transition parameters, given the counts of moves between the rows' states.

The states inside a gap are never drawn: a long gap's imputed moves would pin the parameters down.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.markov.powers import pull_back
from bayes_models.markov.transitions import (
    COEF_SD,
    FREE_START,
    Transitions,
    raise_kind,
    set_base_row,
)
from bayes_models.numerics.cholesky import factorise, solve_lower, solve_upper
from inference.arrays import Floats, Ints
from inference.compiled import kernel


class Trajectory(NamedTuple):
    """Scratch for `hamiltonian_step`. All but `mass` are shaped as the weights."""

    origin: Floats
    momentum: Floats
    gradient: Floats
    mass: Floats  # a Cholesky factor for each pair of states


def new_trajectory(chain: Transitions) -> Trajectory:
    shape = chain.weights.shape
    return Trajectory(*np.zeros((3, *shape)), np.zeros((*shape, shape[-1])))


@kernel(inner=True)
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


@kernel(inner=True)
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


@kernel(inner=True)
def _score_gaps(chain: Transitions, counts: Ints) -> float:
    score, states = 0.0, len(chain.weights)
    for kind in range(len(chain.powers)):
        if chain.powers[kind] > 1:
            matrix = chain.products.values[raise_kind(chain, kind)]
            for i in range(states):
                for j in range(states):
                    score += counts[kind, i, j] * math.log(matrix[i, j])
    return score


@kernel(inner=True)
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
    _set_mass(chain, counts, prior, path.mass)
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
        last = _log_posterior(chain, counts, prior, path.gradient)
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


@kernel(inner=True)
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


@kernel(inner=True)
def _set_mass(chain: Transitions, counts: Ints, prior: Floats, mass: Floats) -> None:
    states, terms, design = len(prior), mass.shape[2], chain.design
    for i in range(states):
        for j in range(states):
            for a in range(terms):
                for b in range(a):
                    mass[i, j, a, b] = 0.0
                mass[i, j, a, a] = 0.5 + (1.0 + COEF_SD**-2 if a else prior[i, j])
    for kind in range(len(counts)):
        for i in range(states if chain.powers[kind] != FREE_START else 0):
            for j in range(states):
                for a in range(terms if counts[kind, i, j] else 0):
                    for b in range(a + 1):
                        mass[i, j, a, b] += counts[kind, i, j] * design[kind, a] * design[kind, b]
    for i in range(states):
        for j in range(states):
            factorise(mass[i, j])


@kernel(inner=True)
def _log_posterior(chain: Transitions, counts: Ints, prior: Floats, gradient: Floats) -> float:
    weights, states, terms = chain.weights, len(prior), chain.weights.shape[2]
    values, slopes, score = chain.products.values, chain.products.gradients, 0.0
    for i in range(states):
        for j in range(states):
            gamma = math.exp(weights[i, j, 0])
            score += prior[i, j] * weights[i, j, 0] - gamma
            gradient[i, j, 0] = prior[i, j] - gamma
            for term in range(1, terms):
                gradient[i, j, term] = -weights[i, j, term] / COEF_SD**2
                score += 0.5 * gradient[i, j, term] * weights[i, j, term]
    for kind in range(len(counts)):
        if chain.powers[kind] > 1:
            score += _score_gap(chain, counts[kind], kind)
        for i in range(states if chain.powers[kind] != FREE_START else 0):
            # slopes[0] becomes the derivatives by the logs of the one-step probabilities.
            total = 0.0
            for j in range(states):
                if chain.powers[kind] == 1:
                    slopes[0, i, j] = counts[kind, i, j]
                total += slopes[0, i, j]
            if chain.powers[kind] == 1:
                if total == 0.0:
                    continue
                set_base_row(chain, kind, i)
                for j in range(states):
                    if counts[kind, i, j]:
                        score += counts[kind, i, j] * math.log(values[0, i, j])
            for j in range(states):
                residual = slopes[0, i, j] - total * values[0, i, j]
                for term in range(terms):
                    gradient[i, j, term] += residual * chain.design[kind, term]
    return score


@kernel(inner=True)
def _score_gap(chain: Transitions, counts: Ints, kind: int) -> float:
    values, slopes, score = chain.products.values, chain.products.gradients, 0.0
    depth = raise_kind(chain, kind)
    for i in range(len(counts)):
        for j in range(len(counts)):
            slopes[depth, i, j] = counts[i, j] / values[depth, i, j]
            score += counts[i, j] * math.log(values[depth, i, j]) if counts[i, j] else 0.0
    pull_back(chain.products, depth)
    for i in range(len(counts)):
        for j in range(len(counts)):
            slopes[0, i, j] *= values[0, i, j]
    return score
