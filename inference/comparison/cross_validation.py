"""``inference.loo``: leave-one-out cross-validation by PSIS, with refits where that fails."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import special

from inference.arguments import require_whole
from inference.arrays import Floats, Ints
from inference.comparison.evidence.result import with_error
from inference.comparison.fits import checked_fit
from inference.comparison.importance import LEAST_EFFECTIVE, by_importance, log_sum, variance_of_sum
from inference.comparison.units import Observed, Units
from inference.decisions.draws import evenly_spaced
from inference.sampling.fast import MAX_KEPT_DRAWS
from inference.sampling.request import Request
from inference.sampling.route import sample_and_diagnose
from inference.sampling.tasks import one_blas_thread, require_executor, run_all

MIN_DRAWS = 100
#: Draws are thinned so that rows × draws is about this at most, but not below `_FEWEST_THINNED`.
_MOST_CELLS, _FEWEST_THINNED = 25_000_000, 400
_MOST_DRAWS = 8000
#: Unless `folds` is given: the most refits, and about how long those after the first may take.
_FOLDS, _REFIT_SECONDS = 10, 4.0
#: Roughly what a fit costs in itself, for each iteration, and for each row in an iteration.
_FIT_SECONDS, _ITERATION_SECONDS, _ROW_SECONDS = 0.2, 2e-5, 6e-8
_CHAINS, _NAMED = 4, 5


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """How well a model predicts each unit from all the others.

    Attributes
    ----------
    table
        For each unit: its ``elpd`` (log predictive density), the ``count`` of units like it, the
        ``pareto_k`` of its importance weights, whether it was ``refitted``, and whether its score
        is ``reliable``.
    monte_carlo_error
        Of `elpd`, from the finite number of draws and from any simulated densities.
    effective_parameters
        How much better the units are predicted when they are left in.
    problems
        One sentence for each reason not to trust the score.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> table = pd.DataFrame({"site": list("ABC"), "deaths": [3, 9, 4], "cases": [80, 90, 70]})
    >>> model = bm.provider_model("deaths ~ 1", table, provider="site", trials="cases")
    >>> inference.loo(model, inference.sample(model, random_seed=1)).unit
    'provider'
    """

    table: pd.DataFrame
    monte_carlo_error: float
    effective_parameters: float
    problems: tuple[str, ...]
    observed: Observed

    @property
    def unit(self) -> str:
        """What was left out in turn."""
        return self.observed.unit

    @property
    def elpd(self) -> float:
        """The sum over units. Greater is better."""
        return float(self.table["elpd"] @ self.table["count"])

    @property
    def error(self) -> float:
        """The standard error of `elpd`, from the finite number of units."""
        return error_of_sum(self.table["elpd"].to_numpy(), self.observed.counts)

    @property
    def reliable(self) -> bool:
        """Whether no problem was found."""
        return not self.problems

    def __repr__(self) -> str:
        refitted = int(self.table["refitted"].sum())
        how = f"PSIS, and refits for {refitted:,}" if refitted else "PSIS"
        verdict = "reliable." if self.reliable else " ".join(["unreliable.", *self.problems])
        score = with_error(self.elpd, self.error)
        return f"Leave-one-out log score {score} over {self.observed} ({how}): {verdict}"


def error_of_sum(values: Floats, counts: Floats) -> float:
    squares = counts @ (values - np.average(values, weights=counts)) ** 2
    return math.sqrt(squares / (1 - 1 / counts.sum()))


def loo(
    model: pm.Model,
    post: xr.DataTree,
    *,
    unit: str | None = None,
    folds: int | None = None,
    var_name: str | None = None,
    random_seed: int | np.random.Generator | None = 0,
    progressbar: bool = True,
    executor: Executor | None = None,
) -> CrossValidation:
    """Score a model by leave-one-out cross-validation.

    ArviZ's Pareto-smoothed importance sampling (PSIS) gives each unit's score from the one fit.
    Where it fails, provider, mixture and hidden Markov models are refitted without those units.

    Parameters
    ----------
    model, post
        Any PyMC model with observed variables, and its draws.
    unit
        What to leave out. A provider model has "patient", and "provider" with its effect
        integrated out, which is the default if each has one row. A hidden Markov model has "row"
        and "sequence". Other models leave out rows.
    folds
        The most refits to make; 0 for none. If more units fail, each refit leaves out several.
        By default 10, but of a slow model only the first few are made, or none if those would
        cover under half of the failures. The most influential units go first, and any others are
        reported as unreliable.
    var_name
        In a model of your own, the one observed variable to score. By default all are.
    random_seed, progressbar, executor
        As for ``inference.sample``. Each refit is one task.

    Returns
    -------
    CrossValidation
        With ``.elpd``, ``.error``, ``.reliable`` and a ``.table`` by unit.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> table = pd.DataFrame({"site": list("ABC"), "deaths": [3, 9, 4], "cases": [80, 90, 70]})
    >>> model = bm.provider_model("deaths ~ 1", table, provider="site", trials="cases")
    >>> inference.loo(model, inference.sample(model, random_seed=1)).table.index.tolist()
    ['A', 'B', 'C']
    """
    require_folds(folds)
    require_executor(executor)
    fit, rng = checked_fit(model, post), np.random.default_rng(random_seed)
    return cross_validate(
        fit.units(unit, var_name), fit.posterior, folds, rng, executor, progressbar
    )


def require_folds(folds: int | None) -> None:
    require_whole("folds", _FOLDS if folds is None else folds, 0)
    if folds == 1:
        raise ValueError("`folds` must be 0, for no refits, or from 2 up.")


def cross_validate(
    units: Units,
    posterior: xr.Dataset,
    folds: int | None,
    rng: np.random.Generator,
    executor: Executor | None,
    progressbar: bool,
) -> CrossValidation:
    observed = units.observed
    if observed.counts.sum() < 2:
        raise ValueError(f"Cross-validation needs at least two units, and there are {observed}.")
    if (draws := posterior.sizes["chain"] * posterior.sizes["draw"]) < MIN_DRAWS:
        raise ValueError(f"Cross-validation needs at least {MIN_DRAWS} draws, not {draws}.")
    with one_blas_thread():
        table, fitted, variances, variance = by_importance(units, _thinned(units, posterior))

    problems, failed = [], np.flatnonzero(~table["reliable"])
    failed = failed[np.argsort((table["elpd"] - fitted)[failed])]  # the most influential first
    can_refit = len(failed) > 0 and units.without(failed[:1]) is not None
    made = _affordable_refits(units, posterior) if folds is None else folds
    if can_refit and (parts := _parts(failed, folds or _FOLDS, made)):
        streams = rng.spawn(len(parts))
        tasks = [partial(_by_refit, units, *each) for each in zip(parts, streams, strict=True)]
        for part, found in zip(
            parts, run_all(tasks, executor, "Refitting", progressbar), strict=True
        ):
            table["elpd"][part], table["reliable"][part], own_variance, converged = found
            table["refitted"][part], variances[part] = True, 0.0
            variance += own_variance
            problems += [] if converged else ["A refit did not converge."]
    left, refitted = failed[~table["refitted"][failed]], failed[table["refitted"][failed]]
    if len(weak := refitted[~table["reliable"][refitted]]):
        problems.append(f"Even after refits, few draws carry {_listed(weak, observed)}")
    if len(left):
        problems.append(f"PSIS failed for {_listed(left, observed)}")
        slow = "" if folds == 0 else " Each refit takes about as long as the sampling."
        problems += [f"Pass folds={_FOLDS} to refit without them.{slow}"] * can_refit
    if units.bias > error_of_sum(table["elpd"], observed.counts):
        problems.append(
            f"Simulated densities may lower the score by {units.bias:.1f}: give the family a "
            "smaller `tolerance=`."
        )
    variance += variances.sum() + units.bias**2
    frame = pd.DataFrame(table, observed.labels)
    frame.insert(1, "count", observed.counts.astype(np.int64))
    gain = float((fitted - table["elpd"]) @ observed.counts)
    return CrossValidation(
        frame, math.sqrt(variance), gain, tuple(dict.fromkeys(problems)), observed
    )


def _thinned(units: Units, posterior: xr.Dataset) -> xr.Dataset:
    most = int(np.clip(_MOST_CELLS // (units.rows * units.cost), _FEWEST_THINNED, _MOST_DRAWS))
    each = -(-most // posterior.sizes["chain"])
    return posterior.isel(draw=evenly_spaced(posterior.sizes["draw"], each))


def _listed(entries: Ints, observed: Observed) -> str:
    names = ", ".join(map(str, observed.labels[entries[:_NAMED]]))
    more = " and others in the table" if len(entries) > _NAMED else ""
    return f"{len(entries):,} of {observed} ({names}{more}), so the score may be off."


def _affordable_refits(units: Units, posterior: xr.Dataset) -> int:
    """A refit is taken to need the iterations that the fit did. No clock, so that seeds repeat."""
    kept, attrs = min(posterior.sizes["draw"], MAX_KEPT_DRAWS), posterior.attrs
    # Scoring a draw costs about one iteration more.
    iterations = _CHAINS * (attrs.get("tuning_steps", 0) + kept * (attrs.get("thin", 1) + 1))
    each = _ITERATION_SECONDS + _ROW_SECONDS * units.rows * units.cost
    return 1 + int(_REFIT_SECONDS / (_FIT_SECONDS + iterations * each))


def _parts(failed: Ints, folds: int, made: int) -> list[Ints]:
    """Deal the first units to the refits that are `made`, as many to each as with all `folds`.

    Refits that would leave most units as they are do not repay their time, and none is made.
    """
    made = min(made, folds, len(failed))
    dealt = failed[: made * math.ceil(len(failed) / folds)]
    worthwhile = 2 * len(dealt) >= len(failed)
    return [np.sort(dealt[first::made]) for first in range(made * worthwhile)]


def _by_refit(
    units: Units, entries: Ints, rng: np.random.Generator
) -> tuple[Floats, np.ndarray, float, bool]:
    """The entries' scores, which are reliable, the variance of their sum, and convergence."""
    specification = units.without(entries)
    assert specification is not None
    request = Request(None, None, _CHAINS, 1, 1, rng, False)
    post, diagnosis = sample_and_diagnose(specification.model(), request, {})
    logs = units.log_likelihood(_thinned(units, post["posterior"].to_dataset()), entries).T
    weights = special.softmax(logs, axis=1)
    reliable = (weights**2).sum(axis=1) * LEAST_EFFECTIVE < 1
    variance = variance_of_sum(units.observed.counts[entries] @ weights, request.chains)
    return log_sum(logs) - math.log(logs.shape[1]), reliable, variance, diagnosis.converged
