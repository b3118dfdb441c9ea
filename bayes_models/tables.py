"""Checks on the user's table, shared by every builder. Errors name the column and the rows."""

import difflib
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from pandas.api import types

from inference.arrays import Bools, Floats

_YES_NO = {"yes": 1.0, "y": 1.0, "true": 1.0, "1": 1.0, "no": 0.0, "n": 0.0, "false": 0.0, "0": 0.0}


def listing(items: Iterable[Any], most: int = 5) -> str:
    """``a, b, c and 12 more``."""
    items = list(items)
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def name_rows(index: pd.Index, where: ArrayLike) -> str:
    """``rows 4, 17``; or ``lines 4, 17`` where the index is named "line"."""
    labels = index[np.asarray(where)]
    noun = "line" if index.name == "line" else "row"
    return f"{noun}{'s' if len(labels) > 1 else ''} {listing(labels)}"


def refuse_rows(index: pd.Index, where: ArrayLike, problem: str, advice: str = "") -> None:
    """Raise ``{problem} in rows ... {advice}`` if `where` is true of any row."""
    if np.any(where):
        raise ValueError(f"{problem} in {name_rows(index, where)}. {advice}".rstrip())


def require_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        allowed = ", ".join(map(repr, choices))
        raise ValueError(f"`{name}=` must be one of {allowed}, not {value!r}.")


def require_names(names: Iterable[object]) -> None:
    for name in names:
        if not isinstance(name, Hashable):
            raise TypeError(f"Expected the name of a column, not {type(name).__name__}.")


def require_columns(data: pd.DataFrame, names: Iterable[Hashable]) -> None:
    """Require a data frame with rows, in which each of these columns stands once."""
    if not isinstance(data, pd.DataFrame):
        raise TypeError(f"The data must be a pandas DataFrame, not {type(data).__name__}.")
    repeated = set(data.columns[data.columns.duplicated()])
    for name in names:
        require_names([name])
        if name in repeated:
            raise ValueError(f"The data have more than one column named {name!r}.")
        if name not in data.columns:
            known = {loosely(str(column)): column for column in data.columns}
            close = difflib.get_close_matches(loosely(str(name)), known, n=1)
            columns = listing(map(repr, data.columns), 20)
            hint = f"Did you mean {known[close[0]]!r}?" if close else f"They have {columns}."
            raise ValueError(f"The data have no column {name!r}. {hint}")
    if len(data) == 0:
        raise ValueError("The data have no rows.")


def with_text_names(data: pd.DataFrame) -> pd.DataFrame:
    """The table with each column's name as text, which is how a formula refers to it."""
    require_columns(data, [])
    if all(isinstance(name, str) for name in data.columns):
        return data
    return data.set_axis([str(name) for name in data.columns], axis=1)


def require_at_most(count: float, most: int, noun: str, holder: str = "The data have") -> None:
    """Refuse data over a size limit."""
    if count > most:
        raise ValueError(f"{holder} {count:,.0f} {noun}; the limit is {most:,}.")


def is_text(column: pd.Series) -> bool:
    """Whether a column holds labels rather than numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype) or pa.types.is_dictionary(_arrow_type(column)):
        return True
    return types.infer_dtype(column, skipna=True) in ("string", "mixed", "mixed-integer")


def is_blank(column: pd.Series) -> Bools:
    """Cells that are missing, or text with nothing but spaces."""
    if column.dtype.kind == "f":  # nullable and Arrow floats can hold NaN besides NA
        return np.isnan(column.to_numpy(dtype=float, na_value=np.nan))
    if not (is_text(column) or pa.types.is_nested(_arrow_type(column))):
        return column.isna().to_numpy()
    try:
        codes, values = pd.factorize(_decoded(column))
    except (TypeError, NotImplementedError):
        raise ValueError(f"Column {column.name!r} must hold one value in each cell.") from None
    return np.array([*(not str(value).strip() for value in values), True])[codes]


def complete_rows(data: pd.DataFrame, names: Iterable[Hashable], missing: str | None) -> Bools:
    """Which rows have no blank in these columns. Blanks are refused unless `missing` is "drop".

    `missing` is None where the caller offers no such option.
    """
    require_choice("missing", missing, ["error", "drop"] if missing is not None else [None])
    blanks = {name: blank for name in names if (blank := is_blank(data[name])).any()}
    complete = ~np.logical_or.reduce([np.zeros(len(data), bool), *blanks.values()])
    if blanks and (missing != "drop" or not complete.any()):
        counts = "; ".join(
            f"{blank.sum():,} in {name!r} ({name_rows(data.index, blank)})"
            for name, blank in blanks.items()
        )
        advice = {
            "error": ' Fill them in, or leave those rows out with `missing="drop"`.',
            "drop": " No complete row is left.",
        }
        raise ValueError(f"Cells are missing: {counts}.{advice.get(missing or '', '')}")
    return complete


def require_values(column: pd.Series, weights: Floats | None = None) -> None:
    """Refuse a column that is blank in every row that counts."""
    if not np.any(~is_blank(column) if weights is None else weights @ ~is_blank(column)):
        raise ValueError(f"Column {column.name!r} has no values: leave it out.")


def numbers(column: pd.Series, if_text: str = "Code it as numbers, or leave it out.") -> Floats:
    """A new array of a column's finite numbers, with NaN for blanks.

    `if_text` is the advice for a column that holds no number at all.
    """
    not_numbers = ValueError(
        f"Column {column.name!r} holds {column.dtype} values: make them numbers."
    )
    if column.dtype.kind in "mMc" or types.infer_dtype(column) in ("date", "datetime", "time"):
        raise not_numbers
    if is_text(column):
        blank = is_blank(column)
        parsed = pd.to_numeric(column.astype(object), errors="coerce")
        words = parsed.isna().to_numpy() & ~blank
        found = listing(map(repr, column[words].unique().tolist()), 3)
        if words.any() and parsed.isna().all():
            raise ValueError(
                f"Column {column.name!r} should hold numbers, but holds only text: {found}. "
                + if_text
            )
        refuse_rows(
            column.index,
            words,
            f"Column {column.name!r} should hold numbers, but has {found}",
            "If that marks a missing or suppressed value, make those cells missing.",
        )
        column = parsed
    try:
        values = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
    except (TypeError, ValueError):
        raise not_numbers from None
    refuse_rows(column.index, np.isinf(values), f"Column {column.name!r} is infinite")
    return values


def counts(column: pd.Series) -> Floats:
    """As `numbers`, for whole numbers from zero up."""
    values = numbers(column)
    problem = f"Column {column.name!r} should hold counts, but is"
    refuse_rows(column.index, values < 0, f"{problem} negative")
    refuse_rows(column.index, values % 1 > 0, f"{problem} not a whole number")
    refuse_rows(column.index, values >= 2**31, f"{problem} over the limit of 2,147,483,647")
    return values


def labels(column: pd.Series) -> pd.Categorical:
    """A column as text categories: those in use, sorted unless the column has its own order.

    Labels that differ only in letter case or spacing are refused: they may or may not be one.
    """
    codes, values = pd.factorize(_decoded(column).mask(is_blank(column)), sort=True)
    if infinite := [k for k, value in enumerate(values) if value in (np.inf, -np.inf)]:
        refuse_rows(column.index, np.isin(codes, infinite), f"Column {column.name!r} is infinite")
    names = [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in values]
    spellings: dict[str, str] = {}
    for position, name in enumerate(names):
        first = spellings.setdefault(loosely(name), name)
        if first != name:
            raise ValueError(
                f"Column {column.name!r} has both {first!r} and {name!r} "
                f"({name_rows(column.index, codes == position)}), which differ only in letter "
                "case or spaces. Spell each label in one way."
            )
    merged, categories = pd.factorize(pd.Index(names, dtype=object))  # 7 and "7" are one label
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], categories)


def binary(column: pd.Series, event: Any = None) -> Floats:
    """A two-valued column as 1 for the event and 0 otherwise, with NaN for blanks.

    Booleans, 0/1 and yes/no need no `event`.
    """
    codes, values = pd.factorize(_decoded(column).mask(is_blank(column)))
    words = [_word(value) for value in values]
    found = listing(map(repr, values.tolist()))
    if event is None:
        coded = np.array([*(_YES_NO.get(word, -1.0) for word in words), np.nan])[codes]
        refuse_rows(
            column.index,
            coded < 0,
            f"Column {column.name!r} has the values {found}, and is neither 0/1 nor yes/no",
            "If it has two values, name the one that counts as 1 with `event=`.",
        )
        return coded
    if _word(event) not in words or len(set(words)) > 2:
        raise ValueError(
            f"Column {column.name!r} should have two values, one of them {event!r}, "
            f"but has {found}."
        )
    return np.array([*(float(word == _word(event)) for word in words), np.nan])[codes]


def _arrow_type(column: pd.Series) -> pa.DataType:
    return getattr(column.dtype, "pyarrow_dtype", pa.null())


def _decoded(column: pd.Series) -> pd.Series:
    """Factorising an Arrow dictionary would give its unused entries too, and never sort them."""
    if not pa.types.is_dictionary(kind := _arrow_type(column)):
        return column
    if kind.ordered:
        return pa.array(column).to_pandas().set_axis(column.index)
    return column.astype(pd.ArrowDtype(kind.value_type))


def _word(value: Any) -> str:
    return loosely(str(value)).removesuffix(".0")


def loosely(text: str) -> str:
    """Text without regard to letter case or spacing."""
    return " ".join(text.split()).casefold()
