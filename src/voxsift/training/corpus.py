"""Folders of training audio, in memory at the model's rate."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from scipy import ndimage, signal

from voxsift.errors import VoxsiftError
from voxsift.methods.guided.cells import RATE

Clips = list[np.ndarray]
Mapper = Callable[[Callable, Sequence], Iterable]
"""`map`, or one that uses several processes."""

_CLEAN_DB = 33
_LONGEST_PAUSE_FRAMES = 40
DIRECT_AT = 32  # samples of a room's response that are kept before its direct sound


class Corpus(NamedTuple):
    speech: Clips
    noise: Clips
    wordless: list[Clips]
    """By kind, such as screams or singing. There may be none."""
    rooms: Clips
    """Impulse responses whose direct sound is at sample `DIRECT_AT`. There may be none."""

    def split(self) -> tuple["Corpus", "Corpus"]:
        """What to train on, and every twenty-fifth clip of speech and noise, set aside to follow progress."""
        if min(len(self.speech), len(self.noise)) < 2:
            raise VoxsiftError("training needs at least two usable files of speech and two of noise")
        speech, noise = ([x for i, x in enumerate(clips) if i % 25 != 1] for clips in (self.speech, self.noise))
        return self._replace(speech=speech, noise=noise), self._replace(
            speech=self.speech[1::25], noise=self.noise[1::25]
        )


def listing(folder: Path | None, skip: Sequence[str] = ()) -> list[Path]:
    """The WAV, FLAC, Ogg, Opus and MP3 files below `folder`, by name, except those that match a pattern in `skip`."""
    paths = sorted(folder.rglob("[!.]*")) if folder else []
    audio = [path for path in paths if path.suffix.lower() in (".wav", ".flac", ".ogg", ".opus", ".mp3")]
    if folder and not audio:
        raise VoxsiftError(f"{folder} holds no audio file")
    return [path for path in audio if not any(map(path.match, skip))]


def load(paths: Sequence[Path]) -> Clips:
    """Those of a second or more, at unit deviation."""
    return [(clip - clip.mean()) / clip.std() for clip in map(_read, paths) if len(clip) >= RATE and clip.std() > 0]


def load_folder(folder: Path) -> Clips:
    if not (clips := load(listing(folder))):
        raise VoxsiftError(f"{folder} holds no audio file of a second or more")
    return clips


def load_corpus(
    speech: list[Path], noise: list[Path], wordless: list[Path], rooms: list[Path], mapper: Mapper
) -> Corpus:
    """Each folder of `wordless` files is one kind."""

    def clips(paths: list[Path], least_db: float | None = None) -> Clips:
        found = mapper(lambda path: load([path]) if least_db is None else as_targets(load([path]), least_db), paths)
        return [clip for each in found for clip in each]

    if not (targets := clips(speech, _CLEAN_DB)):
        raise VoxsiftError(f"no speech file has pauses {_CLEAN_DB} dB quieter than its speech")
    folders = sorted({path.parent for path in wordless})
    kinds = [clips([path for path in wordless if path.parent == folder], 0) for folder in folders]
    return Corpus(targets, clips(noise), [kind for kind in kinds if kind], [_from_direct(_read(p)) for p in rooms])


def as_targets(clips: Clips, least_db: float) -> Clips:
    """Make voices fit to be the right answer: gate their floor, and shorten long pauses.

    Clips whose quiet parts are not `least_db` down are dropped. Where those parts are loud, as in a held vowel, they
    are no floor.
    """
    targets = []
    for clip in clips:
        spectra = signal.stft(clip, nperseg=512)[2]
        power = np.abs(spectra) ** 2
        energy = power[3:].sum(axis=0) + 1e-12
        loud, quiet = np.quantile(energy, [0.9, 0.08])
        if loud / quiet < 10 ** (least_db / 10):
            continue
        floor = power[:, energy <= quiet].mean(axis=1, keepdims=True) * min(1, (loud / quiet / 300) ** 2)
        gain = np.maximum(1 - 2.5 * floor / (ndimage.uniform_filter(power, 3) + 1e-20), 0.1)
        speaking = ndimage.maximum_filter1d(energy > loud * 10**-2.5, _LONGEST_PAUSE_FRAMES)
        target = signal.istft(spectra * gain)[1]
        target = target[np.repeat(speaking, 256)[: len(target)]]
        if len(target) >= RATE:
            targets.append((target / target.std()).astype(np.float32))
    return targets


def _read(path: Path) -> np.ndarray:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples[:, 0], rate, RATE)


def _from_direct(response: np.ndarray) -> np.ndarray:
    direct = int(np.argmax(np.abs(response) >= 0.4 * np.abs(response).max()))
    return np.pad(response, (DIRECT_AT, 0))[direct : direct + RATE] / np.linalg.norm(response)
