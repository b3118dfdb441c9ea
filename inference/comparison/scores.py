"""One fit's criteria, each with the reason if it cannot be had."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, field

import numpy as np

from inference.comparison.cross_validation import CrossValidation, cross_validate, require_folds
from inference.comparison.evidence.result import Evidence
from inference.comparison.evidence.route import evidence
from inference.comparison.fits import Fit
from inference.comparison.maximum import HasLikelihood, Maximum, maximise
from inference.comparison.units import Observed, Units
from inference.sampling.tasks import one_blas_thread

CRITERIA = ("loo", "evidence", "bic", "icl")


@dataclass(frozen=True)
class Options:
    """The checked arguments that `compare` and `grid` share."""

    criteria: tuple[str, ...]
    by: str | None
    unit: str | None
    folds: int | None
    var_name: str | None


def read_options(
    criteria: str | Iterable[str] | None,
    by: str | None,
    unit: str | None,
    folds: int | None,
    var_name: str | None,
) -> Options:
    named = CRITERIA if criteria is None else [criteria] if isinstance(criteria, str) else criteria
    chosen = tuple(dict.fromkeys(named))
    if not chosen or not set(chosen) <= set(CRITERIA):
        raise ValueError(f"`criteria=` must be some of {CRITERIA}, not {criteria!r}.")
    if by not in (None, *chosen):
        raise ValueError(f"`by=` must be one of the criteria {chosen}, not {by!r}.")
    require_folds(folds)
    return Options(chosen, by, unit, folds, var_name)


@dataclass(eq=False)
class Scores:
    """`absent` says why a criterion that was asked for is None."""

    observed: Observed
    converged: bool
    loo: CrossValidation | None = None
    evidence: Evidence | None = None
    maximum: Maximum | None = None
    absent: dict[str, str] = field(default_factory=dict)


def complete_scores(
    scores: Scores,
    fit: Fit,
    units: Units,
    options: Options,
    rng: np.random.Generator,
    executor: Executor | None = None,
    progressbar: bool = False,
) -> Scores:
    """Work out what is wanted and not yet there. A criterion that refuses does not stop others."""
    streams, specification = rng.spawn(3), fit.specification
    with one_blas_thread():
        if "loo" in options.criteria and scores.loo is None:
            try:
                scores.loo = cross_validate(
                    units, fit.posterior, options.folds, streams[0], executor, progressbar
                )
            except ValueError as refusal:
                scores.absent["LOO"] = str(refusal)
        if "evidence" in options.criteria and scores.evidence is None:
            try:
                scores.evidence = evidence(fit.model, fit.post, random_seed=streams[1])
            except ValueError as refusal:
                scores.absent["evidence"] = str(refusal)
        wanted = {"bic", "icl"} & set(options.criteria)
        if wanted and isinstance(specification, HasLikelihood):
            try:
                likelihood = specification.likelihood()
                scores.maximum = maximise(fit.model, fit.posterior, likelihood, streams[2])
            except ValueError as refusal:
                scores.absent["BIC or ICL"] = str(refusal)
    return scores
