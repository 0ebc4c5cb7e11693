"""Remembering what was made from what, so that a job can be run again."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from voxsift.atomic import Stamp, real, stamp
from voxsift.store.fingerprint import fingerprint

LEDGER, IN_PLACE_LEDGER = ".voxsift-done", ".voxsift-done-in-place"
COPY = "0" * 32
"""The settings of a file that was copied, and not cleaned."""
_LINE = re.compile(rb'\["(\w{32})", "(\w{32})", "(\w{32})"(?:, "([\w.+!-]+)")?\]')
_LONGEST_LINE = 256


class Entry(NamedTuple):
    """The fingerprints of an input, the settings and the output; and the release that made it, if stated."""

    source: str
    settings: str
    output: str
    release: str = ""


class Ledger:
    """A file with a line of JSON for each output. Other runs may add to it, so it is read on from where it ended.

    A line is written before its output gets its name, so a kill at any moment leaves the two consistent.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: dict[str, set[Entry]] = {}
        self._stamp: Stamp | None = None
        self._last = 0, b""

    def entries(self, output: str) -> set[Entry]:
        """Those whose output has this fingerprint."""
        if (now := stamp(self._path)) != self._stamp:
            self._entries, self._last = self._read_on() if self._path.is_file() else ({}, (0, b""))
            self._stamp = now
        return set(self._entries.get(output, ()))

    def record(self, entry: Entry, *, durably: bool = False) -> None:
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
        with os.fdopen(os.open(self._path, flags, 0o666), "a") as file:
            if not file.tell():
                self._share()
            file.write("\n" + json.dumps(entry))
            file.flush()
            if durably:
                os.fsync(file.fileno())

    def _read_on(self) -> tuple[dict[str, set[Entry]], tuple[int, bytes]]:
        entries, (start, last) = self._entries, self._last
        with self._path.open("rb") as file:
            file.seek(start)
            if not last or file.read(len(last)) != last:  # it is another file, or was edited
                entries, start, last = {}, 0, b""
            at = file.seek(start)
            for line in iter(partial(file.readline, _LONGEST_LINE), b""):
                if found := _LINE.match(line):  # else it was cut short by a kill
                    entry = Entry(*(field.decode() for field in found.groups(b"")))
                    entries.setdefault(entry.output, set()).add(entry)
                    start, last = at, found[0]
                at += len(line)
        return entries, (start, last)

    def _share(self) -> None:
        """Let whoever may write in the folder add lines too."""
        folder = self._path.parent.stat()
        with suppress(OSError):
            self._path.chmod(folder.st_mode & 0o666)
            if hasattr(os, "chown"):
                os.chown(self._path, -1 if os.geteuid() else folder.st_uid, folder.st_gid)


_ledger = lru_cache(maxsize=256)(Ledger)


def ledger_at(path: Path) -> Ledger:
    """One object for each file, so that no line is parsed twice."""
    return _ledger(real(path.parent) / path.name)


def is_output(path: Path, ledgers: Sequence[Ledger]) -> bool:
    """Whether one of `ledgers` has the content of `path` as an output."""
    with suppress(OSError):
        content = fingerprint(path) if ledgers and path.is_file() else ""
        return any(ledger.entries(content) for ledger in ledgers)
    return False


def cleanings(path: Path) -> list[Entry]:
    """How the file at `path` came to be cleaned, by the ledgers of its folder and of all those above it."""
    content, entries = fingerprint(path), set()
    for folder in real(path).parents:
        for name in (LEDGER, IN_PLACE_LEDGER):
            with suppress(PermissionError):  # someone else's
                entries |= _ledger(folder / name).entries(content)
    return list(entries)
