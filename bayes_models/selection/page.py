"""The posterior over models in plain words, for a page and a notebook."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_models.formulas import Design
from inference.reporting.pages import Column, embedded_figure, notebook_html, render
from inference.reporting.wording import Answer, chance, counted, listed, quoted, to_precision

if TYPE_CHECKING:
    from bayes_models.selection.space import ModelSpace

_MOST_ROWS, _PRINTED_ROWS, _MOST_BARS, _MOST_PANELS, _MOST_MODELS = 500, 30, 25, 6, 10
_STRONG, _GOOD, _FAINT = 0.95, 0.75, 0.25
#: Terms this closely correlated stand in for each other. Only the likeliest few are examined.
_ALIKE, _MOST_EXAMINED = 0.9, 40
_TONES = {"very likely": "good", "likely": "good", "unsettled": "unsure"}


def selection_page(space: "ModelSpace", title: str | None) -> str:
    data, verdicts = space.specification.data, _verdicts(space)
    table = space.coefficients.assign(
        verdict=verdicts.to_numpy()[data.term_of_column], label=_labels(data.design)
    )
    table = table.sort_values("inclusion", ascending=False, kind="stable").head(_MOST_ROWS)
    top = space.top.head(_MOST_MODELS)
    plots: dict[str, Callable[[], object]] = {
        "inclusion": partial(space.plot_inclusion, _MOST_BARS),
        "coefficients": partial(space.plot_coefficients, list(table.index[:_MOST_PANELS])),
        "models": partial(space.plot_models, terms=_MOST_BARS),
    }
    return render(
        "bayes_models.selection",
        "selection.html",
        title=title or f"What predicts {data.outcome_name}",
        answer=_answer(space, _directions(space, table)),
        tiles={
            "rows": f"{len(data.outcome):,}",
            "candidates": f"{np.count_nonzero(~data.forced):,}",
            "likely or very likely": f"{verdicts.isin(['likely', 'very likely']).sum():,}",
            "unsettled": f"{(verdicts == 'unsettled').sum():,}",
        },
        figures={name: embedded_figure(plot) for name, plot in plots.items()},
        exact=space.exact,
        columns=[
            Column("Predictor", table["label"].tolist()),
            Column("Verdict", table["verdict"].tolist()),
            Column.of("Chance that it helps", table, "inclusion", chance),
            _effects(table),
        ],
        tones=[_TONES.get(verdict, "") for verdict in table["verdict"]],
        diffuse=top["probability"].iloc[0] < 0.01,
        levels=any("[T." in name for name in data.columns),
        total=len(data.columns),
        printed=_PRINTED_ROWS,
        outcome=_outcome(space),
        interval=f"{100 * space.prob:g}%",
        top=[
            Column("Predictors", [_combination(terms) for terms in top["terms"]]),
            Column.of("Number", top, "size", "{:,}".format),
            Column.of("Probability", top, "probability", chance),
        ],
        model=_facts(space),
    )


def selection_preview(space: "ModelSpace") -> str:
    return notebook_html(_answer(space), space._sections()[1], float_format="%.4f")


def _verdicts(space: "ModelSpace") -> pd.Series:
    bounds = [-np.inf, _FAINT, _GOOD, _STRONG, np.inf]
    names = ["unlikely", "unsettled", "likely", "very likely"]
    verdicts = pd.cut(space.inclusion, bounds, right=False, labels=names).astype(str)
    return verdicts.mask(space.specification.data.forced, "always included")


def _labels(design: Design) -> list[str]:
    """A factor's column size[T.large] as "size = large (against small)"; others as they are."""
    labels = list(design.columns)
    for term, places in design.terms.items():
        name, start = re.sub(r"^C\(`?([^`,()]*)`?\)$", r"\1", term), f"{term}[T."
        if len(design.factors[term]) == 1 and labels[places[0]].startswith(start):
            own = [labels[place][len(start) : -1] for place in places]
            rest = set(design.levels.get(name) or ()).difference(own)
            against = f" (against {rest.pop()})" if len(rest) == 1 else ""
            for place, level in zip(places, own, strict=True):
                labels[place] = f"{name} = {level}{against}"
    return labels


def _combination(terms: tuple[str, ...]) -> str:
    return listed(terms, 20) if terms else "no predictor at all"


def _answer(space: "ModelSpace", directions: Sequence[str] = ()) -> Answer:
    data = space.specification.data
    verdicts = _verdicts(space)[space.inclusion.sort_values(ascending=False, kind="stable").index]

    def having(verdict: str) -> list[str]:
        return list(verdicts.index[verdicts == verdict])

    supported, free = len(having("very likely") + having("likely")), (~data.forced).sum()
    of = f"of {counted(int(free), 'candidate')} as predictors of {quoted(data.outcome_name)}."
    headline = f"The data support {supported:,} {of}"
    if not supported:
        headline = f"The data single out none {of}"
    findings = [
        f"{heading}: {listed(names)}."
        for heading, names in [
            (f"Very likely to help, at {_STRONG:.0%} or more", having("very likely")),
            (f"Likely to help, at {_GOOD:.0%} to {_STRONG:.0%}", having("likely")),
            ("Unsettled", [f"{t} ({space.inclusion[t]:.0%})" for t in having("unsettled")]),
            ("Always included, and so not tested", having("always included")),
        ]
        if names
    ]
    if unlikely := having("unlikely"):
        findings.append(
            f"Unlikely to add to the others, at under {_FAINT:.0%}: {listed(unlikely, 5)}. "
            "That does not rule out a small effect."
        )
    if not supported and (size := space.inclusion[~data.forced].sum()) >= 1:
        findings.append(
            "Together they may still predict well, if one can stand in for another: the plausible "
            f"combinations hold {size:,.0f} of them on average."
        )
    findings += [*directions, *_stand_ins(space)]
    best = space.top["probability"].iloc[0]
    if best > 0.5:
        findings.append(f"The best combination, at {chance(best)}: {_combination(space.highest)}.")
    else:
        findings.append(
            f"No one combination of predictors is established: the best has a probability of "
            f"{chance(best)}. The results average over them."
        )
    if (error := 2 * space.monte_carlo_error.max()) >= 0.005:
        findings.append(f"Another run could change a predictor's chance by about {error:.0%}.")
    cautions = [("Note.", note) for note in space.notes]
    return Answer(space._run.cautions(space.notes) if space._run else cautions, headline, findings)


def _directions(space: "ModelSpace", table: pd.DataFrame) -> list[str]:
    """Of the supported effects whose sign is clear. In an interaction, a sign alone misleads."""
    data = space.specification.data
    tied = [term for child, each in enumerate(data.parents) if each for term in (child, *each)]
    plain = np.array(data.columns)[~np.isin(data.term_of_column, tied)]
    table = table[(table["inclusion"] >= _GOOD) & table.index.isin(plain)]
    up, down, level = table["lower"] >= 0, table["upper"] <= 0, table["label"] != table.index
    verbs = {
        "rises with": up & ~level,
        "falls with": down & ~level,
        "is higher for": up & level,
        "is lower for": down & level,
    }
    parts = [
        f"{verb} {listed(list(table['label'][clear]), 8)}"
        for verb, clear in verbs.items()
        if clear.any()
    ]
    outcome = quoted(data.outcome_name)
    if data.family == "probit":
        outcome = f"the chance that {outcome} is {quoted(data.classes[1])}"
    return [f"Other things being equal, {outcome} {'; it '.join(parts)}."] if parts else []


def _stand_ins(space: "ModelSpace") -> list[str]:
    """Alike terms split their probability, so that each can look unneeded when one is needed."""
    data, inclusion = space.specification.data, space.inclusion.to_numpy()
    open_terms = np.flatnonzero((np.diff(data.starts) == 1) & (inclusion > 0.1) & (inclusion < 0.9))
    terms = open_terms[np.argsort(-inclusion[open_terms], kind="stable")[:_MOST_EXAMINED]]
    values = data.predictors[:, data.starts[terms]]
    alike = np.triu(np.abs(values.T @ values) > _ALIKE * (len(values) - 1), 1)
    pairs = [f"{data.terms[a]} with {data.terms[b]}" for a, b in terms[np.argwhere(alike)]]
    if not pairs:
        return []
    return [
        f"Some predictors carry nearly the same information: {listed(pairs, 4)}. One of them may "
        "be needed although the data cannot say which."
    ]


def _effects(table: pd.DataFrame) -> Column:
    """Each effect is in units of its own, so each has its own number of decimals."""
    cells, details = [], []
    for row in table.itertuples():
        write = to_precision(row.sd)
        cells.append(write(row.mean) if row.sd or row.mean else "0")
        ends = (write(end) if end else "0" for end in (row.lower, row.upper))
        details.append(" to ".join(ends))
    return Column("Effect", cells, table["mean"], details)


def _outcome(space: "ModelSpace") -> str:
    data = space.specification.data
    if data.family == "gaussian":
        return quoted(data.outcome_name)
    return f"the probit score for {quoted(data.outcome_name)} being {quoted(data.classes[1])}"


def _facts(space: "ModelSpace") -> dict[str, str]:
    specification = space.specification
    data, setting = specification.data, dict(specification.prior_setting)
    prior = [setting.pop("prior")]
    prior += [
        f"{name} = {value:.4g}" for name, value in setting.items() if isinstance(value, float)
    ]
    method = f"Exact, over all {counted(space.n_models, 'combination')}"
    if space._run:
        method = f"{space._run.description}; {counted(space.n_models, 'combination')} visited"
    formula = data.formula if len(data.formula) <= 500 else f"{data.formula[:500]}…"
    return {
        "Model": "Linear regression" if data.family == "gaussian" else "Probit regression",
        "Formula": formula,
        "Data": f"{counted(len(data.outcome), 'row')} and {counted(len(data.terms), 'predictor')}",
        "Prior on effects": ", ".join(prior),
        "Prior on combinations": (
            f"{specification.model_prior.name}, with at most "
            f"{counted(specification.model_prior.max_size, 'predictor')}"
        ),
        "Calculation": method,
    }
