"""An endless, seeded supply of noisy speech, with its right answer and sometimes profiles."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import soxr
from numpy.random import Generator
from scipy import signal

from voxsift.methods.guided.adaptation import PERIOD
from voxsift.methods.guided.cells import RATE, STEP_SECONDS
from voxsift.methods.guided.dictionaries import Arrays, Dictionaries, lay_out, learn_noise_arrays, learn_voice_arrays
from voxsift.training.sounds import coloured, hum, log_uniform, room, synthesise, wander

CHUNK = round(PERIOD * STEP_SECONDS * RATE)


class Mixture(NamedTuple):
    noisy: np.ndarray
    clean: np.ndarray
    """Whole chunks, scaled so that the speech has about unit deviation."""
    rate: int
    """8000 where the bins above 4 kHz are to be absent, though the samples are always at RATE."""
    dictionaries: Dictionaries
    adapt: bool
    factorise: bool


class Mixer:
    """`mixer[index]` depends only on the seed, the clips and the index."""

    def __init__(
        self, speech: list[np.ndarray], noise: list[np.ndarray], general: Arrays, seed: int, synthetic: int
    ) -> None:
        self._speech, self._noise, self._general, self._seed = speech, noise, general, seed
        self._speech_odds, self._noise_odds = _odds(speech), _odds(noise)
        self._synthetic = cache(lambda index: synthesise(np.random.default_rng([seed, 1, index]), 8 * RATE))
        self._synthetic_count = synthetic
        self._voice = cache(lambda index: learn_voice_arrays([speech[index][: 15 * RATE]]))

    def __getitem__(self, index: int) -> Mixture:
        random = np.random.default_rng([self._seed, 0, index])
        length = CHUNK * int(random.choice([2, 3, 3, 4, 4, 5, 6, 8, 12]))
        talker, speed = self._talker(random), log_uniform(random, 0.82, 1.22)
        if random.random() < 0.2:  # high voices, which would otherwise pass for animal calls
            speed = log_uniform(random, 1.2, 1.65)
        with_voice, with_noise = random.random() < 0.24, random.random() < 0.45
        clean = self._talk(random, talker, speed, length)
        if not with_voice and random.random() < 0.2:  # a conversation
            turn = int(random.integers(RATE, length))
            other = self._talk(random, self._talker(random), log_uniform(random, 0.85, 1.2), length - turn)
            clean[turn - 400 : turn] *= np.linspace(1, 0, 400)
            clean[turn:] = other * _gain(random.uniform(-8, 8))

        sample = int(random.uniform(2, 8) * RATE) if with_noise else 0
        rival = self._rival(random, talker, speed) if with_voice and random.random() < 0.22 else None
        noise = self._background(random, sample + length, babble=0.4 if with_voice and not rival else 0.22)
        noise *= _gain(-_snr_db(random) - 10 * bool(rival)) / (0.9 * noise[sample:].std() + 0.1 * noise.std())
        if random.random() < 0.08:
            noise += hum(random, len(noise)) * _gain(-random.uniform(3, 22))
        if rival:  # never before the profiled voice, or the only talker would be removed under a wrong profile
            late = min(int(np.argmax(np.abs(clean) > 1)), length - RATE)
            noise[sample + late :] += self._talk(random, *rival, length - late) * _gain(-random.uniform(0, 12))
        elif with_voice and random.random() < 0.3:  # someone else's profile
            talker, speed = self._rival(random, talker, speed) or (self._talker(random), speed)
        if random.random() < 0.12:  # the noise starts, stops or jumps
            at = sample + random.integers(length)
            noise[slice(at, None) if random.random() < 0.5 else slice(sample, at)] *= _gain(-random.uniform(6, 40))
        if random.random() < 0.02:
            clean[: random.integers(length // 2, length + 1)] = 0
        if with_noise and random.random() < 0.08:  # another noise's profile
            noise[:sample] = self._background(random, sample, babble=0.2)

        rate, channel = _channel(random)
        clean, noise = channel(clean), channel(noise)
        noisy = clean + noise[sample:] + 1e-4 * random.standard_normal(length, np.float32)
        # Asking for a trace of the noise, rather than silence, keeps the network from gating quiet speech.
        clean = clean + noise[sample:] * min(_gain(-22), _gain(-42) / noise[sample:].std())
        if random.random() < 0.08:  # the recording level jumps
            at = random.integers(length)
            level = np.interp(np.arange(length), [at, at + 200], _gain(random.permutation([0, -random.uniform(5, 25)])))
            clean, noisy = clean * level, noisy * level
        if random.random() < 0.03:
            limit = np.quantile(np.abs(noisy), random.uniform(0.9, 0.999))
            squash = limit / np.maximum(np.abs(noisy), limit)
            clean, noisy = clean * squash, noisy * squash
        noises = [learn_noise_arrays([noise[:sample]])] if with_noise else []
        dictionaries = lay_out(rate, self._general, self._voice(talker) if with_voice else None, noises, speed)
        factorise = with_voice or with_noise or random.random() > 0.06
        return Mixture(noisy.astype("f4"), clean.astype("f4"), rate, dictionaries, random.random() > 0.1, factorise)

    def _talker(self, random: Generator) -> int:
        return int(random.choice(len(self._speech), p=self._speech_odds))

    def _rival(self, random: Generator, talker: int, speed: float) -> tuple[int, float] | None:
        """A talker and speed whose pitch is clearly another. Rivals that cannot be told apart would only teach
        the network to cut quiet speech."""
        own = self._voice(talker)["pitch_hz"] * speed
        for _ in range(4):
            rival, pace = self._talker(random), log_uniform(random, 0.82, 1.22)
            other = self._voice(rival)["pitch_hz"] * pace
            if len(own) and len(other) and abs(np.log(np.median(own) / np.median(other))) > 0.27:
                return rival, pace
        return None

    def _talk(self, random: Generator, talker: int, speed: float, length: int) -> np.ndarray:
        """Phrases and pauses, through a random microphone and sometimes a room."""
        talk = np.zeros(length, np.float32)
        at = 0 if random.random() < 0.3 else int(random.uniform(0, min(1.0, 0.4 * length / RATE)) * RATE)
        while at < length - 400:
            size = min(length - at, int(random.uniform(1.5, 8) * RATE))
            clip = self._speech[talker]
            starts = random.integers(len(clip) - 800, size=12 if random.random() < (0.9 if at else 0.5) else 1)
            pause = min(starts, key=lambda start: clip[start : start + 800].std())  # so that onsets are real
            phrase = _excerpt(random, clip, size, speed, pause) * _gain(random.normal(0, 2))
            if random.random() < 0.4:  # stressed syllables, the first above all, which would pass for barks and horns
                opening = random.uniform(0, 14) * np.exp(np.arange(size) / (-random.uniform(0.2, 0.6) * RATE))
                stressed = phrase * _gain(opening + random.uniform(0, 4) * wander(random, size, 4))
                phrase = stressed * (phrase.std() / (stressed.std() + 1e-9))
            fade = np.minimum(np.arange(size, dtype=np.float32) / 320, 1)
            talk[at : at + size] = phrase * (fade if at else 1) * fade[::-1]
            at += size + int(random.exponential(0.4) * RATE)
        before = talk.std()
        talk = _equalise(random, talk, 4)
        if random.random() < 0.12:
            talk = signal.oaconvolve(talk, room(random, random.uniform(0.1, 0.6), random.uniform(0, 15)))[:length]
        return talk * (before / (talk.std() + 1e-9))

    def _background(self, random: Generator, length: int, babble: float) -> np.ndarray:
        total = np.zeros(length, np.float32)
        for layer in range(random.choice([1, 1, 2, 2, 3])):
            kind = random.random()
            if random.random() < babble:
                sound = self._babble(random, length)
            elif kind < 0.62:
                clip = self._noise[random.choice(len(self._noise), p=self._noise_odds)]
                speed = log_uniform(random, 0.55, 1.6) if random.random() < 0.75 else 1
                sound = _excerpt(random, clip[::-1] if random.random() < 0.15 else clip, length, speed)
            elif kind < 0.87:
                clip = self._synthetic(int(random.integers(self._synthetic_count)))
                sound = _excerpt(random, clip, length, log_uniform(random, 0.75, 1.3))
                if random.random() < 0.4:
                    sound = signal.oaconvolve(sound, room(random, random.uniform(0.2, 1), random.uniform(-8, 8)))[
                        :length
                    ]
            else:
                sound = coloured(random, length) if kind < 0.97 else hum(random, length)
            sound = _equalise(random, sound, 7)
            total += sound * (_gain(-random.uniform(0, 15) if layer else 0) / (sound.std() + 1e-9))
        if random.random() < 0.12:  # rumble, as in vehicles and large rooms
            total = signal.lfilter([1], [1, log_uniform(random, 0.01, 0.2) - 1], total).astype(np.float32)
            total /= total.std() + 1e-9
        if random.random() < 0.15:
            total *= np.exp(random.uniform(0.2, 0.7) * wander(random, length, log_uniform(random, 0.3, 4)))
        return total + 1e-4 * random.standard_normal(length, np.float32)

    def _babble(self, random: Generator, length: int) -> np.ndarray:
        speed = log_uniform(random, 0.85, 1.2)
        size = int(length * speed) + 64
        voices = (self._speech[self._talker(random)] for _ in range(int(log_uniform(random, 4, 24))))
        crowd = sum(
            (_excerpt(random, voice, size, 1) * _gain(random.uniform(-6, 0)) for voice in voices),
            np.zeros(size, np.float32),
        )
        if random.random() < 0.65:
            crowd = signal.oaconvolve(crowd, room(random, random.uniform(0.3, 1), random.uniform(-12, 3)))
        return soxr.resample(crowd, speed, 1, "MQ")[:length]


def _gain(decibels: float | np.ndarray) -> np.ndarray:
    return np.asarray(10 ** (decibels / 20), np.float32)


def _odds(clips: list[np.ndarray]) -> np.ndarray:
    """Long files come up more often, but not in proportion, which favours variety."""
    weights = np.array([len(clip) for clip in clips]) ** 0.65
    return weights / weights.sum()


def _snr_db(random: Generator) -> float:
    kind = random.random()
    return random.uniform(-5, 12) if kind < 0.62 else random.uniform(12, 28) if kind < 0.91 else random.uniform(28, 55)


def _excerpt(random: Generator, clip: np.ndarray, length: int, speed: float, start: int | None = None) -> np.ndarray:
    """`length` samples from `start`, or anywhere, in the looped clip, played at `speed`."""
    start = int(random.integers(len(clip))) if start is None else start
    size = length if speed == 1 else int(length * speed) + 64
    piece = np.concatenate([clip[start : start + size], *[clip[:size]] * -((len(clip) - start - size) // len(clip))])[
        :size
    ]
    return piece if speed == 1 else soxr.resample(piece, speed, 1, "MQ")[:length]


def _equalise(random: Generator, sound: np.ndarray, decibels: float) -> np.ndarray:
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


def _channel(random: Generator) -> tuple[int, Callable[[np.ndarray], np.ndarray]]:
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
    return rate, lambda sound: signal.sosfilt(np.vstack(sections), sound + 1e-12) if sections else sound
