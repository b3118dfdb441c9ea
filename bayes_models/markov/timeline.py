"""Put a table's rows in order of sequence and time, and count the steps between them."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_models import tables
from bayes_models.markov.clock import Clock, choose_clock, read_times
from inference.arrays import Bools, Ints


@dataclass(frozen=True, eq=False)
class Timeline:
    """All but `order` is in the sorted order."""

    order: Ints  # positions in the user's table
    steps: Ints  # since the row before; 0 where a sequence starts
    sequences: tuple[str, ...]
    times: pd.Index | None
    clock: Clock | None

    @cached_property
    def edges(self) -> Ints:
        """Sequence s has the rows from ``edges[s]`` to ``edges[s + 1]``."""
        return np.append(np.flatnonzero(self.steps == 0), len(self.steps))

    @property
    def sequence_codes(self) -> Ints:
        return np.cumsum(self.steps == 0) - 1

    def unsorted[A: np.ndarray](self, values: A) -> A:
        """Put an array's first axis back in the user's order."""
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored


def key_column(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """A column, or else the level of the index that has this name."""
    if isinstance(name, Hashable) and name not in table.columns and name in table.index.names:
        return pd.Series(table.index.get_level_values(name), table.index, name=name)
    tables.require_columns(table, [name])
    return table[name]


def read_timeline(
    table: pd.DataFrame, time: Hashable | None, sequence: Hashable | None, step: Any
) -> Timeline:
    """`step` is the user's, None to have it found, or the `Clock` of a fitted series."""
    codes, names = np.zeros(len(table), np.int8), ("",)
    if sequence is not None:
        labels = tables.labels(key_column(table, sequence))
        tables.refuse_rows(table.index, labels.codes < 0, f"Column {sequence!r} names no sequence")
        codes, names = labels.codes, tuple(labels.categories)
    if time is None:
        if step is not None:
            raise ValueError("`step=` needs a `time=` column.")
        order = np.argsort(codes, kind="stable")
        return Timeline(order, _continues(codes[order]).astype(np.int64), names, None, None)

    times = read_times(key_column(table, time))
    clock = step if isinstance(step, Clock) else choose_clock(times, step)
    ticks = clock.ticks(times)
    order = np.lexsort((ticks, codes))
    times, continues = times[order], _continues(codes[order])
    intervals = np.diff(ticks[order], prepend=ticks[order[0]])
    if (repeated := continues & (intervals == 0)).any():
        advice = "If they belong to different series, name the column for that with `sequence=`."
        tables.refuse_rows(
            table.index[order],
            repeated | np.roll(repeated, -1),
            f"Column {time!r} repeats a time (the first is {times[repeated.argmax()]})",
            advice if sequence is None else "Keep one row for each time in a sequence.",
        )
    steps = np.zeros(len(table), np.int64)
    if continues.any():
        clock = clock.fitted(intervals[continues])
        steps[continues] = clock.count_steps(intervals[continues])
    if (stray := steps < 0).any():
        # The row after a stray one may well be back on the grid.
        returns = np.roll(stray, 1) & (clock.count_steps(intervals + np.roll(intervals, 1)) > 0)
        first = stray.argmax()
        tables.refuse_rows(
            table.index[order],
            stray & ~(returns & ~np.roll(returns & stray, 1)) | (np.arange(len(stray)) == first),
            f"Column {time!r} leaves its grid of one step in {clock} (first from "
            f"{times[first - 1]} to {times[first]})",
            clock.advice,
        )
    return Timeline(order, steps, names, times, clock)


def require_forward(table: pd.DataFrame, timeline: Timeline) -> None:
    """With no time column the rows' order is time's, so an index of dates may not run back."""
    if timeline.clock is None and isinstance(table.index, pd.DatetimeIndex | pd.PeriodIndex):
        dates = table.index[timeline.order]
        tables.refuse_rows(
            dates,
            np.append(False, dates[1:] < dates[:-1]) & (timeline.steps > 0),
            "Without `time=` rows must be in order of time, but the index goes back",
            "Sort the rows, give `sequence=` if they are several series, or drop the index.",
        )


def _continues(codes: np.ndarray) -> Bools:
    return np.append(False, codes[1:] == codes[:-1])
