"""Comparing an output with its input. Whatever the input has and the output lacks is named, in any format."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from voxsift.audio.containers import chunked, layout_of
from voxsift.audio.containers.boxes import Part, Stray
from voxsift.audio.containers.matroska import STALE_TAGS
from voxsift.audio.recording import BITS, Contents, Stream

_ABOUT_THE_ENCODING = re.compile(
    rf"{STALE_TAGS.pattern}|software|major_brand|minor_version|compatible_brands|vendor_id|iTunSMPB", re.IGNORECASE
)
_CONTAINERS_OWN = "handler_name", "filename", "mimetype"
_MOST_NAMED = 8
_SYNC_SECONDS = 0.05
_LONGEST_LEAD_IN_SECONDS = 0.4
_LONGEST_PADDING = 8192  # samples that a codec may add to fill its last frames


class Audit(NamedTuple):
    """How an output differs from its input. Each line is a whole clause."""

    losses: list[str]
    """What the user did not ask for. With any of these, the output must not replace the input."""
    notes: list[str]
    """What the user should know, but that is no reason to keep the input, such as clipped peaks."""


class Signal(NamedTuple):
    """What one track of the output should be."""

    stream: int
    rate: int
    channels: int
    seconds: float
    start: float


class Request(NamedTuple):
    signals: list[Signal]
    same: bool
    """Whether the format stays. If the user chose another, they also chose its codec and its tags' names."""
    sound_only: bool
    """Whether they chose one that has no room for pictures or subtitles."""


Pairs = list[tuple[Stream, Stream | None]]


def differences(source: Path, old: Contents, target: Path, new: Contents, request: Request) -> Iterator[str]:
    pairs = list(_paired(old, new, request))
    for before, after in pairs:
        if before.kind == "data" and not before.packets:  # such as Ogg's skeleton
            continue
        if after is None and not (request.sound_only and before.kind in ("video", "subtitle", "data")):
            cause = ": its coding is unknown" if before.kind == "audio" and not before.codec else ""
            yield f"stream {before.index} ({before.kind}) is left out{cause}"
        elif after:
            yield from (f"stream {before.index} {change}" for change in _changes(before, after, request))
    yield from _sync(pairs, request)
    if lost := [at for at, title in old.chapters if not any(t == title and abs(a - at) < 0.1 for a, t in new.chapters)]:
        yield f"{len(lost)} of its {len(old.chapters)} chapters are left out or changed"
    for stream in old.streams:
        if stream.hidden > _LONGEST_LEAD_IN_SECONDS:
            yield f"{stream.hidden:.1f} s of stream {stream.index} that are stored but not played are left out"
    if old.unread:
        yield f"{old.unread if old.unread > 1 else 'some'} bytes that play in no stream are left out"
    yield from _descriptions(source, old, target, new, pairs, request)


def _descriptions(
    source: Path, old: Contents, target: Path, new: Contents, pairs: Pairs, request: Request
) -> Iterator[str]:
    """What is lost of the tags as FFmpeg reads them, and of the files' own chunks, boxes and blocks."""
    missing: dict[str, dict[str, None]] = defaultdict(dict)
    texts = {text for tags in (new.tags, *(stream.tags for stream in new.streams)) for text in tags.values()}
    texts |= {title for _, title in new.chapters}
    described = ((a.tags, b.tags) for a, b in pairs if b and (request.same or a.kind != "cover"))
    for theirs, ours in [(old.tags, new.tags), *described]:
        missing["tag"] |= dict.fromkeys(_lost_tags(theirs, ours, texts, request.same))
    with layout_of(source) as first, layout_of(target) as second:
        parts, kept = list(first.parts()), {found.identity for found in second.parts() if isinstance(found, Part)}
        alike = request.same and first.container is second.container
    if strays := [found for found in parts if isinstance(found, Stray)]:
        size = sum(end - start for start, end in strays)
        yield f"it is damaged at byte {strays[0].start}" + (f", and up to {size} bytes are left out" if size else "")
    sound, asked = next(s for s in old.streams if s.index == request.signals[0].stream), request.signals[0]
    for part in (found for found in parts if isinstance(found, Part)):
        if part.identity in kept:
            if asked.rate != sound.rate and part.kind == "chunk" and part.name in chunked.COUNTING_SAMPLES:
                yield f"the chunk {part.name!r} still counts samples at {sound.rate} Hz"
        elif part.kind == "chunk" and part.name in chunked.SPEAKERS and asked.channels != sound.channels:
            continue
        elif alike or not _is_translated(part, texts):
            missing[part.kind][part.name] = None
    yield from (_listed(kind, list(names)) for kind, names in missing.items() if names)


def _paired(old: Contents, new: Contents, request: Request) -> Iterator[tuple[Stream, Stream | None]]:
    """Each stream of the input with the first of the output that could be it."""
    free, cleaned = list(new.streams), {signal.stream for signal in request.signals}
    for before in old.streams:
        if before.kind == "audio":
            found = (after for after in free if after.kind == "audio" and before.index in cleaned)
        elif before.content:
            found = (after for after in free if after.content == before.content)
        else:
            found = (after for after in free if (after.kind, after.codec) == (before.kind, before.codec))
        if after := next(found, None):
            free.remove(after)
        yield before, after


def _changes(before: Stream, after: Stream, request: Request) -> Iterator[str]:
    if request.same and before.disposition & ~after.disposition:
        yield "loses a mark, such as that of the default or a forced track"
    if before.kind != "audio":
        if after.packets < before.packets:
            yield f"loses {before.packets - after.packets} of its {before.packets} packets"
        if abs(after.aspect / before.aspect - 1) > 0.005:
            yield "loses its display aspect ratio"
        return
    asked = next(signal for signal in request.signals if signal.stream == before.index)
    if request.same and after.codec != before.codec:
        lossy = ", which is lossy" if before.subtype and not after.subtype else ""
        yield f"changes from {before.codec}, which cannot be written, to {after.codec}{lossy}"
    if before.subtype and after.subtype:
        had, has = (BITS.get(stream.subtype, 16) for stream in (before, after))
        if has < had or (after.integer and not before.integer):
            kinds = ["integers" if stream.integer else "floats" for stream in (before, after)]
            yield f"changes from {had}-bit {kinds[0]} to {has}-bit {kinds[1]}"
    if after.rate < asked.rate:
        yield f"changes from {asked.rate} to {after.rate} Hz"
    if after.channels != asked.channels:
        yield f"changes from {asked.channels} to {after.channels} channels"
    if after.seconds > asked.seconds + _LONGEST_PADDING / after.rate:
        yield f"grows from {asked.seconds:.2f} to {after.seconds:.2f} s"


def _sync(pairs: Pairs, request: Request) -> Iterator[str]:
    starts = {signal.stream: signal.start for signal in request.signals}
    shifts = [
        after.start - start
        for before, after in pairs
        if after and after.start is not None and (start := starts.get(before.index, before.start)) is not None
    ]
    if shifts and max(shifts) - min(shifts) > _SYNC_SECONDS:
        yield f"its streams move {max(shifts) - min(shifts):.2f} s apart"


def _lost_tags(old: dict[str, str], new: dict[str, str], texts: Iterable[str], same: bool) -> Iterator[str]:
    kept = {(name.lower(), text) for name, text in new.items()}
    for name, text in old.items():
        if not text.strip() or _ABOUT_THE_ENCODING.fullmatch(name) or (name.lower(), text) in kept:
            continue
        if (name, text) != ("language", "und") and (same or not (text in texts or name in _CONTAINERS_OWN)):
            yield name


def _is_translated(part: Part, texts: set[str]) -> bool:
    return part.text is not None and (
        not part.text.strip()
        or any(part.text.decode(errors=errors) in texts for errors in ("surrogateescape", "replace"))
    )


def _listed(kind: str, names: list[str]) -> str:
    """Names come from the file, so they are quoted and kept short."""
    names = list({name.lower(): name for name in names}.values())
    shown = ", ".join(repr(name[:40]) for name in names[:_MOST_NAMED])
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return f"the {kind}{'s' * (len(names) > 1)} {shown}{more} {'are' if len(names) > 1 else 'is'} left out or changed"
