"""Finding the audio in a folder."""

import os
from collections import Counter, deque
from dataclasses import dataclass, field
from pathlib import Path

from voxsift.atomic import real
from voxsift.audio.formats import FORMATS
from voxsift.errors import VoxsiftError
from voxsift.jobs.ledger import LEDGER, Ledger, is_output, ledger_at

OURS, TWICE = "made by voxsift", "reached twice"
NO_AUDIO = "no audio or video files in this folder"


@dataclass
class Omissions:
    """What a job leaves out."""

    lookalikes: list[Path] = field(default_factory=list)
    """Audio that is taken for our output by its name alone, as `a.clean.flac` is beside `a.wav`."""
    passed: Counter[str] = field(default_factory=Counter)
    """How many more files and folders were passed over, by cause."""
    failures: dict[Path, str] = field(default_factory=dict)
    """What could not be looked into, and why."""


@dataclass
class Survey(Omissions):
    """All that is below a folder. Each thing is in one field."""

    audio: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    """Files with other extensions."""


def survey(folder: Path, outputs: Path | None = None, *, ours_too: bool = False, confined: bool = False) -> Survey:
    """Sort what is below `folder`, by name, but for the folder `outputs`.

    Unless `ours_too`, what voxsift wrote is not among the audio. If `confined`, a link that leads out is a failure.
    """
    found, root = Survey(), real(folder)
    seen = {real(outputs)} - {root} if outputs else set()
    waiting: deque[tuple[Path, list[Ledger]]] = deque([(folder, [])])
    while waiting:
        here, ledgers = waiting.popleft()
        if (place := real(here)) in seen or place in root.parents:
            found.passed[TWICE] += here.is_symlink()
            continue
        seen.add(place)
        try:
            with os.scandir(here) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            found.failures[here] = error.strerror or str(error)
            continue
        if here != folder and not ours_too and any(entry.name == LEDGER for entry in entries):
            ledgers = [*ledgers, ledger_at(here / LEDGER)]
        files: list[Path] = []
        folders: deque[tuple[Path, list[Ledger]]] = deque()
        for entry in entries:
            path = here / entry.name
            below, audio = os.path.isdir(entry), path.suffix.lower() in FORMATS  # noqa: PTH112, which never raises
            if entry.name.startswith("."):
                found.passed["hidden"] += not entry.name.startswith(LEDGER)
            elif confined and (below or audio) and entry.is_symlink() and not real(path).is_relative_to(root):
                found.failures[path] = "left alone, because it is a link that leads out of the folder"
            elif not below:
                (files if audio else found.others).append(path)
            else:  # links come last, so that a folder is met under its own name first
                (waiting if entry.is_symlink() else folders).append((path, ledgers))
        waiting.extendleft(reversed(folders))
        cleaned = set() if ours_too else {f"{file.stem}.clean" for file in files}
        for file in files:
            if is_output(file, ledgers):
                found.passed[OURS] += 1
            else:
                (found.lookalikes if file.stem in cleaned else found.audio).append(file)
    return found


def audio_files(folder: Path, *, ours_too: bool = False) -> list[Path]:
    """The audio of `survey`, for work that needs all of it."""
    found = survey(folder, ours_too=ours_too)
    for path, cause in found.failures.items():
        raise VoxsiftError(f"{path}: {cause}")
    return found.audio
