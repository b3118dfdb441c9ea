"""Refuse a posterior that comes from another model or other data."""

import json
import re
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from inference.sampling.contract import Specification, find_specification
from inference.sampling.edits import find_difference
from inference.sampling.tree import labelled_data


def provenance(specification: Specification | None, edit: str | None) -> dict[str, str]:
    """Attributes that record which model a posterior belongs to."""
    if specification is None:
        return {}
    return {"settings": json.dumps(specification.settings), "edit": edit or ""}


def checked_specification[S: Specification](model: pm.Model, post: xr.DataTree, kind: type[S]) -> S:
    """Return the model's specification, once it is sure that `post` holds draws of this model."""
    specification = find_specification(model)
    if not isinstance(specification, kind):
        wanted = kind.__name__.replace("Specification", "Model")
        wanted = re.sub("(?=[A-Z])", " ", wanted).lower().replace("markov", "Markov")
        name = specification and specification.settings.get("model")
        got = f"a {name}" if name else "another"
        raise ValueError(f"This needs a{wanted} from bayes_models, and got {got} model.")
    reference = specification.reference
    check_origin(model, post, specification, reference)
    if post.attrs.get("sampler") != "fast":
        # Summaries read the specification's data, which an edit may have replaced in the model.
        check_data(reference, post)
    return specification


def check_origin(
    model: pm.Model, post: xr.DataTree, specification: Specification, reference: pm.Model
) -> None:
    """Require draws of this model as it now stands; `reference` is its declaration."""
    check_variables(model, post, optional=specification.omitted)
    check_data(model, post)
    if "settings" in post.attrs:
        stored = json.loads(post.attrs["settings"])
        for name, value in json.loads(json.dumps(specification.settings)).items():
            # A posterior that was saved before a setting existed does not have it.
            if name in stored and not _same_setting(stored[name], value):
                raise _mismatch(f"it was sampled with {name} = {stored[name]}, not {value}")
        edit = find_difference(model, reference)
        if bool(edit) != bool(post.attrs["edit"]):
            when = "the model" if edit else "the model that was sampled"
            raise _mismatch(f"in {when}, {edit or post.attrs['edit']}")


def check_variables(model: pm.Model, post: xr.DataTree, optional: tuple[str, ...] = ()) -> None:
    """Require every free variable of the model, on the model's coordinates."""
    if not isinstance(post, xr.DataTree) or "posterior" not in post.children:
        raise TypeError(
            "Expected the DataTree that sampling returned, with a posterior group. This "
            f"{type(post).__name__} is not one: pass the result of inference.sample(model), or "
            "for a saved posterior that of xarray.open_datatree(path)."
        )
    posterior = post["posterior"]
    if not {"chain", "draw"} <= set(posterior.dims):
        raise ValueError(
            "The posterior needs the dimensions chain and draw. To keep one chain, select it "
            "with a list: post.sel(chain=[0])."
        )
    for variable in model.free_RVs:
        if variable.name not in posterior and variable.name not in optional:
            raise _mismatch(f"it has no draws of {variable.name!r}")
    for dim, labels in model.coords.items():
        if labels is None or dim not in posterior.coords:
            continue
        if not np.array_equal(posterior[dim].to_numpy().astype(str), np.array(labels).astype(str)):
            raise _mismatch(f"its {dim!r} labels differ")


def check_data(model: pm.Model, post: xr.DataTree) -> None:
    """Require the data that were stored with the draws to be the model's."""
    for group, expected in labelled_data(model).items():
        for name, values in expected.items():
            if group in post.children and name in post[group]:
                stored = post[group][str(name)].to_numpy()
                if not _same_numbers(stored, values.to_numpy()):
                    raise _mismatch(
                        f"it was fitted to other data ({name!r} differs). To change a model's "
                        "data, build it again from the new table"
                    )


def _same_numbers(left: np.ndarray, right: np.ndarray) -> bool:
    if left.shape != right.shape:
        return False
    if np.array_equal(left, right, equal_nan=True):
        return True
    # Centring and data-dependent priors round differently from one machine to the next.
    left, right = left.astype(float), right.astype(float)
    spread = np.std(np.nan_to_num(np.atleast_1d(right)), axis=0)
    return bool(np.isclose(left, right, rtol=1e-12, atol=1e-9 * spread, equal_nan=True).all())


def _same_setting(left: Any, right: Any) -> bool:
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same_setting(left[k], right[k]) for k in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_same_setting, left, right))
    if isinstance(left, float) and isinstance(right, float):
        return bool(np.isclose(left, right, rtol=1e-9, atol=0))
    return bool(left == right)


def _mismatch(reason: str) -> ValueError:
    return ValueError(f"The posterior does not belong to this model: {reason}.")
