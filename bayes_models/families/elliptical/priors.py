"""Standard units and default priors, from the rows. One far row changes neither."""

from dataclasses import dataclass

import numpy as np

from bayes_models.families.elliptical.structures import Structure
from inference.arrays import Floats, Ints
from inference.decisions.draws import evenly_spaced

_CELLS_AT_ONCE = 1_000_000
_ROWS_FOR_LOADINGS = 300
#: Fewer distinct values than this are points in their own right, not the steps of a rounding.
_FEWEST_STEPS = 4


@dataclass(frozen=True, eq=False)
class Priors:
    """All but `centre` and `scale` are in standard units, (value − centre) / scale.

    A shape's precision has a prior mean of 1 / β along each of its directions. Each *typical
    variance* β is learned, and is uniform in its logarithm between two `bounds`.
    """

    centre: Floats
    scale: Floats
    variances: Floats  # of the columns: 1, unless they share a scale
    directions: Floats  # principal axes, as rows, if the structure is dense; else empty
    spreads: Floats  # the data's variance along each direction, or in each column
    bounds: Floats  # 2 × the number of typical variances of the shape
    volume_bounds: Floats  # 2 × 1
    shape_dof: float
    loadings: Floats  # factors × columns: a start

    def standardise(self, values: Floats) -> Floats:
        return (values - self.centre) / self.scale


def default_priors(
    structure: Structure, values: Floats, weights: Floats, components: int | None = None
) -> Priors:
    d = values.shape[1]
    described = np.array([_describe(column, weights) for column in values.T])
    lowest, highest, centre, sd, grain, rounding, ties = described.T.copy()
    scale = np.full(d, np.sqrt(np.mean((sd / sd.max()) ** 2)) * sd.max())
    scale = scale if structure.common_scale else sd
    variances, lower = (sd / scale) ** 2, (grain / scale) ** 2
    # Rounding took this sum of squares from the rows at a column's commonest value. Unless the
    # prior gives it back, the likeliest mixture has a spike on each value.
    hidden = ties * (rounding / scale) ** 2 / 12 * (components != 1)

    def tame(rows: slice | np.ndarray) -> Floats:
        return (np.clip(values[rows], lowest, highest) - centre) / scale

    directions, spreads, upper = np.zeros((0, d)), variances, 4 * variances
    if structure.dense:
        products, counts, step = np.zeros((d, d)), np.zeros((d, d)), _CELLS_AT_ONCE // d
        for first in range(0, len(values), step):
            block, weight = tame(slice(first, first + step)), weights[first : first + step]
            seen, block = 1.0 * ~np.isnan(block), np.nan_to_num(block)
            products += block.T * weight @ block
            counts += seen.T * weight @ seen
        eigenvalues, vectors = np.linalg.eigh(products / np.maximum(counts, 1))
        directions = vectors.T[::-1].copy()
        # Covariances taken pair by pair need not be positive definite.
        along = np.maximum(np.abs(eigenvalues[::-1]), 1e-12 * directions**2 @ variances)
        if structure.kind == "cholesky":
            lower = np.minimum(lower, 0.01 * along[-1] * variances / variances.min())
        else:
            spreads, upper = along, 4 * np.maximum(along, 1)
            lower = np.minimum(directions**2 @ lower, 0.01 * along)
            hidden = np.minimum(_along_axes(hidden, directions), ties.max() * along)

    dof = d + 2.0 if structure.kind == "matrix" else 2.0 if structure.ordered else 3.0
    lower = np.maximum(np.minimum(lower, upper / 4), hidden) / dof
    upper = np.maximum(upper, 4 * lower)
    bounds = np.array([lower, upper])
    volume_bounds = np.exp(np.log(bounds).mean(axis=1, keepdims=True))
    volume_bounds[1] = upper.mean()
    if structure.kind == "rotation":  # its axes are not those of the data
        bounds = np.tile([[bounds.min()], [bounds.max()]], 1 if structure.ordered else d)

    loadings = np.zeros((structure.factors, d))
    if structure.factors:
        rows = np.flatnonzero(weights)
        block = np.nan_to_num(tame(rows[evenly_spaced(len(rows), _ROWS_FOR_LOADINGS)]))
        _, lengths, axes = np.linalg.svd(block / np.sqrt(len(block)), full_matrices=False)
        loadings[: len(axes)] = (lengths[:, np.newaxis] * axes)[: structure.factors]
    return Priors(
        centre, scale, variances, directions, spreads, bounds, volume_bounds, dof, loadings
    )


def _along_axes(squares: Floats, directions: Floats) -> Floats:
    """Sums of squares along the directions that give each column at least its own."""
    along = directions**2 @ squares
    return along * np.max(squares / np.maximum(along @ directions**2, 1e-300))


def _describe(column: Floats, weights: Floats) -> tuple[float, ...]:
    """Limits beyond which a value is far; the mean and sd of values clipped to them; the grain.

    Then come the step of any rounding, and how often the commonest one occurs.

    The grain is the width of a dense stretch that holds 2% of the distinct values. It is below
    the spread of any sizeable cluster, and not below the step to which the values were rounded.
    """
    kept = ~np.isnan(column) & (weights > 0)
    column, weights = column[kept], weights[kept]
    if weights.max() == 1:
        distinct, counts = np.unique(column, return_counts=True)
    else:
        distinct, codes = np.unique(column, return_inverse=True)
        counts = np.bincount(codes, weights).astype(np.int64)
    # The same ranks from either end, so that a change of sign changes nothing.
    total = int(counts.sum())
    ranks = -(-total // 10) if total >= 5 else 0
    low, high = distinct[np.searchsorted(counts.cumsum(), [ranks + 1, total - ranks])]
    span = max(1, len(distinct) // 50)
    widths = distinct[span:] - distinct[:-span]
    grain = np.partition(widths, len(widths) // 20)[len(widths) // 20]
    width = high - low or np.median(np.abs(distinct[distinct != low] - low))
    lowest, highest = low - 1.5 * width, high + 1.5 * width
    clipped = (np.clip(distinct, lowest, highest) - low) / width
    mean = counts @ clipped / total
    sd = width * np.sqrt(counts @ (clipped - mean) ** 2 / total)
    centre, grain = low + width * mean, max(grain, 1e-8 * sd)
    return lowest, highest, centre, sd, grain, _step(distinct, counts), float(counts.max())


def _step(distinct: Floats, counts: Ints) -> float:
    """The step of the rounding; or the coarser one of the heaps, if only some rows were rounded.

    A heap is far commoner than the values next to it. Heaps with a void between are clusters.
    """
    gaps, padded = np.diff(distinct), np.pad(counts, 1)
    beside = np.maximum(padded[:-2], padded[2:])
    heaps = np.flatnonzero(counts - beside > 3 * np.sqrt(counts + beside))
    spans = np.diff(distinct[heaps])
    if len(spans):
        spans = spans[np.maximum.reduceat(gaps[: heaps[-1]], heaps[:-1]) < 0.7 * spans]
    steps = (each for each in (gaps, spans) if len(each) + 1 >= _FEWEST_STEPS)
    return max((float(np.quantile(each, 0.25, method="lower")) for each in steps), default=0.0)
