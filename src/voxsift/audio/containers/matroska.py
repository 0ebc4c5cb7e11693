"""Matroska and WebM (RFC 9559). Chapters and the file's tags are carried whole, and FFmpeg translates a track's."""

import re
from collections.abc import Iterator
from functools import partial

from voxsift.audio.containers.boxes import Box, Edit, Part, Parts, View, box_at, copied, part, rest, tag, walk

_SEGMENT, _CLUSTER, _TAGS, _CHAPTERS = map(bytes.fromhex, ("18538067", "1f43b675", "1254c367", "1043a770"))
_INDEX, _INFO, _TRACKS = map(bytes.fromhex, ("114d9b74", "1549a966", "1654ae6b"))
_TOP = "114d9b74 1549a966 1654ae6b 1c53bb6b 1941a469 1254c367 1043a770 ec"
_PACKETS = {_CLUSTER, *map(bytes.fromhex, ("e7", "a3", "a0", "a7", "ab", "af", "5854", "bf"))}
_KNOWN = {_SEGMENT, *_PACKETS, *map(bytes.fromhex, _TOP.split())}
_TAG, _NAME, _VALUES, _CHAPTER, _TITLE = b"\x67\xc8", b"\x45\xa3", (b"\x44\x87", b"\x44\x85"), b"\xb6", b"\x85"
_TRACK, _LANGUAGE, _ENABLED, _FILE_TITLE = b"\xae", b"\x22\xb5\x9d", b"\xb9", b"\x7b\xa9"
_GROUP, _TARGETS, _STREAM_TARGETS, _VOID = b"\x73\x73", b"\x63\xc0", (b"\x63\xc5", b"\x63\xc6"), b"\xec"
_PARENTS = _GROUP, _TAG, b"\x45\xb9", _CHAPTER, b"\x80", _TRACK
STALE_TAGS = re.compile(r"(ENCODER|DURATION|BPS|NUMBER_OF_(FRAMES|BYTES)|_STATISTICS_\w+)(-\w+)?", re.IGNORECASE)
"""These describe the old encoding."""


def parts(view: View) -> Parts:
    end = 0
    for box in _elements(view, _SEGMENT, _CLUSTER):
        if box.name in (_TAGS, _CHAPTERS, _TRACKS, _INFO):
            yield from _items(view, box, 0)
        end = box.end
    yield from rest(view, end)


def carry(old: View, new: View) -> Iterator[Edit]:
    """FFmpeg's tags and chapters are blanked, and the index leads to new ones at the end, so that no packet moves."""
    theirs = [box for box in _elements(old, _SEGMENT) if box.name in (_TAGS, _CHAPTERS)]
    groups = [group for group in _groups(old, theirs) if not _is_a_streams(old, group) and any(_items(old, group, 0))]
    chapters = copied(old, [box for box in theirs if box.name == _CHAPTERS][:1])
    ours = [box for box in _elements(new, _SEGMENT) if box.name not in _PACKETS] if groups or chapters else []
    if [box.name for box in ours[1:4]] != [_SEGMENT, _INDEX, _VOID]:
        return
    segment, index, spare = ours[1:4]
    tags = copied(old, groups) + copied(new, (group for group in _groups(new, ours) if _is_a_streams(new, group)))
    tags = _element(_TAGS, tags) * bool(tags)
    places = {box.name: box.at for box in ours[4:] if box.name not in (_TAGS, _CHAPTERS, _VOID)}
    places |= {
        name: at for name, at, data in ((_TAGS, len(new), tags), (_CHAPTERS, len(new) + len(tags), chapters)) if data
    }
    entries = (
        b"\x4d\xbb\x92\x53\xab\x84%b\x53\xac\x88%b" % (name, (at - segment.start).to_bytes(8))
        for name, at in places.items()
    )
    listed = _element(_INDEX, b"".join(entries))
    if (room := spare.end - index.at - len(listed)) < 9:
        return
    yield index.at, spare.end, listed + _element(_VOID, bytes(room - 9))
    for box in ours:
        if box.name in (_TAGS, _CHAPTERS):
            yield box.at, box.end, _element(_VOID, bytes(box.end - box.at - 9))
    yield segment.start - 8, segment.start, (1 << 56 | len(new) + len(tags + chapters) - segment.start).to_bytes(8)
    yield len(new), len(new), tags + chapters


def _elements(view: View, *entered: bytes) -> Iterator[Box]:
    """Those that are `entered` are not stepped over, and nor is a cluster that states no size."""
    head = partial(_head, entered=entered)
    box = box_at(view, head, 0, len(view))
    while box and (not box.at or (box.name in _KNOWN and not box.cut)):
        yield box
        box = box_at(view, head, box.end, len(view))


def _groups(view: View, elements: list[Box]) -> Iterator[Box]:
    """Each holds tags, and says what they describe."""
    return (group for box in elements if box.name == _TAGS for group in _inside(view, box) if group.name == _GROUP)


def _is_a_streams(view: View, group: Box) -> bool:
    targets = (target for box in _inside(view, group) if box.name == _TARGETS for target in _inside(view, box))
    return any(box.name in _STREAM_TARGETS and not view.is_blank(box.start, box.end) for box in targets)


def _inside(view: View, parent: Box) -> Iterator[Box]:
    return walk(view, _head, parent.start, parent.end)


def _element(name: bytes, content: bytes) -> bytes:
    return name + (1 << 56 | len(content)).to_bytes(8) + content


def _items(view: View, parent: Box, depth: int) -> Iterator[Part]:
    name = b""
    for box in _inside(view, parent):
        if box.name in _PARENTS and depth < 16:
            yield from _items(view, box, depth + 1)
        elif box.name == _NAME:
            name = view[box.start : box.end].upper()
        elif box.name in _VALUES and box.end > box.start and not STALE_TAGS.fullmatch(name.decode("latin-1")):
            yield tag(name, view[box.start : box.end].rstrip(b"\0"))
        elif box.name == _TITLE:
            yield tag(title := view[box.start : box.end], title)._replace(kind="chapter title")
        elif box.name == _FILE_TITLE:
            yield tag(b"title", view[box.start : box.end].rstrip(b"\0"))
        elif box.name == _LANGUAGE and b"-" in (language := view[box.start : box.end]):  # FFmpeg drops the region
            yield part(view, "language", box._replace(name=language), b"")
        elif box.name == _ENABLED and view.is_blank(box.start, box.end):
            yield part(view, "track mark", box._replace(name=b"disabled"), b"")


def _head(data: bytes, entered: tuple[bytes, ...] = ()) -> tuple[bytes, int, int] | None:
    """A name and a size, each of which tells its length by its first set bit."""
    named = 9 - data[0].bit_length()
    sized = 9 - data[named].bit_length()
    if named > 4 or sized > 8:
        return None
    size = int.from_bytes(data[named : named + sized]) & (1 << 7 * sized) - 1
    return data[:named], named + sized, 0 if data[:named] in entered or size == (1 << 7 * sized) - 1 else size
