"""Finding the audio in a folder, and remembering what was made from it."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from voxsift.audio.formats import FORMATS

LEDGER, IN_PLACE_LEDGER = ".voxsift-done", ".voxsift-done-in-place"


def audio_files(folder: Path, outputs: Path | None = None, *, ours_too: bool = False) -> Iterator[Path]:
    """The audio and video files below `folder`, by name, except hidden ones and those in the folder `outputs`.

    Unless `ours_too`, it leaves out `a.clean.flac` beside `a.wav`, and what folder jobs wrote in subfolders.
    """
    ledgers: dict[Path, list[Ledger]] = {}
    seen = {outputs.resolve()} - {folder.resolve()} if outputs else set()

    def fail(error: OSError) -> None:
        raise error

    for root, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        here = Path(root)
        if here.resolve() in seen:
            folders.clear()
            continue
        seen.add(here.resolve())
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        ledgers[here] = ledgers.get(here.parent, []) + [Ledger(here / LEDGER)] * (here != folder and LEDGER in names)
        files = [here / name for name in sorted(names) if name[0] != "." and Path(name).suffix.lower() in FORMATS]
        cleaned = {f"{file.stem}.clean" for file in files}
        for file in files:
            if ours_too or not (file.stem in cleaned or any(ledger.made(file) for ledger in ledgers[here])):
                yield file


def fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


class Ledger:
    """A line for each output: the fingerprints of the input, the settings and the output itself.

    The line is written before the output gets its name, so a kill at any moment leaves the two consistent.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._made: dict[tuple[str, ...], set[str]] = {}
        for line in path.read_bytes().splitlines() if path.exists() else []:
            try:
                source, settings, output = json.loads(line)
            except (ValueError, TypeError):  # cut short by a kill
                continue
            self._made.setdefault((settings, output), set()).add(source)
        self._outputs = {output for _, output in self._made}

    def made(self, path: Path) -> bool:
        return path.is_file() and fingerprint(path) in self._outputs

    def vouches_for(self, source: Path, settings: str, target: Path) -> bool:
        sources = self._made.get((settings, fingerprint(target))) if self._made else None
        return bool(sources) and (source.samefile(target) or fingerprint(source) in (sources or ()))

    def record(self, source: str, settings: str, output: str) -> None:
        with self._path.open("a") as file:
            file.write("\n" + json.dumps([source, settings, output]))
