"""``inference.evidence``: choose between a model's own route and bridge sampling."""

import numpy as np
import pymc as pm
import xarray as xr

from inference.comparison.evidence.bridge import bridge
from inference.comparison.evidence.result import Evidence
from inference.comparison.evidence.space import Space
from inference.sampling.contract import find_specification
from inference.sampling.provenance import check_data, check_variables


def evidence(model: pm.Model, post: xr.DataTree, *, random_seed: int | None = 0) -> Evidence:
    """Return the log marginal likelihood, with its Monte Carlo error and a verdict."""
    if find_specification(model) is not None or model.potentials or model.discrete_value_vars:
        raise ValueError("Evidence needs a plain continuous model with no Potential.")
    check_variables(model, post)
    check_data(model, post)
    posterior = post["posterior"].to_dataset()
    arrays = {rv.name: posterior[rv.name].to_numpy() for rv in model.free_RVs}
    values = {name: each.reshape(-1, *each.shape[2:]) for name, each in arrays.items()}
    space = Space(model, values)
    density = space.function(None)
    points = space.points(values).reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)
    return bridge(points, lambda at: density(at)[0], np.random.default_rng(random_seed))
