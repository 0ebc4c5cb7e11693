"""Samples in, spectra out, in blocks of any length."""

import numpy as np
from rocket_fft import r2c

from voxsift.frames.framing import Framing
from voxsift.kernels.jit import kernel

# Beyond these a sample's square is denormal or overflows in float32. Such samples, and NaN, count as zero.
_SMALLEST, _LARGEST = 1e-15, 1e12
_DC_SECONDS = 0.5


class Analyser:
    """The analysis of one channel. Frame `t` ends `t + 1` hops into the signal, which zeros precede."""

    def __init__(self, framing: Framing) -> None:
        self._window = framing.analysis_window
        self._hop = framing.hop
        self._dc_span = _DC_SECONDS * framing.rate if framing.remove_dc else 0.0
        self._history = np.zeros((2, framing.size), np.float32)
        self._dc = np.zeros(3)
        self._filled = 0

    def process(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take contiguous float32 `samples`; return the frames that they complete.

        The first array is their spectra, (frames, bins). The second, (frames, hop), is the stretch of input
        that the synthesis of each frame will finish.
        """
        filled, size = self._filled, len(self._window)
        count, self._filled = divmod(filled + len(samples), self._hop)
        spectra = np.empty((count, size // 2 + 1), np.complex64)
        dry = np.empty((count, self._hop), np.float32)
        frames = np.empty((count, size), np.float32)
        _analyse(samples, filled, self._window, self._dc_span, self._history, self._dc, frames, dry, spectra)
        return spectra, dry


def spectrogram(samples: np.ndarray, framing: Framing) -> np.ndarray:
    """The complex spectra, (frames, bins), of a whole mono clip."""
    return Analyser(framing).process(np.array(samples, np.float32))[0]


LAST_AXIS = np.array([1], np.int64)


@kernel
def _analyse(
    samples: np.ndarray,
    filled: int,
    window: np.ndarray,
    dc_span: float,
    history: np.ndarray,
    dc: np.ndarray,
    frames: np.ndarray,
    dry: np.ndarray,
    spectra: np.ndarray,
) -> None:
    size, hop = len(window), dry.shape[1]
    seen, offset, previous = dc[0], dc[1], dc[2]
    raw, centred = history[0], history[1]
    done = frame = 0
    while done < len(samples):
        count = min(hop - filled, len(samples) - done)
        source, start = samples[done:], size - hop + filled
        new_raw, new_centred = raw[start:], centred[start:]
        for i in range(count):
            x = source[i]
            new_raw[i] = new_centred[i] = x if _SMALLEST < abs(x) < _LARGEST else np.float32(0)
        if dc_span:
            for i in range(count):
                x = new_raw[i]
                if x != 0 or previous != 0:  # digital silence has no offset
                    seen = min(seen + 1, dc_span)
                    step = 1 / seen
                    offset = (1 - step) * offset + step * x
                    new_centred[i] = x - offset
                previous = x
        done += count
        filled += count
        if filled == hop:
            finished, newest, later = raw[size - 2 * hop :], raw[size - hop :], centred[hop:]
            for i in range(size):
                frames[frame, i] = centred[i] * window[i]
            for i in range(hop):
                dry[frame, i] = finished[i]
            for i in range(hop):
                finished[i] = newest[i]
            for i in range(size - hop):
                centred[i] = later[i]
            frame += 1
            filled = 0
    dc[0], dc[1], dc[2] = seen, offset, previous
    if frame:
        r2c(frames, spectra, LAST_AXIS, True, 1.0, 1)
