"""From a file's samples to a draft's, in constant memory.

read -> clean -> put back kept stretches -> resample -> put back kept channels -> write
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import soxr

from voxsift.audio.files import open_recording, write_like
from voxsift.audio.recording import Recording, Track
from voxsift.engine.cleaner import Cleaner
from voxsift.engine.samples import check_channels, check_rate
from voxsift.errors import VoxsiftError
from voxsift.finishing.blocks import finite
from voxsift.jobs.erasure import Erasure
from voxsift.jobs.keeping import alongside, replaced, with_stretches
from voxsift.jobs.profiles import learn_stretch
from voxsift.jobs.recipe import Recipe
from voxsift.stages.base import Queue

Listener = Callable[[Track, np.ndarray, np.ndarray], None]
"""Is told each stretch of the first track, before and after cleaning."""


@dataclass
class Facts:
    """What was learned while a file was cleaned."""

    audio_seconds: float = 0.0
    losses: list[str] = field(default_factory=list)
    """What the input has and the output lacks."""


def clean_into(
    source: Path, draft: Path, suffix: str, recipe: Recipe, *, threads: int = 1, listener: Listener | None = None
) -> Facts:
    """Write the cleaned `source` to `draft`, in the format of `suffix`."""
    recording = _opened(source, recipe)
    with ThreadPoolExecutor(threads) as pool:
        runs = [_Run(track, recipe, pool.map if threads > 1 else map) for track in recording.tracks]
        signals = [run.output(listener if run is runs[0] else None) for run in runs]
        channels = 1 if recipe.options.mono else None
        audit = write_like(
            recording, signals, draft, suffix, rate=recipe.rate, bitrate=recipe.bitrate, channels=channels
        )
    notes = [
        f"track {i}: " * (len(runs) > 1) + note for i, run in enumerate(runs, 1) for note in run.erasure.warnings()
    ]
    seconds = runs[0].length / recording.tracks[0].rate
    if recipe.keep and (late := max(start for start, _ in recipe.keep)) > seconds:
        notes.append(f"a stretch to keep starts at {late:g} s, and the audio ends at {seconds:.1f} s")
    for note in notes + audit.notes:
        warnings.warn(note, stacklevel=2)
    return Facts(seconds, audit.losses)


def removed_into(source: Path, draft: Path, suffix: str, recipe: Recipe, *, threads: int = 1) -> None:
    """Write what cleaning takes out of `source`, at its own rate and level."""
    recording = _opened(source, recipe)
    with ThreadPoolExecutor(threads) as pool:
        signals = [_Run(track, recipe, pool.map if threads > 1 else map).removed() for track in recording.tracks]
        write_like(recording, signals, draft, suffix, channels=1 if recipe.options.mono else None)


def _opened(source: Path, recipe: Recipe) -> Recording:
    recording = open_recording(source)
    for track in recording.tracks:
        check_rate(track.rate)
        check_channels(track.channels)
    if recipe.keep_channels and recipe.keep_channels[-1] >= (count := max(t.channels for t in recording.tracks)):
        raise VoxsiftError(f"a channel to keep is not there: it has {count} (from 1 in the command, from 0 in Python)")
    return recording


class _Run:
    """One track on its way."""

    def __init__(self, track: Track, recipe: Recipe, map_channels: Callable) -> None:
        self._track, self._recipe, self._map = track, recipe, map_channels
        self._channels = [channel for channel in range(track.channels) if channel not in recipe.keep_channels]
        self._some = len(self._channels) < track.channels
        self.erasure, self.length = Erasure(track.rate, [0] if recipe.options.mono else self._channels), 0

    def output(self, listener: Listener | None) -> Iterator[np.ndarray]:
        blocks = self._resampled(self._heard(listener))
        if self._some and self._channels:
            pairs = alongside(blocks, self._resampled(map(finite, self._track.blocks())))
            blocks = (replaced(original, self._channels, block) for block, original in pairs)
        return blocks

    def removed(self) -> Iterator[np.ndarray]:
        for noisy, before, after in self._cleaned():
            yield replaced(np.zeros_like(noisy), self._channels, before - after) if self._some else before - after

    def _heard(self, listener: Listener | None) -> Iterator[np.ndarray]:
        for noisy, before, after in self._cleaned():
            if self._channels:
                self.erasure.add(before, after)
            whole = replaced(noisy, self._channels, after) if self._some else after
            if listener:
                listener(self._track, noisy, whole)
            yield after if self._channels else whole

    def _cleaned(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Blocks that line up: as read; then the channels to clean, mixed as the output is, before and after."""
        track, options, waiting = self._track, self._recipe.options, Queue()

        def read() -> Iterator[np.ndarray]:
            for block in track.blocks():
                waiting.push(block)
                yield self._chosen(block)

        for cleaned in filter(len, self._denoised(read()) if self._channels else read()):
            before = self._chosen(noisy := finite(waiting.pop(len(cleaned))))
            before = before.mean(axis=1, keepdims=True) if options.mono else before
            yield noisy, before, with_stretches(before, cleaned, self.length, track.rate, self._recipe.keep)
            self.length += len(cleaned)

    def _denoised(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        track, options = self._track, self._recipe.options
        if stretch := self._recipe.noise_from:
            chosen = replace(track, channels=len(self._channels), blocks=lambda: map(self._chosen, track.blocks()))
            options = replace(options, noise=(*options.noise, learn_stretch(chosen, *stretch, options.method)))
        cleaner = Cleaner(track.rate, len(self._channels), options, map_channels=self._map)
        yield from map(cleaner.process, blocks)
        yield cleaner.finish()

    def _chosen(self, block: np.ndarray) -> np.ndarray:
        return block[:, self._channels] if self._some else block

    def _resampled(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        if self._recipe.rate in (None, self._track.rate):
            yield from blocks
            return
        stream = None
        for block in blocks:
            stream = stream or soxr.ResampleStream(self._track.rate, self._recipe.rate, block.shape[1])
            yield stream.resample_chunk(np.ascontiguousarray(block))
        if stream:
            yield stream.resample_chunk(np.empty((0, block.shape[1]), np.float32), last=True)
