"""A comparison in plain words, for a page and a notebook."""

from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from inference.comparison.standing import WEAK, Standing, standing
from inference.comparison.table import full_name
from inference.reporting.pages import Column, embedded_figure, notebook_html, render
from inference.reporting.runs import Run, not_converged
from inference.reporting.wording import Answer, Caution, chance, counted, listed, quoted, share
from inference.sampling.contract import find_specification

if TYPE_CHECKING:
    from inference.comparison.result import Comparison

_MOST_ROWS, _PRINTED_ROWS, _MOST_NOTES, _MOST_DESCRIBED = 500, 40, 20, 6
#: Each criterion's name, what it rewards, and how to read its plot.
_CRITERIA = {
    "loo": (
        "cross-validation",
        "how well a model predicts each part of the data from the rest",
        "The best model is at 0. One whose line reaches 0 may be as good.",
    ),
    "evidence": (
        "evidence",
        "how well a model foresaw the data before it was fitted",
        "The best model is at 0. At −3 a model is 20 times less probable, and at −5, 150 times.",
    ),
    "bic": (
        "BIC",
        "how closely a model fits, less a charge for its complexity",
        "Lower is better. A gap under 2 means little, and one over 10 is decisive.",
    ),
    "icl": (
        "ICL",
        "as BIC, with a further charge for groups that overlap",
        "Lower is better. A gap under 2 means little.",
    ),
}


def comparison_page(result: "Comparison", title: str | None) -> str:
    table, criteria = result.table, result._criteria()
    shown = table.head(_MOST_ROWS)
    verdicts = _verdicts(result).head(_MOST_ROWS)
    tones = {"best": "good", "too close to call": "good", "not converged": "bad"}
    observed = result.scores[result.best].observed
    rivals = _standing(table, result.by).rivals
    return render(
        "inference.comparison",
        "comparison.html",
        title=title or "Model comparison",
        answer=answer(result),
        tiles={
            "models": f"{len(table):,}",
            f"{observed.unit}s": f"{observed.counts.sum():,.0f}",
            f"too close to the best to call, by {_CRITERIA[result.by][0]}": f"{len(rivals):,}",
        },
        figures=[(*_CRITERIA[by], embedded_figure(partial(result.plot, by))) for by in criteria],
        columns=_columns(result, shown, verdicts),
        tones=[tones.get(verdict, "unsure" if verdict != "behind" else "") for verdict in verdicts],
        printed=_PRINTED_ROWS,
        total=len(table),
        criteria=criteria,
        notes=result.notes[:_MOST_NOTES],
        more_notes=max(len(result.notes) - _MOST_NOTES, 0),
        data=f"{observed}, the same for every model",
        models={
            _name(result, key): _describe(result, key) for key in table.index[:_MOST_DESCRIBED]
        },
    )


def comparison_preview(result: "Comparison") -> str:
    found = answer(result)
    found = found._replace(findings=[*found.findings, *result.notes[:_MOST_NOTES]])
    options = {"float_format": "%.2f", "na_rep": "", "sparsify": False, "max_rows": 40}
    return notebook_html(found, {"": result._shown()}, **options)


def answer(result: "Comparison") -> Answer:
    table, own = result.table, _standing(result.table, result.by)
    best, among = quoted(_name(result, own.order[0])), f"the {len(own.order):,} models"
    if len(own.order) == 1:
        headline = f"Only one model could be scored, {best}, so nothing was compared."
        return Answer(_cautions(result), headline, [])
    if len(own.order) < len(table):
        among += " that could be scored"
    headline = f"Of {among}, {best} does best"
    if len(own.rivals):
        headline += f", but the data cannot tell it from {counted(len(own.rivals), 'other')}"
    findings = [_finding(result, by) for by in result._criteria()]
    firsts = {_standing(table, by).order[0] for by in result._criteria()}
    if len(firsts) > 1:
        findings.append(
            "The criteria put different models first, because they ask different questions. "
            f"This report ranks by {_CRITERIA[result.by][0]}."
        )
    return Answer(_cautions(result), f"{headline}.", findings + _at_the_edge(result))


def _at_the_edge(result: "Comparison") -> list[str]:
    index = result.table.index
    axes = (index.get_level_values(level) for level in range(index.nlevels))
    return [
        f"The best model has the largest {quoted(axis.name)} that was scored, so a larger may be "
        "better still."
        for axis in axes
        if axis.name != "model" and axis.dtype.kind in "iuf" and axis.min() < axis[0] == axis.max()
    ]


def _standing(table: pd.DataFrame, by: str) -> Standing:
    """A Bayes factor near 1 is a close call too, however exactly it is known."""
    own = standing(table, by)
    if by != "evidence":
        return own
    near = table.index[-2 * table["log_bayes_factor"] < WEAK]
    others = own.order[1:]
    return own._replace(rivals=others[others.isin(near) | others.isin(own.rivals)])


def _name(result: "Comparison", key: Hashable) -> str:
    return full_name(key, result.table.index.names)


def _names(result: "Comparison", keys: pd.Index | list[Hashable]) -> str:
    return listed([quoted(_name(result, key)) for key in keys], 4)


def _finding(result: "Comparison", by: str) -> str:
    own, name = _standing(result.table, by), _CRITERIA[by][0]
    if len(own.order) == 1:
        return f"Only {_names(result, own.order)} could be scored by {name}."
    among = f" of the {len(own.order):,} that it can score" * (len(own.order) < len(result.table))
    text = f"By {name}, {_names(result, own.order[:1])} comes first{among}"
    if by == "evidence":
        probability = chance(result.table["probability"].max())
        text += f", with a probability of {probability} if all were equally plausible beforehand"
    if len(own.rivals):
        text += f". Too close to call: {_names(result, own.rivals)}."
    elif by == "loo":
        text += ", by more than chance would explain."
    elif by == "evidence":
        odds = -result.table["log_bayes_factor"].nlargest(2).iloc[1]
        text += f". Its lead over the next is {_strength(2 * odds)}."
    else:
        gap = result.table[by].nsmallest(2).diff().iloc[1]
        text += f". Its lead over the next, {gap:,.1f}, is {_strength(gap)}."
    return text if own.trusted.iloc[0] else f"{text} This score is unreliable."


def _strength(gap: float) -> str:
    """After Kass and Raftery (1995), for twice the logarithm of a Bayes factor."""
    return "moderate" if gap < 6 else "strong" if gap < 10 else "decisive"


def _cautions(result: "Comparison") -> list[Caution]:
    table, own = result.table, _standing(result.table, result.by)
    cautions: list[Caution] = []
    unsettled = table.index[~table["converged"].to_numpy(bool)]
    which = f"This concerns {len(unsettled):,} of {counted(len(table), 'model')}: "
    if unsettled.isin([own.order[0], *own.rivals]).any():
        which += f"{_names(result, unsettled)}. A leading model is among them."
        cautions += not_converged([which], "comparison")
    elif len(unsettled):
        text = f"{which}{_names(result, unsettled)}. They may be better or worse than they appear."
        cautions.append(("Not converged: some models may be misplaced.", text))
    doubtful = own.order[~own.trusted.to_numpy()].difference(unsettled, sort=False)
    if len(doubtful):
        text = f"The score that ranks {_names(result, doubtful)} may be wrong; the notes say why."
        cautions.append(("Some scores are unreliable.", text))
    if result.failures:
        text = f"The comparison lacks {_names(result, list(result.failures))}; the notes say why."
        cautions.append((f"{counted(len(result.failures), 'model')} could not be fitted.", text))
    stopped = (note for note in result.notes if note.startswith("Interrupted"))
    return cautions + [("The comparison is incomplete.", note) for note in stopped]


def _verdicts(result: "Comparison") -> pd.Series:
    index, own = result.table.index, _standing(result.table, result.by)
    verdicts = pd.Series("behind", range(len(index)))
    verdicts[index.isin(own.rivals)] = "too close to call"
    verdicts[0] = "best"
    verdicts[~index.isin(own.order)] = "not scored"
    verdicts[index.isin(own.order[~own.trusted.to_numpy()])] = "unreliable"
    verdicts[~result.table["converged"].to_numpy(bool)] = "not converged"
    return verdicts


def _columns(result: "Comparison", table: pd.DataFrame, verdicts: pd.Series) -> list[Column]:
    tenths = "{:z,.1f}".format
    columns = [
        Column("Model", [_name(result, key) for key in table.index]),
        Column("Verdict", verdicts.tolist()),
    ]
    if "elpd" in table:
        gap, error = table["elpd_difference"], 2 * table["difference_error"].where(lambda e: e > 0)
        gaps = pd.DataFrame({"gap": gap, "gap_lower": gap - error, "gap_upper": gap + error})
        columns.append(Column.of("Cross-validation", gaps, "gap", tenths))
    for heading, name, write in [
        ("Weight in a blend", "stacking_weight", lambda weight: share(round(weight, 4))),
        ("Evidence", "log_bayes_factor", tenths),
        ("Probability", "probability", chance),
        ("BIC", "bic", tenths),
        ("ICL", "icl", tenths),
    ]:
        if name in table:
            columns.append(Column.of(heading, table, name, write))
    return columns


def _describe(result: "Comparison", key: Hashable) -> str:
    model, post = result.fits[key]
    run, specification = Run.read(model, post), find_specification(model)
    if specification is None:
        unknowns = listed([variable.name for variable in model.free_RVs], 8)
        kind = f"A PyMC model with the unknowns {unknowns}"
    else:
        kind = f"A {specification.settings.get('model', 'PyMC')} model"
        if maximum := result.scores[key].maximum:
            kind += f" with {counted(maximum.parameters, 'parameter')}"
        if run.edit:
            kind += f", edited so that {run.edit}"
    return f"{kind}. Fitted by {run.description}."
