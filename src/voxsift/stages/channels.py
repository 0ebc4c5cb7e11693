"""Joining channels that were cleaned apart: by one gain for all, or into one."""

from typing import Any

import numpy as np

from voxsift.stages.base import CompiledStage, Feed, Stage, power


class Link(CompiledStage):
    """Gives all channels of `method`'s input one complex gain per bin.

    It keeps as much energy as the cleaned channels hold together, and turns the phase as they do on average.
    """

    def __init__(self, feed: Feed, method: Stage) -> None:
        self.beside = method
        super().__init__(feed, _link, [(feed.channels,)])


class Mix(CompiledStage):
    """The mean of the channels."""

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed, _mix, [(feed.channels,)], channels=1)


def _link(box: Any, cleaned: np.ndarray, noisy: np.ndarray, out: np.ndarray) -> None:
    (channels,) = box[0]
    for t in range(len(out)):
        for k in range(out.shape[2]):
            kept, total, turn = 0.0, 1e-100, 1e-100 + 0j
            for c in range(channels):
                before, after = np.complex128(noisy[t, c, k]), np.complex128(cleaned[t, c, k])
                kept, total, turn = kept + power(after), total + power(before), turn + after * before.conjugate()
            gain = turn * np.sqrt(kept / (total * power(turn)))
            for c in range(channels):
                out[t, c, k] = gain * noisy[t, c, k]


def _mix(box: Any, spectra: np.ndarray, _: np.ndarray, out: np.ndarray) -> None:
    (channels,) = box[0]
    share = np.float32(1 / channels)
    for t in range(len(out)):
        for k in range(out.shape[2]):
            out[t, 0, k] = 0
        for c in range(channels):
            for k in range(out.shape[2]):
                out[t, 0, k] += share * spectra[t, c, k]
