"""Sounds of the voice that folders of speech lack, made from speech: its AR envelopes, with a new excitation."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage, signal

from voxsift.dsp.lpc import ar_envelopes, lpc
from voxsift.frames.cutting import cut
from voxsift.methods.guided.cells import RATE
from voxsift.training.sounds import log_uniform, wander

_SIZE, _HOP = 512, 128
_HZ = np.fft.rfftfreq(_SIZE, 1 / RATE)
_KEYPAD_HZ = (697, 770, 852, 941), (1209, 1336, 1477, 1633)


def revoice(random: Generator, speech: np.ndarray) -> np.ndarray:
    """Some seconds of held vowels, song, screams or laughter, at unit deviation."""
    kinds = *[_vowel] * 4, *[_song] * 2, *[_scream] * 5, _laugh
    kind, envelopes = kinds[random.integers(len(kinds))], _envelopes(speech, random.uniform(0.92, 1.2))
    pieces: list[np.ndarray] = []
    while sum(map(len, pieces)) < 4 * RATE:
        sound = kind(random, envelopes)
        pieces += [sound / sound.std(), np.zeros(int(random.uniform(0.1, 0.6) * RATE))]
    return np.concatenate(pieces, dtype=np.float32)


def whisper(random: Generator, speech: np.ndarray) -> np.ndarray:
    """`speech` without its voicing: higher formants, little bass, vowels hardly louder than consonants, puffs of
    breath at plosives, and sometimes its rumble on a close microphone."""
    envelopes = _envelopes(speech, random.uniform(1, 1.15))
    envelopes *= 1 / (1 + (log_uniform(random, 300, 1200) / (_HZ + 1)) ** random.uniform(1.5, 3))
    envelopes *= (1 + _HZ / 1000) ** random.uniform(0, 1)
    level = np.linalg.norm(envelopes, axis=1, keepdims=True)
    envelopes *= (level + 0.2 * level.mean()) ** -random.uniform(0, 0.5)
    rises = np.diff(np.log(np.linalg.norm(envelopes, axis=1) + 0.02 * np.linalg.norm(envelopes, axis=1).max()))
    usual, corner = envelopes.std(), log_uniform(random, 100, 2000)
    onsets = signal.find_peaks(rises, 0.3, distance=20)[0]
    for onset in onsets[random.random(len(onsets)) < 0.3]:
        puff = 1 / (1 + (_HZ / (corner * log_uniform(random, 0.5, 2))) ** random.uniform(1, 2))
        decay = np.exp(-np.arange(len(envelopes) - onset) / log_uniform(random, 1, 4))[:, None]
        envelopes[onset:] += decay * puff * (usual / puff.std() * log_uniform(random, 0.2, 5))
    if random.random() < 0.3:
        rumble, flow = 1 / (1 + (_HZ / log_uniform(random, 70, 200)) ** 2), level / level.std()
        flow = flow * np.exp(wander(random, len(flow), 5 * _HOP))[:, None]
        envelopes += flow * rumble * (usual / rumble.std() * log_uniform(random, 0.05, 0.7))
    sound = _filtered(random.standard_normal(len(envelopes) * _HOP), envelopes)
    return (sound / sound.std()).astype(np.float32)


def breath(random: Generator, length: int) -> np.ndarray:
    """Air drawn in through the mouth, at unit deviation, often with the click of the lips as they part."""
    formants = random.uniform([450, 1300, 2300, 3300, 4300], [1000, 2000, 3000, 4200, 6000])[:, None]
    peaks = np.exp(random.normal([-0.3, 0.3, -0.2, -0.5, -1], 0.5)) @ (
        1 / np.hypot(1, (_HZ - formants) / (log_uniform(random, 60, 250) + 0.03 * formants))
    )
    envelope = (
        peaks * np.minimum(_HZ / log_uniform(random, 150, 900), 1) * (1 + _HZ / 2000) ** random.uniform(-1.5, 0.5)
    )
    swell = np.sin(np.pi * np.linspace(0, 0.999, length) ** log_uniform(random, 0.4, 1.5)) ** random.uniform(0.5, 1.5)
    flow = swell * np.exp(0.2 * wander(random, length, 12))
    for at in random.integers(length // 8, size=random.integers(3)):
        flow[at:] += log_uniform(random, 1, 10) * np.exp(-np.arange(length - at) / log_uniform(random, 6, 50))
    sound = _filtered(flow * random.standard_normal(length), envelope[None])
    return (sound / sound.std()).astype(np.float32)


def keypad(random: Generator, length: int) -> np.ndarray:
    """Presses of a telephone's keys (ITU-T Q.23), which are the caller's signal too."""
    sound, at = np.zeros(length, np.float32), 0
    seconds, pause, twist = log_uniform(random, 0.05, 0.3), log_uniform(random, 0.05, 0.6), random.uniform(0.7, 1.6)
    while at < length:
        t = np.arange(min(int(seconds * random.uniform(0.8, 1.3) * RATE), length - at)) / RATE
        low, high = (np.sin(2 * np.pi * random.choice(hz) * random.normal(1, 0.003) * t) for hz in _KEYPAD_HZ)
        sound[at : at + len(t)] = low + twist * high
        at += len(t) + int(pause * random.uniform(0.7, 1.5) * RATE)
    return sound


def _envelopes(speech: np.ndarray, formants: float) -> np.ndarray:
    """(frames, bins): magnitudes at the frames' own levels, with their frequencies multiplied by `formants`."""
    emphasised = np.append(speech[0], speech[1:] - 0.9 * speech[:-1]) + 1e-4 * np.cos(np.arange(len(speech)) ** 2)
    frames = cut(emphasised, 400, _HOP) * np.hanning(400)
    hz = np.minimum(_HZ / formants, 0.48 * RATE)
    power = ar_envelopes(lpc(frames, 16), hz, RATE)
    power *= np.sum(frames**2, axis=1, keepdims=True) / power.sum(axis=1, keepdims=True)
    return np.sqrt(power * ar_envelopes(np.array([[1, -0.9]]), hz, RATE))


def _filtered(excitation: np.ndarray, envelopes: np.ndarray) -> np.ndarray:
    """`envelopes` are stretched over the whole of `excitation`."""
    spectra = signal.stft(excitation, nperseg=_SIZE, noverlap=_SIZE - _HOP)[2]
    places = np.linspace(0, len(envelopes) - 1, spectra.shape[1])
    before, onward = places.astype(int), places[:, None] % 1
    stretched = (1 - onward) * envelopes[before] + onward * envelopes[np.minimum(before + 1, len(envelopes) - 1)]
    return signal.istft(spectra * stretched.T, nperseg=_SIZE, noverlap=_SIZE - _HOP)[1][: len(excitation)]


def _glottis(random: Generator, pitch: np.ndarray, roughness: float, breath: float) -> np.ndarray:
    """Pulses that follow `pitch`, with jitter, shimmer, subharmonics and breath."""
    length = len(pitch)
    jitter = (0.001 + 0.03 * roughness) * wander(random, length, log_uniform(random, 40, 300))
    pitch = pitch * np.exp(jitter + log_uniform(random, 0.002, 0.015) * wander(random, length, 8))
    half = np.pi * np.cumsum(pitch) / RATE + 0.1
    pulses = (np.sin((2 * (0.49 * RATE // pitch) + 1) * half) / np.sin(half) - 1) * np.sqrt(pitch / RATE)
    pulses *= 1 + (0.02 + 0.5 * roughness) * wander(random, length, log_uniform(random, 40, 300))
    pulses *= 1 + roughness * np.cos(2 * half / random.integers(2, 4)) * np.maximum(wander(random, length, 3), 0)
    return pulses + breath * np.convolve(random.standard_normal(length), [1, -random.uniform(0.3, 0.95)], "same")


def _vibrato(random: Generator, length: int, depth: float) -> np.ndarray:
    speed = random.uniform(4.5, 7) * (1 + 0.05 * wander(random, length, 2))
    return depth * np.sin(2 * np.pi * np.cumsum(speed) / RATE) * (1 + 0.4 * wander(random, length, 1))


def _swell(random: Generator, length: int) -> np.ndarray:
    t = np.arange(length) / RATE
    edges = np.minimum(t / log_uniform(random, 0.02, 0.2), 1) * np.minimum(t[::-1] / log_uniform(random, 0.04, 0.4), 1)
    return edges * np.exp(random.uniform(0.03, 0.3) * wander(random, length, 3))


def _voiced(envelopes: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each frame: how like a loud vowel it is."""
    low, high = np.sum(envelopes[:, 8:64] ** 2, axis=1), np.sum(envelopes[:, 96:] ** 2, axis=1)
    return low / (low + 4 * high + 0.3 * low.mean())


def _held(random: Generator, envelopes: np.ndarray) -> np.ndarray:
    """A few envelopes from the middle of one vowel, at one level."""
    odds = ndimage.minimum_filter1d(_voiced(envelopes), 7, mode="constant") ** 6
    middle = random.choice(len(odds), p=odds / odds.sum())
    held = envelopes[middle + np.linspace(-1, 1, 3).astype(int) * random.integers(1, 4)]
    return held / np.linalg.norm(held, axis=1, keepdims=True)


def _vowel(random: Generator, envelopes: np.ndarray) -> np.ndarray:
    length = int(random.uniform(2, 8) * RATE)
    contour = log_uniform(random, 0.002, 0.03) * wander(random, length, 1)
    contour += _vibrato(random, length, random.choice([0, 0, 0.005, 0.02]))
    pitch = log_uniform(random, 80, 340) * np.exp(contour)
    source = _glottis(random, pitch, log_uniform(random, 0.01, 0.3), log_uniform(random, 0.01, 0.4))
    return _filtered(source, _held(random, envelopes)) * _swell(random, length) ** 0.5


def _song(random: Generator, envelopes: np.ndarray) -> np.ndarray:
    """The words, with their vowels drawn out, on the notes of a scale."""
    envelopes = envelopes[random.integers(len(envelopes) // 2) :][:200]
    dwell = 1 + log_uniform(random, 2, 10) * _voiced(envelopes) ** 3
    envelopes = ndimage.uniform_filter1d(np.repeat(envelopes, np.rint(dwell).astype(int), axis=0), 5, axis=0)
    length, note = len(envelopes) * _HOP, int(log_uniform(random, 0.25, 1.5) * RATE)
    steps = np.cumsum(random.integers(-4, 5, length // note + 1)).clip(-7, 7)
    contour = ndimage.uniform_filter1d(np.repeat(steps * np.log(2) / 12, note)[:length], random.integers(600, 3000))
    pitch = log_uniform(random, 120, 700) * np.exp(contour + _vibrato(random, length, log_uniform(random, 0.003, 0.06)))
    source = _glottis(random, pitch, log_uniform(random, 0.005, 0.1), log_uniform(random, 0.01, 0.3))
    sung = np.minimum(2 * _voiced(envelopes), 1)[:, None]
    sound = _filtered(source, envelopes * sung) + _filtered(random.standard_normal(length), envelopes * (1 - sung) ** 2)
    return sound * _swell(random, length)


def _scream(random: Generator, envelopes: np.ndarray) -> np.ndarray:
    """High, arched and often rough, with the energy that effort puts from 1 to 4 kHz."""
    length = int(log_uniform(random, 0.6, 4) * RATE)
    t = np.arange(length) / RATE
    arch = random.uniform(0, 0.6) * np.exp(-t / 0.08) + random.uniform(0, 0.6) * np.exp(-t[::-1] / 0.2)
    contour = log_uniform(random, 0.005, 0.08) * wander(random, length, log_uniform(random, 1, 8)) - arch
    pitch = log_uniform(random, 380, 2000) * np.exp(contour)
    source = _glottis(random, pitch, log_uniform(random, 0.03, 1.5), log_uniform(random, 0.01, 1.2))
    effort = np.exp(-0.5 * (np.log((_HZ + 1) / log_uniform(random, 800, 2500)) / random.uniform(0.4, 0.9)) ** 2)
    held = _held(random, envelopes) ** random.uniform(0.2, 0.9) * (effort + 0.03)
    return _filtered(source, held) * _swell(random, length)


def _laugh(random: Generator, envelopes: np.ndarray) -> np.ndarray:
    """Breathy pulses, about five a second, that fall in pitch and level."""
    length = int(random.uniform(0.8, 3) * RATE)
    beats = np.cumsum(random.uniform(3.5, 7) * (1 + 0.12 * wander(random, length, 3))) / RATE
    bursts, onward = np.sin(np.pi * beats) ** 2, np.linspace(0, 1, length)
    contour = 0.2 * bursts - random.uniform(0, 0.5) * onward + 0.1 * wander(random, length, 6)
    source = _glottis(random, log_uniform(random, 130, 600) * np.exp(contour), log_uniform(random, 0.05, 0.8), 0.1)
    source = source * bursts ** random.uniform(1, 4) + log_uniform(random, 0.05, 1) * (
        0.3 + bursts
    ) * random.standard_normal(length)
    held = _held(random, envelopes) * (1 + _HZ / 1000) ** random.uniform(0, 1) * np.minimum(_HZ / 400, 1)
    return _filtered(source, held) * _swell(random, length) * np.exp(-random.uniform(0, 1.5) * onward)
