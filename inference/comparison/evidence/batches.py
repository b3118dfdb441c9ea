"""Evaluate a PyTensor graph at many points, with NumPy where that beats compiling it."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, FunctionGraph, clone_replace, rewrite_graph, vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import Elemwise

from inference.arrays import Floats

#: Blocks are sized so that the largest intermediate array has about this many elements.
_BLOCK_ELEMENTS = 1 << 17
#: Compiling takes seconds, so it pays only if NumPy would need this long for a point.
_SLOW_SECONDS, _OVERHEAD_SECONDS = 5e-4, 0.01
_PROBE = 32
#: Raised by an Op with no Python code, or whose results differ in shape from point to point.
_NOT_IN_NUMPY = (NotImplementedError, ValueError, TypeError, IndexError)

# PyTensor's own Python code for these would visit the elements one by one.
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


class Batched:
    """A graph as a function of arrays that have one more leading axis than its inputs."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        shared = [each for each in ancestors(outputs) if isinstance(each, SharedVariable)]
        self._inputs = [each.type() for each in inputs]
        fixed = {
            each: pt.constant(each.get_value(borrow=True))
            for each in shared
            if isinstance(each.type, pt.TensorType)
        }
        self._outputs = clone_replace(
            list(outputs), fixed | dict(zip(inputs, self._inputs, strict=True))
        )
        self._evaluate = self._with_numpy
        self._block, self._largest = 0, 1

    def __call__(self, *arrays: Floats) -> list[Floats]:
        with np.errstate(all="ignore"):
            try:
                return self._in_blocks(arrays)
            except _NOT_IN_NUMPY:
                if self._evaluate == self._point_by_point:
                    raise
                self._evaluate, self._block = self._point_by_point, len(arrays[0])
                return self._in_blocks(arrays)

    def _in_blocks(self, arrays: Sequence[Floats]) -> list[Floats]:
        if not self._block:
            self._plan(arrays)
        blocks = [
            self._evaluate([each[first : first + self._block] for each in arrays])
            for first in range(0, len(arrays[0]), self._block)
        ]
        return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]

    def _plan(self, arrays: Sequence[Floats]) -> None:
        self._with_numpy([each[:1] for each in arrays])
        self._block = max(1, _BLOCK_ELEMENTS // self._largest)
        probe, started = min(self._block, _PROBE), time.thread_time()
        self._with_numpy([each[:probe] for each in arrays])
        if time.thread_time() - started > _OVERHEAD_SECONDS + _SLOW_SECONDS * probe:
            self._evaluate = self._point_by_point

    @cached_property
    def _program(self) -> tuple[FunctionGraph, list[Any]]:
        stable = rewrite_graph(
            self._outputs,
            include=("canonicalize", "stabilize", "local_check_parameter_to_ninf_switch"),
        )
        stacks = {
            each: pt.tensor(dtype=each.dtype, shape=(None, *each.type.shape))
            for each in self._inputs
        }
        graph = FunctionGraph(list(stacks.values()), vectorize_graph(stable, stacks))
        return graph, graph.toposort()

    def _with_numpy(self, arrays: list[Floats]) -> list[Floats]:
        graph, nodes = self._program
        known = dict(zip(graph.inputs, arrays, strict=True))

        def value(variable: Any) -> Any:
            return variable.data if isinstance(variable, Constant) else known[variable]

        for node in nodes:
            results = _perform(node, [value(each) for each in node.inputs])
            known.update(zip(node.outputs, results, strict=True))
            if not self._block:
                self._largest = max(self._largest, np.size(results[0]))
        return [
            np.broadcast_to(value(stacked), (len(arrays[0]), *np.shape(value(stacked))[-n:][:n]))
            for stacked, n in zip(graph.outputs, (each.ndim for each in self._outputs), strict=True)
        ]

    @cached_property
    def _compiled(self) -> Callable[..., list[Floats]]:
        return pm.compile(self._inputs, self._outputs, on_unused_input="ignore")

    def _point_by_point(self, arrays: list[Floats]) -> list[Floats]:
        results = [self._compiled(*point) for point in zip(*arrays, strict=True)]
        return [np.stack(parts) for parts in zip(*results, strict=True)]


def _perform(node: Any, inputs: list[Any]) -> list[Any]:
    if isinstance(node.op, Elemwise) and (direct := _ELEMENTWISE.get(type(node.op.scalar_op))):
        return [np.asarray(direct(*inputs), node.outputs[0].dtype)]
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, cells)
    return [cell[0] for cell in cells]
