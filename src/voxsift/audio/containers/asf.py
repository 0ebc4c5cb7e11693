"""Windows Media. Tags and covers are objects in the header, or in the header's extension."""

import struct
from collections.abc import Iterator

from voxsift.audio.containers.boxes import TO_THE_END, Box, Edit, Parts, Stray, View, copied, part, rest, walk

# The first four bytes of each object's GUID.
_PROPERTIES, _EXTENSION, _DATA = b"\xa1\xdc\xab\x8c", b"\xb5\x03\xbf\x5f", b"\x36\x26\xb2\x75"
_TAGS = {b"\x33\x26\xb2\x75": b"description", b"\x40\xa4\xd0\xd2": b"tags", b"\x94\x1c\x23\x44": b"tag library"}
_OTHERS = {b"\x30\x1a\xfb\x1e": b"script commands", b"\xfa\xb3\x11\x22": b"branding"}
_CARRIED = _TAGS | _OTHERS
_PACKET = b"\x82\0\0"


def parts(view: View) -> Parts:
    objects = _header(view)
    for box in objects + _extended(view, objects):
        if box.name in _CARRIED:
            yield part(view, "object", box._replace(name=_CARRIED[box.name]), b"" if box.name in _TAGS else None)
    size = next((view.number(box.start + 68, 4, "little") for box in objects if box.name == _PROPERTIES), 0)
    end = 0
    for box in walk(view, _head, 0, len(view)):
        if (box.cut and box.name != _DATA) or (end and box.name == view[:4]):
            break
        end = box.end
        if box.name == _DATA and size > 16 and view[box.start + 26 : box.start + 29] == _PACKET:
            starts = range(box.start + 26, box.end - size + 1, size)
            yield from (Stray(at, at + size) for at in starts if not _is_whole(view[at : at + size]))
    yield from rest(view, end)


def carry(old: View, new: View) -> Iterator[Edit]:
    theirs, ours = _header(old), _header(new)
    objects = []
    for box in ours:
        data = new[box.at : box.end]
        if box.name == _EXTENSION:
            data += copied(old, (inner for inner in _extended(old, theirs) if inner.name in _CARRIED))
            data = (
                data[:16] + struct.pack("<Q", len(data)) + data[24:42] + struct.pack("<I", len(data) - 46) + data[46:]
            )
        objects += [] if box.name in _CARRIED else [data]
    objects += [old[box.at : box.end] for box in theirs if box.name in _CARRIED and not box.cut]
    size = 30 + sum(map(len, objects))
    total = struct.pack("<Q", len(new) + size - ours[-1].end)
    objects = [data[:40] + total + data[48:] if data.startswith(_PROPERTIES) else data for data in objects]
    yield 16, ours[-1].end, struct.pack("<QI", size, len(objects)) + new[28:30] + b"".join(objects)


def _is_whole(packet: bytes) -> bool:
    """Whether each payload names a stream and fits. FFmpeg drops the rest of a packet without a word if not."""

    def width(flags: int, shift: int) -> int:
        return (0, 1, 2, 4)[flags >> shift & 3]

    def number(at: int, size: int) -> int:
        return int.from_bytes(packet[at : at + size], "little")

    lengths, fields = packet[3:5]
    at = 11 + width(lengths, 1) + width(lengths, 3) + width(lengths, 5)
    several, at = number(at, 1) if lengths & 1 else 1, at + (lengths & 1)  # a count, and the width of their sizes
    for _ in range(several & 63):
        if not number(at, 1) & 127:
            return False
        at += 1 + width(fields, 4) + width(fields, 2)
        at += width(fields, 0) + number(at, width(fields, 0))
        at += width(several, 6) + number(at, width(several, 6))
    return packet.startswith(_PACKET) and at <= len(packet)


def _header(view: View) -> list[Box]:
    return list(walk(view, _head, 30, min(view.number(16, 8, "little"), len(view))))


def _extended(view: View, header: list[Box]) -> list[Box]:
    return [inner for box in header if box.name == _EXTENSION for inner in walk(view, _head, box.start + 22, box.end)]


def _head(data: bytes) -> tuple[bytes, int, int]:
    size = int.from_bytes(data[16:24], "little")
    return data[:4], 24, TO_THE_END if data[:4] == _DATA and size <= 50 else size - 24  # as when streamed
