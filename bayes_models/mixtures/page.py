"""A mixture's clusters in plain words, for a page and a notebook."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_models.mixtures import plots
from bayes_models.priors import Fixed
from bayes_models.reporting.profiles import (
    MOST_COLUMNS,
    MOST_GROUPS,
    Profiles,
    family_facts,
    largest,
)
from inference.figures import safe_label
from inference.reporting.pages import Column, embedded_figure, notebook_html, render
from inference.reporting.wording import SURE, Answer, chance, counted, listed, quoted, share

if TYPE_CHECKING:
    from bayes_models.mixtures.clusters import Clusters

_MOST_ROWS, _PRINTED_ROWS, _MOST_TOLD, _MOST_PANELS, _MOST_PAIRED = 1000, 20, 6, 12, 4
_MODELS = {
    "fixed": "A mixture of {} components",
    "sparse": "A mixture that uses as many components as the data need, up to {}",
    "dirichlet": "A Dirichlet process mixture, which uses as many components as the data need",
}


def clusters_page(found: "Clusters", title: str | None) -> str:
    groups, data = _groups(found), found._specification.data
    shown = largest(groups, MOST_GROUPS)
    profiles = _profiles(found, shown)
    doubtful = np.argsort(-found.uncertainty.to_numpy(), kind="stable")
    doubtful = doubtful[data.rows.counts[doubtful] > 0][:_MOST_ROWS]
    return render(
        "bayes_models.mixtures",
        "clusters.html",
        title=title or "Clusters",
        answer=_answer(found, groups, profiles),
        tiles={
            "rows": f"{groups['rows'].sum():,.0f}",
            "columns": f"{len(data.rows.joint.columns):,}",
            "clusters": f"{len(groups):,}",
            f"of rows at least {SURE:.0%} sure": share(_sure_share(found)),
        },
        omitted=len(groups) - len(shown),
        groups=[
            Column("Cluster", [str(name) for name in shown.index]),
            Column.of("Rows", shown, "rows", "{:,.0f}".format),
            Column.of("Share of the population", shown, "weight", share),
            Column.of("Average certainty", shown, "certainty", chance),
            Column("What sets it apart", [profiles.traits(code) for code in range(len(shown))]),
        ],
        profiles=profiles.tables(),
        more_columns=len(profiles.ranked) > MOST_COLUMNS,
        figures=_figures(found, shown, profiles),
        rows=_row_columns(found, doubtful),
        tones=["unsure" * bool(doubt > 1 - SURE) for doubt in found.uncertainty.iloc[doubtful]],
        more_rows=np.count_nonzero(data.rows.counts) > len(doubtful),
        printed=_PRINTED_ROWS,
        interval=f"{100 * found._prob:g}%",
        model=_facts(found),
    )


def clusters_preview(found: "Clusters") -> str:
    groups = _groups(found)
    answer = _answer(found, groups, _profiles(found, largest(groups, MOST_GROUPS)))
    if choice := found._specification.data.choice:
        answer.findings.append(choice)
    return notebook_html(answer, {"": found.components}, float_format="%.3f", max_rows=40)


def _groups(found: "Clusters") -> pd.DataFrame:
    """The clusters that hold a row. A summary partition may have some that match no component."""
    counts = found._fit.rows.counts
    sums = pd.DataFrame({"rows": counts, "right": counts * (1 - found.uncertainty.to_numpy())})
    sums = sums.groupby(found.labels.to_numpy(), sort=False).sum().query("rows > 0")
    known = found.components.index
    sums = sums.loc[[*known[known.isin(sums.index)], *sums.index[~sums.index.isin(known)]]]
    weights = found.components.reindex(sums.index)
    return sums.assign(
        certainty=sums["right"] / sums["rows"],
        weight=weights["weight"],
        weight_lower=weights["lower"],
        weight_upper=weights["upper"],
    )


def _called(name: Hashable) -> str:
    return f"Cluster {quoted(name) if isinstance(name, str) else name}"


def _profiles(found: "Clusters", shown: pd.DataFrame) -> Profiles:
    rows, codes = found._fit.rows, shown.index.get_indexer(found.labels)
    return Profiles(rows.joint, [*map(_called, shown.index)], codes, rows.counts)


def _sure_share(found: "Clusters") -> float:
    counts = found._fit.rows.counts
    return float(counts[found.uncertainty.to_numpy() <= 1 - SURE].sum() / counts.sum())


def _answer(found: "Clusters", groups: pd.DataFrame, profiles: Profiles) -> Answer:
    specification, total = found._specification, groups["rows"].sum()
    mixing, data = specification.mixing, specification.data
    verb = "were divided into" if mixing.kind == "fixed" else "fall into"
    headline = f"The {counted(total, 'row')} {verb} {len(groups):,} clusters."
    findings = []
    if len(groups) == 1:
        headline = f"All {counted(total, 'row')} were put in one cluster."
    else:
        told = largest(groups, _MOST_TOLD)["rows"]
        for name, rows in told.items():
            traits = profiles.traits(list(profiles.groups).index(_called(name)))
            findings.append(f"{_called(name)}, {counted(rows, 'row')}: {traits}.")
        if len(groups) > len(told):
            findings.append(
                f"Smaller clusters hold the other {counted(total - told.sum(), 'row')}."
            )
        wrong = total - groups["right"].sum()
        expected = f"about {wrong:,.0f}" if wrong >= 1 else "less than one"
        findings.append(
            f"For {share(_sure_share(found))} of the rows, the cluster is at least {SURE:.0%} "
            f"sure. If the model is right, {expected} can be expected to be in the wrong one."
        )
    if labelled := data.rows.counts[data.rows.known >= 0].sum() if len(data.rows.known) else 0:
        findings.append(f"The cluster of {counted(labelled, 'row')} was given, and counts as sure.")
    findings.append(_how_many(found, len(groups)))
    notes = [note for note in found.notes if note != data.choice]
    return Answer(found._run.cautions(notes), headline, findings)


def _how_many(found: "Clusters", shown: int) -> str:
    mixing = found._specification.mixing
    if mixing.kind == "fixed":
        empty = f" No row was given to {mixing.bound - shown} of them." * (shown < mixing.bound)
        return f"The number of clusters, {mixing.bound}, was set beforehand, not found.{empty}"
    likely = found.n_clusters.nlargest(3)
    others = [f"{count} ({chance(p)})" for count, p in likely.iloc[1:].items() if p >= 0.05]
    text = (
        f"The number of clusters was learned from the data. It is most probably {likely.index[0]} "
        f"({chance(likely.iloc[0])})" + (f", and may be {' or '.join(others)}." if others else ".")
    )
    if likely.index[0] > shown:
        text += " That counts small clusters to which no row clearly belongs."
    return text


def _figures(found: "Clusters", shown: pd.DataFrame, profiles: Profiles) -> dict[str, str]:
    names = {place: name for place, name in found._fit.names.items() if name in shown.index}
    fit = found._fit._replace(names=names)
    figures: dict[str, Callable[[], object]] = {}
    numbers = profiles.columns("number", most=_MOST_PAIRED)
    paired = numbers if len(numbers) > 1 else profiles.columns("number", "angle", most=_MOST_PAIRED)
    if len(paired) > 1:
        figures["pairs"] = partial(plots.pairs, fit, found.labels, paired)
    elif paired:
        figures["density"] = partial(plots.density, fit, paired[0], 0.95, None)
    if panels := profiles.columns("number", "level", most=_MOST_PANELS):
        figures["profiles"] = partial(_plot_profiles, fit, panels)
    if found._specification.mixing.kind != "fixed":
        figures["count"] = found.plot_n_clusters
    return {name: embedded_figure(plot) for name, plot in figures.items()}


def _plot_profiles(fit: plots.Fit, columns: list[Hashable]) -> None:
    """Without the shares: they come from fewer draws than the table's, and may round apart."""
    names = [safe_label(name, 16) for name in fit.names.values()]
    plots.profiles(fit, columns)[0, 0].set_yticks(range(len(names)), names)


def _row_columns(found: "Clusters", rows: np.ndarray) -> list[Column]:
    table, chances = found.table.iloc[rows], found.probabilities.iloc[rows]
    own = chances.columns.get_indexer(table["cluster"])
    others = np.where(np.arange(chances.shape[1]) == own[:, np.newaxis], 0, chances)
    seconds = [
        f"{chances.columns[place]} ({chance(best)})" if best >= 0.001 else "–"
        for place, best in zip(others.argmax(axis=1), others.max(axis=1), strict=True)
    ]
    data = found._specification.data
    table = table.assign(certainty=1 - table["uncertainty"], count=data.rows.counts[rows])
    columns = [
        Column(str(table.index.name or "Row"), [str(label) for label in table.index]),
        Column("Cluster", [str(name) for name in table["cluster"]]),
        Column.of("Certainty", table, "certainty", chance),
        Column("Likeliest alternative", seconds),
    ]
    if data.weight_column is not None:
        columns.append(Column.of("Counts as", table, "count", "{:,.0f}".format))
    if "outlier_score" in table:
        columns.append(Column.of("Outlier score, 0 to 1", table, "outlier_score", "{:.2f}".format))
    return columns


def _facts(found: "Clusters") -> dict[str, str]:
    data, mixing = found._specification.data, found._specification.mixing
    rows = counted(len(data.table), "row")
    if data.weight_column is not None:
        rows += f", each counted as often as {quoted(data.weight_column)} says"
    facts = {"Model": _MODELS[mixing.kind].format(mixing.bound), "Data": rows}
    if data.class_names:
        facts["Known clusters"] = listed([quoted(name) for name in data.class_names])
    facts |= family_facts(data.rows.joint)
    if data.choice:
        facts["Distributions"] = "Chosen automatically, from the types of the columns"
    alpha = mixing.concentration
    prior = f"fixed at {alpha.value:g}" if isinstance(alpha, Fixed) else repr(alpha)
    facts["Prior"] = f"Total concentration of the weights: {prior}"
    return facts | {"Simulation": found._run.description}
