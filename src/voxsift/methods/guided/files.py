"""The stage of the file model, whose blocks go both forward and backward in time.

It cleans overlapping stretches, each from a fresh state. So memory stays flat, any number of them can be cleaned at
once, and the result does not depend on that number.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from voxsift.frames.queue import Queue
from voxsift.kernels.boxes import run_once
from voxsift.kernels.jit import inner
from voxsift.methods.base import MethodStage
from voxsift.methods.guided.cells import BINS
from voxsift.methods.guided.dictionaries import ISOLATE_HINT, Dictionaries
from voxsift.methods.guided.gains import PAST_Y, clean_step, decide, remember, start_decision
from voxsift.methods.guided.network import Activity, Weights, decode, embed, follow, repeat, start_activity
from voxsift.methods.guided.observer import (
    Observer,
    explained,
    measure,
    note_fit,
    observe,
    preview,
    start_fits,
    start_observer,
)
from voxsift.methods.guided.weights import LOOK_AHEAD
from voxsift.stages.base import PIECE, Feed

# In steps of 10 ms
_STRETCH, _SHORTEST, _FADE = 2000, 500, 30
_BEFORE, _AFTER = 300, 100  # what the network hears on either side of a stretch
_BEFORE_ISOLATING = 3300  # the main talker may be silent for half a minute
_REHEARSAL = 1000  # to isolate, it hears the opening twice, or it would keep whoever speaks first until it knew better
# These bound memory. With many channels or a high rate, stretches are shorter and fewer are cleaned at once.
_MOST_BINS = 5_000_000  # in all frames and channels of a stretch; twice as many may wait
_MOST_AT_ONCE = 5  # stretches; the other stages could not keep more threads busy


class _Cleaned(NamedTuple):
    """One channel's stretch, and `_FADE` steps more if there are any."""

    spectra: np.ndarray
    fits: np.ndarray


class FileStage(MethodStage):
    def __init__(
        self, dictionaries: Dictionaries, weights: Weights, factorise: bool, backward: np.ndarray, feed: Feed
    ) -> None:
        super().__init__(feed)
        self._model = dictionaries, weights, backward, factorise
        isolating = dictionaries.hints[ISOLATE_HINT, 0]
        self._before, self._rehearsal = (_BEFORE_ISOLATING, _REHEARSAL) if isolating else (_BEFORE, 0)
        fitting = _MOST_BINS // (feed.channels * feed.framing.bins)
        self._length = min(_STRETCH, max(fitting, _SHORTEST, self._before // 3))
        meanwhile = min(feed.pool.threads // feed.channels, _MOST_AT_ONCE, max(0, 2 * fitting // self._length - 1))
        self.modelled = min(BINS, feed.framing.bins)
        self.look_ahead = (1 + meanwhile * (feed.pool.threads > 1)) * self._length + _AFTER
        self._waiting = Queue()
        self._ready: list[np.ndarray] = []  # for each channel, what is left of the latest stretch that was collected
        self._context = Queue()  # the modelled bins of the steps before the next stretch
        self._taken = self._started = self._given = 0  # steps so far
        self._running: deque[tuple[int, Iterable[_Cleaned]]] = deque()
        self._fading: list[np.ndarray] = []
        self._fits: list[np.ndarray] = []

    def process(self, spectra: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        self._waiting.push(spectra)
        self._taken += len(spectra)
        while self._taken - self._started >= self._length + _AFTER:
            self._start(self._length)
        return self._give(self._taken - self.look_ahead - self._given)

    def finish(self) -> Iterator[np.ndarray]:
        if self._taken > self._started:
            self._start(self._taken - self._started)
        while left := self._taken - self._given:
            yield self._give(min(left, PIECE))

    def explain(self) -> dict[str, np.ndarray]:
        return explained(np.concatenate(self._fits), self.modelled)

    def _start(self, length: int) -> None:
        """Have the pool clean the next `length` steps."""
        known = min(self._started, self._before)
        before = list(self._context.peek(0, known)) if known else self._ahead(0, self._rehearsal)
        first, heard = sum(map(len, before)), [*before, *self._ahead(0, length + _AFTER)]

        def clean(channel: int) -> _Cleaned:
            dictionaries, weights, backward, factorise = self._model
            spectra = np.concatenate([piece[:, channel] for piece in heard])
            last = min(first + length + _FADE, len(spectra))
            observer, steps = start_observer(self.feed.framing, dictionaries, factorise), len(spectra) + LOOK_AHEAD
            fits = start_fits(observer, steps * self.feed.detail)
            if spectra.any():  # a copy of another channel arrives as silence
                state = observer, start_activity(weights, steps), start_decision(steps)
                run_once(_clean, (spectra, first, last, weights, backward, *state, fits))
            return _Cleaned(spectra[first:last].copy(), fits[first : first + length])

        self._running.append((length, self.feed.pool.map(clean, range(self.feed.channels))))
        if (stale := min(known, known + length - self._before)) > 0:
            self._context.pop(stale)
        for piece in self._ahead(length - self._before, length):
            self._context.push(piece.copy())
        self._started += length

    def _ahead(self, start: int, stop: int) -> list[np.ndarray]:
        """Views of the modelled bins of the steps that have come, counted from the first that is not yet started."""
        at = self._started - self._given
        return [piece[:, :, : self.modelled] for piece in self._waiting.peek(at + max(0, start), at + stop)]

    def _collect(self) -> None:
        """Wait for the oldest stretch, and fade into it from the one before."""
        length, running = self._running.popleft()
        cleaned = list(running)
        for (spectra, _), fading in zip(cleaned, self._fading, strict=False):
            spectra[:_FADE] += (fading - spectra[:_FADE]) * np.linspace(1, 0, _FADE, dtype=np.float32)[:, None]
        self._ready = [spectra[:length] for spectra, _ in cleaned]
        self._fading = [spectra[length:].copy() for spectra, _ in cleaned]
        if self.feed.detail:
            self._fits.append(np.stack([fits for _, fits in cleaned], axis=2))

    def _give(self, count: int) -> np.ndarray:
        """The next `count` steps. They leave at the pace that they came, so later stages never get a whole stretch."""
        if count <= 0:
            return self.out.silence(0)
        out = rest = self._waiting.pop(count).copy()
        self._given += count
        while len(rest):
            if not self._ready:
                self._collect()
            some = min(len(rest), len(self._ready[0]))
            np.stack([spectra[:some] for spectra in self._ready], axis=1, out=rest[:some, :, : self.modelled])
            rest, self._ready = rest[some:], [spectra[some:] for spectra in self._ready if len(spectra) > some]
        return out


def _clean(box: Any) -> None:
    """Clean `spectra[first:last]` in place, hearing all of them. Digital silence leaves the memory alone."""
    spectra, first, last, w, backward, o, a, decision, fits = box[0]
    steps, past = len(spectra), decision.past
    _hear(spectra, o, w, a, past, fits)
    for block in range(len(backward)):
        for i in range(steps):
            t = steps - 1 - i if backward[block] else i
            if past[t, PAST_Y, 0] > 0:
                follow(a.trunks[t], block, w, a)
    for t in range(first, last + LOOK_AHEAD):
        if past[t, PAST_Y, 0] == 0:
            repeat(a, t)
    for t in range(first, last):
        if past[t, PAST_Y, 0] > 0:
            decode(w, a, t, True, decision.outputs)
            decide(decision, past[t])
            clean_step(decision, o, t, 1, spectra[t])


@inner
def _hear(spectra: np.ndarray, o: Observer, w: Weights, a: Activity, past: np.ndarray, fits: np.ndarray) -> None:
    """Observe and embed every step. Numba would compile `observe` again if a routine called it as well as `preview`."""
    preview(spectra, o)
    for t in range(len(spectra)):
        audible = measure(spectra[t], o)
        if audible:
            observe(spectra[t], o)
            embed(o.features, w, a, a.skips[t], a.trunks[t])
        remember(o, audible, past[t])
        if len(fits):
            note_fit(o, audible, fits[t])
