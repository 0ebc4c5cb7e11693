"""From a file's samples to a draft's, in constant memory."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from voxsift.audio.files import open_recording, write_like
from voxsift.audio.recording import Track
from voxsift.engine.cleaner import Cleaner
from voxsift.engine.samples import check_channels, check_rate
from voxsift.jobs.profiles import learn_stretch
from voxsift.jobs.recipe import Recipe

Listener = Callable[[Track, np.ndarray, np.ndarray], None]
"""Is told each stretch of the first track, before and after cleaning."""


@dataclass
class Facts:
    """What was learned while a file was cleaned."""

    audio_seconds: float = 0.0
    losses: list[str] = field(default_factory=list)
    """What the input has and the output lacks."""


def clean_into(
    source: Path,
    draft: Path,
    suffix: str,
    recipe: Recipe,
    *,
    threads: int = 1,
    removed: bool = False,
    listener: Listener | None = None,
) -> Facts:
    """Write the cleaned `source`, or what was `removed` from it, to `draft` in the format of `suffix`."""
    with ThreadPoolExecutor(threads) as pool:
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
        audit = write_like(recording, [signal(track) for track in recording.tracks], draft, suffix)
    for note in audit.notes:
        warnings.warn(note, stacklevel=2)
    return Facts(length / recording.tracks[0].rate, audit.losses)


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
