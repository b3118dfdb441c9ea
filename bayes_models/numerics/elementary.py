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


@intrinsic
def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c, in one instruction where the processor has it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        double = ir.DoubleType()
        kind = ir.FunctionType(double, [double] * 3)
        return builder.call(
            builder.module.declare_intrinsic("llvm.fmuladd", [double], kind), values
        )

    return types.float64(types.float64, types.float64, types.float64), generate


@kernel(inner=True)
def exp_into(values: Floats, out: Floats) -> None:
    """Exponentials to within 2 units in the last place; 0 below −708 and inf above 709."""
    for i in range(len(values)):
        x = values[i]
        bounded = min(max(x, -708.0), 709.0)
        exponent = np.floor(_multiply_add(bounded, _LOG2_E, 0.5))
        remainder = _multiply_add(exponent, -_LOG_2_HIGH, bounded)
        remainder = _multiply_add(exponent, -_LOG_2_LOW, remainder)
        # Two short chains of steps, which the processor overlaps, in place of one long one.
        square, odd, even = remainder * remainder, _TAYLOR[0], _TAYLOR[1]
        for order in range(2, len(_TAYLOR) - 2, 2):
            odd = _multiply_add(odd, square, _TAYLOR[order])
            even = _multiply_add(even, square, _TAYLOR[order + 1])
        series = 1.0 + _multiply_add(_multiply_add(odd, remainder, even), square, remainder)
        result = series * _float_from_bits((np.int64(np.int32(exponent)) + 1023) << 52)
        out[i] = math.inf if x > 709.0 else (0.0 if x < -708.0 else result)
