"""The current model: its prior, its list of columns, and proposals to change its terms."""

import math

import numpy as np

from bayes_models.selection.model_rules import may_add, may_drop
from bayes_models.selection.nonlocal_priors.densities import (
    DISPERSION_SHAPE,
    FIXED_SD,
    log_penalty,
)
from bayes_models.selection.nonlocal_priors.sampler.state import (
    COLUMNS,
    MEMBERS,
    NOISE,
    TAU,
    NonlocalScratch,
    NonlocalState,
    NonlocalTerms,
    NonlocalTuning,
)
from inference.arrays import Bools, Floats, Ints
from inference.compiled import kernel

# The chances of each kind of proposal; the rest draw one term's coefficients afresh.
_BIRTH, _DEATH, _SWAP = 0.4, 0.25, 0.3


@kernel(inner=True, inline=True)
def pick(rng: np.random.Generator, count: int) -> int:
    return int(rng.random() * count)


@kernel(inner=True)
def copy_into(source: Floats, target: Floats, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@kernel(inner=True)
def list_columns(terms: NonlocalTerms, included: Bools, out: Ints) -> int:
    """Write the model's columns, the fixed ones first, and return their number."""
    count = len(terms.fixed)
    for i in range(count):
        out[i] = terms.fixed[i]
    for term in range(len(included)):
        if included[term] and not terms.rules.forced[term]:
            for column in range(terms.starts[term], terms.starts[term + 1]):
                out[count] = column
                count += 1
    return count


@kernel(inner=True)
def arrange(terms: NonlocalTerms, state: NonlocalState) -> None:
    """Bring the lists of members and columns into line with the indicators."""
    state.sizes[COLUMNS] = list_columns(terms, state.included, state.order)
    count = 0
    for position in range(len(terms.fixed), state.sizes[COLUMNS]):
        term = terms.term_of[state.order[position]]
        if state.order[position] == terms.starts[term]:
            state.members[count] = term
            count += 1
    state.sizes[MEMBERS] = count


@kernel(inner=True)
def save(state: NonlocalState, scratch: NonlocalScratch) -> None:
    copy_into(state.coef, scratch.saved_coef, len(state.coef))
    for term in range(len(state.included)):
        scratch.saved_included[term] = state.included[term]


@kernel(inner=True)
def restore(terms: NonlocalTerms, state: NonlocalState, scratch: NonlocalScratch) -> None:
    copy_into(scratch.saved_coef, state.coef, len(state.coef))
    for term in range(len(state.included)):
        state.included[term] = scratch.saved_included[term]
    arrange(terms, state)


@kernel(inner=True)
def log_prior(terms: NonlocalTerms, state: NonlocalState) -> float:
    """Of the included coefficients and of log τ, given the model and the noise, less a constant."""
    tau = state.scales[TAU]
    variance = tau * state.scales[NOISE]
    total = -0.5 * (state.sizes[COLUMNS] - len(terms.fixed)) * math.log(2 * math.pi * variance)
    for i in range(len(terms.fixed)):
        total -= 0.5 * (state.coef[terms.fixed[i]] / FIXED_SD) ** 2
    for member in range(state.sizes[MEMBERS]):
        term = state.members[member]
        first, stop, square = terms.starts[term], terms.starts[term + 1], 0.0
        for column in range(first, stop):
            square += state.coef[column] ** 2 / variance
        total += log_penalty(terms.kind, terms.gap, square / (stop - first))
        total += terms.log_constant[term] - 0.5 * square
    if terms.dispersion_scale > 0.0:
        total -= DISPERSION_SHAPE * math.log(tau) + terms.dispersion_scale / tau
    return total


@kernel(inner=True, inline=True)
def toggle(state: NonlocalState, count: int) -> None:
    """Make, or take back, the proposed change of indicators."""
    for i in range(count):
        state.included[state.changes[i]] = not state.included[state.changes[i]]


@kernel(inner=True)
def propose(
    terms: NonlocalTerms, state: NonlocalState, tuning: NonlocalTuning, rng: np.random.Generator
) -> tuple[int, int, float]:
    """Choose terms to leave and terms to enter, and write them to `changes` in that order.

    Returns how many leave, how many change in all, and the log ratio of model priors and
    proposals. The indicators are then toggled. A proposal that the rules refuse changes none.
    """
    members, changes, included = state.sizes[MEMBERS], state.changes, state.included
    move = rng.random()
    birth = move < _BIRTH
    if not birth and members == 0:
        return 0, 0, 0.0
    term = tuning.deck[pick(rng, len(tuning.deck))] if birth else state.members[pick(rng, members)]
    changes[0], count = term, 1
    if move < _BIRTH + _DEATH:
        for link in range(terms.companion_starts[term], terms.companion_starts[term + 1]):
            if rng.random() < 0.5:
                changes[count] = terms.companions[link]
                count += 1
        for i in range(count):
            if included[changes[i]] == birth:
                return 0, 0, 0.0
        log_ratio = math.log(_BIRTH / _DEATH * (members + count if birth else members))
        log_ratio += tuning.log_chance[term]
        leaving, log_ratio = (0, -log_ratio) if birth else (count, log_ratio)
    elif move < _BIRTH + _DEATH + _SWAP:
        changes[1] = tuning.deck[pick(rng, len(tuning.deck))]
        if included[changes[1]]:
            return 0, 0, 0.0
        leaving, count = 1, 2
        log_ratio = tuning.log_chance[term] - tuning.log_chance[changes[1]]
    else:
        changes[1] = term
        return 1, 2, 0.0

    toggle(state, count)
    columns, allowed = state.sizes[COLUMNS], True
    for i in range(count):
        width = terms.starts[changes[i] + 1] - terms.starts[changes[i]]
        if i < leaving:
            columns -= width
            allowed &= may_drop(terms.rules, included, changes[i])
        else:
            columns += width
            allowed &= may_add(terms.rules, included, changes[i])
    size, weight = terms.rules.n_forced + members, terms.rules.log_weight
    log_ratio += weight[size + count - 2 * leaving] - weight[size]
    if allowed and columns <= terms.max_columns and log_ratio > -math.inf:
        return leaving, count, log_ratio
    toggle(state, count)
    return 0, 0, 0.0


@kernel(inner=True)
def commit(terms: NonlocalTerms, state: NonlocalState, leaving: int, count: int) -> None:
    """Update the members and sizes for an accepted proposal; zero the coefficients that left."""
    sizes = state.sizes
    for i in range(count):
        term = state.changes[i]
        first, stop = terms.starts[term], terms.starts[term + 1]
        if i < leaving:
            slot = 0
            while state.members[slot] != term:
                slot += 1
            sizes[MEMBERS] -= 1
            sizes[COLUMNS] -= stop - first
            state.members[slot] = state.members[sizes[MEMBERS]]
            for column in range(first, stop):
                state.coef[column] = 0.0
        else:
            state.members[sizes[MEMBERS]] = term
            sizes[MEMBERS] += 1
            sizes[COLUMNS] += stop - first
