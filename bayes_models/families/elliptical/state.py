"""Allocate one chain's arrays for the kernels."""

from typing import Any

import numpy as np

from bayes_models.families.contract import BLOCK
from bayes_models.families.elliptical.kernels import core
from bayes_models.families.elliptical.kernels.cholesky import Autoregression
from bayes_models.families.elliptical.kernels.dense import TILE, Dense
from bayes_models.families.elliptical.kernels.gaps import COLUMNS
from bayes_models.families.elliptical.kernels.loadings import Loadings
from bayes_models.families.elliptical.kernels.low_rank import LowRank
from bayes_models.families.elliptical.kernels.matrix import Matrix
from bayes_models.families.elliptical.kernels.rotation import Rotation
from bayes_models.families.elliptical.kernels.steps import EllipticalState
from bayes_models.families.elliptical.layout import Layout
from bayes_models.families.elliptical.priors import Priors
from inference.arrays import Floats

_START_DOF = 10.0


def new_state(
    layout: Layout, priors: Priors, cells: Floats, incomplete: bool, slots: int
) -> EllipticalState:
    """`cells` is columns × rows in standard units. Kernels only read it, and afresh each time.

    So a family that draws latent Gaussian cells may pass an array of its own and overwrite it.
    """
    structure, d, q = layout.structure, layout.d, layout.structure.factors
    start, shared = layout.pack(_start(layout, priors))
    theta = np.concatenate([np.tile(start[0], slots + 3), shared])
    size, padded = slots + 1, -(-d // TILE) * TILE
    shape_width = d * d if structure.kind == "matrix" else d
    square = d if structure.dense else q
    unknowns = square if incomplete else 0
    listed = unknowns if structure.dense else 0
    arrays = core.Core(
        theta,
        layout.table(slots + 3),
        cells,
        incomplete,
        q,
        column_precisions=1 / priors.variances,
        shape_dof=priors.shape_dof,
        directions=priors.directions.copy(),
        bounds=np.hstack([priors.bounds, priors.volume_bounds]),
        shape_rate=np.zeros(shape_width),
        precisions=np.ones((size, d)),
        root=np.zeros((size, padded, padded) if structure.dense else (size, q + 1, d + 1)),
        inner=np.zeros((size, square, square)),
        log_norm=np.zeros((size, d + 1 if incomplete else 1)),
        sizes=np.zeros(size),
        gram=np.zeros((size, square + 2, 1 + q + d)),
        spread=np.zeros((size, shape_width)),
        block=np.ones((1 + q + d, BLOCK)),
        lines=np.zeros((core.PARTIAL + TILE, BLOCK)),
        matrices=np.zeros((3, square, square)),
        vectors=np.zeros((7, shape_width + 1)),
        indices=np.tile(np.arange(max(d, size)), (3, 1)),
        gaps=np.zeros((COLUMNS + listed, BLOCK + 1), np.int64),
        packed=np.zeros((listed, BLOCK)),
        reach=np.zeros(square + 1, np.int64),
        lane_matrix=np.zeros((unknowns, unknowns, BLOCK)),
        lane_vector=np.zeros((listed, BLOCK)),
    )
    tags: dict[str, Any] = {
        "matrix": Matrix(),
        "rotation": Rotation(np.zeros((size, square, square)), structure.ordered),
        "cholesky": Autoregression(),
    }
    return EllipticalState(
        theta[: slots * start.size].reshape(slots, start.size),
        theta[(slots + 3) * start.size :],
        arrays,
        Dense() if structure.dense else LowRank(),
        tags.get(structure.kind, Loadings(np.zeros((2, q * q)))),
    )


def _start(layout: Layout, priors: Priors) -> dict[str, np.ndarray]:
    """One component, somewhat tighter than all the rows."""
    structure, d = layout.structure, layout.d
    # Along the data's thinnest axes, clusters may be as wide as the whole.
    spreads = np.minimum(priors.spreads, np.sqrt(priors.spreads * priors.spreads.min()))
    spreads = np.maximum(spreads, 1e-6 * priors.spreads.max()) / 2
    if structure.kind not in ("matrix", "rotation"):
        spreads = priors.variances / 4
    volume = np.exp(np.log(spreads).mean())
    shape = 1 / spreads
    if structure.kind == "matrix":
        shape = priors.directions.T * shape @ priors.directions
    elif structure.ordered:
        shape = np.diff(shape, prepend=0.0) + 0.01 * shape
    bases = {"rotation": priors.directions, "factor": priors.loadings}
    values = {
        core.MEAN: np.zeros(d),
        core.MEAN_PRECISION: 1.0,
        core.DOF: _START_DOF,
        core.VOLUME: 1 / volume if structure.volume_sets_scale else 1.0,
        core.SHAPE: shape,
        core.BASIS: bases.get(
            structure.kind, np.zeros(layout.lengths["column_pair"] * structure.dense)
        ),
        core.TYPICAL_SHAPE: np.log(np.clip(spreads[-priors.bounds.shape[1] :], *priors.bounds)),
        core.TYPICAL_VOLUME: np.log(np.clip(volume, *priors.volume_bounds)),
    }
    return {part.name: np.asarray(values[which])[None] for which, part in layout.parts.items()}
