"""Complex arithmetic on `WIDTH` neighbouring bins at once, for kernels that do the same algebra in every bin.

In memory, lanes are float32 arrays of shape (..., 2, bins): a plane of real parts, then one of imaginary parts.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from voxsift.kernels.jit import intrinsic
from voxsift.kernels.simd import WIDTH

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_PLANES = ir.ArrayType(_VECTOR, 2)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _PLANES))


class Lanes:
    """What a `lanewise` formula works on: each operation writes its own instructions. `im` is None if it is real."""

    def __init__(self, builder: ir.IRBuilder, re: ir.Value, im: ir.Value | None = None) -> None:
        self._builder, self.re, self.im = builder, re, im

    @property
    def real(self) -> Lanes:
        return Lanes(self._builder, self.re)

    @property
    def imag(self) -> Lanes:
        return Lanes(self._builder, self.im)

    def conjugate(self) -> Lanes:
        return Lanes(self._builder, self.re, self._builder.fneg(self.im))

    def power(self) -> Lanes:
        return self.real * self.real + self.imag * self.imag

    def sqrt(self) -> Lanes:
        """Of the real part, as in `at_least` and `at_most`."""
        name, kind = f"llvm.sqrt.v{WIDTH}f32", ir.FunctionType(_VECTOR, [_VECTOR])
        root = cgutils.get_or_insert_function(self._builder.module, kind, name)
        return Lanes(self._builder, self._builder.call(root, [self.re]))

    def at_least(self, limit: Lanes | float) -> Lanes:
        return self._choose(">", limit)

    def at_most(self, limit: Lanes | float) -> Lanes:
        return self._choose("<", limit)

    def __add__(self, other: Lanes | complex) -> Lanes:
        other = self._lifted(other)
        im = self._do("fadd", self.im, other.im) if self.im and other.im else self.im or other.im
        return Lanes(self._builder, self._do("fadd", self.re, other.re), im)

    def __sub__(self, other: Lanes | float) -> Lanes:
        return self + self._lifted(other) * -1

    def __mul__(self, other: Lanes | float) -> Lanes:
        other = self._lifted(other)
        product = Lanes(self._builder, *(x and self._do("fmul", x, other.re) for x in (self.re, self.im)))
        if other.im is None:
            return product
        turned = self._builder.fneg(self._do("fmul", self.im, other.im)) if self.im else _VECTOR(None)
        return product + Lanes(self._builder, turned, self._do("fmul", self.re, other.im))

    def __truediv__(self, other: Lanes) -> Lanes:
        """By the real part of `other`."""
        return self * Lanes(self._builder, self._do("fdiv", self._lifted(1).re, other.re))

    def _do(self, operation: str, x: ir.Value, y: ir.Value) -> ir.Value:
        return getattr(self._builder, operation)(x, y, flags=("contract",))

    def _choose(self, comparison: str, limit: Lanes | float) -> Lanes:
        other = self._lifted(limit).re
        keep = self._builder.fcmp_ordered(comparison, self.re, other)
        return Lanes(self._builder, self._builder.select(keep, self.re, other))

    def _lifted(self, x: Lanes | complex) -> Lanes:
        if isinstance(x, Lanes):
            return x
        re, im = (_VECTOR([float(part)] * WIDTH) for part in (x.real, x.imag))
        return Lanes(self._builder, re, im if x.imag else None)


def lanewise(formula: Callable[..., Lanes]) -> Callable[..., Any]:
    """Let kernels call `formula`, with lanes or real numbers."""

    @wraps(formula, assigned=("__name__", "__doc__"), updated=())
    def typer(typing: Any, *kinds: Any) -> Any:
        def build(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
            arguments = []
            for kind, value in zip(kinds, cgutils.unpack_tuple(builder, values[0]), strict=True):
                if kind == _LANES:
                    arguments.append(Lanes(builder, *cgutils.unpack_tuple(builder, value)))
                else:
                    number, index = context.cast(builder, value, kind, types.float32), ir.IntType(32)
                    lane = builder.insert_element(_VECTOR(None), number, index(0))
                    spread = builder.shuffle_vector(lane, lane, ir.VectorType(index, WIDTH)(None))
                    arguments.append(Lanes(builder, spread))
            result = formula(*arguments)
            return cgutils.pack_array(builder, [result.re, result.im or _VECTOR(None)])

        return _LANES(types.StarArgTuple.from_types(kinds)), build

    del typer.__wrapped__  # or Numba would read the formula's signature
    return intrinsic(typer)


def _planes(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> list[ir.Value]:
    kind, index = signature.args[0], cgutils.unpack_tuple(builder, values[1])
    array = context.make_array(kind)(context, builder, values[0])
    places = ([*index[:-1], cgutils.intp_t(plane), index[-1]] for plane in (0, 1))
    return [
        builder.bitcast(cgutils.get_item_pointer(context, builder, kind, array, p), _VECTOR.as_pointer())
        for p in places
    ]


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The lanes at `index`, which leaves out the planes' axis and ends with the first bin. Unchecked."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
        return cgutils.pack_array(
            builder, [builder.load(p, align=4) for p in _planes(context, builder, signature, values)]
        )

    return _LANES(array, types.UniTuple(types.intp, array.ndim - 1)), build


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> None:
        for plane, place in enumerate(_planes(context, builder, signature, values)):
            builder.store(builder.extract_value(values[2], plane), place, align=4)

    return types.void(array, types.UniTuple(types.intp, array.ndim - 1), _LANES), build


@lanewise
def lanes(x: Lanes) -> Lanes:
    """The number `x` in every lane."""
    return x


@lanewise
def conjugate(x: Lanes) -> Lanes:
    return x.conjugate()


@lanewise
def scaled(x: Lanes, by: Lanes) -> Lanes:
    return x * by.real


@lanewise
def add(x: Lanes, y: Lanes) -> Lanes:
    return x + y


@lanewise
def add_times(total: Lanes, x: Lanes, y: Lanes) -> Lanes:
    return total + x * y


@lanewise
def add_dot(total: Lanes, x: Lanes, y: Lanes) -> Lanes:
    return total + x.conjugate() * y
