"""Samples in, spectra out, in blocks of any length."""

from typing import NamedTuple

import numpy as np
from rocket_fft import r2c

from voxsift.frames.framing import Framing
from voxsift.kernels.jit import inner, kernel

# Beyond these a sample's square is denormal or overflows in float32. Such samples, and NaN, count as zero.
_SMALLEST, _LARGEST = 1e-15, 1e12
_DC_SECONDS = 0.5

LAST_AXIS = np.array([2], np.int64)


class Analysis(NamedTuple):
    window: np.ndarray
    dc_span: float  # in samples; 0 leaves an offset in
    history: np.ndarray  # (channels, 2, size): as heard, and without the offset
    dc: np.ndarray  # (channels, 3): samples seen, the offset, and the latest sample
    filled: np.ndarray  # (1,): samples of the next hop


class Analyser:
    """Frame `t` ends `t + 1` hops into the signal, which zeros precede."""

    def __init__(self, framing: Framing, channels: int) -> None:
        self._size, self._hop = framing.size, framing.hop
        self.state = Analysis(
            framing.analysis_window,
            _DC_SECONDS * framing.rate if framing.remove_dc else 0.0,
            np.zeros((channels, 2, framing.size), np.float32),
            np.zeros((channels, 3)),
            np.zeros(1, int),
        )

    def process(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take `samples`, (samples, channels); return the frames that they complete.

        The first array is their spectra, (frames, channels, bins). The second, (frames, channels, hop), is the
        stretch of input that the synthesis of each frame will finish.
        """
        frames, dry, spectra = self.room((self.state.filled.item() + len(samples)) // self._hop)
        _analyse(self.state, np.array(samples.T, np.float32, order="C"), len(samples), frames, dry, spectra)
        return spectra, dry

    def room(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The last three arguments of `analyse`, for `count` frames."""
        channels, size = len(self.state.dc), self._size
        frames, dry = np.empty((count, channels, size), np.float32), np.empty((count, channels, self._hop), np.float32)
        return frames, dry, np.empty((count, channels, size // 2 + 1), np.complex64)


def spectrogram(samples: np.ndarray, framing: Framing) -> np.ndarray:
    """The complex spectra, (frames, bins), of a whole mono clip."""
    return Analyser(framing, 1).process(np.asarray(samples)[:, None])[0][:, 0]


def analyse(
    a: Analysis, samples: np.ndarray, length: int, frames: np.ndarray, dry: np.ndarray, spectra: np.ndarray
) -> int:
    """Take the first `length` of `samples`, (channels, samples); return how many frames they complete."""
    size, hop, window = len(a.window), dry.shape[2], a.window
    for channel in range(len(samples)):
        seen, offset, previous = a.dc[channel, 0], a.dc[channel, 1], a.dc[channel, 2]
        raw, centred, filled = a.history[channel, 0], a.history[channel, 1], a.filled[0]
        done = frame = 0
        while done < length:
            count = min(hop - filled, length - done)
            source, start = samples[channel, done:], size - hop + filled
            new_raw, new_centred = raw[start:], centred[start:]
            for i in range(count):
                x = source[i]
                new_raw[i] = new_centred[i] = x if _SMALLEST < abs(x) < _LARGEST else np.float32(0)
            if a.dc_span:
                for i in range(count):
                    x = new_raw[i]
                    if x != 0 or previous != 0:  # digital silence has no offset
                        seen = min(seen + 1, a.dc_span)
                        step = 1 / seen
                        offset = (1 - step) * offset + step * x
                        new_centred[i] = x - offset
                    previous = x
            done += count
            filled += count
            if filled == hop:
                finished, newest, later = raw[size - 2 * hop :], raw[size - hop :], centred[hop:]
                for i in range(size):
                    frames[frame, channel, i] = centred[i] * window[i]
                for i in range(hop):
                    dry[frame, channel, i] = finished[i]
                for i in range(hop):
                    finished[i] = newest[i]
                for i in range(size - hop):
                    centred[i] = later[i]
                frame += 1
                filled = 0
        a.dc[channel, 0], a.dc[channel, 1], a.dc[channel, 2] = seen, offset, previous
    count, a.filled[0] = divmod(a.filled[0] + length, hop)
    if count:
        r2c(frames[:count], spectra[:count], LAST_AXIS, True, 1.0, 1)
    return count


_analyse = kernel(inner(analyse))
