"""Who talks in a mixture, from how far off, and which of them are to be kept."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from voxsift.methods.guided.cells import RATE
from voxsift.training.effects import dried, gain, heard, room
from voxsift.training.sources import Sources, Talker

_DRY_DB = 22  # with this much direct sound, or more, a talker is in no room


class Voices(NamedTuple):
    wanted: np.ndarray
    unwanted: np.ndarray
    """Other talkers, and any echoes that are to go."""
    profiled: Talker | None


class Cast(NamedTuple):
    random: Generator
    sources: Sources
    length: int
    manner: str
    """Of the main talker, as in `Sources.talk`."""
    dereverb: bool

    def distance(self) -> float:
        """A main talker's, as the direct sound over the room's in dB."""
        if self.dereverb:
            return self.random.uniform(-7, 15) if self.random.random() < 0.7 else _DRY_DB
        return self.random.uniform(-3, 15) if self.random.random() < 0.2 else _DRY_DB

    def voice(
        self, talker: Talker, direct_db: float, level: np.ndarray | float = 1, *, main: bool = False
    ) -> np.ndarray:
        """(2, length): what to keep of a talker, and the rest of what is heard. `level` is a gain, or one a sample."""
        talk = self.sources.talk(self.random, talker, self.length, self.manner if main else "speech") * level
        if direct_db >= _DRY_DB:
            return np.stack([talk, np.zeros_like(talk)])
        response = room(self.random, self.sources.corpus.rooms, direct_db)
        if not self.dereverb:
            return np.stack([heard(talk, response), np.zeros_like(talk)])
        talk /= np.linalg.norm(dried(response)) ** 0.5
        return np.stack([kept := heard(talk, dried(response)), heard(talk, response) - kept])

    def between(self, start: float, end: float = np.inf, fade: float = 400) -> np.ndarray:
        """A gain of one from sample `start` to `end`, and of zero elsewhere."""
        t = np.arange(self.length, dtype=np.float32)
        return np.clip(np.minimum(t - np.float32(start), np.float32(end) - t) / np.float32(fade) + 1, 0, 1)


def together(cast: Cast) -> Voices:
    """Everyone is kept, except that under a voice profile a later talker of clearly another pitch is not."""
    random, sources, length = cast.random, cast.sources, cast.length
    talker, profiled, level = sources.talker(random), random.random() < 0.18, cast.between(0)
    if random.random() < 0.04:  # a long pause, or nobody at all
        start = int(random.choice([0, int(random.integers(length))]))
        level -= cast.between(start, start + length * random.uniform(0.5, 2))
    turn = int(random.integers(RATE, length)) if not profiled and random.random() < 0.2 else length
    voices = cast.voice(talker, cast.distance(), level * cast.between(0, turn), main=True)
    if turn < length:
        voices += cast.voice(sources.talker(random), cast.distance(), cast.between(turn) * gain(random.uniform(-8, 8)))
    elif not profiled and voices.any() and random.random() < 0.06:  # someone cuts in
        cut = random.uniform(0, length)
        level = cast.between(cut, cut + random.uniform(0.5, 4) * RATE) * gain(-random.uniform(0, 14))
        voices += cast.voice(sources.talker(random), cast.distance(), level)
    if not profiled:
        return Voices(voices[0], voices[1], None)
    # Rivals that cannot be told apart would only teach the network to cut quiet speech.
    pitches = ((x, sources.voices[x.clip]["pitch_hz"] * x.speed) for x in (sources.talker(random) for _ in range(4)))
    own = sources.voices[talker.clip]["pitch_hz"] * talker.speed
    rival = next((x for x, hz in pitches if len(hz) and len(own) and abs(np.log(hz[16] / own[16])) > 0.27), None)
    if rival and cast.manner == "speech" and voices.any() and random.random() < 0.28:
        # Never before the profiled voice, or the only talker would be removed under a wrong profile.
        level = cast.between(_onset(voices[0])) * gain(-random.uniform(0, 12))
        voices[1] += cast.voice(rival, cast.distance(), level).sum(axis=0)
    elif random.random() < 0.3:  # someone else's profile
        talker = rival or sources.talker(random)
    return Voices(voices[0], voices[1], talker)


def isolated(cast: Cast) -> Voices:
    """The profiled talker is kept, or else the near ones. Until they speak, a far talker is kept."""
    random, sources, length = cast.random, cast.sources, cast.length
    profiled = sources.enrolled(random) if random.random() < 0.5 else None
    start = random.uniform(0.5 * RATE, min(0.5 * length, 4 * RATE)) if random.random() < 0.2 else 0
    level = cast.between(start)
    if length > 20 * RATE or random.random() < 0.75:  # the main talker listens for a while
        pause = start + random.uniform(1.5 * RATE, min(0.6 * length, 6 * RATE))
        share = random.uniform(0.5, 0.9) if length > 20 * RATE else random.uniform(0.15, 0.45)
        level *= 1 - cast.between(pause, pause + share * length)
    if random.random() < 0.28:  # or turns away
        level *= 1 - cast.between(random.uniform(0.3, 0.8) * length) * (1 - gain(-random.uniform(4, 13)))
    if profiled and random.random() < 0.12:  # they never speak
        level *= 0
    alone = random.random() < 0.33
    near = _DRY_DB if random.random() < 0.4 else random.uniform(-6 if alone or profiled else 2, 18)
    voices = cast.voice(profiled or sources.talker(random), near, level, main=True)
    if alone and not profiled and random.random() < 0.4:  # two people at one microphone
        turn = cast.between(random.uniform(0.3, 0.8) * length)
        voices += turn * (cast.voice(sources.talker(random), near, gain(random.uniform(-4, 4))) - voices)
    for extra in range(0 if alone else random.choice([1, 1, 1, 2])):
        if profiled and not extra and random.random() < 0.8:
            distance, decibels = near + random.uniform(-3, 3), random.uniform(-9, 3)
        else:
            distance, decibels = min(near - random.uniform(5, 18), random.uniform(0, 7)), -random.uniform(2, 18)
        late = random.uniform(0, 0.6 * length) if not start and random.random() < 0.3 else 0
        other = cast.voice(sources.talker(random), distance, cast.between(late) * gain(decibels))
        kept = 0 if profiled else other[0] * cast.between(0, _onset(voices[0]), 0.2 * RATE)
        voices += [kept + np.zeros(length), other.sum(axis=0) - kept]
    return Voices(voices[0], voices[1], profiled)


def _onset(voice: np.ndarray) -> int:
    return int(np.argmax(np.abs(voice) > 1))
