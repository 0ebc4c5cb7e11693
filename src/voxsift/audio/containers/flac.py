"""FLAC's metadata blocks, and the Vorbis comments that it shares with Ogg."""

import re
from collections.abc import Iterator

from voxsift.audio.containers.boxes import Box, Edit, Part, Parts, View, part, tag, walk

_OWN = b"stream information", b"padding", b"seek table"
_NAMES = [_OWN[0], _OWN[1], b"application", _OWN[2], b"comments", b"cue sheet", b"picture"]
# FFmpeg makes covers, chapters and speaker positions of these.
_NOT_TEXT = re.compile(rb"METADATA_BLOCK_PICTURE|CHAPTER\d+(NAME)?|WAVEFORMATEXTENSIBLE_CHANNEL_MASK", re.IGNORECASE)


def parts(view: View) -> Parts:
    for box in _blocks(view):
        if box.name == b"comments":
            yield from comments(view[box.start : box.end])
        elif box.name not in _OWN:
            yield part(view, "metadata block", box, b"" if box.name == b"picture" else None)


def carry(old: View, new: View) -> Iterator[Edit]:
    theirs, ours = [box for box in _blocks(old) if box.name not in _OWN and not box.cut], list(_blocks(new))
    replaced = {box.name for box in theirs}
    blocks = [new[box.at : box.end] for box in ours if box.name not in replaced]
    blocks[1:1] = [old[box.at : box.end] for box in theirs]
    marks = [0] * (len(blocks) - 1) + [0x80]  # of the last block
    yield 4, ours[-1].end, b"".join(bytes([b[0] & 0x7F | mark]) + b[1:] for b, mark in zip(blocks, marks, strict=True))


def comments(data: bytes) -> Iterator[Part]:
    """The tags in a block of comments: the writer's name, a count, and that many of NAME=text."""
    at = 4 + int.from_bytes(data[:4], "little")
    count, at = int.from_bytes(data[at : at + 4], "little"), at + 4
    while count and at + 4 <= len(data):
        size = int.from_bytes(data[at : at + 4], "little")
        name, _, text = data[at + 4 : at + 4 + size].partition(b"=")
        if name.lower() != b"encoder":
            yield tag(name, text)._replace(text=b"" if _NOT_TEXT.fullmatch(name) else text)
        count, at = count - 1, at + 4 + size


def _blocks(view: View) -> Iterator[Box]:
    for box in walk(view, _head, 4, len(view)):
        yield box
        if view.number(box.at, 1) & 0x80:
            return


def _head(data: bytes) -> tuple[bytes, int, int] | None:
    kind = data[0] & 0x7F
    name = _NAMES[kind] if kind < len(_NAMES) else b"%d" % kind
    return None if kind == 127 else (name, 4, int.from_bytes(data[1:4]))
