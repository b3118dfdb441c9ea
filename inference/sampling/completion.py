"""``inference.complete``: draw the free variables that a fast sampler did not store."""

import numpy as np
import pymc as pm
import xarray as xr

from inference.arguments import require_whole
from inference.decisions.draws import evenly_spaced
from inference.sampling.contract import Specification, find_specification
from inference.sampling.fast import add_deterministics
from inference.sampling.provenance import check_variables, checked_specification
from inference.sampling.tree import labelled_dataset


def complete(
    model: pm.Model, post: xr.DataTree, *, draws: int = 100, random_seed: int | None = 0
) -> xr.DataTree:
    """Return draws that hold every free variable of the model, as PyMC's own functions need.

    A fast sampler does not store free variables that are as large as the data, such as the links
    of a Dirichlet-process mixture. ``pm.sample_posterior_predictive`` would take those from their
    prior. This draws them from their posterior, given each of some stored draws, and computes any
    Deterministics that were added to the model.

    Parameters
    ----------
    model, post
        Any model and draws of it. Draws that lack nothing are returned as they are.
    draws
        How many draws of each chain to complete, evenly spaced.
    random_seed
        Makes the result repeatable.

    Examples
    --------
    >>> import bayes_models as bm, inference, pandas as pd
    >>> table = pd.DataFrame({"calls": [0, 1, 2, 1, 19, 24, 22]})
    >>> model = bm.mixture_model(table, [bm.Poisson("calls")], components="dirichlet")
    >>> post = inference.sample(model, random_seed=1)
    >>> inference.complete(model, post, draws=10).posterior["link"].shape
    (4, 10, 7)
    """
    require_whole("draws", draws, 1)
    specification = find_specification(model)
    if specification is None:
        check_variables(model, post)
        return post
    checked_specification(model, post, Specification)
    if all(variable.name in post["posterior"] for variable in model.free_RVs):
        return post

    stored = post["posterior"].to_dataset()
    stored = stored.isel(draw=evenly_spaced(stored.sizes["draw"], draws))
    variables = specification.complete(stored, np.random.default_rng(random_seed))
    leading = {dim: stored[dim].to_numpy() for dim in ("chain", "draw")}
    posterior = labelled_dataset(model, variables, model.named_vars_to_dims, leading)
    groups = {name: post[name] for name in ("observed_data", "constant_data") if name in post}
    tree = xr.DataTree.from_dict({"posterior": posterior.assign_attrs(stored.attrs), **groups})
    tree.attrs.update(post.attrs)
    add_deterministics(model, specification.reference, tree)
    return tree
