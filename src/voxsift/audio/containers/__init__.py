"""The bytes of a file besides its streams: listing them for the audit, and carrying them over whole."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from voxsift.audio.containers import asf, au, chunked, flac, loose, matroska, mp4, ogg, packed, sphere, wavpack
from voxsift.audio.containers.boxes import Box, Edit, Part, Parts, Samples, Stray, View, copied, splice


class Container(NamedTuple):
    magic: bytes
    """A pattern for the first bytes."""
    parts: Callable[[View], Parts] = lambda view: iter(())
    carry: Callable[[View, View], Iterator[Edit]] = lambda old, new: iter(())
    samples: Callable[[View], Samples | None] = lambda view: None
    boxed: bool = True
    """Whether its boxes tell where it ends."""


_CONTAINERS = [
    Container(rb"RIFF....AVI ", packed.avi_parts),
    Container(rb"RIFF|RIFX|RF64|BW64|FORM|caff|riff", chunked.parts, chunked.carry, chunked.samples),
    Container(rb"\.snd", au.parts, au.carry, au.samples, boxed=False),
    Container(rb"NIST", sphere.parts, sphere.carry, sphere.samples, boxed=False),
    Container(rb"fLaC", flac.parts, flac.carry, boxed=False),
    Container(rb"wvpk", wavpack.parts, boxed=False),
    OGG := Container(rb"OggS", ogg.parts, ogg.carry),
    MP4 := Container(rb"....(ftyp|moov|mdat|free|wide|skip)", mp4.parts, mp4.carry),
    Container(rb"\x30\x26\xb2\x75", asf.parts, asf.carry),
    Container(rb"\x1a\x45\xdf\xa3", matroska.parts, matroska.carry),
    Container(rb"FLV", packed.flv_parts),
    Container(rb"\x00\x00\x01\xba", packed.program_parts),
    Container(rb"G.{187}G|....G.{191}G", packed.transport_parts),
    Container(rb"", boxed=False),
]


class Layout:
    """An open file: its container, and any loose tags before and after that."""

    def __init__(self, file: BinaryIO) -> None:
        self.whole = View(file)
        self.before = loose.leading(self.whole)
        start = self.before[-1].end if self.before else 0
        self.body = View(file, start)
        first = self.body[:200]
        self.container = next(kind for kind in _CONTAINERS if re.match(kind.magic, first, re.DOTALL))
        self.after: list[Box] = loose.trailing(self.whole, start + 12)[::-1]
        if self.after and self.container.boxed and not self.strays():  # they only look like tags
            self.after = []
        if self.after:
            self.body = View(file, start, self.after[0].at)

    def parts(self) -> Parts:
        for box in self.before + self.after:
            # FFmpeg reads APEv2 only where it is the format's own, and ID3v1 only for want of ID3v2.
            read = box in self.before or box.name == b"ID3v1" or self.body[:4] in (b"wvpk", b"MAC ")
            yield from loose.parts(self.whole, box, read)
        for found in self.container.parts(self.body):
            yield found if isinstance(found, Part) else Stray(*(self.body.start + at for at in found))

    def strays(self) -> list[Stray]:
        return [found for found in self.container.parts(self.body) if isinstance(found, Stray)]


@contextmanager
def layout_of(path: Path) -> Iterator[Layout]:
    with path.open("rb") as file:
        yield Layout(file)


def carry_over(source: Path, target: Path) -> None:
    """Give `target` the very blocks of tags of `source`, if both have the same container."""
    with layout_of(source) as old, target.open("rb+") as file:
        carry_between(old, file)


def carry_between(old: Layout, file: BinaryIO) -> None:
    new = Layout(file)
    if old.container is not new.container:
        return
    for start, end, data in old.container.carry(old.body, new.body):
        splice(file, new.body.start + start, new.body.start + end, data)
    if old.after:
        size = len(View(file))
        splice(file, size - sum(box.end - box.at for box in new.after), size, copied(old.whole, old.after))
    if old.before:
        splice(file, 0, new.body.start, copied(old.whole, old.before))
