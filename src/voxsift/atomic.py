"""Writing a file whole or not at all, and never over one that came meanwhile."""

import hashlib
import os
import secrets
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from voxsift.access import allowed_by, inherit, restrict
from voxsift.errors import VoxsiftError

_SUFFIX = ".voxsift-part"
_DAY = 86400


class Stamp(NamedTuple):
    """Changes whenever a file is saved or replaced."""

    identity: tuple[int, int]
    """The same for all names of one file."""
    state: tuple[int, int, int]


def stamp(path: Path) -> Stamp | None:
    """None if there is no file to be seen."""
    try:
        status = path.stat()
    except OSError:
        return None
    return Stamp((status.st_dev, status.st_ino), (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def real(path: Path) -> Path:
    """Like `resolve`, which raises for a loop of links."""
    return Path(os.path.realpath(path))


@contextmanager
def atomic_path(path: Path, sources: Sequence[Path] = (), *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a draft of `path`, no more readable than `sources`, and move it there if the block does not fail."""
    check_writable(path := real(path))
    before = stamp(path) if overwrite else None
    sweep([path])
    path.parent.mkdir(parents=True, exist_ok=True)
    with working_in(path.parent), draft_of(path, sources) as draft:
        yield draft
        commit(draft, path, before)


@contextmanager
def draft_of(path: Path, sources: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a new, empty, hidden file beside `path`, and remove it if the block fails.

    It has the owner, attributes and mode of what it will replace, but is no more readable than `sources`.
    """
    check_replaceable(path)
    draft = path.with_name(f"{_stem(path)}.{secrets.token_hex(4)}{_SUFFIX}")
    try:
        draft.touch(0o600 if path.exists() else 0o666 & allowed_by(sources), exist_ok=False)
        in_place = path.exists() and any(map(path.samefile, sources))
        if path.exists():
            try:
                inherit(draft, path)
            except OSError as error:
                if in_place:
                    cause = f"its owner or attributes could not be kept ({error.strerror})"
                    raise VoxsiftError(f"not replaced, because {cause}") from None
                draft.chmod(path.stat().st_mode & 0o666 | 0o600)
        if not in_place:
            restrict(draft, sources)
        yield draft
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise


def check_replaceable(path: Path) -> None:
    if path.is_dir():
        raise VoxsiftError(f"{path} is a folder, where a file is to be written")
    if os.path.lexists(real(path)) and not path.is_file():
        raise VoxsiftError(f"{path} exists and is not a regular file")


def check_writable(path: Path) -> None:
    """The mode counts even for root, who may write anything."""
    if path.is_file() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise VoxsiftError(f"left alone, because {path} is read-only")


def commit(draft: Path, path: Path, before: Stamp | None) -> None:
    """Give `draft` its final name, if what is there is still as `before`. That goes once the draft is on disk."""
    if before:
        with draft.open("rb+" if sys.platform == "win32" else "rb") as file:
            os.fsync(file.fileno())
    else:
        with suppress(OSError):  # a link cannot replace a file, but not every file system has links
            path.hardlink_to(draft)
            return draft.unlink(missing_ok=True)
    if stamp(path) != before:
        raise VoxsiftError(f"{path} {'changed' if before else 'appeared'} during the run, and was left as it is")
    draft.replace(path)


@contextmanager
def working_in(folder: Path, *, alone: bool = False) -> Iterator[bool]:
    """Keep other runs from sweeping `folder`, by a lock that ends with the process. Yields False if it is taken."""
    with ExitStack() as stack:
        free = True
        if sys.platform != "win32":
            import fcntl

            try:
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_NB | (fcntl.LOCK_EX if alone else fcntl.LOCK_SH))
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # forked workers hold the descriptor too
            except OSError as error:
                free = not isinstance(error, BlockingIOError)
        yield free


def sweep(paths: Iterable[Path]) -> None:
    """Remove the drafts of `paths` that a killed process left behind, where no other run is at work."""
    stems = defaultdict(set)
    for path in paths:
        stems[path.parent].add(_stem(path))
    for folder, wanted in stems.items():
        with suppress(OSError):
            drafts = [draft for draft in folder.glob(f".*{_SUFFIX}") if draft.name.rsplit(".", 2)[0] in wanted]
            if drafts:
                with working_in(folder, alone=True) as free:
                    drafts *= free
            for draft in drafts:
                if sys.platform != "win32" or time.time() - draft.stat().st_mtime > _DAY:  # it has no such lock
                    draft.unlink(missing_ok=True)


def _stem(path: Path) -> str:
    """Short whatever the name's length."""
    return "." + hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]
