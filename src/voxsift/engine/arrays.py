"""Cleaning and explaining a whole array."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from voxsift.engine.cleaner import Cleaner
from voxsift.engine.options import Keywords, Options, resolve
from voxsift.engine.samples import as_array, columns, from_float, to_float
from voxsift.errors import VoxsiftError
from voxsift.finishing.declip import declipped
from voxsift.finishing.levels import Finisher


def enhance(samples: ArrayLike, rate: int, *, axis: int = 0, **options: Unpack[Keywords]) -> np.ndarray:
    """Remove the noise from speech. The result has the shape, dtype and timing of `samples`.

    Args:
        samples: (samples,) or (samples, channels), floating-point or integer, with peaks from 1e-10 to 1e11.
        rate: The sample rate, 8000 to 384000 Hz.
        axis: The axis of time. With -1 the shape is (channels, samples), as in librosa and torchaudio.
        method: A name or a settings object. By default the profiles' method, or else "guided".
        voice: A profile from `learn_voice`, or the path of one or of clean speech.
        noise: A profile from `learn_noise`, the path of one or of the noise alone, or a list of them.
        max_reduction_db: Mix the input back in, this far down; 0 returns the input.
        latency_ms: Use the live model, as a `Stream` does, with at most this delay.
        preset: "listen"; "asr" to feed a speech recogniser; or "podcast" for the next four, at -16 LUFS.
        dereverb: Also take the room's reverberation out.
        declip: Rebuild clipped peaks.
        even: Bring all talkers to one level.
        loudness: Set the loudness to this many LUFS, with true peaks under -1 dBTP.
        isolate: Keep only the near, loud talker; or, with `voice`, only that person.
        link_channels: True gives all channels one gain, and False cleans each alone. By default, those that hear
            one scene are cleaned together, and separate tracks apart.
        mono: Combine all channels into one, and return the shape (samples,).
    """
    return _clean(as_array(samples), rate, axis, resolve(**options))[0]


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
    """(frames, bins): each bin's magnitude after the method and `max_reduction_db`, over that before; unlinked."""
    speech: np.ndarray
    """(frames, bins): the model's speech magnitudes."""
    noise: np.ndarray
    """(frames, bins): the model's noise magnitudes."""
    activations: np.ndarray | None
    """(frames, entries): the speech entries' weights, then the noise entries'."""
    mfcc: np.ndarray | None
    """(frames, coefficients): the enhanced features of the methods that model them."""


def decompose(samples: ArrayLike, rate: int, *, axis: int = 0, **options: Unpack[Keywords]) -> Decomposition:
    """Like `enhance`, and also return the speech and noise spectra, activations, gains and MFCCs."""
    samples = as_array(samples)
    if not samples.size:
        raise VoxsiftError("there are no samples to decompose")
    enhanced, cleaner = _clean(samples, rate, axis, resolve(**options), detail=True)
    parts: dict = {"activations": None, "mfcc": None}
    parts |= {name: part if samples.ndim == 2 else part[..., 0] for name, part in cleaner.explain().items()}
    times = np.arange(len(parts["gains"])) * cleaner.framing.hop / rate
    return Decomposition(enhanced, times, cleaner.framing.frequencies, **parts)


def _clean(
    samples: np.ndarray, rate: int, axis: int, options: Options, *, detail: bool = False
) -> tuple[np.ndarray, Cleaner]:
    signal = along(samples, axis)
    turned = samples.ndim == 2 and axis % 2
    cleaner = Cleaner(rate, signal.shape[1], options, detail=detail)
    rate, bounded = cleaner.framing.rate, signal.dtype.kind != "f" and signal.dtype.itemsize <= 4

    def read() -> Iterator[np.ndarray]:
        return map(to_float, cleaner.pieces(signal))

    cleaned = cleaner.all_of(declipped(read(), rate) if options.declip else read())
    fit = options.declip and bounded
    finisher = Finisher(cleaned, rate, original=(read(), rate), even=options.even, loudness=options.loudness, fit=fit)
    out = np.empty((len(signal), cleaner.channels_out), signal.dtype, "F" if turned else "C")
    done = clipped = 0
    for block in finisher.blocks():
        out[done : done + len(block)] = from_float(block, out.dtype)
        done += len(block)
        clipped += int(np.count_nonzero(np.abs(block) > 1)) if bounded else 0
    if clipped:
        warnings.warn(f"{clipped} samples passed full scale and were clipped; use floats, or declip=True", stacklevel=3)
    return out[:, 0] if samples.ndim == 1 or options.mono else out.T if turned else out, cleaner


def along(samples: np.ndarray, axis: int) -> np.ndarray:
    """A (samples, channels) view of `samples`, in which time runs along `axis`."""
    if not isinstance(axis, int | np.integer) or axis not in (0, -1, samples.ndim - 1, -samples.ndim):
        raise VoxsiftError(f"axis must be 0 for (samples, channels) or -1 for (channels, samples), not {axis!r}")
    return columns(samples.T if samples.ndim == 2 and axis % 2 else samples)
