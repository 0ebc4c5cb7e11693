"""The one exception that bad input raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class VoxsiftError(ValueError):
    """Something the caller gave cannot be used. The message is one line and names the cause."""


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Turn a failed import into advice to install the optional dependencies called `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise VoxsiftError(
            f"this needs {error.name}: install voxsift with its extra, as in pip install '.[{extra}]'"
        ) from None
