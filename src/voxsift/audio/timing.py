"""Decoding a stream so that all its sound keeps its time: what is missing or damaged becomes silence."""

import itertools
import re
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import av
from av.container import InputContainer

from voxsift.audio.containers import layout_of, ogg
from voxsift.audio.demuxing import Source
from voxsift.errors import VoxsiftError

UNTIMED = "mp3", "aac", "ac3"
"""Rows of frames, whose time only counting tells."""
_CHECKSUMMED = "flac", "wavpack", "ac3", "eac3"
_OVERTRIMMED = ("ogg", "vorbis"), ("caf", "alac")
_JITTER_SECONDS, _ROUNDING_SECONDS, _LONGEST_GAP_SECONDS = 0.03, 0.002, 3600
_LARGEST_FRAME = 3000  # so much may stand before the first one: a frame that was cut, or one that holds the length
_TAG = re.compile(rb"\0*(ID3|TAG|APETAGEX)")

Decoded = Iterator[tuple[av.Packet, list[av.AudioFrame] | None]]
"""Each packet and its frames, or None if it is damaged."""


def decoded(packets: Iterator[av.Packet], stream: Any) -> Decoded:
    prepare(stream)
    for packet in packets:
        try:
            yield packet, decode(packet)
        except av.FFmpegError:
            yield packet, None


def prepare(stream: Any) -> None:
    stream.codec_context.thread_count = 1  # a thread that outlives the call would hang a forked child
    if stream.codec_context.name in _CHECKSUMMED:
        stream.codec_context.options = {"err_detect": "crccheck+explode"}


def decode(packet: Any) -> list[av.AudioFrame]:
    """FFmpeg would trim too much from the end of Vorbis in Ogg and ALAC in CAF, so that is left to the caller."""
    stream = packet.stream
    bare = packet.has_sidedata("skip_samples") and (stream.container.format.name, stream.name) in _OVERTRIMMED
    return stream.decode(av.Packet(bytes(packet)) if bare else packet)


def timed(source: Source, container: InputContainer, index: int, in_sync: bool) -> Iterator[av.AudioFrame | float]:
    """Frames, and between them the seconds that are missing. `in_sync` says that other streams run beside it."""

    def damaged() -> None:
        source.findings.damage[f"some of stream {index} is damaged or not audio, and is left out"] = None

    def counted() -> Decoded:
        good = bad = 0
        for packet, frames in decoded(source.packets(container, index), container.streams[index]):
            # FLAC's parser runs frames together where it loses its way, and PyAV then hides the decoder's error.
            if frames is None or (name == "flac" and len(frames) > 1):
                damaged()
            good, bad = good + len(frames or ()), bad + (frames is None)
            yield packet, frames
        if bad > good:
            raise VoxsiftError("most of its audio is damaged")

    name = container.format.name
    if name in UNTIMED or (name == "ogg" and source.has_strays):
        for item in (_by_pages if name == "ogg" else _by_bytes)(source, counted()):
            if isinstance(item, float):
                damaged()
            yield item
        return
    due, least = None, _JITTER_SECONDS
    for packet, frames in counted():
        if frames is None:
            least = _ROUNDING_SECONDS
            due = max(float(packet.pts * packet.time_base), 0) if due is None and packet.pts is not None else due
        for frame in frames or ():
            if frame.time is not None:
                due = frame.time if due is None else due
                if least < (gap := frame.time - due) < _LONGEST_GAP_SECONDS:
                    if name in ("flac", "wv"):  # whose frames state their exact place
                        damaged()
                    if in_sync or source.findings.damage or source.has_strays:
                        yield gap
                        due = frame.time
                least = _JITTER_SECONDS
            due = None if due is None else due + frame.samples / frame.sample_rate
            yield frame


def _by_bytes(source: Source, packets: Decoded) -> Iterator[av.AudioFrame | float]:
    """Bytes that do not decode stand for as much time as the others do, unless they are a tag."""
    end, size, seconds, lost = None, 0.0, 0.0, 0
    with source.path.open("rb") as file:
        for packet, frames in packets:
            if packet.size and packet.pos is not None:
                start = source.start + _LARGEST_FRAME if end is None else end
                if (unread := packet.pos + packet.size * (frames is None) - start) > 0:
                    file.seek(start)
                    first = file.read(min(unread, 1 << 16))
                    if end is not None or first.strip(b"\0"):
                        lost += 0 if _TAG.match(first) else unread
                        yield 0.0
                end = packet.pos + packet.size
            for frame in frames or ():
                length = frame.samples / frame.sample_rate
                if lost and size:
                    yield round(lost * seconds / size / length) * length
                lost, size, seconds = 0, size + packet.size / len(frames or ()), seconds + length
                yield frame
        if end is not None and end < source.end:
            yield 0.0


def _by_pages(source: Source, packets: Decoded) -> Iterator[av.AudioFrame | float]:
    """FFmpeg times an Ogg page by the page before, even if some are lost between. But each states when it ends."""
    with layout_of(source.path) as layout:
        ends = {layout.body.start + at: end for at, end in ogg.resumptions(layout.body)}
    due = None
    for at, group in itertools.groupby(((packet.pos, packet, frames) for packet, frames in packets), itemgetter(0)):
        page = list(group)
        lengths = [sum(frame.samples / frame.sample_rate for frame in frames or ()) for _, _, frames in page]
        codec = page[0][1].stream.codec_context
        if at in ends:
            granule, unfinished = ends[at]
            lead_in = int.from_bytes(codec.extradata[10:12], "little") if codec.name == "opus" else 0
            gap = (granule - lead_in) / codec.sample_rate - sum(lengths[: len(lengths) - unfinished]) - (due or 0.0)
            if _ROUNDING_SECONDS < gap < _LONGEST_GAP_SECONDS:
                due = (due or 0.0) + gap
                yield gap
        elif due is None and any(lengths):
            due = max(next(frames[0].time or 0.0 for _, _, frames in page if frames), 0.0)
        due = None if due is None else due + sum(lengths)
        yield from (frame for _, _, frames in page for frame in frames or ())
