"""What rooms, microphones and telephones do to a sound."""

from collections.abc import Callable

import numpy as np
import soxr
from numpy.random import Generator
from scipy import ndimage, signal

from voxsift.methods.guided.cells import RATE
from voxsift.training.corpus import DIRECT_AT, Clips
from voxsift.training.sounds import log_uniform

STEP = RATE // 100
_DIRECT_END = DIRECT_AT + 40


def gain(decibels: float | np.ndarray) -> np.ndarray:
    return np.asarray(10 ** (decibels / 20), np.float32)


def levels_db(sound: np.ndarray) -> np.ndarray:
    """Of each step."""
    return 10 * np.log10(np.mean(sound.reshape(-1, STEP) ** 2, axis=1) + 1e-12)


def gain_curve(decibels: np.ndarray) -> np.ndarray:
    """A gain for each sample, from a level for each step."""
    gains = gain(decibels)
    slopes = np.diff(gains, prepend=gains[0])[:, None] * np.linspace(-1, 0, STEP, dtype=np.float32)
    return (gains[:, None] + slopes).ravel()


def excerpt(random: Generator, clip: np.ndarray, length: int, speed: float, start: int | None = None) -> np.ndarray:
    """`length` samples from `start`, or anywhere, in the looped clip, played at `speed`."""
    start = int(random.integers(len(clip))) if start is None else start
    size = length if speed == 1 else int(length * speed) + 64
    piece = clip[start : start + size]
    if len(piece) < size:
        piece = np.concatenate([piece, np.resize(clip, size - len(piece))])
    return piece if speed == 1 else soxr.resample(piece, speed, 1, "MQ")[:length]


def equalise(random: Generator, sound: np.ndarray, decibels: float) -> np.ndarray:
    """A tilt and two peaking filters whose gains deviate by `decibels`."""
    sections = [[1, random.uniform(-0.09, 0.09) * decibels, 0, 1, random.uniform(-0.11, 0.05) * decibels, 0]]
    for _ in range(2):
        angle, height = (2 * np.pi * log_uniform(random, 60, 7000) / RATE, 10 ** (random.normal(0, decibels) / 40))
        width, middle = np.sin(angle) / random.uniform(0.8, 3), -2 * np.cos(angle)
        section = np.array(
            [1 + width * height, middle, 1 - width * height, 1 + width / height, middle, 1 - width / height]
        )
        sections.append(list(section / section[3]))
    return signal.sosfilt(sections, sound + 1e-12).astype(np.float32)


def popped(random: Generator, talk: np.ndarray) -> np.ndarray:
    """With the thumps that breath makes on a close microphone at some plosives, which would pass for knocks."""
    levels, t, talk = np.maximum(levels_db(talk), -35), np.arange(10 * STEP) / RATE, talk.copy()
    onsets = signal.find_peaks(levels[2:-10] - levels[:-12], 12, distance=20)[0]
    for onset in onsets[random.random(len(onsets)) < 0.3]:
        bass = signal.butter(2, log_uniform(random, 40, 300), fs=RATE, output="sos")
        thump = signal.sosfilt(bass, random.standard_normal(len(t)) * np.exp(-t / log_uniform(random, 0.005, 0.025)))
        at = onset * STEP + random.integers(2 * STEP)
        talk[at : at + len(t)] += thump * (log_uniform(random, 0.5, 8) / np.abs(thump).max())
    return talk


def room(random: Generator, measured: Clips, direct_db: float) -> np.ndarray:
    """An impulse response of unit energy, measured or made up, whose direct sound is `direct_db` above the rest."""
    if measured and random.random() < 0.65:
        response = soxr.resample(measured[random.integers(len(measured))], random.uniform(0.85, 1.15), 1, "MQ")
        response *= np.exp(np.arange(len(response), dtype=np.float32) * np.float32(-random.exponential(2) / RATE))
    else:
        seconds = log_uniform(random, 0.15, 1)
        t = np.arange(int(seconds * RATE)) / RATE
        bass, treble = (
            random.standard_normal(len(t)) * 10 ** (-3 * t / seconds * x) for x in (1, random.uniform(1, 2))
        )
        response = signal.lfilter([0.4], [1, -0.7], bass) + np.diff(treble, prepend=0) * random.uniform(0.1, 0.6)
        response *= random.random(len(t)) < (t / 0.03) ** 2 + 0.02  # the first reflections are sparse
        response[: DIRECT_AT + int(random.uniform(0.003, 0.015) * RATE)] = 0
    # The direct sound is a clean pulse, since a measured one carries its loudspeaker's colour.
    response[:_DIRECT_END] = 0
    response[DIRECT_AT] = np.linalg.norm(response) * gain(direct_db) + 1e-9
    return (response / np.linalg.norm(response)).astype(np.float32)


def dried(response: np.ndarray) -> np.ndarray:
    """The same room with a reverberation time of 0.12 s at most, which is what `dereverb` should leave."""
    seconds = np.maximum(np.arange(min(len(response), RATE // 8)) - DIRECT_AT, 0) / RATE
    return response[: len(seconds)] * gain(-60 * seconds / 0.12)


def heard(sound: np.ndarray, response: np.ndarray) -> np.ndarray:
    return signal.fftconvolve(sound.astype(np.float32), response)[DIRECT_AT : DIRECT_AT + len(sound)]


def channel(random: Generator) -> tuple[int, Callable[[np.ndarray], np.ndarray]]:
    """The rate of the recording, and the band limits that speech and noise both pass through."""
    kind, sections = random.random(), []
    if kind < 0.25:
        top = random.uniform(3300, 3900) if kind < 0.2 else random.uniform(4000, 7500)
        sections.append(signal.ellip(8, 0.5, 70, top, fs=RATE, output="sos"))
    if kind < 0.14 or kind > 0.92:
        low = random.uniform(150, 400) if kind < 0.14 else random.uniform(50, 200)
        sections.append(signal.butter(random.integers(2, 6), low, "highpass", fs=RATE, output="sos"))
    if kind < 0.1:  # a telephone handset's rise
        sections.append(np.array([[1.6, -1.6 * random.uniform(0.3, 0.8), 0, 1, 0, 0]]))
    rate = 8000 if kind < 0.2 and random.random() < 0.7 else RATE
    return rate, lambda x: signal.sosfilt(np.vstack(sections), x + 1e-12).astype(np.float32) if sections else x


def recorder(random: Generator, noisy: np.ndarray) -> np.ndarray | float:
    """The gain of each sample where the level is turned, controlled automatically, gated or clipped."""
    kind = random.random()
    if kind < 0.07:
        before, after = random.permutation([0, -random.uniform(5, 25)])
        steps = np.arange(len(noisy) // STEP)
        return gain_curve(before + (after - before) * (steps >= random.choice(steps)))
    if kind < 0.15:
        levels = levels_db(noisy)
        release = np.arange(len(levels)) * log_uniform(random, 0.05, 1)
        peaks = np.maximum.accumulate(levels + release) - release
        if kind < 0.125:
            return gain_curve(-random.uniform(0.2, 0.7) * np.maximum(peaks - np.quantile(peaks, 0.7), -25))
        quiet = peaks < np.quantile(peaks, random.uniform(0.1, 0.4))
        return gain_curve(ndimage.uniform_filter1d(quiet * -random.uniform(6, 25), 3))
    if kind < 0.18:
        limit = np.quantile(np.abs(noisy), random.uniform(0.9, 0.999))
        return limit / np.maximum(np.abs(noisy), limit)
    return 1.0


def suppressed(random: Generator, *parts: np.ndarray) -> list[np.ndarray]:
    """Each part of a mixture, after a telephone's own spectral subtraction and a codec's holes."""
    spectra = signal.stft(np.stack(parts), nperseg=256)[2]
    power = ndimage.uniform_filter1d(np.abs(spectra.sum(axis=0)) ** 2, 2) + 1e-12
    floor = np.quantile(power[:, ::4], 0.25, axis=1, keepdims=True) * random.uniform(1.5, 5)
    gains = np.maximum(1 - floor / power, gain(-random.uniform(8, 20)))
    gains *= np.where(power > power.max(axis=0) * gain(-2 * random.uniform(35, 70)), 1, 0.05)
    return list(signal.istft(spectra * gains.astype(np.float32))[1][:, : len(parts[0])])
