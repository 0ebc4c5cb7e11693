"""Matrix-vector products for kernels, in any precision and at any size."""

import numpy as np

from voxsift.kernels.jit import inner


@inner
def mix(weights: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """out = weights @ rows, on as much of `weights` and `out` as `rows` needs."""
    count, length = rows.shape
    for i in range(length):
        out[i] = 0
    for k in range(0, count - 3, 4):  # four at a time, to load and store `out` less
        a, b, c, d, four = weights[k], weights[k + 1], weights[k + 2], weights[k + 3], rows[k:]
        for i in range(length):
            out[i] += a * four[0, i] + b * four[1, i] + c * four[2, i] + d * four[3, i]
    for k in range(count - count % 4, count):
        a, row = weights[k], rows[k]
        for i in range(length):
            out[i] += a * row[i]


@inner
def match(rows: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """out = rows @ x, likewise."""
    for k in range(len(rows)):
        total = np.float32(0)
        for i in range(rows.shape[1]):
            total += rows[k, i] * x[i]
        out[k] = total
