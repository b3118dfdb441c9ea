"""Attach a model's labels to arrays of draws."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import find_constants, find_observations

from inference.sampling.contract import Draws, FastSampler


def labelled_draws(model: pm.Model, sampler: FastSampler, draws: Draws) -> dict[str, xr.Dataset]:
    """Split a sampler's variables into the groups ``posterior`` and ``sample_stats``."""
    chains, length = next(iter(draws.values())).shape[:2]
    leading = {"chain": np.arange(chains), "draw": np.arange(length)}
    declared = {
        name: draws[name] for name in (*model.named_vars, *sampler.derived) if name in draws
    }
    dims = {**sampler.derived, **model.named_vars_to_dims}
    others = {name: values for name, values in draws.items() if name not in declared}
    return {
        "posterior": labelled_dataset(model, declared, dims, leading),
        "sample_stats": labelled_dataset(model, others, sampler.statistic_dims, leading),
    }


def labelled_data(model: pm.Model) -> dict[str, xr.Dataset]:
    """The groups ``observed_data`` and ``constant_data``, as ``pm.sample`` writes them."""
    groups = {"observed_data": find_observations(model), "constant_data": find_constants(model)}
    return {
        group: labelled_dataset(model, arrays, model.named_vars_to_dims, {})
        for group, arrays in groups.items()
        if arrays
    }


def labelled_dataset(
    model: pm.Model,
    arrays: Mapping[str, np.ndarray],
    dims: Mapping[str, tuple[str, ...]],
    leading: dict[str, np.ndarray],
) -> xr.Dataset:
    variables = {}
    for name, values in arrays.items():
        unnamed = [f"{name}_dim_{axis}" for axis in range(np.ndim(values) - len(leading))]
        variables[name] = xr.Variable((*leading, *dims.get(name, unnamed)), values)
    sizes = {dim: size for each in variables.values() for dim, size in each.sizes.items()}
    coords = {
        dim: np.arange(size) if model.coords.get(dim) is None else np.array(model.coords[dim])
        for dim, size in sizes.items()
        if dim not in leading
    }
    return xr.Dataset(variables, coords=leading | coords)
