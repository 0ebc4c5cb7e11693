"""What is known about an input file, whichever library reads it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

BLOCK = 1 << 16
"""About how many samples are read at a time, over all channels."""


@dataclass(frozen=True)
class Track:
    rate: int
    channels: int
    seconds: float | None
    """As the header states it, if it does."""
    subtype: str
    """libsndfile's name for the sample type; for a compressed track, the PCM type that would hold it."""
    blocks: Callable[[], Iterator[np.ndarray]]
    """Reads it from the start, as float32 (samples, channels) with full scale at 1."""
    stream: int | None = None
    """Its index among the container's streams, when PyAV reads it."""
    start: float = 0.0
    """When its first sample sounds, on the picture's clock."""
    bit_rate: int | None = None
    """The bits per second to write it at, if the user chose."""


@dataclass(frozen=True)
class Recording:
    path: Path
    container: str
    """The name that the library that reads it gives its format."""
    tracks: list[Track]
    tags: dict[str, str] = field(default_factory=dict)
    losses: list[str] = field(default_factory=list)
    """Reading and writing add a line here for each part of the file that the output lacks."""


class Audit(NamedTuple):
    """How an output differs from its input. Each line is a whole clause."""

    losses: list[str]
    """What the user did not ask for. With any of these, the output must not replace the input."""
    notes: list[str]
    """What the user should know, but that is no reason to keep the input, such as clipped peaks."""
