"""The mixture as PyMC declares it. Finite mixtures have their labels summed out."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.abstract import _logprob
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor.random.op import RandomVariable

from bayes_models.families.allocation import UNKNOWN
from bayes_models.mixtures.data import Mixing, MixtureData
from inference.arrays import Floats

COMPONENT, OBSERVATION = "component", "observation"


def declare(data: MixtureData, mixing: Mixing) -> pm.Model:
    joint, linked = data.rows.joint, mixing.kind == "dirichlet"
    with pm.Model(coords={"observed_column": list(map(str, joint.columns))}, model=None) as model:
        model.add_coord("row", length=len(joint))
        concentration: Any = mixing.concentration.density.typical
        if mixing.learns_concentration:
            concentration = mixing.concentration.declare("concentration")
        if linked:
            # A constant length makes PyMC refuse draws that have not been completed.
            model.add_coord(COMPONENT, length=pt.constant(len(data.unit_rows), dtype="int64"))
        else:
            names = data.component_names(mixing.bound)
            model.add_coord(COMPONENT, list(map(str, names)) if data.class_names else names)
        mixer = _links(data, concentration) if linked else _log_weights(mixing, concentration)
        joint.declare(COMPONENT)
        variables = [model[name] for name in (*joint.parameters, *joint.covariates)]
        if linked:
            atoms, mixer = _atoms_in_use(mixer)
            variables = [v[atoms] if by_component(model, v.name) else v for v in variables]
        cores = (
            f"({','.join(f'n{place}_{axis}' for axis in range(each.ndim))})"
            for place, each in enumerate([mixer, *variables])
        )
        op = MixtureRV(data, linked, signature=f"{','.join(cores)}->({len(joint.columns)})")
        _, rows = op(
            mixer,
            *variables,
            size=(len(joint),),
            rng=pt.random.shared_rng(seed=None),
            return_next_rng=True,
        )
        model.register_rv(
            rows, OBSERVATION, observed=data.observations, dims=("row", "observed_column")
        )
    return model


def by_component(model: pm.Model, name: str) -> bool:
    return COMPONENT in model.named_vars_to_dims.get(name, ())


def _log_weights(mixing: Mixing, concentration: Any) -> Any:
    each = pt.full(mixing.bound, concentration / mixing.bound, "float64")
    if mixing.bound == 1:
        return pt.log(pm.Deterministic("weight", pt.constant(np.ones(1)), dims=COMPONENT))
    if mixing.kind == "fixed":
        return pt.log(pm.Dirichlet("weight", each, dims=COMPONENT))
    # Gamma(e) is Gamma(1 + e) · exp(−Exponential / e). So written, tiny weights do not underflow.
    mass = pm.Gamma("weight_mass", 1 + each, 1.0, dims=COMPONENT)
    logs = pt.log(mass) - pm.Exponential("weight_decay", 1.0, dims=COMPONENT) / each
    logs -= pt.logsumexp(logs)
    pm.Deterministic("weight", pt.exp(logs), dims=COMPONENT)
    return logs


def _links(data: MixtureData, concentration: Any) -> Any:
    """The unit that opened each unit's cluster, under an exact Dirichlet process.

    Unit j opens a cluster with probability α / (α + j), and otherwise joins that of one of the j
    earlier units. For labelled units, which come first, the outcome is observed.
    """
    units, known = len(data.unit_rows), data.rows.known
    classes = known[data.unit_rows] if len(known) else known
    classes = classes[classes != UNKNOWN]
    root, place = np.searchsorted(classes, classes), np.arange(len(classes), units)
    if len(classes):
        early = np.arange(len(classes))
        pm.Bernoulli("opens_class", concentration / (concentration + early), observed=root == early)
    if len(place):
        pm.modelcontext(None).add_coord("unit", length=len(place))
        last = np.maximum(place - 1, 0)
        opens = pm.Bernoulli("opens_cluster", concentration / (concentration + place), dims="unit")
        link = pm.DiscreteUniform("link", 0, last, dims="unit")
        # PyMC's Metropolis step proposes links out of range, which must not be used as indices.
        root = pt.concatenate([root, pt.switch(opens, place, pt.clip(link, 0, last))])
        for _ in range((units - 1).bit_length()):
            root = root[root]
    root = pm.Deterministic("cluster", pt.as_tensor(root), dims=COMPONENT)
    pm.Deterministic("n_clusters", pt.eq(root, np.arange(units)).sum())
    return root


def _atoms_in_use(root: Any) -> tuple[Any, Any]:
    """The units that opened a cluster, and each unit's place among those."""
    opened = pt.eq(root, pt.arange(root.shape[0]))
    return opened.nonzero()[0], (opened.cumsum() - 1)[root]


class MixtureRV(RandomVariable):
    """Rows given the log-weights (if `linked`, each unit's cluster) and the families' variables.

    A row's log-density is of its observed cells and any known class, times its count. A draw has
    every cell.
    """

    __props__ = (*RandomVariable.__props__, "data", "linked")
    name, dtype = "mixture", "float64"
    _print_name = ("Mixture", "\\operatorname{Mixture}")

    def __init__(self, data: MixtureData, linked: bool, **options: Any) -> None:
        self.data, self.linked = data, linked
        super().__init__(**options)

    def __str__(self) -> str:
        return "mixture_rv"

    def split(self, parameters: tuple[Any, ...]) -> tuple[Any, dict[str, Any]]:
        """Take off the axis by which the parameters broadcast over rows, and name them."""
        joint = self.data.rows.joint
        mixer, *variables = (each[0] for each in parameters)
        return mixer, dict(zip((*joint.parameters, *joint.covariates), variables, strict=True))

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> Floats:
        (joint, _, known), (mixer, variables) = self.data.rows, self.split(arguments[:-1])
        if self.linked:
            labels = rng.choice(mixer, len(joint))  # stays only for a row that counts for nothing
            labels[self.data.unit_rows] = mixer
        else:
            weights = np.exp(mixer)
            labels = rng.choice(len(weights), len(joint), p=weights / weights.sum())
            labels = np.where(known == UNKNOWN, labels, known) if len(known) else labels
        return joint.blank().fill(variables, labels, rng)


@_logprob.register(MixtureRV)
def _log_density(
    op: MixtureRV, values: Any, rng: Any, size: Any, *parameters: Any, **_: Any
) -> Any:
    (joint, counts, known), (mixer, variables) = op.data.rows, op.split(parameters)
    logs = joint.log_density(variables, values[0])
    if op.linked:
        return pt.zeros(len(joint))[op.data.unit_rows].inc(logs[op.data.unit_rows, mixer])
    logs += mixer
    total = pt.logsumexp(logs, axis=1)
    if len(known):
        total = pt.switch(known == UNKNOWN, total, logs[np.arange(len(known)), known.clip(0)])
    return total if (counts == 1).all() else counts * total


@numba_core_rv_funcify.register(MixtureRV)
def _draw_in_python(op: MixtureRV, node: Any) -> None:
    """All rows are drawn by one call into NumPy, so PyTensor's warning about speed is idle."""
    warnings.filterwarnings("ignore", f"Numba will use object mode to run {op}")
    raise NotImplementedError
