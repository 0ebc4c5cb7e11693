"""Raw interleaved PCM, as bytes."""

import io
import time
from collections.abc import Callable
from functools import cache
from typing import BinaryIO, NamedTuple, get_args

import numpy as np
import soundfile

from voxsift.audio.uncompressed import quantised
from voxsift.engine.samples import from_float, to_float
from voxsift.engine.stream import Stream
from voxsift.errors import VoxsiftError
from voxsift.live import SampleFormat

_PLAIN = {"u8": "u1", "s16le": "<i2", "s16be": ">i2", "s32le": "<i4", "f32le": "<f4", "f64le": "<f8"}
_G711 = {"mulaw": "ULAW", "alaw": "ALAW"}
_FORMATS = get_args(SampleFormat)


class PcmStream:
    """A `Stream` of bytes, which may be cut anywhere, even within a sample."""

    def __init__(self, stream: Stream, sample_format: str = "s16le") -> None:
        if sample_format not in _FORMATS:
            raise VoxsiftError(f"unknown sample format {sample_format!r}; choose from {', '.join(_FORMATS)}")
        self.stream, self._codec = stream, _codec(sample_format)
        self.frame_bytes = stream.channels * self._codec.width
        self.latency_bytes = stream.latency * stream.channels_out * self._codec.width
        """The delay, in bytes of output."""
        self.partial = b""
        """The start of a sample whose end has yet to come."""
        self.clipped = 0
        """How many cleaned samples have passed full scale, in a format that ends there."""
        self._bounded = not sample_format.startswith("f")

    def process(self, data: bytes) -> bytes:
        """The cleaned bytes of each sample that is now whole, in the same format."""
        data = self.partial + data
        whole = len(data) - len(data) % self.frame_bytes
        self.partial = data[whole:]
        return self._cleaned(self._codec.decode(data[:whole]))

    def flush(self) -> bytes:
        """The last `latency` samples."""
        self.partial = b""
        silence = np.zeros(self.stream.latency * self.stream.channels, np.float32)
        return self._cleaned(from_float(silence, self._codec.decode(b"").dtype))

    def _cleaned(self, samples: np.ndarray) -> bytes:
        out = self.stream.process(to_float(samples).reshape(-1, self.stream.channels))
        self.clipped += int(np.count_nonzero(np.abs(out) > 1)) if self._bounded else 0
        return self._codec.encode(from_float(out, samples.dtype)).tobytes()


class _Codec(NamedTuple):
    width: int
    decode: Callable[[bytes], np.ndarray]
    encode: Callable[[np.ndarray], np.ndarray]


@cache
def _codec(name: str) -> _Codec:
    if name in _PLAIN:
        dtype = np.dtype(_PLAIN[name])
        return _Codec(dtype.itemsize, lambda data: np.frombuffer(data, dtype), np.asarray)
    if name in _G711:  # tabulated, since opening libsndfile for each block would cost more than cleaning it
        raw, coded = {"samplerate": 8000, "format": "RAW", "subtype": _G711[name]}, io.BytesIO()
        levels = soundfile.read(io.BytesIO(bytes(range(256))), channels=1, dtype="int16", **raw)[0]
        soundfile.write(coded, np.arange(1 << 16, dtype=np.uint16).view(np.int16), **raw)
        codes = np.frombuffer(coded.getvalue(), np.uint8)
        return _Codec(1, lambda data: levels.take(np.frombuffer(data, np.uint8)), codes.take)
    return _Codec(
        3,
        lambda data: np.pad(np.frombuffer(data, np.uint8).reshape(-1, 3), ((0, 0), (1, 0))).view("<i4") / 2**31,
        lambda samples: quantised(samples.ravel(), 24).astype("<i4").view(np.uint8).reshape(-1, 4)[:, 1:],
    )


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
    skip = pcm.latency_bytes * aligned
    left_over, ended = 0, False
    while not ended:
        data, left_over = source.read(1 << 16), len(pcm.partial)
        cleaned = pcm.flush() if (ended := not data) else pcm.process(data)
        sink.write(cleaned[skip:])
        sink.flush()
        skip = max(0, skip - len(cleaned))
    return left_over
