"""Draw the links and atoms of a Dirichlet process, given a draw of its weights and clusters.

Beside the occupied clusters lies a Dirichlet process of its own, which the data say nothing about.
It is drawn afresh, then each unit's cluster given all the atoms, and then the links given those.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pytensor.compile.mode import Mode

from bayes_models.families.allocation import UNKNOWN
from bayes_models.families.draws import draw_labels, flat_draws, mean_probabilities
from bayes_models.mixtures.data import Mixing, MixtureData
from bayes_models.mixtures.declaration import COMPONENT, by_component
from bayes_models.mixtures.posterior import SIZE, packed
from inference.arrays import Floats, Ints
from inference.sampling.contract import Draws

MAX_CELLS = 200_000_000
#: Sticks are broken until no more than this is left, which a sum of weights cannot hold.
_ROUNDING = 1e-17
#: Atoms for those sticks are drawn with the units' own. This many are usually enough.
_SPARE_ATOMS = 64


def complete_links(
    data: MixtureData, mixing: Mixing, posterior: xr.Dataset, rng: np.random.Generator
) -> Draws:
    units, leading = len(data.unit_rows), (posterior.sizes["chain"], posterior.sizes["draw"])
    joint = data.rows.joint
    with pm.Model(model=None) as prior:
        prior.add_coord(COMPONENT, length=units + _SPARE_ATOMS)
        joint.declare(COMPONENT)
    names = [variable.name for variable in prior.free_RVs + prior.deterministics]
    atoms = [name for name in names if by_component(prior, name)]
    given = [variable for variable in prior.free_RVs if variable.name not in atoms]
    names += ["concentration"] * mixing.learns_concentration
    stored = flat_draws(posterior, [*names, "weight", SIZE])
    cells = units * sum(stored[name][:, 0].size for name in atoms)
    if cells > MAX_CELLS:
        raise ValueError(
            f"Completing these draws takes {cells:,} numbers, over the limit of {MAX_CELLS:,}. "
            "Ask for fewer with `draws=`."
        )
    mode = Mode(linker="py", optimizer=None)  # compiling would take longer than drawing
    seed = int(rng.integers(2**63))
    # PyTensor would factorise matrices one by one, so the families compute the Deterministics.
    drawn = [n for n in atoms if prior[n] in prior.free_RVs or n in joint.parameters]
    from_prior = pm.compile(
        given, [prior[n] for n in drawn], random_seed=seed, mode=mode, on_unused_input="ignore"
    )

    completed: dict[str, np.ndarray] = {}
    for number, place in enumerate(np.ndindex(leading)):
        draw = {name: values[number] for name, values in stored.items()}
        draw.setdefault("concentration", np.float64(mixing.concentration.density.typical))

        def new_atoms(draw: Draws = draw) -> Draws:
            new = draw | dict(zip(drawn, from_prior(*(draw[v.name] for v in given)), strict=True))
            derived = joint.unpack(*joint.pack({n: new[n][np.newaxis] for n in joint.parameters}))
            return {name: new[name] if name in drawn else derived[name][0] for name in atoms}

        whole = {name: draw[name] for name in names} | _complete(data, draw, new_atoms, rng)
        for name, values in whole.items():
            if name not in completed:
                completed[name] = np.empty((*leading, *values.shape), values.dtype)
            completed[name][place] = values
    return completed


def _complete(
    data: MixtureData, draw: Draws, new_atoms: Callable[[], Draws], rng: np.random.Generator
) -> Draws:
    rows, units, occupied = data.rows, len(data.unit_rows), draw[SIZE] > 0
    tail = _sticks(draw["weight"][~occupied].sum(), float(draw["concentration"]), rng)
    fresh = [new_atoms() for _ in range(-(-(units + len(tail)) // (units + _SPARE_ATOMS)))]
    result, atoms = {}, {}
    for name in fresh[0]:
        result[name], spare = np.split(np.concatenate([each[name] for each in fresh]), [units])
        atoms[name] = np.concatenate([draw[name][occupied], spare])
    weights = np.append(draw["weight"][occupied], tail)
    measure = draw | {name: values[: len(weights)] for name, values in atoms.items()}
    single = {
        name: np.asarray(v)[np.newaxis] for name, v in (measure | {"weight": weights}).items()
    }
    probabilities = mean_probabilities(rows.joint, packed(rows, single), rows.known)
    labels = draw_labels(probabilities[:, data.unit_rows], rng)

    numbers, used = pd.factorize(labels)
    openers = np.unique(numbers, return_index=True)[1]
    for name, values in result.items():
        values[openers] = atoms[name][used]
    result |= {"cluster": openers[numbers], "n_clusters": np.array(len(used))}
    unlabelled = slice(int(rows.counts[rows.known != UNKNOWN].sum()) if rows.classes else 0, None)
    opens = result["cluster"] == np.arange(units)
    links = _links(numbers, opens, rng)
    return result | {"opens_cluster": 1 * opens[unlabelled], "link": links[unlabelled]}


def _sticks(mass: float, concentration: float, rng: np.random.Generator) -> Floats:
    weights = []
    while mass > _ROUNDING:
        weights.append(-mass * np.expm1(-rng.standard_exponential() / concentration))
        mass -= weights[-1]
    return np.array(weights)


def _links(numbers: Ints, opens: np.ndarray, rng: np.random.Generator) -> Ints:
    """Each unit links to an earlier one of its cluster, or to any earlier one if it opens it."""
    order, uniform = np.argsort(numbers, kind="stable"), rng.random(len(numbers))
    starts = np.searchsorted(numbers[order], numbers[order])
    links = np.empty_like(order)
    links[order] = order[starts + (uniform[order] * (np.arange(len(order)) - starts)).astype(int)]
    return np.where(opens, (uniform * np.arange(len(order))).astype(int), links)
