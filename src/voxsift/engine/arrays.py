"""Cleaning and explaining a whole array."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from voxsift.engine.cleaner import Cleaner
from voxsift.engine.options import Keywords, resolve
from voxsift.engine.samples import as_array, columns, from_float, to_float
from voxsift.errors import VoxsiftError
from voxsift.methods.base import Parts


def enhance(samples: ArrayLike, rate: int, **options: Unpack[Keywords]) -> np.ndarray:
    """Remove the noise from speech. The result has the shape, dtype and timing of `samples`.

    Args:
        samples: (samples,) or (samples, channels), floating-point or integer, at any level.
        rate: The sample rate, 8000 to 384000 Hz.
        method: A name or a settings object. By default the profiles' method, or else "guided".
        voice: A profile from `learn_voice`, or its path.
        noise: A profile from `learn_noise`, or its path, or a list of them, whose entries are joined.
        max_reduction_db: How far any frequency may be turned down; 0 returns the input.
        latency_ms: Use no more of the future than this, and give the same samples as a `Stream`.
        preset: "listen", or "asr" to feed a speech recogniser.
        link_channels: Give all channels one gain, which holds a stereo image still.
    """
    samples = as_array(samples)
    signal = columns(samples)
    return _clean(Cleaner(rate, signal.shape[1], resolve(**options)), signal).reshape(samples.shape)


@dataclass(frozen=True)
class Decomposition:
    """How a method explained a recording. Arrays have one row per frame, then a channel axis last if the
    input had one. A part that the method does not have is None."""

    enhanced: np.ndarray
    """What `enhance` returns."""
    times: np.ndarray
    """(frames,): the centre of each frame's synthesis window, in seconds."""
    frequencies: np.ndarray
    """(bins,), in Hz."""
    gains: np.ndarray
    """(frames, bins): the magnitude of each bin's gain, with `max_reduction_db` applied, before linking."""
    speech: np.ndarray
    """(frames, bins): the model's speech magnitudes."""
    noise: np.ndarray
    """(frames, bins): the model's noise magnitudes."""
    activations: np.ndarray | None
    """(frames, entries): the speech entries' weights, then the noise entries'."""
    mfcc: np.ndarray | None
    """(frames, coefficients): the enhanced features of the methods that model them."""


def decompose(samples: ArrayLike, rate: int, **options: Unpack[Keywords]) -> Decomposition:
    """Like `enhance`, and also return the speech and noise spectra, activations, gains and MFCCs."""
    samples = as_array(samples)
    signal = columns(samples)
    if not len(signal):
        raise VoxsiftError("there are no samples to decompose")
    cleaner = Cleaner(rate, signal.shape[1], resolve(**options), detail=True)
    enhanced = _clean(cleaner, signal).reshape(samples.shape)

    parts: dict = dict.fromkeys(Parts._fields)
    for name, channels in zip(
        parts, zip(*(Parts.joined(channel.parts or []) for channel in cleaner.channels), strict=True), strict=True
    ):
        if channels[0] is not None:
            parts[name] = np.stack(channels, axis=-1) if samples.ndim == 2 else channels[0]
    parts["gains"] = np.abs(cleaner.floor + (1 - cleaner.floor) * parts["gains"])
    times = np.arange(len(parts["gains"])) * cleaner.framing.hop / rate
    return Decomposition(enhanced, times, cleaner.framing.frequencies, **parts)


def _clean(cleaner: Cleaner, signal: np.ndarray) -> np.ndarray:
    out = np.empty(signal.shape, signal.dtype)
    done = 0
    for piece in cleaner.pieces(signal):
        cleaned = cleaner.process(to_float(piece))
        out[done : done + len(cleaned)] = from_float(cleaned, out.dtype)
        done += len(cleaned)
    out[done:] = from_float(cleaner.finish(), out.dtype)
    return out
