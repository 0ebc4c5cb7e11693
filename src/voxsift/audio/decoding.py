"""Reading compressed audio, and the sound of videos, through PyAV."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from voxsift.audio.chunks import runs_to_the_end
from voxsift.audio.formats import FORMATS
from voxsift.audio.recording import BLOCK, Recording, Track
from voxsift.errors import VoxsiftError

_SUBTYPES = {"u8": "PCM_U8", "s32": "PCM_24", "s64": "PCM_32", "flt": "FLOAT", "dbl": "DOUBLE"}
_GAP_SECONDS, _LONGEST_GAP_SECONDS = 0.03, 3600
RAW_TAGS = "surrogateescape"  # tags that are not UTF-8 pass through as they are


def open_container(path: Path) -> InputContainer:
    """Open a local file. Playlists and other formats that point elsewhere are not on the whitelist."""
    options = {"format_whitelist": ",".join({row.demuxer for row in FORMATS.values()}), "protocol_whitelist": "file"}
    if runs_to_the_end(path):
        options["ignore_length"] = "1"
    return av.open(f"file:{path.absolute()}", container_options=options, metadata_errors=RAW_TAGS)


def is_cover(stream: av.stream.Stream) -> bool:
    return bool(stream.disposition & av.stream.Disposition.attached_pic)


def probe(path: Path) -> Recording:
    with open_container(path) as container:
        filmed = any(not is_cover(stream) for stream in container.streams.video)
        streams = [stream for stream in container.streams.audio if stream.codec_context]
        if not streams:
            raise VoxsiftError(
                "its audio is in a coding that cannot be decoded" if container.streams.audio else "it has no audio"
            )
        losses: list[str] = []
        tracks = [_track(path, container, stream, filmed, losses) for stream in streams]
        in_stream = streams[0].metadata if container.format.name == "ogg" else {}
        return Recording(path, container.format.name, tracks, container.metadata | in_stream, losses)


def _track(path: Path, container: InputContainer, stream: av.AudioStream, filmed: bool, losses: list[str]) -> Track:
    codec = stream.codec_context
    if not (codec.format and codec.sample_rate):
        raise VoxsiftError("its audio is damaged or empty")
    rate = codec.sample_rate
    if codec.name == "opus":  # always decoded at 48 kHz; the header has the rate that was recorded
        recorded = int.from_bytes((codec.extradata or b"")[12:16], "little")
        rate = recorded if recorded in (8000, 12000, 16000, 24000) else rate
    seconds = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else None
    # MP4 and Ogg state their exact length, and the decoder may return the last frame's padding too.
    exact = seconds if seconds and container.format.name.startswith(("mov", "ogg")) else None
    subtype = _SUBTYPES.get(codec.format.packed.name, "PCM_16") if codec.codec.lossless else "PCM_16"
    start = 0.0
    if filmed:
        with open_container(path) as again:
            start = next((frame.time or 0.0 for frame in _frames(again, stream.index, [])), 0.0)
    blocks = partial(_blocks, partial(_pieces, path, stream.index, rate, codec.layout, filmed, losses), rate, exact)
    seconds = seconds or (container.duration / av.time_base if container.duration else None)
    return Track(rate, codec.channels, seconds, subtype, blocks, stream.index, start)


def _blocks(pieces: Callable[[], Iterator[np.ndarray]], rate: int, exact: float | None) -> Iterator[np.ndarray]:
    held: list[np.ndarray] = []
    size = 0
    for piece in pieces():
        if size >= BLOCK:
            yield np.concatenate(held)
            exact = exact and exact - size / piece.shape[1] / rate
            held, size = [], 0
        held.append(piece)
        size += piece.size
    if held:
        last = np.concatenate(held)
        padding = len(last) - round(exact * rate) if exact else 0
        yield last[:-padding] if 0 < padding < max(len(held[-1]), 1024) else last


def _pieces(
    path: Path, index: int, rate: int, layout: av.AudioLayout, filmed: bool, losses: list[str]
) -> Iterator[np.ndarray]:
    """Decoded frames at one rate and layout. Beside a picture, or after damage, gaps in time become silence."""
    channels, kind, due = layout.nb_channels, None, None
    resampler = av.AudioResampler("flt", layout, rate)

    def converted(frame: av.AudioFrame | None) -> Iterator[np.ndarray]:
        return (f.to_ndarray().reshape(-1, channels) for f in resampler.resample(frame))

    with open_container(path) as container:
        for frame in _frames(container, index, losses):
            if kind != (kind := (frame.format.name, frame.layout.name, frame.sample_rate)):  # joined files
                yield from converted(None)
                resampler = av.AudioResampler("flt", layout, rate)
            if frame.time is not None:
                due = frame.time if due is None else due
                if (filmed or losses) and _GAP_SECONDS < frame.time - due < _LONGEST_GAP_SECONDS:
                    gap, due = round((frame.time - due) * rate), frame.time
                    yield from (np.zeros((min(rate, gap - at), channels), np.float32) for at in range(0, gap, rate))
                due += frame.samples / frame.sample_rate
            frame.pts = None
            yield from converted(frame)
        yield from converted(None)


def _frames(container: InputContainer, index: int, losses: list[str]) -> Iterator[av.AudioFrame]:
    """Packets that do not decode are passed over, as where files were joined or cut short, unless most do not."""
    stream: Any = container.streams[index]
    vorbis = container.format.name == "ogg" and stream.codec_context.name == "vorbis"
    good = bad = 0
    for packet in container.demux(stream):
        # FFmpeg would trim too much from the end of a short Ogg Vorbis file, so that is left to `_blocks`.
        bare = vorbis and packet.has_sidedata("skip_samples")
        try:
            frames = stream.decode(av.Packet(bytes(packet)) if bare else packet)
        except av.InvalidDataError:
            losses += [] if bad else [f"some of stream {index} is damaged or not audio, and is left out"]
            bad += 1
        else:
            good += len(frames)
            yield from frames
    if bad > good:
        raise VoxsiftError("most of its audio is damaged")
