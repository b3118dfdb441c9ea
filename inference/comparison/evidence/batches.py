"""Evaluate a PyTensor graph at many points, with NumPy where that beats compiling it."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph import Constant, FunctionGraph, clone_replace, rewrite_graph, vectorize_graph
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.tensor.rewriting.subtensor import local_blockwise_inc_subtensor

from inference.arrays import Floats
from inference.comparison.evidence.operations import perform

#: Blocks are sized so that the largest intermediate array has about this many elements.
_BLOCK_ELEMENTS = 1 << 17
#: Compiling takes seconds, so it pays only if NumPy would need this long for a point.
_SLOW_SECONDS, _OVERHEAD_SECONDS = 5e-4, 0.02
_PROBE = 32
#: Raised by an Op with no Python code, or whose results differ in shape from point to point.
_NOT_IN_NUMPY = (NotImplementedError, ValueError, TypeError, IndexError)

_REWRITES = ("ShapeOpt", "canonicalize", "stabilize", "local_check_parameter_to_ninf_switch")
_INLINE = dfs_rewriter(node_rewriter([OpFromGraph])(lambda _, node: inline_ofg_node(node)))
_BATCH_INDEXING = dfs_rewriter(local_blockwise_inc_subtensor)


class Batched:
    """A graph as a function of arrays that have one more leading axis than its inputs.

    A graph that is known to be `light` is not timed, and so is never compiled for being slow.
    """

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any], light: bool) -> None:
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
        self._evaluate, self._light = self._with_numpy, light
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
            self._plan([each[:1] for each in arrays])
        blocks = [
            self._evaluate([each[first : first + self._block] for each in arrays])
            for first in range(0, len(arrays[0]), self._block)
        ]
        return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]

    def _plan(self, point: list[Floats]) -> None:
        self._with_numpy(point)
        self._block = max(1, _BLOCK_ELEMENTS // self._largest)
        if not self._light:
            probe, started = min(self._block, _PROBE), time.thread_time()
            self._with_numpy([each.repeat(probe, axis=0) for each in point])
            if time.thread_time() - started > _OVERHEAD_SECONDS + _SLOW_SECONDS * probe:
                self._evaluate = self._point_by_point

    @cached_property
    def _program(self) -> tuple[FunctionGraph, list[Any]]:
        stable = rewrite_graph(clone_replace(self._outputs), include=_REWRITES)
        single = FunctionGraph(outputs=stable, clone=False)
        while any(isinstance(node.op, OpFromGraph) for node in single.apply_nodes):
            _INLINE.rewrite(single)
        stacks = {
            each: pt.tensor(dtype=each.dtype, shape=(None, *each.type.shape))
            for each in self._inputs
        }
        graph = FunctionGraph(list(stacks.values()), vectorize_graph(single.outputs, stacks))
        _BATCH_INDEXING.rewrite(graph)
        return graph, graph.toposort()

    def _with_numpy(self, arrays: list[Floats]) -> list[Floats]:
        graph, nodes = self._program
        known = dict(zip(graph.inputs, arrays, strict=True))

        def value(variable: Any) -> Any:
            return variable.data if isinstance(variable, Constant) else known[variable]

        for node in nodes:
            results = perform(node, [value(each) for each in node.inputs])
            known.update(zip(node.outputs, results, strict=True))
            if not self._block:
                self._largest = max(self._largest, np.size(results[0]))
        # An output that no input enters has not gained the leading axis.
        return [
            np.broadcast_to(result, (len(arrays[0]), *result.shape[result.ndim - single.ndim :]))
            for result, single in zip(map(value, graph.outputs), self._outputs, strict=True)
        ]

    @cached_property
    def _compiled(self) -> Callable[..., list[Floats]]:
        return pm.compile(self._inputs, self._outputs, on_unused_input="ignore")

    def _point_by_point(self, arrays: list[Floats]) -> list[Floats]:
        results = [self._compiled(*point) for point in zip(*arrays, strict=True)]
        return [np.stack(parts) for parts in zip(*results, strict=True)]
