"""Reading compressed audio, and the sound of videos, through PyAV."""

import gc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import av
import av.filter
import numpy as np
from av.container import InputContainer

from voxsift.audio.demuxing import Source, kind_of
from voxsift.audio.recording import BLOCK, Findings, Recording, Track
from voxsift.audio.timing import decoded, timed
from voxsift.errors import VoxsiftError

_SUBTYPES = {"u8": "PCM_U8", "s32": "PCM_24", "s64": "PCM_32", "flt": "FLOAT", "dbl": "DOUBLE"}
_SHORTFALL_SECONDS = 0.25  # less than this under the stated length may be the encoder's lead-in and padding


def probe(path: Path) -> Recording:
    source = Source(path, Findings())
    with source.open() as container:
        streams = [stream for stream in container.streams.audio if stream.codec_context]
        if not streams:
            raise VoxsiftError(
                "its audio is in a coding that cannot be decoded" if container.streams.audio else "it has no audio"
            )
        if source.options and container.format.name not in ("wav", "au"):
            raise VoxsiftError("its header states less sound than it holds")
        tracks = [_track(source, container, stream) for stream in streams]
        in_stream = streams[0].metadata if container.format.name == "ogg" else {}
        return Recording(path, container.format.name, tracks, container.metadata | in_stream, source.findings)


def is_lossless(codec: Any) -> bool:
    """FFmpeg marks WavPack and DTS as both."""
    return codec.codec.lossless and (not codec.codec.lossy or codec.name == "wavpack" or "MA" in (codec.profile or ""))


def subtype_of(codec: Any, first: bytes = b"") -> str:
    """The PCM type that holds what `codec` decodes. PyAV does not tell 24 bits from 32, but the headers do."""
    header = (codec.extradata or b"").ljust(36, b"\0")
    wide = {
        "flac": (int.from_bytes(header[12:14]) >> 4 & 31) >= 24,
        "alac": header[17] > 24,
        "wavpack": first[24:25] and first[24] & 3 == 3,
    }.get(codec.name, codec.name[5:7] == "32")
    subtype = _SUBTYPES.get(codec.format.packed.name, "PCM_16") if is_lossless(codec) else "PCM_16"
    return "PCM_32" if wide and subtype == "PCM_24" else subtype


def name_of(codec: Any, first: bytes) -> str:
    """MPEG streams have one name for all layers of MPEG audio, which only the `first` packet tells apart."""
    name = codec.codec.canonical_name
    return "mp2" if name == "mp3" and int.from_bytes(first[:2]) & 0xFFE6 == 0xFFE4 else name


def rate_of(codec: Any) -> int:
    """Opus is always decoded at 48 kHz, but its header has the rate that was recorded."""
    recorded = int.from_bytes((codec.extradata or b"")[12:16], "little") if codec.name == "opus" else 0
    return recorded if recorded in (8000, 12000, 16000, 24000) else codec.sample_rate


def release(owner: Any) -> None:
    """Free the filter graph of a resampler or an encoder now. Its filters refer back to it, and PyAV has no close."""
    for held in gc.get_referents(owner):
        if isinstance(held, av.AudioResampler | av.filter.Graph):
            release(held)
        elif isinstance(owner, av.filter.Graph) and isinstance(held, dict | list):
            held.clear()


def _track(source: Source, container: InputContainer, stream: av.AudioStream) -> Track:
    codec = stream.codec_context
    if not (codec.format and codec.sample_rate and codec.channels):
        raise VoxsiftError("its audio is damaged or empty")
    in_sync = sum(kind_of(other) in ("audio", "video", "subtitle") for other in container.streams) > 1
    start, first = 0.0, b""
    if in_sync or codec.name == "wavpack" or container.format.name.startswith("mpeg"):
        with source.open() as again:
            for packet, frames in decoded(again.demux(stream.index), again.streams[stream.index]):
                if frames or (frames is None and packet.pts is not None):
                    time = frames[0].time if frames else max(float((packet.pts or 0) * packet.time_base), 0)
                    start, first = (time or 0.0) * in_sync, bytes(packet)
                    break
    subtype, rate = subtype_of(codec, first), rate_of(codec)
    kind = "dbl" if subtype in ("PCM_32", "DOUBLE") else "flt"
    blocks = partial(_blocks, source, stream.index, rate, codec.layout, kind, in_sync)
    name = name_of(codec, first)
    seconds = _seconds(stream) or (container.duration / av.time_base if container.duration else None)
    return Track(rate, codec.channels, seconds, subtype, blocks, stream.index, start, name, is_lossless(codec))


def _seconds(stream: Any) -> float | None:
    return float(stream.duration * stream.time_base) if stream.duration and stream.time_base else None


def _blocks(
    source: Source, index: int, rate: int, layout: av.AudioLayout, kind: str, in_sync: bool
) -> Iterator[np.ndarray]:
    with source.open() as container:
        stream: Any = container.streams[index]
        name, coded_rate = container.format.name, stream.codec_context.sample_rate
    for container in source.sections(**{"fflags": "noparse"} if name == "aac" else {}):  # or it hides what it skips
        held: list[np.ndarray] = []
        size = done = 0
        for piece in _pieces(source, timed(source, container, index, in_sync), rate, coded_rate, layout, kind):
            if size >= BLOCK:
                yield source.findings.narrowed(np.concatenate(held))
                held, size = [], 0
            held.append(piece)
            size, done = size + piece.size, done + len(piece)
        # These state their exact length, and the decoder may return the last frame's padding too.
        stated = _seconds(container.streams[index]) if name.startswith(("mov", "ogg", "flac", "wv")) else None
        padding = done - round(stated * rate) if stated else 0
        if held:
            last = source.findings.narrowed(np.concatenate(held))
            yield last[:-padding] if name[:3] in ("mov", "ogg") and 0 < padding < max(len(held[-1]), 1024) else last
        if name in ("flac", "wv") and padding < -_SHORTFALL_SECONDS * rate:
            source.findings.damage[f"it is damaged: it has {done / rate:.2f} s of the {stated:.2f} s stated"] = None


def _pieces(
    source: Source, frames: Iterator[av.AudioFrame | float], rate: int, coded: int, layout: av.AudioLayout, kind: str
) -> Iterator[np.ndarray]:
    """The samples of `frames` at one rate and layout, which joined files need not have."""
    channels, form = layout.nb_channels, None
    resampler = av.AudioResampler()

    def converted(frame: av.AudioFrame | None) -> Iterator[np.ndarray]:
        return (f.to_ndarray().reshape(-1, channels) for f in resampler.resample(frame))

    try:
        for frame in frames:
            if isinstance(frame, float):
                gap = round(frame * rate)
                yield from (np.zeros((min(rate, gap - at), channels), np.float32) for at in range(0, gap, rate))
                continue
            if form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
                yield from converted(None)
                release(resampler)
                resampler = av.AudioResampler(kind, layout, rate, threads=1)
                if frame.sample_rate != coded:
                    change = (
                        f"its sample rate changes from {coded} to {frame.sample_rate} Hz, and all is given the first"
                    )
                    source.findings.changes[change] = None
                if (count := frame.layout.nb_channels) > channels:
                    source.findings.changes[f"some of it has {count} channels, which are mixed to {channels}"] = None
            frame.pts = None
            yield from converted(frame)
        yield from converted(None)
    finally:
        release(resampler)
