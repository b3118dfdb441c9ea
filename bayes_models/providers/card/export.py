"""The card's table as it goes into a CSV file, where nothing else can qualify it."""

from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from bayes_models.providers.card.result import ReportCard


def export_table(card: "ReportCard") -> pd.DataFrame:
    """Add the providers that were not assessed, the false discovery rate and convergence."""
    data = card.fit.data
    absent = list(data.dropped_providers)
    whole_numbers = dict.fromkeys(card.table.select_dtypes("integer"), "Int64")
    table = card.table.astype(whole_numbers).reindex([*card.table.index, *absent])
    table.loc[absent, "decision"] = "not assessed"
    table.loc[absent, "flagged"] = False
    table.loc[absent, "dropped_rows"] = data.dropped_rows.loc[absent]
    return table.assign(
        list_false_discovery_rate=card.false_discovery_rate, converged=card.diagnosis.converged
    )
