"""Recursions over a few states, compiled so that their vectors stay in registers."""

from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from inference.subroutines import subroutine

#: The length of a `local_vector`.
MAX_STATES = 100


@intrinsic
def local_vector(_: Any) -> Any:
    """Room for `MAX_STATES` numbers on the stack. No array can alias it."""
    return types.CPointer(types.float64)(), (
        lambda context, builder, *_: cgutils.gep_inbounds(
            builder,
            cgutils.alloca_once(
                builder, context.get_value_type(types.UniTuple(types.float64, MAX_STATES))
            ),
            0,
            0,
        )
    )


def unrolled[F: Callable[..., Any]](function: F) -> F:
    """Make an inner kernel whose first argument, the number of states, is a constant if small."""
    body = subroutine(inline=True)(function)

    def choose(states: int, *arguments: Any) -> Any:
        if states == 2:
            return body(2, *arguments)
        if states == 3:
            return body(3, *arguments)
        if states == 4:
            return body(4, *arguments)
        return body(states, *arguments)

    choose.__qualname__ = f"unrolled_{function.__name__}"
    return cast(F, subroutine(hot=True)(choose))
