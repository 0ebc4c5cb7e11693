"""Tags that programs put before or after a file of any format: ID3, APEv2 and Lyrics3."""

import re
from collections.abc import Iterator
from functools import partial

from voxsift.audio.containers.boxes import Box, Part, View, part, walk

_ID3 = re.compile(rb"(ID3|3DI)[\2-\4]..[\0-\x7f]{4}", re.DOTALL)
_READ_BY_FFMPEG = re.compile(rb"T...?|COMM?|USLT|ULT|A?PIC|CHAP|CTOC|PRIV")


def leading(view: View) -> list[Box]:
    return [box for box in walk(view, _id3, 0, len(view)) if not box.cut]


def trailing(view: View, start: int) -> list[Box]:
    """The tags at the end of `view`, but after `start`, the last one first."""
    found: list[Box] = []
    end = len(view)
    while True:
        last = view[max(end - 355, start) : end].rjust(355, b"\0")
        if last[-32:-24] == b"APETAGEX":
            name, size = b"APEv2", int.from_bytes(last[-20:-16], "little") + 32 * (last[-9] >> 7)
        elif last.endswith(b"LYRICS200") and last[-15:-9].isdigit():
            name, size = b"Lyrics3", int(last[-15:-9]) + 15
        elif last[-10:-7] == b"3DI" and _ID3.match(last[-10:]):
            name, size = b"ID3v2", _seven_bits(last[-4:]) + 20
        elif last[-128:-125] == b"TAG":
            name, size = b"ID3v1", 355 if last.startswith(b"TAG+") else 128
        else:
            return found
        if not 0 < size <= end - start:
            return found
        found.append(Box(name, end - size, end - size, end))
        end -= size


def parts(view: View, box: Box, read: bool) -> Iterator[Part]:
    """The block of tags in `box`, and an ID3v2 tag's frames. `read` says that FFmpeg reads such a block there."""
    yield part(view, "tag block", box, b"" if read else None)
    version, flags = view.number(box.at + 3, 1), view.number(box.at + 5, 1)
    if box.name == b"ID3v2" and read:
        extended = view.number(box.start, 4) + 4 * (version == 3) if flags & 0x40 else 0
        for frame in walk(view, partial(_frame, version), box.start + extended, box.end):
            if not _READ_BY_FFMPEG.fullmatch(frame.name):
                yield part(view, "tag", frame)


def _id3(data: bytes) -> tuple[bytes, int, int] | None:
    if not (data.startswith(b"ID3") and _ID3.match(data)):
        return None
    return b"ID3v2", 10, _seven_bits(data[6:10]) + 10 * bool(data[3] == 4 and data[5] & 0x10)


def _frame(version: int, data: bytes) -> tuple[bytes, int, int] | None:
    if version == 2:
        return (data[:3], 6, int.from_bytes(data[3:6])) if data[:3].isalnum() else None
    return (data[:4], 10, (_seven_bits if version == 4 else int.from_bytes)(data[4:8])) if data[:4].isalnum() else None


def _seven_bits(data: bytes) -> int:
    return sum(byte << 7 * i for i, byte in enumerate(data[::-1]))
