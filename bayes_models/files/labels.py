"""Clean identifiers and category labels, and catch one label spelled two ways."""

import datetime
import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from bayes_models import tables

# Spellings of these never stand for different things.
YES_OR_NO = frozenset(("yes", "no", "y", "n", "true", "false"))
_INVISIBLE = "[\u200b\u200e\u200f\u2060\ufeff]"


def as_text(value: object) -> str:
    """A stored cell as a spreadsheet shows it: 2019, not 2019.0."""
    if pd.isna(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def tidy(text: str) -> str:
    """Text without the differences that a reader cannot see."""
    return " ".join(re.sub(_INVISIBLE, "", unicodedata.normalize("NFC", text)).split())


def tidy_all(texts: pd.Series) -> pd.Series:
    """`tidy` for many texts, most of which, like numbers, need no call."""
    untidy = texts.str.contains("[^!-~]")
    return texts.mask(untidy, texts[untidy].map(tidy)) if untidy.any() else texts


def spelling_key(label: str) -> str:
    """Equal for labels that differ in case, spaces, a full stop, leading zeros or a final .0."""
    key = unicodedata.normalize("NFKC", tidy(label)).casefold().replace(" ", "").rstrip(".")
    whole = re.fullmatch(r"0*(\d+?)(\.0+)?", key)
    return whole[1] if whole else key or label


def unify_spellings(labels: pd.Series, rows: pd.Series, place: str, merge: bool) -> pd.Series:
    """Give each label its most used spelling, or refuse to assume that two are the same.

    Parameters
    ----------
    labels
        The distinct cells of a column, indexed by the first line that holds each.
    rows
        How many rows hold each.
    place
        Names the column in a message.
    """
    counts = rows.groupby(labels.to_numpy(), sort=True).sum()
    usual: dict[str, str] = {}
    replacements = {}
    for label in counts.sort_values(ascending=False, kind="stable").index:
        key = spelling_key(label)
        replacements[label] = other = usual.setdefault(key, label)
        if other != label and not merge and key not in YES_OR_NO:
            first, second = (first_cell(labels[labels == text]) for text in (other, label))
            raise ValueError(
                f"{place} has {first} and {second}. If they are the same, add "
                "--merge-spellings; if not, make them plainly different."
            )
    return labels.map(replacements)


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def first_cell(texts: pd.Series) -> str:
    """The first of some texts with its line, for a message."""
    return f"{quoted(texts.iloc[0])} on {texts.index.name} {texts.index[0]}"


def listing(texts: Iterable[str], limit: int = 15) -> str:
    return tables.listing(map(quoted, texts), limit)
