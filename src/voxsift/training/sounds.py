"""Synthetic noises of the kinds that folders of recordings tend to lack: tones, calls, impacts, machines."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from voxsift.methods.guided.cells import RATE


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def wander(random: Generator, length: int, per_second: float) -> np.ndarray:
    """A smooth random curve of about unit deviation."""
    knots = random.standard_normal(int(length / RATE * per_second) + 2)
    return np.interp(np.arange(length) * (per_second / RATE), np.arange(len(knots)), knots)


def coloured(random: Generator, length: int) -> np.ndarray:
    """Steady Gaussian noise with a random tilt and random bumps."""
    size = 1 << (length - 1).bit_length()
    octaves = np.log2(np.fft.rfftfreq(size, 1 / RATE) + log_uniform(random, 10, 500))
    knots = np.linspace(octaves[0], octaves[-1], random.integers(3, 30))
    decibels = random.uniform(-8, 2) * octaves + np.interp(
        octaves, knots, random.normal(0, random.uniform(0, 7), len(knots))
    )
    noise = np.fft.irfft(random.standard_normal(2 * len(octaves)).view(complex) * 10 ** (decibels / 20))[:length]
    return noise / noise.std()


def hum(random: Generator, length: int) -> np.ndarray:
    """Mains hum, from a pure tone to a buzz."""
    mains = random.choice([50, 60, 100, 120]) * random.uniform(0.995, 1.005)
    return _harmonics(random, np.full(length, mains), int(log_uniform(random, 1, 60)), random.uniform(0.3, 2))


def synthesise(random: Generator, length: int) -> np.ndarray:
    """One noise of a random kind, at unit deviation."""
    kinds = _engine, _siren, _calls, _calls, _bells, _notes, _notes, _impacts, _impacts, _gusts, _beeps
    sound = kinds[random.integers(len(kinds))](random, length)
    sound = sound / (sound.std() + 1e-9) + log_uniform(random, 0.003, 0.5) * coloured(random, length)
    return (sound / sound.std()).astype(np.float32)


def _harmonics(random: Generator, pitch: np.ndarray, count: int | np.integer, slope: float) -> np.ndarray:
    """A tone that follows `pitch`, in Hz per sample, with a random spectrum below the Nyquist frequency."""
    orders = np.arange(1, max(1, min(int(count), int(RATE / 2 / pitch.max()))) + 1)
    partials = orders ** -float(slope) * np.exp(
        random.normal(0, 0.8, len(orders)) + 2j * np.pi * random.random(len(orders))
    )
    cycle = np.fft.irfft(np.r_[0, partials], 16384)
    return cycle[(np.cumsum(pitch) * (len(cycle) / RATE)).astype(np.int64) % len(cycle)] / cycle.std()


def _scatter(random: Generator, length: int, per_second: float, event: Callable[[], np.ndarray]) -> np.ndarray:
    """Events at random or regular times."""
    sound, regular, at = np.zeros(length), random.random() < 0.4, random.uniform(0, 0.3) * RATE
    while at < length:
        piece = event()[: length - int(at)]
        sound[int(at) : int(at) + len(piece)] += piece * np.exp(random.normal(0, 0.5))
        at += RATE / per_second * (random.uniform(0.97, 1.03) if regular else random.exponential())
    return sound


def _picker(random: Generator, events: list[np.ndarray]) -> Callable[[], np.ndarray]:
    return lambda: events[random.integers(len(events))]


def _decay(seconds: float, attack: float = 0.002) -> np.ndarray:
    t = np.arange(int(min(4 * seconds, 2.5) * RATE) + 16) / RATE
    return np.exp(-t / seconds) * np.minimum(t / attack, 1) * np.minimum((t[-1] - t) / (0.2 * t[-1]), 1)


def _engine(random: Generator, length: int) -> np.ndarray:
    drift = log_uniform(random, 0.001, 0.2) * wander(random, length, log_uniform(random, 0.3, 3))
    pitch = log_uniform(random, 15, 500) * np.exp(drift + 0.005 * wander(random, length, 40))
    tone = _harmonics(random, pitch, 200, random.uniform(0.3, 1.5))
    whine = _harmonics(random, log_uniform(random, 500, 5000) * np.exp(0.3 * drift), 3, 1)
    return tone * (1 + random.uniform(0, 0.6) * coloured(random, length)) + log_uniform(random, 0.01, 2) * whine


def _siren(random: Generator, length: int) -> np.ndarray:
    sweep = np.sin(2 * np.pi * log_uniform(random, 0.1, 6) * np.arange(length) / RATE + random.uniform(0, 6))
    sweep = np.tanh(sweep * log_uniform(random, 0.5, 30))
    return _harmonics(random, log_uniform(random, 400, 2500) * np.exp(random.uniform(0.05, 0.4) * sweep), 8, 1.5)


def _calls(random: Generator, length: int) -> np.ndarray:
    """Birds and beasts: gliding, trilled or rough tones. The lower ones are short, or they would be screams."""
    centre = log_uniform(random, 450, 5500)
    seconds = log_uniform(random, 0.04, 1.2 if centre > 1800 else 0.35)
    glide, count, rough = random.uniform(0.03, 0.3), random.integers(1, 12), log_uniform(random, 0.001, 0.06)

    def call() -> np.ndarray:
        size = int(seconds * random.uniform(0.5, 1.5) * RATE)
        shape = glide * wander(random, size, random.uniform(1, 4) / seconds) + rough * wander(random, size, 200)
        tone = _harmonics(random, np.minimum(centre * np.exp(shape), 7800), count, random.uniform(0.3, 2))
        return tone * np.hanning(size) ** random.uniform(0.3, 1)

    return _scatter(random, length, log_uniform(random, 0.3, 5) / seconds, call)


def _bells(random: Generator, length: int) -> np.ndarray:
    base, seconds = log_uniform(random, 200, 3000), log_uniform(random, 0.03, 1.5)

    def bell() -> np.ndarray:
        partials = base * 2 ** random.uniform(0, 1) * np.cumprod(np.r_[1, random.uniform(1.2, 2.8, 4)])
        envelope = _decay(seconds)
        t = np.arange(len(envelope)) / RATE
        rings = (
            np.sin(2 * np.pi * f * t) * envelope ** (1 + i / 2) * random.random()
            for i, f in enumerate(partials)
            if f < 7900
        )
        return sum(rings, np.zeros(len(t)))

    chimes = [bell() for _ in range(random.integers(1, 14))]
    return _scatter(random, length, log_uniform(random, 0.7, 25), _picker(random, chimes))


def _notes(random: Generator, length: int) -> np.ndarray:
    """Music: a few instruments on one scale, sometimes with drums."""
    key, tempo = log_uniform(random, 40, 80), log_uniform(random, 1, 4)
    scale = [key * 2 ** (octave + step / 12) for octave in range(5) for step in (0, 2, 4, 5, 7, 9, 11)]
    music = np.zeros(length)
    for _ in range(random.integers(2, 5)):
        envelope = _decay(log_uniform(random, 0.08, 1.2), log_uniform(random, 0.002, 0.2))
        vibrato = 1 + random.choice([0, 0, 0.006]) * np.sin(2 * np.pi * 5.5 * np.arange(len(envelope)) / RATE)
        slope, lowest = random.uniform(0.7, 2.5), random.integers(len(scale) - 9)
        keys = [envelope * _harmonics(random, pitch * vibrato, 30, slope) for pitch in scale[lowest : lowest + 9]]
        music += _scatter(random, length, tempo * random.choice([0.5, 1, 2]), _picker(random, keys))
    drums = _impacts(random, length)
    return music / music.std() + random.choice([0, 0.3, 0.8]) * drums / (drums.std() + 1e-9)


def _impacts(random: Generator, length: int) -> np.ndarray:
    envelopes = [_decay(log_uniform(random, 0.002, 0.2), 0.0005) for _ in range(random.integers(1, 6))]
    hits = [envelope * coloured(random, len(envelope)) for envelope in envelopes]
    return _scatter(random, length, log_uniform(random, 0.7, 20), _picker(random, hits))


def _gusts(random: Generator, length: int) -> np.ndarray:
    swells = (np.exp(random.uniform(0.3, 1.2) * wander(random, length, log_uniform(random, 0.5, 20))) for _ in range(2))
    return sum((swell * coloured(random, length) for swell in swells), np.zeros(length))


def _beeps(random: Generator, length: int) -> np.ndarray:
    size = int(log_uniform(random, 0.04, 1) * RATE)
    tones = [
        _harmonics(random, np.full(size, log_uniform(random, 300, 4000)), random.integers(1, 9), 1) for _ in range(3)
    ]
    edges, count = np.hanning(size) ** 0.1, random.integers(1, 4)
    return _scatter(random, length, random.uniform(0.3, 1) * RATE / size, lambda: edges * tones[random.integers(count)])
