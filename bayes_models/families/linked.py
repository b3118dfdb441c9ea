"""Call any families' kernels from one compiled sampler.

A sampler that took the families' states as arguments would be compiled again for each combination
of them, and its cache would not notice an edit to one. So each family's kernels are compiled once,
on their own, and samplers get a table of addresses: one row for each family. The kernels below run
an operation on every family of such a table, at a few nanoseconds a call.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from bayes_models.families.contract import BoundFamily, Members
from inference.arrays import Floats, Ints
from inference.compiled import kernel

_STATE, _LOG_DENSITY, _UPDATE, _PROPOSE, _REFRESH, _COMPONENTS, _WIDTH, _SHARED, _LENGTH = range(9)

_INT, _INTS, _FLOATS = types.int64, types.int64[::1], types.float64[::1]
_RNG = numba.typeof(np.random.default_rng(0))
#: The result and the arguments after the state, in the order of `Kernels`.
_SIGNATURES = (
    types.none(_INTS, _INT, _INT, types.float64[:, ::1]),
    types.none(_RNG, types.NamedTuple((_INTS, _INTS, _INTS, _FLOATS), Members)),
    types.float64(_RNG, _INT, _INTS, _FLOATS, types.boolean),
    types.none(_INT),
)
_compiling = threading.Lock()


class Linked:
    """New states of some families, and the `table` through which kernels reach them.

    The table holds raw addresses: keep this object for as long as the table is in use. A
    component's parameters in all families, side by side, are `width` numbers.
    """

    def __init__(self, families: Sequence[BoundFamily], slots: int) -> None:
        self.slots = slots
        self._states = [family.state(slots) for family in families]
        self._structs = []
        rows = []
        for family, state in zip(families, self._states, strict=True):
            with _compiling:
                store, size, entries = _compile(family.kernels, numba.typeof(state))
            self._structs.append(struct := np.zeros(size // 8 + 1, np.int64))
            store(struct.ctypes.data, state)
            components, shared = state.components, state.shared
            if not (components.flags.c_contiguous and shared.flags.c_contiguous):
                raise TypeError(f"{type(state).__name__} must hold C-ordered parameters.")
            arrays = components.ctypes.data, components.shape[1], shared.ctypes.data, len(shared)
            rows.append([struct.ctypes.data, *(address for address, _ in entries), *arrays])
        self.table: Ints = np.array(rows, np.int64)
        self.widths, self.shared_widths = self.table[:, _WIDTH], self.table[:, _LENGTH]
        self.width, self.shared_width = int(self.widths.sum()), int(self.shared_widths.sum())

    def read(self) -> tuple[Floats, Floats]:
        """Copies of every slot's parameters, and of the shared ones."""
        return (
            np.hstack([state.components for state in self._states]),
            np.concatenate([state.shared for state in self._states]),
        )

    def write(self, components: Floats, shared: Floats) -> None:
        """Overwrite the shared parameters and the first slots."""
        _write(self.table, np.ascontiguousarray(components), np.ascontiguousarray(shared))


@cache
def _compile(kernels: Any, state_type: Any) -> tuple[Any, int, list[tuple[int, Any]]]:
    """A function that stores a state, its size, and each kernel's address and compiled code."""
    module = kernels.log_density.__module__

    def store(address: int, state: Any) -> None:
        _store_at(address, state)

    entries: list[tuple[int, Any]] = []
    for function, signature, entry in zip(kernels, _SIGNATURES, _entries(*kernels), strict=True):
        if function is None:
            entries.append((0, None))
            continue
        dispatcher = _cached_with(function.__module__, entry)
        dispatcher.targetoptions["no_cpython_wrapper"] = True
        arguments = (types.CPointer(state_type), *signature.args)
        dispatcher.compile(signature.return_type(*arguments))
        code = dispatcher.overloads[arguments]
        entries.append((code.library.get_pointer_to_function(code.fndesc.llvm_func_name), code))
    context = cpu_target.target_context
    size = context.get_abi_sizeof(context.get_data_type(state_type))
    return _cached_with(module, store), size, entries


def _entries(density: Any, step: Any, proposal: Any, derive: Any) -> list[Callable[..., Any]]:
    def log_density(state: Any, slots: Ints, first: int, last: int, out: Floats) -> None:
        density(_load(state), slots, first, last, out)

    def update(state: Any, rng: Any, members: Members) -> None:
        step(_load(state), rng, members)

    def propose(state: Any, rng: Any, slot: int, rows: Ints, weights: Floats, draw: bool) -> float:
        return proposal(_load(state), rng, slot, rows, weights, draw)

    def refresh(state: Any, slot: int) -> None:
        derive(_load(state), slot)

    return [log_density, update, propose, refresh]


def _cached_with(module: str, function: Callable[..., Any]) -> Any:
    """Cache a function under a family's module, so that it goes stale when that does."""
    function.__module__ = module
    return kernel()(function)


@intrinsic
def _store_at(_: Any, address: Any, state: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], context.get_data_type(state).as_pointer())
        context.pack_value(builder, state, values[1], pointer)
        return context.get_dummy_value()

    return types.none(_INT, state), generate


@intrinsic
def _load(_: Any, pointer: Any) -> Any:
    return pointer.dtype(pointer), (
        lambda context, builder, _, values: context.unpack_value(builder, pointer.dtype, values[0])
    )


@intrinsic
def _floats_at(_: Any, address: Any) -> Any:
    return types.CPointer(types.float64)(_INT), (
        lambda context, builder, signature, values: builder.inttoptr(
            values[0], context.get_value_type(signature.return_type)
        )
    )


@intrinsic(prefer_literal=True)
def _call(_: Any, operation: Any, family: Any, arguments: Any) -> Any:
    """Call an operation of the family in this row of a table, in Numba's own convention."""
    if not isinstance(operation, types.IntegerLiteral):
        return None
    wanted = _SIGNATURES[operation.literal_value - _LOG_DENSITY]
    argument_types = (types.voidptr, *wanted.args)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = context.make_array(family)(context, builder, values[1]).data
        state, address = (
            builder.load(cgutils.gep(builder, row, column))
            for column in (_STATE, operation.literal_value)
        )
        convention = context.call_conv
        function_type = convention.get_function_type(wanted.return_type, argument_types)
        given = zip(cgutils.unpack_tuple(builder, values[2]), arguments, wanted.args, strict=True)
        status, result = convention.call_function(
            builder,
            builder.inttoptr(address, function_type.as_pointer()),
            wanted.return_type,
            argument_types,
            [builder.inttoptr(state, cgutils.voidptr_t)]
            + [context.cast(builder, *argument) for argument in given],
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return wanted.return_type(operation, family, arguments), generate


@kernel(inner=True)
def add_log_density(table: Ints, slots: Ints, first: int, last: int, out: Floats) -> None:
    """As `Kernels.log_density`."""
    for family in range(len(table)):
        _call(_LOG_DENSITY, table[family], (slots, first, last, out))


@kernel(inner=True)
def update(table: Ints, rng: np.random.Generator, members: Members) -> None:
    """As `Kernels.update`."""
    for family in range(len(table)):
        _call(_UPDATE, table[family], (rng, members))


@kernel(inner=True)
def propose(
    table: Ints, rng: np.random.Generator, slot: int, rows: Ints, weights: Floats, draw: bool
) -> float:
    """As `Kernels.propose`."""
    log_ratio = 0.0
    for family in range(len(table)):
        log_ratio += _call(_PROPOSE, table[family], (rng, slot, rows, weights, draw))
    return log_ratio


@kernel(inner=True)
def read_slot(table: Ints, slot: int, out: Floats) -> None:
    _transfer(table, _COMPONENTS, slot, out, False)


@kernel(inner=True)
def read_shared(table: Ints, out: Floats) -> None:
    _transfer(table, _SHARED, 0, out, False)


@kernel(inner=True)
def write_slot(table: Ints, slot: int, values: Floats) -> None:
    """Overwrite a slot's parameters, and refresh what is derived from them."""
    _transfer(table, _COMPONENTS, slot, values, True)
    for family in range(len(table)):
        if table[family, _REFRESH] != 0:
            _call(_REFRESH, table[family], (slot,))


@kernel(inner=True)
def write_shared(table: Ints, values: Floats) -> None:
    """Overwrite the shared parameters. Every slot must then be written or proposed before use."""
    _transfer(table, _SHARED, 0, values, True)


@kernel(inner=True)
def _transfer(table: Ints, field: int, slot: int, values: Floats, inward: bool) -> None:
    done = 0
    for family in range(len(table)):
        array, width = _floats_at(table[family, field]), table[family, field + 1]
        for i in range(width):
            if inward:
                array[slot * width + i] = values[done + i]
            else:
                values[done + i] = array[slot * width + i]
        done += width


@kernel()
def _write(table: Ints, components: Floats, shared: Floats) -> None:
    write_shared(table, shared)
    for slot in range(len(components)):
        write_slot(table, slot, components[slot])
