"""The size, spacing and windows of frames."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxsift.errors import VoxsiftError

STEP_SECONDS = 0.01
"""How often the stages learn and the network runs, however short the hop."""
PARTIAL_STEPS = 3
"""The frames of so many steps reach back before the signal's start."""
SILENCE = 1e-22
"""A frame with no more power than this is digital silence."""


@dataclass(frozen=True)
class Framing:
    """Frames of `size` samples, one every `hop`, of which only the last two hops are synthesised.

    With `size == 2 * hop` these are ordinary half-overlapping frames. With a shorter hop they are Mauler
    and Martin's asymmetric pair: the resolution of `size` at the delay of two hops.
    """

    rate: int
    size: int
    hop: int
    taper: float = 0.5
    """The analysis window is Hann to this power."""
    remove_dc: bool = False

    @property
    def bins(self) -> int:
        return self.size // 2 + 1

    @property
    def frequencies(self) -> np.ndarray:
        """The centre of each bin, in Hz."""
        return np.fft.rfftfreq(self.size, 1 / self.rate)

    @property
    def latency(self) -> int:
        """How many samples must follow a sample, at worst, before its output is complete."""
        return 2 * self.hop - 1

    @property
    def stride(self) -> int:
        """How many frames make one step."""
        return max(1, round(self.rate * STEP_SECONDS / self.hop))

    @cached_property
    def analysis_window(self) -> np.ndarray:
        """(size,): a long rise, then a fall of one hop."""
        rise = self.size - self.hop
        window = np.concatenate([hann(2 * rise)[:rise], hann(2 * self.hop)[self.hop :]])
        return (window**self.taper).astype(np.float32)

    @cached_property
    def synthesis_window(self) -> np.ndarray:
        """(2 * hop,): its product with the end of the analysis window overlaps to exactly one."""
        analysis = self.analysis_window[-2 * self.hop :]
        product = hann(2 * self.hop) ** (2 * self.taper)
        product /= product + np.roll(product, self.hop)
        return np.divide(product, analysis, out=np.zeros_like(product), where=analysis > 0).astype(np.float32)


def longest_hop(rate: int, latency_ms: float) -> int:
    """The longest hop whose delay is within `latency_ms`."""
    return int(latency_ms * rate / 1000 + 1) // 2


def half_overlapped(rate: int, frame_ms: float, latency_ms: float | None, *, taper: float = 0.5) -> Framing:
    """Frames of `frame_ms` that overlap by half, or by more where `latency_ms` demands it."""
    half = round(frame_ms * rate / 2000)
    if not 8 <= half <= rate:
        raise VoxsiftError(f"frames must be from 2 ms to 2 s long, not {frame_ms} ms")
    hop = half if latency_ms is None else min(half, longest_hop(rate, latency_ms))
    return Framing(rate, 2 * half, hop, taper)


def hann(length: int) -> np.ndarray:
    """The periodic window."""
    return np.sin(np.pi * np.arange(length) / length) ** 2
