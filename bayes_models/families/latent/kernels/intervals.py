"""The mass of a standard normal on many intervals at once, and points within them.

`numerics.truncated_normal` takes one interval at a time. These loops vectorise, and are good to
about ten digits out to 37 standard deviations. They work on one array of `LINES` numbers, in which
each quantity has a line of `BLOCK`: known offsets tell the compiler that lines do not overlap.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from bayes_models.families.contract import BLOCK
from bayes_models.numerics.logarithm import vector_log
from inference.arrays import Floats
from inference.subroutines import subroutine

LINES = 14 * BLOCK
(
    LOWER, UPPER, LOWER_DENSITY, UPPER_DENSITY, LOWER_TAIL, UPPER_TAIL, MASS, SHARE, POINT, SIDE,
    OFFSET, WEIGHT, LOGS, SPARE,
) = range(0, LINES, BLOCK)  # fmt: skip
#: No mass, or product of masses, is less.
FLOOR = 1e-300
#: Stands for an infinite bound.
FAR = 1e30

_EDGE = 37.0
_LOG2_E = 1 / math.log(2)
_POWER_OF_2 = tuple(
    math.log(2) ** order / math.factorial(order) / math.sqrt(2 * math.pi) for order in range(10)
)


def _series(
    function: Callable[[Floats], Floats], first: float, last: float, degree: int
) -> tuple[float, float, tuple[float, ...]]:
    """a, b and the coefficients, from the constant up, of the function of v in t = a + b v."""
    middle, half = (first + last) / 2, (last - first) / 2
    nodes = chebyshev.chebpts1(degree + 1)
    fitted = chebyshev.chebfit(nodes, function(middle + half * nodes), degree)
    return -middle / half, 1 / half, tuple(chebyshev.cheb2poly(fitted).tolist())


# Mills's ratio over v, where v = 1 / (x + 4.5); and −x v², where Φ(x) = exp(−1 / (2 v⁴)).
_MILLS_A, _MILLS_B, _MILLS = _series(
    lambda v: math.sqrt(math.pi / 2) * special.erfcx((1 / v - 4.5) / math.sqrt(2)) / v,
    1 / (_EDGE + 4.5), 1 / 4.5, 15,
)  # fmt: skip
_QUANTILE_A, _QUANTILE_B, _QUANTILE = _series(
    lambda v: -special.ndtri_exp(-0.5 / v**4) * v**2, 0.16, 0.93, 15
)


@subroutine(inline=True)
def _polynomial(c: tuple[float, ...], t: float) -> float:
    """Of degree 15, by Estrin's scheme, whose steps do not wait for one another."""
    t2 = t * t
    t4 = t2 * t2
    low = (c[0] + c[1] * t + t2 * (c[2] + c[3] * t)) + t4 * (
        c[4] + c[5] * t + t2 * (c[6] + c[7] * t)
    )
    high = (c[8] + c[9] * t + t2 * (c[10] + c[11] * t)) + t4 * (
        c[12] + c[13] * t + t2 * (c[14] + c[15] * t)
    )
    return low + t4 * t4 * high


@subroutine(hot=True)
def _tails(lines: Floats, size: int) -> None:
    """The density at each bound of the first line, and the lesser tail beyond it."""
    c = _POWER_OF_2
    for i in range(size):
        power = -0.5 * _LOG2_E * lines[i] * lines[i]
        power = power if power > -0.5 * _LOG2_E * _EDGE**2 else -1023.0  # whose bits make 0
        whole = np.rint(power)
        r = power - whole
        r2 = r * r
        even = c[0] + r2 * (c[2] + r2 * (c[4] + r2 * (c[6] + r2 * c[8])))
        odd = c[1] + r2 * (c[3] + r2 * (c[5] + r2 * (c[7] + r2 * c[9])))
        bits = np.float64(whole + (2.0**52 + 1023.0)).view(np.int64) << 52
        lines[LOWER_DENSITY + i] = (even + r * odd) * np.int64(bits).view(np.float64)
    for i in range(size):
        v = 1.0 / (abs(lines[i]) + 4.5)
        ratio = v * _polynomial(_MILLS, _MILLS_A + _MILLS_B * v)
        lines[LOWER_TAIL + i] = lines[LOWER_DENSITY + i] * ratio


@subroutine(hot=True)
def measure(lines: Floats, size: int) -> None:
    """From `LOWER` and `UPPER`: their densities and tails, and the `MASS` between them."""
    _tails(lines, size)
    _tails(lines[UPPER:], size)
    for i in range(size):
        lower, upper = lines[LOWER_TAIL + i], lines[UPPER_TAIL + i]
        one_sided = lines[LOWER + i] * lines[UPPER + i] > 0.0
        mass = abs(lower - upper) if one_sided else 1.0 - lower - upper
        lines[MASS + i] = mass if mass > FLOOR else FLOOR


@subroutine(hot=True)
def place(lines: Floats, size: int) -> None:
    """After `measure`: the `POINT` with a `SHARE` of its interval's mass below it."""
    for i in range(size):
        share, mass = lines[SHARE + i], lines[MASS + i]
        lower, upper = lines[LOWER_TAIL + i], lines[UPPER_TAIL + i]
        below = (lower if lines[LOWER + i] < 0.0 else 1.0 - lower) + share * mass
        above = (upper if lines[UPPER + i] > 0.0 else 1.0 - upper) + (1.0 - share) * mass
        tail = below if below < above else above
        lines[SIDE + i] = -1.0 if below < above else 1.0
        lines[POINT + i] = vector_log(tail if tail > FLOOR else FLOOR)
    for i in range(size):
        root = math.sqrt(-2.0 * lines[POINT + i])
        lines[POINT + i] = 1.0 / math.sqrt(root)
        lines[SIDE + i] *= root
    for i in range(size):
        point = lines[SIDE + i] * _polynomial(
            _QUANTILE, _QUANTILE_A + _QUANTILE_B * lines[POINT + i]
        )
        point = point if point > lines[LOWER + i] else lines[LOWER + i]
        lines[POINT + i] = point if point < lines[UPPER + i] else lines[UPPER + i]
