"""MP4 and QuickTime (ISO/IEC 14496-12). Tags are boxes in the file, the movie and each track."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from voxsift.audio.containers.boxes import (
    TO_THE_END,
    Box,
    Edit,
    Part,
    Parts,
    View,
    copied,
    is_name,
    part,
    rest,
    tag,
    walk,
)

_OWN = re.compile(
    rb"ftyp|moov|mdat|free|skip|wide|moof|mfra|sidx|ssix|styp|pdin|prft"  # in the file
    rb"|mvhd|trak|mvex|iods|tkhd|mdia|edts|tref|tapt|load"  # in the movie, and in a track
)
_READ_BY_FFMPEG = re.compile(rb"trkn|disk|gnre|covr|cpil|pgap|rtng|stik|hdvd|pcst|tves|tvsn|chpl|loci|\xa9too|\xa9swr")
# HDR, 3D and 360-degree pictures. FFmpeg writes these anew, so only their presence is compared.
_PICTURE_FEATURES = re.compile(rb"(?<=\0\0..)(dvcC|dvvC|lhvC|sv3d|st3d|vexu|mdcv|clli)", re.DOTALL)
_DATA = b"meta", b"tmcd", b"camm"  # kinds of track, all of which are written as the first
_MEANINGS = b"hdlr", b"gmhd", b"nmhd", b"stsd"
_GAPLESS = re.compile(rb"(?<=iTunSMPB....data.{8} 00000000 )\w{8} \w{8} \w{16}", re.DOTALL)


def media_size(view: View) -> int:
    """How many bytes the streams' packets should add up to."""
    return sum(box.end - box.start for box in _inside(view, None) if box.name == b"mdat")


def parts(view: View) -> Parts:
    end, movie = 0, None
    for box in _inside(view, None):
        if (box.cut and box.name != b"mdat") or (movie and box.name in (b"ftyp", b"moov")):
            break
        end, movie = box.end, box if box.name == b"moov" else movie
        if not _OWN.match(box.name):
            yield from _items(view, box, 0)
    yield from rest(view, end)
    if _starts_fast(view):
        yield Part("order", "fast start", b"", b"")
    for parent in [movie, *_tracks(view, movie)] if movie else []:
        for box in _extras(view, parent):
            yield from _items(view, box, 0)
        if _kind(view, parent) == b"vide" and (entry := _find(view, parent, b"mdia", b"minf", b"stbl", b"stsd")):
            features = _PICTURE_FEATURES.findall(view[entry.start : min(entry.end, entry.start + (1 << 16))])
            yield from (Part("picture description", name.decode(), b"", b"") for name in features)


def carry(old: View, new: View) -> Iterator[Edit]:
    """FFmpeg writes the movie box last, so that it can grow without moving any packet. Then it goes where it was."""
    theirs, ours = _find(old, None, b"moov"), _find(new, None, b"moov")
    if not (theirs and ours):
        return
    waiting = defaultdict(list)
    for track in _tracks(old, theirs):
        waiting[_kind(old, track)].append(track)
    waiting[b"meta"] = [track for track in _tracks(old, theirs) if _is_data(old, track)]
    pairs = {track: alike.pop(0) for track in _tracks(new, ours) if (alike := waiting[_kind(new, track)])}
    numbers = {_number(old, like): _number(new, track) for track, like in pairs.items()}

    def merged(box: Box, like: Box) -> bytes:
        extras, content = copied(old, _extras(old, like)), b""
        for child in _inside(new, box):
            if child in pairs:
                content += merged(child, pairs[child])
            elif child.name == b"mdia" and _kind(new, box) == b"meta":
                content += _described(new, child, old, _find(old, like, b"mdia") or like)
            elif child.name != b"tref" and (_OWN.match(child.name) or not extras):
                content += new[child.at : child.end]
        if b"iTunSMPB" in extras:
            extras = _GAPLESS.sub(_gapless(new, box), extras)
        links = _links(old, like)
        links = {name: [numbers[n] for n in links[name] if n in numbers] for name in links} | _links(new, box)
        references = b"".join(_boxed(name, b"".join(linked)) for name, linked in links.items() if linked)
        return _boxed(box.name, content + _boxed(b"tref", references) * bool(references) + extras)

    movie, extras, brand = merged(ours, theirs), copied(old, _extras(old, None)), _find(new, None, b"ftyp")
    if brand and _starts_fast(old) and (early := _shifted(movie)):
        yield ours.at, ours.end, extras
        yield brand.end, brand.end, early
    else:
        yield ours.at, ours.end, movie + extras


def data_tracks(view: View) -> set[int]:
    """The numbers of the tracks of timecode, motion, positions and the like, whose descriptions `carry` restores."""
    tracks = _tracks(view, movie) if (movie := _find(view, None, b"moov")) else []
    return {int.from_bytes(_number(view, track)) for track in tracks if _is_data(view, track)}


def _described(new: View, box: Box, old: View, like: Box) -> bytes:
    """The tables of samples in `box`, with what `like` says that they mean. FFmpeg does not know that."""
    tables = [
        _described(new, child, old, _find(old, like, child.name) or like)
        if child.name in (b"minf", b"stbl")
        else new[child.at : child.end]
        for child in _inside(new, box)
        if child.name not in _MEANINGS
    ]
    meanings = copied(old, (child for child in _inside(old, like) if child.name in _MEANINGS))
    tables.insert(box.name == b"mdia", meanings)  # which starts with its own header
    return _boxed(box.name, b"".join(tables))


def _shifted(movie: bytes) -> bytes | None:
    """`movie` as it must be to stand before the packets, if its offsets have room for that."""
    view, result = View(io.BytesIO(movie)), bytearray(movie)
    for track in _tracks(view, next(_inside(view, None))):
        for name, kind in (b"stco", ">u4"), (b"co64", ">u8"):
            if table := _find(view, track, b"mdia", b"minf", b"stbl", name):
                offsets = np.frombuffer(memoryview(result)[table.start + 8 : table.end], kind)
                if int(offsets.max(initial=0)) + len(movie) > np.iinfo(kind).max:
                    return None
                offsets += len(movie)
    return bytes(result)


def _starts_fast(view: View) -> bool:
    """Whether the movie box comes before the packets, so that the file plays while it is downloaded."""
    return next((box.name for box in _inside(view, None) if box.name in (b"moov", b"mdat")), b"") == b"moov"


def _is_data(view: View, track: Box) -> bool:
    """FFmpeg would not write an empty track, nor keep which of several descriptions each sample has."""
    entries, sizes = (_find(view, track, b"mdia", b"minf", b"stbl", name) for name in (b"stsd", b"stsz"))
    if _kind(view, track) not in _DATA or not (entries and sizes):
        return False
    return view.number(entries.start + 4, 4) == 1 and view.number(sizes.start + 8, 4) > 0


def _number(view: View, track: Box) -> bytes:
    header = _find(view, track, b"tkhd") or track
    at = header.start + 12 + 8 * view.number(header.start, 1)
    return view[at : at + 4]


def _links(view: View, track: Box) -> dict[bytes, list[bytes]]:
    """The numbers of the tracks that `track` refers to, for each kind of reference."""
    boxes = _inside(view, parent) if (parent := _find(view, track, b"tref")) else ()
    return {box.name: re.findall(rb"(?s)....", view[box.start : min(box.end, box.start + 1024)]) for box in boxes}


def _boxed(name: bytes, content: bytes) -> bytes:
    return (8 + len(content)).to_bytes(4) + name + content


def _gapless(view: View, movie: Box) -> bytes:
    """The encoder's lead-in, padding and length, as Apple's tag states them. The old ones would shift the sound."""
    track = next((track for track in _tracks(view, movie) if _kind(view, track) == b"soun"), movie)
    edits, media = _find(view, track, b"edts", b"elst"), _find(view, track, b"mdia", b"mdhd")
    if not (edits and media):
        return rb"\g<0>"
    wide, long = view.number(edits.start, 1), view.number(media.start, 1)
    lead_in = view.number(edits.end - 8 - 4 * wide, 4 + 4 * wide)
    total = view.number(media.start + 16 + 8 * long, 4 + 4 * long)
    return b"%08X %08X %016X" % (lead_in, -total % 1024 if lead_in else 0, max(total - lead_in, 0))


def _items(view: View, box: Box, depth: int) -> Iterator[Part]:
    """The tags in `box`, or else the box itself."""
    content = view[box.start : min(box.end, box.start + 1024)]
    if box.name in (b"udta", b"meta", b"ilst") and depth < 3:
        start = box.start + 4 * (box.name == b"meta" and content[:4] == bytes(4))  # only QuickTime's has no version
        for child in walk(view, _any_head if box.name == b"ilst" else _head, start, box.end):
            if child.name not in (b"hdlr", b"keys", b"free"):
                yield from _item(view, child) if box.name == b"ilst" else _items(view, child, depth + 1)
    elif _READ_BY_FFMPEG.match(box.name):
        yield part(view, "tag", box, b"")
    elif box.name[0] == 0xA9 or box.name == b"name":
        yield part(view, "tag", box, content[4 * (box.name != b"name") :].rstrip(b"\0"))
    else:
        yield part(view, "box", box)


def _item(view: View, item: Box) -> Iterator[Part]:
    """A part for each value of a tag."""
    name = item.name.decode("latin-1").encode()
    for box in _inside(view, item):
        if box.name == b"name":
            name = view[box.start + 4 : box.end]
        elif box.name == b"data" and name != b"iTunSMPB":
            value = tag(name, view[box.start + 8 : box.end])
            # A name that is a number is an index into QuickTime's list of keys, all of which FFmpeg reads.
            yield value._replace(text=b"") if _READ_BY_FFMPEG.match(item.name) or not item.name[0] else value


def _tracks(view: View, movie: Box) -> list[Box]:
    return [box for box in _inside(view, movie) if box.name == b"trak"]


def _kind(view: View, track: Box) -> bytes:
    handler = _find(view, track, b"mdia", b"hdlr")
    return view[handler.start + 8 : handler.start + 12] if handler else b""


def _extras(view: View, parent: Box | None) -> Iterator[Box]:
    return (box for box in _inside(view, parent) if not _OWN.match(box.name))


def _find(view: View, parent: Box | None, *names: bytes) -> Box | None:
    for name in names:
        if not (parent := next((box for box in _inside(view, parent) if box.name == name), None)):
            break
    return parent


def _inside(view: View, parent: Box | None) -> Iterator[Box]:
    return walk(view, _head, parent.start, parent.end) if parent else walk(view, _head, 0, len(view))


def _head(data: bytes) -> tuple[bytes, int, int] | None:
    return _any_head(data) if is_name(data[4:8]) else None


def _any_head(data: bytes) -> tuple[bytes, int, int]:
    size = int.from_bytes(data[:4])
    if size == 1:
        return data[4:8], 16, int.from_bytes(data[8:16]) - 16
    return data[4:8], 8, size - 8 if size else TO_THE_END
