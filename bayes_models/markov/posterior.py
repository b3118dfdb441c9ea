"""From a posterior by any sampler to relabelled draws, and passes over a series under each."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from bayes_models.families.circular.angles import gathered
from bayes_models.families.circular.family import BoundVonMises
from bayes_models.families.draws import flat_draws
from bayes_models.families.simulation import for_averages
from bayes_models.markov import messages
from bayes_models.markov.draws import SHARE, MarkovDraws
from bayes_models.markov.filtering import filter_rows, new_filter
from bayes_models.markov.powers import stationary
from bayes_models.markov.series import Series
from bayes_models.markov.transitions import new_transitions, set_matrices
from inference.arrays import Floats, Ints

_NO_ROWS, _NO_MATRICES = np.zeros((0, 0)), np.zeros((0, 0, 0))


class Fit(NamedTuple):
    """Some draws: by name for the families, and packed for the kernels."""

    variables: dict[str, Floats]
    draws: MarkovDraws

    @property
    def size(self) -> int:
        return len(self.draws.weights)

    @property
    def states(self) -> int:
        return self.draws.weights.shape[1]

    def named(self, draw: int) -> dict[str, Floats]:
        return {name: values[draw] for name, values in self.variables.items()}


def read_fit(series: Series, posterior: xr.Dataset, most: int | None = None) -> Fit:
    """Chains end to end, thinned to `most` draws in all."""
    own = [name for name in ("transition", "initial", "transition_standard") if name in posterior]
    variables = flat_draws(posterior, [*own, *series.rows.joint.parameters], most)
    return Fit(variables, MarkovDraws.from_variables(variables, series))


def relabelled(series: Series, posterior: xr.Dataset) -> xr.Dataset:
    """Draws with each state under one number. A single draw keeps its own numbers."""
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    if SHARE in posterior or shape == (1, 1):
        return posterior
    draws = read_fit(series, posterior).draws
    order = draws.relabelling(series.rows.joint, stationary(draws.transition))
    for dim in ("state", "next_state"):
        places = xr.Variable(("chain", "draw", dim), order.reshape(*shape, -1))
        posterior = (
            posterior.drop_vars(dim).isel({dim: places}).assign_coords({dim: posterior[dim]})
        )
    for part in series.rows.joint.parts:
        if isinstance(part, BoundVonMises):
            name = part.name("direction")
            angles = gathered(flat_draws(posterior, [name])[name], part.lowest, part.turn)
            dims = "chain", "draw", "state", part.name("angle_column")
            posterior = posterior.assign({name: (dims, angles.reshape(*shape, *angles.shape[1:]))})
    return posterior


def averaged(series: Series, fit: Fit) -> Series:
    """The series for passes whose results are averaged over these draws. See `for_averages`."""
    return replace(
        series, rows=series.rows._replace(joint=for_averages(series.rows.joint, fit.size))
    )


class Passes:
    """Message passing over one series. Everything after `forward` is under the draw it was given.

    Arrays by state and row are states × rows, in time order.
    """

    def __init__(self, series: Series, states: int, *, odds: bool) -> None:
        joint = series.rows.joint
        self._families, self._constants = joint.link(states), joint.constants
        self._constant = float(joint.constants.sum())
        self.chain = new_transitions(series.links, states)
        self.filter = new_filter(len(joint), states, odds)
        self.smoothed = np.zeros((states * odds, len(joint)))

    def forward(self, draws: MarkovDraws, draw: int) -> float:
        """Filter, and return the log-likelihood."""
        chain = self.chain
        self._families.write(np.array(draws.components[draw]), np.array(draws.shared[draw]))
        chain.weights[:], chain.initial[:] = draws.weights[draw], draws.initial[draw]
        set_matrices(chain)
        table = self._families.table
        return filter_rows(table, chain.matrices, chain.kinds, self.filter) + self._constant

    def each(self, fit: Fit) -> Iterator[int]:
        """Filter under each draw in turn."""
        for draw in range(fit.size):
            self.forward(fit.draws, draw)
            yield draw

    def backward(self, later: Floats = _NO_ROWS) -> None:
        """Add the smoothed probabilities to `smoothed`."""
        arrays = self.filter.odds, self.filter.filtered, self.smoothed, later, _NO_MATRICES
        messages.smooth(self.chain.matrices, self.chain.kinds, *arrays)

    def given_earlier(self) -> Floats:
        """The probabilities of each row's state, given the rows before it."""
        predicted = np.empty(self.filter.filtered.shape[::-1])
        chain = self.chain
        messages.predict_states(chain.matrices, chain.kinds, self.filter.filtered, predicted)
        return predicted

    def given_others(self) -> Floats:
        """The probabilities of each row's state, given all other rows."""
        self.backward(later := np.empty_like(self.smoothed))
        later *= self.given_earlier()
        later /= later.sum(axis=0)
        return later

    def log_density(self, probabilities: Floats) -> Floats:
        """Of each row, when its state has these probabilities."""
        odds = np.einsum("kt,kt->t", probabilities, self.filter.odds)
        return np.log(odds) + self.filter.peaks + self._constants

    def draw_path(self, rng: np.random.Generator) -> Ints:
        """The states of all rows, jointly, given the data."""
        chain, filtered = self.chain, self.filter.filtered
        labels, counts = np.empty(len(filtered), np.int64), np.zeros(chain.matrices.shape, np.int64)
        uniform = np.empty(len(filtered))
        messages.sample_path(rng, chain.matrices, chain.kinds, filtered, uniform, labels, counts)
        return labels
