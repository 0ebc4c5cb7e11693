"""From a file's samples to a draft's, in constant memory.

read -> declip -> clean -> put back kept stretches -> resample -> even, loudness -> put back kept channels -> write
"""

import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import soxr

from voxsift.audio.audit import Audit
from voxsift.audio.files import coding, open_recording, write_like
from voxsift.audio.recording import Recording, Track
from voxsift.engine.assess import Assessment, Assessor
from voxsift.engine.cleaner import Cleaner
from voxsift.engine.samples import check_channels, check_rate
from voxsift.errors import VoxsiftError
from voxsift.finishing.blocks import finite
from voxsift.finishing.declip import declipped
from voxsift.finishing.levels import Amends, amends_for, finished
from voxsift.jobs.erasure import Erasure
from voxsift.jobs.keeping import alongside, replaced, with_stretches
from voxsift.jobs.profiles import learn_stretch
from voxsift.jobs.recipe import Recipe
from voxsift.stages.base import NO_POOL, Queue, ThreadPool

Listener = Callable[[Track, np.ndarray, np.ndarray], None]
"""Is told each stretch of the first track, before and after cleaning."""


@dataclass
class Facts:
    """What was learned while a file was cleaned."""

    audio_seconds: float = 0.0
    losses: list[str] = field(default_factory=list)
    """What the input has and the output lacks."""
    assessment: Assessment | None = None
    copied: bool = False
    """It was clean, and the draft has its very bytes."""
    erased: list[str] = field(default_factory=list)
    """What cleaning took out that may have been wanted, and how to spare it."""


def clean_into(
    source: Path,
    draft: Path,
    suffix: str,
    recipe: Recipe,
    *,
    threads: int = 1,
    assess: bool = False,
    listener: Listener | None = None,
) -> Facts:
    """Write the cleaned `source` to `draft`, in the format of `suffix`. With `assess`, judge the input on the way."""
    recording = _opened(source, recipe)
    with _pool(threads) as pool:
        runs = [_Run(track, recipe, pool) for track in recording.tracks]
        first, track = runs[0], recording.tracks[0]
        if listener:  # so that it hears of a track with no samples too
            nothing = np.empty((0, track.channels), np.float32)
            listener(track, nothing, nothing[:, :1] if recipe.options.mono else nothing)
        if all(run.is_clean for run in runs) and _keeps_form(recording, suffix, recipe):
            if listener:
                for block in map(finite, track.blocks()):
                    listener(track, block, block)
            shutil.copyfile(source, draft)
            return Facts(first.assessed / track.rate, [], first.assessment, copied=True)
        if assess and not first.assessment:
            first.assessor = Assessor(track.rate, track.channels)
        first.listener = listener

        def write(runs: list[_Run], amends: Amends | None = None) -> Audit:
            signals = [run.output(coding(recording, run.track, suffix), draft.parent, amends) for run in runs]
            channels = 1 if recipe.options.mono else None
            return write_like(
                recording, signals, draft, suffix, rate=recipe.rate, bitrate=recipe.bitrate, channels=channels
            )

        audit, amends, rewrites = write(runs), Amends(0, 0), 0
        while coding(recording, track, suffix) == "lossy" and first.length and (more := _amends(draft, recipe)):
            if (rewrites := rewrites + 1) > 2:
                audit.notes.append("at this bit rate the codec spoils the loudness or the peaks; raise --bitrate")
                break
            # After the first try, much of a miss is the codec's chance.
            amends = Amends(amends[0] + more[0] / rewrites, amends[1] + more[1])
            with warnings.catch_warnings(action="ignore"):  # they were given the first time
                audit = write([_Run(run.track, recipe, pool) for run in runs], amends)
    if recipe.options.isolate and recipe.options.voice and all(run.erasure.emptied() for run in runs):
        raise VoxsiftError("the person of the voice profile does not seem to speak, so isolate would leave nothing")
    notes = [
        f"track {i}: " * (len(runs) > 1) + note for i, run in enumerate(runs, 1) for note in run.erasure.warnings()
    ]
    seconds = first.length / track.rate
    erased = list(notes)
    if recipe.keep and (late := max(start for start, _ in recipe.keep)) > seconds:
        notes.append(f"a stretch to keep starts at {late:g} s, and the audio ends at {seconds:.1f} s")
    for note in notes + audit.notes:
        warnings.warn(note, stacklevel=2)
    return Facts(seconds, audit.losses, first.assessor.result() if first.assessor else first.assessment, erased=erased)


def removed_into(source: Path, draft: Path, suffix: str, recipe: Recipe, *, threads: int = 1) -> None:
    """Write what cleaning takes out of `source`, at its own rate and level."""
    recording = _opened(source, recipe)
    with _pool(threads) as pool:
        signals = [_Run(track, recipe, pool).removed() for track in recording.tracks]
        write_like(recording, signals, draft, suffix, channels=1 if recipe.options.mono else None)


def _amends(draft: Path, recipe: Recipe) -> Amends | None:
    """Measure what was written. Kept channels would be counted, so with those it is taken as it is."""
    if recipe.options.loudness is None or recipe.keep_channels:
        return None
    track = open_recording(draft).tracks[0]
    return amends_for(track.blocks, track.rate, recipe.options.loudness)


def _keeps_form(recording: Recording, suffix: str, recipe: Recipe) -> bool:
    """Whether nothing but cleaning is asked."""
    options = recipe.options
    return (
        suffix.lower() in ("", recording.path.suffix.lower())
        and not (recipe.bitrate or options.declip or options.even or options.loudness is not None)
        and all(recipe.rate in (None, t.rate) and not (options.mono and t.channels > 1) for t in recording.tracks)
    )


def _opened(source: Path, recipe: Recipe) -> Recording:
    recording = open_recording(source)
    for track in recording.tracks:
        check_rate(track.rate)
        check_channels(track.channels)
    if recipe.keep_channels and recipe.keep_channels[-1] >= (count := max(t.channels for t in recording.tracks)):
        raise VoxsiftError(f"a channel to keep is not there: it has {count} (from 1 in the command, from 0 in Python)")
    return recording


@contextmanager
def _pool(threads: int) -> Iterator[ThreadPool]:
    with ThreadPoolExecutor(threads) as executor:
        yield ThreadPool(executor.map, threads) if threads > 1 else NO_POOL


class _Run:
    """One track on its way."""

    def __init__(self, track: Track, recipe: Recipe, pool: ThreadPool) -> None:
        self.track, self._recipe, self._pool = track, recipe, pool
        self._channels = [channel for channel in range(track.channels) if channel not in recipe.keep_channels]
        self._some, self._mixing = len(self._channels) < track.channels, recipe.options.mono and track.channels > 1
        self.erasure, self.length = Erasure(track.rate, [0] if recipe.options.mono else self._channels), 0
        self.listener: Listener | None = None
        self.assessor: Assessor | None = None
        self.assessment, self.assessed = None, 0
        if recipe.skip_clean:
            assessor = Assessor(track.rate, track.channels)
            for block in track.blocks():
                assessor.add(block)
                self.assessed += len(block)
            self.assessment = assessor.result()
        self.is_clean = self.assessment is not None and self.assessment.verdict == "clean"

    def output(self, stored_as: str, scratch: Path, amends: Amends | None) -> Iterator[np.ndarray]:
        options, blocks = self._recipe.options, self._resampled(self._heard())
        if not self._channels:
            return blocks
        blocks = finished(
            blocks,
            self._recipe.rate or self.track.rate,
            original=(map(self._chosen, self.track.blocks()), self.track.rate),
            even=options.even,
            loudness=options.loudness,
            fit=options.declip and stored_as != "float",
            lossy=stored_as == "lossy",
            amends=amends,
            keep=self._recipe.keep,
            scratch=scratch,
        )
        if self._some:
            pairs = alongside(blocks, self._resampled(map(finite, self.track.blocks())))
            blocks = (replaced(original, self._channels, block) for block, original in pairs)
        return blocks

    def removed(self) -> Iterator[np.ndarray]:
        for noisy, before, after in self._cleaned():
            yield replaced(np.zeros_like(noisy), self._channels, before - after) if self._some else before - after

    def _heard(self) -> Iterator[np.ndarray]:
        for noisy, before, after in self._cleaned():
            if self._channels:
                self.erasure.add(before, after)
            whole = replaced(noisy, self._channels, after) if self._some else after
            if self.listener:
                self.listener(self.track, noisy, whole)
            yield after if self._channels else whole

    def _cleaned(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Blocks that line up: as read; then the channels to clean, mixed as the output is, before and after."""
        track, waiting = self.track, Queue()

        def read() -> Iterator[np.ndarray]:
            for block in track.blocks():
                waiting.push(block)
                if self.assessor:
                    self.assessor.add(block)
                yield self._chosen(block)

        cleaner, options = self._cleaner(), self._recipe.options
        blocks = declipped(read(), track.rate) if options.declip and self._channels else read()
        for cleaned in filter(len, cleaner.all_of(blocks) if cleaner else map(finite, blocks)):
            before = self._chosen(noisy := finite(waiting.pop(len(cleaned))))
            if cleaner and self._mixing:
                before = cleaner.synthesiser.mixed(before, self.length)
            yield noisy, before, with_stretches(before, cleaned, self.length, track.rate, self._recipe.keep)
            self.length += len(cleaned)

    def _cleaner(self) -> Cleaner | None:
        track, options = self.track, self._recipe.options
        if not self._channels or (self.is_clean and not self._mixing):
            return None
        if self.is_clean:  # it only decides how to mix
            options = replace(options, max_reduction_db=0.0, dereverb=False, isolate=False)
        elif stretch := self._recipe.noise_from:
            chosen = replace(track, channels=len(self._channels), blocks=lambda: map(self._chosen, track.blocks()))
            options = replace(options, noise=(*options.noise, learn_stretch(chosen, *stretch, options.method)))
        return Cleaner(track.rate, len(self._channels), options, pool=self._pool)

    def _chosen(self, block: np.ndarray) -> np.ndarray:
        return block[:, self._channels] if self._some else block

    def _resampled(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        if self._recipe.rate in (None, self.track.rate):
            yield from blocks
            return
        stream = None
        for block in blocks:
            stream = stream or soxr.ResampleStream(self.track.rate, self._recipe.rate, block.shape[1])
            yield stream.resample_chunk(np.ascontiguousarray(block))
        if stream:
            yield stream.resample_chunk(np.empty((0, block.shape[1]), np.float32), last=True)
