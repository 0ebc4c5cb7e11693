"""Reading a file's packets through PyAV, on one clock even where recordings were joined."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from voxsift.audio.containers import MP4, OGG, layout_of, mp4, ogg
from voxsift.audio.formats import FORMATS, Format
from voxsift.audio.recording import Findings
from voxsift.errors import VoxsiftError

RAW_TAGS = "surrogateescape"  # tags that are not UTF-8 pass through as they are
_DEMUXERS = ",".join({row.demuxer for row in FORMATS.values()})
_LONGEST_PAUSE_SECONDS = 10  # in an MPEG stream, a longer one is where another recording starts
_RETRIES = 100


def open_container(path: Path, span: tuple[int, int] | None = None, **options: str) -> InputContainer:
    """Open a local file, or a `span` of its bytes. Playlists and the like are not on the whitelist."""
    options |= {"format_whitelist": _DEMUXERS, "protocol_whitelist": "file,subfile"}
    prefix = "subfile,,start,{},end,{},,:".format(*span) if span else ""
    return av.open(f"{prefix}file:{path.absolute()}", container_options=options, metadata_errors=RAW_TAGS)


def kind_of(stream: Any) -> str:
    if stream.disposition & av.stream.Disposition.attached_pic:
        return "cover"
    # FFmpeg stops reading the track that it has made chapters of.
    return "chapters" if stream.type == "data" and stream.discard == av.stream.Discard.all else stream.type


class _Joins(NamedTuple):
    longest_pause: float
    """Within one recording."""
    offsets: list[dict[int | None, float]]
    """For each recording, the seconds that put it after the one before: by a stream's index, or under None for all."""


class Source:
    """A file that is read in sections: each link of a chained Ogg file, or else all but any tags at its end."""

    def __init__(self, path: Path, findings: Findings) -> None:
        self.path, self.findings = path, findings
        with layout_of(path) as layout:
            self.start, self.end = layout.body.start, layout.body.start + len(layout.body)
            self.chained, self.tagged = layout.container is OGG, bool(layout.after)
            found = layout.container.samples(layout.body)
        self.options = {"ignore_length": "1"} if found and found.stated < found.end else {}

    def open(self, span: tuple[int, int] | None = None, **options: str) -> InputContainer:
        return open_container(self.path, span, **self.options, **options)

    def sections(self, **options: str) -> Iterator[InputContainer]:
        for span in self._spans:
            with self.open(span, **options) as container:
                yield container

    def packets(self, container: InputContainer, *indices: int) -> Iterator[av.Packet]:
        """Those of the streams at `indices`, or of all. The last of each stream is empty, to flush its decoder."""
        if container.format.name not in ("mpegts", "mpeg") or len(self._joins.offsets) < 2:
            yield from self._demuxed(container, *indices)
            return
        longest, offsets = self._joins
        for packet, recording in _by_recording(self._demuxed(container), longest):
            if packet.dts is not None:
                shift = round(offsets[recording].get(packet.stream.index, offsets[recording][None]) / packet.time_base)
                packet.pts, packet.dts = None if packet.pts is None else packet.pts + shift, packet.dts + shift
            if not indices or packet.stream.index in indices:
                yield packet

    @cached_property
    def has_strays(self) -> bool:
        with layout_of(self.path) as layout:
            return bool(layout.strays())

    def data_tracks(self, row: Format) -> set[int]:
        """The `id` of each data stream that can be copied into that format."""
        if row.muxer not in ("mov", "mp4") or row.holds != "video":
            return set()
        with layout_of(self.path) as layout:
            return mp4.data_tracks(layout.body) if layout.container is MP4 else set()

    def _demuxed(self, container: InputContainer, *indices: int) -> Iterator[av.Packet]:
        if any(index >= len(container.streams) for index in indices):
            raise VoxsiftError("it is several files joined, and their streams differ")
        reached = 0
        for _ in range(_RETRIES):
            try:
                for packet in container.demux(*indices):
                    reached = (packet.pos or reached) + packet.size
                    yield packet
                return
            except av.FFmpegError as error:
                if isinstance(error, OSError):
                    raise
                self.findings.damage["some of it is damaged, and is left out"] = None
        if reached < 0.9 * (container.size or 0):
            raise VoxsiftError(f"it is damaged, and cannot be read past byte {reached}")

    @cached_property
    def _spans(self) -> list[tuple[int, int] | None]:
        with layout_of(self.path) as layout:
            links = [self.start + at for at in ogg.links(layout.body)] if self.chained else []
        return list(itertools.pairwise([0, *links, self.end])) if links or self.tagged else [None]

    @cached_property
    def _joins(self) -> _Joins:
        for longest in (_LONGEST_PAUSE_SECONDS, math.inf):  # a pause in one stream alone is no join
            times = self._times(longest)
            if together := all(streams.keys() == times[0].keys() for streams in times):
                break
        else:
            self.findings.damage["its clock is damaged, so its streams may be out of sync"] = None
            times = self._times(longest := _LONGEST_PAUSE_SECONDS)
        offsets, ends = [], dict[int, float]()
        for streams in times:
            own = {index: ends[index] - start for index, (start, _) in streams.items() if index in ends}
            offset: dict[int | None, float] = {None: max(own.values(), default=0.0)}
            offset.update(() if together else own.items())
            ends |= {index: end + offset.get(index, offset[None]) for index, (_, end) in streams.items()}
            offsets.append(offset)
        return _Joins(longest, offsets)

    def _times(self, longest: float) -> list[dict[int, tuple[float, float]]]:
        """For each recording, when each of its streams starts and ends."""
        times: dict[int, dict[int, tuple[float, float]]] = defaultdict(dict)
        with self.open() as container:
            for packet, recording in _by_recording(self._demuxed(container), longest):
                if packet.dts is not None and packet.stream.type in ("audio", "video"):
                    index, scale = packet.stream.index, float(packet.time_base)
                    start, _ = times[recording].get(index, (packet.dts * scale, 0))
                    times[recording][index] = start, (packet.dts + (packet.duration or 1)) * scale
        return list(times.values())


def _by_recording(packets: Iterator[av.Packet], longest: float) -> Iterator[tuple[av.Packet, int]]:
    """Each packet, and how often its stream's clock has jumped so far. Subtitles and data follow the others."""
    last: dict[int, int] = {}
    jumps: dict[int, int] = defaultdict(int)
    for packet in packets:
        index = packet.stream.index
        if packet.stream.type not in ("audio", "video"):
            yield packet, max(jumps.values(), default=0)
            continue
        if packet.dts is not None:
            step = packet.dts - last.get(index, packet.dts)
            jumps[index] += not 0 <= step * float(packet.time_base) <= longest
            last[index] = packet.dts
        yield packet, jumps[index]
