"""The card as an HTML page."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_models.providers.card import plots, wording
from bayes_models.providers.card.rates import uses_given_expected
from bayes_models.providers.card.sensitivity import Sensitivity
from inference.figures import text_width
from inference.reporting.pages import Column, embedded_plot, render

if TYPE_CHECKING:
    from bayes_models.providers.card.result import ReportCard

_MOST_PRINTED_ROWS = 250
_PRINTED_ROWS_OF_A_LONG_TABLE = 100
_TONES = {"flagged": "bad", "undecided": "unsure", "withheld": "unsure"}
_MODELS = {
    "binomial": "Logistic regression",
    "poisson": "Poisson regression",
    "gaussian": "Linear regression",
}


def card_page(card: "ReportCard", title: str | None) -> str:
    fit, table = card.fit, card.by_concern
    sensitivity = card.sensitivity()
    own_benchmark = wording.benchmark_name(card, card.benchmark)
    printed = len(table)
    if printed > _MOST_PRINTED_ROWS:
        printed = max(_PRINTED_ROWS_OF_A_LONG_TABLE, int(table["decision"].isin(_TONES).sum()))
    return render(
        "bayes_models.providers.card",
        "card.html",
        title=title or f"Provider report card: {fit.data.outcome_name}",
        card=card,
        data=fit.data,
        wording=wording,
        measure=wording.measure(fit),
        interval=f"{100 * card.prob:g}%",
        tiles=_tiles(card),
        columns=_columns(card, table),
        tones=[_TONES.get(decision, "") for decision in table["decision"]],
        printed=printed,
        given_expected=uses_given_expected(fit),
        figures=_figures(card, sensitivity, own_benchmark),
        most_co_clustered=plots.MOST_CO_CLUSTERED,
        cluster_sizes=[str(size) for size in table["cluster"].value_counts().sort_index()],
        sensitivity=sensitivity,
        sensitivity_rows=_sensitivity_rows(sensitivity),
        own_benchmark=own_benchmark,
        regression=_MODELS[fit.data.family],
        coefficients=_coefficients(card),
    )


def _tiles(card: "ReportCard") -> dict[str, str]:
    fit = card.fit
    tiles = {"providers": f"{len(card.table):,}"}
    if fit.counts_patients:
        tiles["cases"] = f"{fit.data.size.sum():,.0f}"
    else:
        tiles["events"] = f"{fit.data.outcome.sum():,.0f}"
    tiles[f"overall {wording.measure(fit)}"] = wording.rate_format(fit)(fit.overall_rate)
    tiles["flagged"] = f"{len(card.flagged):,}"
    tiles["undecided"] = f"{len(card.undecided):,}"
    return tiles


def _columns(card: "ReportCard", table: pd.DataFrame) -> list[Column]:
    fit = card.fit
    rate, measure = wording.rate_format(fit), wording.measure(fit)

    def column(heading: str, name: str, write: Callable[[float], str]) -> Column:
        return Column.of(heading, table, name, write)

    whole = "{:,.0f}".format
    marks = [f"† {wording.few_cases_note(fit)}" if few else "" for few in table["few_cases"]]
    columns = [
        Column("Provider", table.index.tolist(), details=marks),
        Column("Decision", table["decision"].tolist()),
        column("Chance worse", "prob_worse", wording.chance),
        column("Chance better", "prob_better", wording.chance),
    ]
    if fit.counts_patients:
        columns.append(column("Cases", "cases", whole))
    elif fit.data.columns.exposure:
        columns.append(column("Exposure", "cases", "{:,.7g}".format))
    if fit.data.family == "gaussian":
        columns += [
            column("Observed", "observed", rate),
            column("Expected", "expected", rate),
            column("O − E", "observed_minus_expected", rate),
            column("Standardised mean", "direct_rate", rate),
        ]
    else:
        columns += [
            column("Observed", "observed", whole),
            column("Expected", "expected", "{:,.1f}".format),
            column("O/E", "observed_over_expected", "{:.2f}".format),
            column(f"Direct {measure}", "direct_rate", rate),
            column(f"Indirect {measure}", "indirect_rate", rate),
        ]
    columns.append(column("Rank", "rank", whole))
    if fit.clusters is not None:
        columns.append(column("Cluster", "cluster", whole))
    if table["dropped_rows"].any():
        columns.append(column("Rows left out", "dropped_rows", whole))
    return columns


def _figures(card: "ReportCard", sensitivity: Sensitivity, own_benchmark: str) -> dict[str, str]:
    providers = card.table.index
    tall = (plots.WIDTH, plots.height(len(providers)))
    left = 0.75
    if len(providers) <= plots.MOST_NAMED:
        left = max(left, text_width(providers, plots.NAME_WIDTH, plots.NAME_SIZE) + 0.15)
    ratios = sensitivity.break_even.xs(own_benchmark)
    figures = {
        "caterpillar": embedded_plot(card.plot_caterpillar, tall, left),
        "funnel": embedded_plot(card.plot_funnel, (plots.WIDTH, 4.0)),
        "sensitivity": embedded_plot(
            partial(plots.flags_by_cost_ratio, card, ratios), (plots.WIDTH, 3.2)
        ),
        "calibration": embedded_plot(card.plot_calibration, (plots.WIDTH, 3.0)),
    }
    if card.fit.clusters is not None:
        figures["clusters"] = embedded_plot(card.plot_co_clustering, tall, left, right=0.85)
    return figures


def _sensitivity_rows(sensitivity: Sensitivity) -> dict[str, list[tuple[str, list]]]:
    """By benchmark: each loss, with a count and its false discovery rate for each ratio.

    Names are left out, since these lists are not findings.
    """
    rows: dict[str, list[tuple[str, list]]] = {}
    rates = sensitivity.false_discovery_rates.to_numpy()
    for ((benchmark, loss), counts), row in zip(sensitivity.counts.iterrows(), rates, strict=True):
        cells = [
            (f"{count:,}", f"{wording.chance(rate)} wrong" if count else "")
            for count, rate in zip(counts, row, strict=True)
        ]
        rows.setdefault(benchmark, []).append((loss, cells))
    return rows


def _coefficients(card: "ReportCard") -> list[tuple[str, str, str]]:
    coef = card.fit.coef
    lower, upper = np.quantile(coef, [(1 - card.prob) / 2, (1 + card.prob) / 2], axis=0)
    return [
        (term, f"{mean:.3g}", f"{low:.3g} to {high:.3g}")
        for term, mean, low, high in zip(
            card.fit.data.terms, coef.mean(axis=0), lower, upper, strict=True
        )
    ]
