"""Sample any model with ``pm.sample``, until it has converged or for a set number of draws."""

from dataclasses import replace
from functools import partial
from typing import Any

import pymc as pm
import xarray as xr

from inference.diagnostics.convergence import MIN_ESS, judge
from inference.sampling.request import Request
from inference.sampling.tasks import run_all

#: ``pm.sample`` cannot resume a run, so each of these lengths is a new one.
RUN_LENGTHS = (1000, 4000, 16_000)


def sample_generic(model: pm.Model, request: Request, options: dict[str, Any]) -> xr.DataTree:
    if request.executor is not None:
        # One task, as PyMC seeds its chains together; one core, as workers may not start processes.
        alone = replace(request, cores=1, progressbar=False, executor=None)
        task = partial(sample_generic, model, alone, options)
        return run_all([task], request.executor, "Sampling", request.progressbar)[0]
    for draws in RUN_LENGTHS if request.draws is None else (request.draws,):
        post = pm.sample(
            draws * request.thin,
            tune=request.tune,
            chains=request.chains,
            cores=request.cores,
            random_seed=request.rng,
            progressbar=request.progressbar,
            model=model,
            **{"compute_convergence_checks": False} | options,
        )
        sizes = post["posterior"].sizes
        interrupted = sizes["draw"] < draws * request.thin or sizes["chain"] < request.chains
        if request.thin > 1:
            post = post.isel(draw=slice(None, None, request.thin), missing_dims="ignore")
        post.attrs.update(sampler="pymc", interrupted=int(interrupted))
        if interrupted or request.draws is not None:
            break
        table = judge(model, post).table
        out_of_reach = table["ess_bulk"].min() * RUN_LENGTHS[-1] / draws < MIN_ESS
        if table["converged"].all() or out_of_reach:
            break
    return post
