"""Sun's AU, which has a free annotation between its header and its samples."""

from collections.abc import Iterator

from voxsift.audio.containers.boxes import LARGEST_BLOCK, Box, Edit, Parts, Samples, View, part


def samples(view: View) -> Samples:
    start = min(view.number(4, 4), len(view))
    return Samples(start, len(view), min(start + view.number(8, 4), len(view)))


def parts(view: View) -> Parts:
    if not view.is_blank(24, end := samples(view).start):
        yield part(view, "header field", Box(b"annotation", 24, 24, end))


def carry(old: View, new: View) -> Iterator[Edit]:
    if 24 < (end := samples(old).start) < LARGEST_BLOCK:
        yield 24, samples(new).start, old[24:end]
        yield 4, 8, end.to_bytes(4)
