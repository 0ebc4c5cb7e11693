"""Arithmetic that vectorises inside kernels, where libm and small BLAS calls would not.

It is float32, or 16-bit integers. The matrix product is spelled out as LLVM vectors, which compile for any processor.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from voxsift.kernels.jit import inner, intrinsic

WIDTH = 16
"""The columns of a product come in multiples of this."""
_CHOSEN = vars(config)["CPU_FEATURES"]
_FEATURES = (get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(",")
# Eight registers of sums keep the multipliers busy: eight rows of one register, or four rows of two.
_ROWS = 8 if "+avx512f" in _FEATURES else 4
_PAIRINGS = {
    "+avx512bw": ("llvm.x86.avx512.pmaddw.d.512", 32),
    "+avx2": ("llvm.x86.avx2.pmadd.wd", 16),
    "+sse2": ("llvm.x86.sse2.pmadd.wd", 8),
}
_PAIRING = next((pairing for feature, pairing in _PAIRINGS.items() if feature in _FEATURES), None)

_FLOAT, _INT, _SHORT = ir.FloatType(), ir.IntType(32), ir.IntType(16)
_VECTOR = ir.VectorType(_FLOAT, WIDTH)


def _horner(builder: ir.IRBuilder, x: ir.Value, coefficients: list[float]) -> ir.Value:
    total = _FLOAT(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        product = builder.fmul(total, x, flags=("contract",))
        total = builder.fadd(product, _FLOAT(coefficient), flags=("contract",))
    return total


def _within(builder: ir.IRBuilder, x: ir.Value, bound: float) -> ir.Value:
    for comparison, limit in ((">", _FLOAT(-bound)), ("<", _FLOAT(bound))):
        x = builder.select(builder.fcmp_ordered(comparison, x, limit), x, limit)
    return x


@intrinsic
def exp(typing: Any, x: Any) -> Any:
    """e^x to a relative 4e-6, with x held within +-60 so that nothing downstream overflows or is denormal."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        octaves = builder.fmul(_within(builder, arguments[0], 60), _FLOAT(1 / np.log(2)))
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


@intrinsic
def tanh(typing: Any, x: Any) -> Any:
    """To within 3e-6, by a ratio of polynomials that was fitted from -7 to 7."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        x = _within(builder, arguments[0], 7)
        square = builder.fmul(x, x)
        above = builder.fmul(x, _horner(builder, square, [1, 0.12321668, 0.0022926418, 3.9935896e-06]))
        return builder.fdiv(above, _horner(builder, square, [1, 0.4565433, 0.021149725, 0.00014393315]))

    return types.float32(types.float32), build


@inner
def any_log(x: Any) -> Any:
    """`log` for float32, and the exact one for float64."""
    return np.float64(log(x)) if isinstance(x, np.float32) else np.log(x)


@inner
def any_power(x: Any, exponent: float) -> Any:
    """Likewise, x ** exponent."""
    return np.float64(exp(np.float32(exponent) * log(x))) if isinstance(x, np.float32) else x**exponent


@intrinsic
def narrowed(typing: Any, x: Any) -> Any:
    """The nearest int16 to x, or +-32767."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        shifted = builder.fadd(
            _within(builder, arguments[0], 32767), _FLOAT(1.5 * 2**23)
        )  # its last bits are the units
        return builder.trunc(builder.bitcast(shifted, _INT), _SHORT)

    return types.int16(types.float32), build


def packed(matrix: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """A (depth, width) `matrix` as 16-bit integers, for products with int16 arrays. `depth` is even.

    Each int32 holds a column's weights from two rows. Two more rows hold the float32 bits of each column's scale, which
    keeps any sum within 32 bits, and of its bias.
    """
    magnitudes = np.abs(matrix)
    scales = np.maximum(magnitudes.sum(axis=0) / (65535 - len(matrix)), magnitudes.max(axis=0) / 32767) + 1e-30
    pairs = np.rint(matrix / scales).astype(np.int16).reshape(-1, 2, len(bias)).swapaxes(1, 2).copy()
    return np.vstack([pairs.view(np.int32)[..., 0], np.array([scales, bias], np.float32).view(np.int32)])


def _multiply_pairs(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """Each int32 lane is two int16: multiply those, and add the two products. x86 has one instruction for it."""
    shorts = [builder.bitcast(v, ir.VectorType(_SHORT, 2 * WIDTH)) for v in (x, y)]

    def lanes(a: ir.Value, b: ir.Value, chosen: range) -> ir.Value:
        return builder.shuffle_vector(a, b, ir.VectorType(_INT, len(chosen))(list(chosen)))

    if _PAIRING is None:
        products = builder.mul(*(builder.sext(v, ir.VectorType(_INT, 2 * WIDTH)) for v in shorts))
        return builder.add(*(lanes(products, products, range(first, 2 * WIDTH, 2)) for first in (0, 1)))
    name, size = _PAIRING
    kind = ir.FunctionType(ir.VectorType(_INT, size // 2), [ir.VectorType(_SHORT, size)] * 2)
    instruction = cgutils.get_or_insert_function(builder.module, kind, name)
    parts = [
        builder.call(instruction, [lanes(v, v, range(first, first + size)) for v in shorts])
        for first in range(0, 2 * WIDTH, size)
    ]
    while len(parts) > 1:
        parts = [lanes(a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _tile(rows: int, vectors: int) -> Callable[..., None]:
    """An intrinsic that adds one tile of a product, `rows` by `vectors * WIDTH`, summing in registers."""
    ways = max(1, 4 // (rows * vectors))  # a small tile splits its sums, so that no addition waits for the last

    @intrinsic
    def tile(typing: Any, left: Any, stride: Any, right: Any, out: Any, row: Any, column: Any, fresh: Any) -> Any:
        whole = right.dtype == types.int32
        number = _INT if whole else _FLOAT
        vector = ir.VectorType(number, WIDTH)

        def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
            a, b, c = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2, 3))
            step, top, side = arguments[1], arguments[4], arguments[5]
            depth, width = cgutils.unpack_tuple(builder, b.shape)
            index, add = depth.type, builder.add if whole else partial(builder.fadd, flags=("contract",))
            depth = builder.sub(depth, index(2 * whole))

            def vector_at(array: Any, line: ir.Value, v: int, kind: ir.Type = _VECTOR) -> ir.Value:
                offset = builder.add(builder.mul(line, width), builder.add(side, index(v * WIDTH)))
                return builder.bitcast(builder.gep(array.data, [offset]), kind.as_pointer())

            lines = [builder.add(top, index(r)) for r in range(rows)]
            starts = [builder.bitcast(builder.gep(a.data, [builder.mul(x, step)]), number.as_pointer()) for x in lines]
            sums = {at: cgutils.alloca_once_value(builder, vector(None)) for at in np.ndindex(ways, rows, vectors)}

            def add_term(k: ir.Value, way: int) -> None:
                weights = [builder.load(vector_at(b, k, v, vector), align=4) for v in range(vectors)]
                for r, start in enumerate(starts):
                    lane = builder.insert_element(vector(None), builder.load(builder.gep(start, [k]), align=2), _INT(0))
                    spread = builder.shuffle_vector(lane, lane, ir.VectorType(_INT, WIDTH)(None))
                    for v, weight in enumerate(weights):
                        if whole:
                            product = _multiply_pairs(builder, spread, weight)
                        else:
                            product = builder.fmul(spread, weight, flags=("contract",))
                        builder.store(add(builder.load(sums[way, r, v]), product), sums[way, r, v])

            rounds = builder.udiv(depth, index(ways))
            with cgutils.for_range(builder, rounds) as loop:
                for way in range(ways):
                    add_term(builder.add(builder.mul(loop.index, index(ways)), index(way)), way)
            if ways > 1:
                with cgutils.for_range(builder, depth, builder.mul(rounds, index(ways))) as loop:
                    add_term(loop.index, 0)
            for r, v in np.ndindex(rows, vectors):
                total = reduce(add, (builder.load(sums[way, r, v]) for way in range(ways)))
                base = home = vector_at(c, lines[r], v)
                if whole:
                    total = builder.fmul(builder.sitofp(total, _VECTOR), builder.load(vector_at(b, depth, v), align=4))
                    base = builder.select(arguments[6], vector_at(b, builder.add(depth, index(1)), v), home)
                builder.store(builder.fadd(builder.load(base, align=4), total), home, align=4)

        return types.void(left, types.intp, right, out, types.intp, types.intp, types.boolean), build

    return tile


_block, _long_strip, _strip, _short_strip = _tile(_ROWS, 1), _tile(1, 4), _tile(1, 2), _tile(1, 1)


@inner
def add_product(
    left: np.ndarray, stride: int, right: np.ndarray, out: np.ndarray, rows: int, fresh: bool = False
) -> None:
    """out[r] += left[r * stride :][:depth] @ right, for the first `rows` rows.

    `right` is (depth, width), with `width` a multiple of `WIDTH`. All are C-contiguous, and `left` and `out`
    are read as flat memory, unchecked. A `stride` below `depth` makes this a convolution.

    Or `left` is int16 and `right` is `packed`, which is twice as fast. Then if `fresh`, `out` starts as the bias.
    """
    width = right.shape[1]
    blocked = rows - rows % _ROWS
    for column in range(0, width, WIDTH):
        for row in range(0, blocked, _ROWS):
            _block(left, stride, right, out, row, column, fresh)
    for row in range(blocked, rows):
        column = 0
        while column + 4 * WIDTH <= width:
            _long_strip(left, stride, right, out, row, column, fresh)
            column += 4 * WIDTH
        if column + 2 * WIDTH <= width:
            _strip(left, stride, right, out, row, column, fresh)
            column += 2 * WIDTH
        if column < width:
            _short_strip(left, stride, right, out, row, column, fresh)


def padded(count: int) -> int:
    """The least multiple of `WIDTH` that holds `count`."""
    return -(-count // WIDTH) * WIDTH


def zeros(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two, and take no memory until written."""
    memory: np.ndarray = np.zeros((size := math.prod(shape)) + 64, dtype)
    return memory[-memory.ctypes.data % 64 // memory.itemsize :][:size].reshape(shape)


def aligned(array: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """A copy that starts on a cache line."""
    copy = zeros(*array.shape, dtype=dtype)
    copy[...] = array
    return copy
