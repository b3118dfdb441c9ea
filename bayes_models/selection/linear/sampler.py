"""The fast sampler of linear selection: a search over models, then exact draws within each."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayes_models.selection.linear.basis import Basis
from bayes_models.selection.linear.conditionals import draw_parameters
from bayes_models.selection.linear.criteria import Criterion
from bayes_models.selection.linear.least_squares import residual_ratios
from bayes_models.selection.linear.scores import new_scores
from bayes_models.selection.linear.search import Search, advance
from bayes_models.selection.linear.tableau import new_tableau
from bayes_models.selection.model_prior import ModelPrior
from inference.arrays import Bools, Floats, Ints
from inference.sampling.contract import Draws, FastSampler

_MOST_STARTING_TERMS = 200
#: Pilot runs look for a mode of large models, unless fitting them would dominate the search.
_PILOT_ITERATIONS, _MOST_PILOT_COLUMNS = 60, 250
#: Few terms get several sweeps an iteration, which cost less than keeping and checking a draw.
_FLIPS_AN_ITERATION, _MOST_SWEEPS = 64, 4


class Chain(NamedTuple):
    """Parameters have a random stream of their own, so that chunks do not change the draws."""

    search: Search
    parameter_rng: np.random.Generator


class LinearSampler(FastSampler[Chain]):
    default_tune = 200

    def __init__(self, basis: Basis, prior: ModelPrior, criterion: Criterion) -> None:
        self._basis, self._prior, self._criterion = basis, prior, criterion
        self._partner = _partners(basis, prior.data.term_of_column)
        self._sweeps = min(max(_FLIPS_AN_ITERATION // len(self._partner), 1), _MOST_SWEEPS)

    @property
    def statistic_dims(self) -> Mapping[str, tuple[str, ...]]:
        return {"inclusion_probability": ("term",)}

    def start(self, rng: np.random.Generator, chain: int, tune: int) -> Chain:
        basis, terms = self._basis, len(self._partner)
        most, widest = basis.most_columns, int(np.diff(basis.starts).max())
        search = Search(
            included=self._starting_model(rng, (0.0, 1.0, 0.2, 0.5)[chain % 4]),
            rules=self._prior.rules,
            scores=new_scores(self._criterion, most),
            tableau=new_tableau(basis.gram, most, widest),
            starts=basis.starts,
            partner=self._partner,
            modes=np.empty((0, terms, 2)),
            spare=np.zeros(terms, bool),
            columns=np.zeros(len(basis.gram), np.int64),
            factor=np.empty((most + 1, most + 1)),
            weights=np.empty(terms),
        )
        return Chain(search._replace(modes=self._find_modes(search, rng)), rng.spawn(1)[0])

    def _find_modes(self, search: Search, rng: np.random.Generator) -> Floats:
        """Run from the smallest model and from the largest, and describe both if each lingers.

        The beta-binomial prior favours both ends, all the more when interactions need parents.
        """
        data = self._prior.data
        largest = np.ones_like(data.forced)
        largest[list(self._basis.redundant)] = False
        for first, second in data.twins:
            largest[first if data.forced[second] else second] = False
        if len(data.columns) > _MOST_PILOT_COLUMNS or not self._is_allowed(largest):
            return search.modes
        middle, rates = (data.forced.sum() + largest.sum()) / 2, []
        for start, is_large in [(largest, True), (data.forced, False)]:
            pilot = search._replace(included=start.copy())
            models, probabilities = _advance(pilot, rng, _PILOT_ITERATIONS, 1)
            stayed = (models.sum(axis=1) > middle) == is_large
            if stayed.mean() < 0.1:
                return search.modes
            rates.append(probabilities[stayed].mean(axis=0).clip(1e-4, 1 - 1e-4))
        return np.stack([np.log1p(-np.array(rates)), np.log(rates)], axis=-1)

    def _is_allowed(self, model: Bools) -> bool:
        basis = self._basis
        return bool(
            model @ np.diff(basis.starts) <= basis.most_columns
            and np.isfinite(self._prior.log_weight(model[None]))
            and np.isfinite(residual_ratios(basis.gram, basis.starts, model[None])[1])
        )

    def _starting_model(self, rng: np.random.Generator, fullness: float) -> Bools:
        """Random terms with their parents, well short of as many as would fit the rows exactly."""
        data = self._prior.data
        count = int(fullness * min(len(data.terms), len(data.outcome) // 3, _MOST_STARTING_TERMS))
        order = rng.permutation(len(data.terms))
        while True:
            model = data.forced.copy()
            for term in order[:count]:
                model[[term, *data.parents[term]]] = True
            if self._is_allowed(model):
                return model
            count = count * 3 // 4

    def tune(self, state: Chain, rng: np.random.Generator, iterations: int) -> None:
        _advance(state.search, rng, 1, iterations * self._sweeps)

    def draw(self, state: Chain, rng: np.random.Generator, draws: int, thin: int) -> Draws:
        models, probabilities = _advance(state.search, rng, draws, thin * self._sweeps)
        drawn = draw_parameters(
            self._basis, self._prior, self._criterion, models, state.parameter_rng
        )
        return drawn | {"inclusion_probability": np.minimum(probabilities, 1.0)}


def _advance(
    search: Search, rng: np.random.Generator, draws: int, thin: int
) -> tuple[Bools, Floats]:
    shape = (draws, len(search.included))
    models, probabilities = np.empty(shape, bool), np.zeros(shape)
    advance(search, thin, models, probabilities, rng)
    return models, probabilities


def _partners(basis: Basis, term_of_column: Ints) -> Ints:
    """For each term, the other term that has the column most correlated with its first."""
    partners = np.empty(len(basis.starts) - 1, np.int64)
    for term, (low, high) in enumerate(pairwise(basis.starts)):
        strength = np.abs(basis.gram[low, :-1])
        strength[low:high] = -1.0
        partners[term] = term_of_column[strength.argmax()]
    return partners
