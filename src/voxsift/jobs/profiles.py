"""Learning profiles from files, and taking audio wherever a profile is asked for."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from voxsift.audio.files import blaming, open_recording
from voxsift.audio.formats import FORMATS
from voxsift.audio.recording import Track
from voxsift.engine.learn import Example, learn
from voxsift.engine.options import Options, listed, resolve
from voxsift.engine.samples import check_channels, check_rate
from voxsift.errors import VoxsiftError
from voxsift.jobs.folders import audio_files
from voxsift.methods.base import Method
from voxsift.store.profile import Kind, Profile


def learn_files(kind: Kind, paths: Iterable[Path], method: str | Method | None) -> Profile:
    """Learn from audio files, and from those in folders."""
    files = (file for path in paths for file in (audio_files(path) if path.is_dir() else [path]))
    return learn(kind, map(_example, files), method)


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


def resolve_with_audio(
    *,
    voice: Any = None,
    noise: Any = None,
    configure: Callable[[Method], Method] = lambda method: method,
    **keywords: Any,
) -> Options:
    """Like `resolve`, and a voice or a noise may also be an audio file to learn from, once `configure` has
    adjusted the method's settings."""
    noises = listed(noise)
    ready = [source for source in noises if not _is_audio(source)]
    method = configure(resolve(voice=None if _is_audio(voice) else voice, noise=ready, **keywords).method)
    noises = [learn_files("noise", [Path(source)], method) if _is_audio(source) else source for source in noises]
    voice = learn_files("voice", [Path(voice)], method) if _is_audio(voice) else voice
    keywords["method"] = method
    return resolve(voice=voice, noise=noises, **keywords)


def _is_audio(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in FORMATS


def _example(path: Path) -> Example:
    with blaming(path):
        track = open_recording(path).tracks[0]
        check_rate(track.rate)
        check_channels(track.channels)

    def blocks() -> Iterator[np.ndarray]:
        with blaming(path):
            yield from track.blocks()

    return Example(str(path), track.rate, blocks())
