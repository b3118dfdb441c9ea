"""Sample a model with its own sampler, until it has converged or for a set number of draws."""

import logging
import time

import pymc as pm
import xarray as xr

from inference.diagnostics.convergence import has_converged
from inference.sampling.chains import open_chains
from inference.sampling.contract import Specification
from inference.sampling.request import Request
from inference.sampling.tasks import one_blas_thread
from inference.sampling.tree import labelled_data, labelled_draws

#: A run that goes on past this many draws in each chain is thinned, so that memory stays flat.
MAX_KEPT_DRAWS = 1000

_log = logging.getLogger("inference")


def sample_fast(model: pm.Model, specification: Specification, request: Request) -> xr.DataTree:
    started = time.perf_counter()
    tune, interrupted = request.tune, False

    def groups() -> dict[str, xr.Dataset]:
        return labelled_draws(model, sampler, sampler.finish(chains.draws))

    with one_blas_thread():
        sampler = specification.sampler()
        tune = sampler.default_tune if tune is None else tune
        with open_chains(specification, sampler, request) as chains:
            try:
                chains.warm_up(tune)
                chains.extend(request.draws or sampler.first_draws)
                result = groups()
                while (
                    request.draws is None
                    and 2 * chains.length * chains.thin <= sampler.max_iterations * request.thin
                    and not has_converged(specification.monitored(result["posterior"]))
                ):
                    del result  # it may be as large as the draws
                    if 2 * chains.length > MAX_KEPT_DRAWS:
                        chains.thin_by_half()
                    chains.extend(2 * chains.length)
                    result = groups()
            except KeyboardInterrupt:
                if chains.length == 0:
                    raise
                interrupted, result = True, groups()

    result["posterior"].attrs.update(
        inference_library="bayes-models",
        sampling_time=time.perf_counter() - started,
        tuning_steps=tune,
        thin=chains.thin,
    )
    post = xr.DataTree.from_dict(result | labelled_data(model))
    post.attrs.update(sampler="fast", interrupted=int(interrupted))
    return post


def add_deterministics(model: pm.Model, reference: pm.Model, post: xr.DataTree) -> None:
    """Compute the Deterministics that the user added to the declaration."""
    added = [each.name for each in model.deterministics if each.name not in reference.named_vars]
    if added and any(each.name not in post["posterior"] for each in model.free_RVs):
        _log.warning("Some free variables are not stored: inference.complete gives %s.", added)
    elif added:
        computed = pm.compute_deterministics(
            post["posterior"].to_dataset(), var_names=added, model=model, progressbar=False
        )
        post["posterior"] = post["posterior"].to_dataset().assign(computed.data_vars)
