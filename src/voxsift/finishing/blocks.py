"""Signals as blocks: cut at fixed places, so that no result depends on how they arrived, or stored."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

from voxsift.frames.analysis import LARGEST

_READ_SIZE = 1 << 14


class Cutter:
    """Cuts float32 (samples, channels) into stretches of `size`, each with `margin` more samples at both ends.

    Zeros lie beyond the signal's ends, and only the last stretch is shorter. Stretches must not be changed.
    """

    def __init__(self, size: int, margin: int = 0) -> None:
        self._size, self._margin = size, margin
        self._waiting: list[np.ndarray] = []
        self._count = margin

    def add(self, block: np.ndarray) -> list[np.ndarray]:
        if not self._waiting:
            self._waiting.append(np.zeros((self._margin, block.shape[1]), np.float32))
        self._waiting.append(block)
        self._count += len(block)
        whole = self._size + 2 * self._margin
        if self._count < whole:
            return []
        joined, starts = np.concatenate(self._waiting), range(0, self._count - whole + 1, self._size)
        self._waiting = [joined[starts[-1] + self._size :]]
        self._count = len(self._waiting[0])
        return [joined[start : start + whole] for start in starts]

    def finish(self) -> list[np.ndarray]:
        if not self._waiting:
            return []
        whole = self.add(np.zeros((self._margin, self._waiting[0].shape[1]), np.float32))
        return whole + [np.concatenate(self._waiting)] * (self._count > 2 * self._margin)


def stretches(blocks: Iterable[np.ndarray], size: int, margin: int = 0) -> Iterator[np.ndarray]:
    """All that a `Cutter` makes of `blocks`."""
    cutter = Cutter(size, margin)
    for block in blocks:
        yield from cutter.add(block)
    yield from cutter.finish()


class Spool:
    """Stores the finite samples of `blocks` in `file`. Each iteration reads them again; two must not overlap."""

    def __init__(self, blocks: Iterable[np.ndarray], file: BinaryIO) -> None:
        self._file, self.channels, self.peak = file, 0, 0.0
        for block in filter(len, map(finite, blocks)):
            file.write(np.ascontiguousarray(block, np.float32).data)
            self.channels, self.peak = block.shape[1], max(self.peak, float(np.abs(block).max()))

    def __iter__(self) -> Iterator[np.ndarray]:
        self._file.seek(0)
        while data := self._file.read(4 * self.channels * _READ_SIZE):
            yield np.frombuffer(data, np.float32).reshape(-1, self.channels)


def finite(samples: np.ndarray) -> np.ndarray:
    """As in analysis, NaN and samples whose squares would overflow count as zero."""
    if samples.min(initial=0) > -LARGEST and samples.max(initial=0) < LARGEST:
        return samples
    return np.where(np.abs(samples) < LARGEST, samples, np.float32(0))
