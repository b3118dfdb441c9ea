"""What ``inference.compare`` asks of a hidden Markov model: its units, and its likelihood."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayes_models import tables
from bayes_models.families.circular.angles import wrap
from bayes_models.families.circular.family import BoundVonMises
from bayes_models.families.comparison import (
    ComponentLikelihood,
    hash_rows,
    row_cost,
    simulation_bias,
)
from bayes_models.families.levels import holds_levels
from bayes_models.markov import pointwise
from bayes_models.markov.draws import MarkovDraws
from bayes_models.markov.posterior import Passes, read_fit
from bayes_models.markov.series import Series
from inference.arrays import Floats, Ints
from inference.comparison.averaging import require_pairs
from inference.comparison.evidence.space import Values
from inference.comparison.units import Observed, Units
from inference.decisions import partitions
from inference.sampling.contract import Specification

if TYPE_CHECKING:
    from bayes_models.markov.specification import HiddenMarkovSpecification

_PAIRED_DRAWS = 1000


class SeriesUnits(Units):
    """A row given all other rows, or a whole sequence. A refit sees it as blank."""

    def __init__(self, specification: "HiddenMarkovSpecification", unit: str) -> None:
        tables.require_choice("unit", unit, ["row", "sequence"])
        self._specification, series = specification, specification.series
        joint, timeline = series.rows.joint, series.timeline
        seen = timeline.unsorted(~np.isnan(joint.values))
        cells = hash_rows(series.table, joint, seen)
        # The unit of each row, in time order.
        self._unit_of = timeline.order if unit == "row" else timeline.sequence_codes
        self._kept = kept = np.unique(self._unit_of[seen.any(axis=1)[timeline.order]])
        labels = series.table.index
        if unit == "sequence":
            cells = np.add.reduceat(cells[timeline.order], timeline.edges[:-1])
            labels = pd.Index(timeline.sequences, name="sequence")
        self.observed = Observed(unit, labels[kept], np.ones(len(kept)), cells[kept])
        self.at_once = len(kept)
        self.cost = row_cost(joint, specification.states, specification.states**2)
        self.bias = simulation_bias(joint, int(seen.any(axis=1).sum()))

    @property
    def rows(self) -> int:
        return len(self._unit_of)

    def log_likelihood(self, posterior: xr.Dataset, entries: Ints) -> Floats:
        series = self._specification.series
        logs = pointwise.log_likelihood(series, posterior, self.observed.unit)[1].to_numpy()
        logs = logs.reshape(-1, len(self._kept))
        return logs if len(entries) == len(self._kept) else logs[:, entries]

    def without(self, entries: Ints) -> Specification:
        series = self._specification.series
        hidden, joint = np.isin(self._unit_of, self._kept[entries]), series.rows.joint
        blanked = joint.with_values(np.where(hidden[:, np.newaxis], np.nan, joint.values))
        series = replace(series, rows=series.rows._replace(joint=blanked))
        return replace(self._specification, series=series)


class SeriesLikelihood(ComponentLikelihood):
    def __init__(self, series: Series, states: int) -> None:
        self._series, self._states, joint = series, states, series.rows.joint
        self._forward = Passes(series, states, odds=False)
        self._by_row = Passes(series, states, odds=True)
        self._seen = ~np.isnan(joint.values).all(axis=1)
        free, terms = series.rows.start == "free", len(series.predictors.terms)
        own = ["transition", *["initial"] * free, *["transition_standard"] * bool(terms)]
        self.needs = [*own, *joint.parameters]
        self.parameters = (states - 1) * (states * (1 + terms) + free) + joint.n_parameters(states)
        self.observations = float(self._seen.sum())
        super().__init__(joint, states)

    def _each(self, passes: Passes, values: Values) -> Iterator[float]:
        draws = MarkovDraws.from_variables(dict(values), self._series)
        return (passes.forward(draws, draw) for draw in range(len(draws.weights)))

    def totals(self, values: Values) -> Floats:
        return np.fromiter(self._each(self._forward, values), float)

    def peaks(self, values: Values) -> Floats:
        passes, peaks = self._by_row, np.full(len(self._seen), -np.inf)
        for _ in self._each(passes, values):
            peaks = np.fmax(peaks, passes.log_density(passes.filter.filtered.T))
        return peaks

    def summary(self, values: Values) -> tuple[float, float]:
        passes = Passes(self._series, self._states, odds=True)
        (total,) = self._each(passes, values)
        passes.backward()
        return total, float(special.entr(passes.smoothed[:, self._seen]).sum())


def co_clustering(series: Series, posterior: xr.Dataset) -> pd.DataFrame:
    """States depend on each other, so whole paths are drawn."""
    require_pairs(len(series.table))
    fit, rng = read_fit(series, posterior, _PAIRED_DRAWS), np.random.default_rng(0)
    passes = Passes(series, fit.states, odds=False)
    paths = [series.timeline.unsorted(passes.draw_path(rng)) for _ in passes.each(fit)]
    index = series.table.index
    return partitions.co_clustering(paths).set_axis(index).set_axis(index, axis=1)


def average_predictions(series: Series, found: list[pd.DataFrame], weights: Floats) -> pd.DataFrame:
    """Each column's mean, or the chance of each level. Mean directions add as unit vectors."""
    averages = {}
    for part in series.rows.joint.parts:
        for place, name in enumerate(part.columns):
            if holds_levels(part, place):
                named = (each for table in found for each in table if each.startswith(f"{name}="))
                for level in dict.fromkeys(named):
                    shares = (table.get(level, 0.0) for table in found)
                    averages[level] = np.asarray(sum(map(np.multiply, weights, shares)))
                continue
            means = np.array([table[f"{name}_mean"] for table in found])
            averages[f"{name}_mean"] = weights @ means
            if isinstance(part, BoundVonMises):
                radian = part.turn / (2 * np.pi)
                direction = radian * np.angle(weights @ np.exp(1j * means / radian))
                averages[f"{name}_mean"] = wrap(direction, part.lowest[place], part.turn)
    return pd.DataFrame(averages, found[0].index)
