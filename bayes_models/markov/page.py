"""A decoded series in plain words, for a page and a notebook."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_models.markov import plots
from bayes_models.markov.clock import Clock
from bayes_models.markov.timeline import Timeline
from bayes_models.reporting.profiles import (
    MOST_COLUMNS,
    MOST_GROUPS,
    Profiles,
    family_facts,
    largest,
)
from inference.arrays import Ints
from inference.reporting.pages import Column, embedded_figure, notebook_html, render
from inference.reporting.wording import SURE, Answer, chance, counted, listed, quoted, share

if TYPE_CHECKING:
    from bayes_models.markov.decoding import Decoding

_MOST_SPELLS, _PRINTED_SPELLS, _MOST_TOLD, _MOST_PANELS, _MOST_ROSES = 1000, 20, 6, 4, 12
_SECONDS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def regimes_page(decoded: "Decoding", title: str | None) -> str:
    view, timeline = decoded._view(), decoded._series.timeline
    shown = largest(decoded.states, MOST_GROUPS)
    profiles, starts = _profiles(view, shown), _spell_starts(view)
    spells = _spells(view, starts)
    return render(
        "bayes_models.markov",
        "regimes.html",
        title=title or "Regimes over time",
        answer=_answer(decoded, view, profiles),
        tiles={
            "rows": f"{len(decoded.labels):,}",
            "states": f"{len(decoded.states):,}",
            "changes of state": f"{len(starts) - len(timeline.sequences):,}",
            f"of rows at least {SURE:.0%} sure": share(_sure_share(view)),
        },
        sequences=len(timeline.sequences),
        omitted=len(decoded.states) - len(shown),
        figures=_figures(decoded, view, profiles),
        states=[
            Column("State", [str(state) for state in shown.index]),
            Column.of("Rows", shown, "rows", "{:,}".format),
            Column.of("Share in the long run", shown, "stationary", share),
            Column.of("Average stay", shown, "dwell", _duration(timeline.clock)),
            Column("What sets it apart", [profiles.traits(code) for code in range(len(shown))]),
        ],
        interval=f"{100 * decoded._prob:g}%",
        covariates=bool(decoded._series.predictors.terms),
        profiles=profiles.tables(),
        more_columns=len(profiles.ranked) > MOST_COLUMNS,
        spells=_spell_columns(view, spells),
        tones=["unsure" * bool(certainty < SURE) for certainty in spells["certainty"]],
        total_spells=len(starts),
        printed=_PRINTED_SPELLS,
        model=_facts(decoded),
    )


def regimes_preview(decoded: "Decoding") -> str:
    view = decoded._view()
    answer = _answer(decoded, view, _profiles(view, largest(decoded.states, MOST_GROUPS)))
    tables = {"States, with dwell times in steps": decoded.states, "Moves": decoded.transition}
    return notebook_html(answer, tables, float_format="%.3f", max_rows=40, max_cols=20)


def _profiles(view: plots.View, shown: pd.DataFrame) -> Profiles:
    names, codes = [f"State {state}" for state in shown.index], shown.index.get_indexer(view.labels)
    return Profiles(view.series.rows.joint, names, codes, np.ones(len(codes)))


def _sure_share(view: plots.View) -> float:
    return float((view.probabilities.max(axis=1) >= SURE).mean())


def _duration(clock: Clock | None) -> Callable[[float], str]:
    """Write a number of steps as a length of time, where a step has one."""

    def write(steps: float) -> str:
        if not np.isfinite(steps):
            return "unending"
        length, unit = steps, "step"
        if clock is not None and clock.scale == "month":
            length, unit = steps * clock.step, "month"
        elif clock is not None and clock.scale in ("wall", "instant", "duration"):
            length = steps * clock.step * (np.timedelta64(1, clock.unit) / np.timedelta64(1, "s"))  # type: ignore[call-overload]
            unit = next((u for u, size in _SECONDS.items() if length >= 2 * size), "second")
            length /= _SECONDS[unit]
        text = f"{length:,.0f}" if length >= 9.95 else f"{length:.2g}"
        return f"{text} {unit}{'s' * (text != '1')}"

    return write


def _step(decoded: "Decoding") -> str:
    series = decoded._series
    if (clock := series.timeline.clock) is None:
        return "one row"
    if clock.scale in ("number", "period"):
        return f"{clock} in {quoted(series.time)}"
    return _duration(clock)(1)


def _answer(decoded: "Decoding", view: plots.View, profiles: Profiles) -> Answer:
    timeline, count = decoded._series.timeline, len(decoded.states)
    sequences, duration = len(timeline.sequences), _duration(timeline.clock)
    subject = "The series was" if sequences == 1 else f"The {sequences:,} series were"
    headline = f"{subject} divided into {count} states, or regimes."
    findings = []
    if count == 1:
        headline = f"{subject} described by a single state, with no changes of regime."
    else:
        if sequences == 1:
            last = view.probabilities[-1]
            headline += f" It ends in state {last.argmax()}, with probability {chance(last.max())}."
        for state in (told := largest(decoded.states, _MOST_TOLD)).query("rows > 0").itertuples():
            traits = profiles.traits(list(profiles.groups).index(f"State {state.Index}"))
            findings.append(
                f"State {state.Index}, {share(state.rows / len(decoded.labels))} of the rows: "
                f"{traits}. A stay lasts {duration(state.dwell)} on average."
            )
        if rest := len(decoded.labels) - told["rows"].sum():
            findings.append(f"Rarer states hold the other {counted(rest, 'row')}.")
        findings.append(
            f"For {share(_sure_share(view))} of the rows, the state is at least {SURE:.0%} sure."
        )
    unused = (decoded.states["rows"] == 0).sum()
    findings.append(
        f"The number of states, {count}, was set beforehand, not found."
        + f" No row was given to {unused} of them." * bool(unused)
        + f" One step is {_step(decoded)}."
    )
    return Answer(decoded._run.cautions(decoded.notes), headline, findings)


def _figures(decoded: "Decoding", view: plots.View, profiles: Profiles) -> dict[str, str]:
    timeline = decoded._series.timeline
    longest = timeline.sequences[np.diff(timeline.edges).argmax()]
    columns = profiles.columns("number", "level", "angle", most=_MOST_PANELS)
    sequence = longest if len(timeline.sequences) > 1 else None
    figures: dict[str, Callable[[], object]] = {
        "series": partial(plots.series, view, columns, sequence)
    }
    if len(decoded.states) > 1:
        figures["transitions"] = decoded.plot_transitions
    angles = sum(each.kind == "angle" for each in profiles.ranked)
    if 0 < angles * len(decoded.states) <= _MOST_ROSES:
        figures["roses"] = partial(plots.roses, view, None)
    return {name: embedded_figure(plot) for name, plot in figures.items()}


def _spell_starts(view: plots.View) -> Ints:
    return np.flatnonzero(
        (np.diff(view.labels, prepend=-1) != 0) | (view.series.timeline.steps == 0)
    )


def _spells(view: plots.View, starts: Ints) -> pd.DataFrame:
    """Runs of rows in one state, in order of time; the longest, if there are many."""
    rows = np.diff(starts, append=len(view.probabilities))
    spells = {
        "first": starts,
        "last": starts + rows - 1,
        "rows": rows,
        "certainty": np.add.reduceat(view.probabilities.max(axis=1), starts) / rows,
    }
    return pd.DataFrame(spells).nlargest(_MOST_SPELLS, "rows").sort_index()


def _spell_columns(view: plots.View, spells: pd.DataFrame) -> list[Column]:
    series, timeline = view.series, view.series.timeline
    first, last = spells["first"].to_numpy(), spells["last"].to_numpy()
    times = _times(timeline, series.table.index, np.append(first, last))
    columns = [
        Column("State", [f"State {state}" for state in view.probabilities[first].argmax(axis=1)]),
        Column("From", times[: len(first)], spells["first"]),
        Column("To", times[len(first) :], spells["last"]),
        Column.of("Rows", spells, "rows", "{:,}".format),
        Column.of("Average certainty", spells, "certainty", chance),
    ]
    if len(timeline.sequences) > 1:
        names = [timeline.sequences[code] for code in timeline.sequence_codes[first]]
        columns.insert(0, Column(str(series.sequence), names))
    return columns


def _times(timeline: Timeline, index: pd.Index, rows: Ints) -> list[str]:
    """With no column of times, rows go by their labels."""
    times = index[timeline.order[rows]] if timeline.times is None else timeline.times[rows]
    if times.dtype.kind == "f":
        return [f"{time:.12g}" for time in times]
    return list(times.astype(str) if times.nlevels == 1 else map(str, times))


def _facts(decoded: "Decoding") -> dict[str, str]:
    series, specification = decoded._series, decoded._specification
    timeline, data = series.timeline, counted(len(decoded.labels), "row")
    if len(timeline.sequences) > 1:
        data += f" in {len(timeline.sequences):,} series, named by {quoted(series.sequence)}"
    if timeline.times is not None:
        ends = np.array([timeline.times.argmin(), timeline.times.argmax()])
        data += f", from {' to '.join(_times(timeline, series.table.index, ends))}"
    if series is not specification.series:
        data += f". The model was fitted to another table, of {len(specification.series.table):,}"
    facts = {
        "Model": f"A hidden Markov model with {counted(specification.states, 'state')}",
        "Data": data,
        **family_facts(series.rows.joint),
    }
    if terms := series.predictors.terms:
        facts["Changes depend on"] = listed([quoted(term) for term in terms])
    prior = "Favours no state or move"
    if specification.sticky:
        prior = (
            f"Favours staying in a state, as if that had been seen {specification.sticky:g} times"
        )
    return facts | {"Prior on moves": prior, "Simulation": decoded._run.description}
