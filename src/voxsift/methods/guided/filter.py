"""The stage of `guided`: each channel's state, and what each frame goes through."""

from typing import Any, NamedTuple

import numpy as np

from voxsift.methods.base import MethodStage
from voxsift.methods.guided.adaptation import PERIOD, Clusters, absorb, publish, start_clusters
from voxsift.methods.guided.cells import BINS, CELL_OF_BIN, stride_of
from voxsift.methods.guided.dictionaries import Dictionaries
from voxsift.methods.guided.factorisation import NOISE, SPEECH, Factors, start_factors
from voxsift.methods.guided.features import AGE, LEVEL, Observer, measure, observe, start_observer
from voxsift.methods.guided.gains import (
    GAIN,
    PAST,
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
from voxsift.methods.guided.network import LOOK_AHEAD, Activity, Weights, decode, encode, repeat, start_activity
from voxsift.methods.guided.opening import OPENING_STEPS, spare_opening
from voxsift.methods.guided.rumble import follow_rumble, spare_rumble, start_rumble
from voxsift.stages.base import CompiledStage, Feed, copy_bins


class _Channel(NamedTuple):
    number: int
    stride: int
    ahead: int  # like the next three, 0 or 1
    factorising: int
    adapting: int
    sparing: int
    dictionaries: Dictionaries
    weights: Weights
    observer: Observer
    factors: Factors
    clusters: Clusters
    activity: Activity
    decision: Decision
    rumble: np.ndarray
    waiting: np.ndarray  # (look-ahead + 1, bins): the latest frames, if it looks ahead
    frames: np.ndarray  # (1,): how many there have been
    speech: np.ndarray  # (1,): the latest step's probability
    level: np.ndarray  # (1,): what the latest factors are relative to; 0 in digital silence


class GuidedStage(CompiledStage, MethodStage):
    def __init__(
        self,
        feed: Feed,
        *,
        dictionaries: Dictionaries,
        weights: Weights,
        ahead: bool,
        factorise: bool,
        adapt: bool,
        spare: bool,
    ) -> None:
        framing = feed.framing
        self.modelled, self.look_ahead = min(BINS, framing.bins), LOOK_AHEAD * ahead
        self._channels = [
            _Channel(
                number,
                stride_of(framing),
                int(ahead),
                int(factorise),
                int(adapt and factorise),
                int(spare),
                dictionaries,
                weights,
                start_observer(framing),
                start_factors(dictionaries),
                start_clusters(),
                start_activity(),
                start_decision(),
                start_rumble(),
                np.zeros((self.look_ahead + 1, framing.bins), np.complex64),
                np.zeros(1, int),
                np.zeros(1),
                np.zeros(1, np.float32),
            )
            for number in range(feed.channels)
        ]
        self._fits: list[list[tuple[np.ndarray, np.ndarray]]] = []
        super().__init__(feed, _run, self._channels)

    @property
    def speech_probability(self) -> float:
        return float(max(channel.speech[0] for channel in self._channels))

    def process(self, spectra: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        if not self.feed.detail:
            return super().process(spectra)
        pieces = []
        for frame in spectra[:, None]:
            pieces.append(super().process(frame))
            self._fits.append([(c.level * c.factors.spectra, c.level * c.factors.activations) for c in self._channels])
        return np.concatenate(pieces)

    def explain(self) -> dict[str, np.ndarray]:
        fits = self._fits[: len(self._fits) - self.look_ahead]
        cells, activations = (np.moveaxis(np.array([[x[i] for x in fit] for fit in fits]), 1, -1) for i in (0, 1))
        bins = CELL_OF_BIN[: self.modelled]
        return {"speech": cells[:, SPEECH, bins], "noise": cells[:, NOISE, bins], "activations": activations}


def _run(box: Any, spectra: np.ndarray, _: np.ndarray, out: np.ndarray) -> None:
    c = box[0]
    observer, factors, decision = c.observer, c.factors, c.decision
    for t in range(len(spectra)):
        spectrum, cleaned, frame = spectra[t, c.number], out[t, c.number], c.frames[0]
        step, phase = divmod(frame, c.stride)
        due = step - LOOK_AHEAD * c.ahead
        audible = measure(spectrum, observer)
        if phase == 0:
            if audible:
                if c.adapting and int(observer.scalars[AGE]) % PERIOD == 0:
                    publish(c.clusters, factors)
                observe(spectrum, c.dictionaries, observer, factors, c.factorising > 0)
                c.speech[0] = encode(observer.features, c.weights, c.activity, step)
            else:
                repeat(c.activity, step)
                c.speech[0] = 0
            remember(observer, factors, audible, decision.past[step % PAST])
            then = decision.past[due % PAST]
            if then[PAST_Y, 0] > 0:
                decode(c.weights, c.activity, due, c.ahead > 0, decision.outputs)
                decide(decision, then)
                if c.sparing and observer.scalars[AGE] < OPENING_STEPS:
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
        c.frames[0], c.level[0] = frame + 1, audible * observer.scalars[LEVEL]
