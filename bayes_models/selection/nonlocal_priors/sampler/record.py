"""What is kept of a draw."""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.selection.model_rules import draw_inclusion_rate, may_add, may_drop
from bayes_models.selection.nonlocal_priors.densities import MOMENT, draw_term, log_penalty
from bayes_models.selection.nonlocal_priors.sampler.products import products_with_fit
from bayes_models.selection.nonlocal_priors.sampler.rank import adds_to_rank, probe_span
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
from inference.arrays import Bools, Floats
from inference.compiled import kernel


class NonlocalRecords(NamedTuple):
    """By draw. `standard` has coefficients over √(τ · noise), and prior draws where excluded."""

    included: Bools
    probability: Floats
    coef: Floats
    standard: Floats
    scales: Floats
    inclusion_rate: Floats


@kernel(inner=True)
def _inclusion_probabilities(
    terms: NonlocalTerms,
    design: NonlocalDesign,
    state: NonlocalState,
    scratch: NonlocalScratch,
    rng: np.random.Generator,
    out: Floats,
) -> None:
    """Each term's probability given the other coefficients and the (latent) outcome.

    The odds hold the mean of the penalty under the normal kernel's posterior. Where that has no
    closed form, condition also on the coefficients, drawn from that posterior if the term is out
    (Carlin and Chib, 1995), which leaves the average unbiased.
    """
    rules, fitted, noise = terms.rules, scratch.by_column, state.scales[NOISE]
    count, size = state.sizes[COLUMNS], rules.n_forced + state.sizes[MEMBERS]
    products_with_fit(
        design.columns, design.gram, state.order, count, state.coef, scratch.margin, fitted
    )
    probe_span(terms, design, state, scratch)
    length, variance = len(scratch.margin) - 1, state.scales[TAU] * noise
    spread = 1.0 / (length / noise + 1.0 / variance)
    shrinkage = 0.5 * math.log(spread / variance)
    for term in range(len(out)):
        first, stop, is_in = terms.starts[term], terms.starts[term + 1], state.included[term]
        if is_in:
            free = may_drop(rules, state.included, term)
        else:
            free = (
                count + stop - first <= terms.max_columns
                and may_add(rules, state.included, term)
                and (len(design.probe) == 0 or adds_to_rank(terms, design, state, scratch, term))
            )
        if not free:
            out[term] = is_in
            continue
        log_odds, square = rules.log_weight[size + 1 - is_in] - rules.log_weight[size - is_in], 0.0
        for column in range(first, stop):
            value = state.coef[column]
            mean = spread * (state.linear[column] - fitted[column] + length * value) / noise
            log_odds += shrinkage + 0.5 * mean * mean / spread
            if terms.kind == MOMENT:
                square += mean * mean + spread
            else:
                square += (
                    value if is_in else mean + math.sqrt(spread) * rng.standard_normal()
                ) ** 2
        log_odds += log_penalty(terms.kind, terms.gap, square / ((stop - first) * variance))
        out[term] = 1.0 / (1.0 + math.exp(-log_odds - terms.log_constant[term]))


@kernel(inner=True)
def record(
    terms: NonlocalTerms,
    design: NonlocalDesign,
    state: NonlocalState,
    scratch: NonlocalScratch,
    rng: np.random.Generator,
    records: NonlocalRecords,
    draw: int,
) -> None:
    _inclusion_probabilities(terms, design, state, scratch, rng, records.probability[draw])
    sd, standard = math.sqrt(state.scales[TAU] * state.scales[NOISE]), records.standard[draw]
    for column in range(len(state.coef)):
        records.coef[draw, column] = state.coef[column]
        standard[column] = state.coef[column] / sd
    for term in range(len(state.included)):
        records.included[draw, term] = state.included[term]
        if not state.included[term]:
            first, stop = terms.starts[term], terms.starts[term + 1]
            draw_term(rng, terms.kind, terms.gap, 1.0, standard, first, stop)
    records.scales[draw, TAU], records.scales[draw, NOISE] = state.scales[TAU], state.scales[NOISE]
    size = terms.rules.n_forced + state.sizes[MEMBERS]
    records.inclusion_rate[draw] = draw_inclusion_rate(terms.rules, size, rng)
