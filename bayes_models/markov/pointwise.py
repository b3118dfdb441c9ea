"""Each row against what the others predict for it: log-likelihoods and pseudo-residuals."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayes_models import tables
from bayes_models.families.circular.angles import wrap
from bayes_models.families.circular.family import BoundVonMises
from bayes_models.families.contract import BoundFamily, Variables
from bayes_models.families.joint import JointFamily, own
from bayes_models.likelihood import require_room
from bayes_models.markov.posterior import Fit, Passes, read_fit
from bayes_models.markov.series import Series
from inference.arrays import Floats

_UNITS = {
    "row": "a row, given all other rows",
    "sequence": "a whole sequence",
    "next": "a row, given the rows before it; for leave-future-out, and not for LOO",
}
#: Simulations of each state under each draw: for all rows, or for each if it has covariates.
_SIMULATIONS, _SIMULATIONS_EACH = 2000, 5


def log_likelihood(series: Series, posterior: xr.Dataset, unit: str) -> tuple[str, xr.DataArray]:
    """Rows are labelled by their positions in the user's table. Blank ones are left out."""
    tables.require_choice("unit", unit, list(_UNITS))
    timeline = series.timeline
    kept = np.flatnonzero(~np.isnan(series.rows.joint.values).all(axis=1))
    if unit == "row":
        kept = kept[np.argsort(timeline.order[kept])]
    dim, labels = "row", timeline.order[kept]
    if unit == "sequence":
        kept = np.unique(timeline.sequence_codes[kept])
        dim, labels = "sequence", np.array(timeline.sequences)[kept]
    leading = {name: posterior[name] for name in ("chain", "draw")}
    require_room(posterior.sizes["chain"] * posterior.sizes["draw"], len(kept))

    fit = read_fit(series, posterior)
    passes, logs = Passes(series, fit.states, odds=True), np.empty((fit.size, len(kept)))
    for draw in passes.each(fit):
        terms = passes.log_density(
            passes.given_others() if unit == "row" else passes.given_earlier()
        )
        terms = np.add.reduceat(terms, timeline.edges[:-1]) if unit == "sequence" else terms
        logs[draw] = terms[kept]
    by_chain = logs.reshape(posterior.sizes["chain"], -1, len(kept))
    attrs = {"unit": _UNITS[unit], **series.rows.joint.accuracy}
    values = xr.DataArray(by_chain, leading | {dim: labels}, attrs=attrs)
    return "one_step_ahead" if unit == "next" else "observation", values


def pseudo_residuals(series: Series, fit: Fit, given: str, seed: int | None) -> pd.DataFrame:
    """The normal score of each cell's place in its predictive distribution, which is simulated."""
    tables.require_choice("given", given, ["earlier", "others"])
    joint, rng = series.rows.joint, np.random.default_rng(seed)
    passes = Passes(series, fit.states, odds=True)
    ranked = [_Ranks(part, fit.states, rng) for part in joint.parts]
    for draw in passes.each(fit):
        probabilities = passes.given_others() if given == "others" else passes.given_earlier()
        for ranks in ranked:
            ranks.add(own(ranks.part, fit.named(draw)), probabilities, rng)
    scores = np.hstack([ranks.scores(fit.size) for ranks in ranked])
    return pd.DataFrame(series.timeline.unsorted(scores), series.table.index, joint.columns)


class _Ranks:
    """Sums, over draws, of the share of simulations below each of a family's cells."""

    def __init__(self, part: BoundFamily, states: int, rng: np.random.Generator) -> None:
        self.part, self._total = part, np.zeros(part.values.shape[::-1])
        self._cells = self._on_a_line(part.values)
        self._ties = rng.random(self._cells.shape)  # places a discrete value within its step
        self._distinct = [np.unique(cells, return_inverse=True) for cells in self._cells]
        rows = np.arange(len(part.values)) if part.covariates else np.zeros(_SIMULATIONS, np.int64)
        self._blank = JointFamily((part.take(np.tile(rows, states)),)).blank().parts[0]
        self._labels = np.repeat(np.arange(states), len(rows))

    def _on_a_line(self, values: Floats) -> Floats:
        """Columns × rows. A circle is cut opposite the column's mean."""
        if isinstance(self.part, BoundVonMises):
            values = wrap(values, self.part.centres - self.part.turn / 2, self.part.turn)
        return values.T.copy()

    def add(self, variables: Variables, probabilities: Floats, rng: np.random.Generator) -> None:
        for _ in range(_SIMULATIONS_EACH if self.part.covariates else 1):
            simulated = self._on_a_line(self._blank.fill(variables, self._labels, rng))
            for column, cells in enumerate(simulated):
                by_state = cells.reshape(len(probabilities), -1)
                for weights, values in zip(probabilities, by_state, strict=True):
                    self._total[column] += weights * self._share_below(column, values)

    def _share_below(self, column: int, simulated: Floats) -> Floats:
        cells, ties = self._cells[column], self._ties[column]
        if self.part.covariates:
            return ((simulated < cells) + ties * (simulated == cells)) / _SIMULATIONS_EACH
        (distinct, places), simulated = self._distinct[column], np.sort(simulated)
        below = np.searchsorted(simulated, distinct, "left")
        equal = np.searchsorted(simulated, distinct, "right") - below
        return (below[places] + ties * equal[places]) / _SIMULATIONS

    def scores(self, draws: int) -> Floats:
        least = 0.5 / (draws * (_SIMULATIONS_EACH if self.part.covariates else _SIMULATIONS))
        scores = special.ndtri(np.clip(self._total.T / draws, least, 1 - least))
        return np.where(self.part.observed, scores, np.nan)
