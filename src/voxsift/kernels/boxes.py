"""Passing many arrays to a kernel as one argument. Numba would otherwise inspect each of them at every call."""

from typing import Any

from numba import types
from numba.experimental import structref

from voxsift.kernels.jit import kernel


@structref.register
class _BoxType(types.StructRef):
    pass


class Box(structref.StructRefProxy):
    """Only kernels can open it, as `box.contents`. The arrays inside are shared, not copied."""

    contents: Any


structref.define_proxy(Box, _BoxType, ["contents"])


@kernel
def box(contents: tuple) -> Box:
    return Box(contents)
