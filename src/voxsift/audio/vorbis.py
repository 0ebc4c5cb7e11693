"""Encoding Vorbis, which PyAV's wheels cannot do well, through soundfile."""

import bisect
import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soundfile

from voxsift.audio.recording import Track
from voxsift.audio.uncompressed import native

_STEP = 8192  # libvorbis keeps a whole write on the stack


def encode_vorbis(track: Track, blocks: Iterable[np.ndarray], bit_rate: int | None, path: Path) -> None:
    """Write an Ogg file at the lowest quality whose nominal rate reaches `bit_rate`, or at 8 of 10."""

    def opened(target: io.BytesIO | bytes | str, quality: int) -> soundfile.SoundFile:
        level = 1 - quality / 10
        return soundfile.SoundFile(
            target, "w", track.rate, track.channels, "VORBIS", format="OGG", compression_level=level
        )

    def nominal(quality: int) -> int:
        with opened(header := io.BytesIO(), quality) as file:
            file.write(np.zeros((1, track.channels)))
        return int.from_bytes(header.getvalue().partition(b"\x01vorbis")[2][13:17], "little")

    quality = bisect.bisect_left(range(10), 0.99 * bit_rate, key=nominal) if bit_rate else 8
    with opened(native(path), quality) as file:
        for block in blocks:
            for start in range(0, len(block), _STEP):
                file.write(block[start : start + _STEP])
