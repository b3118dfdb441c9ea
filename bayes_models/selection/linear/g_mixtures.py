"""Integrals over g, for priors that are mixtures of g-priors.

With m residual degrees of freedom in the smaller model, k added columns, B the ratio of residual
sums of squares and r = (1 − B) / B, the Bayes factor for a given g is

    B^(−m/2) · (1 + g)^(−k/2) · (1 + r / (1 + g))^(−m/2).

The last two factors are averaged over g by the trapezoid rule, in a variable t in which the
integrand is smooth and decays on both sides. The error then falls exponentially with the step.
"""

import math
from typing import NamedTuple

import numpy as np

from inference.compiled import kernel

CLOSED_FORM, ZELLNER_SIOW, HYPER_G, INTRINSIC = range(4)

#: The sum stops where the log integrand has fallen this far below its peak.
_DEPTH = 27.0
#: More than any sum: the points are all visited, and a mirror image that is not is left out.
_WHOLE = 1e300
_MOST_LOG_G = 700.0


class GMixture(NamedTuple):
    """A prior on g. `base` counts the smaller model's columns; `a` is that of the hyper-g prior."""

    kind: int
    rows: int
    base: int
    a: float


@kernel(inner=True)
def _integrand(prior: GMixture, k: int, r: float, t: float) -> tuple[float, float]:
    """The log integrand at t, less a constant, and g there."""
    growth = math.exp(t)
    power = 0.5 * k
    if prior.kind == ZELLNER_SIOW:
        g = growth
        log_prior = -0.5 * t - 0.5 * prior.rows / g
    elif prior.kind == HYPER_G:
        g, log_prior = growth, t
        power += 0.5 * prior.a
    else:  # g = n / ((size + 2) sin²ψ) with ψ uniform, and sin ψ = 1 / cosh t
        cosh = 0.5 * (growth + 1.0 / growth)
        g = prior.rows / (prior.base + k + 2.0) * cosh * cosh
        log_prior = -math.log(cosh)
    freedom = prior.rows - 1.0 - prior.base
    return log_prior - power * math.log(1.0 + g) - 0.5 * freedom * math.log1p(r / (1.0 + g)), g


@kernel(inner=True)
def _grid(prior: GMixture, k: int, r: float) -> tuple[float, float, float]:
    """A point near the peak, the step, and the log of the prior's constant."""
    fitted = r * (prior.rows - 1.0 - prior.base - k)
    if prior.kind == ZELLNER_SIOW:
        constant = 0.5 * math.log(prior.rows / (2.0 * math.pi))
        return math.log((prior.rows + fitted) / (k + 1.0)), 1.0 / math.sqrt(k + 8.0), constant
    if prior.kind == HYPER_G:
        start = math.log(max(fitted - k, 2.0) / (k + prior.a))
        return start, 1.0 / math.sqrt(k + prior.a + 16.0), math.log(0.5 * prior.a - 1.0)
    excess = max(fitted / (k + 1.0) * (prior.base + k + 2.0) / prior.rows, 1.0)
    return math.acosh(math.sqrt(excess)), 0.55 / math.sqrt(k + 8.0), -math.log(math.pi)


@kernel(inner=True)
def _trapezoid(
    prior: GMixture, k: int, r: float, shift: float, enough: float
) -> tuple[float, float, float]:
    """Sum outwards from the peak, on a grid moved by `shift` steps, until the sum is `enough`.

    Returns the log sum, the mean of g / (1 + g) and the last g.
    """
    start, step, _ = _grid(prior, k, r)
    start += shift * step
    peak, total, shrunk, g, t = -math.inf, 0.0, 0.0, 0.0, start
    for side in range(2):
        stride = step if side == 0 else -step
        t = start - side * step
        while True:
            value, g = _integrand(prior, k, r, t)
            if value > peak:
                scale = math.exp(peak - value)
                peak, total, shrunk, weight = value, total * scale, shrunk * scale, 1.0
            else:
                weight = math.exp(value - peak)
            total += weight
            shrunk += weight * g / (1.0 + g)
            if enough < math.inf and peak + math.log(total) >= enough:
                return enough, shrunk / total, g
            # The intrinsic integrand is even: once past zero, go on through its mirror image.
            mirrored = prior.kind == INTRINSIC and -start < t < 0.0
            if not (value > peak - _DEPTH or mirrored):
                break
            t += stride
    if prior.kind == INTRINSIC and t >= 0.0 and enough == math.inf:
        total, shrunk = 2.0 * total, 2.0 * shrunk
    return peak + math.log(total), shrunk / total, g


@kernel(inner=True)
def average_over_g(prior: GMixture, k: int, r: float) -> tuple[float, float]:
    """The log of the average in the module's docstring, and the posterior mean of g / (1 + g)."""
    if k == 0:  # the prior alone, whose tail may be too long to sum; there is nothing to shrink
        return 0.0, 1.0
    _, step, constant = _grid(prior, k, r)
    log_sum, shrinkage, _ = _trapezoid(prior, k, r, 0.0, math.inf)
    return log_sum + math.log(step) + constant, shrinkage


@kernel(inner=True)
def draw_g(prior: GMixture, k: int, r: float, rng: np.random.Generator) -> float:
    """Draw g given the model: a point of a randomly moved grid, in proportion to the integrand.

    The sum is the same wherever the grid lies, so the draw is as exact as the quadrature.
    """
    shift = rng.random()
    if k == 0 and prior.kind == HYPER_G:  # with `a` near 2, the prior outruns floating point
        return math.expm1(min(-math.log1p(-shift) / (0.5 * prior.a - 1.0), _MOST_LOG_G))
    log_sum = _trapezoid(prior, k, r, shift, _WHOLE)[0]
    return _trapezoid(prior, k, r, shift, log_sum + math.log(1.0 - rng.random()))[2]
