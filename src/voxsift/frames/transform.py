"""The Fourier transform of real frames, (frames, channels, size), through a complex one of half the size.

For a few frames at a time, as in a stream, that takes about half as long as rocket-fft's own real transform.
With z the even samples plus j times the odd ones, Z its transform, M = size / 2 and w = exp(-2 pi j k / size):

    X[k] = conj(Z[M - k]) + (1 - j w) / 2 * (Z[k] - conj(Z[M - k]))

The way back has the same form, with X and Z exchanged and the factor conjugated. Frames go one at a time, since a
batch rounds otherwise, and the samples would depend on how frames were grouped.
"""

from functools import lru_cache

import numpy as np
from rocket_fft import c2c

from voxsift.kernels.jit import inner

_LAST_AXIS = np.array([2], np.int64)


@lru_cache(maxsize=16)
def twiddles(size: int) -> np.ndarray:
    """The factor above, (size / 2,)."""
    return (0.5 - 0.5j * np.exp(-2j * np.pi * np.arange(size // 2) / size)).astype(np.complex64)


@inner
def forward(frames: np.ndarray, factors: np.ndarray, spectra: np.ndarray) -> None:
    """Fill `spectra`, (frames, channels, size / 2 + 1), and spoil `frames`."""
    pairs = frames.view(np.complex64)
    for t in range(len(pairs)):
        for channel in range(pairs.shape[1]):
            one = pairs[t : t + 1, channel : channel + 1]
            c2c(one, one, _LAST_AXIS, True, 1.0, 1)
            z, x = pairs[t, channel], spectra[t, channel]
            x[0], x[len(z)] = z[0].real + z[0].imag, z[0].real - z[0].imag
            _fold(z[1 : len(factors)], factors[1:], np.float32(1), x[1:])


@inner
def backward(spectra: np.ndarray, factors: np.ndarray, frames: np.ndarray) -> None:
    """Fill `frames` with `size` times the frames that have these `spectra`."""
    pairs = frames.view(np.complex64)
    for t in range(len(pairs)):
        for channel in range(pairs.shape[1]):
            z, x = pairs[t, channel], spectra[t, channel]
            z[0] = complex(x[0].real + x[len(z)].real, x[0].real - x[len(z)].real) / 2
            _fold(x[1 : len(factors)], factors[1:], np.float32(-1), z[1:])
            one = pairs[t : t + 1, channel : channel + 1]
            c2c(one, one, _LAST_AXIS, False, 2.0, 1)


@inner
def _fold(source: np.ndarray, factors: np.ndarray, sign: np.float32, out: np.ndarray) -> None:
    last = np.uint64(len(source) - 1)
    for k in range(len(source)):
        mirrored = source[last - np.uint64(k)].conjugate()
        out[k] = mirrored + complex(factors[k].real, sign * factors[k].imag) * (source[k] - mirrored)
