"""Decide whether a column holds numbers or labels, and convert it."""

from decimal import Decimal

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from bayes_models.files.labels import as_text, first_cell, tidy_all, unify_spellings
from bayes_models.files.numbers import is_number, to_numbers
from bayes_models.files.request import MISSING_WORDS, Request
from inference.arrays import Ints

# 2.5%, $40, 70 kg, and dates. A few such texts can be labels, as stages 1a and 2b are.
WITH_UNIT = r"[$€£]? ?[-+]?[0-9][0-9.,]* ?[^-0-9]{0,10}"
DATE = r"[0-9]{1,4}[-./][0-9]{1,2}[-./][0-9]{1,4}([ T].*)?"
MOST_SUCH_LABELS = 12


def distinct_cells(cells: pd.Series) -> tuple[Ints, pd.DataFrame]:
    """Each row's place among the distinct cells, so that each is interpreted only once.

    The cells are indexed by the first line that holds them. They have a `text`, a count of
    `rows`, and a `number` where the file stores one, which no decimal mark affects.
    """
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    first_rows = np.empty(len(distinct), dtype=int)
    first_rows[codes[::-1]] = np.arange(len(codes))[::-1]
    table = pd.DataFrame({"rows": np.bincount(codes)}, index=cells.index[first_rows])
    if distinct.dtype == "str":
        texts, numbers = distinct.fillna(""), np.full(len(distinct), np.nan)
    else:
        values = distinct.tolist()
        texts = pd.Index([as_text(value) for value in values], dtype="str")
        numbers = np.array([float(value) if _is_stored(value) else np.nan for value in values])
    return codes, table.assign(text=tidy_all(pd.Series(texts, table.index)), number=numbers)


def interpret(
    name: str, cells: pd.Series, request: Request, separator: str | None, notes: list[str]
) -> pd.Series:
    """Numbers or clean text, with NaN for missing cells."""
    is_identifier = name == request.identifier
    if not is_identifier and is_numeric_dtype(cells) and not request.missing_values:
        return cells if is_bool_dtype(cells) else _narrow(cells.astype(float))
    codes, distinct = distinct_cells(cells)
    missing = [word.strip().lower() for word in (*MISSING_WORDS, *request.missing_values)]
    present = distinct[~distinct["text"].str.lower().isin(missing)]
    place = f"Column {name!r}"
    written = present["text"][present["number"].isna()]
    fits = {mark: is_number(written, mark) for mark in ".,"}
    words = written[~(fits["."] | fits[","])]
    if words.empty and not is_identifier:
        read = to_numbers(written, fits, place, request.decimal, separator, notes)
        values = present["number"].fillna(read)
        values = _narrow(values.mask(values.isin(pd.to_numeric(missing, errors="coerce"))))
    else:
        if is_identifier:
            _check_identifiers(name, written)
        elif name not in request.categories:
            _check_labels(name, words, present)
        values = unify_spellings(present["text"], present["rows"], place, request.merge_spellings)
    return pd.Series(values.reindex(distinct.index).array.take(codes), cells.index)


def _check_identifiers(name: str, texts: pd.Series) -> None:
    rounded = texts[texts.str.fullmatch(r"[0-9][.,][0-9]{1,5}E\+[0-9]{2}")]
    if not rounded.empty:
        raise ValueError(
            f"Column {name!r} has {first_cell(rounded)}: a spreadsheet has rounded this "
            "identifier, which can merge providers. Export the column again as text."
        )


def _check_labels(name: str, words: pd.Series, present: pd.DataFrame) -> None:
    """Refuse to fit a column of numbers as categories because of what else it holds."""
    as_categories = f"C({name})" if name.isidentifier() else f"C(`{name}`)"
    if len(words) < len(present):
        word, line = words.iloc[0], words.index[0]
        rows = present["rows"][present["text"] == word].sum()
        raise ValueError(
            f"Column {name!r} mixes numbers with text: {first_cell(words)}"
            f"{f' and {rows - 1:,} more rows' if rows > 1 else ''}. Correct it; or if it marks a "
            f"missing value, add --missing-value {word[:60]!r}; if the row is not data, "
            f"--skip-lines {line}; if the column holds categories, write {as_categories}."
        )
    many = len(words) > MOST_SUCH_LABELS
    if words.str.fullmatch(WITH_UNIT).all() and (many or words.str.contains("[%$€£]").all()):
        raise ValueError(
            f"Column {name!r} has numbers with a unit, such as {first_cell(words)}. Remove the "
            f"unit or, if they are categories, write {as_categories} in the formula."
        )
    if many and words.str.fullmatch(DATE).all():
        raise ValueError(
            f"Column {name!r} has dates, such as {first_cell(words)}. Give a number, such as the "
            f"year, or write {as_categories} in the formula for an effect of each date."
        )


def _narrow(numbers: pd.Series) -> pd.Series:
    """Whole numbers as integers, so that a category is named 2 and not 2.0."""
    whole = (numbers == numbers.round()) & (numbers.abs() < 2**53)
    return numbers.astype("int64") if whole.all() else numbers


def _is_stored(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)
