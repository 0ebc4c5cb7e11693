"""The boundary: callers' arrays become float32 (samples, channels), and go back."""

from collections.abc import Iterator
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from voxsift.errors import VoxsiftError

MIN_RATE, MAX_RATE, MAX_CHANNELS = 8000, 384000, 64
_FLOAT32 = np.dtype(np.float32)
_BUFFERS = bytes, bytearray, memoryview
_BLOCK = 1 << 16


def check_rate(rate: Any) -> int:
    """`rate` as an int, if it is a whole number of Hz within the limits."""
    if not isinstance(rate, Real) or not MIN_RATE <= float(rate) <= MAX_RATE or float(rate) % 1:
        raise VoxsiftError(
            f"the sample rate must be a whole number from {MIN_RATE} to {MAX_RATE} Hz (8-384 kHz), not {rate!r}"
        )
    return int(float(rate))


def check_channels(channels: Any) -> int:
    if not isinstance(channels, int | np.integer) or not 1 <= channels <= MAX_CHANNELS:
        raise VoxsiftError(f"there must be 1 to {MAX_CHANNELS} channels, not {channels!r}")
    return int(channels)


def as_array(samples: Any) -> np.ndarray:
    """NumPy would take a buffer of PCM bytes for 8-bit samples."""
    if isinstance(samples, _BUFFERS) and memoryview(samples).format == "B":
        raise VoxsiftError("bytes do not say what samples they hold; for 16-bit PCM pass np.frombuffer(data, np.int16)")
    return np.asarray(samples)


def columns(samples: np.ndarray) -> np.ndarray:
    """A (samples, channels) view of `samples`, if they can be audio."""
    if samples.dtype.kind not in "fiu":
        raise VoxsiftError(f"samples must be real numbers, floating-point or integer, not {samples.dtype}")
    if samples.ndim == 1:
        return samples[:, None]
    if samples.ndim != 2:
        raise VoxsiftError(f"audio has the shape (samples,) or (samples, channels), not {samples.shape}")
    if samples.shape[1] > MAX_CHANNELS >= samples.shape[0]:
        raise VoxsiftError(
            f"the shape {samples.shape} means {samples.shape[1]} channels, and the limit is {MAX_CHANNELS};"
            " if it is (channels, samples), transpose it (samples.T), or give enhance axis=-1"
        )
    check_channels(samples.shape[1])
    return samples


def to_float(samples: np.ndarray) -> np.ndarray:
    """`samples` as float32. Integers are scaled so that full scale is 1; 64-bit ones as if of 32 bits."""
    if samples.dtype == _FLOAT32:
        return samples
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            return samples.astype(np.float32)
    step, _, middle, _, _ = _integer_range(samples.dtype)
    converted = samples.astype(np.float32)
    if middle is not None:
        converted -= middle
    converted *= step
    return converted


def float_blocks(samples: np.ndarray) -> Iterator[np.ndarray]:
    """`to_float`, a block at a time, so that no copy of the whole is made."""
    return (to_float(samples[start : start + _BLOCK]) for start in range(0, len(samples), _BLOCK))


def from_float(samples: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The inverse of `to_float`. Integers saturate."""
    if dtype.kind == "f":
        return samples.astype(dtype, copy=False)
    _, scale, middle, bottom, top = _integer_range(dtype)
    scaled = np.multiply(samples, scale, dtype=scale.dtype)
    np.rint(scaled, scaled)
    if middle is not None:
        scaled += middle
    return np.minimum(np.maximum(scaled, bottom, out=scaled), top, out=scaled).astype(dtype)


@cache
def _integer_range(dtype: np.dtype) -> tuple:
    """One step, full scale, the middle if it is not zero, and the limits: as arrays, which NumPy takes fastest."""
    half = 2.0 ** (8 * dtype.itemsize - 1)
    scale, middle = min(half, 2.0**31), half if dtype.kind == "u" else 0.0
    top = middle + half - max(1, half * 2.0**-52)  # the largest float that the type holds
    full, centre, *limits = (
        np.array(x, "f4" if dtype.itemsize <= 2 else "f8") for x in (scale, middle, middle - half, top)
    )
    return np.array(1 / scale, np.float32), full, centre if middle else None, *limits
