"""Counting what a file holds, packet by packet, through PyAV."""

import hashlib
import re
from collections import Counter
from pathlib import Path
from typing import Any

import av

from voxsift.audio.containers import MP4, layout_of, mp4
from voxsift.audio.decoding import is_lossless, name_of, rate_of, subtype_of
from voxsift.audio.demuxing import Source, kind_of
from voxsift.audio.recording import Contents, Findings, Stream
from voxsift.audio.timing import decode, prepare

_SILENT_PACKET = 12  # bytes at most


def contents_of(path: Path, *, decoding: bool = False) -> Contents:
    """With `decoding`, the audio is decoded to measure its length, and damage raises."""
    source = Source(path, Findings())
    with source.open() as container:
        streams, contents = _listed(container)
    sizes, ticks, played, total = Counter[int](), Counter[int](), Counter[int](), 0
    for container in source.sections():
        last = None
        for stream in container.streams.audio:
            if stream.codec_context:
                prepare(stream)
        for packet in source.packets(container):
            if (index := packet.stream.index) >= len(streams) or (found := streams[index]).kind == "cover":
                continue
            if packet.size:
                _count(packet, found)
                total, last = total + packet.size, packet
                played[index] += not packet.is_discard
            if found.kind == "audio" and packet.size > _SILENT_PACKET and packet.duration:
                sizes[index] += packet.size
                ticks[index] += packet.duration
            if found.kind == "audio" and decoding:
                for frame in decode(packet):
                    found.start = frame.time if found.start is None else found.start
                    found.seconds += frame.samples / frame.sample_rate
        for index in ticks:
            streams[index].bit_rate = round(
                8 * sizes[index] / (ticks[index] * (container.streams[index].time_base or 1))
            )
        for stream in container.streams.audio if container.format.name.startswith("mov") else ():
            if (found := streams[stream.index]).codec != "PCM" and played[stream.index] and stream.duration:
                share = stream.frames / played[stream.index] - 1
                found.hidden = share * float(stream.duration * (stream.time_base or 0))
        if container.format.name == "flac" and last and not decoding:
            contents.unread = _has_junk(last)
    with layout_of(path) as layout:
        if layout.container is MP4 and (spare := mp4.media_size(layout.body) - total) > 2048 + total / 100:
            contents.unread = spare
    return contents


def _listed(container: Any) -> tuple[list[Stream], Contents]:
    """What the header says: of every stream by its index, and of the file."""
    streams = [_described(stream) for stream in container.streams]
    for stream in container.streams.attachments:
        streams[stream.index].content = hashlib.sha256(stream.data).digest()
    for packet in _covers(container):
        streams[packet.stream.index].content = hashlib.sha256(packet).digest()
    marks = container.chapters()
    chapters = [(float(c["start"] * (c["time_base"] or 0)), c["metadata"].get("title", "")) for c in marks]
    return streams, Contents([stream for stream in streams if stream.kind != "chapters"], container.metadata, chapters)


def _count(packet: Any, found: Stream) -> None:
    """A stream's first packets also tell what its header does not."""
    if not found.packets and found.rate and found.codec in ("wavpack", "mp3"):
        found.subtype = found.subtype and subtype_of(packet.stream.codec_context, bytes(packet))
        found.codec = name_of(packet.stream.codec_context, bytes(packet))
    if found.kind == "video" and packet.pts is not None and found.packets < 32:
        time = float(packet.pts * packet.time_base)
        found.start = time if found.start is None else min(time, found.start)
    found.packets += 1


def _described(stream: Any) -> Stream:
    codec = stream.codec_context
    name = codec.codec.canonical_name if codec else ""
    found = Stream(stream.index, kind_of(stream), name, dict(stream.metadata), int(stream.disposition))
    if found.kind == "video" and codec:
        found.aspect = float(stream.sample_aspect_ratio or 1)
    elif found.kind == "audio" and codec and codec.format:
        found.codec = "PCM" if name.startswith("pcm_") else name
        if re.search("HE-AAC|Atmos", codec.profile or ""):  # the encoders write only the plain codec
            found.codec = codec.profile
        found.rate, found.channels = rate_of(codec), codec.channels
        found.subtype = subtype_of(codec) if is_lossless(codec) else ""
        found.integer = codec.format.name[0] in "su"
    return found


def _covers(container: Any) -> list[av.Packet]:
    """They come before all other packets."""
    count = sum(kind_of(stream) == "cover" for stream in container.streams)
    first = (packet for _, packet in zip(range(count), container.demux(), strict=False))
    return [packet for packet in first if kind_of(packet.stream) == "cover"]


def _has_junk(last: av.Packet) -> bool:
    """Whether a FLAC file's last packet holds more than its frame, so that the checksum misses its last byte."""
    data = bytes(last).rstrip(b"\0")
    try:
        return bool(last.stream.decode(av.Packet(data[:-1] + bytes([~data[-1] & 0xFF]))))
    except (av.FFmpegError, IndexError):
        return False
