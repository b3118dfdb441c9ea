"""Elementary functions in forms that vectorise; calls into the C library do not."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from inference.arrays import Floats
from inference.compiled import kernel

_LOG2_E = 1 / math.log(2)
# log(2) in two parts; the first times any exponent is exact.
_LOG_2_HIGH, _LOG_2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_TAYLOR = tuple(1 / math.factorial(order) for order in range(13, -1, -1))


@intrinsic
def _float_from_bits(_: Any, bits: Any) -> Any:
    return types.float64(types.int64), (
        lambda context, builder, signature, values: builder.bitcast(values[0], ir.DoubleType())
    )


@kernel(inner=True)
def exp_into(values: Floats, out: Floats) -> None:
    """Exponentials to within 2 units in the last place; 0 below −708 and inf above 709."""
    for i in range(len(values)):
        x = values[i]
        bounded = min(max(x, -708.0), 709.0)
        exponent = np.floor(bounded * _LOG2_E + 0.5)
        remainder = (bounded - exponent * _LOG_2_HIGH) - exponent * _LOG_2_LOW
        series = 0.0
        for order in range(len(_TAYLOR)):
            series = series * remainder + _TAYLOR[order]
        result = series * _float_from_bits((np.int64(np.int32(exponent)) + 1023) << 52)
        out[i] = math.inf if x > 709.0 else (0.0 if x < -708.0 else result)
