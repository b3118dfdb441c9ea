"""Draws and probabilities of a standard normal on an interval, exact however far out it lies."""

import math

import numpy as np

from inference.compiled import kernel

_ROOT_HALF = math.sqrt(0.5)
_HALF_LOG_2_PI = 0.5 * math.log(2 * math.pi)


@kernel(inner=True)
def normal_above(rng: np.random.Generator, lower: float) -> float:
    """A standard normal draw given that it exceeds `lower`. A bound that is NaN gives NaN."""
    if lower < 0.5:
        while True:
            x = rng.standard_normal()
            if lower >= 0.0:
                x = abs(x)
            if x > lower:
                return x
    return _tail_draw(rng, lower, math.inf)


@kernel(inner=True)
def normal_between(rng: np.random.Generator, lower: float, upper: float) -> float:
    """A standard normal draw given that it lies between two bounds, which may be infinite.

    Equal bounds give their value. Bounds that are out of order or NaN give NaN.
    """
    if not lower < upper:
        return lower if lower == upper else math.nan
    sign = 1.0
    if -lower > upper:
        sign, lower, upper = -1.0, -upper, -lower
    nearest = max(lower, 0.0)
    if (upper - nearest) * (upper + nearest) < 2.0:  # the density falls by less than a factor e
        while True:
            x = lower + (upper - lower) * rng.random()
            if 2.0 * rng.standard_exponential() >= (x - nearest) * (x + nearest):
                return sign * x
    if lower >= 0.5:
        return sign * _tail_draw(rng, lower, upper)
    while True:
        x = normal_above(rng, lower)
        if x < upper:
            return sign * x


@kernel(inner=True)
def _tail_draw(rng: np.random.Generator, lower: float, upper: float) -> float:
    """Rejection from the best shifted exponential (Robert, 1995)."""
    if not lower < math.inf:
        return lower
    gap = 2.0 / (lower + math.sqrt(lower * lower + 4.0))  # the rate, less the bound
    while True:
        excess = rng.standard_exponential() / (lower + gap)
        if 2.0 * rng.standard_exponential() >= (excess - gap) ** 2 and lower + excess <= upper:
            return lower + excess


@kernel(inner=True)
def log_normal_cdf(x: float) -> float:
    """log Φ(x), with a small relative error in both tails."""
    if x > 0.0:
        return math.log1p(-0.5 * math.erfc(x * _ROOT_HALF))
    if x > -35.0:
        return math.log(0.5 * math.erfc(-x * _ROOT_HALF))
    r = 1.0 / (x * x)
    series = -r * (1.0 - 3.0 * r * (1.0 - 5.0 * r * (1.0 - 7.0 * r * (1.0 - 9.0 * r))))
    return -0.5 * x * x - math.log(-x) - _HALF_LOG_2_PI + math.log1p(series)


@kernel(inner=True)
def log_normal_mass(lower: float, upper: float) -> float:
    """log(Φ(upper) − Φ(lower)), for bounds that may be infinite; −inf for an empty interval."""
    if lower >= upper:
        return -math.inf
    if lower > -upper:
        lower, upper = -upper, -lower
    width, middle = upper - lower, 0.5 * (lower + upper)
    if width * max(1.0, -middle) < 1e-3:  # the difference would lose its digits
        curvature = (middle * middle - 1.0) * width * width / 24.0
        return math.log(width) - 0.5 * middle * middle - _HALF_LOG_2_PI + curvature
    log_upper = log_normal_cdf(upper)
    return log_upper + math.log(-math.expm1(log_normal_cdf(lower) - log_upper))
