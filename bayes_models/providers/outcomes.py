"""Read a provider model's outcome, and the trials, exposure and offset that go with it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from bayes_models import tables
from bayes_models.providers.data import Columns, Family, ProviderData
from inference.arrays import Floats


def read_outcome(
    values: pd.Series, columns: Columns, family: Family | None, event: Any
) -> tuple[Family, Floats]:
    """Settle the family, and read the outcome as that family needs it."""
    tables.refuse_rows(values.index, values.isna(), f"The outcome {values.name!r} is not a number")
    if columns.exposure and (columns.trials or columns.expected):
        raise ValueError("`exposure=` cannot be combined with `trials=` or `expected=`.")
    if columns.trials or columns.expected or columns.exposure:
        implied: Family = "binomial" if columns.trials else "poisson"
        if family not in (None, implied):
            given = next(n for n in ("trials", "expected", "exposure") if getattr(columns, n))
            raise ValueError(f'`{given}=` makes the outcome {implied}, not `family="{family}"`.')
        family = implied
    elif family is None:
        family = "binomial" if event is not None else _family_of(values)

    if event is not None and family == "gaussian":
        raise ValueError("`event=` is for a two-valued outcome, not a continuous one.")
    if family == "gaussian":
        return family, tables.numbers(values)
    if event is not None or (family == "binomial" and not columns.trials):
        return family, tables.binary(values, event)
    return family, tables.counts(values)


def _family_of(values: pd.Series) -> Family:
    if tables.is_text(values):
        distinct = pd.Series(values.unique(), dtype=object)
        if pd.to_numeric(distinct, errors="coerce").notna().mean() <= 0.5:
            return "binomial"
    numbers = tables.numbers(values)
    other = (numbers != 0) & (numbers != 1)
    if not other.any():
        return "binomial"
    if (numbers % 1 != 0).any() and other.mean() > 0.5:
        return "gaussian"
    raise ValueError(
        f"The outcome {values.name!r} is not 0 or 1 in {tables.name_rows(values.index, other)} "
        f"({tables.listing(f'{x:g}' for x in pd.unique(numbers[other]))}). Correct those cells, or "
        "say what it is: `trials=` for events out of cases, `expected=`, `exposure=` or "
        '`family="poisson"` for counts, `family="gaussian"` for a measurement, or `event=` for '
        "the one of two codes that marks the event."
    )


def read_exposure(table: pd.DataFrame, columns: Columns, family: Family) -> tuple[Floats, Floats]:
    """Each row's size and offset, as `ProviderData` defines them."""
    size, offset = np.ones(len(table)), np.zeros(len(table))
    if columns.offset:
        offset = tables.numbers(table[columns.offset])
    if columns.trials:
        size = tables.counts(table[columns.trials])
    if name := columns.expected or columns.exposure:
        amount, has_cases = tables.numbers(table[name]), size > 0
        tables.refuse_rows(
            table.index, (amount <= 0) & has_cases, f"Column {name!r} is not positive"
        )
        if family == "poisson":
            return amount, offset
        tables.refuse_rows(
            table.index,
            (amount >= size) & has_cases,
            f"The expected events ({name!r}) are not fewer than the cases ({columns.trials!r})",
        )
        offset[has_cases] += logit(amount[has_cases] / size[has_cases])
    return size, offset


def require_noise(data: ProviderData) -> None:
    """Refuse a continuous outcome that is fitted exactly: the posterior of noise_sd is improper."""
    outcome = data.outcome - data.offset
    both = pd.DataFrame(np.column_stack([outcome - outcome.mean(), data.covariates]))
    within = (both - both.groupby(data.provider_index).transform("mean")).to_numpy()
    within = within / both.std().to_numpy()
    slopes, _, rank, _ = np.linalg.lstsq(within[:, 1:], within[:, 0])
    spare_rows = len(outcome) - len(data.providers) - rank
    if spare_rows > 0 and np.std(within[:, 0] - within[:, 1:] @ slopes) < 1e-10:
        raise ValueError(
            f"Providers and covariates determine the outcome {data.outcome_name!r} exactly, so "
            "there is no noise to estimate. Is it repeated on each row, or among the predictors?"
        )
