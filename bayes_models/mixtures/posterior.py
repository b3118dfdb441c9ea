"""From a posterior by any sampler to relabelled weights and parameters."""

import numpy as np
import xarray as xr

from bayes_models.families.draws import ComponentDraws, flat_draws
from bayes_models.families.relabel import relabelling
from bayes_models.mixtures.data import Mixing, Rows
from bayes_models.mixtures.declaration import COMPONENT
from inference.arrays import Floats, Ints

#: Only the fast sampler records this, and its draws are relabelled already.
SIZE = "component_size"


def relabelled_order(rows: Rows, draws: ComponentDraws, sizes: Floats | None) -> Ints:
    """The order for `ComponentDraws.permuted`. Given `sizes`, empty components just go last."""
    total = rows.counts.sum()
    if sizes is None:
        return relabelling(rows.joint, draws, total, rows.known, rows.counts)
    occupied = (sizes > 0) | (np.arange(sizes.shape[1]) < rows.classes)
    order = np.argsort(~occupied, axis=1, kind="stable")
    first = order[:, : occupied.sum(axis=1).max()]
    leading = draws._replace(weights=draws.weights * occupied).permuted(first)
    within = relabelling(rows.joint, leading, total, rows.known, rows.counts)
    first[:] = np.take_along_axis(first, within, axis=1)
    return order


def parameter_draws(
    rows: Rows, mixing: Mixing, posterior: xr.Dataset, most: int | None = None, relabel: bool = True
) -> dict[str, Floats]:
    """Draws of ``weight``, of the families' parameters, and of `SIZE` if it was recorded."""
    names = rows.joint.parameters
    by_component = [name for name in names if COMPONENT in posterior[name].dims]
    if "weight" in posterior:
        variables = flat_draws(posterior, ["weight", *[SIZE] * (SIZE in posterior), *names], most)
    else:
        linked = ["cluster", *["concentration"] * mixing.learns_concentration]
        variables = _from_links(flat_draws(posterior, names + linked, most), by_component, mixing)
    if relabel and SIZE not in posterior:
        order = _foreign_order(rows, mixing, variables)
        for name in ["weight", *by_component]:
            variables[name] = variables[name][np.arange(len(order))[:, np.newaxis], order]
    return variables


def packed(rows: Rows, variables: dict[str, Floats]) -> ComponentDraws:
    return ComponentDraws(variables["weight"], *rows.joint.pack(variables))


def relabelled(rows: Rows, mixing: Mixing, posterior: xr.Dataset) -> xr.Dataset:
    """Another sampler's draws of a finite mixture, relabelled."""
    order = _foreign_order(rows, mixing, parameter_draws(rows, mixing, posterior, relabel=False))
    shape = posterior.sizes["chain"], posterior.sizes["draw"], -1
    places = xr.Variable(("chain", "draw", COMPONENT), order.reshape(shape))
    moved = posterior.drop_vars(COMPONENT).isel({COMPONENT: places})
    return moved.assign_coords({COMPONENT: posterior[COMPONENT]})


def _foreign_order(rows: Rows, mixing: Mixing, variables: dict[str, Floats]) -> Ints:
    weights = variables["weight"]
    least = np.minimum(0.1 / rows.counts.sum(), weights.max(axis=1, keepdims=True))
    sizes = None if mixing.kind == "fixed" else (weights >= least).astype(float)
    return relabelled_order(rows, packed(rows, variables), sizes)


def _from_links(
    variables: dict[str, Floats], by_component: list[str], mixing: Mixing
) -> dict[str, Floats]:
    """The atoms in use, with weights drawn given the partition. An unused atom takes the rest."""
    roots = variables.pop("cluster").astype(np.int64)
    alpha = variables.pop("concentration", mixing.concentration.density.typical)
    sizes = np.array([np.bincount(each, minlength=len(each)) for each in roots], float)
    used = np.count_nonzero(sizes, axis=1)
    kept = np.argsort(sizes == 0, axis=1, kind="stable")[:, : used.max() + 1]
    shapes = np.take_along_axis(sizes, kept, axis=1)
    shapes += (np.arange(kept.shape[1]) == used[:, np.newaxis]) * np.reshape(alpha, (-1, 1))
    masses = np.random.default_rng(0).standard_gamma(shapes)
    atoms = {name: variables[name][np.arange(len(kept))[:, None], kept] for name in by_component}
    return variables | atoms | {"weight": masses / masses.sum(axis=1, keepdims=True)}
