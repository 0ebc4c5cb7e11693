"""What NumPy's own forms would do slowly, or compile slowly, inside a kernel."""

import numpy as np

from voxsift.kernels.jit import inner


@inner
def copy(source: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(source)):
        out[i] = source[i]


@inner
def power(x: complex) -> float:
    return x.real * x.real + x.imag * x.imag
