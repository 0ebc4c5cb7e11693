"""Writing a file whole or not at all."""

import hashlib
import os
import secrets
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from voxsift.errors import VoxsiftError

_SUFFIX = ".voxsift-part"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and move it there if the block ends without an exception."""
    path = path.resolve()
    sweep([path])
    with draft_of(path) as draft:
        yield draft
        commit(draft, path)


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Yield a new, hidden path beside `path`, and remove it if the block fails."""
    if path.exists() and not path.is_file():
        raise VoxsiftError(f"{path} exists and is not a regular file")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{_stem(path)}.{secrets.token_hex(4)}{_SUFFIX}")
    try:
        yield draft
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def commit(draft: Path, path: Path) -> None:
    """Give `draft` its final name. A file that it replaces goes only once the draft is safely on disk."""
    if path.exists():
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        shutil.copymode(path, draft)
    draft.replace(path)


def sweep(paths: Iterable[Path]) -> None:
    """Remove the drafts of `paths` that a killed process left behind."""
    stems = defaultdict(set)
    for path in paths:
        stems[path.parent].add(_stem(path))
    for folder, wanted in stems.items():
        for draft in folder.glob(f".*{_SUFFIX}"):
            if draft.name.rsplit(".", 2)[0] in wanted:
                draft.unlink(missing_ok=True)


def _stem(path: Path) -> str:
    """Short whatever the name's length."""
    return "." + hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]
