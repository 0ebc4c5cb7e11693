"""Assessing many files."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from voxsift.audio.files import blaming, open_recording
from voxsift.engine.assess import assess, assess_blocks
from voxsift.errors import VoxsiftError
from voxsift.jobs.folders import NO_AUDIO, survey
from voxsift.jobs.workers import spread


def assess_inputs(inputs: Sequence[Path], jobs: int) -> Iterator[dict[str, Any]]:
    """The fields of each file, in order, after those of any folder that is empty or cannot be looked into."""
    files: list[Path] = []
    failures: dict[Path, str] = {}
    for given in inputs:
        if given.is_dir():
            found = survey(given, ours_too=True)
            files += found.audio
            failures |= found.failures or ({} if found.audio else {given: NO_AUDIO})
        else:
            files.append(given)
    yield from ({"input": str(path), "error": f"{path}: {cause}"} for path, cause in failures.items())
    yield from assess_files(list(dict.fromkeys(files)), jobs)


def assess_files(files: Sequence[Path], jobs: int) -> Iterator[dict[str, Any]]:
    if (workers := min(jobs, len(files))) > 1:
        assess(np.ones(4800), 48000)  # compiles once for all workers
    ready, turn = {}, 0
    for (place, path), future in spread(_fields, enumerate(files), workers=workers):
        if error := future.exception():
            cause = str(error).removeprefix(f"{path}: ") if isinstance(error, VoxsiftError) else repr(error)
        ready[place] = {"input": str(path)} | ({"error": f"{path}: {cause}"} if error else future.result())
        while turn in ready:
            yield ready.pop(turn)
            turn += 1


def _fields(item: tuple[int, Path]) -> dict[str, Any]:
    _, path = item
    with blaming(path):
        recording = open_recording(path)
        track = recording.tracks[0]
        found = asdict(assess_blocks(track.blocks(), track.rate, track.channels))
    return found | {"warnings": list(dict.fromkeys(recording.losses))}
