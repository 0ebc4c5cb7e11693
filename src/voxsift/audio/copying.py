"""Carrying what is not cleaned into the output: pictures, subtitles, cover art and tags."""

import base64
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from voxsift.audio.decoding import is_cover, open_container
from voxsift.audio.formats import Format
from voxsift.errors import VoxsiftError

_STALE_TAGS = "DURATION", "BPS", "NUMBER_OF", "_STATISTICS"


def add_copy(output: OutputContainer, old: Any, row: Format, same: bool, losses: list[str]) -> Any:
    """Add a stream that takes the packets of `old` as they are, if the format has room for it."""
    if is_cover(old) and row.muxer in ("ogg", "matroska"):
        _attach_cover(output, old)
        return None
    if old.type == "audio":
        cause = "this format holds one audio track" if old.codec_context else "its coding is unknown"
        losses.append(f"stream {old.index} is left out: {cause}")
        return None
    if row.holds != "video" and not (row.holds != "audio" and is_cover(old)):
        return None
    if old.type == "data":
        if old.name != "bin_data":  # which is the chapter titles
            losses.append(f"stream {old.index} is left out: it is data, not sound, picture or text")
        return None
    try:
        stream: Any = output.add_stream_from_template(old, opaque=True)
    except ValueError as error:
        raise VoxsiftError(f"stream {old.index} ({old.type}) cannot be copied: {error}") from None
    if old.type == "video":  # the template leaves these behind
        if (ratio := old.sample_aspect_ratio or 1) != (old.codec_context.sample_aspect_ratio or 1):
            stream.codec_context.sample_aspect_ratio = ratio
            if row.muxer in ("matroska", "webm"):  # they read it from a field that PyAV cannot set
                losses.append(f"stream {old.index} loses its display aspect ratio, {old.display_aspect_ratio}")
        tag = old.codec_context.codec_tag if old.container.format.name.startswith(("mov", "avi")) else ""
        if (same and row.muxer in ("mov", "avi")) or (tag == "hvc1" and row.muxer in ("mov", "mp4")):
            stream.codec_context.codec_tag = tag
    return stream


def copy_description(old: Any, stream: Any) -> None:
    stream.metadata.update({name: text for name, text in old.metadata.items() if not name.startswith(_STALE_TAGS)})
    stream.disposition = old.disposition


def copied_packets(source: InputContainer, streams: dict[Any, Any]) -> Iterator[av.Packet]:
    """The packets of the streams whose indices are the keys, addressed to the values."""
    for packet in source.demux(*(source.streams[index] for index in streams)):
        if packet.size:
            packet.stream = streams[packet.stream.index]
            yield packet


def carry_id3(source: Path, target: Path) -> None:
    """Give `target` the very ID3v2 tag of `source`. FFmpeg drops or renames ratings, lyrics and comments."""
    with source.open("rb") as old:
        tag = _id3(old)
    if not tag:
        return
    staged = target.with_stem(f"{target.stem}-id3")
    try:
        with target.open("rb") as new, staged.open("wb") as joined:
            _id3(new)
            joined.write(tag)
            shutil.copyfileobj(new, joined)
        staged.replace(target)
    finally:
        staged.unlink(missing_ok=True)


def _id3(file: Any) -> bytes:
    """Read the tag at the start of `file`, if it has one."""
    header = file.read(10)
    size = sum(byte << 7 * i for i, byte in enumerate(header[:5:-1]))
    file.seek(0)
    return file.read(10 + size + 10 * bool(header[5] & 0x10)) if header.startswith(b"ID3") else b""


def _attach_cover(output: OutputContainer, old: Any) -> None:
    """Matroska keeps a picture as an attachment, and Ogg in a comment, as a FLAC picture block."""
    with open_container(Path(old.container.name.removeprefix("file:"))) as again:
        picture, codec = bytes(next(again.demux(again.streams[old.index]))), old.codec_context
    kind = "png" if codec.name == "png" else "jpeg"
    if output.format.name == "matroska":
        output.add_attachment(old.metadata.get("filename", f"cover.{kind}"), f"image/{kind}", picture)
        return
    mime = f"image/{kind}".encode()
    fields = 3, len(mime), mime, 0, codec.width, codec.height, 24, 0, len(picture), picture
    block = b"".join(field if isinstance(field, bytes) else field.to_bytes(4) for field in fields)
    output.metadata["METADATA_BLOCK_PICTURE"] = base64.b64encode(block).decode()
