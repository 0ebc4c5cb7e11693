"""WAV, AIFF, CAF and Wave64, whose tags, markers and broadcast data are chunks beside the samples."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from voxsift.audio.containers import loose
from voxsift.audio.containers.boxes import (
    STEP,
    TO_THE_END,
    Box,
    Edit,
    Parts,
    Samples,
    View,
    box_after,
    box_at,
    copied,
    is_name,
    part,
    rest,
    tag,
    walk,
)
from voxsift.errors import VoxsiftError

SPEAKERS = {"chan", "CHAN", "chna"}
"""Chunks that describe the channels."""
COUNTING_SAMPLES = {"cue ", "smpl", "bext", "cart", "iXML", "r64m", "MARK", "mark", "regn"}

# These describe the samples, or only pad.
_OWN = re.compile(rb"fmt |data|fact|ds64|PEAK|levl|MD5 |JUNK|PAD |FLLR|COMM|SSND|FVER|desc|pakt|kuki|peak|free|junk")
_AFTER_SAMPLES = re.compile(rb"LIST|[iI][dD]3[ \2-\4]|cue |bext|iXML|axml|_PMX|smpl|RIFF|FORM|MARK|NAME|ANNO|COMT")
_TEXTS = b"NAME", b"AUTH", b"ANNO", b"(c) "
_EXTENSIBLE = b"\xfe\xff"
_FEWEST_LATE_BYTES = 256  # fewer than this after the stated samples are not taken for sound


class Style(NamedTuple):
    header: str
    first: int
    align: int
    samples: bytes = b"data"

    def head(self, data: bytes) -> tuple[bytes, int, int] | None:
        name, size = struct.unpack_from(self.header, data)
        length = struct.calcsize(self.header)
        if len(name) == 16:  # Wave64's names are GUIDs, which start with a word, and its sizes count the header
            name, size = b"mark" if name[:4] == b"\x56\x62\xf7\xab" else name[:4], size - length
            name, size = b"summ" if name == b"\xbc\x94\x5f\x92" else name, max(size, 0) if name == b"data" else size
        return (name, length, TO_THE_END if size == -1 else size) if is_name(name) else None


RIFF = Style("<4sI", 12, 2)
_STYLES = {
    b"RIFF": RIFF,
    b"RF64": RIFF,
    b"BW64": RIFF,
    b"RIFX": Style(">4sI", 12, 2),
    b"FORM": Style(">4sI", 12, 2, b"SSND"),
    b"caff": Style(">4sq", 8, 1),
    b"riff": Style("<16sQ", 40, 8),
}


def samples(view: View) -> Samples | None:
    for box, stated in _chunks(view):
        if box.name == _STYLES[view[:4]].samples:
            lead = 8 + view.number(box.start, 4) if box.name == b"SSND" else 4 * (view[:4] == b"caff")
            start = min(box.start + lead, box.end)
            return Samples(start, box.end, min(max(stated, start), box.end))
    return None


def check_sample_slots(view: View) -> None:
    """Refuse 24-bit samples that sit at the low end of 4-byte slots: both libraries would return noise."""
    if _STYLES.get(view[:4]) is not RIFF:
        return
    wanted = (box for box, _ in _chunks(view) if box.name in (b"fmt ", b"data"))
    heads = {box.name: view[box.start : min(box.end, box.start + (1 << 16))] for box in wanted}
    header = heads.get(b"fmt ", b"").ljust(20, b"\0")
    coding, channels, _, _, slot, bits, _, valid = struct.unpack_from("<HHIIHHHH", header)
    if slot == 4 * channels:
        data = heads.get(b"data", b"")
        low_end = any(data[::4]) and set(data[3::4]) <= {0, 0xFF}
        if (coding in (1, 0xFFFE) and bits == 24) or (coding == 0xFFFE and valid == 24 and low_end):
            raise VoxsiftError("its 24-bit samples are stored in 4-byte slots, which cannot be read reliably")


def parts(view: View) -> Parts:
    style, end, seen = _STYLES[view[:4]], 0, False
    for box, _ in _chunks(view):
        if box.name in (b"RIFF", b"FORM") or (box.cut and box.name != style.samples):
            break
        end = box.end + -(box.end - box.start) % style.align
        if box.name == b"LIST" and view[box.start : box.start + 4] == b"INFO":
            items = (item for item in walk(view, style.head, box.start + 4, box.end, 2) if item.name != b"ISFT")
            yield from (tag(item.name, view[item.start : item.end].rstrip(b"\0")) for item in items)
            yield part(view, "chunk", box, b"")
        elif box.name in _TEXTS:
            yield tag(box.name, view[box.start : box.end].rstrip(b"\0"))
        elif not _OWN.match(box.name) or (seen and box.name == style.samples):
            yield part(view, "chunk", box, b"" if box.name == b"info" else None)
        seen |= box.name == style.samples
    yield from rest(view, end)


def carry(old: View, new: View) -> Iterator[Edit]:
    """Each chunk stays on its side of the samples."""
    style, magic = _STYLES[new[:4]], new[:4]
    if _STYLES[old[:4]] != style:
        return
    theirs, ours = [box for box, _ in _chunks(old)], {box.name: box for box, _ in _chunks(new)}
    first = {box.name: box for box in reversed(theirs)}
    data, size = ours[style.samples], len(new)
    remixed = _channels(old, first) != _channels(new, ours)
    if not remixed and b"fmt " in first and b"fmt " in ours:
        at, header = ours[b"fmt "].start, old[first[b"fmt "].start : first[b"fmt "].start + 40]
        if header[:2] == new[at : at + 2] == _EXTENSIBLE and len(header) == 40:
            yield at + 20, at + 24, header[20:24]  # the speakers' positions
            yield at + 26, at + 40, header[26:]  # and the mark of Ambisonics
    extra = [box for box in theirs if not _OWN.match(box.name) and box.name not in (b"RIFF", b"FORM")]
    extra = [box for box in extra if not (remixed and box.name.decode("latin-1") in SPEAKERS)]
    middle = first.get(style.samples, data).at
    before = copied(old, (box for box in extra if box.at < middle), style.align)
    after = copied(old, (box for box in extra if box.at > middle), style.align)
    edits = [(data.at, data.at, before), (size, size, bytes(-size % style.align) + after)]
    for name in {box.name for box in extra} & ours.keys():
        box = ours[name]
        edits.append((box.at, min(box.end + -(box.end - box.start) % style.align, size), b""))
    yield from sorted(edits, reverse=True)
    size += sum(len(text) - (end - start) for start, end, text in edits)
    if magic == b"RF64":
        yield 0, 4, b"BW64" if old[:4] == b"BW64" else magic
        yield 20, 28, struct.pack("<Q", size - 8)
    elif magic == b"riff":
        yield 16, 24, struct.pack("<Q", size)
    elif magic != b"caff":
        yield 4, 8, struct.pack(f"{style.header[0]}I", min(size - 8, 0xFFFFFFFF))


def _channels(view: View, chunks: dict[bytes, Box]) -> bytes:
    fields = ((b"fmt ", 2), (b"COMM", 0), (b"desc", 26))
    return b"".join(
        view[chunks[name].start + at : chunks[name].start + at + 2] for name, at in fields if name in chunks
    )


def _chunks(view: View) -> Iterator[tuple[Box, int]]:
    """Each chunk as far as it really runs, and where its header says that it ends."""
    style, long_size, seen = _STYLES[view[:4]], None, False
    box = box_at(view, style.head, style.first, len(view))
    while box:
        stated = box.end
        if box.name == b"ds64":
            long_size = view.number(box.start + 8, 8, "little")
        elif box.name == style.samples and not seen:
            if long_size is not None:
                stated = min(box.start + long_size, len(view))
                box = box._replace(end=stated, cut=box.start + long_size > len(view))
            box, seen = box._replace(end=_true_end(view, style, box)), True
        yield box, stated
        box = box_after(view, style.head, box, len(view), style.align)


def _true_end(view: View, style: Style, data: Box) -> int:
    """A recorder that crashes, a pipe and a file past 4 GiB all leave a length that is short of the samples."""

    def reach(first: Box | None, *ends: int) -> bool:
        boxes = walk(view, style.head, first.at, len(view), style.align) if first else ()
        return any(not box.cut and 0 <= end - box.end < style.align for box in boxes for end in ends)

    end = min((box.at for box in loose.trailing(view, data.start)), default=len(view))
    if not data.cut:
        following = box_after(view, style.head, data, len(view), style.align)
        whole = 8 + view.number(4, 4, "little" if style is RIFF else "big")
        if (
            end - data.end < (_FEWEST_LATE_BYTES if data.end > data.start else 1)
            or _AFTER_SAMPLES.match(following.name if following else view[data.end : data.end + 4])
            or reach(following, end, len(view), whole)
            or (data.end > data.start and view.is_blank(data.end, end))
        ):
            return data.end
    tail = max(data.start, end - STEP)
    found = (tail + match.start() for match in _AFTER_SAMPLES.finditer(view[tail:end]))
    places = (at for at, _ in zip(found, range(100), strict=False))
    return next((at for at in places if reach(box_at(view, style.head, at, end), end)), end)
