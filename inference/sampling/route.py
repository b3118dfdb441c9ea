"""``inference.sample``: choose between a model's own sampler and PyMC's."""

import logging
import os
import warnings
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from inference.diagnostics.convergence import ConvergenceWarning, Diagnosis, judge
from inference.sampling.contract import find_specification
from inference.sampling.edits import find_edit
from inference.sampling.fast import add_deterministics, sample_fast
from inference.sampling.generic import sample_generic
from inference.sampling.provenance import provenance
from inference.sampling.request import Request

#: The version of the saved posterior's layout: its groups, variable names and attributes.
FORMAT_VERSION = 1

_log = logging.getLogger("inference")


def sample(
    model: pm.Model | None = None,
    draws: int | None = None,
    *,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    thin: int = 1,
    random_seed: int | np.random.Generator | None = None,
    progressbar: bool = True,
    executor: Executor | None = None,
    **pymc_options: Any,
) -> xr.DataTree:
    """Draw from a model's posterior.

    A model from ``bayes_models`` is sampled by its own exact sampler. One that has been edited,
    or any other model, is sampled by ``pm.sample``, and a logged message says so. Ctrl-C returns
    the draws so far.

    Parameters
    ----------
    model
        Any PyMC model; by default that of the enclosing ``with`` block.
    draws
        Draws to keep in each chain. By default sampling goes on, up to a bound, until every
        reported quantity has R-hat ≤ 1.01 and a bulk effective sample size of at least 400.
    tune
        Warm-up iterations of each chain. The default depends on the sampler.
    chains, cores
        How many chains to run, and how many at once. The draws do not depend on `cores`.
    thin
        Iterations for each kept draw.
    random_seed
        A seed or generator that makes the draws repeatable.
    progressbar
        Show progress in a terminal or notebook.
    executor
        Runs the chains as its tasks, with the same draws: a process pool, say, or a Dask client's
        ``get_executor()``.
    **pymc_options
        Further arguments of ``pm.sample``, for the models that it samples.

    Returns
    -------
    xarray.DataTree
        As from ``pm.sample``. Its ``attrs`` hold ``sampler`` ("fast" or "pymc"), ``converged``,
        ``problems`` and ``interrupted``. A `ConvergenceWarning` is given if it has not converged.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> table = pd.DataFrame({"site": list("ABC"), "deaths": [3, 9, 4], "cases": [80, 90, 70]})
    >>> model = bm.provider_model("deaths ~ 1", table, provider="site", trials="cases")
    >>> inference.sample(model, random_seed=1).posterior["provider_effect"].dims
    ('chain', 'draw', 'provider')
    """
    cores = (os.cpu_count() or 1) if cores is None else cores
    rng = np.random.default_rng(random_seed)
    request = Request(draws, tune, chains, cores, thin, rng, bool(progressbar), executor)
    post, diagnosis = sample_and_diagnose(pm.modelcontext(model), request, pymc_options)
    if not diagnosis.converged:
        warnings.warn(diagnosis.verdict, ConvergenceWarning, stacklevel=2)
    return post


def sample_and_diagnose(
    model: pm.Model, request: Request, pymc_options: dict[str, Any]
) -> tuple[xr.DataTree, Diagnosis]:
    """As `sample`, for callers that report a failure to converge in their own way."""
    specification = find_specification(model)
    edit = None if specification is None else find_edit(model, specification)
    if specification is not None and edit is None:
        if pymc_options:
            raise TypeError(
                f"This model's own sampler has no option {min(pymc_options)!r}. "
                "It takes draws, tune, chains, cores, thin and random_seed, among others. "
                "To use PyMC's samplers and their options, call pm.sample(model=model)."
            )
        post = sample_fast(model, specification, request)
        add_deterministics(model, specification.reference, post)
    else:
        reason = f"was edited ({edit})" if edit else "has no fast sampler"
        _log.warning("The model %s: sampling it with pm.sample.", reason)
        post = sample_generic(model, request, pymc_options)

    diagnosis = judge(model, post)
    post.attrs.update(
        provenance(specification, edit),
        format_version=FORMAT_VERSION,
        converged=int(diagnosis.converged),
        problems="\n".join(diagnosis.problems),
    )
    return post, diagnosis
