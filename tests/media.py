"""Compressed files and videos for tests, made with PyAV and tagged with mutagen."""

import base64
import shutil
from fractions import Fraction
from functools import cache

import av
import mutagen
import numpy as np
import pytest
from mutagen import apev2, asf, flac, id3, mp4

from voxsift.audio.files import blaming, open_recording, write_like

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="FFmpeg's command makes the input")


def encode(
    path, samples, rate, codec, *, bit_rate=None, tags=None, video=False, tracks=1, start=0.0, cover=False, **opening
):
    samples = samples.reshape(len(samples), -1).astype(np.float32)
    with av.open(str(path), "w", **opening) as output:
        output.metadata.update(tags or {})
        if video or cover:
            picture = output.add_stream(
                "mjpeg" if cover else "libvpx" if path.suffix == ".webm" else "mpeg4", 10, width=64, height=48
            )
            picture.codec_context.pix_fmt = "yuvj420p" if cover else "yuv420p"
            picture.disposition = av.stream.Disposition.attached_pic if cover else av.stream.Disposition.default
        streams = [output.add_stream(codec, rate, layout=f"{samples.shape[1]}c") for _ in range(tracks)]
        for stream in streams:
            stream.codec_context.bit_rate = bit_rate or 0
        for i in range(1 if cover else video * int(10 * (start + len(samples) / rate))):
            output.mux(picture.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), 7 * i % 256, np.uint8))))
        if video or cover:
            output.mux(picture.encode(None))
        for stream in streams:
            frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", stream.codec_context.layout.name)
            frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), round(start * rate)
            output.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def decode(path, track=0):
    """The first channel, and the time of its first sample."""
    with av.open(str(path)) as container:
        frames = list(container.decode(audio=track))
        resampler = av.AudioResampler("fltp")
        return np.concatenate([x.to_ndarray()[0] for frame in frames for x in resampler.resample(frame)]), frames[
            0
        ].time


def describe(path):
    with av.open(str(path)) as container:
        stream = container.streams.audio[0]
        tags = {name.lower(): text for name, text in (container.metadata | stream.metadata).items()}
        kinds = [(s.type, s.codec_context and s.codec_context.codec.canonical_name) for s in container.streams]
        return {
            "container": container.format.name,
            "streams": kinds,
            "rate": stream.codec_context.rate,
            "channels": stream.codec_context.channels,
        }, tags


def packets(path, kind, index=0):
    with av.open(str(path)) as container:
        found = container.demux(**{kind: index})
        return [(round(float((p.pts or 0) * p.time_base), 3), bytes(p)) for p in found if p.size]


def rewrite(source, name=None, **wishes):
    """Write `source` as it is read, with no cleaning between. Returns the new path, its losses and its notes."""
    target = source.with_name(name or f"out-{source.name}")
    with blaming(source):
        recording = open_recording(source)
        signals = wishes.pop("signals", None) or [track.blocks() for track in recording.tracks]
        return target, *write_like(recording, signals, target, target.suffix, **wishes)


def samples(path):
    """The first track, even if it is damaged."""
    return np.concatenate(list(open_recording(path).tracks[0].blocks()))


def tags_of(path):
    """As mutagen reads them, in a form that can be compared."""
    file = mutagen.File(path)
    pictures = [("picture", picture.write()) for picture in getattr(file, "pictures", [])]
    return sorted([*((name, repr(value)) for name, value in (file.tags or {}).items()), *pictures])


def add_tags(path, cover, text="Ünï", count=2):
    """Give `path` repeated and free-form tags and a cover, each in its format's own way."""
    file, values = mutagen.File(path), [f"{text} {i}" for i in range(count)]
    if file.tags is None:
        file.add_tags()
    picture = flac.Picture()
    picture.data, picture.mime, picture.type = cover, "image/jpeg", 3
    if isinstance(file.tags, id3.ID3):
        frames = id3.TPE1(3, values), id3.POPM("me", 200), id3.APIC(3, "image/jpeg", 3, "", cover)
        for frame in frames:
            file.tags.add(frame)
    elif isinstance(file, mp4.MP4):
        free = [mp4.MP4FreeForm(value.encode()) for value in values]
        file.update({"©ART": values, "tmpo": [120], "----:org.test:MOOD": free, "covr": [mp4.MP4Cover(cover)]})
    elif isinstance(file, asf.ASF):
        mime = "image/jpeg\0\0".encode("utf-16-le")
        image = asf.ASFByteArrayAttribute(b"\3" + len(cover).to_bytes(4, "little") + mime + cover)
        file.update({"WM/Composer": values, "WM/Picture": [image], "Title": values[:1]})
    elif isinstance(file.tags, apev2.APEv2):
        file.update({"Artist": values, "Cover Art (Front)": apev2.APEValue(b"c.jpg\0" + cover, apev2.BINARY)})
    else:
        file.update({"artist": values, "comment": "c", "description": "d"})
        if isinstance(file, flac.FLAC):
            file.add_picture(picture)
        else:
            file["metadata_block_picture"] = base64.b64encode(picture.write()).decode()
    file.save()
    return path


@cache
def jpeg(size=32):
    """A picture of noise, which takes about `size` squared bytes."""
    codec = av.CodecContext.create("mjpeg", "w")
    codec.width, codec.height, codec.pix_fmt, codec.time_base, codec.qmax = size, size, "yuvj420p", Fraction(1), 2
    noise = np.random.default_rng(0).integers(256, size=(size, size, 3), dtype=np.uint8)
    return bytes(codec.encode(av.VideoFrame.from_ndarray(noise))[0])
