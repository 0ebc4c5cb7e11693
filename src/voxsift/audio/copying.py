"""Carrying the streams that are not cleaned into the output. What has no room there, the audit names."""

import base64
import io
from collections.abc import Iterator
from typing import Any

import av
from av.container import OutputContainer

from voxsift.audio.containers.matroska import STALE_TAGS
from voxsift.audio.demuxing import Source, kind_of
from voxsift.audio.formats import Format
from voxsift.errors import VoxsiftError


def add_copy(output: OutputContainer, source: Source, old: Any, row: Format, same: bool) -> Any:
    """Add a stream that takes the packets of `old` as they are, if the format has room for it."""
    kind = kind_of(old)
    if kind == "cover" and old.codec_context:
        carried = old.container.format.name == row.demuxer and row.muxer != "matroska"  # among the tags
        if not carried and row.muxer in ("ogg", "matroska"):
            _attach_cover(output, source, old)
        if carried or row.muxer not in ("mp3", "flac", "mp4") or old.codec_context.name not in ("mjpeg", "png", "bmp"):
            return None
    elif kind == "attachment":
        return output.add_stream_from_template(old) if row.muxer == "matroska" else None
    elif kind == "data" and old.id in source.data_tracks(row):
        return _add_data(output, old)
    elif kind not in ("video", "subtitle") or row.holds != "video":
        return None
    try:
        stream: Any = output.add_stream_from_template(old, opaque=True)
    except ValueError as error:
        if kind != "video":
            return None
        raise VoxsiftError(f"stream {old.index} ({old.type}) cannot be copied: {error}") from None
    if old.type == "video":  # the template leaves these behind
        if (ratio := old.sample_aspect_ratio or 1) != (old.codec_context.sample_aspect_ratio or 1):
            stream.codec_context.sample_aspect_ratio = ratio
        tag = old.codec_context.codec_tag if old.container.format.name.startswith(("mov", "avi")) else ""
        if (same and row.muxer in ("mov", "avi")) or (tag == "hvc1" and row.muxer in ("mov", "mp4")):
            stream.codec_context.codec_tag = tag
    return stream


def copy_description(old: Any, stream: Any) -> None:
    stream.metadata.update({name: text for name, text in old.metadata.items() if not STALE_TAGS.fullmatch(name)})
    stream.disposition = old.disposition


def copied_packets(source: Source, container: Any, streams: dict[Any, Any]) -> Iterator[av.Packet]:
    """The packets of the streams whose indices are the keys, addressed to the values."""
    for packet in source.packets(container, *streams):
        if packet.size:
            packet.stream = streams[packet.stream.index]
            yield packet


def _add_data(output: OutputContainer, old: Any) -> Any:
    """FFmpeg writes only GoPro's kind of data track, and to QuickTime only from a template.

    The track gets its own description back when the tags are carried over.
    """
    with av.open(file := io.BytesIO(), "w", "mp4") as small:
        packet = av.Packet(b"\0")
        packet.stream, packet.pts, packet.dts = small.add_data_stream("bin_data"), 0, 0
        small.mux(packet)
    file.seek(0)
    with av.open(file, "r", "mp4") as small:
        stream = output.add_stream_from_template(small.streams[0])
    stream.time_base = old.time_base
    stream.metadata.clear()
    return stream


def _attach_cover(output: OutputContainer, source: Source, old: Any) -> None:
    """Matroska keeps a picture as an attachment, and Ogg in a comment, as a FLAC picture block."""
    with source.open() as again:
        picture, codec = bytes(next(again.demux(old.index))), old.codec_context
    kind = "jpeg" if codec.name == "mjpeg" else codec.name
    if output.format.name == "matroska":
        stream = output.add_attachment(old.metadata.get("filename", f"cover.{kind}"), f"image/{kind}", picture)
        stream.metadata.update({"filename": f"cover.{kind}", "mimetype": f"image/{kind}"} | old.metadata)
        return
    mime = f"image/{kind}".encode()
    fields = 3, len(mime), mime, 0, codec.width, codec.height, 24, 0, len(picture), picture
    block = b"".join(field if isinstance(field, bytes) else field.to_bytes(4) for field in fields)
    output.metadata.setdefault("METADATA_BLOCK_PICTURE", base64.b64encode(block).decode())
