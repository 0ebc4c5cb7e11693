"""The stage of the live model: each channel's state, and what each frame goes through."""

from typing import Any, NamedTuple

import numpy as np

from voxsift.kernels.elements import copy
from voxsift.methods.base import MethodStage
from voxsift.methods.guided.cells import BINS
from voxsift.methods.guided.dictionaries import Dictionaries
from voxsift.methods.guided.gains import Decision, clean_frame, clean_step, decide, remember, start_decision
from voxsift.methods.guided.network import Activity, Weights, decode, encode, start_activity
from voxsift.methods.guided.observer import Observer, explained, measure, note_fit, observe, start_fits, start_observer
from voxsift.stages.base import CompiledStage, Feed

RECALLED_STEPS = 256


class _Channel(NamedTuple):
    number: int
    stride: int
    weights: Weights
    observer: Observer
    activity: Activity
    decision: Decision
    frames: np.ndarray  # (1,): how many there have been
    speech: np.ndarray  # (RECALLED_STEPS,): a ring of the latest steps' probabilities
    fits: np.ndarray  # the latest frame's, if detail was asked for


class LiveStage(CompiledStage, MethodStage):
    def __init__(self, dictionaries: Dictionaries, weights: Weights, factorise: bool, feed: Feed) -> None:
        self.modelled = min(BINS, feed.framing.bins)
        self._channels = [
            _Channel(
                number,
                feed.framing.stride,
                weights,
                observer := start_observer(feed.framing, dictionaries, factorise),
                start_activity(weights, 1),
                start_decision(2),
                np.zeros(1, int),
                np.zeros(RECALLED_STEPS),
                start_fits(observer, int(feed.detail)),
            )
            for number in range(feed.channels)
        ]
        self._fits: list[np.ndarray] = []
        super().__init__(feed, _run, self._channels)

    @property
    def speech_probability(self) -> float:
        return float(max(c.speech[(c.frames[0] - 1) // c.stride % RECALLED_STEPS] for c in self._channels))

    def speech_probabilities(self, count: int) -> np.ndarray:
        """Those of the latest `count` steps, up to `RECALLED_STEPS`: (count, channels), oldest first."""
        rings = [c.speech.take(np.arange(-count, 0) - -c.frames[0] // c.stride, mode="wrap") for c in self._channels]
        return np.stack(rings, axis=1)

    def process(self, spectra: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        if not self.feed.detail:
            return super().process(spectra)
        pieces = []
        for frame in spectra[:, None]:
            pieces.append(super().process(frame))
            self._fits.append(np.stack([channel.fits[0] for channel in self._channels], axis=1))
        return np.concatenate(pieces)

    def explain(self) -> dict[str, np.ndarray]:
        return explained(np.array(self._fits), self.modelled)


def _run(box: Any, spectra: np.ndarray, _: np.ndarray, out: np.ndarray) -> None:
    c = box[0]
    observer, decision, past = c.observer, c.decision, c.decision.past
    for t in range(len(spectra)):
        spectrum, cleaned, frame = spectra[t, c.number], out[t, c.number], c.frames[0]
        step, phase = divmod(frame, c.stride)
        audible = measure(spectrum, observer)
        if phase == 0:
            c.speech[step % RECALLED_STEPS] = 0
            if audible:
                observe(spectrum, observer)
                c.speech[step % RECALLED_STEPS] = encode(observer.features, c.weights, c.activity)
            remember(observer, audible, past[step % len(past)])
            if audible:
                decode(c.weights, c.activity, 0, False, decision.outputs)
                decide(decision, past[step % len(past)])
        copy(spectrum, cleaned)
        if c.stride == 1:
            clean_step(decision, observer, step, 0, cleaned)
        else:
            clean_frame(decision, observer, phase / c.stride, cleaned)
        if len(c.fits):
            note_fit(observer, audible, c.fits[0])
        c.frames[0] = frame + 1
