"""The forward algorithm as a PyTensor Op, with the gradient that the backward pass gives."""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from bayes_models.markov.messages import SMALLEST, filter_forward, smooth
from bayes_models.markov.powers import copy_matrix, new_products, pull_back, raise_base, raise_each
from bayes_models.markov.unrolled import MAX_STATES
from bayes_models.numerics.elementary import exp_into
from inference.arrays import Floats, Ints
from inference.compiled import kernel, source_digest
from inference.subroutines import subroutine

#: Caps the derivative by an entry that is zero, since PyTensor goes on to multiply it by zero.
_LOG_STEEPEST = 700.0


class Forward(Op):
    """The log-likelihood of a hidden Markov chain, and its derivatives by the first two inputs.

    The inputs are log-densities (states × rows), stochastic matrices, a power for each matrix, and
    the matrix by which each row is entered, as ``messages.py`` describes.
    """

    __props__ = ()

    def make_node(self, log_density: Any, bases: Any, powers: Any, kinds: Any) -> Apply:
        inputs = [pt.as_tensor(log_density, ndim=2), pt.as_tensor(bases, ndim=3)]
        inputs = [each.astype("float64") for each in inputs]
        indices = [pt.as_tensor(each, ndim=1).astype("int64") for each in (powers, kinds)]
        return Apply(self, inputs + indices, [pt.dscalar(), inputs[0].type(), inputs[1].type()])

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [(), shapes[0], shapes[1]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True] * 3] * 2 + [[False] * 3] * 2

    def perform(self, node: Apply, inputs: list[Any], outputs: list[Any]) -> None:
        results = forward(*(np.array(each, order="C") for each in inputs))
        for output, result in zip(outputs, results, strict=True):
            output[0] = np.asarray(result)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if all(isinstance(each.type, DisconnectedType) for each in cotangents[1:]):
            slopes = [cotangents[0] * output for output in outputs[1:]]
        else:
            slopes = [grad_not_implemented(self, i, inputs[i], "no Hessian") for i in range(2)]
        return [*slopes, DisconnectedType()(), DisconnectedType()()]


@register_funcify_default_op_cache_key(Forward)
def _funcify(op: Forward, node: Apply, **_: Any) -> tuple[Any, int]:
    @numba_njit
    def hidden_markov_forward(log_density: Any, bases: Any, powers: Any, kinds: Any) -> Any:
        # Copies have one type whatever the graph gives, so the kernel is compiled only once.
        value, by_density, by_bases = forward(
            log_density.copy(), bases.copy(), powers.copy(), kinds.copy()
        )
        return np.asarray(value), by_density, by_bases

    return hidden_markov_forward, int(source_digest(__name__), 16)


@kernel(allocates=True)
def forward(
    log_density: Floats, bases: Floats, powers: Ints, kinds: Ints
) -> tuple[float, Floats, Floats]:
    """As `Forward`. It overwrites `log_density`."""
    states, rows = log_density.shape
    if bases.shape[1] != states or bases.shape[2] != states or len(kinds) != rows:
        raise ValueError("The transitions do not match the numbers of states and steps.")
    strays = 0
    for t in range(rows):
        strays += (kinds[t] < 0) | (kinds[t] >= len(bases))
    if strays:
        raise ValueError("Varying transitions need a matrix for each step.")
    products, matrices = new_products(states), np.empty(bases.shape)
    raise_each(bases, powers, products, matrices)
    scalable = states <= MAX_STATES
    for entry in matrices.reshape(-1):
        scalable &= entry >= SMALLEST
    smoothed, gradient = np.zeros((states, rows)), np.zeros(bases.shape)
    if scalable:
        value = _scaled(matrices, kinds, log_density, smoothed, gradient)
    else:
        value = _in_logs(matrices, kinds, log_density, smoothed, gradient)
    for kind in range(len(bases)):
        if powers[kind] > 1:
            copy_matrix(bases[kind], products.values[0])
            depth = raise_base(products, powers[kind])
            copy_matrix(gradient[kind], products.gradients[depth])
            pull_back(products, depth)
            copy_matrix(products.gradients[0], gradient[kind])
    return value, smoothed, gradient


@subroutine(hot=True, allocates=True)
def _scaled(
    matrices: Floats, kinds: Ints, log_density: Floats, smoothed: Floats, gradient: Floats
) -> float:
    states, rows = log_density.shape
    peaks, filtered = np.full(rows, -math.inf), np.empty((rows, states))
    odds, shifted, value, check = log_density, np.empty(rows), 0.0, 0.0
    for j in range(states):
        logs = log_density[j]
        for t in range(rows):
            peaks[t] = logs[t] if logs[t] > peaks[t] else peaks[t]
            check += logs[t]
    for t in range(rows):
        value += peaks[t]
    if math.isnan(check) or rows == 0 or not math.isfinite(value):
        return check if math.isnan(check) else value
    for j in range(states):
        logs = log_density[j]
        for t in range(rows):
            shifted[t] = logs[t] - peaks[t]
        exp_into(shifted, odds[j])
    value += filter_forward(states, matrices, kinds, odds, filtered, 0)
    smooth(matrices, kinds, odds, filtered, smoothed, odds[:0], gradient)
    total = 0.0
    for j in range(states):
        total += filtered[rows - 1, j]
    return value + math.log(total)


@subroutine()
def _log_dot(logs: Floats, others: Floats) -> float:
    peak, total = -math.inf, 0.0
    for i in range(len(logs)):
        term = logs[i] + others[i]
        peak = term if term > peak or math.isnan(term) else peak
    if not math.isfinite(peak):
        return peak
    for i in range(len(logs)):
        total += math.exp(logs[i] + others[i] - peak)
    return peak + math.log(total)


@subroutine(allocates=True)
def _in_logs(
    matrices: Floats, kinds: Ints, log_density: Floats, smoothed: Floats, gradient: Floats
) -> float:
    """Slower, but right where some moves are impossible and a state may fall far behind."""
    states, rows = log_density.shape
    logs, reverse = np.empty(matrices.shape), np.empty(matrices.shape)
    for kind in range(len(matrices)):
        for i in range(states):
            for j in range(states):
                logs[kind, i, j] = reverse[kind, j, i] = math.log(matrices[kind, i, j])
    ahead, behind, weighted = np.zeros((rows + 1, states)), np.zeros(states), np.empty(states)
    for j in range(1, states):
        ahead[0, j] = -math.inf
    for t in range(rows):
        for j in range(states):
            ahead[t + 1, j] = _log_dot(ahead[t], reverse[kinds[t], j]) + log_density[j, t]
    value = _log_dot(ahead[rows], behind)
    for t in range(rows - 1 if math.isfinite(value) else -1, -1, -1):
        for j in range(states):
            smoothed[j, t] = math.exp(ahead[t + 1, j] + behind[j] - value)
            weighted[j] = log_density[j, t] + behind[j]
        for i in range(states):
            behind[i] = _log_dot(logs[kinds[t], i], weighted)
            for j in range(states):
                slope = ahead[t, i] + weighted[j] - value
                gradient[kinds[t], i, j] += math.exp(min(slope, _LOG_STEEPEST))
    return value
