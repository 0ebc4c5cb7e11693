"""An endless, seeded supply of noisy speech, with its right answer and sometimes profiles."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from voxsift.methods.guided.cells import CELLS, CENTRES_HZ, RATE
from voxsift.methods.guided.dictionaries import Arrays, Dictionaries, lay_out, learn_noise_arrays
from voxsift.training.cast import Cast, isolated, together
from voxsift.training.effects import channel, gain, gain_curve, levels_db, recorder, suppressed
from voxsift.training.sounds import hum
from voxsift.training.sources import Sources

_MANNERS = {"speech": 0.89, "wordless": 0.075, "whisper": 0.025, "keypad": 0.01}


class Mixture(NamedTuple):
    noisy: np.ndarray
    clean: np.ndarray
    """Scaled so that the speech has about unit deviation."""
    rate: int
    """8000 where the bins above 4 kHz are to be absent, though the samples are always at RATE."""
    dictionaries: Dictionaries
    factorise: bool


class Mixer:
    """`mixer[index]` depends only on these arguments and the index.

    Mixtures last a multiple of `chunk_seconds`, and `aims` are the shares that are for `dereverb` and for `isolate`.
    """

    def __init__(
        self, sources: Sources, general: Arrays, seed: int, chunk_seconds: int, aims: tuple[float, float]
    ) -> None:
        self._sources, self._general, self._seed = sources, general, seed
        self._chunk_seconds, self._aims = chunk_seconds, aims

    def __getitem__(self, index: int) -> Mixture:
        random, sources = np.random.default_rng([self._seed, 0, index]), self._sources
        dereverb, isolate = (random.random() < share for share in self._aims)
        manner = str(random.choice(list(_MANNERS), p=list(_MANNERS.values())))
        seconds = random.choice([2, 2, 2, 2, 3, 3, 3, 4, 5, 7, 12] if manner == "speech" else [4, 6, 8, 9])
        if isolate:
            seconds = 40 if random.random() < 0.08 else random.choice([4, 6, 8, 8, 10, 12])
        length = RATE * self._chunk_seconds * int(-(-(seconds + dereverb) // self._chunk_seconds))
        cast = Cast(random, sources, length, manner, dereverb)
        clean, others, profiled = isolated(cast) if isolate else together(cast)
        if random.random() < 0.15:  # or any sound that begins after speech would pass for a scream or a held vowel
            start = random.uniform(0.1, 0.8) * length
            during = cast.between(start, start + random.uniform(1, 6) * RATE)
            if not isolate and random.random() < 0.6:
                clean, others = clean * (1 - during), others * (1 - during)
            others = others + during * sources.event(random, length) * gain(random.uniform(-12, 6))

        with_noise = random.random() < (0.15 if dereverb or isolate else 0.38)
        sample = int(random.uniform(2, 8) * RATE) if with_noise else 0
        noise = sources.background(random, index, sample + length)
        easier = random.uniform(3, 18) * (manner != "speech" or (others.any() and random.random() < 0.8))
        noise *= gain(-_snr_db(random) - easier) / (0.9 * noise[sample:].std() + 0.1 * noise.std())
        if random.random() < 0.06:
            noise += hum(random, len(noise)) * gain(-random.uniform(3, 22))
        if random.random() < 0.12:  # the noise starts, stops or jumps
            at = sample + random.integers(length)
            noise[slice(at, None) if random.random() < 0.5 else slice(sample, at)] *= gain(-random.uniform(6, 40))
        if with_noise and random.random() < 0.07:  # another noise's profile
            noise[:sample] = sources.background(random, index, sample)
        noise[sample:] += others

        rate, band_limit = channel(random)
        clean, noise = band_limit(clean), band_limit(noise)
        noises = [learn_noise_arrays([noise[:sample]])] if with_noise else []
        noise = noise[sample:]
        if random.random() < 0.04:
            clean, noise = suppressed(random, clean, noise)
        noisy = clean + noise + 1e-4 * sources.hiss(random, length)
        level, target = recorder(random, noisy), clean + noise * _trace(clean, noise)
        voice, speed = (_another_day(random, sources.voices[profiled.clip]), profiled.speed) if profiled else (None, 1)
        dictionaries = lay_out(rate, self._general, voice, noises, speed, dereverb=dereverb, isolate=isolate)
        factorise = bool(voice or noises) or random.random() > 0.02
        return Mixture((noisy * level).astype("f4"), (target * level).astype("f4"), rate, dictionaries, factorise)


def _another_day(random: Generator, voice: Arrays) -> Arrays:
    """The profile as another sitting would give it: at another pitch, with the same formants, and in another colour.
    The corpus has one sitting of most people, which would teach the network to cut an owner who sounds a little off."""
    pitch, logs = np.exp(random.normal(0, 0.13)), np.log(voice["entries"] + 1e-9)
    formants = gaussian_filter1d(logs, 4)
    harmonics = [np.interp(CENTRES_HZ / pitch, CENTRES_HZ, row) for row in logs - formants]
    colour = np.interp(np.arange(CELLS), np.linspace(0, CELLS, 9), random.normal(0, random.uniform(0, 0.8), 9))
    return {**voice, "pitch_hz": voice["pitch_hz"] * pitch, "entries": np.exp(formants + harmonics + colour)}


def _snr_db(random: Generator) -> float:
    return float(np.interp(random.random(), [0, 0.05, 0.65, 0.92, 1], [-11, -5, 12, 28, 55]))


def _trace(clean: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The share of the noise to leave. Asking for a trace of it under the voice keeps the network from cutting quiet
    speech. It fades by a further 20 dB in the first quarter second of a pause."""
    steps = np.arange(len(levels := levels_db(clean)))
    since = steps - np.maximum.accumulate(np.where(levels > -25, steps, -100))
    return min(gain(-24), gain(-44) / (noise.std() + 1e-9)) * gain_curve(np.interp(since, [8, 25], [0, -20]))
