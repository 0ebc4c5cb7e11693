"""The stage of every method that gives each bin of one channel a real gain."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from voxsift.methods.base import Filter, MethodStage, Parts, Starter
from voxsift.stages.base import Feed, Queue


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
        def answer(channel: int) -> Parts | None:
            return self._filters[channel].process(np.ascontiguousarray(spectra[:, channel, : self.modelled]))

        self._waiting.push(spectra)
        return self._masked(
            [answer(0)] if self.feed.channels == 1 else self.feed.map(answer, range(self.feed.channels))
        )

    def finish(self) -> np.ndarray:
        return self._masked(self.feed.map(lambda own: own.finish(), self._filters))

    def explain(self) -> dict[str, np.ndarray]:
        fields = zip(Parts._fields, *map(Parts.joined, zip(*self._answers, strict=True)), strict=True)
        return {name: np.stack(x, axis=-1) for name, *x in fields if name != "gains" and x[0] is not None}

    def _masked(self, answers: Iterable[Parts | None]) -> np.ndarray:
        ready = [parts for parts in answers if parts and len(parts.gains)]
        if not ready:
            return self.out.silence(0)
        if self.feed.detail:
            self._answers.append(ready)
        noisy = self._waiting.pop(len(ready[0].gains))
        out = noisy.copy()
        for channel, parts in enumerate(ready):
            lower = out[:, channel, : self.modelled]
            lower *= parts.gains
        self._latest = noisy, out
        return out
