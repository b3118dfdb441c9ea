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


class Chain(NamedTuple):
    """Parameters have a random stream of their own, so that chunks do not change the draws."""

    search: Search
    parameter_rng: np.random.Generator


class LinearSampler(FastSampler[Chain]):
    default_tune = 200

    def __init__(self, basis: Basis, prior: ModelPrior, criterion: Criterion) -> None:
        self._basis, self._prior, self._criterion = basis, prior, criterion
        self._partner = _partners(basis, prior.data.term_of_column)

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
            spare=np.zeros(terms, bool),
            columns=np.zeros(len(basis.gram), np.int64),
            factor=np.empty((most + 1, most + 1)),
            weights=np.empty(terms),
        )
        return Chain(search, rng.spawn(1)[0])

    def _starting_model(self, rng: np.random.Generator, fullness: float) -> Bools:
        """Random terms with their parents, well short of as many as would fit the rows exactly."""
        data, basis = self._prior.data, self._basis
        count = int(fullness * min(len(data.terms), len(data.outcome) // 3, _MOST_STARTING_TERMS))
        order = rng.permutation(len(data.terms))
        while True:
            model = data.forced.copy()
            for term in order[:count]:
                model[[term, *data.parents[term]]] = True
            if model @ np.diff(basis.starts) <= basis.most_columns and np.isfinite(
                self._prior.log_weight(model[None])
                + residual_ratios(basis.gram, basis.starts, model[None])[1]
            ):
                return model
            count = count * 3 // 4

    def tune(self, state: Chain, rng: np.random.Generator, iterations: int) -> None:
        _advance(state.search, rng, 1, iterations)

    def draw(self, state: Chain, rng: np.random.Generator, draws: int, thin: int) -> Draws:
        models, probabilities = _advance(state.search, rng, draws, thin)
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
