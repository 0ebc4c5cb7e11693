"""Speech-like sound made from rules, for the demo and for tests that need no recordings."""

import numpy as np
from scipy import signal

_VOWELS_HZ = [
    (730, 1090, 2440),
    (270, 2290, 3010),
    (530, 1840, 2480),
    (570, 840, 2410),
    (440, 1020, 2240),
    (660, 1720, 2410),
]


def synthetic_speech(rate: int, seconds: float, seed: int = 0, pitch_hz: float = 120) -> np.ndarray:
    """Syllables: harmonics of a moving pitch under gliding formants, some after a hiss, with pauses."""
    random = np.random.default_rng(seed)
    speech = np.zeros(int((seconds + 1) * rate))
    at = int(0.2 * rate)
    while at < seconds * rate:
        if random.random() < 0.35:
            size = int(random.uniform(0.06, 0.12) * rate)
            band = signal.butter(2, [min(4000, 0.3 * rate), min(12000, 0.47 * rate)], "bandpass", fs=rate, output="sos")
            speech[at : at + size] += (
                0.03 * signal.sosfilt(band, random.standard_normal(size)) * np.hanning(size) ** 0.5
            )
            at += size * 7 // 8
        size = int(random.uniform(0.14, 0.3) * rate)
        speech[at : at + size] += random.uniform(0.06, 0.12) * _vowel(random, size, rate, pitch_hz)
        at += size + int(rate * (random.uniform(0.2, 0.5) if random.random() < 0.2 else 0.01))
    return speech[: int(seconds * rate)].astype(np.float32)


def noisy_speech(rate: int, seconds: float, seed: int = 0, snr_db: float = 5) -> tuple[np.ndarray, np.ndarray]:
    """Synthetic speech, alone and under a fan-like noise."""
    speech = synthetic_speech(rate, seconds, seed)
    white = np.random.default_rng([seed, 1]).standard_normal(len(speech))
    noise = white + 0.5 * signal.lfilter([1], [1, -np.exp(-2 * np.pi * 300 / rate)], white)
    return speech, (speech + noise * speech.std() / noise.std() * 10 ** (-snr_db / 20)).astype(np.float32)


def _vowel(random: np.random.Generator, size: int, rate: int, pitch_hz: float) -> np.ndarray:
    along = np.linspace(0, 1, size)
    pitch = pitch_hz * np.exp(
        np.interp(along, np.linspace(0, 1, 4), random.normal(0, 0.04, 4)) + random.normal(0, 0.1) - 0.08 * along
    )
    first, second = np.array(_VOWELS_HZ)[random.integers(len(_VOWELS_HZ), size=2)]
    formants = [*(first[:, None] + (second - first)[:, None] * 0.5 * along), 3500, 4500]
    phase, sound = 2 * np.pi * np.cumsum(pitch) / rate, np.zeros(size)
    for harmonic in range(1, int(min(5500, 0.47 * rate) / pitch.max())):
        hz = harmonic * pitch
        response = np.prod([1 / (1 - (hz / f) ** 2 + 1j * hz * (70 + 0.04 * f) / f**2) for f in formants], axis=0)
        sound += np.real(response * np.exp(1j * harmonic * phase)) / harmonic**1.2
    return sound / sound.std() * np.abs(np.sin(np.pi * along)) ** 0.7
