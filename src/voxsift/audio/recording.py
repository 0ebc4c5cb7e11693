"""What is known about an input file, whichever library reads it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

BLOCK = 1 << 16
"""About how many samples are read at a time, over all channels."""
BITS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_24": 24, "PCM_32": 32, "FLOAT": 32, "DOUBLE": 64}
BITS |= {"ALAC_20": 20, "ALAC_24": 24, "ALAC_32": 32}
"""Of libsndfile's sample types. All others hold 16."""
FLOATS = "FLOAT", "DOUBLE"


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
    """When its first sample sounds, on the clock of the other streams."""
    codec: str = ""
    """FFmpeg's name for it, when PyAV reads it."""
    lossless: bool = True


@dataclass
class Findings:
    """What reading the samples showed. Each dict is an ordered set of clauses."""

    damage: dict[str, None] = field(default_factory=dict)
    changes: dict[str, None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def narrowed(self, block: np.ndarray) -> np.ndarray:
        """`block` as float32."""
        result = block.astype(np.float32, copy=False)
        if result is not block and not np.array_equal(result, block, equal_nan=True):
            self.changes["its samples have more than 24 bits of precision, and keep 24"] = None
        return result


@dataclass(frozen=True)
class Recording:
    path: Path
    container: str
    """The name that the library that reads it gives its format."""
    tracks: list[Track]
    tags: dict[str, str] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)
    endian: str = "FILE"

    @property
    def losses(self) -> list[str]:
        return [*self.findings.damage, *self.findings.changes]


@dataclass
class Stream:
    """What the audit compares of one stream."""

    index: int
    kind: str
    """audio, video, cover, subtitle, attachment or data."""
    codec: str
    """Empty if it is unknown."""
    tags: dict[str, str] = field(default_factory=dict)
    disposition: int = 0
    packets: int = 0
    content: bytes = b""
    """The digest of a cover or an attachment."""
    aspect: float = 1.0
    start: float | None = None
    rate: int = 0
    channels: int = 0
    subtype: str = ""
    """Empty if it is lossy."""
    integer: bool = False
    """Whether its samples end at full scale."""
    seconds: float = 0.0
    hidden: float = 0.0
    """Seconds that an MP4 file's edit list, or a length that is too short, keeps from playing."""
    bit_rate: int = 0
    """As measured, leaving out digital silence."""


@dataclass
class Contents:
    """What the audit compares of one file."""

    streams: list[Stream]
    tags: dict[str, str]
    chapters: list[tuple[float, str]] = field(default_factory=list)
    unread: int = 0
    """Bytes among the streams that belong to none of them."""
