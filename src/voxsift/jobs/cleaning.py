"""From a file to a draft: cleaning its tracks, writing them, and saying what became of them."""

import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from voxsift.audio.audit import Audit
from voxsift.audio.files import coding, open_recording, write_like
from voxsift.audio.recording import Recording
from voxsift.engine.assess import Assessment
from voxsift.engine.samples import check_channels, check_rate
from voxsift.errors import VoxsiftError
from voxsift.finishing.levels import Amends, amends_for
from voxsift.jobs.recipe import Recipe
from voxsift.jobs.track import Listener, TrackRun
from voxsift.stages.base import NO_POOL, ThreadPool

_MOST_REWRITES = 2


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
        first = TrackRun(recording.tracks[0], recipe, pool, assess=assess, listener=listener)
        runs = [first, *(TrackRun(track, recipe, pool) for track in recording.tracks[1:])]
        if all(run.is_clean for run in runs) and _keeps_form(recording, suffix, recipe):
            first.pass_over()
            shutil.copyfile(source, draft)
            return Facts(first.length / first.track.rate, [], first.assessment(), copied=True)
        audit = _write(recording, runs, draft, suffix, recipe)
    emptied = [run.erasure.emptied() for run in runs if run.length]  # the format may hold only the first track
    if recipe.options.isolate and recipe.options.voice and emptied and all(emptied):
        raise VoxsiftError("the person of the voice profile does not seem to speak, so isolate would leave nothing")
    notes = [
        f"track {i}: " * (len(runs) > 1) + note for i, run in enumerate(runs, 1) for note in run.erasure.warnings()
    ]
    seconds = first.length / first.track.rate
    erased = list(notes)
    if recipe.keep and (late := max(start for start, _ in recipe.keep)) > seconds:
        notes.append(f"a stretch to keep starts at {late:g} s, and the audio ends at {seconds:.1f} s")
    for note in notes + audit.notes:
        warnings.warn(note, stacklevel=2)
    return Facts(seconds, audit.losses, first.assessment(), erased=erased)


def removed_into(source: Path, draft: Path, suffix: str, recipe: Recipe, *, threads: int = 1) -> None:
    """Write what cleaning takes out of `source`, at its own rate and level."""
    recording = _opened(source, recipe)
    with _pool(threads) as pool:
        signals = [TrackRun(track, recipe, pool).removed() for track in recording.tracks]
        write_like(recording, signals, draft, suffix, channels=1 if recipe.options.mono else None)


def _write(recording: Recording, runs: list[TrackRun], draft: Path, suffix: str, recipe: Recipe) -> Audit:
    with ExitStack() as files:

        def scratch() -> BinaryIO:
            return files.enter_context(tempfile.TemporaryFile(dir=draft.parent))

        codings = [coding(recording, run.track, suffix) for run in runs]
        outputs = [run.output(stored_as, scratch) for run, stored_as in zip(runs, codings, strict=True)]

        def write(amends: Mapping[int, Amends]) -> Audit:
            signals = [output(amends.get(number, Amends())) for number, output in enumerate(outputs)]
            channels = 1 if recipe.options.mono else None
            return write_like(
                recording, signals, draft, suffix, rate=recipe.rate, bitrate=recipe.bitrate, channels=channels
            )

        lossy, target = [i for i, stored_as in enumerate(codings) if stored_as == "lossy"], recipe.options.loudness
        if lossy and target is not None and not recipe.keep_channels:  # which the measure would count
            return _on_target(write, draft, lossy, target)
        return write({})


def _on_target(write: Callable[[Mapping[int, Amends]], Audit], draft: Path, lossy: list[int], loudness: float) -> Audit:
    """`write` the draft, and again while a codec leaves the loudness or the peaks of the `lossy` tracks wrong."""

    def misses() -> dict[int, Amends]:
        tracks = ((number, track) for number, track in enumerate(open_recording(draft).tracks) if number in lossy)
        return {number: more for number, track in tracks if (more := amends_for(track.blocks, track.rate, loudness))}

    amends = dict.fromkeys(lossy, Amends())
    audit, rewrites = write(amends), 0
    while missed := misses():
        if (rewrites := rewrites + 1) > _MOST_REWRITES:
            audit.notes.append("at this bit rate the codec spoils the loudness or the peaks; raise --bitrate")
            break
        for number, more in missed.items():  # after the first try, much of a miss is the codec's chance
            louder_db, lower_peaks_db = amends[number]
            amends[number] = Amends(louder_db + more.louder_db / rewrites, lower_peaks_db + more.lower_peaks_db)
        with warnings.catch_warnings(action="ignore"):  # they were given the first time
            audit = write(amends)
    return audit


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
    executor = ThreadPoolExecutor(threads)
    try:
        yield ThreadPool(executor.map, threads) if threads > 1 else NO_POOL
    finally:
        executor.shutdown(cancel_futures=True)
