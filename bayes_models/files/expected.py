"""Expected events, which published tables give as counts, percentages or proportions."""

import pandas as pd
from pandas.api.types import is_numeric_dtype

from bayes_models import tables
from inference.arrays import Floats

# A reference population's rates are seldom off by this factor over all providers together.
SUSPICIOUS_RATIO = 2


def expected_from_percent(percent: pd.Series, trials: pd.Series) -> Floats:
    rates = tables.numbers(percent) / 100
    problem = f"Column {percent.name!r} is not a percentage"
    tables.refuse_rows(percent.index, (rates < 0) | (rates > 1), problem)
    return rates * tables.numbers(trials)


def scale_warning(observed: pd.Series, expected: pd.Series) -> list[str]:
    """A note if the expected events are so far from the observed that the unit may be wrong."""
    if not (is_numeric_dtype(observed) and is_numeric_dtype(expected)):
        return []
    known = observed.notna() & expected.notna()
    totals = observed[known].sum(), expected[known].sum()
    if max(totals) <= SUSPICIOUS_RATIO * min(totals):
        return []
    return [
        f"There are {totals[0]:,.0f} events against {totals[1]:,.1f} expected from "
        f"{expected.name!r}. Check its unit: --expected takes counts, and --expected-percent "
        "takes 2.5 for 2.5%."
    ]
