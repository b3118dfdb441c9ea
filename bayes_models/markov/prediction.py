"""What the draws say about cells that were not seen: later rows, and blanks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from bayes_models import tables
from bayes_models.families.circular.angles import circular_mean, gathered
from bayes_models.families.circular.family import BoundVonMises
from bayes_models.families.draws import affordable_draws, draw_labels
from bayes_models.families.joint import JointFamily
from bayes_models.families.levels import holds_levels
from bayes_models.imputation import Imputations
from bayes_models.likelihood import MAX_CELLS
from bayes_models.markov.clock import read_times
from bayes_models.markov.posterior import Fit, Passes, averaged, read_fit
from bayes_models.markov.series import Series
from bayes_models.markov.timeline import key_column, read_timeline, require_forward
from inference.arguments import require_probability
from inference.arrays import Floats

MAX_PREDICTED_ROWS = 1_000_000
#: A row's interval comes from this many simulations, or from fewer where the rows are many.
_MOST_SIMULATIONS, _FEWEST_SIMULATIONS = 20_000, 400
_MOST_DRAWS, _CELLS_AT_ONCE = 500, 10_000_000


def predict_rows(
    series: Series,
    posterior: xr.Dataset,
    new_data: pd.DataFrame,
    *,
    prob: float = 0.95,
    continues: bool = True,
    random_seed: int | None = 0,
) -> pd.DataFrame:
    """Each new row given those before it, and any fitted sequence that it `continues`."""
    require_probability("prob", prob)
    tables.require_columns(new_data, [])
    if len(new_data) > MAX_PREDICTED_ROWS:
        raise ValueError(f"At most {MAX_PREDICTED_ROWS:,} rows can be predicted at a time.")
    table = _after_history(series, new_data, continues)
    whole = series.read(table, posterior.sizes["state"])
    new = whole.timeline.unsorted(np.arange(len(table)))[-len(new_data) :]
    most = affordable_draws(len(table), series.rows.joint)
    fit = read_fit(series, posterior, min(_MOST_DRAWS, most))
    simulations = np.clip(_CELLS_AT_ONCE // (10 * len(new)), _FEWEST_SIMULATIONS, _MOST_SIMULATIONS)
    each, rng = -(-simulations // fit.size), np.random.default_rng(random_seed)

    passes = Passes(averaged(whole, fit), fit.states, odds=False)
    probabilities = np.zeros((fit.states, len(new)))
    labels = np.empty((fit.size, each, len(new)), np.uint8)
    for draw in passes.each(fit):
        probabilities += (predicted := passes.given_earlier()[:, new]) / fit.size
        labels[draw] = draw_labels(np.broadcast_to(predicted, (each, *predicted.shape)), rng)

    result: dict[str, np.ndarray] = {"state": probabilities.argmax(axis=0)}
    result |= {f"probability_{state}": values for state, values in enumerate(probabilities)}
    size = max(1, _CELLS_AT_ONCE // (fit.size * each * len(series.rows.joint.columns)))
    blocks = []
    for rows in (slice(first, first + size) for first in range(0, len(new), size)):
        blank = whole.rows.joint.take(np.tile(new[rows], each)).blank()
        blocks.append(
            _describe(series.rows.joint, _simulate(blank, fit, labels[..., rows], rng), prob)
        )
    described = pd.concat(blocks).fillna(0.0)  # a rare level may be absent from a block
    return pd.concat([pd.DataFrame(result), described.reset_index(drop=True)], axis=1).set_axis(
        new_data.index
    )


def _after_history(series: Series, new_data: pd.DataFrame, continues: bool) -> pd.DataFrame:
    """The fitted rows of the sequences that the new rows come after, and then the new rows."""
    absent = [name for name in series.rows.joint.columns if name not in new_data.columns]
    tables.require_columns(new_data, set(series.rows.joint.columns) - set(absent))
    old, new_data = series.timeline, _in_fitted_zone(series, new_data)
    new = read_timeline(new_data, series.time, series.sequence, old.clock)
    require_forward(new_data, new)
    before = pd.Index(old.sequences).get_indexer(pd.Index(new.sequences))
    follows = (before >= 0) & continues
    if old.clock is not None and old.times is not None and new.times is not None:
        ends = old.clock.ticks(old.times[old.edges[1:] - 1])
        follows &= old.clock.ticks(new.times[new.edges[:-1]]) > ends[before]
    history = old.order[np.isin(old.sequence_codes, before[follows])]

    pieces = []
    for table, timeline in ((series.table, old), (new_data, new)):
        piece = table.loc[:, ~table.columns.duplicated()]
        if series.sequence is not None:
            piece[series.sequence] = np.array(timeline.sequences)[
                timeline.unsorted(timeline.sequence_codes)
            ]
        if timeline.times is not None:
            piece[series.time] = timeline.times[timeline.unsorted(np.arange(len(table)))]
        pieces.append(piece)
    if len(history):
        return pd.concat([pieces[0].iloc[history], pieces[1]])
    return pieces[1].reindex(columns=[*pieces[1].columns, *absent])


def _in_fitted_zone(series: Series, new_data: pd.DataFrame) -> pd.DataFrame:
    """Days and months are counted in local time, so rows that join a series must share its zone."""
    if series.time is None:
        return new_data
    zone = getattr(series.timeline.times, "tz", None)
    times = read_times(key_column(new_data, series.time))
    if (zone is None) != (getattr(times, "tz", None) is None):
        wanted = "no time zone" if zone is None else f"a time zone, such as {zone}"
        raise ValueError(f"Column {series.time!r} must have {wanted}, as in fitting.")
    if zone is not None:
        new_data = new_data.copy(deep=False)
        new_data[series.time] = pd.DatetimeIndex(times).tz_convert(zone)
    return new_data


def _simulate(blank: JointFamily, fit: Fit, labels: np.ndarray, rng: np.random.Generator) -> Floats:
    """Columns × simulations × rows, from states shaped draws × repeats × rows."""
    cells = np.empty((len(blank.columns), fit.size, len(blank)))
    for draw, states in enumerate(labels):
        cells[:, draw] = blank.fill(fit.named(draw), states.ravel().astype(np.int64), rng).T
    return cells.reshape(len(cells), -1, labels.shape[-1])


def _describe(joint: JointFamily, simulated: Floats, prob: float) -> pd.DataFrame:
    table = {}
    for part, columns in joint.spans():
        for place, (name, cells) in enumerate(zip(part.columns, simulated[columns], strict=True)):
            if holds_levels(part, place):
                levels = np.arange(max(cells.max(), np.nanmax(part.values[:, place])) + 1)
                for level, label in zip(levels, part.decode(place, levels), strict=True):
                    table[f"{name}={label}"] = (cells == level).mean(axis=0)
                continue
            table[f"{name}_mean"] = cells.mean(axis=0)
            if isinstance(part, BoundVonMises):
                table[f"{name}_mean"] = circular_mean(cells, part.lowest[place], part.turn)
                cells = gathered(cells, part.lowest[place], part.turn)
            ends = np.round((len(cells) - 1) * np.array([1 - prob, 1 + prob]) / 2).astype(int)
            table[f"{name}_lower"], table[f"{name}_upper"] = np.sort(cells.T)[:, ends].T
    return pd.DataFrame(table)


def later_rows(series: Series, steps: int) -> pd.DataFrame:
    """Blank rows for the steps after each sequence, indexed by sequence and time (or step)."""
    timeline, last = series.timeline, series.timeline.edges[1:] - 1
    if steps * len(last) > MAX_PREDICTED_ROWS:
        raise ValueError(f"At most {MAX_PREDICTED_ROWS:,} rows can be predicted at a time.")
    keys = {}
    if series.sequence is not None:
        names = key_column(series.table, series.sequence).array
        keys[series.sequence] = names.take(np.repeat(timeline.order[last], steps))
    if timeline.clock is None or timeline.times is None:
        name = "step" if series.sequence != "step" else "steps ahead"
        keys[name] = np.tile(np.arange(1, steps + 1), len(last))
    else:
        later = {end: timeline.clock.later(end, steps) for end in timeline.times[last].unique()}
        keys[series.time] = [time for end in timeline.times[last] for time in later[end]]
    return pd.DataFrame(keys).set_index(list(keys))


def imputations(
    series: Series, posterior: xr.Dataset, count: int, rng: np.random.Generator
) -> Imputations:
    """Each copy has its own draw and its own path, so neighbouring blanks agree with each other."""
    joint = series.rows.joint
    if count * len(joint) * len(joint.columns) > 5 * MAX_CELLS:
        raise ValueError(
            f"{count:,} copies of {len(joint):,} rows are over the limit of {5 * MAX_CELLS:,} "
            "cells. Make fewer at a time, with different seeds."
        )
    fit = read_fit(series, posterior, 4 * count)
    passes = Passes(series, fit.states, odds=False)

    def fills() -> Iterator[Floats]:
        for draw in np.resize(rng.permutation(fit.size), count).tolist():
            passes.forward(fit.draws, draw)
            yield joint.fill(fit.named(draw), passes.draw_path(rng), rng)

    return Imputations(series.table, joint, fills(), series.timeline.order)
