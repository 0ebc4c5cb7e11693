"""Ogg's pages (RFC 3533). Each stream's second packet holds its comments."""

import itertools
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from voxsift.audio.containers.boxes import Edit, Part, Parts, Stray, View, rest, tag
from voxsift.audio.containers.flac import comments

_HEADER = struct.Struct("<4sBBqIIIB")
_CONTINUED, _FIRST = 1, 2
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
# How a stream's first packet starts, and what stands before the comments in its second.
_PREFIXES = {
    b"\x01vorb": b"\x03vorbis",
    b"OpusH": b"OpusTags",
    b"\x80theo": b"\x81theora",
    b"\x7fFLAC": b"\x04\0\0\0",
    b"Speex": b"",
}


class Page(NamedTuple):
    at: int
    flags: int
    granule: int
    serial: int
    number: int
    data: bytes

    @property
    def end(self) -> int:
        return self.at + len(self.data)


@dataclass
class Headers:
    """The packets before a stream's sound or picture, and the pages that they lie on."""

    pages: list[Page] = field(default_factory=list)
    packets: list[bytes] = field(default_factory=lambda: [b""])
    """The last one is unfinished."""

    @property
    def codec(self) -> bytes:
        return self.packets[0][:5]

    @property
    def complete(self) -> bool:
        counts = {b"\x01vorb": 3, b"\x80theo": 3, b"\x7fFLAC": 1 + max(int.from_bytes(self.packets[0][7:9]), 1)}
        return len(self.packets) > counts.get(self.codec, 2)

    @property
    def comments(self) -> bytes:
        return self.packets[1][len(_PREFIXES[self.codec]) :]

    def add(self, page: Page) -> None:
        self.pages.append(page)
        start = at = 27 + page.data[26]
        for size in page.data[27:at]:
            at += size
            if size < 255:
                self.packets[-1:] = self.packets[-1] + page.data[start:at], b""
                start = at
        self.packets[-1] += page.data[start:]


def pages(view: View) -> Iterator[Page]:
    """Those that are whole and have the right checksum."""
    at = 0
    while len(head := view[at : at + 282]) >= _HEADER.size:
        magic, _, flags, granule, serial, number, _, count = _HEADER.unpack_from(head)
        size = 27 + count + sum(head[27 : 27 + count])
        data = view[at : at + size] if magic == b"OggS" else b""
        if len(data) == size and _checksum(data) == data[22:26]:
            yield Page(at, flags, granule, serial, number, data)
            at += len(data)
        else:
            at += 1 + (found if (found := view[at + 1 : at + 4100].find(b"OggS")) >= 0 else 4096)


def links(view: View) -> list[int]:
    """Where each file starts that was joined on to the first."""
    return [page.at for last, page in itertools.pairwise(pages(view)) if page.flags & ~last.flags & _FIRST]


def resumptions(view: View) -> Iterator[tuple[int, tuple[int, bool]]]:
    """For each page after a lost one: where it is, the sample that it ends at, and if its last packet runs on."""
    return ((page.at, (page.granule, page.data[26 + page.data[26]] == 255)) for page, late in _numbered(view) if late)


def parts(view: View) -> Parts:
    end = 0
    for page, late in _numbered(view):
        if page.at > end or late:
            yield Stray(end, page.at)
        end = page.end
    yield from rest(view, end)
    for stream in _streams(view, len(view)):
        yield from comments(stream.comments)
        for block in _flac_blocks(stream):
            yield Part("metadata block", str(block[0] & 0x7F), tag(b"", block[1:]).digest)


def carry(old: View, new: View) -> Iterator[Edit]:
    """Pictures take the comments of pictures, and sounds those of sounds, in their order."""
    waiting = defaultdict(list)
    for stream in _streams(old, min(links(old), default=len(old))):
        waiting[stream.codec == b"\x80theo"].append(stream)
    edits, shifts = [], {}
    for stream in _streams(new, len(new)):
        if not (alike := waiting[stream.codec == b"\x80theo"]):
            continue
        theirs, (first, *others) = alike.pop(0), stream.pages
        packets = [_PREFIXES[stream.codec] + theirs.comments, *stream.packets[2:-1]]
        if stream.codec == b"\x01vorb" != theirs.codec:
            packets[0] += b"\1"
        if stream.codec == b"\x7fFLAC":
            blocks = [b"\4" + (len(theirs.comments) & 0xFFFFFF).to_bytes(3) + theirs.comments, *_flac_blocks(theirs)]
            packets = [bytes([b[0] & 0x7F | 0x80 * (b is blocks[-1])]) + b[1:] for b in blocks]
            yield first.at, first.end, _sealed(first.data[:35] + len(packets).to_bytes(2) + first.data[37:])
        made = list(_paged(packets, first.serial, first.number + 1))
        edits.append((others[0].at, others[-1].end, b"".join(made)))
        shifts[first.serial] = others[-1].at, len(made) - len(others)
    for page in pages(new) if any(shift for _, shift in shifts.values()) else ():
        after, shift = shifts.get(page.serial, (0, 0))
        if shift and page.at > after:
            renumbered = page.data[:18] + struct.pack("<I", page.number + shift) + page.data[22:]
            yield page.at, page.at + 26, _sealed(renumbered)[:26]
    yield from sorted(edits, reverse=True)


def _numbered(view: View) -> Iterator[tuple[Page, bool]]:
    """Each page, and whether the one before it in its stream is missing."""
    due: dict[int, int] = {}
    for page in pages(view):
        yield page, not page.flags & _FIRST and page.number > due.get(page.serial, page.number)
        due[page.serial] = page.number + 1


def _streams(view: View, end: int) -> Iterator[Headers]:
    started: dict[int, Headers] = {}
    for page in itertools.takewhile(lambda page: page.at < end, pages(view)):
        if page.flags & _FIRST:
            started[page.serial] = Headers()
        if page.serial in started:
            started[page.serial].add(page)
            if started[page.serial].codec not in _PREFIXES:
                del started[page.serial]
            elif started[page.serial].complete:
                yield started.pop(page.serial)


def _flac_blocks(stream: Headers) -> list[bytes]:
    """Those after the comments, but for padding and the seek table."""
    later = stream.packets[2:-1] if stream.codec == b"\x7fFLAC" else []
    return [block for block in later if block and block[0] & 0x7F not in (1, 3, 127)]


def _paged(packets: list[bytes], serial: int, number: int) -> Iterator[bytes]:
    sizes = b"".join(b"\xff" * (len(packet) // 255) + bytes([len(packet) % 255]) for packet in packets)
    data, at = b"".join(packets), 0
    for i in range(0, len(sizes), 255):
        table, flags = sizes[i : i + 255], _CONTINUED * (i > 0 and sizes[i - 1] == 255)
        header = _HEADER.pack(b"OggS", 0, flags, -(min(table) == 255), serial, number + i // 255, 0, len(table))
        yield _sealed(header + table + data[at : at + sum(table)])
        at += sum(table)


def _sealed(page: bytes) -> bytes:
    return page[:22] + _checksum(page) + page[26:]


def _checksum(page: bytes) -> bytes:
    """Ogg's CRC is zlib's, with the bits in the other order and no inversions."""
    crc = zlib.crc32((page[:22] + bytes(4) + page[26:]).translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return crc.to_bytes(4).translate(_MIRRORED)
