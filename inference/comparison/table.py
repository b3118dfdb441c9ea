"""From each model's scores to one table, and the notes that go with it."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from inference.comparison.cross_validation import CrossValidation, error_of_sum
from inference.comparison.evidence.odds import bayes_factor, model_probabilities
from inference.comparison.evidence.result import Evidence
from inference.comparison.maximum import Maximum
from inference.comparison.scores import Scores
from inference.comparison.stacking import stacking_weights
from inference.comparison.units import require_same_data, require_same_units

#: The column that ranks by each criterion, and its sign if greater is to be better.
RANKING = {
    "loo": ("elpd_difference", 1),
    "evidence": ("log_bayes_factor", 1),
    "bic": ("bic", -1),
    "icl": ("icl", -1),
}

type Rows = dict[Hashable, dict[str, Any]]


def name_of(key: Hashable) -> str:
    return " / ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def full_name(key: Hashable, axes: Sequence[Hashable]) -> str:
    """For a sentence, in which a grid's settings mean little without the names of its axes."""
    if list(axes) == ["model"]:
        return name_of(key)
    values = key if len(axes) > 1 and isinstance(key, tuple) else (key,)
    return ", ".join(f"{axis} = {value}" for axis, value in zip(axes, values, strict=True))


def name_list(keys: Sequence[Hashable] | pd.Index, axes: Sequence[Hashable], most: int = 4) -> str:
    more = f" and {len(keys) - most} more" if len(keys) > most else ""
    return ("; " if len(axes) > 1 else ", ").join(full_name(k, axes) for k in keys[:most]) + more


def tabulate(scores: Mapping[Hashable, Scores], index: pd.Index) -> tuple[pd.DataFrame, list[str]]:
    """A row for each model, in the order given. Criteria that no model has get no columns."""
    require_same_data({name: each.observed for name, each in scores.items()})
    remarks: defaultdict[str, list[Hashable]] = defaultdict(list)
    for name, each in scores.items():
        for remark in _remarks(each):
            remarks[remark].append(name)
    notes = [f"{name_list(names, index.names)}: {remark}" for remark, names in remarks.items()]

    def having(criterion: str) -> dict[Hashable, Any]:
        found = {name: getattr(each, criterion) for name, each in scores.items()}
        return {name: each for name, each in found.items() if each is not None}

    parts = [
        _loo_rows(having("loo")),
        _evidence_rows(having("evidence"), len(scores), notes),
        {name: _maximum_row(each) for name, each in having("maximum").items()},
        {name: {"converged": each.converged} for name, each in scores.items()},
    ]
    frames = [pd.DataFrame([part.get(name, {}) for name in scores]) for part in parts]
    table = pd.concat(frames, axis=1).set_axis(index)
    flags = [name for name in table if str(name).endswith(("within_error", "reliable"))]
    kinds = dict.fromkeys(flags, "boolean") | {"parameters": "Int64"}
    return table.astype({name: kind for name, kind in kinds.items() if name in table}), notes


def _remarks(scores: Scores) -> list[str]:
    remarks = [] if scores.converged else ["The draws have not converged."]
    remarks += [f"No {name}. {reason}" for name, reason in scores.absent.items()]
    if scores.loo and not scores.loo.reliable:
        remarks.append(" ".join(["LOO is unreliable.", *scores.loo.problems]))
    if scores.evidence and not scores.evidence.reliable:
        remarks.append(f"The evidence is unreliable. {scores.evidence.reason}")
    if scores.maximum and scores.maximum.reached == 1 < scores.maximum.starts:
        remarks.append("Only one start reached the highest likelihood, so there may be a higher.")
    return remarks


def _loo_rows(found: Mapping[Hashable, CrossValidation]) -> Rows:
    if not found:
        return {}
    require_same_units({name: each.observed for name, each in found.items()})
    best = max(found.values(), key=lambda each: each.elpd)
    pointwise = np.array([each.table["elpd"] for each in found.values()])
    weights, rows = stacking_weights(pointwise, best.observed.counts), {}
    for (name, each), own, weight in zip(found.items(), pointwise, weights, strict=True):
        error = error_of_sum(own - best.table["elpd"].to_numpy(), best.observed.counts)
        noise = 0.0 if each is best else np.hypot(each.monte_carlo_error, best.monte_carlo_error)
        difference, error = each.elpd - best.elpd, float(np.hypot(error, noise))
        rows[name] = {
            "elpd": each.elpd,
            "elpd_error": each.error,
            "elpd_difference": difference,
            "difference_error": error,
            "loo_within_error": -difference <= 2 * error,
            "effective_parameters": each.effective_parameters,
            "stacking_weight": weight,
            "loo_reliable": each.reliable,
        }
    return rows


def _evidence_rows(found: Mapping[Hashable, Evidence], models: int, notes: list[str]) -> Rows:
    rows: Rows = {
        name: {
            "log_relative_evidence" if each.relative_to else "log_evidence": each.log,
            "evidence_error": each.error,
        }
        for name, each in found.items()
    }
    known = {name: each for name, each in found.items() if np.isfinite(each.log)}
    scales = {each.relative_to for each in known.values()}
    notes += [
        f"log_relative_evidence is against {scale}." for scale in sorted(filter(None, scales))
    ]
    if len(scales) > 1:
        notes.append("Evidences on different scales give no Bayes factors or probabilities.")
    elif len(known) > 1 or len(known) == models:
        best = max(known.values(), key=lambda each: each.log)
        chances = model_probabilities(known)[["probability", "monte_carlo_error"]].to_numpy()
        for (name, each), (chance, error) in zip(known.items(), chances, strict=True):
            factor = bayes_factor(each, best)
            rows[name] |= {
                "log_bayes_factor": factor.log,
                "evidence_within_error": factor.within_error,
                "probability": chance,
                "probability_error": error,
            }
        if len(known) < models:
            notes.append(f"Probabilities are among the {len(known)} models that have an evidence.")
    return {name: row | {"evidence_reliable": found[name].reliable} for name, row in rows.items()}


def _maximum_row(maximum: Maximum) -> dict[str, float]:
    return {name: getattr(maximum, name) for name in ("log_likelihood", "parameters", "bic", "icl")}
