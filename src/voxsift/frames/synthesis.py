"""Spectra in, samples out."""

import numpy as np
from rocket_fft import c2r

from voxsift.frames.analysis import LAST_AXIS
from voxsift.frames.framing import Framing
from voxsift.kernels.jit import kernel

_FADE_SECONDS = 0.02


class Synthesiser:
    """The overlap-add of one channel. Its output lines up with the analyser's input."""

    def __init__(self, framing: Framing) -> None:
        self._framing = framing
        self._window = framing.synthesis_window / np.float32(framing.size)
        self._overlap = np.zeros(framing.hop, np.float32)
        self._fade = 1 / (_FADE_SECONDS * framing.rate)
        self._floor: float | None = None

    def process(self, spectra: np.ndarray, dry: np.ndarray, floor: float) -> np.ndarray:
        """Return `floor * dry + (1 - floor) * cleaned`, so that no bin's gain is below `floor`.

        A new `floor` fades in. `spectra` and `dry` hold one frame or more, as from `Analyser.process`.
        """
        first = self._floor is None  # the first frame finishes the hop before the signal
        frames = np.empty((len(spectra), self._framing.size), np.float32)
        out = np.empty(dry.size, np.float32)
        start = floor if self._floor is None else self._floor
        self._floor = _synthesise(spectra, frames, self._window, self._overlap, dry, start, floor, self._fade, out)
        return out[self._framing.hop :] if first else out


@kernel
def _synthesise(
    spectra: np.ndarray,
    frames: np.ndarray,
    window: np.ndarray,
    overlap: np.ndarray,
    dry: np.ndarray,
    floor: float,
    target: float,
    fade: float,
    out: np.ndarray,
) -> float:
    c2r(spectra, frames, LAST_AXIS, False, 1.0, 1)
    hop = len(overlap)
    for t in range(len(frames)):
        older, newer, falling = frames[t, -2 * hop :], frames[t, -hop:], window[hop:]
        after = min(max(target, floor - fade * hop), floor + fade * hop)
        start, slope, finished = np.float32(floor), np.float32((after - floor) / hop), out[t * hop :]
        for i in range(hop):
            share = start + slope * np.float32(i)
            finished[i] = share * dry[t, i] + (np.float32(1) - share) * (overlap[i] + older[i] * window[i])
        if floor == after == 1:  # to the last bit
            for i in range(hop):
                finished[i] = dry[t, i]
        for i in range(hop):
            overlap[i] = newer[i] * falling[i]
        floor = after
    return floor
