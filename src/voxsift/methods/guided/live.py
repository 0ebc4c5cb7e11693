"""The stage of the live model: each channel's state, and what each frame goes through."""

from typing import Any, NamedTuple

import numpy as np

from voxsift.methods.base import MethodStage
from voxsift.methods.guided.adaptation import PERIOD, Clusters, absorb, publish, start_clusters
from voxsift.methods.guided.cells import BINS, stride_of
from voxsift.methods.guided.dictionaries import Dictionaries
from voxsift.methods.guided.gains import (
    GAIN,
    PAST_IMAG,
    PAST_NOISE,
    PAST_REAL,
    PAST_Y,
    Decision,
    clean_frame,
    clean_step,
    decide,
    remember,
    start_decision,
)
from voxsift.methods.guided.network import Activity, Weights, decode, encode, repeat, start_activity
from voxsift.methods.guided.observer import Observer, explained, measure, note_fit, observe, start_fits, start_observer
from voxsift.methods.guided.opening import OPENING_STEPS, spare_opening
from voxsift.methods.guided.rumble import follow_rumble, spare_rumble, start_rumble
from voxsift.methods.guided.weights import LOOK_AHEAD
from voxsift.stages.base import CompiledStage, Feed, copy_bins

RECALLED_STEPS = 256


class _Channel(NamedTuple):
    number: int
    stride: int
    ahead: int  # like the next two, 0 or 1
    adapting: int
    sparing: int
    weights: Weights
    observer: Observer
    clusters: Clusters
    activity: Activity
    decision: Decision
    rumble: np.ndarray
    waiting: np.ndarray  # (look-ahead + 1, bins): the latest frames, if it looks ahead
    frames: np.ndarray  # (1,): how many there have been
    speech: np.ndarray  # (RECALLED_STEPS,): a ring of the latest steps' probabilities
    fits: np.ndarray  # the latest frame's, if detail was asked for


class LiveStage(CompiledStage, MethodStage):
    def __init__(
        self,
        dictionaries: Dictionaries,
        weights: Weights,
        factorise: bool,
        adapt: bool,
        spare: bool,
        ahead: bool,
        feed: Feed,
    ) -> None:
        framing = feed.framing
        self.modelled, self.look_ahead = min(BINS, framing.bins), LOOK_AHEAD * ahead
        self._channels = [
            _Channel(
                number,
                stride_of(framing),
                int(ahead),
                int(adapt and factorise),
                int(spare),
                weights,
                observer := start_observer(framing, dictionaries, factorise),
                start_clusters(),
                start_activity(weights, self.look_ahead + 1),
                start_decision(self.look_ahead + 2),
                start_rumble(),
                np.zeros((self.look_ahead + 1, framing.bins), np.complex64),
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
        return explained(np.array(self._fits[: len(self._fits) - self.look_ahead]), self.modelled)


def _run(box: Any, spectra: np.ndarray, _: np.ndarray, out: np.ndarray) -> None:
    c = box[0]
    observer, decision, past = c.observer, c.decision, c.decision.past
    for t in range(len(spectra)):
        spectrum, cleaned, frame = spectra[t, c.number], out[t, c.number], c.frames[0]
        step, phase = divmod(frame, c.stride)
        due = step - LOOK_AHEAD * c.ahead
        audible = measure(spectrum, observer)
        if phase == 0:
            if audible:
                if c.adapting and observer.age[0] % PERIOD == 0:
                    publish(c.clusters, observer.factors)
                observe(spectrum, observer)
                c.speech[step % RECALLED_STEPS] = encode(observer.features, c.weights, c.activity, step)
            else:
                repeat(c.activity, step)
                c.speech[step % RECALLED_STEPS] = 0
            remember(observer, audible, past[step % len(past)])
            then = past[due % len(past)]
            if then[PAST_Y, 0] > 0:
                decode(c.weights, c.activity, due, c.ahead > 0, decision.outputs)
                decide(decision, then)
                if c.sparing and observer.age[0] < OPENING_STEPS:
                    spare_opening(decision, then)
                if c.sparing:
                    follow_rumble(then[PAST_REAL], then[PAST_IMAG], decision.cells[GAIN], c.rumble)
                if c.adapting:
                    absorb(then[PAST_Y], then[PAST_NOISE], decision.cells[GAIN], c.clusters)
        if c.ahead:
            copy_bins(spectrum, c.waiting[frame % len(c.waiting)])
            spectrum = c.waiting[(frame + 1) % len(c.waiting)]
        copy_bins(spectrum, cleaned)
        if c.stride == 1:
            clean_step(decision, observer, due, c.ahead, cleaned)
        else:
            clean_frame(decision, observer, phase / c.stride, cleaned)
        spare_rumble(c.rumble, spectrum, cleaned)
        if len(c.fits):
            note_fit(observer, audible, c.fits[0])
        c.frames[0] = frame + 1
