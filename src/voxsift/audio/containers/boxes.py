"""What all containers share: they are rows of boxes, each with a name and a size."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, Literal, NamedTuple

STEP = 1 << 20
LARGEST_BLOCK = 1 << 28
"""A block of tags is held in memory. A larger one is not carried over, and the audit says so."""


class View:
    """A stretch of an open file, which slices like bytes."""

    def __init__(self, file: BinaryIO, start: int = 0, end: int | None = None) -> None:
        self.file, self.start = file, start
        self.size = (file.seek(0, 2) if end is None else end) - start

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, span: slice) -> bytes:
        start, end, _ = span.indices(self.size)
        self.file.seek(self.start + start)
        return self.file.read(max(end - start, 0))

    def number(self, at: int, size: int, order: Literal["big", "little"] = "big") -> int:
        return int.from_bytes(self[at : at + size], order)

    def steps(self, start: int, end: int) -> Iterator[bytes]:
        return (self[at : min(at + STEP, end)] for at in range(start, min(end, self.size), STEP))

    def is_blank(self, start: int, end: int) -> bool:
        return not any(step.strip(b"\0") for step in self.steps(start, end))


class Box(NamedTuple):
    name: bytes
    at: int
    """Where its header starts."""
    start: int
    end: int
    """Of its content."""
    cut: bool = False
    """Whether it claims to run on past its parent."""


class Part(NamedTuple):
    """Something in a file besides its streams, which the cleaned file should have too."""

    kind: str
    """What its format calls it, such as "tag" or "chunk"."""
    name: str
    digest: bytes
    text: bytes | None = None
    """What a file of another format would have as a tag. Empty, if the tags that FFmpeg reads answer for it."""

    @property
    def identity(self) -> tuple[str, str, bytes]:
        return self.kind, self.name, self.digest


class Stray(NamedTuple):
    """Bytes that are no part of the format."""

    start: int
    end: int


class Samples(NamedTuple):
    """Where a file's uncompressed samples are."""

    start: int
    end: int
    stated: int
    """Where its header says that they end, if that is sooner."""


Head = Callable[[bytes], tuple[bytes, int, int] | None]
"""Reads a box's first 32 bytes: its name, its header's size and its content's size. None if it is no box."""
Edit = tuple[int, int, bytes]
"""The start and end of some bytes, and what replaces them. Each edit is made before the next is asked for."""
Parts = Iterator[Part | Stray]
TO_THE_END = 1 << 64


def box_at(view: View, head: Head, at: int, end: int) -> Box | None:
    found = head(view[at : at + 32].ljust(32, b"\0")) if at < end else None
    if found is None or found[2] < 0 or at + found[1] > end:
        return None
    name, header, size = found
    return Box(name, at, at + header, min(at + header + size, end), size != TO_THE_END and at + header + size > end)


def box_after(view: View, head: Head, last: Box, end: int, align: int) -> Box | None:
    """Some programs leave out the padding that `align` calls for."""
    padding = -(last.end - last.start) % align
    box = box_at(view, head, last.end + padding, end)
    if padding and (not box or box.cut) and (early := box_at(view, head, last.end, end)) and not early.cut:
        return early
    return box


def walk(view: View, head: Head, at: int, end: int, align: int = 1) -> Iterator[Box]:
    """The boxes from `at` to `end`, or to the first thing that is no box."""
    box = box_at(view, head, at, end)
    while box:
        yield box
        box = box_after(view, head, box, end, align)


def is_name(name: bytes) -> bool:
    return all(32 <= byte < 127 or byte == 0xA9 for byte in name)


def part(view: View, kind: str, box: Box, text: bytes | None = None) -> Part:
    digest = hashlib.sha256()
    for step in view.steps(box.start, box.end):
        digest.update(step)
    return Part(kind, box.name.decode("latin-1"), digest.digest(), text)


def tag(name: bytes, text: bytes) -> Part:
    return Part("tag", name.decode(errors="replace"), hashlib.sha256(text).digest(), text)


def rest(view: View, at: int) -> Iterator[Stray]:
    """What follows the last box, unless it only pads."""
    if not view.is_blank(at, len(view)):
        yield Stray(at, len(view))


def copied(view: View, boxes: Iterable[Box], align: int = 1) -> bytes:
    """The whole ones among `boxes`, with their headers."""
    whole = (box for box in boxes if not box.cut and box.end - box.at <= LARGEST_BLOCK)
    return b"".join(view[box.at : box.end] + bytes(-(box.end - box.start) % align) for box in whole)


def splice(file: BinaryIO, start: int, end: int, new: bytes) -> None:
    """Replace bytes of `file` where it lies, moving all that follows them."""
    view, shift = View(file), start + len(new) - end
    steps = range(end, len(view) if shift else end, STEP)
    for at in reversed(steps) if shift > 0 else steps:
        step = view[at : at + STEP]
        file.seek(at + shift)
        file.write(step)
    file.seek(start)
    file.write(new)
    if shift < 0:
        file.truncate(len(view) + shift)
