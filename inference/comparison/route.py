"""``inference.compare``: check that fits can be compared, and score each."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd

from inference.comparison.cross_validation import CrossValidation
from inference.comparison.evidence.result import Evidence
from inference.comparison.fits import Fit, checked_fit
from inference.comparison.result import Comparison, ranked
from inference.comparison.scores import CRITERIA, Options, Scores, complete_scores, read_options
from inference.comparison.units import Units, require_same_data, require_same_units
from inference.sampling.tasks import require_executor


def compare(
    fits: Mapping[Hashable, Sequence[Any]],
    *,
    criteria: str | Iterable[str] | None = None,
    by: str | None = None,
    unit: str | None = None,
    folds: int | None = None,
    var_name: str | None = None,
    random_seed: int | np.random.Generator | None = 0,
    progressbar: bool = True,
    executor: Executor | None = None,
) -> Comparison:
    """Compare models of the same data by cross-validation, evidence, BIC and ICL.

    Models that were fitted to different data, or that leave out different units, are refused. A
    criterion that a model cannot have is left blank, and a note says why.

    Parameters
    ----------
    fits
        ``{"name": (model, post), ...}``, for any PyMC models. A result of ``inference.evidence``
        or ``inference.loo`` may follow `post`, and is then used as it is.
    criteria
        Some of "loo", "evidence", "bic" and "icl". By default all.
    by
        The one that ranks the table. By default the first that can be had.
    unit, folds, var_name, random_seed, progressbar, executor
        As for ``inference.loo``.

    Returns
    -------
    Comparison
        With ``.table``, ``.best``, ``.notes`` and ``.plot()``, and averages over the models.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> table = pd.DataFrame({"n": [0, 1, 2, 1, 3, 19, 24, 22, 21]})
    >>> models = {k: bm.mixture_model(table, [bm.Poisson("n")], k) for k in (1, 2)}
    >>> fits = {k: (m, inference.sample(m, random_seed=1)) for k, m in models.items()}
    >>> inference.compare(fits).best
    2
    """
    options = read_options(criteria, by, unit, folds, var_name)
    require_executor(executor)
    if not isinstance(fits, Mapping) or not fits:
        raise TypeError('Expected a dict such as {"name": (model, post), ...}.')
    read = {name: _read(name, items, options) for name, items in fits.items()}
    scores = {name: each for name, (_, _, each) in read.items()}
    # Refuse before the work is done.
    observed = {name: each.observed for name, each in scores.items()}
    if "loo" in options.criteria and len({each.unit for each in observed.values()}) > 1:
        require_same_units(observed)
    require_same_data(observed)
    if "loo" in options.criteria:
        require_same_units(observed)

    streams = np.random.default_rng(random_seed).spawn(len(read))
    for (fit, units, own), rng in zip(read.values(), streams, strict=True):
        complete_scores(own, fit, units, options, rng, executor, progressbar)
    pairs = {name: (fit.model, fit.post) for name, (fit, _, _) in read.items()}
    index = pd.Index(list(fits), name="model", tupleize_cols=False)
    return ranked(
        pairs, scores, index, [by] if by else [c for c in CRITERIA if c in options.criteria]
    )


def _read(name: Hashable, items: Sequence[Any], options: Options) -> tuple[Fit, Units, Scores]:
    if not isinstance(items, tuple | list) or len(items) < 2:
        raise TypeError(f"Expected (model, post) for {name!r}, not {type(items).__name__}.")
    model, post, *given = items
    if not all(isinstance(each, Evidence | CrossValidation) for each in given):
        raise TypeError(f"Only results of evidence or loo may follow (model, post) for {name!r}.")
    found = next((each for each in given if isinstance(each, Evidence)), None)
    scored = next((each for each in given if isinstance(each, CrossValidation)), None)
    try:
        fit = checked_fit(model, post)
        units = fit.units(scored.unit if scored else options.unit, options.var_name)
    except ValueError as refusal:
        raise ValueError(f"Model {name!r}: {refusal}") from None
    if scored and not np.array_equal(scored.observed.cells, units.observed.cells):
        raise ValueError(f"The cross-validation given for {name!r} is of other data.")
    return fit, units, Scores(units.observed, fit.converged, scored, found)
