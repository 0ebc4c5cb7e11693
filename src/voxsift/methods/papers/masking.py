"""The stage of every method that gives each bin of one channel a real gain."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from voxsift.frames.queue import Queue
from voxsift.kernels.jit import kernel
from voxsift.methods.base import Filter, MethodStage, Parts, Starter
from voxsift.stages.base import Feed


def masking(start_filter: Callable[[bool], Filter], modelled: int) -> Starter:
    """`start_filter(detail)` starts one channel's filter of the first `modelled` bins."""
    return partial(Masking, start_filter, modelled)


class Masking(MethodStage):
    def __init__(self, start_filter: Callable[[bool], Filter], modelled: int, feed: Feed) -> None:
        super().__init__(feed)
        self._filters = [start_filter(feed.detail) for _ in range(feed.channels)]
        self.modelled, self.look_ahead = modelled, self._filters[0].look_ahead
        self._waiting, self._latest = Queue(), (feed.silence(0), feed.silence(0))
        self._answers: list[list[Parts]] = []

    @property
    def speech_probability(self) -> float:
        """The share of the latest frame's energy that was kept."""
        noisy, kept = (np.sum(np.abs(x[-1:, :, : self.modelled]) ** 2, (0, 2), np.float64) for x in self._latest)
        return min(1.0, float(np.max(kept / (noisy + 1e-300))))

    def process(self, spectra: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        if len(self._filters) == 1:
            answers = [self._answer(spectra, 0)]
        else:
            answers = list(self.feed.pool.map(partial(self._answer, spectra), range(len(self._filters))))
        if not self.look_ahead:
            return self._masked(spectra, answers)
        self._waiting.push(spectra)
        return self._released(answers)

    def finish(self) -> Iterator[np.ndarray]:
        yield self._released(list(self.feed.pool.map(lambda own: own.finish(), self._filters)))

    def explain(self) -> dict[str, np.ndarray]:
        fields = zip(Parts._fields, *map(Parts.joined, zip(*self._answers, strict=True)), strict=True)
        return {name: np.stack(x, axis=-1) for name, *x in fields if name != "gains" and x[0] is not None}

    def _answer(self, spectra: np.ndarray, channel: int) -> Parts | None:
        return self._filters[channel].process(np.ascontiguousarray(spectra[:, channel, : self.modelled]))

    def _released(self, answers: list[Parts | None]) -> np.ndarray:
        count = len(answers[0].gains) if answers[0] else 0
        return self._masked(self._waiting.pop(count), answers) if count else self.out.silence(0)

    def _masked(self, noisy: np.ndarray, answers: list) -> np.ndarray:
        if self.feed.detail:
            self._answers.append(answers)
        out = noisy.copy()
        for channel, parts in enumerate(answers):
            _scale(out, channel, parts.gains)
        self._latest = noisy, out
        return out


@kernel
def _scale(spectra: np.ndarray, channel: int, gains: np.ndarray) -> None:
    """NumPy would make the gains complex first, which costs more than the rest of the stage."""
    for t in range(len(gains)):
        row = spectra[t, channel]
        for k in range(gains.shape[1]):
            row[k] = complex(row[k].real * gains[t, k], row[k].imag * gains[t, k])
