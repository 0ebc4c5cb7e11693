"""Arithmetic that vectorises inside kernels, where libm and small BLAS calls would not.

It is float32. The matrix product is spelled out as LLVM vectors, which compile for any processor.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from voxsift.kernels.jit import inner, intrinsic

WIDTH = 16
"""The columns of a product come in multiples of this."""
# Eight registers of sums keep the multipliers busy: eight rows of one register, or four rows of two.
_ROWS = 8 if "+avx512f" in (vars(config)["CPU_FEATURES"] or get_host_cpu_features()).split(",") else 4

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, WIDTH)


def _horner(builder: ir.IRBuilder, x: ir.Value, coefficients: list[float]) -> ir.Value:
    total = _FLOAT(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        product = builder.fmul(total, x, flags=("contract",))
        total = builder.fadd(product, _FLOAT(coefficient), flags=("contract",))
    return total


@intrinsic
def exp(typing: Any, x: Any) -> Any:
    """e^x to a relative 4e-6, with x held within +-60 so that nothing downstream overflows or is denormal."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        (value,) = arguments
        for comparison, limit in ((">", _FLOAT(-60)), ("<", _FLOAT(60))):
            value = builder.select(builder.fcmp_ordered(comparison, value, limit), value, limit)
        octaves = builder.fmul(value, _FLOAT(1 / np.log(2)))
        biased = builder.fptosi(builder.fadd(octaves, _FLOAT(127.5)), _INT)
        rest = builder.fsub(octaves, builder.sitofp(builder.sub(biased, _INT(127)), _FLOAT))
        taylor = [np.log(2) ** n / factorial for n, factorial in enumerate((1, 1, 2, 6, 24, 120, 720))]
        return builder.fmul(_horner(builder, rest, taylor), builder.bitcast(builder.shl(biased, _INT(23)), _FLOAT))

    return types.float32(types.float32), build


@intrinsic
def log(typing: Any, x: Any) -> Any:
    """The natural logarithm of a positive, normal x."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        bits = builder.bitcast(arguments[0], _INT)
        root_half = int(np.float32(np.sqrt(0.5)).view(np.int32))
        octaves = builder.ashr(builder.sub(bits, _INT(root_half)), _INT(23))
        rest = builder.bitcast(builder.sub(bits, builder.shl(octaves, _INT(23))), _FLOAT)
        z = builder.fdiv(builder.fsub(rest, _FLOAT(1)), builder.fadd(rest, _FLOAT(1)))
        atanh = builder.fmul(z, _horner(builder, builder.fmul(z, z), [2, 2 / 3, 2 / 5, 2 / 7]))
        return builder.fadd(atanh, builder.fmul(builder.sitofp(octaves, _FLOAT), _FLOAT(np.log(2))))

    return types.float32(types.float32), build


@inner
def sigmoid(x: Any) -> Any:
    return np.float32(1) / (np.float32(1) + exp(-x))


@inner
def tanh(x: Any) -> Any:
    return np.float32(2) / (np.float32(1) + exp(np.float32(-2) * x)) - np.float32(1)


@inner
def any_log(x: Any) -> Any:
    """`log` for float32, and the exact one for float64."""
    return np.float64(log(x)) if isinstance(x, np.float32) else np.log(x)


@inner
def any_power(x: Any, exponent: float) -> Any:
    """Likewise, x ** exponent."""
    return np.float64(exp(np.float32(exponent) * log(x))) if isinstance(x, np.float32) else x**exponent


@intrinsic
def copy_lanes(typing: Any, source: Any, start: Any, target: Any, at: Any) -> Any:
    """target[at : at + WIDTH] = source[start : start + WIDTH], unchecked."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        def pointer(i: int) -> ir.Value:
            array = context.make_array(signature.args[i])(context, builder, arguments[i])
            return builder.bitcast(builder.gep(array.data, [arguments[i + 1]]), _VECTOR.as_pointer())

        builder.store(builder.load(pointer(0), align=4), pointer(2), align=4)

    return types.void(source, types.intp, target, types.intp), build


def _tile(rows: int, vectors: int) -> Callable[..., None]:
    """An intrinsic that adds one tile of a product, `rows` by `vectors * WIDTH`, summing in registers."""
    ways = max(1, 4 // (rows * vectors))  # a small tile splits its sums, so that no addition waits for the last

    @intrinsic
    def tile(typing: Any, left: Any, stride: Any, right: Any, out: Any, row: Any, column: Any) -> Any:
        def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
            a, b, c = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2, 3))
            step, top, side = arguments[1], arguments[4], arguments[5]
            depth, width = cgutils.unpack_tuple(builder, b.shape)
            index = depth.type

            def vector_at(array: Any, line: ir.Value, v: int) -> ir.Value:
                offset = builder.add(builder.mul(line, width), builder.add(side, index(v * WIDTH)))
                return builder.bitcast(builder.gep(array.data, [offset]), _VECTOR.as_pointer())

            lines = [builder.add(top, index(r)) for r in range(rows)]
            homes = [[vector_at(c, line, v) for v in range(vectors)] for line in lines]
            sums = [
                [
                    [cgutils.alloca_once_value(builder, _VECTOR(None) if way else builder.load(p, align=4)) for p in ps]
                    for ps in homes
                ]
                for way in range(ways)
            ]

            def add_term(k: ir.Value, way: int) -> None:
                weights = [builder.load(vector_at(b, k, v), align=4) for v in range(vectors)]
                for line, totals in zip(lines, sums[way], strict=True):
                    scalar = builder.load(builder.gep(a.data, [builder.add(builder.mul(line, step), k)]))
                    lane = builder.insert_element(_VECTOR(None), scalar, _INT(0))
                    spread = builder.shuffle_vector(lane, lane, ir.VectorType(_INT, WIDTH)(None))
                    for weight, total in zip(weights, totals, strict=True):
                        product = builder.fmul(spread, weight, flags=("contract",))
                        builder.store(builder.fadd(builder.load(total), product, flags=("contract",)), total)

            rounds = builder.udiv(depth, index(ways))
            with cgutils.for_range(builder, rounds) as loop:
                for way in range(ways):
                    add_term(builder.add(builder.mul(loop.index, index(ways)), index(way)), way)
            if ways > 1:
                with cgutils.for_range(builder, depth, builder.mul(rounds, index(ways))) as loop:
                    add_term(loop.index, 0)
            for r, v in np.ndindex(rows, vectors):
                builder.store(reduce(builder.fadd, (builder.load(way[r][v]) for way in sums)), homes[r][v], align=4)

        return types.void(left, types.intp, right, out, types.intp, types.intp), build

    return tile


_block, _long_strip, _strip, _short_strip = _tile(_ROWS, 1), _tile(1, 4), _tile(1, 2), _tile(1, 1)


@inner
def add_product(left: np.ndarray, stride: int, right: np.ndarray, out: np.ndarray, rows: int) -> None:
    """out[r] += left[r * stride :][:depth] @ right, for the first `rows` rows.

    `right` is (depth, width), with `width` a multiple of `WIDTH`. All are C-contiguous, and `left` and `out`
    are read as flat memory, unchecked. A `stride` below `depth` makes this a convolution.
    """
    width = right.shape[1]
    blocked = rows - rows % _ROWS
    for column in range(0, width, WIDTH):
        for row in range(0, blocked, _ROWS):
            _block(left, stride, right, out, row, column)
    for row in range(blocked, rows):
        column = 0
        while column + 4 * WIDTH <= width:
            _long_strip(left, stride, right, out, row, column)
            column += 4 * WIDTH
        if column + 2 * WIDTH <= width:
            _strip(left, stride, right, out, row, column)
            column += 2 * WIDTH
        if column < width:
            _short_strip(left, stride, right, out, row, column)


def padded(count: int) -> int:
    """The least multiple of `WIDTH` that holds `count`."""
    return -(-count // WIDTH) * WIDTH


def aligned(array: np.ndarray) -> np.ndarray:
    """A float32 copy that starts on a cache line, so that no vector load straddles two."""
    memory = np.empty(array.size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    copy = memory[start : start + array.size].reshape(array.shape)
    copy[...] = array
    return copy
