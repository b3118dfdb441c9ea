"""Sample any model with ``pm.sample``, until it has converged or for a set number of draws."""

from typing import Any

import pymc as pm
import xarray as xr

from inference.diagnostics.convergence import MIN_ESS, diagnose
from inference.sampling.request import Request

#: ``pm.sample`` cannot resume a run, so each of these lengths is a new one.
RUN_LENGTHS = (1000, 4000, 16_000)


def sample_generic(model: pm.Model, request: Request, options: dict[str, Any]) -> xr.DataTree:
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
        table = diagnose(model, post).table
        out_of_reach = table["ess_bulk"].min() * RUN_LENGTHS[-1] / draws < MIN_ESS
        if table["converged"].all() or out_of_reach:
            break
    return post
