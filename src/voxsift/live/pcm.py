"""Raw interleaved PCM, as bytes."""

import time
from typing import BinaryIO

import numpy as np

from voxsift.audio.uncompressed import quantised
from voxsift.engine.stream import Stream

_DTYPES = {"u8": "u1", "s16le": "<i2", "s16be": ">i2", "s24le": "<i4", "s32le": "<i4", "f32le": "<f4", "f64le": "<f8"}


class PcmStream:
    """A `Stream` of bytes, which may be cut anywhere, even within a sample."""

    def __init__(self, stream: Stream, sample_format: str = "s16le") -> None:
        self.stream, self._dtype, self._packed = (stream, np.dtype(_DTYPES[sample_format]), sample_format == "s24le")
        self.frame_bytes = stream.channels * (3 if self._packed else self._dtype.itemsize)
        self.partial = b""
        """The start of a sample whose end has yet to come."""

    def process(self, data: bytes) -> bytes:
        data = self.partial + data
        whole = len(data) - len(data) % self.frame_bytes
        self.partial = data[whole:]
        if not self._packed:
            samples = np.frombuffer(data, self._dtype, whole // self._dtype.itemsize)
            return self.stream.process(samples.reshape(-1, self.stream.channels)).tobytes()
        widened = np.pad(np.frombuffer(data, np.uint8, whole).reshape(-1, 3), ((0, 0), (1, 0))).view(self._dtype)
        cleaned = self.stream.process(widened.reshape(-1, self.stream.channels) / 2**31)
        return quantised(cleaned, 24).astype(self._dtype).view(np.uint8).reshape(-1, 4)[:, 1:].tobytes()

    def flush(self) -> bytes:
        self.partial = b""
        return self.process((b"\x80" if self._dtype.kind == "u" else b"\0") * self.frame_bytes * self.stream.latency)


def skip_backlog(pcm: PcmStream, source: BinaryIO) -> float:
    """Discard whole samples of unbuffered `source` until it comes at about real time. Returns how many seconds."""
    per_second, skipped = pcm.stream.rate * pcm.frame_bytes, 0
    while True:
        began, before = time.monotonic(), skipped
        while time.monotonic() < began + 0.1 and (data := source.read(1 << 16)):
            skipped += len(data)
            pcm.partial = (joined := pcm.partial + data)[len(joined) - skipped % pcm.frame_bytes :]
        if skipped - before <= 2 * per_second * (time.monotonic() - began):
            return skipped / per_second


def pump(pcm: PcmStream, source: BinaryIO, sink: BinaryIO, *, aligned: bool) -> int:
    """Clean unbuffered `source` into `sink`, answering each read at once. Returns the bytes left over.

    The output is `latency` samples longer, starting with silence, unless `aligned`.
    """
    skip = pcm.stream.latency * pcm.frame_bytes * aligned
    left_over, ended = 0, False
    while not ended:
        data, left_over = source.read(1 << 16), len(pcm.partial)
        cleaned = pcm.flush() if (ended := not data) else pcm.process(data)
        sink.write(cleaned[skip:])
        sink.flush()
        skip = max(0, skip - len(cleaned))
    return left_over
