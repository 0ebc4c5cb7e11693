"""Matroska and WebM (RFC 9559). FFmpeg carries their tags and chapters, but only flat and unrepeated ones."""

import re
from collections.abc import Iterator

from voxsift.audio.containers.boxes import Box, Part, Parts, View, box_at, rest, tag, walk

_SEGMENT, _CLUSTER, _TAGS, _CHAPTERS = map(bytes.fromhex, ("18538067", "1f43b675", "1254c367", "1043a770"))
_TOP = "114d9b74 1549a966 1654ae6b 1c53bb6b 1941a469 1254c367 1043a770 ec bf"
_IN_CLUSTER = "e7 a3 a0 a7 ab af 5854"
_KNOWN = {_SEGMENT, _CLUSTER, *map(bytes.fromhex, f"{_TOP} {_IN_CLUSTER}".split())}
_TAG, _NAME, _VALUES, _CHAPTER, _TITLE = b"\x67\xc8", b"\x45\xa3", (b"\x44\x87", b"\x44\x85"), b"\xb6", b"\x85"
_PARENTS = b"\x73\x73", _TAG, b"\x45\xb9", _CHAPTER, b"\x80"
STALE_TAGS = re.compile(r"(ENCODER|DURATION|BPS|NUMBER_OF_(FRAMES|BYTES)|_STATISTICS_\w+)(-\w+)?", re.IGNORECASE)
"""These describe the old encoding."""


def parts(view: View) -> Parts:
    """Segments and clusters may state no size, so they are entered, and not stepped over."""
    at = first.end if (first := box_at(view, _head, 0, len(view))) else 0
    while (box := box_at(view, _head, at, len(view))) and box.name in _KNOWN and not box.cut:
        if box.name in (_TAGS, _CHAPTERS):
            yield from _items(view, box, 0)
        at = box.end
    yield from rest(view, at)


def _items(view: View, parent: Box, depth: int) -> Iterator[Part]:
    name = b""
    for box in walk(view, _head, parent.start, parent.end):
        if box.name in _PARENTS and depth < 16:
            yield from _items(view, box, depth + 1)
        elif box.name == _NAME:
            name = view[box.start : box.end].upper()
        elif box.name in _VALUES and box.end > box.start and not STALE_TAGS.fullmatch(name.decode("latin-1")):
            yield tag(name, view[box.start : box.end].rstrip(b"\0"))
        elif box.name == _TITLE:
            yield tag(title := view[box.start : box.end], title)._replace(kind="chapter title")


def _head(data: bytes) -> tuple[bytes, int, int] | None:
    """A name and a size, each of which tells its length by its first set bit."""
    named = 9 - data[0].bit_length()
    sized = 9 - data[named].bit_length()
    if named > 4 or sized > 8:
        return None
    size = int.from_bytes(data[named : named + sized]) & (1 << 7 * sized) - 1
    return data[:named], named + sized, 0 if data[:named] in (_SEGMENT, _CLUSTER) else size
