"""The sine model of Singh, Hnizdo and Demchuk (2002) for two angles.

With a and b the angles less their directions, the density is exp(κ₁ cos a + κ₂ cos b + λ sin a
sin b) / C. Given a, the angle b is von Mises with concentration r(a) = √(κ₂² + λ² sin² a), so a
has the density 2π I₀(r(a)) exp(κ₁ cos a) / C, and C is the integral of that numerator.

The numerator is a mixture of von Mises kernels, none more concentrated than R = √(κ₁² + λ²). That
bounds the error of the midpoint rule on the half circle by about exp(−2 nodes² / R), whether there
is one mode or two, and the curvature of the logarithm by R.
"""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.polynomial import Chebyshev, Polynomial
from pymc.distributions.dist_math import i0e
from pytensor.gradient import disconnected_grad
from scipy import special

from bayes_models.numerics.elementary import exp_into
from bayes_models.numerics.logarithm import vector_log
from inference.arrays import Floats
from inference.subroutines import subroutine

LOG_2_PI = math.log(2 * math.pi)
_NODES_PER_ROOT, _FEWEST_NODES = 4.2, 7

# Rules of these sizes lie end to end in `NODES`, as cosines and squared sines.
_SIZES = 8 * np.unique(np.ceil(1.3 ** np.arange(28)).astype(np.int64))
MOST_NODES = int(_SIZES[-1])
_MIDPOINTS = np.concatenate([(np.arange(size) + 0.5) * np.pi / size for size in _SIZES])
NODES = np.stack([np.cos(_MIDPOINTS), np.sin(_MIDPOINTS) ** 2])

# √(x + 8) exp(−x) I₀(x) is a smooth function of (x − 8) / (x + 8): one polynomial, good to 1e-13.
_POLYNOMIAL = Chebyshev.interpolate(
    lambda t: special.i0e(8 * (1 + t) / (1 - t)) * np.sqrt(16 / (1 - t)), 35
).convert(kind=Polynomial)
# Horner's rule runs over cubics: a loop over all the terms would be too long to vectorise.
_CUBICS = _POLYNOMIAL.coef.reshape(-1, 4)[::-1].copy()


@subroutine(hot=True)
def log_i0_in_place(squares: Floats) -> None:
    """Replace each x² with log I₀(x)."""
    for i in range(len(squares)):
        x = math.sqrt(squares[i])
        inverse = 1.0 / (x + 8.0)
        t, series = (x - 8.0) * inverse, 0.0
        square = t * t
        for k in range(len(_CUBICS)):
            low, high = _CUBICS[k, 0] + _CUBICS[k, 1] * t, _CUBICS[k, 2] + _CUBICS[k, 3] * t
            series = series * (square * square) + low + high * square
        squares[i] = x + 0.5 * vector_log(series * series * inverse)


@subroutine(hot=True)
def log_constant(first: float, second: float, link: float, nodes: Floats, work: Floats) -> float:
    """log C for κ₁, κ₂ and λ. `nodes` is `NODES`, and `work` is 2 × `MOST_NODES`."""
    outer, inner = min(first, second), max(first, second)
    wanted = _NODES_PER_ROOT * (outer * outer + link * link) ** 0.25 + _FEWEST_NODES
    level = start = 0
    while _SIZES[level] < wanted and level + 1 < len(_SIZES):
        start += _SIZES[level]
        level += 1
    size = _SIZES[level]
    cosines, squared_sines = nodes[0, start:], nodes[1, start:]
    logs, terms = work[0, :size], work[1, :size]
    for i in range(size):
        logs[i] = inner * inner + link * link * squared_sines[i]
    log_i0_in_place(logs)
    peak = total = 0.0
    for i in range(size):
        logs[i] += outer * cosines[i]
        peak = max(peak, logs[i])
    for i in range(size):
        logs[i] -= peak
    exp_into(logs, terms)
    for i in range(size):
        total += terms[i]
    return 2 * LOG_2_PI + peak + math.log(total / size)


def symbolic_log_i0(x: Any) -> Any:
    return x + pt.log(i0e(x))


def symbolic_log_constant(first: Any, second: Any, link: Any) -> Any:
    """log C for vectors of κ₁, κ₂ and λ."""
    reach = disconnected_grad(pt.max(first**2 + link**2)) ** 0.25
    reach = pt.switch(reach < MOST_NODES, reach, 0.0)  # a diverging trajectory may bring NaN
    size = (_NODES_PER_ROOT * reach + _FEWEST_NODES + 1).astype("int64")
    a = ((pt.arange(size) + 0.5) * np.pi / size)[:, np.newaxis]
    logs = first * pt.cos(a) + symbolic_log_i0(pt.sqrt(second**2 + (link * pt.sin(a)) ** 2))
    peak = disconnected_grad(logs.max(axis=0))
    return 2 * LOG_2_PI + peak + pt.log(pt.exp(logs - peak).mean(axis=0))


def draw_given(
    other: Floats, concentration: Floats, link: Floats, rng: np.random.Generator
) -> Floats:
    """One angle given the other, both less their directions."""
    pull = link * np.sin(other)
    return rng.vonmises(np.arctan2(pull, concentration), np.hypot(pull, concentration))


def draw_first(
    first: float, second: float, link: float, count: int, rng: np.random.Generator
) -> Floats:
    """The first angle less its direction, by rejection from steps that the curvature bounds."""

    def log_density(a: Floats) -> Floats:
        r = np.hypot(second, link * np.sin(a))
        return first * np.cos(a) + r + np.log(special.i0e(r))

    curvature = math.hypot(first, link)
    edges, width = np.linspace(0, np.pi, 16 + int(6 * math.sqrt(curvature)), retstep=True)
    heights = log_density(edges)
    roof = np.maximum(heights[:-1], heights[1:]) + curvature * width**2 / 8
    cumulative = np.exp(roof - roof.max()).cumsum()
    angles = np.zeros(0)
    while len(angles) < count:
        where, within, height = rng.random((3, 4 + 3 * (count - len(angles)) // 2))
        cells = np.searchsorted(cumulative, where * cumulative[-1])
        tried = edges[cells] + width * within
        angles = np.append(angles, tried[height < np.exp(log_density(tried) - roof[cells])])
    return np.copysign(angles[:count], rng.random(count) - 0.5)
