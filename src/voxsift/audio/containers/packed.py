"""AVI, FLV and MPEG's streams. FFmpeg skips what it cannot read in them without a word, so they are walked."""

import re
from collections.abc import Iterator

import numpy as np

from voxsift.audio.containers.boxes import STEP, Part, Parts, Stray, View, part, rest, tag, walk
from voxsift.audio.containers.chunked import RIFF

_AVI_EXTRAS = b"IDIT", b"_PMX", b"strd", b"ncdt"
_SERVICE = re.compile(rb"G\x40\x11[\x10-\x1f]\0\x42.{15}\x48..(.{164})", re.DOTALL)


def avi_parts(view: View) -> Parts:
    def head(data: bytes) -> tuple[bytes, int, int] | None:
        return (data[8:12], 12, 0) if data[:4] in (b"RIFF", b"LIST") else RIFF.head(data)  # lists are entered

    end = 0
    for box in walk(view, head, 0, len(view), 2):
        if box.cut or (end and box.name == b"AVI "):
            break
        end = box.end + (box.end - box.start) % 2
        if box.name in _AVI_EXTRAS:
            yield part(view, "chunk", box)
    yield from rest(view, end)


def flv_parts(view: View) -> Parts:
    def head(data: bytes) -> tuple[bytes, int, int] | None:
        return (b"", 11, int.from_bytes(data[1:4]) + 4) if data[0] in (8, 9, 18) else None

    return rest(view, max((box.end for box in walk(view, head, view.number(5, 4) + 4, len(view))), default=0))


def program_parts(view: View) -> Parts:
    def head(data: bytes) -> tuple[bytes, int, int] | None:
        if not data[:20].strip(b"\0") and data[20:23] == b"\0\0\1":  # a Video CD pads its sectors so
            return b"", 20, 0
        if data[:3] != b"\0\0\1" or data[3] < 0xB9:
            return None
        if data[3] == 0xBA:
            return b"", 14 + (data[13] & 7) if data[4] >> 6 == 1 else 12, 0
        return (b"", 4, 0) if data[3] == 0xB9 else (b"", 6, int.from_bytes(data[4:6]))

    return rest(view, max((box.end for box in walk(view, head, 0, len(view))), default=0))


def transport_parts(view: View) -> Parts:
    """Each stream is a part too, because FFmpeg may not list those that start late."""
    size = 192 if is_m2ts(view) else 188
    streams: set[int] = set()
    for at in range(0, len(view), 8192 * size):
        data = view[at : at + 8192 * size]
        packets = np.frombuffer(data, np.uint8, len(data) // size * size).reshape(-1, size)[:, -188:]
        if len(odd := np.flatnonzero(packets[:, 0] != 0x47)):
            yield Stray(at + size * int(odd[0]), at + size * int(odd[-1] + 1))
        first = packets[(packets[:, 0] == 0x47) & (packets[:, 1] & 0x40 > 0)].astype(int)
        start = np.minimum(4 + (first[:, 3] >> 5 & 1) * (1 + first[:, 4]), 185)
        timed = (np.take_along_axis(first, start[:, None] + np.arange(3), axis=1) == (0, 0, 1)).all(axis=1)
        streams.update((first[timed, 1] & 0x1F) << 8 | first[timed, 2])
    yield from (Part("stream", str(count), b"", b"") for count in range(len(streams)))
    yield from (tag(name.encode(), text) for name, text in service(view) if text not in (b"FFmpeg", b"Service01"))
    yield from rest(view, len(view) // size * size)


def service(view: View) -> Iterator[tuple[str, bytes]]:
    """The provider and the name of a transport stream's first programme (ETSI EN 300 468), which PyAV hides."""
    if found := _SERVICE.search(view[:STEP]):
        provider, name = found[1][1 : 1 + found[1][0]], found[1][1 + found[1][0] :]
        texts = ("service_provider", provider), ("service_name", name[1 : 1 + int.from_bytes(name[:1])])
        yield from ((key, text.removeprefix(b"\x15")) for key, text in texts if text)  # which marks UTF-8


def is_m2ts(view: View) -> bool:
    """Cameras and discs put 4 bytes before each packet's sync byte."""
    return view[:400][4::192] == b"GGG"
