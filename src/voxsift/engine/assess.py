"""Judging a recording without its clean original, from what the live model keeps of it and what it removes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from voxsift.engine.arrays import along
from voxsift.engine.cleaner import Cleaner
from voxsift.engine.options import resolve
from voxsift.engine.samples import as_array, to_float
from voxsift.finishing.blocks import Cutter, finite
from voxsift.finishing.declip import ClipFinder
from voxsift.finishing.loudness import SILENCE_LUFS, Meter, loudness
from voxsift.kernels.jit import kernel

Verdict = Literal["clean", "noisy", "hopeless", "no-speech"]
CLEAN_DB, HOPELESS_DB, MOST_DB = 28, -5, 60
_STEP, _SECOND = 5, 20  # frames in a step, and steps in a second
_STRETCH = 2 * _SECOND * _STEP
_DEEP_BINS, _RUMBLE_BINS = 2, 3  # up to 31 and 62.5 Hz
_VOICE_BINS = slice(_RUMBLE_BINS, 128)  # up to 4 kHz
_SPEECH_GAIN = 0.4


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
    pieces = (signal[start : start + (1 << 16)] for start in range(0, len(signal), 1 << 16))
    return assess_blocks(map(to_float, pieces), rate, signal.shape[1])


def assess_blocks(blocks: Iterable[np.ndarray], rate: int, channels: int) -> Assessment:
    assessor = Assessor(rate, channels)
    for block in blocks:
        assessor.add(block)
    return assessor.result()


class Assessor:
    """Takes float32 (samples, channels) in blocks of any length, and then gives its result, once."""

    def __init__(self, rate: int, channels: int) -> None:
        self._cleaner = Cleaner(rate, channels, resolve(latency_ms=20, link_channels=False))
        self._framing = framing = self._cleaner.framing
        self._cutter, self._meter = Cutter(_STRETCH * framing.hop), Meter(framing.rate, channels)
        self._finders = [ClipFinder() for _ in range(channels)]
        self._samples = self._clipped = 0
        self._window = np.hanning(framing.size).astype(np.float32) ** 2
        self._spectrum = np.zeros(framing.bins)
        self._energies = np.zeros((3, 3))  # of the deep bins, the other rumble and the rest: heard, kept and removed
        self._steps = bytearray()  # the energy removed from each, and its highest mean gain
        self._evidence = _Evidence(channels)

    def add(self, block: np.ndarray) -> None:
        for stretch in self._cutter.add(block):
            self._take(finite(stretch))

    def result(self) -> Assessment:
        for stretch in self._cutter.finish():
            self._take(finite(stretch))
        removed, gains = np.frombuffer(self._steps, np.float32).reshape(-1, 2).T
        speech = gains > _SPEECH_GAIN
        # The model's slips on clean speech are rare and brief, and noise is not.
        slips = np.maximum(removed - 4 * np.median(removed), 0)[speech].sum() if len(removed) else 0
        deep, low, rest = self._energies
        whole = deep[0] * np.array([1, 0, 1]) + low + rest  # no voice is that deep, whatever the model spares
        snr_db, above_rumble = _snr(whole, float(slips)), _snr(rest, float(slips))
        speaks = self._evidence.convinces(above_rumble)
        verdict: Verdict = "clean" if above_rumble >= CLEAN_DB else "hopeless" if snr_db < HOPELESS_DB else "noisy"
        level = loudness(self._meter.powers()[0])
        return Assessment(
            snr_db=round(snr_db, 2),
            speech_share=round(float(speech.mean()), 3) if speaks else 0.0,
            clipped_share=float(f"{self._clipped / max(self._samples, 1):.3g}"),
            bandwidth_hz=float(round(_bandwidth(self._spectrum, self._framing.frequencies))),
            loudness_lufs=SILENCE_LUFS if level is None else round(level, 2),
            verdict=verdict if speaks else "no-speech",
        )

    def _take(self, stretch: np.ndarray) -> None:
        self._meter.add(stretch)
        self._samples += stretch.size
        size, rows = self._framing.size, np.ascontiguousarray(stretch.T)
        self._clipped += sum(len(finder.find(x)) for finder, x in zip(self._finders, rows, strict=True))
        frames = rows[:, : len(stretch) // size * size].reshape(len(rows), -1, size)[:, ::5]
        self._spectrum += np.square(np.abs(np.fft.rfft(frames * self._window))).sum(axis=(0, 1))
        step, chain, evidence = _STEP * self._framing.hop, self._cleaner.chain, self._evidence
        length = np.clip(self._cleaner.pass_length // step, 1, _SECOND) * step
        for start in range(0, len(stretch) - step + 1, length):
            heard = self._cleaner.analyser.process(stretch[start : start + length])[0]
            count = len(heard) // _STEP
            if evidence.settled:
                kept = np.ascontiguousarray(chain.process(heard))
            else:  # the model gives only its latest probability, and asking at every step costs a tenth more
                kept, probabilities = np.empty_like(heard), np.empty(count)
                for i in range(count):
                    kept[_STEP * i : _STEP * (i + 1)] = chain.process(heard[_STEP * i : _STEP * (i + 1)])
                    probabilities[i] = chain.speech_probability
            removed, gains = np.zeros(count, np.float32), np.empty((count, len(rows)), np.float32)
            _tally(heard.view(np.float32), kept.view(np.float32), self._energies, removed, gains)
            self._steps += np.array([removed, gains.max(axis=1)]).tobytes("F")
            if not evidence.settled:
                evidence.add(kept[_STEP // 2 : _STEP * count : _STEP], probabilities, gains)


class _Evidence:
    """Whether anybody speaks. In a step of speech the model is sure of it, and keeps some bins nearly whole, which it
    cannot in babble. And the spectrum keeps changing, as that of a howl or a horn does not."""

    def __init__(self, channels: int) -> None:
        self.settled = False
        """Half of some second was speech."""
        self._shapes = np.zeros((2, channels, _VOICE_BINS.stop - _VOICE_BINS.start), np.float32)
        self._latest = np.zeros(0)
        self._changes: list[float] = []
        self._steps = 0

    def add(self, spectra: np.ndarray, probabilities: np.ndarray, gains: np.ndarray) -> None:
        """Take a cleaned frame from each of some steps, their probabilities, and their mean gains in each channel."""
        shapes = np.abs(spectra[:, :, _VOICE_BINS])
        shapes = np.concatenate([self._shapes, shapes / (np.linalg.norm(shapes, axis=2, keepdims=True) + 1e-30)])
        changes = 1 - np.einsum("tck,tck->tc", shapes[2:], shapes[:-2])[np.arange(len(gains)), gains.argmax(axis=1)]
        sure = (probabilities > 0.9) & (gains.max(axis=1) > 0.65)
        self._changes += changes[sure].tolist()
        self._shapes, self._steps = shapes[-2:], self._steps + len(gains)
        self._latest = np.concatenate([self._latest[-_SECOND:], sure])
        if np.convolve(self._latest, np.ones(_SECOND)).max() >= _SECOND / 2:
            self.settled = bool(np.median(self._changes[-int(self._latest.sum()) :]) > 0.25)

    def convinces(self, snr_db: float) -> bool:
        """Less will do in a recording that is short, or holds little else."""
        if self.settled or len(self._changes) < 3:
            return self.settled
        return bool(snr_db > 8 or (len(self._changes) > 0.07 * self._steps and np.median(self._changes) > 0.16))


def _snr(energies: np.ndarray, slips: float) -> float:
    """What a bin's gain leaves undecided, `g (1 - g)` of its power, belongs to both the speech and the noise."""
    heard, kept, removed = energies
    if not kept > 0:
        return -MOST_DB
    removed, undecided = max(removed - min(slips, 0.004 * kept), 1e-9 * kept), max(0, heard - kept - removed) / 2
    speech, noise = (x + min(undecided, 0.3 * x) for x in (kept, removed))
    return float(np.clip(10 * np.log10(speech / noise), -MOST_DB, MOST_DB))


def _bandwidth(power: np.ndarray, frequencies: np.ndarray) -> float:
    """Where the spectrum ends: 80 dB under its peak, or 45 dB under it at the foot of a cliff such as a filter's."""
    tail = np.maximum.accumulate(power[::-1])[::-1]
    peak, before = tail[_RUMBLE_BINS], tail[(np.arange(len(tail)) / 1.2).astype(int)]
    ended = (tail <= 1e-8 * peak) | ((tail < 3e-5 * peak) & (tail < 0.01 * before) & (frequencies > 2000))
    return frequencies[ended.argmax() if ended.any() else -1]


@kernel
def _tally(heard: np.ndarray, kept: np.ndarray, energies: np.ndarray, removed: np.ndarray, gains: np.ndarray) -> None:
    """Add to `energies`. Above the rumble, give each step's energy `removed`, and the mean gain of what it kept."""
    edges = 0, 2 * _DEEP_BINS, 2 * _RUMBLE_BINS, heard.shape[2]
    for step in range(len(removed)):
        for c in range(heard.shape[1]):
            all_kept = shared = 0.0
            for t in range(_STEP * step, _STEP * (step + 1)):
                for band in range(3):
                    x, y = heard[t, c, edges[band] : edges[band + 1]], kept[t, c, edges[band] : edges[band + 1]]
                    xx = yy = rr = np.float32(0)
                    for i in range(len(x)):
                        xx, yy, rr = xx + x[i] * x[i], yy + y[i] * y[i], rr + (x[i] - y[i]) * (x[i] - y[i])
                    energies[band, 0] += xx
                    energies[band, 1] += yy
                    energies[band, 2] += rr
                all_kept, shared = all_kept + float(yy), shared + float(xx + yy - rr) / 2
                removed[step] += rr
            gains[step, c] = all_kept / shared if shared > 0 else 0
