"""``inference.grid``: fit and score a model at every combination of some settings."""

import itertools
import math
import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from inference.comparison.fits import checked_fit
from inference.comparison.result import Comparison, ranked
from inference.comparison.scores import Options, Scores, complete_scores, read_options
from inference.comparison.table import full_name
from inference.sampling.request import Request
from inference.sampling.route import sample_and_diagnose
from inference.sampling.tasks import outcomes, require_executor

MAX_FITS = 2000
_PREFERRED = ("bic", "icl", "loo", "evidence")


def grid(
    build: Callable[..., pm.Model | None],
    axes: Mapping[str, Iterable[Hashable]],
    *,
    criteria: str | Iterable[str] | None = None,
    by: str | None = None,
    unit: str | None = None,
    folds: int = 0,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    random_seed: int | np.random.Generator | None = None,
    progressbar: bool = True,
    executor: Executor | None = None,
) -> Comparison:
    """Fit a model for every combination of settings, and compare them.

    A setting that fails is noted, and the others go on. Ctrl-C returns the fits so far.

    Parameters
    ----------
    build
        Takes one value of each axis, by name, and returns any PyMC model; or None, for a
        combination that does not exist. ``bm.grid`` writes this for mixtures and hidden Markov
        models.
    axes
        The values of each argument of `build`. Plots run along the first.
    criteria, by, unit, folds
        As for ``inference.compare``, except that BIC ranks the table where it applies, and no
        refits are made unless `folds` is given.
    draws, tune, chains, random_seed, progressbar, executor
        As for ``inference.sample``. Each fit, with its scores, is one task.

    Returns
    -------
    Comparison
        Its table is indexed by the axes. ``.best_fit`` is the best ``(model, post)``.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> table = pd.DataFrame({"n": [0, 1, 2, 1, 3, 19, 24, 22, 21]})
    >>> build = lambda k: bm.mixture_model(table, [bm.Poisson("n")], k)
    >>> inference.grid(build, {"k": [1, 2]}, criteria="bic", random_seed=1).best
    2
    """
    options = read_options(criteria, by, unit, folds, None)
    require_executor(executor)
    cells, rng = _cells(axes), np.random.default_rng(random_seed)
    cores = (os.cpu_count() or 1) if executor is None else 1
    requests = [
        Request(draws, tune, chains, cores, 1, each, False) for each in rng.spawn(len(cells))
    ]
    models, tasks, failures = {}, [], {}
    for (label, setting), request in zip(cells.items(), requests, strict=True):
        try:
            model = build(**setting)
        except Exception as error:
            failures[label] = error
            continue
        if model is not None:
            models[label] = model
            tasks.append(partial(_fit, model, request, options))

    labels, done, notes = list(models), {}, []
    try:
        for place, outcome in outcomes(tasks, executor, "Fitting the grid", progressbar):
            if isinstance(outcome, Exception):
                failures[labels[place]] = outcome
            else:
                done[labels[place]] = outcome
    except KeyboardInterrupt:
        if not done:
            raise
        notes.append(f"Interrupted after {len(done):,} of {len(tasks):,} fits.")
    failures = {label: failures[label] for label in cells if label in failures}
    if not done:
        raise next(iter(failures.values()), ValueError("No combination of the axes has a model."))
    for label, cause in failures.items():
        notes.append(f"{full_name(label, list(axes))}: Failed. {type(cause).__name__}: {cause}")

    labels = [label for label in labels if label in done]
    index = pd.Index(labels, name=next(iter(axes)), tupleize_cols=False)
    if len(axes) > 1:
        index = pd.MultiIndex.from_tuples(labels, names=list(axes))
    result = ranked(
        {label: (models[label], done[label][0]) for label in labels},
        {label: done[label][1] for label in labels},
        index,
        # The fits are not thrown away for want of the criterion that was asked for.
        sorted(options.criteria, key=lambda each: (each != by, _PREFERRED.index(each))),
    )
    if by not in (None, result.by):
        notes.append(f'No model has by="{by}", so "{result.by}" ranks them.')
    return replace(result, notes=notes + result.notes, failures=failures)


def _cells(axes: Mapping[str, Iterable[Hashable]]) -> dict[Hashable, dict[str, Any]]:
    """Each combination's arguments, by its label in the table."""
    if not isinstance(axes, Mapping) or not axes:
        raise TypeError('`axes` must be a dict such as {"components": [1, 2, 3]}.')
    shown = []
    for name, values in axes.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            values = [values]
        shown.append({_label(value): value for value in values})
        if not shown[-1]:
            raise ValueError(f"The axis {name!r} has no values.")
    if (count := math.prod(map(len, shown))) > MAX_FITS:
        raise ValueError(f"The grid has {count:,} combinations; the limit is {MAX_FITS:,}.")
    return {
        labels if len(axes) > 1 else labels[0]: {
            name: values[label] for name, values, label in zip(axes, shown, labels, strict=True)
        }
        for labels in itertools.product(*shown)
    }


def _label(value: Any) -> Hashable:
    """Numbers and text stand for themselves. An index would turn None into NaN."""
    value = value.item() if isinstance(value, np.generic) else value
    plain = isinstance(value, int | str) or (isinstance(value, float) and not math.isnan(value))
    return value if plain else getattr(value, "__name__", repr(value))


def _fit(model: pm.Model, request: Request, options: Options) -> tuple[xr.DataTree, Scores]:
    post, diagnosis = sample_and_diagnose(model, request, {})
    if post.attrs["interrupted"]:
        raise KeyboardInterrupt
    fit = checked_fit(model, post)
    units = fit.units(options.unit, None)
    scores = Scores(units.observed, diagnosis.converged)
    return post, complete_scores(scores, fit, units, options, request.rng)
