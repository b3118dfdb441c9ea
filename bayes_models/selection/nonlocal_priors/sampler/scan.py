"""Offer every term its entry or exit, with the other coefficients held still.

Among thousands of terms, the few that suit the present residual are seldom proposed at random.
Here most terms cost a few operations, since they fail even without their penalty. That needs a
penalty of at most 1, so the pass is not for moment priors, which mix well without it.
"""

import math

import numpy as np

from bayes_models.selection.model_rules import may_add, may_drop
from bayes_models.selection.nonlocal_priors.densities import log_penalty
from bayes_models.selection.nonlocal_priors.sampler.model import commit, toggle
from bayes_models.selection.nonlocal_priors.sampler.products import add_multiple, combine, project
from bayes_models.selection.nonlocal_priors.sampler.rank import move_keeps_rank
from bayes_models.selection.nonlocal_priors.sampler.state import (
    COLUMNS,
    MEMBERS,
    NOISE,
    TAU,
    NonlocalDesign,
    NonlocalScratch,
    NonlocalState,
    NonlocalTerms,
)
from inference.compiled import kernel


@kernel(inner=True)
def scan_terms(
    terms: NonlocalTerms,
    design: NonlocalDesign,
    state: NonlocalState,
    scratch: NonlocalScratch,
    rng: np.random.Generator,
) -> None:
    """A block that its random direction makes reversible. It leaves `order` out of date.

    Entering coefficients come from their posterior under the normal kernel.
    """
    rules, included, coef, values = terms.rules, state.included, state.coef, scratch.probed
    # Near saturation, a chain could be led deep into fitting the noise. The pass stays below that.
    most = min(terms.max_columns, max(len(scratch.margin) // 3, 20))
    if state.sizes[COLUMNS] > most:
        return
    stored = len(design.gram) > 0
    # The fit is kept as its products with all columns if they are stored, and otherwise by row.
    basis, fit = (design.gram, scratch.by_column) if stored else (design.columns, scratch.margin)
    combine(basis, state.order, state.sizes[COLUMNS], coef, fit)
    noise, length = state.scales[NOISE], len(scratch.margin) - 1
    variance = state.scales[TAU] * noise
    spread = 1.0 / (length / noise + 1.0 / variance)
    shrinkage, gain, half_precision = (
        0.5 * math.log(spread / variance),
        spread / noise,
        0.5 / spread,
    )
    backwards = rng.random() < 0.5
    for step in range(len(included)):
        term = len(included) - 1 - step if backwards else step
        first, stop, is_in = terms.starts[term], terms.starts[term + 1], included[term]
        others = rules.n_forced + state.sizes[MEMBERS] - is_in
        log_odds = rules.log_weight[others + 1] - rules.log_weight[others]
        log_odds += terms.log_constant[term]
        for column in range(first, stop):
            fitted = fit[column] if stored else project(basis, column, fit)
            values[column] = gain * (state.linear[column] - fitted + length * coef[column])
            log_odds += shrinkage + half_precision * values[column] ** 2
        level = -rng.standard_exponential()
        if is_in:
            if not may_drop(rules, included, term):
                continue
        elif (
            log_odds < level
            or state.sizes[COLUMNS] + stop - first > most
            or not may_add(rules, included, term)
        ):
            continue
        square = 0.0
        for column in range(first, stop):
            values[column] = 0.0 if is_in else values[column] + spread**0.5 * rng.standard_normal()
            square += (values[column] + coef[column]) ** 2
        log_odds += log_penalty(terms.kind, terms.gap, square / ((stop - first) * variance))
        if not (-log_odds if is_in else log_odds) > level:
            continue
        state.changes[0] = term
        toggle(state, 1)
        if not move_keeps_rank(terms, design, state, scratch, 1):
            toggle(state, 1)
            continue
        for column in range(first, stop):
            add_multiple(basis, column, values[column] - coef[column], fit)
            coef[column] = values[column]
        commit(terms, state, int(is_in), 1)
