"""The loudness of a recording, and how much of it is clipped."""

import numpy as np

from voxsift.finishing.declip import ClipFinder
from voxsift.finishing.loudness import Meter, loudness

STRETCH_SECONDS = 3.2
"""How much a `Gauge` should take at once. What counts as clipped depends a little on that."""


class Gauge:
    """Takes finite float32 (samples, channels)."""

    def __init__(self, rate: int, channels: int) -> None:
        self._meter, self._finders = Meter(rate, channels), [ClipFinder() for _ in range(channels)]
        self._clipped = self._samples = 0

    def add(self, stretch: np.ndarray) -> None:
        self._meter.add(stretch)
        rows = np.ascontiguousarray(stretch.T)
        self._clipped += sum(len(finder.find(x)) for finder, x in zip(self._finders, rows, strict=True))
        self._samples += stretch.size

    @property
    def loudness(self) -> float | None:
        """In LUFS, or None for silence."""
        return loudness(self._meter.powers().weighted)

    @property
    def clipped_share(self) -> float:
        return self._clipped / max(self._samples, 1)
