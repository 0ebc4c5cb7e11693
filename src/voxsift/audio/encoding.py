"""Writing compressed audio and videos through PyAV."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import OutputContainer

from voxsift.audio.copying import add_copy, carry_id3, copied_packets, copy_description
from voxsift.audio.decoding import RAW_TAGS, open_container
from voxsift.audio.formats import Format
from voxsift.audio.recording import Recording, Track
from voxsift.audio.uncompressed import quantised
from voxsift.audio.vorbis import encode_vorbis, vorbis_packets
from voxsift.errors import VoxsiftError

_ENCODERS = {"mp3": "libmp3lame", "opus": "libopus"}
_KEPT = {"aac", "ac3", "alac", "eac3", "flac", "mp2", "mp3", "opus", "vorbis", "wavpack", "wmav2"}
_PCM = {"PCM_24": "s24", "PCM_32": "s32", "FLOAT": "f32", "DOUBLE": "f64"}
_PCM_BITS = {"u8": 8, "s8": 8, "s1": 16, "s2": 24, "s3": 32, "s6": 32, "f3": None, "f6": None}
_ID3 = {"write_id3v2": "1"}
# These containers cannot mark the encoder's lead-in. Zeros fill it up to whole packets, which are dropped.
_UNTIMED = "adts", "ac3", "mp2", "avi", "wav"
_LEAD_IN_FILL = {"ac3": 1280, "eac3": 1280, "mp2": 671, "libmp3lame": 47}


def write(like: Recording, signals: Sequence[Iterable[np.ndarray]], path: Path, row: Format, same: bool) -> None:
    """Write one signal for each of the first tracks of `like`. With `same`, they keep their codecs."""
    with ExitStack() as stack:
        source = None if like.tracks[0].stream is None else stack.enter_context(open_container(like.path))
        options = _muxer_options(like, row, same)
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
            elif (stream := add_copy(output, old, row, same, like.losses)) is not None:
                copies[index] = stream
            if old is not None and stream is not None:
                copy_description(old, stream)
        if source and copies:
            feeds.append(copied_packets(source, copies))
        output.start_encoding()
        for packet in heapq.merge(*feeds, key=_time):
            if not (same and row.muxer in _UNTIMED and _time(packet) < 0):
                output.mux(packet)
    if same and row.muxer in ("mp3", "adts"):
        carry_id3(like.path, path)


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
    kept = same and (own.startswith("pcm_") or own in (["alac"] if row.muxer == "caf" else _KEPT))
    name = (_ENCODERS.get(own, own) if kept else row.codec).format(_PCM.get(track.subtype, "s16"))
    stated = (old.codec_context.bit_rate or None) if old and _ENCODERS.get(own, own) == name else None
    stated = track.bit_rate or stated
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
    layout = old.codec_context.layout.name if old and old.channels == track.channels else "channels"
    if "channels" in layout:  # a count, with no speaker positions
        layout = f"{track.channels}{'c' if track.channels <= 8 else 'C'}"
    stream = output.add_stream(name, rate, layout="5.1" if name == "libopus" and layout == "5.1(side)" else layout)
    encoder = stream.codec_context
    offered = [sample.name for sample in codec.audio_formats or []]
    bits = None if codec.lossy and not codec.lossless else 24 if track.subtype in _PCM else 16
    if name.startswith("pcm_"):
        bits = _PCM_BITS.get(name[4:6], bits or 16)
    wanted = (
        "flt" if bits is None or (track.subtype == "FLOAT" and "fltp" in offered) else "s16" if bits == 16 else "s32"
    )
    encoder.format = next((sample for sample in offered if sample.startswith(wanted)), offered[0])
    if stated or name not in ("ac3", "eac3", "mp2"):
        encoder.bit_rate = stated or min(96_000 if name == "libopus" else 128_000, 5 * rate) * track.channels
    fill = _LEAD_IN_FILL.get(name, 0) if kept and row.muxer in _UNTIMED else 0
    if fill and name == "libmp3lame":
        encoder.options = {"reservoir": "0"}  # so that no frame depends on the dropped one

    def packets() -> Iterator[av.Packet]:
        zeros = encoder.frame_size if name == "wmav2" else fill  # WMA's decoder skips a frame too many
        at, fed = round(start * track.rate) - zeros, None if wanted == "flt" else bits
        for block in filter(len, itertools.chain([np.zeros((zeros, track.channels), np.float32)], signal)):
            frame = av.AudioFrame("s32" if fed else "flt", encoder.layout, len(block), align=1)
            frame.planes[0].update(np.ascontiguousarray(quantised(block, fed) if fed else block))  # type: ignore[arg-type]
            frame.sample_rate, frame.time_base, frame.pts = track.rate, Fraction(1, track.rate), at
            at += len(block)
            yield from stream.encode(frame)
        yield from stream.encode(None)

    return stream, packets()


def _muxer_options(like: Recording, row: Format, same: bool) -> dict[str, str]:
    if row.muxer == "mp4" and row.holds == "tracks":  # otherwise the length is rounded to milliseconds
        return {"movie_timescale": str(like.tracks[0].rate), "brand": "M4A "}
    if row.muxer == "mov" or (row.muxer == "mp4" and any(name.startswith("com.") for name in like.tags)):
        return {"movflags": "use_metadata_tags"}
    if row.muxer == "mpegts" and same:
        with like.path.open("rb") as file:  # cameras and discs put 4 bytes before each packet's sync byte
            return {"mpegts_m2ts_mode": str(int(file.read(400)[4::192] == b"GGG"))}
    return {"wav": {"rf64": "auto"}, "aiff": _ID3, "adts": _ID3}.get(row.muxer or "", {})


def _time(packet: av.Packet) -> float:
    return (packet.dts or packet.pts or 0) * float(packet.time_base or 0)
