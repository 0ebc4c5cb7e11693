"""One channel of `guided`: its state, and the stages that each frame goes through."""

import numpy as np

from voxsift.frames.framing import Framing
from voxsift.kernels.boxes import Box, box
from voxsift.kernels.jit import kernel
from voxsift.methods.base import Filter, Parts
from voxsift.methods.guided.adaptation import PERIOD, absorb, publish, start_clusters
from voxsift.methods.guided.cells import BINS, CELL_OF_BIN, CELLS, STEP_SECONDS, stride_of
from voxsift.methods.guided.dictionaries import Dictionaries
from voxsift.methods.guided.factorisation import NOISE, SPEECH, start_factors
from voxsift.methods.guided.features import AGE, LEVEL, measure, observe, start_observer
from voxsift.methods.guided.gains import (
    FRAME_GAIN,
    GAIN,
    PAST,
    PAST_IMAG,
    PAST_NOISE,
    PAST_REAL,
    PAST_TREBLE,
    PAST_Y,
    decide,
    frame_gains,
    remember,
    start_decision,
    step_gains,
)
from voxsift.methods.guided.network import LOOK_AHEAD, Weights, decode, encode, repeat, start_activity
from voxsift.methods.guided.opening import OPENING_STEPS, spare_opening
from voxsift.methods.guided.rumble import follow_rumble, spare_rumble, start_rumble
from voxsift.stages.hum import start_hum, subtract_hum, undo_hum
from voxsift.stages.treble import follow_treble, start_treble, treble_gains

_TOP_CELLS = 10


class GuidedFilter(Filter):
    """With `ahead`, it answers LOOK_AHEAD frames late."""

    def __init__(
        self,
        detail: bool,
        *,
        framing: Framing,
        dictionaries: Dictionaries,
        weights: Weights,
        ahead: bool,
        factorise: bool,
        adapt: bool,
        spare: bool,
        cancel: bool,
    ) -> None:
        factors = start_factors(dictionaries)
        state = start_observer(framing), factors, start_clusters(), start_activity(), start_decision()
        settings = stride_of(framing), ahead, factorise, adapt and factorise, spare, cancel
        edges = start_treble(BINS, framing.bins), start_rumble(), start_hum(framing)
        self._stages = box((settings, dictionaries, weights, *state, edges))
        self._bins, self._delay = framing.bins, LOOK_AHEAD * ahead
        self._frames = 0
        self._fit_width = (2 * CELLS + len(factors.activations)) * detail
        self._unanswered = np.empty((0, self._fit_width + framing.bins), np.float32)
        self.speech_probability = 0.0

    def process(self, spectra: np.ndarray) -> Parts:
        gains = np.empty(spectra.shape, np.complex64)
        fits = np.empty((len(spectra), self._fit_width), np.float32)
        speech = _run(spectra, self._frames, self._stages, gains, fits)
        if speech >= 0:
            self.speech_probability = speech
        if self._frames < self._delay:
            gains = gains[self._delay - self._frames :]
        self._frames += len(spectra)
        return self._explain(gains, np.hstack([fits, np.abs(spectra)])) if self._fit_width else Parts(gains)

    def finish(self) -> Parts | None:
        return self.process(np.zeros((self._delay, self._bins), np.complex64)) if self._delay else None

    def _explain(self, gains: np.ndarray, newest: np.ndarray) -> Parts:
        """The factorisation on the bins. Above its top, speech is what was kept and noise is the rest."""
        rows, self._unanswered = np.split(np.vstack([self._unanswered, newest]), [len(gains)])
        speech_cells, noise_cells, activations, magnitudes = np.hsplit(rows, [CELLS, 2 * CELLS, self._fit_width])
        speech = magnitudes * gains.real
        noise, cells = magnitudes - speech, CELL_OF_BIN[: self._bins]
        speech[:, :BINS], noise[:, :BINS] = speech_cells[:, cells], noise_cells[:, cells]
        return Parts(gains, speech, noise, activations)


@kernel
def _run(spectra: np.ndarray, first: int, stages: Box, gains: np.ndarray, fits: np.ndarray) -> float:
    """Fill `gains`, and `fits` if it has columns. Returns the latest speech probability, or -1 for no news."""
    settings, dictionaries, weights, observer, factors, clusters, activity, decision, edges = stages.contents
    stride, ahead, factorising, adapting, sparing, cancelling = settings
    treble, rumble, hum = edges
    speech = -1.0
    for t in range(len(spectra)):
        step, phase = divmod(first + t, stride)
        due = step - LOOK_AHEAD * ahead
        subtract_hum(spectra[t], hum, first + t, cancelling and phase == 0)
        audible = measure(hum.cleaned, observer)
        if phase == 0:
            if audible:
                age = int(observer.scalars[AGE])
                if adapting and age % PERIOD == 0:
                    publish(clusters, factors)
                observe(hum.cleaned, dictionaries, observer, factors, factorising)
                floor = (1e-4 * observer.scalars[LEVEL]) ** 2
                follow_treble(spectra[t], treble, age, STEP_SECONDS, floor, decision.past[step % PAST, PAST_TREBLE])
                speech = encode(observer.features, weights, activity, step)
            else:
                repeat(activity, step)
                speech = 0.0
            remember(observer, factors, audible, decision.past[step % PAST])
            then = decision.past[due % PAST]
            if then[PAST_Y, 0] > 0:
                decode(weights, activity, due, ahead, decision.outputs)
                decide(decision, then)
                if sparing and observer.scalars[AGE] < OPENING_STEPS:
                    spare_opening(decision, then)
                if sparing:
                    follow_rumble(then[PAST_REAL], then[PAST_IMAG], decision.cells[GAIN], rumble)
                if adapting:
                    absorb(then[PAST_Y], then[PAST_NOISE], decision.cells[GAIN], clusters)
        if stride == 1:
            step_gains(decision, observer, due, ahead, gains[t])
        else:
            frame_gains(decision, observer, phase / stride, gains[t])
        spare_rumble(rumble, gains[t])
        undo_hum(hum, first + t - LOOK_AHEAD * ahead, gains[t])
        top = decision.cells[GAIN if stride == 1 else FRAME_GAIN, -_TOP_CELLS:]
        treble_gains(treble, decision.past[due % PAST, PAST_TREBLE], top, gains[t])
        if fits.shape[1]:
            level = audible * observer.scalars[LEVEL]
            for c in range(CELLS):
                fits[t, c], fits[t, CELLS + c] = (level * factors.spectra[SPEECH, c], level * factors.spectra[NOISE, c])
            for k in range(len(factors.activations)):
                fits[t, 2 * CELLS + k] = level * factors.activations[k]
    return speech
