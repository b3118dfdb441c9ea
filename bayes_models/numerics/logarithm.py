"""The logarithm in a form that vectorises; a call into the C library does not."""

import math

import numpy as np

from inference.compiled import kernel

_LOG_2 = math.log(2)
_BITS_OF_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_SERIES = tuple(2 / order for order in range(21, 0, -2))


@kernel(inner=True, inline=True, reorder=True)
def vector_log(x: float) -> float:
    """The logarithm of a positive, finite, normal number, to a few units in the last place."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for order in range(len(_SERIES)):
        series = series * (s * s) + _SERIES[order]
    return np.int32(exponent) * _LOG_2 + s * series
