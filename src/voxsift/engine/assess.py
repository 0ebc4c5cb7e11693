"""Judging a recording without its clean original, from what the live model keeps of it and what it removes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from voxsift.engine.arrays import along
from voxsift.engine.cleaner import Cleaner
from voxsift.engine.options import resolve
from voxsift.engine.samples import as_array, float_blocks
from voxsift.finishing.blocks import Cutter, finite
from voxsift.finishing.gauge import STRETCH_SECONDS, Gauge
from voxsift.finishing.loudness import SILENCE_LUFS
from voxsift.frames.framing import STEP_SECONDS, Framing
from voxsift.kernels.jit import kernel
from voxsift.methods.base import Request, Starter
from voxsift.methods.guided import Guided
from voxsift.methods.guided.cells import frames_for
from voxsift.methods.guided.live import RECALLED_STEPS, LiveStage

Verdict = Literal["clean", "noisy", "hopeless", "no-speech"]
CLEAN_DB, HOPELESS_DB, MOST_DB = 28, -5, 60
_PACE = 9 / 8
_STEP = 4  # frames
_SECOND = round(1 / (_STEP * _PACE * STEP_SECONDS))  # steps
_STRETCH = min(round(STRETCH_SECONDS * _SECOND), RECALLED_STEPS // _STEP) * _STEP  # frames
# In bins of 28 Hz. The bands: too deep for a voice, the other rumble, ten for the voice up to 4 kHz, and all above.
_EDGES = np.array([0, 2, 4, 9, 14, 22, 29, 40, 52, 68, 88, 112, 144])
_DEEP, _VOICE, _ABOVE = 0, 2, len(_EDGES) - 1
_HEARD, _KEPT, _REMOVED = range(3)
_SPEECH_GAIN = 0.4


@dataclass(frozen=True)
class _Brisk(Guided):
    """The model hears the sound as if it were played an eighth faster, which saves what the measuring costs.

    It was trained on such voices, and on few faster ones. A longer hop alone would distort its phases.
    """

    def framing(self, rate: int, latency_ms: float | None) -> Framing:
        return replace(self._as_heard(rate), rate=rate)

    def prepare(self, request: Request) -> Starter:
        return super().prepare(request._replace(framing=self._as_heard(request.framing.rate)))

    def _as_heard(self, rate: int) -> Framing:
        return frames_for(round(rate * _PACE), None)


_METHOD = _Brisk()


@dataclass(frozen=True)
class Assessment:
    """What a recording is like. Every number is finite."""

    snr_db: float
    """Speech power over noise power in the whole recording, from -60 to 60."""
    speech_share: float
    """The share of the time in which somebody speaks."""
    clipped_share: float
    """The share of the samples that are clipped, at whatever level."""
    bandwidth_hz: float
    """The frequency above which there is next to no sound."""
    loudness_lufs: float
    """By ITU-R BS.1770. It is -70 for anything quieter."""
    verdict: Verdict


def assess(samples: ArrayLike, rate: int, *, axis: int = 0) -> Assessment:
    """Judge a recording, with no clean original. `samples`, `rate` and `axis` are as for `enhance`."""
    signal = along(as_array(samples), axis)
    return assess_blocks(float_blocks(signal), rate, signal.shape[1])


def assess_blocks(blocks: Iterable[np.ndarray], rate: int, channels: int) -> Assessment:
    assessor = Assessor(rate, channels)
    for block in blocks:
        assessor.add(block)
    return assessor.result()


class Assessor:
    """Takes float32 (samples, channels) in blocks of any length, and then gives its result, once."""

    def __init__(self, rate: int, channels: int) -> None:
        self._cleaner = Cleaner(rate, channels, resolve(method=_METHOD, latency_ms=20, link_channels=False))
        self._model = next(stage for stage in self._cleaner.chain.stages if isinstance(stage, LiveStage))
        self._framing = framing = self._cleaner.framing
        self._cutter, self._gauge = Cutter(_STRETCH * framing.hop), Gauge(framing.rate, channels)
        self._window = np.hanning(framing.size).astype(np.float32) ** 2
        self._spectrum = np.zeros(framing.bins)
        self._energies = np.zeros((3, len(_EDGES)))  # heard, kept and removed, in each band
        self._shapes = np.zeros((2, _ABOVE - _VOICE))  # of the latest steps
        self._steps = bytearray()  # each one's energy kept and removed, and then the arguments of `_speaks`

    def add(self, block: np.ndarray) -> None:
        for stretch in self._cutter.add(block):
            self._take(finite(stretch))

    def result(self) -> Assessment:
        for stretch in self._cutter.finish():
            self._take(finite(stretch))
        kept, removed, gains, *evidence = np.frombuffer(self._steps or bytes(24), np.float32).reshape(-1, 6).T
        speech, energies = gains > _SPEECH_GAIN, self._energies
        energies[:, _DEEP] = energies[_HEARD, _DEEP] * np.array([1, 0, 1])
        slips = _slips(kept, removed, speech)
        snr_db, above_rumble = (_snr(energies[:, band:].sum(axis=1), slips) for band in (_DEEP, _VOICE))
        speaks = _speaks(gains, *evidence)
        verdict: Verdict = "clean" if above_rumble >= CLEAN_DB else "hopeless" if snr_db < HOPELESS_DB else "noisy"
        level = self._gauge.loudness
        return Assessment(
            snr_db=round(snr_db, 2),
            speech_share=round(float(speech.mean()), 3) if speaks else 0.0,
            clipped_share=float(f"{self._gauge.clipped_share:.3g}"),
            bandwidth_hz=float(round(_bandwidth(self._spectrum, self._framing.frequencies))),
            loudness_lufs=SILENCE_LUFS if level is None else round(level, 2),
            verdict=verdict if speaks else "no-speech",
        )

    def _take(self, stretch: np.ndarray) -> None:
        self._gauge.add(stretch)
        size, rows = self._framing.size, np.ascontiguousarray(stretch.T)
        frames = rows[:, : len(stretch) // size * size].reshape(len(rows), -1, size)[:, ::5]
        self._spectrum += np.square(np.abs(np.fft.rfft(frames * self._window))).sum(axis=(0, 1))
        step = _STEP * self._framing.hop
        energies, count = np.zeros((len(stretch) // step, 3, len(_EDGES))), self._cleaner.pass_length // step
        for start in range(0, len(energies), count):
            heard = self._cleaner.analyser.process(stretch[start * step : min(start + count, len(energies)) * step])[0]
            _tally(heard.view(np.float32), self._cleaner.chain.process(heard).view(np.float32), energies[start:])
        self._energies += energies.sum(axis=0)
        heard, kept, removed = energies[:, :, _VOICE:].sum(axis=2).T
        gains = 2 * kept / np.maximum(heard + kept - removed, kept + 1e-60)
        probabilities = self._model.speech_probabilities(_STEP * len(kept))
        probability = probabilities.max(axis=1).reshape(-1, _STEP).mean(axis=1)
        bands = energies[:, _KEPT, _VOICE:_ABOVE] + 1e-60
        shapes = bands ** (1 / 8)
        shapes = np.vstack([self._shapes, shapes / np.linalg.norm(shapes, axis=1, keepdims=True)])
        moved, self._shapes = np.linalg.norm(shapes[2:] - shapes[:-2], axis=1), shapes[-2:]
        columns = kept, removed, gains, probability, moved, bands.max(axis=1) / bands.sum(axis=1)
        self._steps += np.array(columns, np.float32).tobytes("F")


def _speaks(gains: np.ndarray, probability: np.ndarray, moved: np.ndarray, peak: np.ndarray) -> bool:
    """Whether in some five seconds the steps that the model takes for a voice are those of speech.

    They are then many, the model has little doubt, and the spectrum has `moved` since two steps before. That of a
    cry, a bark or a horn holds its shape, and has a high `peak`: the share of its strongest band. The weights are
    a logistic regression's, on 1,100 noises of the training corpus and as many mixtures from -5 to 12 dB.
    """
    sure, window = (probability > 0.9) & (gains > 0.6), np.ones(min(5 * _SECOND, len(gains)))
    counts = np.convolve(sure, window, "valid")
    fullest = counts >= np.clip(counts.max(), 2, 2 * _SECOND)
    moved, doubt, peak = (
        np.convolve(sure * x, window, "valid")[fullest] / counts[fullest]
        for x in (moved.clip(1e-3, 0.4), np.log(1.003 - probability), peak)
    )
    log_odds = 4.7 + 1.3 * np.log(counts[fullest] / len(window)) + 8.6 * np.log(moved) - 4.4 * doubt - 2.1 * peak
    return bool(np.any(log_odds > 0))


def _slips(kept: np.ndarray, removed: np.ndarray, speech: np.ndarray) -> float:
    """How much of what was removed is the model's own fault. It loses little of clean speech, and that briefly, in a
    word or just before it. But it needs a moment to know the first word."""
    near = np.convolve(speech, np.ones(3))[2:] > 0
    excess, first = np.maximum(removed - 4 * np.median(removed), 0) * near, int(np.argmax(kept > kept.mean() / 2))
    opening = min(excess[max(0, first - 2) : first + 2].sum(), kept[first : first + 4].sum() / 2)
    return float(min(excess.sum(), opening + 0.002 * kept.sum()))


def _snr(energies: np.ndarray, slips: float) -> float:
    """What a bin's gain leaves undecided, `g (1 - g)` of its power, belongs to both the speech and the noise."""
    heard, kept, removed = energies
    if not kept > 0:
        return -MOST_DB
    removed, undecided = max(removed - slips, 1e-9 * kept), max(0, heard - kept - removed) / 2
    speech, noise = (x + min(undecided, 0.3 * x) for x in (kept, removed))
    return float(np.clip(10 * np.log10(speech / noise), -MOST_DB, MOST_DB))


def _bandwidth(power: np.ndarray, frequencies: np.ndarray) -> float:
    """Where the spectrum ends: 80 dB under its peak, or 45 dB under it at the foot of a cliff such as a filter's."""
    tail = np.maximum.accumulate(power[::-1])[::-1]
    peak, before = tail[_EDGES[_VOICE]], tail[(np.arange(len(tail)) / 1.2).astype(int)]
    ended = (tail <= 1e-8 * peak) | ((tail < 3e-5 * peak) & (tail < 0.01 * before) & (frequencies > 2000))
    return frequencies[ended.argmax() if ended.any() else -1]


@kernel
def _tally(heard: np.ndarray, kept: np.ndarray, energies: np.ndarray) -> None:
    """Add the spectra, as pairs of floats, to `energies`, (steps, 3, bands), over all channels."""
    for t in range(len(heard)):
        for c in range(heard.shape[1]):
            for band in range(len(_EDGES)):
                start, end = 2 * _EDGES[band], 2 * _EDGES[band + 1] if band < _ABOVE else heard.shape[2]
                x, y, out = heard[t, c, start:end], kept[t, c, start:end], energies[t // _STEP]
                xx = yy = rr = np.float32(0)
                for i in range(len(x)):
                    xx, yy, rr = xx + x[i] * x[i], yy + y[i] * y[i], rr + (x[i] - y[i]) * (x[i] - y[i])
                out[_HEARD, band] += xx
                out[_KEPT, band] += yy
                out[_REMOVED, band] += rr
