"""The stage of the file model, whose blocks go both forward and backward in time.

It cleans overlapping stretches, each from a fresh state. So memory stays flat, any number of them can be cleaned at
once, and the result does not depend on that number.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from voxsift.kernels.jit import kernel
from voxsift.methods.base import MethodStage
from voxsift.methods.guided.cells import BINS
from voxsift.methods.guided.dictionaries import ISOLATE_HINT, Dictionaries
from voxsift.methods.guided.gains import PAST_Y, Decision, clean_step, decide, remember, start_decision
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
from voxsift.stages.base import Feed, Queue

# In steps of 10 ms
_STRETCH, _FADE = 2000, 30
_BEFORE, _AFTER = 300, 100  # what the network hears on either side of a stretch
_BEFORE_ISOLATING = 3300  # the main talker may be silent for half a minute
_MOST_AT_ONCE = 8  # stretches, which bounds memory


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
        self._before = _BEFORE_ISOLATING if dictionaries.hints[ISOLATE_HINT, 0] else _BEFORE
        self._at_once = min(-(-feed.pool.threads // feed.channels), _MOST_AT_ONCE) if feed.pool.threads > 1 else 0
        self.modelled = min(BINS, feed.framing.bins)
        self.look_ahead = (1 + self._at_once) * _STRETCH + _AFTER
        self._waiting, self._heard = Queue(), [np.empty((0, feed.channels, self.modelled), np.complex64)]
        self._behind = self._ahead = 0  # how many of the steps heard lie before the next stretch, and how many do not
        self._running: deque[tuple[int, Iterable[_Cleaned]]] = deque()
        self._fading: list[np.ndarray] = []
        self._fits: list[np.ndarray] = []

    def process(self, spectra: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        self._waiting.push(spectra)
        self._heard.append(spectra[:, :, : self.modelled])
        self._ahead += len(spectra)
        while self._ahead >= _STRETCH + _AFTER:
            self._start(_STRETCH)
        return self._collect(len(self._running) - self._at_once)

    def finish(self) -> np.ndarray:
        if self._ahead:
            self._start(self._ahead)
        return self._collect(len(self._running))

    def explain(self) -> dict[str, np.ndarray]:
        return explained(np.concatenate(self._fits), self.modelled)

    def _start(self, length: int) -> None:
        heard, first = np.concatenate(self._heard), self._behind
        wanted = slice(first, min(first + length + _FADE, len(heard)))

        def clean(channel: int) -> _Cleaned:
            dictionaries, weights, backward, factorise = self._model
            spectra = heard[: first + length + _AFTER, channel].copy()
            observer, steps = start_observer(self.feed.framing, dictionaries, factorise), len(spectra) + LOOK_AHEAD
            fits = start_fits(observer, steps * self.feed.detail)
            if spectra.any():  # a copy of another channel arrives as silence
                state = observer, start_activity(weights, steps), start_decision(steps)
                _clean(spectra, wanted.start, wanted.stop, weights, backward, *state, fits)
            return _Cleaned(spectra[wanted], fits[first : first + length])

        self._running.append((length, self.feed.pool.map(clean, range(self.feed.channels))))
        self._behind, self._ahead = min(first + length, self._before), self._ahead - length
        self._heard = [heard[first + length - self._behind :]]

    def _collect(self, count: int) -> np.ndarray:
        pieces = []
        for _ in range(count):
            length, running = self._running.popleft()
            cleaned, out = list(running), self._waiting.pop(length).copy()
            for (spectra, _), fading in zip(cleaned, self._fading, strict=False):
                spectra[:_FADE] += (fading - spectra[:_FADE]) * np.linspace(1, 0, _FADE, dtype=np.float32)[:, None]
            for channel, (spectra, _) in enumerate(cleaned):
                out[:, channel, : self.modelled] = spectra[:length]
            self._fading = [spectra[length:] for spectra, _ in cleaned]
            if self.feed.detail:
                self._fits.append(np.stack([fits for _, fits in cleaned], axis=2))
            pieces.append(out)
        return pieces[0] if len(pieces) == 1 else np.concatenate([self.out.silence(0), *pieces])


@kernel
def _clean(
    spectra: np.ndarray,
    first: int,
    last: int,
    w: Weights,
    backward: np.ndarray,
    o: Observer,
    a: Activity,
    decision: Decision,
    fits: np.ndarray,
) -> None:
    """Clean `spectra[first:last]` in place, hearing all of them. Digital silence leaves the memory alone."""
    steps, past = len(spectra), decision.past
    preview(spectra, o)
    for t in range(steps):
        audible = measure(spectra[t], o)
        if audible:
            observe(spectra[t], o)
            embed(o.features, w, a, a.skips[t], a.trunks[t])
        remember(o, audible, past[t])
        if len(fits):
            note_fit(o, audible, fits[t])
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
