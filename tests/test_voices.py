"""What is the person's own sound and what is not, for both models. These need the corpus."""

from functools import partial

import numpy as np
import pytest

import voxsift
from benchmarks.sets import clips, listing, load, read
from helpers import change_db, reaches

RATE = 16000
AFTER = slice(3 * RATE, None)
KEYS_HZ = [(low, high) for low in (697, 770, 852, 941) for high in (1209, 1336, 1477)]

pytestmark = pytest.mark.parametrize("latency_ms", [None, 20])


def after_speech(corpus, sounds):
    """For each of `sounds`: three seconds of speech and then that sound, as loud; and the same in noise 25 dB down."""
    for sound, pair in zip(sounds, load(corpus, "dns"), strict=False):
        level, signal = pair.clean.std(), np.r_[pair.clean[: AFTER.start], sound * (pair.clean.std() / sound.std())]
        noise = (pair.noisy - pair.clean)[: len(signal)]
        yield signal, signal + noise * (level / noise.std() * 10 ** (-25 / 20))


def changes_db(corpus, sounds, latency_ms):
    clean = partial(voxsift.enhance, rate=RATE, latency_ms=latency_ms)
    return np.array([change_db(clean(x)[AFTER], sound[AFTER]) for sound, x in after_speech(corpus, sounds)])


@pytest.mark.parametrize(
    ("kind", "most_lost"), [("vowels", 1), ("screams", 3), ("laughter", 1), ("singing", 1), ("whispers", 0)]
)
def test_sounds_of_the_voice_are_kept(corpus, kind, most_lost, latency_ms):
    changes = changes_db(corpus, clips(corpus / "dev/wordless" / kind, RATE), latency_ms)
    so_far = {("whispers", 20): 5, ("whispers", None): 7}.get((kind, latency_ms))
    reaches(np.sum(changes >= -3), len(changes) - most_lost, so_far=so_far)


def test_a_whisper_with_no_speech_before_it_is_kept(corpus, latency_ms):
    whispers = clips(corpus / "dev/wordless/whispers", RATE)
    changes = [change_db(voxsift.enhance(x, RATE, latency_ms=latency_ms), x) for x in whispers]
    reaches(np.min(changes), -3, so_far=-6)


@pytest.mark.parametrize(
    "pattern",
    [
        "train/noise/esc50/siren/*",
        "train/noise/esc10/dog-bark-*",
        "train/noise/esc10/baby-cry-*",
        "dev/noise/*/birds.flac",
        "dev/noise/*/music-*",
    ],
)
def test_sounds_that_resemble_a_voice_are_removed(corpus, pattern, latency_ms):
    """The held-out noises have no sirens, barks or babies, so those are ones that training may have heard."""
    paths = sorted(corpus.glob(pattern))
    changes = changes_db(corpus, [read(p, RATE)[0][: 5 * RATE] for p in paths[:: -(-len(paths) // 8)]], latency_ms)
    so_far = {("dog-bark-*", None): 3 / 8, ("baby-cry-*", None): 2 / 8, ("baby-cry-*", 20): 3 / 8}
    reaches(np.mean(changes < -10), 0.75, so_far=so_far.get((pattern.split("/")[-1], latency_ms)))


@pytest.mark.parametrize("speech_seconds", [0, 3])
def test_every_press_of_a_keypad_is_kept(corpus, speech_seconds, latency_ms):
    """Presses of 80 ms, as loud as the speech, on a telephone line with noise 25 dB down."""
    rate, press = 8000, 640
    for seed, path in enumerate(listing(corpus / "dev/dns/clean")[:3]):
        random, speech, noisy = np.random.default_rng(seed), read(path, rate)[0], path.parents[1] / "noisy" / path.name
        starts = speech_seconds * rate + rate // 2 + np.cumsum(press + random.integers(press, 3 * press, len(KEYS_HZ)))
        call = np.pad(speech[: speech_seconds * rate], (0, starts[-1] + rate - speech_seconds * rate))
        for start, hz in zip(starts, random.permutation(KEYS_HZ), strict=True):
            call[start : start + press] = speech.std() * np.sin(np.outer(2 * np.pi * hz / rate, range(press))).sum(0)
        noise = (read(noisy, rate)[0] - speech)[: len(call)]
        y = voxsift.enhance(call + noise * (speech.std() / noise.std() / 10 ** (25 / 20)), rate, latency_ms=latency_ms)
        changes = np.array([change_db(y[start : start + press], call[start : start + press]) for start in starts])
        assert np.abs(changes).max() < 3, changes.round(1)
