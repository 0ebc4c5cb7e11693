"""The two sides of a mixture: someone who talks, and what else can be heard."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
import soxr
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import signal

from voxsift.dsp.pitch import pitch_track
from voxsift.methods.guided.cells import RATE
from voxsift.methods.guided.dictionaries import learn_voice_arrays
from voxsift.training.corpus import Clips, Corpus, Mapper
from voxsift.training.effects import equalise, excerpt, gain, heard, popped, room
from voxsift.training.sounds import coloured, hum, log_uniform, synthesise, wander
from voxsift.training.voices import breath, keypad, revoice, whisper

ENROLMENT = 10 * RATE
_POOL, _REUSE = 200, 5  # so many of the latest backgrounds are at hand, and a new one is made for so many mixtures
_ABOVE_RUMBLE = signal.butter(6, 58, "highpass", fs=RATE, output="sos")  # or recorded rumble would count as voice


class Talker(NamedTuple):
    clip: int
    speed: float
    start: int = 0
    """The samples before this one are kept for enrolment."""


class Sources:
    """Draws on a corpus, and on made-up sounds, which depend only on `seed`. Each family has as many as the corpus."""

    def __init__(self, corpus: Corpus, seed: int, mapper: Mapper = map) -> None:
        self.corpus = corpus
        # Long files of speech come up more often, but not in proportion, which favours variety.
        self._speech_odds = _odds(corpus.speech, 0.65)
        # Noise with a pitch, such as barks, cries and music, is the hardest to tell from a voice.
        pitched = np.array(list(mapper(_pitched, corpus.noise)))
        self._noise_odds = _odds(corpus.noise, 0.75, 1 + 2.5 * pitched)
        self._event_odds = _odds(corpus.noise, 0.2, 0.06 + pitched)
        self._seed = seed
        self._enrolable = [i for i, clip in enumerate(corpus.speech) if len(clip) > 1.8 * ENROLMENT] or [0]
        self._hiss = np.random.default_rng(seed).standard_normal(60 * RATE, np.float32)
        self.voices = list(mapper(lambda clip: learn_voice_arrays([clip[:ENROLMENT]]), corpus.speech))
        """The profile of each clip of speech."""
        numbers = range(len(corpus.speech) + len(corpus.noise))
        self._made = {x: list(mapper(partial(self._make, x), numbers)) for x in ("noise", "whisper", "wordless")}

    @cached_property
    def _backgrounds(self) -> Callable[[int], np.ndarray]:
        return lru_cache(_POOL + 32)(self._background)

    def talker(self, random: Generator) -> Talker:
        high = random.random() < 0.13  # high voices would otherwise pass for animal calls
        speed = log_uniform(random, 1.2, 1.55) if high else log_uniform(random, 0.84, 1.2)
        return Talker(int(random.choice(len(self.corpus.speech), p=self._speech_odds)), speed)

    def enrolled(self, random: Generator) -> Talker:
        """A talker who will say nothing that is in their first `ENROLMENT` samples, if the corpus allows."""
        clip = self._enrolable[random.integers(len(self._enrolable))]
        return self.talker(random)._replace(clip=clip, start=min(ENROLMENT, len(self.corpus.speech[clip]) // 2))

    def talk(self, random: Generator, talker: Talker, length: int, manner: str = "speech") -> np.ndarray:
        """Dry phrases, breaths and pauses, through a random microphone. In `manner` "wordless" or "keypad", some of
        the phrases are such sounds; in "whisper", all or some are whispered."""
        talk, silent_from = np.zeros(length, np.float32), 0
        at = 0 if random.random() < 0.3 else int(random.uniform(0, min(1.0, 0.4 * length / RATE)) * RATE)
        odd = manner != "speech" and random.random() < (0.65 if manner == "whisper" else 0.3)
        while at < length - 400:
            size = min(length - at, int(random.uniform(1.5, 8 if odd or manner == "speech" else 3.5) * RATE))
            if odd:
                phrase = self._other_sound(random, manner, size)
            else:
                phrase = self._phrase(
                    random, self.corpus.speech[talker.clip][talker.start :], size, talker.speed, first=not at
                )
            start = at - int(random.uniform(0.15, 0.6) * RATE)
            if start > silent_from and random.random() < 0.65:
                drawn = max(at - start - int(random.uniform(0, 0.12) * RATE), RATE // 8)
                talk[start : start + drawn] += breath(random, drawn) * gain(-random.uniform(20, 38))
            fade = np.minimum(np.arange(size, dtype=np.float32) / 320, 1)
            talk[at : at + size] = phrase * (fade if at else 1) * fade[::-1]
            silent_from = at + size
            at += size + int(random.exponential(0.4 if manner == "speech" else 0.2) * RATE)
            odd = manner != "speech" and (not odd or random.random() < 0.5)
        coloured_talk = equalise(random, signal.sosfilt(_ABOVE_RUMBLE, talk + 1e-12), 4)
        talk = coloured_talk * (talk.std() / (coloured_talk.std() + 1e-9))
        return popped(random, talk) if manner in ("speech", "whisper") and random.random() < 0.15 else talk

    def background(self, random: Generator, mixture: int, length: int) -> np.ndarray:
        """A stretch of noise for the mixture of that number. Making noise is slow, so each serves a few mixtures."""
        whole = self._backgrounds(mixture // _REUSE + int(random.integers(_POOL)))
        start = int(random.integers(max(1, len(whole) - length)))
        return excerpt(random, whole, length, 1, start).copy()

    def _background(self, number: int) -> np.ndarray:
        """One to three layers."""
        random, length = np.random.default_rng([self._seed, 2, number]), 14 * RATE
        total = np.zeros(length, np.float32)
        for layer in range(random.choice([1, 1, 2, 2, 3])):
            kind = random.random()
            if random.random() < 0.22:
                sound = self._babble(random, length)
            elif kind < 0.67:
                clip = self.corpus.noise[random.choice(len(self.corpus.noise), p=self._noise_odds)]
                speed = log_uniform(random, 0.6, 1.5) if random.random() < 0.7 else 1
                sound = excerpt(random, clip[::-1] if random.random() < 0.1 else clip, length, speed)
            elif kind < 0.89:
                sound = excerpt(random, self._any(random, "noise"), length, log_uniform(random, 0.75, 1.3))
                if random.random() < 0.4:
                    sound = heard(sound, room(random, self.corpus.rooms, random.uniform(-8, 8)))
            else:
                sound = coloured(random, length) if kind < 0.98 else hum(random, length)
            sound = equalise(random, sound, 7)
            total += sound * (gain(-random.uniform(0, 15) if layer else 0) / (sound.std() + 1e-9))
        if random.random() < 0.14:  # rumble, as in vehicles and large rooms
            total = signal.lfilter([1], [1, log_uniform(random, 0.01, 0.2) - 1], total).astype(np.float32)
            total /= total.std() + 1e-9
        if random.random() < 0.15:
            total *= np.exp(random.uniform(0.2, 0.7) * wander(random, length, log_uniform(random, 0.3, 4)))
        return total + 1e-4 * self.hiss(random, length)

    def event(self, random: Generator, length: int) -> np.ndarray:
        """One sound, most often with a pitch, at unit deviation."""
        recorded = self.corpus.noise[random.choice(len(self.corpus.noise), p=self._event_odds)]
        clip = recorded if random.random() < 0.85 else self._any(random, "noise")
        sound = equalise(random, excerpt(random, clip, length, log_uniform(random, 0.8, 1.25)), 4)
        if random.random() < 0.4:
            sound = heard(sound, room(random, self.corpus.rooms, random.uniform(0, 15)))
        return sound / (sound.std() + 1e-9)

    def hiss(self, random: Generator, length: int) -> np.ndarray:
        return excerpt(random, self._hiss, length, 1)

    def _phrase(self, random: Generator, clip: np.ndarray, size: int, speed: float, first: bool) -> np.ndarray:
        starts = random.integers(len(clip) - 800, size=12 if random.random() < (0.5 if first else 0.9) else 1)
        openings = clip[starts[:, None] + np.arange(800)]
        levels = np.abs(openings).sum(axis=1)
        # From a pause, so that onsets are real; or from an "s", which would pass for a burst of hiss.
        best = np.argmin(levels if random.random() < 0.68 else levels - np.abs(np.diff(openings)).sum(axis=1))
        phrase = excerpt(random, clip, size, speed, starts[best]) * gain(random.normal(0, 2))
        if random.random() < 0.35:  # stressed syllables, the first above all, which would pass for barks and horns
            opening = random.uniform(0, 14) * np.exp(np.arange(size) / (-random.uniform(0.2, 0.6) * RATE))
            stressed = phrase * gain(opening + random.uniform(0, 4) * wander(random, size, 4))
            phrase = stressed * (phrase.std() / (stressed.std() + 1e-9))
        return phrase

    def _other_sound(self, random: Generator, manner: str, size: int) -> np.ndarray:
        if manner == "keypad":
            return keypad(random, size) * gain(random.uniform(-10, 10))
        if manner == "whisper":
            return self._phrase(random, self._any(random, "whisper"), size, 1, False) * gain(random.uniform(-8, 2))
        if self.corpus.wordless and random.random() < 0.5:
            kind = self.corpus.wordless[random.integers(len(self.corpus.wordless))]
            clip, speed = kind[random.choice(len(kind), p=_odds(kind, 0.65))], log_uniform(random, 0.8, 1.6)
        else:
            clip, speed = self._any(random, "wordless"), log_uniform(random, 0.9, 1.12)
        sound = self._phrase(random, clip, size, speed, False) * gain(random.uniform(-5, 8))
        return heard(sound, room(random, self.corpus.rooms, random.uniform(0, 15))) if random.random() < 0.4 else sound

    def _babble(self, random: Generator, length: int) -> np.ndarray:
        speed = log_uniform(random, 0.85, 1.2)
        crowd = np.zeros(int(length * speed) + 64, np.float32)
        for clip in random.choice(len(self.corpus.speech), int(log_uniform(random, 4, 24)), p=self._speech_odds):
            crowd += excerpt(random, self.corpus.speech[clip], len(crowd), 1) * gain(random.uniform(-6, 0))
        if random.random() < 0.65:
            crowd = heard(crowd, room(random, self.corpus.rooms, random.uniform(-12, 3)))
        return soxr.resample(crowd, speed, 1, "MQ")[:length]

    def _any(self, random: Generator, family: str) -> np.ndarray:
        return self._made[family][random.integers(len(self._made[family]))]

    def _make(self, family: str, index: int) -> np.ndarray:
        random = np.random.default_rng([self._seed, 1, index, len(family)])
        if family == "noise":
            return synthesise(random, 8 * RATE)
        speech = excerpt(
            random, self.corpus.speech[self.talker(random).clip], (6 if family == "whisper" else 3) * RATE, 1
        )
        return (whisper if family == "whisper" else revoice)(random, speech)


def _odds(clips: Clips, power: float, favour: ArrayLike = 1) -> np.ndarray:
    weights = np.array([len(clip) for clip in clips]) ** power * np.asarray(favour)
    return weights / weights.sum()


def _pitched(clip: np.ndarray) -> float:
    """From 0 to 1: how much of the first seconds has a pitch."""
    opening = np.diff(clip[: 10 * RATE])
    return min(1, len(pitch_track(opening, RATE, 150, 1200)) * 400 / len(opening))
