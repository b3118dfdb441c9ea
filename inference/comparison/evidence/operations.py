"""Run one node of a vectorised PyTensor graph in NumPy.

PyTensor's own Python code serves, except where it would visit elements or matrices one by one.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.tensor.basic import Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.linalg import Cholesky, SolveTriangular

from inference.arrays import Floats

_ELEMENTWISE: dict[type, Callable[..., Any]] = {
    ps.Add: lambda *terms: reduce(np.add, sorted(terms, key=np.size)),
    ps.Mul: lambda *terms: reduce(np.multiply, sorted(terms, key=np.size)),
    ps.Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    ps.Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    ps.Second: lambda like, value: np.broadcast_arrays(like, value)[1],
    ps.Clip: np.clip,
    ps.Identity: np.asarray,
    ps.Cast: np.asarray,
}
#: For larger matrices, a LAPACK call for each is faster than substitution across the batch.
_SMALL_MATRIX = 16


def perform(node: Any, inputs: list[Any]) -> list[Any]:
    op, direct = node.op, None
    if isinstance(op, Elemwise) and type(op.scalar_op) in _ELEMENTWISE:
        direct = _ELEMENTWISE[type(op.scalar_op)](*inputs)
    elif isinstance(op, Blockwise):
        direct = _across_batch(op.core_op, op.batch_ndim(node), inputs)
    if direct is not None:
        return [np.asarray(direct, node.outputs[0].dtype)]
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    op.perform(node, inputs, cells)
    return [cell[0] for cell in cells]


def _across_batch(op: Any, batch_ndim: int, inputs: list[Any]) -> Floats | None:
    if isinstance(op, Cholesky) and op.lower:
        with suppress(np.linalg.LinAlgError):  # PyTensor then gives NaN for the matrices at fault
            return np.linalg.cholesky(inputs[0])
    if isinstance(op, SolveTriangular) and inputs[0].shape[-1] <= _SMALL_MATRIX:
        matrices, right = inputs
        solved = _substitute(op, matrices, right if op.b_ndim == 2 else right[..., np.newaxis])
        return solved if op.b_ndim == 2 else solved[..., 0]
    if isinstance(op, Join):
        batch = np.broadcast_shapes(*(each.shape[:batch_ndim] for each in inputs))
        parts = [np.broadcast_to(each, batch + each.shape[batch_ndim:]) for each in inputs]
        return np.concatenate(parts, axis=batch_ndim + op.axis)
    return None


def _substitute(op: Any, matrices: Floats, right: Floats) -> Floats:
    size = matrices.shape[-1]
    solved = np.empty(np.broadcast_shapes(matrices.shape[:-2], right.shape[:-2]) + right.shape[-2:])
    order = range(size) if op.lower else range(size - 1, -1, -1)
    for done, row in enumerate(order):
        rest = right[..., row, :]
        for column in order[:done]:
            rest = rest - matrices[..., row, column, np.newaxis] * solved[..., column, :]
        solved[..., row, :] = rest if op.unit_diagonal else rest / matrices[..., row, row, None]
    return solved
