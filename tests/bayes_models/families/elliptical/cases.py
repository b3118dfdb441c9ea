"""Every structure, small tables to bind them to, and compiled loops over their kernels."""

import numpy as np
import pandas as pd
import pytest

import bayes_models as bm
from bayes_models.families import linked
from bayes_models.families.allocation import members_of, settle
from bayes_models.families.elliptical.structures import DIAGONAL, PATTERNS, resolve
from bayes_models.families.linked import Linked
from inference.compiled import kernel

COLUMNS = ["a", "b", "c"]
STRUCTURES = [
    *PATTERNS,
    "VE",
    *(bm.FactorAnalytic(2, shared, noise) for shared in (False, True) for noise in DIAGONAL),
    *(bm.ModifiedCholesky(shared, noise) for shared in (False, True) for noise in DIAGONAL),
]
#: One for each of the kernels' ways to hold a covariance.
KINDS = ["VVV", "VVI", "VEV", "VE", bm.FactorAnalytic(1), bm.ModifiedCholesky()]
TAILS = [None, "shared", "component"]


def name_of(covariance):
    return resolve(covariance, len(COLUMNS)).name


def each(structures):
    return pytest.mark.parametrize("covariance", structures, ids=name_of)


def tails_for(covariance, scale=1):
    """Structures take turns at the tails. A long run gives each structure all of them."""
    turn = STRUCTURES.index(covariance) if covariance in STRUCTURES else 1
    return TAILS if scale > 1 else [TAILS[(turn + turn // 6) % 3]]


def family(covariance, dof=None, columns=COLUMNS):
    return bm.StudentT(columns, covariance, dof) if dof else bm.Gaussian(columns, covariance)


def table(rows=40, columns=COLUMNS, missing=0.0, seed=0):
    """Correlated columns in unlike units."""
    rng, d = np.random.default_rng(seed), len(columns)
    cells = (rng.normal(size=(rows, d)) + rng.normal(size=(rows, 1))) * np.linspace(2, 5, d) + 10
    return pd.DataFrame(cells, columns=columns).mask(rng.random(cells.shape) < missing)


def bind(family, data, components=3, weights=None):
    return family.bind(data, np.ones(len(data)) if weights is None else weights, components)


@kernel()
def _run(table, rng, members, components, shared):
    for draw in range(len(shared)):
        linked.update(table, rng, members)
        linked.read_shared(table, shared[draw])
        for slot in members.slots:
            linked.read_slot(table, slot, components[draw, slot])


def posterior(bound, labels, draws=1000, weights=None, seed=0, tune=200):
    """Draws of every variable, given the rows' labels."""
    count, rng = int(labels.max()) + 1, np.random.default_rng(seed)
    states, members = Linked([bound], count), members_of(labels, count, weights)
    components = np.empty((tune + draws, count, states.width))
    shared = np.empty((tune + draws, states.shared_width))
    settle(states.table, rng, members)
    _run(states.table, rng, members, components, shared)
    return bound.unpack(components[tune:], shared[tune:])


def one_draw(draws, number=-1):
    return {name: values[number] for name, values in draws.items()}


def scatter_matrices(bound, draws):
    """Draws × components × columns × columns, from the Deterministics."""
    sd = "scale" if "dof" in draws else "sd"
    if (matrix := draws.get("covariance", draws.get("scale_matrix"))) is not None:
        return matrix
    eye = np.eye(len(bound.columns))
    if "standard_loading" not in draws:
        return draws[sd][..., None] ** 2 * eye
    loadings = draws["standard_loading"] * bound.priors.scale
    loadings = loadings.reshape(len(loadings), -1, *loadings.shape[-2:])
    return loadings.mT @ loadings + draws[f"noise_{sd}"][..., None] ** 2 * eye
