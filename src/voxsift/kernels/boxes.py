"""Compiled functions with their state, which one kernel can call in turn though each was compiled on its own.

Numba would inspect every array of a state at every call. A `Box` lays the state out once, as Numba itself would.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from voxsift.kernels.jit import entry, intrinsic

_TYPES: dict[Any, types.Type] = {}


class Box:
    """Items of one type, which compiled code reads as `box[0]`, `box[1]` and so on.

    An item is an array, an int, a float, a box, or a tuple of those. Arrays are shared, not copied.
    """

    def __init__(self, *items: Any) -> None:
        self._items = items  # keeps the arrays alive
        self._memory = np.array(_words(items), np.int64)
        if (kind := _kind(items[0])) not in _TYPES:
            _TYPES[kind] = types.CPointer(numba.typeof(items[0]))
        self._numba_type_ = _TYPES[kind]
        self.address = self._memory.ctypes.data


class Routine:
    """`function(box, *arguments)`, compiled for a box that holds `state`. It is bound by the rules of `inner`."""

    def __init__(self, function: Callable[..., None], state: tuple, *arguments: types.Type) -> None:
        self.box = Box(state)
        self.compiled = entry(function, types.void(self.box._numba_type_, *arguments))
        self.addresses = self.compiled.address, self.box.address


def run_once(function: Callable[[Any], None], state: tuple) -> None:
    """Call `function(box)` from Python, with the GIL released. For a large state it compiles sooner than a `kernel`."""
    routine = Routine(function, state)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(routine.compiled.address)(routine.box.address)


@intrinsic
def call(typing: Any, addresses: Any, arguments: Any) -> Any:
    """Run the routine that has these `addresses`. The tuple `arguments` must have its types: nothing checks."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> None:
        function, box = cgutils.unpack_tuple(builder, values[0])
        passed = [builder.inttoptr(box, cgutils.voidptr_t), *cgutils.unpack_tuple(builder, values[1])]
        kind = ir.FunctionType(context.get_value_type(types.none), [value.type for value in passed])
        builder.call(builder.inttoptr(function, kind.as_pointer()), passed)

    return types.void(addresses, arguments), build


def _kind(item: Any) -> Any:
    """All that Numba's type depends on, found much sooner than that type."""
    if isinstance(item, tuple):
        return type(item), *map(_kind, item)
    if isinstance(item, np.ndarray):
        return item.dtype, item.ndim, item.flags.num
    return item._numba_type_ if isinstance(item, Box) else type(item)


def _words(item: Any) -> list[int]:
    if isinstance(item, tuple):
        return [word for part in item for word in _words(part)]
    if isinstance(item, np.ndarray):  # Numba's `arystruct_t`, with no owner
        return [0, 0, item.size, item.itemsize, item.ctypes.data, *item.shape, *item.strides]
    if isinstance(item, Box):
        return [item.address]
    if isinstance(item, float):
        return [int(np.float64(item).view(np.int64))]
    if type(item) in (int, np.int64):
        return [item]
    raise TypeError(f"a box holds scalars of 64 bits only, not {type(item).__name__}")
