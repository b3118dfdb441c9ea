"""One chain of a mixed graph, on the standard scale.

Rows follow y − μ = B(y − μ) + r, with r ~ N(0, Σ) and Σ = ΛΦΛ′ + V. An edge is present exactly
when its entry of B or V is not zero. The declaration's scores and margin are replaced by the
correlations R and d = margin − λ_min(W). Their prior is then, for E edges,

    Π d t(d r_ij) / MAX_MARGIN    where 0 < d λ_min(R) < MAX_MARGIN,

with t the density of Student's distribution.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_models.graphs.data import GraphData
from bayes_models.graphs.structure import Structure
from inference.arrays import Bools, Floats, Ints

#: The most cells of V that one block move changes.
MOST_CELLS = 80
#: Data are nearly singular if their scatter has an eigenvalue under this many times the rows.
_NEARLY_SINGULAR = 0.05


class Parameters(NamedTuple):
    """Views of one flat array, or of a row of it for each draw: μ, V, B, Λ, Φ, η, ρ and d."""

    mean: Floats
    error: Floats
    coef: Floats
    loading: Floats
    factor: Floats
    propensity: Floats
    parent_rate: Floats
    diagonal: Floats


def _shapes(p: int, k: int) -> list[tuple[int, ...]]:
    return [(p,), (p, p), (p, p), (p, k), (k, k), (p,), (p,), (1,)]


def unpack(flat: Floats, p: int, k: int) -> Parameters:
    shapes = _shapes(p, k)
    parts = np.split(flat, np.cumsum([np.prod(shape) for shape in shapes])[:-1], axis=-1)
    return Parameters(
        *(part.reshape(*flat.shape[:-1], *shape) for part, shape in zip(parts, shapes, strict=True))
    )


class GraphState(NamedTuple):
    """With p variables and k factors, a row's regression has 2p + k candidates; see rows.py."""

    # The structure.
    pair_rule: Ints
    arrow_rule: Ints
    loads: Bools
    learns_rates: bool
    # The data: sums and products with blanks as zero, and the rows that have blanks.
    rows: float
    nearly_singular: bool
    known_sums: Floats
    known_products: Floats
    gappy_rows: Floats
    gaps: Bools
    # The parameters, all of which are views of `flat`.
    flat: Floats
    mean: Floats
    error: Floats
    coef: Floats
    loading: Floats
    factor: Floats
    propensity: Floats
    parent_rate: Floats
    diagonal: Floats
    # Set while tuning: the rows that the likelihood counts, and each error's usual variance.
    weight: Floats
    usual: Floats
    # Σ, its inverse, the scatter of r, and the cross-products of the candidates.
    sigma: Floats
    precision: Floats
    scatter: Floats
    gram: Floats
    # One row's regression. Given its entry of `tails`, a score is normal with that precision.
    tails: Floats
    active: Ints
    ridge: Floats
    inverse: Floats
    fit: Floats
    old: Floats
    new: Floats
    shared: Floats
    slope: Floats
    # Scratch space.
    saved: Floats
    vectors: Floats
    squares: Floats
    factor_squares: Floats
    block: Floats
    cells: Ints
    members: Ints
    seen: Bools
    left: Bools


def fixed_parts(data: GraphData, structure: Structure) -> dict[str, Any]:
    """What all chains share. Copies are writable, so that one compiled signature serves."""
    filled = np.nan_to_num(data.standard)
    gappy = np.flatnonzero(data.blank.any(axis=1))
    gappy = gappy[np.lexsort(data.blank[gappy].T)]  # equal patterns share a factorisation
    complete = np.delete(filled, gappy, axis=0)
    least = np.linalg.eigvalsh(complete.T @ complete)[0]
    return {
        "pair_rule": structure.pair_rule.copy(),
        "arrow_rule": structure.arrow_rule.copy(),
        "loads": structure.loads.copy(),
        "learns_rates": structure.inclusion is None,
        "rows": float(len(filled)),
        "nearly_singular": bool(least < _NEARLY_SINGULAR * len(complete)),
        "known_sums": filled.sum(axis=0),
        "known_products": filled.T @ filled,
        "gappy_rows": np.ascontiguousarray(filled[gappy]),
        "gaps": np.ascontiguousarray(data.blank[gappy]),
    }


def new_state(fixed: dict[str, Any]) -> GraphState:
    """A state whose parameters are all zero."""
    p, k = fixed["loads"].shape
    flat, width = np.zeros(sum(int(np.prod(shape)) for shape in _shapes(p, k))), 2 * p + k
    return GraphState(
        **fixed,
        flat=flat,
        **unpack(flat, p, k)._asdict(),
        weight=np.array([fixed["rows"]]),
        usual=np.ones(p),
        sigma=np.zeros((p, p)),
        precision=np.zeros((p, p)),
        scatter=np.zeros((p, p)),
        gram=np.zeros((width, width)),
        tails=np.ones((p, p)),
        active=np.zeros(width, np.int64),
        ridge=np.zeros(width),
        inverse=np.zeros((width, width)),
        fit=np.zeros(width),
        old=np.zeros(width),
        new=np.zeros(width),
        shared=np.zeros((k, p)),
        slope=np.zeros(p),
        saved=np.zeros(len(flat)),
        vectors=np.zeros((2, width)),
        squares=np.zeros((4, p, p)),
        factor_squares=np.zeros((5, k, k)),
        block=np.zeros((MOST_CELLS + 2, MOST_CELLS)),
        cells=np.zeros((MOST_CELLS, 2), np.int64),
        members=np.zeros(p, np.int64),
        seen=np.zeros(p, bool),
        left=np.zeros((p, p), bool),
    )
