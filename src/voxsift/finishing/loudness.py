"""Loudness as ITU-R BS.1770 defines it: K-weighted power, gated."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxsift.kernels.jit import kernel

STEPS_PER_SECOND = 20
SILENCE_LUFS = -70.0
"""The standard's absolute gate."""
_OFFSET_DB = -0.691

# The standard's two filters at 48 kHz, each with the frequency of its poles: a shelf for the head, and a high-pass.
_FILTERS = (
    ([1.53512485958697, -2.69169618940638, 1.19839281085285], [1, -1.69065929318241, 0.73248077421585], 1682.0),
    ([1, -2, 1], [1, -1.99004745483398, 0.99007225036621], 38.1),
)
# Channels at the sides count for more, and the low-frequency one not at all. The orders are WAV's: 5.0, 5.1, 6.1, 7.1.
_WEIGHTS = {
    5: (1, 1, 1, 1.41, 1.41),
    6: (1, 1, 1, 0, 1.41, 1.41),
    7: (1, 1, 1, 0, 1, 1.41, 1.41),
    8: (1, 1, 1, 0, 1, 1, 1.41, 1.41),
}


@lru_cache(maxsize=16)
def k_weighting(rate: int) -> np.ndarray:
    """Two rows of (b0, b1, b2, 1, a1, a2) with the standard's response: the bilinear transform, undone and redone."""
    to_analogue = np.array([[1, 1, 1], [2, 0, -2], [1, -1, 1]])
    rows = []
    for b, a, hz in _FILTERS:
        stretch = (np.tan(np.pi * hz / 48000) / np.tan(np.pi * hz / rate)) ** np.arange(3)
        both = np.linalg.solve(to_analogue, stretch[:, None] * (to_analogue @ np.transpose([b, a])))
        rows.append(both.T.ravel() / both[0, 1])
    return np.array(rows)


class Powers(NamedTuple):
    """Each is (steps, channels)."""

    weighted: np.ndarray
    plain: np.ndarray


class Meter:
    """Takes finite float32 (samples, channels), and keeps each channel's power in steps of 50 ms."""

    def __init__(self, rate: int, channels: int) -> None:
        self._rate, self._filters, self._heard = rate, k_weighting(rate), 0
        self._state = np.zeros((channels, 6))
        self._powers = bytearray()

    def add(self, block: np.ndarray) -> None:
        first, last = (STEPS_PER_SECOND * count // self._rate for count in (self._heard, self._heard + len(block)))
        ends = -(-np.arange(first + 1, last + 1) * self._rate // STEPS_PER_SECOND) - self._heard
        energies = np.empty((len(ends), 2, len(self._state)))
        _weigh(np.require(block, np.float32, ["C", "W"]), ends, self._filters, self._state, energies)
        self._powers += (energies * (STEPS_PER_SECOND / self._rate)).astype(np.float32).tobytes()
        self._heard += len(block)

    def powers(self) -> Powers:
        """A last, partial step is left out. The signal has ended."""
        return Powers(*np.frombuffer(self._powers, np.float32).reshape(-1, 2, len(self._state)).swapaxes(0, 1))


def loudness(powers: np.ndarray, silence: float = SILENCE_LUFS) -> float | None:
    """The integrated loudness in LUFS of K-weighted `powers`, or None if none of it is louder than `silence`.

    Blocks last 400 ms, or as long as a shorter signal, and start every 100 ms.
    """
    if not len(powers):
        return None
    total = powers @ np.array(_WEIGHTS.get(powers.shape[1], [1] * powers.shape[1]), np.float32)
    blocks = sliding_window_view(total, min(8, len(total)))[::2].mean(axis=1, dtype=np.float64)
    blocks = blocks[blocks > 10 ** ((silence - _OFFSET_DB) / 10)]
    return _OFFSET_DB + 10 * float(np.log10(blocks[blocks > 0.1 * blocks.mean()].mean())) if len(blocks) else None


@kernel
def _weigh(block: np.ndarray, ends: np.ndarray, filters: np.ndarray, state: np.ndarray, energies: np.ndarray) -> None:
    """Sum the filtered squares up to each of `ends`. SciPy's `sosfilt` would take a second to import."""
    b0, b1, b2, a1, a2 = filters[0, 0], filters[0, 1], filters[0, 2], filters[0, 4], filters[0, 5]
    gain, c1, c2 = filters[1, 0], filters[1, 4], filters[1, 5]
    for c in range(block.shape[1]):
        s1, s2, t1, t2, total, plain = state[c, 0], state[c, 1], state[c, 2], state[c, 3], state[c, 4], state[c, 5]
        start = 0
        for step in range(len(ends) + 1):
            end = ends[step] if step < len(ends) else len(block)
            for x in block[start:end, c]:
                y = b0 * x + s1
                s1, s2 = b1 * x + s2 - a1 * y, b2 * x - a2 * y
                z = gain * y + t1
                t1, t2 = t2 - 2 * gain * y - c1 * z, gain * y - c2 * z
                total, plain = total + z * z, plain + x * x
            if step < len(ends):
                energies[step, 0, c], energies[step, 1, c] = total, plain
                total, plain, start = 0.0, 0.0, end
                if abs(s1) + abs(s2) < 1e-30:  # silence would decay into denormal numbers, which are slow
                    s1 = s2 = 0.0
                if abs(t1) + abs(t2) < 1e-30:
                    t1 = t2 = 0.0
        state[c, 0], state[c, 1], state[c, 2], state[c, 3], state[c, 4], state[c, 5] = s1, s2, t1, t2, total, plain
