"""Each family's loop over iterations, which fills the records with every `thin`-th."""

import math

import numpy as np

from bayes_models.numerics.positive import accepts, log_step
from bayes_models.selection.nonlocal_priors.densities import MOMENT, NOISE_SHAPE
from bayes_models.selection.nonlocal_priors.sampler import gaussian, probit
from bayes_models.selection.nonlocal_priors.sampler.model import arrange, log_prior, restore, save
from bayes_models.selection.nonlocal_priors.sampler.products import quadratic
from bayes_models.selection.nonlocal_priors.sampler.rank import block_keeps_rank
from bayes_models.selection.nonlocal_priors.sampler.record import NonlocalRecords, record
from bayes_models.selection.nonlocal_priors.sampler.scan import scan_terms
from bayes_models.selection.nonlocal_priors.sampler.state import (
    APPROXIMATE,
    COLLAPSED,
    COLUMNS,
    DIRECT,
    MEMBERS,
    NOISE,
    TAU,
    NonlocalDesign,
    NonlocalFactor,
    NonlocalScratch,
    NonlocalState,
    NonlocalTerms,
    NonlocalTuning,
)
from inference.compiled import kernel

_SCALE_STEPS, _SCANS = 10, 3


@kernel(inner=True)
def residual_squares(design: NonlocalDesign, state: NonlocalState) -> float:
    """For the Gaussian family."""
    count = state.sizes[COLUMNS]
    fit = quadratic(design.columns, design.gram, state.linear, state.order, count, state.coef)
    return max(design.outcome_squares - 2.0 * fit, 0.0)


@kernel(inner=True)
def log_scale_density(
    terms: NonlocalTerms, state: NonlocalState, rows: int, squares: float
) -> float:
    """The factors of the posterior that hold log τ or the log noise variance."""
    noise = state.scales[NOISE]
    likelihood = (0.5 * rows + NOISE_SHAPE) * math.log(noise) + (
        0.5 * squares + terms.noise_scale
    ) / noise
    return log_prior(terms, state) - likelihood


@kernel(inner=True)
def _update_scales(
    terms: NonlocalTerms, design: NonlocalDesign, state: NonlocalState, rng: np.random.Generator
) -> None:
    rows, scales = design.columns.shape[1], state.scales
    squares = 0.0 if design.probit else residual_squares(design, state)
    current = log_scale_density(terms, state, rows, squares)
    for step in range(2 * _SCALE_STEPS):
        which = TAU if step % 2 else NOISE
        if terms.dispersion_scale == 0.0 if which == TAU else design.probit:
            continue
        old = scales[which]
        informing = 1.0 + state.sizes[MEMBERS] + (0.0 if which == TAU else 0.4 * rows)
        scales[which] *= math.exp(log_step(rng, informing))
        proposed = log_scale_density(terms, state, rows, squares)
        if accepts(rng, proposed - current):
            current = proposed
        else:
            scales[which] = old


@kernel(inner=True)
def _approximation_error(
    design: NonlocalDesign, state: NonlocalState, tuning: NonlocalTuning, scratch: NonlocalScratch
) -> float:
    return probit.current_log_likelihood(design, state, scratch) - quadratic(
        design.columns, tuning.gram, tuning.linear, state.order, state.sizes[COLUMNS], state.coef
    )


@kernel(inner=True)
def _update_regression(
    terms: NonlocalTerms,
    design: NonlocalDesign,
    state: NonlocalState,
    tuning: NonlocalTuning,
    factor: NonlocalFactor,
    scratch: NonlocalScratch,
    rng: np.random.Generator,
) -> None:
    """The terms and then their coefficients, given Gaussian outcomes."""
    columns, gram, linear, moves = design.columns, design.gram, state.linear, tuning.moves
    save(state, scratch)
    gaussian.factorise(terms, columns, gram, linear, state, factor)
    tuning.accepted[COLLAPSED] += gaussian.exchange_terms(
        terms, design, gram, linear, state, tuning, factor, scratch, rng, moves[COLLAPSED]
    )
    if not block_keeps_rank(terms, design, state, scratch):
        restore(terms, state, scratch)
        gaussian.factorise(terms, columns, gram, linear, state, factor)
    gaussian.update_coefficients(terms, state, factor, rng)


@kernel()
def advance_linear(
    terms: NonlocalTerms,
    design: NonlocalDesign,
    state: NonlocalState,
    tuning: NonlocalTuning,
    factor: NonlocalFactor,
    scratch: NonlocalScratch,
    rng: np.random.Generator,
    records: NonlocalRecords,
    thin: int,
) -> None:
    for iteration in range(1, len(records.coef) * thin + 1):
        arrange(terms, state)
        _update_scales(terms, design, state, rng)
        for _ in range(0 if terms.kind == MOMENT else _SCANS):
            save(state, scratch)
            scan_terms(terms, design, state, scratch, rng)
            if not block_keeps_rank(terms, design, state, scratch):
                restore(terms, state, scratch)
            arrange(terms, state)
            _update_scales(terms, design, state, rng)
        _update_regression(terms, design, state, tuning, factor, scratch, rng)
        if iteration % thin == 0:
            record(terms, design, state, scratch, rng, records, iteration // thin - 1)


@kernel()
def advance_probit(
    terms: NonlocalTerms,
    design: NonlocalDesign,
    state: NonlocalState,
    tuning: NonlocalTuning,
    factor: NonlocalFactor,
    scratch: NonlocalScratch,
    rng: np.random.Generator,
    records: NonlocalRecords,
    thin: int,
) -> None:
    columns, moves = design.columns, tuning.moves
    for iteration in range(1, len(records.coef) * thin + 1):
        # A reversible block under the approximate likelihood is a proposal for the exact one.
        arrange(terms, state)
        gram, linear = tuning.gram, tuning.linear
        error = _approximation_error(design, state, tuning, scratch) if moves[APPROXIMATE] else 0.0
        for block in range(moves[APPROXIMATE]):
            save(state, scratch)
            gaussian.factorise(terms, columns, gram, linear, state, factor)
            if block % 2:
                gaussian.update_coefficients(terms, state, factor, rng)
            else:
                count = moves[COLLAPSED]
                gaussian.exchange_terms(
                    terms, design, gram, linear, state, tuning, factor, scratch, rng, count
                )
            proposed = _approximation_error(design, state, tuning, scratch)
            if accepts(rng, proposed - error) and block_keeps_rank(terms, design, state, scratch):
                error = proposed
                tuning.accepted[APPROXIMATE] += 1
            else:
                restore(terms, state, scratch)

        # Many direct moves are made in several blocks, so that the scale keeps up with the size.
        blocks = 1 + moves[DIRECT] // 500
        for _ in range(blocks):
            save(state, scratch)
            tuning.accepted[DIRECT] += probit.exchange_directly(
                terms, design, state, tuning, scratch, rng, moves[DIRECT] // blocks
            )
            if not block_keeps_rank(terms, design, state, scratch):
                restore(terms, state, scratch)
            arrange(terms, state)
            probit.nudge(terms, design, state, scratch, rng, 4 + min(moves[DIRECT] // 8, 16))
            if terms.dispersion_scale > 0.0:
                _update_scales(terms, design, state, rng)

        # Given the latent outcomes, this is linear regression.
        probit.draw_latent(design, state, scratch, rng)
        _update_regression(terms, design, state, tuning, factor, scratch, rng)
        if iteration % thin == 0:
            record(terms, design, state, scratch, rng, records, iteration // thin - 1)
