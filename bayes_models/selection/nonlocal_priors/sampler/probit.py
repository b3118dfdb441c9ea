"""The probit likelihood, and moves on it with no latent outcomes to hold them back.

A row's margin is its linear predictor, signed so that its likelihood is Φ(margin).
"""

import math

import numpy as np
from scipy.special import log_ndtr

from bayes_models.numerics.positive import accepts, log_step
from bayes_models.numerics.truncated_normal import log_normal_cdf, normal_above
from bayes_models.selection.nonlocal_priors.densities import draw_term
from bayes_models.selection.nonlocal_priors.sampler.model import (
    commit,
    copy_into,
    log_prior,
    pick,
    propose,
    toggle,
)
from bayes_models.selection.nonlocal_priors.sampler.products import (
    add_multiple,
    combine,
    inner_product,
    project,
)
from bayes_models.selection.nonlocal_priors.sampler.rank import move_keeps_rank
from bayes_models.selection.nonlocal_priors.sampler.state import (
    COLUMNS,
    TAU,
    NonlocalDesign,
    NonlocalScratch,
    NonlocalState,
    NonlocalTerms,
    NonlocalTuning,
)
from inference.arrays import Floats
from inference.compiled import kernel

_LOWEST, _HIGHEST, _PER_UNIT, _ORDER = -16, 9, 16, 6


def _tabulate() -> Floats:
    """A polynomial for log Φ on each short interval, within 1e-12 of it; highest power first."""
    nodes = (1 + np.polynomial.chebyshev.chebpts1(_ORDER)) / 2
    steps = np.arange(_LOWEST * _PER_UNIT, _HIGHEST * _PER_UNIT + 1)
    return np.linalg.solve(
        np.vander(nodes), log_ndtr((steps + nodes[:, None]) / _PER_UNIT)
    ).T.copy()


_PIECES = _tabulate()


@kernel(inner=True, reorder=True)
def log_likelihood(margin: Floats) -> float:
    total = 0.0
    for row in range(len(margin)):
        if margin[row] > _LOWEST:
            place = (min(margin[row], _HIGHEST) - _LOWEST) * _PER_UNIT
            piece = np.uint32(place)
            value = _PIECES[piece, 0]
            for power in range(1, _ORDER):
                value = value * (place - piece) + _PIECES[piece, power]
            total += value
        else:
            total += log_normal_cdf(margin[row])
    return total


@kernel(inner=True)
def current_log_likelihood(
    design: NonlocalDesign, state: NonlocalState, scratch: NonlocalScratch
) -> float:
    """Also leaves the current margins in `scratch`."""
    combine(design.columns, state.order, state.sizes[COLUMNS], state.coef, scratch.margin)
    return log_likelihood(scratch.margin)


@kernel(inner=True)
def draw_latent(
    design: NonlocalDesign, state: NonlocalState, scratch: NonlocalScratch, rng: np.random.Generator
) -> None:
    """Albert and Chib's (1993) step. Only the latent outcomes' products with columns are kept."""
    latent = scratch.trial_margin
    combine(design.columns, state.order, state.sizes[COLUMNS], state.coef, latent)
    for row in range(len(latent)):
        latent[row] += normal_above(rng, -latent[row])
    for column in range(len(state.linear)):
        state.linear[column] = project(design.columns, column, latent)


@kernel(inner=True)
def exchange_directly(
    terms: NonlocalTerms,
    design: NonlocalDesign,
    state: NonlocalState,
    tuning: NonlocalTuning,
    scratch: NonlocalScratch,
    rng: np.random.Generator,
    moves: int,
) -> int:
    """A reversible block in which terms enter with draws from their prior, and others stay put.

    One column that replaces another takes over its coefficient instead. Returns how many moves
    changed the size.
    """
    columns, changes, starts = design.columns, state.changes, terms.starts
    margin, trial, fresh = scratch.margin, scratch.trial_margin, scratch.by_column
    sd, accepted = math.sqrt(state.scales[TAU]), 0
    current = current_log_likelihood(design, state, scratch)
    for _ in range(moves):
        leaving, count, log_ratio = propose(terms, state, tuning, rng)
        if count == 0:
            continue
        copy_into(margin, trial, len(margin))
        width = 0
        for i in range(count):
            width += starts[changes[i] + 1] - starts[changes[i]]
        for i in range(count):
            first, stop = starts[changes[i]], starts[changes[i] + 1]
            if i >= leaving:
                old = starts[changes[0]]
                if leaving == 1 and width == 2 and old != first:
                    alike = inner_product(columns, design.gram, old, first) >= 0.0
                    fresh[first] = state.coef[old] if alike else -state.coef[old]
                else:
                    draw_term(rng, terms.kind, terms.gap, sd, fresh, first, stop)
            for column in range(first, stop):
                change = -state.coef[column] if i < leaving else fresh[column]
                add_multiple(columns, column, change, trial)
        proposed = log_likelihood(trial)
        if accepts(rng, log_ratio + proposed - current) and move_keeps_rank(
            terms, design, state, scratch, count
        ):
            commit(terms, state, leaving, count)
            for i in range(leaving, count):
                for column in range(starts[changes[i]], starts[changes[i] + 1]):
                    state.coef[column] = fresh[column]
            margin, trial, current = trial, margin, proposed
            accepted += count != 2 * leaving
        else:
            toggle(state, count)
    return accepted


@kernel(inner=True)
def nudge(
    terms: NonlocalTerms,
    design: NonlocalDesign,
    state: NonlocalState,
    scratch: NonlocalScratch,
    rng: np.random.Generator,
    moves: int,
) -> None:
    """Random walks on one fixed coefficient, or on the length of them all.

    Near separation both are far less certain than they are given the latent outcomes.
    """
    margin, trial, coef, order = scratch.margin, scratch.trial_margin, state.coef, state.order
    count, rows, saved = state.sizes[COLUMNS], len(scratch.margin), scratch.by_column
    current = current_log_likelihood(design, state, scratch) + log_prior(terms, state)
    for move in range(moves):
        tau, log_jacobian = state.scales[TAU], 0.0
        for i in range(count):
            saved[i] = coef[order[i]]
        # The information in the data may be that of all rows or of very few.
        step = log_step(rng, rows ** rng.random())
        if move % 2:
            column = terms.fixed[pick(rng, len(terms.fixed))]
            copy_into(margin, trial, rows)
            add_multiple(design.columns, column, 2.0 * step, trial)
            coef[column] += 2.0 * step
        else:
            stretch, log_jacobian = math.exp(0.5 * step), 0.5 * step * count
            for row in range(rows):
                trial[row] = stretch * margin[row]
            for i in range(count):
                coef[order[i]] *= stretch
            if terms.dispersion_scale > 0.0:
                state.scales[TAU] *= stretch**2
        proposed = log_likelihood(trial) + log_prior(terms, state)
        if accepts(rng, proposed - current + log_jacobian):
            margin, trial, current = trial, margin, proposed
        else:
            state.scales[TAU] = tau
            for i in range(count):
                coef[order[i]] = saved[i]
