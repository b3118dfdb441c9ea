"""Products and inverses that skip zeros, and the covariance that the parameters give."""

import math

from bayes_models.families.elliptical.kernels.linear import (
    add_multiple,
    copy,
    log_diagonal,
    multiply,
    set_to,
)
from bayes_models.graphs.sampler.state import GraphState
from bayes_models.numerics.cholesky import factorise_leading
from bayes_models.numerics.dot import dot
from inference.arrays import Floats
from inference.subroutines import subroutine


@subroutine()
def product(left: Floats, right: Floats, out: Floats) -> None:
    for i in range(len(left)):
        set_to(out[i], 0.0)
        for j in range(len(right)):
            if left[i, j] != 0.0:
                add_multiple(out[i], left[i, j], right[j])


@subroutine()
def transpose(matrix: Floats) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            matrix[i, j], matrix[j, i] = matrix[j, i], matrix[i, j]


@subroutine()
def sandwich(outer: Floats, middle: Floats, half: Floats, out: Floats) -> None:
    """outer · middle · outer′ for a symmetric middle, which `out` may be."""
    product(outer, middle, half)
    transpose(half)
    product(outer, half, out)


@subroutine()
def invert(matrix: Floats, work: Floats, out: Floats) -> float:
    """Invert a positive definite matrix, and return its log-determinant."""
    size = len(matrix)
    for i in range(size):
        copy(out[i], matrix[i])
    factorise_leading(out, size)
    log_det = 2.0 * log_diagonal(out, size)
    for i in range(size):  # the inverse of the Cholesky factor
        set_to(work[i], 0.0)
        work[i, i] = 1.0
        for j in range(i):
            if out[i, j] != 0.0:
                add_multiple(work[i, : j + 1], -out[i, j], work[j])
        multiply(work[i], 1.0 / out[i, i])
    for i in range(size):
        set_to(out[i], 0.0)
        for j in range(i, size):
            if work[j, i] != 0.0:
                add_multiple(out[i, : i + 1], work[j, i], work[j])
        for j in range(i):
            out[j, i] = out[i, j]
    return log_det


@subroutine()
def log_likelihood(
    covariance: Floats, scatter: Floats, rows: float, work: Floats, precision: Floats
) -> float:
    """Of zero-mean normal rows, up to a constant. The covariance's inverse goes to `precision`."""
    total = rows * invert(covariance, work, precision)
    for i in range(len(scatter)):
        total += dot(precision[i], scatter[i])
    return -0.5 * total


@subroutine()
def is_definite(matrix: Floats, size: int) -> bool:
    """Whether the leading part is positive definite. It is overwritten."""
    return factorise_leading(matrix, size)


@subroutine()
def share(state: GraphState, f: int) -> None:
    """Set ``shared[f]`` to column f of ΛΦ: the covariances of r with that factor."""
    for j in range(len(state.mean)):
        state.shared[f, j] = dot(state.loading[j], state.factor[f])


@subroutine()
def common(state: GraphState, i: int, j: int) -> float:
    """An entry of ΛΦΛ′."""
    total = 0.0
    for f in range(len(state.factor)):
        if state.loads[i, f]:
            total += state.loading[i, f] * dot(state.factor[f], state.loading[j])
    return total


@subroutine()
def assemble(state: GraphState) -> None:
    """Set Σ from the parameters."""
    for f in range(len(state.factor)):
        share(state, f)
    for i in range(len(state.mean)):
        copy(state.sigma[i], state.error[i])
        for f in range(len(state.factor)):
            if state.loads[i, f]:
                add_multiple(state.sigma[i], state.loading[i, f], state.shared[f])


@subroutine()
def set_filter(state: GraphState, out: Floats) -> None:
    """I − B, which turns rows into their residuals r."""
    for i in range(len(out)):
        set_to(out[i], 0.0)
        add_multiple(out[i], -1.0, state.coef[i])
        out[i, i] = 1.0


@subroutine(inline=True)
def logit(chance: float) -> float:
    return math.log(chance / (1.0 - chance))
