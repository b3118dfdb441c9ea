"""Keep out the models whose columns are collinear.

A test at every move would cost more than the move. So a reversible block of moves is taken back
if it ends in such a model, and the terms at fault are tested at every move from then on.
"""

import math

from bayes_models.numerics.cholesky import solve_lower, solve_upper
from bayes_models.selection.linear.least_squares import COLLINEAR
from bayes_models.selection.nonlocal_priors.sampler.model import list_columns, toggle
from bayes_models.selection.nonlocal_priors.sampler.products import extend_factor, products_with_fit
from bayes_models.selection.nonlocal_priors.sampler.state import (
    COLUMNS,
    NonlocalDesign,
    NonlocalScratch,
    NonlocalState,
    NonlocalTerms,
)
from inference.compiled import kernel


@kernel(inner=True)
def first_collinear(
    terms: NonlocalTerms, design: NonlocalDesign, state: NonlocalState, scratch: NonlocalScratch
) -> int:
    """The first position in `span_columns` that adds nothing to those before it, or −1."""
    if len(design.probe):
        order, span, weight = scratch.span_columns, scratch.span, 1 / (len(scratch.margin) - 1)
        for i in range(list_columns(terms, state.included, order)):
            square = extend_factor(design.columns, design.gram, order, i, weight, span)
            if square < COLLINEAR:
                return i
            span[i, i] = math.sqrt(square)
    return -1


@kernel(inner=True)
def move_keeps_rank(
    terms: NonlocalTerms,
    design: NonlocalDesign,
    state: NonlocalState,
    scratch: NonlocalScratch,
    count: int,
) -> bool:
    """A move of a suspect term needs full rank on both sides, so that it stays reversible."""
    for i in range(count):
        if state.suspect[state.changes[i]]:
            toggle(state, count)
            before = first_collinear(terms, design, state, scratch)
            toggle(state, count)
            return before < 0 and first_collinear(terms, design, state, scratch) < 0
    return True


@kernel(inner=True)
def block_keeps_rank(
    terms: NonlocalTerms, design: NonlocalDesign, state: NonlocalState, scratch: NonlocalScratch
) -> bool:
    """If the model is collinear, also mark the terms that make it so."""
    last = first_collinear(terms, design, state, scratch)
    if last < 0:
        return True
    weights = scratch.span_vector[:last]
    for i in range(last):
        weights[i] = scratch.span[last, i]
    solve_upper(scratch.span, weights)
    for i in range(1, last + 1):
        if i == last or weights[i] ** 2 > COLLINEAR:
            state.suspect[terms.term_of[scratch.span_columns[i]]] = True
    return False


@kernel(inner=True)
def probe_span(
    terms: NonlocalTerms, design: NonlocalDesign, state: NonlocalState, scratch: NonlocalScratch
) -> None:
    """Prepare `adds_to_rank`: fit the random vector by the model's columns."""
    if len(design.probe):
        first_collinear(terms, design, state, scratch)
        order, count, coef = scratch.span_columns, state.sizes[COLUMNS], scratch.saved_coef
        weights = scratch.span_vector[:count]
        for i in range(count):
            weights[i] = design.probe[order[i]] / (len(scratch.margin) - 1)
        solve_lower(scratch.span, weights)
        solve_upper(scratch.span, weights)
        for i in range(count):
            coef[order[i]] = weights[i]
        products_with_fit(
            design.columns, design.gram, order, count, coef, scratch.trial_margin, scratch.probed
        )


@kernel(inner=True)
def adds_to_rank(
    terms: NonlocalTerms,
    design: NonlocalDesign,
    state: NonlocalState,
    scratch: NonlocalScratch,
    term: int,
) -> bool:
    """A column in the model's span is orthogonal to that fit's residual; few others nearly are."""
    column = terms.starts[term]
    if terms.starts[term + 1] == column + 1:
        residual = design.probe[column] - scratch.probed[column]
        if residual**2 > COLLINEAR * len(scratch.margin):
            return True
    state.included[term] = True
    adds = first_collinear(terms, design, state, scratch) < 0
    state.included[term] = False
    return adds
