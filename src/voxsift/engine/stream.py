"""Cleaning live audio, block by block, at a fixed delay."""

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from voxsift.engine.cleaner import Cleaner, gain_floor
from voxsift.engine.delayed import Delayed
from voxsift.engine.options import Keywords, check_reduction, resolve
from voxsift.engine.samples import as_array, columns, from_float, to_float
from voxsift.errors import VoxsiftError


class Switches:
    """What may be changed while sound runs."""

    bypass = False
    """While true the output is the input, at the same delay. The noise is still followed."""

    @property
    def max_reduction_db(self) -> float:
        """How far down the input is mixed back in."""
        return self._max_reduction_db

    @max_reduction_db.setter
    def max_reduction_db(self, decibels: float) -> None:
        self._max_reduction_db = check_reduction(decibels)
        self._floor = gain_floor(decibels)


class Stream(Switches):
    """A running denoiser: n samples in, n samples out, `latency` samples late.

    It takes the options of `enhance`. It is compiled and warm once constructed, so `process` can be called
    from an audio callback. `max_reduction_db` and `bypass` may be set from any thread, and fade in.
    """

    def __init__(self, rate: int, channels: int = 1, **options: Unpack[Keywords]) -> None:
        self.rate = rate
        self.channels = channels
        self._options = resolve(**options).live()
        self.max_reduction_db = self._options.max_reduction_db
        self._layout: tuple[tuple[int, ...], np.dtype]
        self.reset()
        rehearsal = np.random.default_rng(0).standard_normal((2 * self._cleaner.framing.size, channels))
        self.process(rehearsal)
        self.reset()

    @property
    def latency(self) -> int:
        """The delay from input to output, in samples, whatever the block size."""
        return self._cleaner.latency

    @property
    def channels_out(self) -> int:
        """One with `mono`, and otherwise `channels`."""
        return self._cleaner.channels_out

    @property
    def speech_probability(self) -> float:
        """From 0 to 1: how likely it is that the latest frame holds speech, in any channel."""
        return self._cleaner.chain.speech_probability or 0.0

    def process(self, block: ArrayLike) -> np.ndarray:
        """Clean a block of any length, (samples,) or (samples, channels), keeping its shape and dtype.

        With `mono` the result has the shape (samples,).
        """
        block = as_array(block)
        signal = columns(block)
        if signal.shape[1] != self.channels and block.size:
            raise VoxsiftError(f"this stream takes blocks of shape (samples, {self.channels}), not {block.shape}")
        if not block.size:
            return block.flatten() if self._options.mono else block.copy()
        self._layout = block.shape[1:], block.dtype
        out = from_float(self._run(to_float(signal), 1.0 if self.bypass else self._floor), block.dtype)
        return out[:, 0] if block.ndim == 1 or self._options.mono else out

    def flush(self) -> np.ndarray:
        """Return the last `latency` samples, shaped like the latest block, by feeding that much silence."""
        shape, dtype = self._layout
        return self.process(from_float(np.zeros((self.latency, *shape), np.float32), dtype))

    def reset(self) -> None:
        """Forget all audio so far. `max_reduction_db` and `bypass` stay as they are."""
        self._cleaner = Cleaner(self.rate, self.channels, self._options, causal=True)
        self._run = Delayed(self._cleaner).process
        shape = () if self.channels == 1 else (self.channels,)
        self._layout = shape, np.dtype(np.float32)
