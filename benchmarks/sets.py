"""The test sets, from a corpus folder laid out as docs/quality.md describes."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from voxsift.audio.files import read_whole

SETS = "voicebank", "dns", "noizeus", "known-noise"


class Pair(NamedTuple):
    clean: np.ndarray
    noisy: np.ndarray
    rate: int
    name: str
    noise_sample: Path | None = None


@cache
def read(path, rate=None):
    samples, own = read_whole(path)
    return (samples[:, 0], own) if rate in (None, own) else (soxr.resample(samples[:, 0], own, rate), rate)


def listing(folder):
    return sorted(folder.glob("[!.]*"))


def clips(folder, rate=None):
    return [read(path, rate)[0] for path in listing(folder)]


def mix(clean, noise, snr_db, shift=0):
    """`noise` is rotated left by `shift` samples, repeated to length and scaled by standard deviation."""
    noise = np.resize(np.roll(noise, -shift), len(clean))
    return (clean + noise * (clean.std() / noise.std() * 10 ** (-snr_db / 20))).astype(np.float32)


@cache
def load(corpus, name):
    dev = corpus / "dev"
    if name == "known-noise":
        sentences = listing(dev / "arctic/test")
        return [
            Pair(
                clean := read(sentence)[0],
                mix(clean, read(noise)[0], 5 * (i % 2), 16000 * i),
                16000,
                sentence.stem,
                dev / "noise/enrol" / noise.name,
            )
            for j, noise in enumerate(listing(dev / "noise/test"))
            for i, sentence in enumerate(sentences[j % 5 :: 5])
        ]
    pattern = {"noizeus": "noizeus/*-5dB/*", "noizeus at 0 dB": "noizeus/*-0dB/*"}.get(name, f"{name}/noisy/*")
    return [Pair(read(p.parents[1] / "clean" / p.name)[0], *read(p), p.stem) for p in sorted(dev.glob(pattern))]


@cache
def scene(scenes, name):
    """Each clip's clean and noisy samples, (samples, channels)."""
    paths = listing(scenes / name / "noisy")
    return [(read_whole(scenes / name / "clean" / path.name)[0], read_whole(path)[0]) for path in paths]


def stretch(corpus, rate, seconds, channels=1, *, together=False):
    """Noisy speech for timing: the training folder's speakers and ambiences, in a mix that nothing was tuned on.

    The channels are separate tracks; or, if `together`, microphones in a row that hear one talker and one noise.
    """
    speech = np.concatenate([read(path, rate)[0] for path in listing(corpus / "train/speech/nathalie")[:2]])
    noise = read(listing(corpus / "train/noise/blanket")[2], rate)[0]
    if together:
        hiss = np.random.default_rng(0).standard_normal(len(speech))
        heard = [mix(mix(np.roll(speech, c), noise, 8, 2 * c), hiss, 30, rate * c) for c in range(channels)]
    else:
        heard = [np.roll(mix(speech, noise, 8), rate * c) for c in range(channels)]
    return np.stack([np.resize(x, int(seconds * rate)) for x in heard], axis=1).squeeze()


def write_stretch(corpus, path, rate, seconds, channels=1, *, together=False):
    """`stretch` as a WAV file. Past a minute, it repeats."""
    audio = stretch(corpus, rate, min(seconds, 60), channels, together=together)
    with soundfile.SoundFile(path, "w", rate, channels) as file:
        for _ in range(max(1, seconds // 60)):
            file.write(audio)
    return path
