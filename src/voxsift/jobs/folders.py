"""Finding the audio in a folder, and remembering what was made from it."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from voxsift.audio.formats import FORMATS

LEDGER, IN_PLACE_LEDGER = ".voxsift-done", ".voxsift-done-in-place"


def audio_files(folder: Path, outputs: Path | None = None) -> Iterator[Path]:
    """The audio and video files below `folder`, by name.

    Left out are hidden files, the folder `outputs`, folders of earlier outputs, and `a.clean.wav` beside `a.wav`.
    """
    seen = {outputs.resolve()} - {folder.resolve()} if outputs else set()

    def fail(error: OSError) -> None:
        raise error

    for root, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        here = Path(root)
        if here.resolve() in seen or (here != folder and LEDGER in names):
            folders.clear()
            continue
        seen.add(here.resolve())
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        ours = {f"{Path(name).stem}.clean{Path(name).suffix}" for name in names}
        wanted = (name for name in sorted(names) if not name.startswith(".") and name not in ours)
        yield from (here / name for name in wanted if Path(name).suffix.lower() in FORMATS)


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

    def vouches_for(self, source: Path, settings: str, target: Path) -> bool:
        sources = self._made.get((settings, fingerprint(target))) if self._made else None
        return bool(sources) and (source.samefile(target) or fingerprint(source) in (sources or ()))

    def record(self, source: str, settings: str, output: str) -> None:
        with self._path.open("a") as file:
            file.write("\n" + json.dumps([source, settings, output]))
