"""Spectra in, samples out."""

from typing import NamedTuple

import numpy as np

from voxsift.frames.framing import Framing
from voxsift.frames.transform import backward, twiddles
from voxsift.kernels.elements import copy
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
        return np.stack(list(out[:, :end]), axis=1) if channels > 1 else out[:, :end].T  # sooner than a transposed copy

    def mixed(self, samples: np.ndarray, at: int) -> np.ndarray:
        """Mix `samples`, (samples, channels in), as the dry signal was lately mixed from sample `at` on."""
        (frame, early), hop = divmod(at, self._hop), self._hop
        hops = np.pad(samples, ((early, -(at + len(samples)) % hop), (0, 0))).reshape(-1, hop, samples.shape[1])
        out = np.empty((len(hops), hop), np.float32)
        _mix_hops(self.state.shares, frame + 1, np.array(hops.swapaxes(1, 2), np.float32, order="C"), out)
        return out.reshape(-1, 1)[early : early + len(samples)]


def synthesise(
    s: Synthesis, spectra: np.ndarray, dry: np.ndarray, target: float, frames: np.ndarray, out: np.ndarray, at: int
) -> int:
    """Write to `out`, (channels, samples), from `at` on; return where that ends."""
    backward(spectra, s.twiddles, frames)
    hop, window, falling = dry.shape[2], s.window, s.window[dry.shape[2] :]
    for t in range(len(frames)):
        first = s.floor[0] < 0  # it finishes the hop before the signal
        floor = target if first else s.floor[0]
        after = s.floor[0] = min(max(target, floor - s.fade), floor + s.fade)
        start, slope = np.float32(floor), np.float32((after - floor) / hop)
        for channel in range(len(out)):
            older, newer = frames[t, channel, -2 * hop :], frames[t, channel, -hop:]
            overlap, finished = s.overlap[channel], out[channel, at:]
            if len(out) < dry.shape[1]:
                _mix_hop(s.shares, s.frames[0], dry[t], finished)
            else:
                copy(dry[t, channel], finished)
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


@inner
def _mix_hop(shares: np.ndarray, frame: int, dry: np.ndarray, out: np.ndarray) -> None:
    """Mix the hop that `frame` finishes, (channels, hop), fading from the shares of the frame before."""
    old, new, hop = shares[(frame - 1) & (len(shares) - 1)], shares[frame & (len(shares) - 1)], dry.shape[1]
    for i in range(hop):
        out[i] = 0
    for c in range(len(new)):
        step = (new[c] - old[c]) / np.float32(hop)
        for i in range(hop):
            out[i] += (old[c] + step * np.float32(np.int32(i))) * dry[c, i]


@kernel
def _mix_hops(shares: np.ndarray, frame: int, dry: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(dry)):
        _mix_hop(shares, frame + t, dry[t], out[t])
