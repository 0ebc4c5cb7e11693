"""Spectra in, samples out."""

from typing import NamedTuple

import numpy as np

from voxsift.frames.analysis import copy
from voxsift.frames.framing import Framing
from voxsift.frames.transform import backward, twiddles
from voxsift.kernels.jit import inner, kernel

_FADE_SECONDS = 0.02


class Synthesis(NamedTuple):
    window: np.ndarray
    twiddles: np.ndarray
    fade: float  # how far the floor may move in a hop
    overlap: np.ndarray  # (channels, hop)
    floor: np.ndarray  # (1,): negative before the first frame
    shares: np.ndarray
    frames: np.ndarray  # (1,): how many there have been


class Synthesiser:
    """The overlap-add. Its output lines up with the analyser's input.

    If the chain has made one channel of several, `shares` says how much of each the dry signal takes. It is a ring of
    frames, (a power of two, channels in).
    """

    def __init__(self, framing: Framing, channels: int, shares: np.ndarray | None = None) -> None:
        self._size, self._hop = framing.size, framing.hop
        self.state = Synthesis(
            framing.synthesis_window / np.float32(framing.size),
            twiddles(framing.size),
            framing.hop / (_FADE_SECONDS * framing.rate),
            np.zeros((channels, framing.hop), np.float32),
            np.full(1, -1.0),
            np.ones((1, 1), np.float32) if shares is None else shares,
            np.zeros(1, int),
        )

    def process(self, spectra: np.ndarray, dry: np.ndarray, floor: float) -> np.ndarray:
        """Return `floor * dry + (1 - floor) * cleaned`, (samples, channels). A new `floor` fades in.

        `spectra` and `dry` hold one frame or more, as from `Analyser.process`.
        """
        count, channels, _ = spectra.shape
        frames, out = np.empty((count, channels, self._size), np.float32), np.empty((channels, count * self._hop), "f4")
        end = _synthesise(self.state, spectra, dry, floor, frames, out, 0)
        return np.ascontiguousarray(out[:, :end].T)


def synthesise(
    s: Synthesis, spectra: np.ndarray, dry: np.ndarray, target: float, frames: np.ndarray, out: np.ndarray, at: int
) -> int:
    """Write to `out`, (channels, samples), from `at` on; return where that ends."""
    backward(spectra, s.twiddles, frames)
    hop, window, falling, wrap = dry.shape[2], s.window, s.window[dry.shape[2] :], len(s.shares) - 1
    for t in range(len(frames)):
        first = s.floor[0] < 0  # it finishes the hop before the signal
        floor = target if first else s.floor[0]
        after = s.floor[0] = min(max(target, floor - s.fade), floor + s.fade)
        start, slope = np.float32(floor), np.float32((after - floor) / hop)
        for channel in range(len(out)):
            older, newer = frames[t, channel, -2 * hop :], frames[t, channel, -hop:]
            overlap, finished = s.overlap[channel], out[channel, at:]
            copy(dry[t, channel], finished)
            if len(out) < dry.shape[1]:
                old, new = s.shares[(s.frames[0] - 1) & wrap], s.shares[s.frames[0] & wrap]
                for other in range(len(new)):
                    step, kept = (new[other] - old[other]) / np.float32(hop), np.float32(other > 0)
                    for i in range(hop):
                        share = old[other] + step * np.float32(np.int32(i))
                        finished[i] = kept * finished[i] + share * dry[t, other, i]
            if floor < 1 or after < 1:  # or else the input, to the last bit
                for i in range(hop):
                    share = start + slope * np.float32(np.int32(i))
                    finished[i] = share * finished[i] + (np.float32(1) - share) * (overlap[i] + older[i] * window[i])
            for i in range(hop):
                overlap[i] = newer[i] * falling[i]
        at += 0 if first else hop
        s.frames[0] += 1
    return at


_synthesise = kernel(inner(synthesise))
