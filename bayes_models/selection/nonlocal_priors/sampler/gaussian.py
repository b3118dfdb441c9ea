"""Moves under the log-likelihood (linear′θ − θ′ gram θ / 2) / noise variance.

In whitened coordinates a term is dropped by forgetting its entries and added by drawing new ones;
the other coefficients then shift as their correlation with it demands. The acceptance ratio is the
Bayes factor under the normal kernel times the ratio of penalties.
"""

import math

import numpy as np

from bayes_models.numerics.cholesky import solve_upper
from bayes_models.numerics.positive import accepts
from bayes_models.selection.nonlocal_priors.densities import FIXED_SD, log_penalty
from bayes_models.selection.nonlocal_priors.sampler.model import commit, copy_into, propose, toggle
from bayes_models.selection.nonlocal_priors.sampler.products import extend_factor
from bayes_models.selection.nonlocal_priors.sampler.rank import move_keeps_rank
from bayes_models.selection.nonlocal_priors.sampler.state import (
    COLUMNS,
    NOISE,
    TAU,
    NonlocalDesign,
    NonlocalFactor,
    NonlocalScratch,
    NonlocalState,
    NonlocalTerms,
    NonlocalTuning,
)
from inference.arrays import Floats, Ints
from inference.compiled import kernel


@kernel(inner=True, inline=True)
def _append(
    columns: Floats,
    gram: Floats,
    linear: Floats,
    order: Ints,
    factor: NonlocalFactor,
    position: int,
    noise: float,
    variance: float,
) -> None:
    """Extend the factor by the column at this position, whose prior has this variance."""
    lower = factor.lower
    square = extend_factor(columns, gram, order, position, 1.0 / noise, lower)
    lower[position, position] = math.sqrt(max(square, 0.0) + 1.0 / variance)
    total = linear[order[position]] / noise
    for i in range(position):
        total -= lower[position, i] * factor.centre[i]
    factor.centre[position] = total / lower[position, position]


@kernel(inner=True)
def factorise(
    terms: NonlocalTerms,
    columns: Floats,
    gram: Floats,
    linear: Floats,
    state: NonlocalState,
    factor: NonlocalFactor,
) -> None:
    noise = state.scales[NOISE]
    for i in range(state.sizes[COLUMNS]):
        variance = FIXED_SD**2 if i < len(terms.fixed) else state.scales[TAU] * noise
        _append(columns, gram, linear, state.order, factor, i, noise, variance)
        factor.whitened[i] = 0.0
        for j in range(i + 1):
            factor.whitened[j] += factor.lower[i, j] * state.coef[state.order[i]]


@kernel(inner=True)
def _move_last(factor: NonlocalFactor, order: Ints, column: int, count: int) -> None:
    """Reorder by exchanging neighbours; a reflection each time keeps the factor triangular."""
    lower, centre, whitened = factor.lower, factor.centre, factor.whitened
    for i in range(count - 1):
        if order[i] == column:
            order[i], order[i + 1] = order[i + 1], column
            for j in range(i):
                lower[i, j], lower[i + 1, j] = lower[i + 1, j], lower[i, j]
            length = math.sqrt(lower[i + 1, i] ** 2 + lower[i + 1, i + 1] ** 2)
            cos, sin = lower[i + 1, i] / length, lower[i + 1, i + 1] / length
            lower[i + 1, i], lower[i + 1, i + 1] = cos * lower[i, i], sin * lower[i, i]
            lower[i, i] = length
            for j in range(i + 2, count):
                a, b = lower[j, i], lower[j, i + 1]
                lower[j, i], lower[j, i + 1] = cos * a + sin * b, sin * a - cos * b
            a, b = centre[i], centre[i + 1]
            centre[i], centre[i + 1] = cos * a + sin * b, sin * a - cos * b
            a, b = whitened[i], whitened[i + 1]
            whitened[i], whitened[i + 1] = cos * a + sin * b, sin * a - cos * b


@kernel(inner=True, inline=True)
def _log_penalties(
    terms: NonlocalTerms, order: Ints, values: Floats, count: int, variance: float
) -> float:
    total, position = 0.0, len(terms.fixed)
    while position < count:
        term = terms.term_of[order[position]]
        width, square = terms.starts[term + 1] - terms.starts[term], 0.0
        for i in range(position, position + width):
            square += values[i] ** 2
        total += log_penalty(terms.kind, terms.gap, square / (width * variance))
        total += terms.log_constant[term]
        position += width
    return total


@kernel(inner=True, inline=True)
def _log_evidence(factor: NonlocalFactor, first: int, stop: int, variance: float) -> float:
    """The log Bayes factor of the last columns, under the normal kernel."""
    total = 0.0
    for i in range(first, stop):
        total += factor.centre[i] ** 2 - math.log(factor.lower[i, i] ** 2 * variance)
    return 0.5 * total


@kernel(inner=True)
def _append_terms(
    terms: NonlocalTerms,
    columns: Floats,
    gram: Floats,
    linear: Floats,
    state: NonlocalState,
    factor: NonlocalFactor,
    changes: Ints,
    position: int,
) -> int:
    noise = state.scales[NOISE]
    variance = state.scales[TAU] * noise
    for i in range(len(changes)):
        for column in range(terms.starts[changes[i]], terms.starts[changes[i] + 1]):
            state.order[position] = column
            _append(columns, gram, linear, state.order, factor, position, noise, variance)
            position += 1
    return position


@kernel(inner=True)
def exchange_terms(
    terms: NonlocalTerms,
    design: NonlocalDesign,
    gram: Floats,
    linear: Floats,
    state: NonlocalState,
    tuning: NonlocalTuning,
    factor: NonlocalFactor,
    scratch: NonlocalScratch,
    rng: np.random.Generator,
    moves: int,
) -> int:
    """A reversible block of proposals, after `factorise`. Returns how many changed the size."""
    order, trial, variance = state.order, factor.trial, state.scales[TAU] * state.scales[NOISE]
    for i in range(state.sizes[COLUMNS]):
        trial[i] = state.coef[order[i]]
    penalty = _log_penalties(terms, order, trial, state.sizes[COLUMNS], variance)
    accepted = 0
    for _ in range(moves):
        leaving, count, log_ratio = propose(terms, state, tuning, rng)
        if count == 0:
            continue
        old = kept = state.sizes[COLUMNS]
        for i in range(leaving):
            for column in range(terms.starts[state.changes[i]], terms.starts[state.changes[i] + 1]):
                _move_last(factor, order, column, old)
                kept -= 1
        log_ratio -= _log_evidence(factor, kept, old, variance)
        entering = state.changes[leaving:count]
        new = _append_terms(terms, design.columns, gram, linear, state, factor, entering, kept)
        log_ratio += _log_evidence(factor, kept, new, variance)
        for i in range(new):
            value = factor.whitened[i] if i < kept else factor.centre[i] + rng.standard_normal()
            trial[i] = factor.other[i] = value
        solve_upper(factor.lower, trial[:new])
        new_penalty = _log_penalties(terms, order, trial, new, variance)
        if accepts(rng, log_ratio + new_penalty - penalty) and move_keeps_rank(
            terms, design, state, scratch, count
        ):
            commit(terms, state, leaving, count)
            copy_into(factor.other, factor.whitened, new)
            for i in range(new):
                state.coef[order[i]] = trial[i]
            penalty = new_penalty
            accepted += count != 2 * leaving
        else:
            toggle(state, count)
            if new > kept:  # their rows were overwritten
                left = state.changes[:leaving]
                _append_terms(terms, design.columns, gram, linear, state, factor, left, kept)
    return accepted


@kernel(inner=True)
def update_coefficients(
    terms: NonlocalTerms, state: NonlocalState, factor: NonlocalFactor, rng: np.random.Generator
) -> None:
    """Elliptical slice steps, after `factorise`: the penalties play the part of the likelihood."""
    order, count, variance = (
        state.order,
        state.sizes[COLUMNS],
        state.scales[TAU] * state.scales[NOISE],
    )
    mean, noise, trial = factor.centre, factor.other, factor.trial
    solve_upper(factor.lower, mean[:count])
    for i in range(count):
        trial[i] = state.coef[order[i]]
    penalty = _log_penalties(terms, order, trial, count, variance)
    for _ in range(min(2 + count // 2, 10)):
        for i in range(count):
            noise[i] = rng.standard_normal()
        solve_upper(factor.lower, noise[:count])
        level = penalty - rng.standard_exponential()
        angle = 2 * math.pi * rng.random()
        low, high = angle - 2 * math.pi, angle
        while high - low > 1e-12:
            cos, sin = math.cos(angle), math.sin(angle)
            for i in range(count):
                trial[i] = mean[i] + cos * (state.coef[order[i]] - mean[i]) + sin * noise[i]
            new_penalty = _log_penalties(terms, order, trial, count, variance)
            if new_penalty > level:
                penalty = new_penalty
                for i in range(count):
                    state.coef[order[i]] = trial[i]
                break
            low, high = (angle, high) if angle < 0.0 else (low, angle)
            angle = low + (high - low) * rng.random()
