"""Catch rows of totals, which would otherwise be graded as one more provider."""

import shlex

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from bayes_models.files.labels import first_cell

TOTAL = (
    r"(?i)(grand |sub-? ?)?(totals?|totale|totaal|sum|summe|gesamt|overall|statewide)"
    r"( of .*| \(.*)?:?|all (hospitals|providers|sites)|.+ total"
)
# One of two or three providers can equal the rest by chance.
FEWEST_PROVIDERS = 4


def refuse_totals(table: pd.DataFrame, provider: str, counts: list[str]) -> None:
    """Refuse a provider that is named as a total, or whose `counts` all equal the others' sum."""
    identifiers = table[provider].dropna().drop_duplicates()
    named = identifiers[identifiers.str.fullmatch(TOTAL)]
    if not named.empty:
        raise _refusal(provider, named, "is named as a total")
    counts = [name for name in dict.fromkeys(counts) if is_numeric_dtype(table[name])]
    if len(counts) < 2 or len(identifiers) < FEWEST_PROVIDERS:
        return
    sums = table.groupby(provider)[counts].sum()
    # Expected counts are published rounded.
    halves = np.isclose(2 * sums, sums.sum(), rtol=1e-3).all(axis=1) & (sums > 0).all(axis=1)
    if halves.any():
        summed = identifiers[identifiers == halves.idxmax()]
        raise _refusal(provider, summed, "has the sum of the other providers' counts")


def _refusal(provider: str, identifiers: pd.Series, reason: str) -> ValueError:
    condition = shlex.quote(f"{provider}!={identifiers.iloc[0]}")
    return ValueError(
        f"Provider {first_cell(identifiers)} {reason}. Leave it out with --where {condition}."
    )
