"""Writing compressed audio through PyAV, with the input's picture, subtitles, chapters and tags copied in."""

import base64
import heapq
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer, OutputContainer

from voxsift.audio.decoding import RAW_TAGS, is_cover, open_container
from voxsift.audio.formats import Format
from voxsift.audio.recording import Recording, Track
from voxsift.audio.uncompressed import quantised
from voxsift.audio.vorbis import encode_vorbis, vorbis_packets
from voxsift.errors import VoxsiftError

_ENCODERS = {"mp3": "libmp3lame", "opus": "libopus"}
_KEPT = {"aac", "ac3", "alac", "eac3", "flac", "mp2", "mp3", "opus", "vorbis", "wavpack", "wmav2"}
_PCM = {"PCM_24": "s24", "PCM_32": "s32", "FLOAT": "f32", "DOUBLE": "f64"}
_MUXER_OPTIONS = {
    "wav": {"rf64": "auto"},
    "aiff": {"write_id3v2": "1"},
    "adts": {"write_id3v2": "1"},
    "mov": {"movflags": "use_metadata_tags"},
}
_UNTIMED = ("adts", "ac3", "mp2")  # these cannot mark the encoder's lead-in


def write(like: Recording, signals: Sequence[Iterable[np.ndarray]], path: Path, row: Format, same: bool) -> None:
    """Write one signal for each of the first tracks of `like`. With `same`, they keep their codecs."""
    with ExitStack() as stack:
        source = None if like.tracks[0].stream is None else stack.enter_context(open_container(like.path))
        options = _MUXER_OPTIONS.get(row.muxer or "", {})
        if row.muxer == "mp4" and row.holds == "tracks":  # otherwise the length is rounded to milliseconds
            options = {"movie_timescale": str(like.tracks[0].rate), "brand": "M4A "}
        output = stack.enter_context(
            av.open(f"file:{path.absolute()}", "w", row.muxer, container_options=options, metadata_errors=RAW_TAGS)
        )
        output.metadata.update(like.tags)
        if source and row.holds != "audio" and (chapters := source.chapters()):
            output.set_chapters(chapters)
        tracks = {track.stream: (track, signal) for track, signal in zip(like.tracks, signals, strict=False)}
        feeds, copies = [], {}
        for old in source.streams if source else [None]:
            if (index := None if old is None else old.index) in tracks:
                track, signal = tracks[index]
                stream, packets = _encode(output, track, signal, old, row, same, path, stack)
                feeds.append(packets)
            elif (stream := _copy(output, old, row)) is not None:
                copies[index] = stream
            if old is not None and stream is not None:
                stream.metadata.update(
                    {
                        k: v
                        for k, v in old.metadata.items()
                        if not k.startswith(("DURATION", "BPS", "NUMBER_OF", "_STAT"))
                    }
                )
                stream.disposition = old.disposition
        if source and copies:
            feeds.append(_copied(source, copies))
        output.start_encoding()
        for packet in heapq.merge(*feeds, key=_time):
            if not (same and row.muxer in _UNTIMED and _time(packet) < 0):
                output.mux(packet)


def _encode(
    output: OutputContainer,
    track: Track,
    signal: Iterable[np.ndarray],
    old: Any,
    row: Format,
    same: bool,
    path: Path,
    stack: ExitStack,
) -> tuple[Any, Iterator[av.Packet]]:
    """Add a stream for `signal`; return it and its packets."""
    own = old.codec_context.codec.canonical_name if old else ""
    name = _ENCODERS.get(own, own) if same and (own in _KEPT or own.startswith("pcm_")) else row.codec
    name = name.format(_PCM.get(track.subtype, "s16"))
    stated = (old.codec_context.bit_rate or None) if old and _ENCODERS.get(own, own) == name else None
    start = track.start if row.holds == "video" else 0.0
    if name == "vorbis":
        staged = path.with_stem(f"{path.stem}-{track.stream}")
        stack.callback(staged.unlink, missing_ok=True)
        length = encode_vorbis(track, signal, stated, staged)
        encoded = stack.enter_context(open_container(staged))
        stream: Any = output.add_stream_from_template(encoded.streams.audio[0])
        return stream, vorbis_packets(encoded, stream, round(start * track.rate), length)

    codec = av.Codec(name, "w")
    if track.channels > 2 and name in ("libmp3lame", "mp2", "wmav2"):
        raise VoxsiftError(f"{codec.canonical_name} holds at most 2 channels, and there are {track.channels}")
    rates = codec.audio_rates or [track.rate]
    rate = min((r for r in rates if r >= track.rate), default=max(rates))
    layout = old.codec_context.layout.name if old else "channels"
    if "channels" in layout:  # a count, with no speaker positions
        layout = f"{track.channels}{'c' if track.channels <= 8 else 'C'}"
    stream = output.add_stream(name, rate, layout="5.1" if name == "libopus" and layout == "5.1(side)" else layout)
    encoder = stream.codec_context
    offered = [sample.name for sample in codec.audio_formats or []]
    bits = None if codec.lossy and not codec.lossless else 24 if track.subtype in _PCM else 16
    if name.startswith("pcm_"):
        bits = None if name[4] == "f" else {"u8": 8, "s8": 8, "s2": 24, "s3": 32, "s6": 32}.get(name[4:6], 16)
    wanted = (
        "flt" if bits is None or (track.subtype == "FLOAT" and "fltp" in offered) else "s16" if bits == 16 else "s32"
    )
    encoder.format = next((sample for sample in offered if sample.startswith(wanted)), offered[0])
    if stated or name not in ("ac3", "eac3", "mp2"):
        encoder.bit_rate = stated or min(96_000 if name == "libopus" else 128_000, 5 * rate) * track.channels

    def packets() -> Iterator[av.Packet]:
        at, fed = round(start * track.rate), None if wanted == "flt" else bits
        for block in filter(len, signal):
            frame = av.AudioFrame("s32" if fed else "flt", encoder.layout, len(block), align=1)
            frame.planes[0].update(np.ascontiguousarray(quantised(block, fed) if fed else block))  # type: ignore[arg-type]
            frame.sample_rate, frame.time_base, frame.pts = track.rate, Fraction(1, track.rate), at
            at += len(block)
            yield from stream.encode(frame)
        yield from stream.encode(None)

    return stream, packets()


def _copy(output: OutputContainer, old: Any, row: Format) -> Any:
    """Add a stream that takes the packets of `old` as they are, if the format has room for it."""
    if row.muxer == "ogg" and is_cover(old):
        return _cover_as_tag(output, old)
    if row.holds == "video" or (row.holds != "audio" and is_cover(old)):
        if old.type == "data":
            if old.name != "bin_data":  # which is the chapter titles
                warnings.warn(f"stream {old.index} is data, not sound, picture or text, and was left out", stacklevel=1)
            return None
        try:
            return output.add_stream_from_template(old, opaque=True)
        except ValueError as error:
            raise VoxsiftError(f"stream {old.index} ({old.type}) cannot be copied: {error}") from None
    if old.type == "audio":
        warnings.warn(f"this format holds one audio track, so stream {old.index} was left out", stacklevel=1)
    return None


def _cover_as_tag(output: OutputContainer, old: Any) -> None:
    """Ogg keeps a picture in a comment, as a FLAC picture block."""
    picture = bytes(next(old.container.demux(old)))
    codec = old.codec_context
    mime = b"image/png" if codec.name == "png" else b"image/jpeg"
    fields = 3, len(mime), mime, 0, codec.width, codec.height, 24, 0, len(picture), picture
    block = b"".join(field if isinstance(field, bytes) else field.to_bytes(4) for field in fields)
    output.metadata["METADATA_BLOCK_PICTURE"] = base64.b64encode(block).decode()


def _copied(source: InputContainer, streams: dict[Any, Any]) -> Iterator[av.Packet]:
    for packet in source.demux(*(source.streams[index] for index in streams)):
        if packet.size:
            packet.stream = streams[packet.stream.index]
            yield packet


def _time(packet: av.Packet) -> float:
    return (packet.dts or packet.pts or 0) * float(packet.time_base or 0)
