"""Encoding Vorbis, which PyAV's wheels cannot do well, through soundfile."""

import bisect
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from voxsift.audio.containers import layout_of, ogg
from voxsift.audio.recording import Track
from voxsift.audio.uncompressed import explaining, fail_short, native, write_whole

_ORDERS = {3: "021", 5: "02134", 6: "021453", 7: "0215643", 8: "02167453"}  # Vorbis's channels, as WAV numbers them
_STEP = 8192  # libvorbis keeps a whole write on the stack


def encode_vorbis(track: Track, blocks: Iterable[np.ndarray], bit_rate: int | None, path: Path) -> int:
    """Write an Ogg file at the lowest quality whose nominal rate reaches `bit_rate`, or at 8 of 10.

    Returns its length in samples.
    """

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
    order = list(map(int, _ORDERS.get(track.channels, range(track.channels))))
    with explaining(path), opened(native(path), quality) as file:
        for block in blocks:
            for start in range(0, len(block), _STEP):
                write_whole(file, block[start : start + _STEP, order], path)
        length = file.frames
    with layout_of(path) as layout:  # libsndfile says nothing of a last write that fails
        if max((page.granule for page in ogg.pages(layout.body)), default=-1) < length:
            fail_short(path)
    return length


def vorbis_packets(source: Any, stream: Any, start: int, length: int) -> Iterator[Any]:
    """The packets of the opened Ogg file `source`, for `stream`, timed to hold `length` samples from `start`.

    FFmpeg's own timing is wrong on the first and last pages, so each packet is decoded to measure it.
    """
    packets: Iterator[Any] = itertools.chain((packet for packet in source.demux() if packet.size), [None])
    at, source.streams[0].codec_context.thread_count = 0, 1
    for packet, following in itertools.pairwise(packets):
        samples = sum(frame.samples for frame in packet.decode())
        if following is None:
            packet.duration = length - at
        elif at or samples:
            packet.duration = samples
        else:  # the first only primes the decoder
            at = -packet.duration
        packet.stream, packet.pts, packet.dts = stream, start + at, start + at
        at += packet.duration
        yield packet
