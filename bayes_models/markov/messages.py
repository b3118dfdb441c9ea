"""Message passing along a Markov chain. It knows nothing of families, times or sequences.

The chain enters row t by the stochastic matrix ``matrices[kinds[t]]``. A gap is a power of the
transition matrix, and the start of a sequence is a matrix whose rows are all the initial
distribution. Before the first row the chain is in state 0.

``odds[j, t]`` is the density of row t in state j, over that of the state in which it is greatest.
``filtered[t]`` is proportional to P(state at t | rows up to t). Messages are rescaled only when
they grow small, which keeps divisions out of the recursion. Nothing that matters can underflow
while every entry of `matrices` is at least `SMALLEST`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayes_models.families.allocation import fill_uniform
from bayes_models.markov.unrolled import local_vector, unrolled
from inference.arrays import Floats, Ints
from inference.compiled import kernel
from inference.subroutines import subroutine

SMALLEST = 1e-60
_RESCALE_BELOW = 1e-30


@unrolled
def filter_forward(
    states: int, matrices: Floats, kinds: Ints, odds: Floats, filtered: Floats, first: int
) -> float:
    """Fill in `filtered` for a stretch of rows that starts at `first`, as `odds` does.

    Returns the log of the scale taken out. The log-likelihood is the sum of these, plus the log of
    the sum of the last row of `filtered`.
    """
    now, coming = local_vector(), local_vector()
    for j in range(states):
        now[j] = filtered[first - 1, j] if first else 1.0 * (j == 0)
    log_scale, out, entered = 0.0, filtered[first:], kinds[first:]
    for t in range(min(odds.shape[1], len(entered))):
        kind, total = np.uint64(entered[t]), 0.0
        for j in range(states):
            predicted = 0.0
            for i in range(states):
                predicted += now[i] * matrices[kind, i, j]
            coming[j] = predicted * odds[j, t]
            total += coming[j]
        if total < _RESCALE_BELOW:
            log_scale += math.log(total)
            for j in range(states):
                coming[j] /= total
        for j in range(states):
            out[t, j] = now[j] = coming[j]
    return log_scale


@unrolled
def _sample_backward(
    states: int,
    matrices: Floats,
    kinds: Ints,
    filtered: Floats,
    uniform: Floats,
    first: int,
    labels: Ints,
    counts: Ints,
) -> None:
    """Draw the states of ``len(uniform)`` rows from `first`, given the state of the row after them.

    The moves out of those rows are added to `counts`, which is shaped as `matrices`.
    """
    label = np.uint64(labels[first + len(uniform)])
    for back in range(len(uniform)):
        t = np.uint64(first + len(uniform) - 1 - back)
        kind, following, total = np.uint64(kinds[t + np.uint64(1)]), label, 0.0
        for i in range(states):
            total += filtered[t, i] * matrices[kind, i, following]
        # Staying is tried first: the processor predicts that branch, and runs ahead.
        left = uniform[back] * total - filtered[t, following] * matrices[kind, following, following]
        if left >= 0.0:
            for i in range(states):
                weight = filtered[t, i] * matrices[kind, i, following]
                weight = 0.0 if np.uint64(i) == following else weight
                label = np.uint64(i) if (left >= 0.0) & (weight > 0.0) else label
                left -= weight
        labels[t] = label
        counts[kind, label, following] += 1


@unrolled
def _smooth_backward(
    states: int,
    matrices: Floats,
    kinds: Ints,
    odds: Floats,
    filtered: Floats,
    smoothed: Floats,
    later: Floats,
    gradient: Floats,
) -> None:
    """Add P(state j at t | all rows) to ``smoothed[j, t]``. The other outputs may be empty.

    ``later[j, t]`` is set in proportion to p(rows after t | state j at t). The derivatives of the
    log-likelihood by the entries of `matrices` are added to `gradient`.
    """
    message, weighted, now = local_vector(), local_vector(), local_vector()
    for j in range(states):
        message[j], weighted[j] = 1.0, 0.0
    kind, last = np.uint64(0), len(kinds) - 1
    for back in range(last + 1):
        t, total = np.uint64(last - back), 0.0
        for j in range(states):
            total += filtered[t, j] * message[j]
        scale = 1.0 / total
        for j in range(states):
            now[j] = filtered[t, j] * scale
        for j in range(states):
            smoothed[j, t] += now[j] * message[j]
        if len(later):
            for j in range(states):
                later[j, t] = message[j]
        if len(gradient):  # of the move out of this row
            for i in range(states):
                for j in range(states):
                    gradient[kind, i, j] += now[i] * weighted[j]
        kind, size = np.uint64(kinds[t]), 0.0
        for j in range(states):
            size += message[j]
            weighted[j] = odds[j, t] * message[j]
        while 0.0 < size < _RESCALE_BELOW:  # an `if` would be compiled to a division at every row
            size /= _RESCALE_BELOW
            for j in range(states):
                weighted[j] /= _RESCALE_BELOW
        for i in range(states):
            message[i] = 0.0
            for j in range(states):
                message[i] += matrices[kind, i, j] * weighted[j]
    for j in range(states if len(gradient) else 0):
        gradient[kind, 0, j] += weighted[j] / message[0]


@kernel()
def smooth(
    matrices: Floats,
    kinds: Ints,
    odds: Floats,
    filtered: Floats,
    smoothed: Floats,
    later: Floats,
    gradient: Floats,
) -> None:
    """As `_smooth_backward`."""
    _smooth_backward(len(odds), matrices, kinds, odds, filtered, smoothed, later, gradient)


@kernel()
def sample_path(
    rng: np.random.Generator,
    matrices: Floats,
    kinds: Ints,
    filtered: Floats,
    scratch: Floats,
    labels: Ints,
    counts: Ints,
) -> None:
    """Draw all states jointly, and add their moves to `counts`. `scratch` is of any length."""
    last, states = len(labels) - 1, filtered.shape[1]
    labels[last] = _pick(filtered[last], rng.random())
    while last:
        uniform = scratch[: min(len(scratch), last)]
        fill_uniform(rng, uniform)
        last -= len(uniform)
        _sample_backward(states, matrices, kinds, filtered, uniform, last, labels, counts)
    counts[kinds[0], 0, labels[0]] += 1


@subroutine()
def _pick(weights: Floats, uniform: float) -> int:
    """An index with probability in proportion to its weight."""
    left, chosen = 0.0, 0
    for j in range(len(weights)):
        left += uniform * weights[j]
    for j in range(len(weights)):
        if left >= 0.0 and weights[j] > 0.0:
            chosen = j
        left -= weights[j]
    return chosen


@kernel()
def predict_states(matrices: Floats, kinds: Ints, filtered: Floats, out: Floats) -> None:
    """Set ``out[j, t]`` to P(state j at t | rows before t)."""
    states = len(out)
    for j in range(states):
        out[j, 0] = matrices[kinds[0], 0, j]
    for t in range(1, len(kinds)):
        total = 0.0
        for i in range(states):
            total += filtered[t - 1, i]
        for j in range(states):
            predicted = 0.0
            for i in range(states):
                predicted += filtered[t - 1, i] * matrices[kinds[t], i, j]
            out[j, t] = predicted / total


@kernel(reorder=True)
def add_filtered(filtered: Floats, out: Floats) -> None:
    """Add P(state j at t | rows up to t) to ``out[t, j]``."""
    for t in range(len(filtered)):
        total = 0.0
        for j in range(filtered.shape[1]):
            total += filtered[t, j]
        for j in range(filtered.shape[1]):
            out[t, j] += filtered[t, j] / total


def best_path(log_matrices: Floats, kinds: Ints, log_density: Floats) -> Ints:
    """Viterbi's algorithm. `log_density` is states × rows."""
    path = np.empty(len(kinds), np.int64)
    origins = np.zeros(log_density.shape[::-1], np.uint8)
    _best_path(log_matrices, kinds, log_density, origins, np.zeros((2, len(log_density))), path)
    return path


@kernel()
def _best_path(
    log_matrices: Floats,
    kinds: Ints,
    log_density: Floats,
    origins: NDArray[np.uint8],
    scores: Floats,
    path: Ints,
) -> None:
    states, leader = len(log_density), 0
    for t in range(len(kinds)):
        before, now = scores[t % 2], scores[1 - t % 2]
        lead, leader = before[leader], 0
        for j in range(states):
            best = -math.inf
            for i in range(states if t else 1):
                score = before[i] - lead + log_matrices[kinds[t], i, j]
                if score > best:
                    best, origins[t, j] = score, i
            now[j] = best + log_density[j, t]
            if now[j] > now[leader]:
                leader = j
    for t in range(len(kinds) - 1, -1, -1):
        path[t] = leader
        leader = int(origins[t, leader])


@kernel()
def simulate_path(matrices: Floats, kinds: Ints, uniform: Floats, path: Ints) -> None:
    """Run the chain with no data."""
    state = 0
    for t in range(len(kinds)):
        path[t] = state = _pick(matrices[kinds[t], state], uniform[t])
