"""The report card that users hold."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_models.providers.card import plots, wording
from bayes_models.providers.card.benchmarks import Benchmark, choose_benchmark
from bayes_models.providers.card.calibration import CalibrationCheck, check_calibration
from bayes_models.providers.card.export import export_table
from bayes_models.providers.card.fit import Fit
from bayes_models.providers.card.population import Population
from bayes_models.providers.card.sensitivity import (
    COST_RATIOS,
    Sensitivity,
    nearby_benchmarks,
    sensitivity,
)
from bayes_models.providers.specification import ProviderSpecification
from bayes_models.reporting.spreadsheets import write_csv
from inference.decisions.discoveries import Discoveries, discoveries
from inference.decisions.partitions import co_clustering
from inference.decisions.rules import Decision
from inference.diagnostics.convergence import Diagnosis
from inference.reporting.files import FilePath, write_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PREVIEW_ROWS = 10


def _brief(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


@dataclass(frozen=True, eq=False, repr=False)
class ReportCard:
    """The result of `report_card`.

    Attributes
    ----------
    table
        One row for each provider; docs/report-card.md describes the columns.
    diagnosis
        Whether the draws converged.
    edit
        How the user changed the model after `provider_model` built it, or None.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> table = pd.DataFrame({"site": list("ABC"), "deaths": [3, 9, 4], "cases": [80, 90, 70]})
    >>> model = bm.provider_model("deaths ~ 1", table, provider="site", trials="cases")
    >>> card = bm.report_card(model, inference.sample(model, random_seed=1), outcome="adverse")
    >>> card.table["decision"].tolist()
    ['acceptable', 'acceptable', 'acceptable']
    """

    table: pd.DataFrame
    decision: Decision
    diagnosis: Diagnosis
    fit: Fit
    population: Population
    benchmark: Benchmark
    default_rule: bool
    prob: float
    specification: ProviderSpecification
    edit: str | None

    @property
    def flagged(self) -> pd.Index:
        """The flagged providers, most probably worse first."""
        return self._with_decision("flagged")

    @property
    def undecided(self) -> pd.Index:
        """The providers whose decision could change with more draws."""
        return self._with_decision("undecided")

    @property
    def withheld(self) -> pd.Index:
        """The providers that the rule would flag, but perhaps only for a few extreme cases."""
        return self._with_decision("withheld")

    @property
    def false_discovery_rate(self) -> float:
        """The expected share of flagged providers that are not worse; 0 if none is flagged."""
        return self.decision.false_discovery_rate

    @property
    def by_concern(self) -> pd.DataFrame:
        """The table with flagged providers first, then undecided ones, each by P(worse)."""
        table = self.table
        undecided = table["decision"].isin(["undecided", "withheld"])
        keys = [table["rank"], table["prob_worse"], undecided, table["flagged"]]
        return table.iloc[np.lexsort(-np.array(keys, dtype=float))]

    @cached_property
    def calibration(self) -> CalibrationCheck:
        """Observed against predicted outcomes, in groups of rising risk."""
        return check_calibration(self.fit)

    def discoveries(self, rate: float = 0.05) -> Discoveries:
        """The largest list of worse providers at this posterior false discovery rate."""
        nameable = ~self.table["decision"].isin(["withheld", "not assessed"])
        return discoveries(self.table["prob_worse"][nameable], rate)

    def co_clustering(self) -> pd.DataFrame:
        """The posterior probability that each pair of providers shares a cluster."""
        return co_clustering(self.fit.require_clusters())

    def sensitivity(
        self,
        *,
        target_rates: Sequence[float] = (),
        thresholds: Sequence[float] = (),
        cost_ratios: Sequence[float] = COST_RATIOS,
    ) -> Sensitivity:
        """Who would be flagged under each loss, cost ratio and benchmark.

        Without `target_rates` or `thresholds`, the benchmarks are the card's and two near it.
        """
        arguments = (self.fit, self.population, self.benchmark.margin)
        benchmarks = [
            *(choose_benchmark(*arguments, target_rate=rate) for rate in target_rates),
            *(choose_benchmark(*arguments, threshold=value) for value in thresholds),
        ]
        return self._sensitivity(
            benchmarks or nearby_benchmarks(self.fit, self.benchmark), cost_ratios
        )

    def plot_caterpillar(self, ax: "Axes | None" = None) -> "Axes":
        """Plot each provider's directly standardised rate and its interval, in order."""
        return plots.caterpillar(self, ax)

    def plot_funnel(self, ax: "Axes | None" = None) -> "Axes":
        """Plot risk-adjusted outcomes against volume, with the limits of chance variation."""
        return plots.funnel(self, ax)

    def plot_co_clustering(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the probability that two providers share a cluster."""
        return plots.co_clustering_map(self, ax)

    def plot_sensitivity(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the number flagged against the cost ratio, for each loss."""
        ratios = self._sensitivity([self.benchmark], COST_RATIOS).break_even
        return plots.flags_by_cost_ratio(self, ratios.droplevel("benchmark"), ax)

    def plot_calibration(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the calibration check."""
        return plots.calibration(self, ax)

    def to_html(self, path: FilePath, *, title: str | None = None) -> None:
        """Write the card as one self-contained page, which holds no patient rows."""
        from bayes_models.providers.card.page import card_page

        write_whole(path, card_page(self, title))

    def to_csv(self, path: FilePath) -> None:
        """Write the table, with a row also for each provider that missing values removed."""
        write_csv(export_table(self), path)

    def _with_decision(self, decision: str) -> pd.Index:
        table = self.by_concern
        return table.index[table["decision"] == decision]

    def _sensitivity(self, benchmarks: list[Benchmark], ratios: Sequence[float]) -> Sensitivity:
        named = {wording.benchmark_name(self, benchmark): benchmark for benchmark in benchmarks}
        linex_check = self.specification.require_finite_linex
        return sensitivity(self.fit, named, self.decision.loss, ratios, linex_check)

    def _preview(self) -> tuple[str, pd.DataFrame]:
        cut = len(self.table) > _PREVIEW_ROWS
        caption = f"The first {_PREVIEW_ROWS} by concern; .table has them all" if cut else ""
        columns = ["cases", "observed", "expected", "direct_rate", "prob_worse", "decision"]
        return caption, self.by_concern[columns].head(_PREVIEW_ROWS).dropna(axis=1, how="all")

    def __repr__(self) -> str:
        caption, table = self._preview()
        lines = [textwrap.fill(text, 100) for text in wording.answer(self).paragraphs]
        lines += [f"{caption}:"] if caption else []
        return "\n".join([*lines, table.to_string(float_format=_brief)])

    def _repr_html_(self) -> str:
        from inference.reporting.pages import notebook_html

        return notebook_html(wording.answer(self), dict([self._preview()]), float_format=_brief)
