"""``bm.decode``: which state each row is in, and what the states are like."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_models.families.draws import affordable_draws
from bayes_models.markov import page, plots
from bayes_models.markov.messages import add_filtered, best_path
from bayes_models.markov.pointwise import pseudo_residuals
from bayes_models.markov.posterior import Fit, Passes, averaged, read_fit
from bayes_models.markov.powers import stationary
from bayes_models.markov.series import Series
from bayes_models.markov.specification import HiddenMarkovSpecification, draws_of
from bayes_models.markov.timeline import require_forward
from inference.arguments import require_probability
from inference.arrays import Floats, Ints
from inference.reporting.files import FilePath, write_whole
from inference.reporting.runs import Run
from inference.sampling.contract import find_specification

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KEPT_DRAWS = 200


@dataclass(frozen=True, eq=False, repr=False)
class Decoding:
    """The hidden states of a series. Everything by row is on the index of the data.

    Attributes
    ----------
    labels
        Each row's most probable state, given all rows.
    path
        The most probable sequence of states, under the posterior means of the transitions and of
        each row's odds of the states.
    probabilities, filtered
        Rows × states: given all rows, and given the rows up to each.
    states
        For each state: the ``rows`` labelled with it, its ``stationary`` probability, and its
        expected ``dwell`` time in steps, with intervals. Covariates are at their averages.
    transition
        The posterior mean of the transition matrix.
    parameters
        The ``mean``, ``lower`` and ``upper`` of each parameter, with directions as angles.
    notes
        Any reason to distrust the result.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> model = bm.hidden_markov_model(pd.DataFrame({"n": [0, 1, 2, 19, 24]}), bm.Poisson("n"), 2)
    >>> bm.decode(model, inference.sample(model, random_seed=1)).states["rows"].tolist()
    [3, 2]
    """

    labels: pd.Series
    path: pd.Series
    probabilities: pd.DataFrame
    filtered: pd.DataFrame
    states: pd.DataFrame
    transition: pd.DataFrame
    parameters: pd.DataFrame
    notes: list[str]
    _series: Series
    _fit: Fit
    _prob: float
    _specification: HiddenMarkovSpecification
    _run: Run

    @property
    def uncertainty(self) -> pd.Series:
        """The probability that a row is not in the state of its label."""
        return (1 - self.probabilities.max(axis=1)).clip(lower=0).rename("uncertainty")

    def residuals(
        self, given: Literal["earlier", "others"] = "earlier", *, random_seed: int | None = 0
    ) -> pd.DataFrame:
        """Pseudo-residuals of each cell, which are standard normal if the model is right.

        Those `given` the "earlier" rows are also independent in time. Those given all "others"
        are sharper at finding outliers. They are simulated, and reach about ±4.7 at most.
        """
        return pseudo_residuals(averaged(self._series, self._fit), self._fit, given, random_seed)

    def plot(self, columns: Sequence[Hashable] | None = None, sequence: Any = None) -> Any:
        """One `sequence` (by default the first) coloured by state, above the states' probabilities.

        By default the first six `columns` are shown. Returns the array of axes.
        """
        return plots.series(self._view(), columns, sequence)

    def plot_contours(self, pairs: Sequence[Sequence[Hashable]] | None = None) -> Any:
        """Each state's rows and density, on the unrolled torus for angles and else in the plane.

        By default the `pairs` are the first two columns of each family. Contours hold 50% and 90%
        of the density. Returns the array of axes.
        """
        return plots.contours(self._view(), pairs)

    def plot_roses(self, compass: bool | None = None) -> Any:
        """A rose diagram and the fitted density of each angle in each state. Returns the axes.

        A `compass` has 0 at the top and runs clockwise; that is the default for degrees.
        """
        return plots.roses(self._view(), compass)

    def plot_transitions(self, ax: "Axes | None" = None) -> "Axes":
        """The transition matrix."""
        return plots.transitions(self.transition, ax)

    def to_html(self, path: FilePath, *, title: str | None = None) -> None:
        """Write the regimes as one self-contained page. It plots single readings."""
        write_whole(path, page.regimes_page(self, title))

    def _view(self) -> plots.View:
        probabilities = self.probabilities.to_numpy()[self._series.timeline.order]
        return plots.View(self._series, self._fit, probabilities)

    def _lines(self) -> list[str]:
        sequences = len(self._series.timeline.sequences)
        within = f" in {sequences:,} sequences" if sequences > 1 else ""
        unsure = (self.uncertainty > 0.1).sum()
        summary = (
            f"{len(self.labels):,} rows{within}; {unsure:,} are under 90% sure of their state."
        )
        if self._series.timeline.clock is not None:
            summary += f" One step is {self._series.timeline.clock}."
        return [summary, *self.notes]

    def __repr__(self) -> str:
        shown = (table.to_string(float_format="%.3f") for table in (self.states, self.transition))
        return "\n".join([*self._lines(), *shown])

    def _repr_html_(self) -> str:
        return page.regimes_preview(self)


def decode(
    model: pm.Model, post: xr.DataTree, new_data: pd.DataFrame | None = None, *, prob: float = 0.95
) -> Decoding:
    """Find the hidden states of a series, averaging over the posterior.

    Parameters
    ----------
    model, post
        A hidden Markov model, and draws of it by any sampler.
    new_data
        Another series with the same columns. By default, the fitted one.
    prob
        The probability of each interval.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> model = bm.hidden_markov_model(pd.DataFrame({"n": [0, 1, 2, 19, 24]}), bm.Poisson("n"), 2)
    >>> post = inference.sample(model, random_seed=1)
    >>> bm.decode(model, post, pd.DataFrame({"n": [22, 25, 1]})).path.tolist()
    [1, 1, 0]
    """
    require_probability("prob", prob)
    fitted, posterior = draws_of(model, post)
    series = fitted if new_data is None else fitted.read(new_data, posterior.sizes["state"])
    require_forward(series.table, series.timeline)
    most = affordable_draws(len(series.table), series.rows.joint)
    fit = read_fit(fitted, posterior, min(1000, most))
    smoothed, filtered, path = map(series.timeline.unsorted, _average(series, fit))
    index, states = series.table.index, pd.RangeIndex(fit.states, name="state")
    labels, transition = smoothed.argmax(axis=1), read_fit(fitted, posterior).draws.transition
    run = Run.read(model, post)
    return Decoding(
        labels=pd.Series(labels, index, name="state"),
        path=pd.Series(path, index, name="state"),
        probabilities=pd.DataFrame(smoothed, index, states, copy=False),
        filtered=pd.DataFrame(filtered, index, states, copy=False),
        states=_describe_states(labels, transition, prob).set_axis(states),
        transition=pd.DataFrame(transition.mean(axis=0), states, states.rename("next_state")),
        parameters=_describe_parameters(fitted, posterior, prob),
        notes=run.notes,
        _series=series,
        _fit=read_fit(fitted, posterior, min(_KEPT_DRAWS, fit.size)),
        _prob=prob,
        _specification=cast(HiddenMarkovSpecification, find_specification(model)),
        _run=run,
    )


def _average(series: Series, fit: Fit) -> tuple[Floats, Floats, Ints]:
    """Smoothed and filtered probabilities, as rows × states, and the best path.

    The path follows mean odds. Under mean logarithms, a few draws in which a brief state lies far
    off would take it out of the path, however sure the others are.
    """
    passes = Passes(averaged(series, fit), fit.states, odds=True)
    filtered, odds = np.zeros_like(passes.filter.filtered), np.zeros_like(passes.filter.odds)
    matrices = np.zeros_like(passes.chain.matrices)
    for _ in passes.each(fit):
        passes.backward()
        add_filtered(passes.filter.filtered, filtered)
        matrices += passes.chain.matrices
        odds += passes.filter.odds
    with np.errstate(divide="ignore"):
        path = best_path(np.log(matrices), passes.chain.kinds, np.log(odds, out=odds))
    passes.smoothed /= fit.size
    filtered /= fit.size
    return passes.smoothed.T, filtered, path


def _describe_states(labels: Ints, transition: Floats, prob: float) -> pd.DataFrame:
    """The centre of a dwell time is its median: its posterior mean can be infinite."""
    states, ends = transition.shape[1], [(1 - prob) / 2, (1 + prob) / 2]
    shares = stationary(transition)
    dwell = 1 / np.maximum((transition * (1 - np.eye(states))).sum(axis=2), 1e-300)
    table = {"rows": np.bincount(labels, minlength=states), "stationary": shares.mean(axis=0)}
    table["stationary_lower"], table["stationary_upper"] = np.quantile(shares, ends, axis=0)
    dwells = np.quantile(dwell, [0.5, *ends], axis=0)
    dwells[dwells > 1e299] = np.inf
    table["dwell"], table["dwell_lower"], table["dwell_upper"] = dwells
    return pd.DataFrame(table)


def _describe_parameters(series: Series, posterior: xr.Dataset, prob: float) -> pd.DataFrame:
    names = [name.replace("direction_vector", "direction") for name in series.rows.joint.reported]
    pieces = []
    for name in (*names, "transition", "initial", "transition_coef"):
        if name in posterior:
            values = posterior[name].transpose("chain", "draw", ...)
            draws = values.to_numpy().reshape(values["chain"].size * values["draw"].size, -1)
            cells = itertools.product(*(values[dim].to_numpy() for dim in values.dims[2:]))
            labels = [f"{name}[{', '.join(map(str, cell))}]" if cell else name for cell in cells]
            lower, upper = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
            table = {"mean": draws.mean(axis=0), "lower": lower, "upper": upper}
            pieces.append(pd.DataFrame(table, pd.Index(labels, name="parameter")))
    return pd.concat(pieces)
