"""Turn text into numbers, written with a decimal point or a decimal comma."""

import re

import pandas as pd

from bayes_models.files.labels import first_cell

OTHER_MARK = {".": ",", ",": "."}
MARK_NAMES = {".": "point", ",": "comma"}


def is_number(texts: pd.Series, mark: str) -> pd.Series:
    """Which texts are numbers when `mark` is the decimal mark."""
    decimal, grouping = re.escape(mark), f"[{OTHER_MARK[mark]} '’]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{grouping}[0-9]{{3}})+)"
    digits = f"(?:{whole}(?:{decimal}[0-9]*)?|{decimal}[0-9]+)"
    return texts.str.fullmatch(f"[-+−]?(?:{digits}(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))")


def to_numbers(
    texts: pd.Series,
    fits: dict[str, pd.Series],
    place: str,
    decimal: str | None,
    separator: str | None,
    notes: list[str],
) -> pd.Series:
    """Read a column's texts, indexed by line; `fits` is `is_number` under each mark."""
    mark = decimal or _decimal_mark(texts, fits, place, separator, notes)
    if not fits[mark].all():
        raise ValueError(
            f"{place} has {first_cell(texts[~fits[mark]])}, which is not a number under "
            f"--decimal {MARK_NAMES[mark]}."
        )
    for written, plain in {OTHER_MARK[mark]: "", " ": "", "'": "", "’": "", "−": "-"}.items():
        texts = texts.str.replace(written, plain)
    return texts.str.replace(mark, ".").astype("float64[pyarrow]").astype(float)


def _decimal_mark(
    texts: pd.Series,
    fits: dict[str, pd.Series],
    place: str,
    separator: str | None,
    notes: list[str],
) -> str:
    """The mark under which the whole column reads, if the other one would not mean otherwise."""
    possible = [mark for mark in fits if fits[mark].all()]
    if not possible:
        raise ValueError(
            f"{place} mixes decimal points, as in {first_cell(texts[~fits[',']])}, with decimal "
            f"commas, as in {first_cell(texts[~fits['.']])}. Write them one way."
        )
    marked = texts.str.contains("[.,]")
    if len(possible) == 1 or not marked.any():
        return possible[0]
    # Between commas, with three decimals throughout, 1.234 is how programs write CSV.
    if separator == "," and texts.str.contains(".", regex=False).eq(texts != "0").all():
        notes.append(
            f"{place}: took the point in {first_cell(texts[marked])} as a decimal point. If it "
            "separates thousands, add --decimal comma."
        )
        return "."
    raise ValueError(
        f"{place} has {first_cell(texts[marked])}, where the mark could separate thousands or "
        "decimals. Name the file's decimal mark: --decimal point or --decimal comma."
    )
