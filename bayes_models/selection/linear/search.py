"""A Markov chain over linear models, with all parameters integrated out.

An iteration has three kinds of move. Joint flips take in or out an interaction with its parents,
or two correlated terms that matter only together. A Gibbs sweep then draws each indicator given
the rest. Last, swaps redraw one included term among all that could stand in its place. Where small
and large models form separate modes, a jump between them comes first.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_models.selection.linear.least_squares import COLLINEAR, fit, list_columns
from bayes_models.selection.linear.scores import Scores, score
from bayes_models.selection.linear.tableau import Tableau, clear, enter, leave, ratio_after
from bayes_models.selection.model_rules import ModelRules, log_model_prior, may_add, may_drop
from inference.arrays import Bools, Floats, Ints
from inference.compiled import kernel

JOINT_FLIPS = 6
MOST_SWAPS = 4


class Search(NamedTuple):
    """One chain's model, with all that it needs to move.

    `partner` is a term's closest other. ``modes[m, t]`` holds the log probabilities that term t is
    out and in, in each of two modes; it may have no rows.
    """

    included: Bools
    rules: ModelRules
    scores: Scores
    tableau: Tableau
    starts: Ints
    partner: Ints
    modes: Floats
    spare: Bools
    columns: Ints
    factor: Floats
    weights: Floats


@kernel(inner=True)
def _log_posterior(search: Search, included: Bools) -> float:
    """Computed afresh, with no use of the tableau."""
    log_prior = log_model_prior(search.rules, included)
    if log_prior == -math.inf:
        return -math.inf
    count = list_columns(search.starts, included, search.columns)
    ratio = fit(search.tableau.gram, search.columns, count, search.factor, COLLINEAR)
    return -math.inf if math.isnan(ratio) else log_prior + score(search.scores, count, ratio)


@kernel(inner=True, inline=True)
def _score_flipped(search: Search, term: int) -> float:
    """The log Bayes factor with one indicator flipped; −inf if that model is ruled out."""
    entering = not search.included[term]
    if entering:
        if not may_add(search.rules, search.included, term):
            return -math.inf
    elif not may_drop(search.rules, search.included, term):
        return -math.inf
    low, high = search.starts[term], search.starts[term + 1]
    ratio = ratio_after(search.tableau, low, high, entering)
    count = search.tableau.used[0] + (high - low if entering else low - high)
    return -math.inf if math.isnan(ratio) else score(search.scores, count, ratio)


@kernel(inner=True)
def _set(tableau: Tableau, starts: Ints, included: Bools, term: int, value: bool) -> None:
    included[term] = value
    for column in range(starts[term], starts[term + 1]):
        if value:
            enter(tableau, column)
        else:
            leave(tableau, column)


@kernel(inner=True)
def _copy(source: Bools, target: Bools) -> None:
    for term in range(len(source)):
        target[term] = source[term]


@kernel(inner=True)
def _flip_jointly(search: Search, current: float, rng: np.random.Generator) -> float:
    """A Metropolis step. The set to flip does not depend on the model, so it is symmetric."""
    rules, proposal = search.rules, search.spare
    _copy(search.included, proposal)
    term = int(rng.random() * len(proposal))
    proposal[term] = not proposal[term]
    first, last = rules.link_starts[3 * term], rules.link_starts[3 * term + 1]
    for link in range(first, last):
        if rng.random() < 0.7:
            proposal[rules.links[link]] = not proposal[rules.links[link]]
    if first == last and search.partner[term] != term:
        proposal[search.partner[term]] = not proposal[search.partner[term]]
    proposed = _log_posterior(search, proposal)
    if math.log(rng.random()) < proposed - current:
        _copy(proposal, search.included)
        return proposed
    return current


@kernel(inner=True)
def _log_proposal(modes: Floats, included: Bools) -> float:
    first, second = 0.0, 0.0
    for term in range(len(included)):
        first += modes[0, term, int(included[term])]
        second += modes[1, term, int(included[term])]
    return max(first, second) + math.log1p(math.exp(-abs(first - second)))


@kernel(inner=True)
def _jump(search: Search, current: float, rng: np.random.Generator) -> float:
    """A Metropolis–Hastings step that proposes independent indicators from either mode."""
    modes, proposal, mode = search.modes, search.spare, int(2 * rng.random())
    for term in range(len(proposal)):
        proposal[term] = rng.random() < math.exp(modes[mode, term, 1])
    proposed = _log_posterior(search, proposal)
    correction = _log_proposal(modes, search.included) - _log_proposal(modes, proposal)
    if math.log(rng.random()) < proposed - current + correction:
        _copy(proposal, search.included)
        return proposed
    return current


@kernel(inner=True)
def _sweep(search: Search, probabilities: Floats, rng: np.random.Generator) -> int:
    """Draw each indicator, noting its conditional probability. Returns the model's size."""
    included, tableau, log_weight = search.included, search.tableau, search.rules.log_weight
    clear(tableau)  # rebuilt each time, so that rounding cannot build up
    size = 0
    for term in range(len(included)):
        if included[term]:
            _set(tableau, search.starts, included, term, included[term])
            size += 1
    current = score(search.scores, tableau.used[0], tableau.variance[-1]) + log_weight[size]
    for term in range(len(included)):
        other = size - 1 if included[term] else size + 1
        flipped = _score_flipped(search, term) + log_weight[other]
        chance = 1.0 / (1.0 + math.exp(current - flipped))
        probabilities[term] = 1.0 - chance if included[term] else chance
        if rng.random() < chance:
            _set(tableau, search.starts, included, term, not included[term])
            size, current = other, flipped
    return size


@kernel(inner=True)
def _swap(search: Search, free: int, rng: np.random.Generator) -> None:
    """Take out one of the `free` included terms, and draw the term that fills its place."""
    included, weights = search.included, search.weights
    skip, old = int(rng.random() * free), -1
    while skip >= 0:
        old += 1
        skip -= included[old] and not search.rules.forced[old]
    if not may_drop(search.rules, included, old):
        return
    _set(search.tableau, search.starts, included, old, not included[old])
    peak = -math.inf
    for term in range(len(included)):
        weights[term] = -math.inf if included[term] else _score_flipped(search, term)
        peak = max(peak, weights[term])
    total = 0.0
    for term in range(len(included)):
        if weights[term] > peak - 40.0:
            total += math.exp(weights[term] - peak)
        weights[term] = total
    target, new = rng.random() * total, old
    for term in range(len(included)):
        if weights[term] > target:
            new = term
            break
    _set(search.tableau, search.starts, included, new, not included[new])


@kernel()
def advance(
    search: Search, thin: int, models: Bools, probabilities: Floats, rng: np.random.Generator
) -> None:
    """Fill each row of `models` after `thin` iterations, and of `probabilities` with their mean."""
    included = search.included
    current = _log_posterior(search, included)
    for row in range(len(models)):
        for _ in range(thin):
            if len(search.modes):
                current = _jump(search, current, rng)
            for _ in range(JOINT_FLIPS):
                current = _flip_jointly(search, current, rng)
            _copy(included, search.spare)
            free = _sweep(search, search.weights, rng) - search.rules.n_forced
            for term in range(len(included)):
                probabilities[row, term] += search.weights[term] / thin
            for _ in range(min(free, MOST_SWAPS)):
                _swap(search, free, rng)
            reached = _log_posterior(search, included)
            # At the edge of collinearity, the order in which columns entered decides the verdict.
            if reached == -math.inf:
                _copy(search.spare, included)
            else:
                current = reached
        _copy(included, models[row])
