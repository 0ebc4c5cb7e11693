"""Samples in, spectra out, in blocks of any length."""

from typing import NamedTuple

import numpy as np

from voxsift.frames.framing import Framing
from voxsift.frames.transform import forward, twiddles
from voxsift.kernels.elements import copy
from voxsift.kernels.jit import inner, kernel

# Beyond these a sample's square is denormal or overflows in float32. Such samples, and NaN, count as zero.
_SMALLEST, LARGEST = np.float32(1e-15), np.float32(1e12)
_DC_SECONDS = 0.5
_STRAYS, _STRAY_RATIO = 4, 100


class Analysis(NamedTuple):
    window: np.ndarray
    twiddles: np.ndarray
    dc_span: float  # in samples; 0 leaves an offset in
    heard: np.ndarray  # (channels, 2 * hop): the latest whole hop, and the next
    frame: np.ndarray  # (channels, size): the latest, without strays or offset
    peak: np.ndarray  # (channels,): of all hops so far
    dc: np.ndarray  # (channels, 3): samples seen, the offset, and for how many samples that has dwarfed the signal
    filled: np.ndarray  # (1,): samples of the next hop


class Analyser:
    """Frame `t` ends `t + 1` hops into the signal, which zeros precede."""

    def __init__(self, framing: Framing, channels: int) -> None:
        self._size, self._hop = framing.size, framing.hop
        self.state = Analysis(
            framing.analysis_window,
            twiddles(framing.size),
            _DC_SECONDS * framing.rate if framing.remove_dc else 0.0,
            np.zeros((channels, 2 * framing.hop), np.float32),
            np.zeros((channels, framing.size), np.float32),
            np.zeros(channels, np.float32),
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
        heard, frame, filled = a.heard[channel], a.frame[channel], a.filled[0]
        newest, later, fresh = heard[hop:], frame[hop:], frame[size - hop :]
        done = t = 0
        while done < length:
            count = min(hop - filled, length - done)
            source, arriving = samples[channel, done:], newest[filled:]
            for i in range(count):
                x = source[i]
                arriving[i] = x if (abs(x) > _SMALLEST) & (abs(x) < LARGEST) else np.float32(0)
            done, filled = done + count, filled + count
            if filled == hop:
                copy(later, frame)
                copy(newest, fresh)
                a.peak[channel] = _drop_strays(fresh, a.peak[channel])
                if a.dc_span:
                    _centre(fresh, heard[hop - 1 :], a.dc[channel], a.dc_span)
                for i in range(size):
                    frames[t, channel, i] = frame[i] * window[i]
                copy(heard[:hop], dry[t, channel])
                copy(newest, heard)
                t, filled = t + 1, 0
    count, a.filled[0] = divmod(a.filled[0] + length, hop)
    if count:
        forward(frames[:count], a.twiddles, spectra[:count])
    return count


_analyse = kernel(inner(analyse))


@inner
def _drop_strays(hop: np.ndarray, before: np.float32) -> np.float32:
    """Zero a few samples that tower over the rest and over the peak `before` them; return the new peak.

    Such a sample is damage, and would hold up every running level for seconds. Before any sound, the peak counts as 1.
    """
    while _count_above(hop, before):
        peak = before
        for i in range(len(hop)):
            peak = max(peak, abs(hop[i]))
        limit = np.float32(peak / _STRAY_RATIO)
        if limit < (before if before else 1) or _count_above(hop, limit) > _STRAYS:
            return peak
        for i in range(len(hop)):
            if abs(hop[i]) > limit:
                hop[i] = 0
    return before


@inner
def _count_above(hop: np.ndarray, limit: np.float32) -> np.float32:
    count = np.float32(0)
    for i in range(len(hop)):
        count += np.float32(abs(hop[i]) > limit)
    return count


@inner
def _centre(hop: np.ndarray, previous: np.ndarray, dc: np.ndarray, span: float) -> None:
    """Subtract a running mean over `span` samples. Digital silence, a zero after a `previous` zero, has no offset."""
    offset, count, excess = np.float32(dc[1]), np.float32(0), np.float32(0)
    for i in range(len(hop)):
        live = np.float32((hop[i] != 0) | (previous[i] != 0))
        count += live
        excess += live * (hop[i] - offset)
    if count:
        dc[2] = 0 if _count_above(hop, abs(offset) / np.float32(10)) else dc[2] + count
        first = dc[0] == 0 or dc[2] > span / 10  # it starts afresh after something far louder
        dc[0] = count if first else min(dc[0] + count, span)
        dc[1] += excess / dc[0]
        start = np.float32(dc[1]) if first else offset
        slope = np.float32((dc[1] - start) / len(hop))
        for i in range(len(hop)):
            hop[i] -= np.float32((hop[i] != 0) | (previous[i] != 0)) * (start + slope * np.float32(np.int32(i + 1)))
