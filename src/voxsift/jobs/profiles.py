"""Learning profiles from files and folders, and from a stretch of a recording."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from voxsift.audio.recording import Track
from voxsift.engine.learn import Example, file_example, learn
from voxsift.errors import VoxsiftError
from voxsift.jobs.folders import audio_files
from voxsift.methods.base import Method
from voxsift.store.profile import Kind, Profile


def learn_files(kind: Kind, paths: Iterable[Path], method: str | Method | None) -> Profile:
    """Learn from audio files, and from those in folders."""
    files = (file for path in paths for file in (audio_files(path) if path.is_dir() else [path]))
    return learn(kind, map(file_example, files), method)


def learn_stretch(track: Track, start: float, end: float, method: Method) -> Profile:
    """Learn the noise between two times of a track, in seconds."""
    if not 0 <= start < end:
        raise VoxsiftError(f"the noise's stretch must end after it starts, not {start:g}-{end:g} s")

    def blocks() -> Iterator[np.ndarray]:
        at, first, last = 0, round(start * track.rate), round(end * track.rate)
        for block in track.blocks():
            yield block[max(0, first - at) : last - at]
            if (at := at + len(block)) >= last:
                return
        if at < last - track.rate:
            raise VoxsiftError(f"the noise's stretch ends at {end:g} s, and the audio at {at / track.rate:.1f} s")

    return learn("noise", [Example("the stretch", track.rate, blocks())], method)
