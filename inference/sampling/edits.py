"""Tell whether a model still is what its specification declares."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.type import RandomType

from inference.sampling.contract import Specification


def find_edit(model: pm.Model, specification: Specification) -> str | None:
    """Name a change that the user made to the model, or return None if there is none.

    Added Deterministics leave the posterior as it was, and do not count.
    """
    return find_difference(model, specification.reference)


def find_difference(model: pm.Model, reference: pm.Model) -> str | None:
    """As `find_edit`, against a fresh declaration."""
    for role, noun in [
        ("free_RVs", "free variable"),
        ("observed_RVs", "observed variable"),
        ("potentials", "Potential"),
    ]:
        ours, theirs = (_names(getattr(each, role)) for each in (reference, model))
        if theirs - ours:
            return f"the {noun} {min(theirs - ours)!r} was added"
        if ours - theirs:
            return f"{min(ours - theirs)!r} is no longer a {noun}"
    if lost := _names(reference.deterministics) - _names(model.deterministics):
        return f"{min(lost)!r} is no longer a Deterministic"
    for dim, labels in reference.coords.items():
        if model.coords.get(dim) != labels:
            return f"the coordinate {dim!r} was changed"
    for variable in reference.free_RVs:
        twin = model[variable.name]
        if type(model.rvs_to_transforms[twin]) is not type(reference.rvs_to_transforms[variable]):
            return f"the transform of {variable.name!r} was changed"
        if not np.array_equal(
            model.rvs_to_initial_values[twin], reference.rvs_to_initial_values[variable]
        ):
            return f"the initial value of {variable.name!r} was set"

    variables = reference.basic_RVs + reference.potentials + reference.deterministics
    names = [variable.name for variable in variables]
    if _same_graphs(model, reference, names):
        return None
    changed = next((name for name in names if not _same_graphs(model, reference, [name])), None)
    return f"the definition or data of {changed!r} changed" if changed else "its graph was rewired"


def _names(variables: list[Any]) -> set[str]:
    return {variable.name for variable in variables}


def _same_graphs(model: pm.Model, reference: pm.Model, names: list[str]) -> bool:
    theirs, ours = _outputs(model, names), _outputs(reference, names)
    their_inputs, our_inputs = (
        [variable for variable in ancestors(outputs) if isinstance(variable, SharedVariable)]
        for outputs in (theirs, ours)
    )
    return (
        len(their_inputs) == len(our_inputs)
        and equal_computations(theirs, ours, their_inputs, our_inputs)
        and all(
            isinstance(left.type, RandomType)
            or np.array_equal(
                left.get_value(borrow=True), right.get_value(borrow=True), equal_nan=True
            )
            for left, right in zip(their_inputs, our_inputs, strict=True)
        )
    )


def _outputs(model: pm.Model, names: list[str]) -> list[Any]:
    variables = [model[name] for name in names]
    outputs = variables + [model.rvs_to_values[v] for v in variables if v in model.observed_RVs]
    # A Deterministic wraps its expression in a view, which copying a model removes.
    plain: dict[Any, Any] = {}
    for node in toposort(outputs):
        inputs = [plain.get(each, each) for each in node.inputs]
        if type(node.op) is ViewOp:
            plain[node.outputs[0]] = inputs[0]
        elif inputs != node.inputs:
            plain.update(zip(node.outputs, node.clone_with_new_inputs(inputs).outputs, strict=True))
    return [plain.get(each, each) for each in outputs]
