"""Read a time column as numbers, and find the step of its grid."""

import re
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pandas.api import types

from bayes_models import tables
from inference.arrays import Ints

_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
#: By number of digits: the greatest value of each field that follows the year, as in 20241231.
_DATE_CODES = {5: (4,), 6: (53,), 7: (366,)} | {
    4 + 2 * fields: (12, 31, 24, 59, 59)[:fields] for fields in range(2, 6)
}


@dataclass(frozen=True)
class Clock:
    """`step` counts the column's own units, periods, months, or else the `unit` of time.

    "wall" reads local time, so that a day is one step even when the clocks change.
    """

    scale: Literal["number", "period", "month", "wall", "instant", "duration"]
    step: float = 0
    unit: str = ""  # "us" or "ns"; the frequency of periods; or "end" for the ends of months

    def ticks(self, times: pd.Index) -> np.ndarray:
        """Times as numbers, whole ones if possible."""
        if _kind(times) != _KINDS[self.scale]:
            raise ValueError(
                f"Column {times.name!r} must hold {_KINDS[self.scale]}, as in fitting."
            )
        values: Any = times
        if self.scale == "number":
            return values.to_numpy()
        if self.scale == "period":
            return values.asfreq(self.unit).asi8
        if self.scale == "month":
            return (values.year * 12 + values.month).to_numpy(np.int64)
        return (
            (values.tz_localize(None) if self.scale == "wall" else values).as_unit(self.unit).asi8
        )

    def fitted(self, intervals: np.ndarray) -> Self:
        """With the commonest interval as its step, or a shorter one that is common too."""
        if self.step:
            return self
        keys = intervals
        if intervals.dtype.kind == "f":  # rounding must not split one interval in two
            mantissas, exponents = np.frexp(intervals)
            keys = np.ldexp(mantissas.round(4), exponents)
        counts = pd.Series(keys).value_counts().sort_index()
        common = counts.index[counts >= min(counts.max(), max(3, counts.max() / 2))][0]
        return replace(self, step=common if keys is intervals else intervals[keys == common].mean())

    def count_steps(self, intervals: np.ndarray) -> Ints:
        """How many steps each interval is, or −1 if that is no whole number."""
        if intervals.dtype.kind == "i" and self.step == int(self.step):
            steps, remainder = np.divmod(intervals, int(self.step))
            return np.where(remainder == 0, steps, -1)
        steps = np.minimum(intervals / self.step, 2.0**61)
        whole = (np.abs(steps - steps.round()) < 1e-3 + 1e-6 * steps) & (steps > 0.5)
        return np.where(whole, steps.round(), -1).astype(np.int64)

    def later(self, time: Any, steps: int) -> list[Any]:
        """The times of some steps after this one."""
        ahead = [self.step * count for count in range(1, steps + 1)]
        if self.scale == "number":
            return [time + each for each in ahead]
        if self.scale == "period":
            return [pd.Period(ordinal=time.ordinal + int(n), freq=time.freq) for n in ahead]
        if self.scale == "month":
            day = {"day": 31} if time.is_month_end and self.unit == "end" else {}
            return [time + pd.DateOffset(months=int(each), **day) for each in ahead]
        spans = [pd.Timedelta(np.timedelta64(int(each), self.unit)) for each in ahead]  # type: ignore[call-overload]
        if self.scale == "wall":
            return [time + pd.DateOffset(days=span.days) for span in spans]
        return [time + span for span in spans]

    @property
    def advice(self) -> str:
        """For times that leave the grid."""
        days = (
            self.step / (86_400 * _per_second(self.unit))
            if self.scale in ("wall", "instant")
            else 0
        )
        if days >= 28:
            return 'For calendar steps, give `step="1 month"`, "1 quarter" or "1 year".'
        if days >= 1 and self.scale == "instant":
            return "For local days, convert the column to its time zone, or keep only the dates."
        return "Round the times to the grid, or give a finer `step=`."

    def __str__(self) -> str:
        if self.scale in ("wall", "instant", "duration"):
            return str(timedelta(seconds=self.step / _per_second(self.unit)))
        if self.scale in ("month", "period"):
            return f"{self.step:.6g} {self.scale}{'' if self.step == 1 else 's'}"
        return f"{self.step:.6g}"


_KINDS = {"number": "numbers", "period": "periods", "duration": "durations"} | dict.fromkeys(
    ["month", "wall", "instant"], "dates"
)


def _kind(times: pd.Index) -> str:
    if isinstance(times, pd.PeriodIndex):
        return "periods"
    return {"M": "dates", "m": "durations"}.get(times.dtype.kind, "numbers")


def _per_second(unit: str) -> int:
    return 1000 ** ["s", "ms", "us", "ns"].index(unit)


def read_times(column: pd.Series) -> pd.Index:
    """Numbers, dates, durations or periods. Text must be numbers or ISO dates."""
    tables.refuse_rows(column.index, tables.is_blank(column), f"Column {column.name!r} has no time")
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(column.cat.categories.dtype)
    kind = types.infer_dtype(column)
    if isinstance(column.dtype, pd.PeriodDtype):
        return pd.PeriodIndex(column)
    if column.dtype.kind == "m" or kind == "timedelta":
        return pd.TimedeltaIndex(column)
    if column.dtype.kind == "M" or kind in ("date", "datetime"):
        try:
            return pd.DatetimeIndex(column)
        except ValueError:  # their offsets from UTC differ
            naive = [getattr(each, "tzinfo", None) is None for each in column]
            tables.refuse_rows(column.index, naive, f"Column {column.name!r} has no time zone")
            return pd.DatetimeIndex(pd.to_datetime(column, utc=True))
    if kind == "integer":
        return pd.Index(column.to_numpy(np.int64), name=column.name)
    if tables.is_text(column) and pd.isna(pd.to_numeric(column.iloc[0], errors="coerce")):
        zoned = bool(re.search(r":\d\d(\.\d+)?\s*(Z|[+-]\d\d)", str(column.iloc[0])))
        dates = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=zoned)
        tables.refuse_rows(
            column.index,
            dates.isna(),
            f"Column {column.name!r} has text that is not a date such as 2024-03-31",
            "Convert it with pandas.to_datetime, giving its format.",
        )
        return pd.DatetimeIndex(dates)
    numbers = tables.numbers(column)
    whole = not (numbers % 1).any() and np.abs(numbers).max() < 2**53
    return pd.Index(numbers.astype(np.int64) if whole else numbers, name=column.name)


def choose_clock(times: Any, step: Any) -> Clock:
    """The scale on which these times may be evenly spaced, with the user's step if given."""
    kind = _kind(times)
    if kind in ("numbers", "periods"):
        if step is not None and not (np.asarray(step).dtype.kind in "iuf" and 0 < step < np.inf):
            raise ValueError(f"For times that are {kind}, `step=` must be a positive number.")
        if kind == "periods":
            if step is not None and step % 1:
                raise ValueError("For times that are periods, `step=` must be a whole number.")
            return Clock("period", step or 0, times.freqstr)
        if step is None and _spells_dates(times.to_numpy()):
            raise ValueError(
                f"Column {times.name!r} looks like dates written as numbers, such as {times[0]}, "
                "which jump at the end of a month or a year. Convert it with pandas.to_datetime, "
                "giving its format. If they are plain numbers, give `step=`."
            )
        return Clock("number", step or 0)
    if kind == "durations":
        return _elapsed("duration", step, times.unit)
    wall = times.tz_localize(None)
    daily = (wall - wall.normalize()).nunique() == 1
    ends = daily and wall.is_month_end.all()
    monthly = ends or (daily and wall.day.nunique() == 1)
    calendar = re.fullmatch(r"(\d*)\s*(month|quarter|year)s?", str(step).strip())
    if calendar or (monthly and step is None):
        months = int(calendar[1] or 1) * _MONTHS_IN[calendar[2]] if calendar else 0
        return Clock("month", months, "end" if ends else "")
    whole_days = step is None or not _elapsed("instant", step, "ns").step % (86_400 * 10**9)
    return _elapsed("wall" if daily and whole_days else "instant", step, times.unit)


def _spells_dates(numbers: np.ndarray) -> bool:
    """Whether these read as a year and its parts, and so would seem to have gaps."""
    limits = _DATE_CODES.get(len(str(numbers[0])))
    if numbers.dtype.kind != "i" or limits is None:
        return False
    rest, fields = numbers, []
    for limit in reversed(limits):
        rest, field = np.divmod(rest, 10 ** len(str(limit)))
        if field.max() > limit:
            return False
        fields.append(field)
    if fields[-1].min() == 0 or rest.min() < 1800 or rest.max() >= 2200:
        return False
    # A field that varies must carry into one above it.
    varies = [np.ptp(each) > 0 for each in (*fields, rest)]
    return sum(varies) > 1 and len(np.unique(np.diff(np.unique(numbers)))) > 1


def _elapsed(scale: Any, step: Any, unit: str) -> Clock:
    unit = "ns" if unit == "ns" else "us"
    if step is None:
        return Clock(scale, 0, unit)
    try:
        span = pd.Timedelta(step) if not isinstance(step, Real) else pd.Timedelta(0)
    except ValueError:
        span = pd.Timedelta(0)
    if not span >= pd.Timedelta(np.timedelta64(1, unit)):  # type: ignore[call-overload]
        raise ValueError(f'`step=` must be a span such as "10min" or "1 month", not {step!r}.')
    return Clock(scale, span // pd.Timedelta(np.timedelta64(1, unit)), unit)  # type: ignore[call-overload]
