"""Compressed files and videos for tests, made and read with PyAV alone."""

import shutil
from fractions import Fraction

import av
import numpy as np
import pytest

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


def packets(path, kind):
    with av.open(str(path)) as container:
        return [(round(float((p.pts or 0) * p.time_base), 3), bytes(p)) for p in container.demux(**{kind: 0}) if p.size]
