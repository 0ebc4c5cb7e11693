"""Knowing a file by its content."""

import hashlib
from pathlib import Path


def fingerprint(path: Path) -> str:
    """32 hexadecimal digits that change whenever the file's bytes do."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
