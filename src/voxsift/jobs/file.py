"""Cleaning one file, in constant memory."""

import os
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from voxsift.atomic import atomic_path
from voxsift.audio.files import blaming, open_recording, write_like
from voxsift.audio.recording import Track
from voxsift.engine.cleaner import Cleaner
from voxsift.engine.options import Keywords, Options, listed
from voxsift.engine.samples import check_channels, check_rate
from voxsift.errors import VoxsiftError
from voxsift.jobs.plan import Task, check_outputs, default_output
from voxsift.jobs.profiles import learn_stretch, resolve_with_audio

Listener = Callable[[Track, np.ndarray, np.ndarray], None]
"""Is told each stretch of the first track, before and after cleaning."""


@dataclass(frozen=True)
class Recipe:
    """All that decides what becomes of a file."""

    options: Options
    noise_from: tuple[float, float] | None = None


def enhance_file(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    in_place: bool = False,
    noise_from: tuple[float, float] | None = None,
    removed: str | os.PathLike[str] | None = None,
    **options: Unpack[Keywords],
) -> Path:
    """Clean an audio or video file of any length, and return the path of the result.

    The result keeps the input's format, tags and picture, and appears whole or not at all. The options are
    those of `enhance`; here `voice` and `noise` may also be audio files to learn from.

    Args:
        source: The file to clean.
        target: Where to write; another extension picks another format. By default talk.clean.m4a for talk.m4a.
        overwrite: Replace outputs that exist.
        in_place: Replace the input.
        noise_from: The start and end, in seconds, of a stretch of noise alone to learn from.
        removed: Also write what was taken out, to this file.
    """
    source = Path(source)
    target = Path(target) if target is not None else source if in_place else default_output(source)
    extra = [] if removed is None else [Path(removed)]
    profiles = [options.get("voice"), *listed(options.get("noise"))]
    check_outputs([Task(source, target)], extra, profiles, overwrite=overwrite, in_place=in_place)
    recipe = Recipe(resolve_with_audio(**options), noise_from)
    if extra:
        write_removed(source, extra[0], recipe)
    with blaming(source), atomic_path(target) as draft:
        clean_into(source, draft, target, recipe, threads=cores())
    return target


def write_removed(source: Path, target: Path, recipe: Recipe) -> None:
    """Write the input less its cleaned form."""
    with blaming(source), atomic_path(target) as draft:
        clean_into(source, draft, target, recipe, threads=cores(), removed=True)


def clean_into(
    source: Path,
    draft: Path,
    target: Path,
    recipe: Recipe,
    *,
    threads: int = 1,
    removed: bool = False,
    listener: Listener | None = None,
) -> float:
    """Write the cleaned `source`, or what was `removed` from it, to the `draft` of `target`. Returns its seconds."""
    with blaming(source), ThreadPoolExecutor(threads) as pool:
        recording, length = open_recording(source), 0

        def signal(track: Track) -> Iterator[np.ndarray]:
            nonlocal length
            for noisy, cleaned in _cleaned(track, recipe, pool.map if threads > 1 else map):
                if track is recording.tracks[0]:
                    length += len(cleaned)
                    if listener:
                        listener(track, noisy, cleaned)
                yield np.nan_to_num(noisy, posinf=0, neginf=0) - cleaned if removed else cleaned

        for track in recording.tracks:
            check_rate(track.rate)
            check_channels(track.channels)
        write_like(recording, [signal(track) for track in recording.tracks], draft, target.suffix)
        for loss in dict.fromkeys(recording.losses):
            if target.exists() and target.samefile(source):
                raise VoxsiftError(f"not replaced, because in the cleaned file {loss}")
            warnings.warn(loss, stacklevel=3)
        return length / recording.tracks[0].rate


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _cleaned(track: Track, recipe: Recipe, map_channels: Callable) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of blocks that line up: as read, and as cleaned."""
    options = recipe.options
    if recipe.noise_from:
        options = replace(options, noise=(*options.noise, learn_stretch(track, *recipe.noise_from, options.method)))
    cleaner = Cleaner(track.rate, track.channels, options, map_channels=map_channels)
    waiting = np.empty((0, track.channels), np.float32)
    for block in track.blocks():
        cleaned = cleaner.process(block)
        noisy, waiting = np.split(np.concatenate([waiting, block]), [len(cleaned)])
        yield noisy, cleaned
    yield waiting, cleaner.finish()
