"""Writing compressed audio and videos through PyAV."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer

from voxsift.audio.codecs import Coding, choose
from voxsift.audio.containers import layout_of
from voxsift.audio.containers.packed import is_m2ts, service
from voxsift.audio.copying import add_copy, copied_packets, copy_description
from voxsift.audio.decoding import release
from voxsift.audio.demuxing import RAW_TAGS, Source, open_container
from voxsift.audio.formats import Target
from voxsift.audio.recording import Contents, Recording, Track
from voxsift.audio.uncompressed import quantised
from voxsift.audio.vorbis import encode_vorbis, vorbis_packets
from voxsift.errors import VoxsiftError

_ID3 = {"write_id3v2": "1"}
# These containers cannot mark the encoder's lead-in. Zeros fill it up to whole packets, which are dropped.
_UNTIMED = "adts", "ac3", "mp2", "avi", "wav"
_LEAD_IN_FILL = {"ac3": 1280, "eac3": 1280, "mp2": 671, "libmp3lame": 47}


def write(like: Recording, contents: Contents, signals: Sequence[Iterable[np.ndarray]], target: Target) -> None:
    """Write one signal for each of the first tracks of `like`, whose file holds `contents`."""
    row, same = target.row, target.same
    with ExitStack() as stack:
        source = Source(like.path, like.findings)
        container = None if like.tracks[0].stream is None else stack.enter_context(source.open())
        options = _muxer_options(like, contents, target)
        if source.data_tracks(row):
            options["write_tmcd"] = "0"  # a timecode's own track is copied
        url = f"file:{target.path.absolute()}"
        output = stack.enter_context(av.open(url, "w", row.muxer, container_options=options, metadata_errors=RAW_TAGS))
        output.metadata.update(container.metadata if container and same else like.tags)
        if same and row.muxer == "mpegts":
            with layout_of(like.path) as layout:
                output.metadata.update({name: text.decode(errors=RAW_TAGS) for name, text in service(layout.body)})
        if container and row.holds != "audio" and (chapters := container.chapters()):
            output.set_chapters(chapters)
        tracks = {track.stream: (track, signal) for track, signal in zip(like.tracks, signals, strict=False)}
        origin = 0.0 if row.holds == "video" else min(track.start for track, _ in tracks.values())
        feeds, copies = [], {}
        for old in container.streams if container else [None]:
            if (index := None if old is None else old.index) in tracks:
                track, signal = tracks[index]
                track = replace(track, start=track.start - origin)
                found = next(stream for stream in contents.streams if stream.index == (index or 0))
                coding = choose(track, old and old.codec_context, found, target)
                if coding.name == "vorbis":
                    stream, packets = _vorbis(output, track, signal, coding, target, stack)
                else:
                    stream, packets = _encode(output, track, signal, coding, target)
                feeds.append(packets)
            elif (stream := add_copy(output, source, old, row, same)) is not None:
                copies[index] = stream
            if old is not None and stream is not None:
                copy_description(old, stream)
        if copies:
            feeds.append(copied_packets(source, container, copies))
        output.start_encoding()
        for packet in heapq.merge(*feeds, key=_time):
            if not (same and row.muxer in _UNTIMED and _time(packet) < 0):
                output.mux(packet)


def _vorbis(
    output: OutputContainer,
    track: Track,
    signal: Iterable[np.ndarray],
    coding: Coding,
    target: Target,
    stack: ExitStack,
) -> tuple[Any, Iterator[av.Packet]]:
    staged = target.path.with_stem(f"{target.path.stem}-{track.stream}")
    stack.callback(staged.unlink, missing_ok=True)
    length = encode_vorbis(track, signal, coding.bit_rate, staged)
    encoded = stack.enter_context(open_container(staged))
    stream = output.add_stream_from_template(encoded.streams.audio[0])
    return stream, vorbis_packets(encoded, stream, round(track.start * track.rate), length)


def _encode(
    output: OutputContainer, track: Track, signal: Iterable[np.ndarray], coding: Coding, target: Target
) -> tuple[Any, Iterator[av.Packet]]:
    """Add a stream for `signal`; return it and its packets."""
    try:
        stream: Any = output.add_stream(coding.name, coding.rate, layout=coding.layout, format=coding.format)
    except ValueError as error:
        raise VoxsiftError(str(error)) from None
    encoder = stream.codec_context
    encoder.thread_count, encoder.bit_rate = 1, coding.bit_rate or 0
    fill = _LEAD_IN_FILL.get(coding.name, 0) if target.same and target.row.muxer in _UNTIMED else 0
    if fill and coding.name == "libmp3lame":
        encoder.options = {"reservoir": "0"}  # so that no frame depends on the dropped one
    elif coding.bits and coding.name in ("flac", "wavpack"):
        encoder.options = {"bits_per_raw_sample": str(coding.bits), "strict": "experimental"}
    try:
        encoder.open()
    except av.FFmpegError:
        speed = f" and {coding.bit_rate / 1000:g} kb/s" if coding.bit_rate else ""
        sound = f"{coding.layout} sound at {coding.rate} Hz{speed}"
        raise VoxsiftError(f"{encoder.codec.canonical_name} cannot hold {sound}") from None

    def packets() -> Iterator[av.Packet]:
        zeros = encoder.frame_size if coding.name == "wmav2" else fill  # WMA's decoder skips a frame too many
        at, bits = round(track.start * track.rate) - zeros, coding.bits
        for block in filter(len, itertools.chain([np.zeros((zeros, track.channels), np.float32)], signal)):
            frame = av.AudioFrame("s32" if bits else "flt", encoder.layout, len(block), align=1)
            samples = quantised(block, bits) if bits else np.multiply(block, coding.gain, dtype=np.float32)
            frame.planes[0].update(np.ascontiguousarray(samples))  # type: ignore[arg-type]
            frame.sample_rate, frame.time_base, frame.pts = track.rate, Fraction(1, track.rate), at
            at += len(block)
            yield from stream.encode(frame)
        yield from stream.encode(None)
        release(encoder)

    return stream, packets()


def _muxer_options(like: Recording, contents: Contents, target: Target) -> dict[str, str]:
    muxer = target.row.muxer
    if muxer in ("mp4", "mov"):
        options = {"strict": "unofficial"}  # or Dolby Vision and 360-degree pictures lose their descriptions
        if target.row.holds != "video" or all(stream.kind != "video" for stream in contents.streams):
            options["movie_timescale"] = str(like.tracks[0].rate)  # or the length is rounded to milliseconds
        if (brand := like.tags.get("major_brand", "")).startswith("M4") and target.same:
            options["brand"] = brand
        elif target.row.holds == "tracks":
            options["brand"] = "M4A "
        if muxer == "mov" or any(name.startswith("com.") for name in like.tags):
            options["movflags"] = "use_metadata_tags"
        return options
    if muxer == "mpegts" and target.same:
        with layout_of(like.path) as layout:
            return {"mpegts_m2ts_mode": str(int(is_m2ts(layout.body)))}
    if muxer == "mp3" and target.same:  # its own tags are carried over
        return {"id3v2_version": "0"}
    return {"wav": {"rf64": "auto"}, "aiff": _ID3, "adts": {} if target.same else _ID3}.get(muxer or "", {})


def _time(packet: av.Packet) -> float:
    return (packet.dts or packet.pts or 0) * float(packet.time_base or 0)
