"""Streams for use in an event loop. Each is built in a thread, because building the first may compile kernels."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numpy as np

from voxsift.engine.options import Keywords, resolve
from voxsift.engine.profiles import method_for
from voxsift.engine.samples import check_channels, check_rate
from voxsift.engine.stream import Stream, Switches

_T = TypeVar("_T")
_GRACE_SECONDS = 0.1  # ample to build a stream whose kernels are loaded
_log = logging.getLogger("voxsift")


class Streams(Switches):
    """Makes an adapter's streams, and holds their switches. Outside an event loop, it compiles at once."""

    def __init__(self, options: Keywords, channels: int = 1) -> None:
        isolate = options.get("isolate", False)
        method = method_for(options.get("method"), options.get("voice"), options.get("noise"), isolate)
        checked = resolve(**options | {"method": method, "voice": None, "noise": None}).live()  # learning may compile
        self.max_reduction_db, self.mono = checked.max_reduction_db, checked.mono
        self.options = _in_thread(lambda: resolve(**options).keywords())
        self.latest: Lane
        self.lane(48000, channels).wait()

    def lane(self, rate: int, channels: int) -> "Lane":
        """Start building a fresh stream."""
        self.latest = Lane(self, rate, channels)
        return self.latest

    def __getattr__(self, name: str) -> Any:
        """All else is the latest `Stream`'s, once that is built. Until then sound passes unjudged and with no delay."""
        if name == "latest":
            raise AttributeError(name)
        if name in ("speech_probability", "latency") and not self.latest.stream.done():
            return 0
        return getattr(self.latest.stream.result(), name)


class Lane:
    """One source of 16-bit sound. It passes uncleaned until its stream is built."""

    def __init__(self, shared: Streams, rate: int, channels: int) -> None:
        self.form = check_rate(rate), check_channels(channels)
        self.channels_out = 1 if shared.mono else channels
        self.stream = _in_thread(lambda: Stream(rate, channels, **shared.options.result()))
        self._shared, self._channels, self._warned, self._partial = shared, channels, False, b""

    def wait(self) -> None:
        """Wait until the stream is built, but for only a moment if that holds up an event loop."""
        if wait([self.stream], _GRACE_SECONDS if _in_loop() else None).done:
            self.stream.result()

    async def ready(self, seconds: float | None = None) -> None:
        """Wait up to `seconds` until the stream is built, while the event loop runs."""
        if (await asyncio.wait([built := asyncio.wrap_future(self.stream)], timeout=seconds))[0]:
            built.result()

    def process(self, data: bytes | memoryview) -> np.ndarray:
        """(samples, `channels_out`), from interleaved samples, which may be cut anywhere."""
        data = self._partial + data
        whole = len(data) - len(data) % (2 * self._channels)
        block, self._partial = np.frombuffer(data, np.int16, whole // 2).reshape(-1, self._channels), data[whole:]
        if not self.stream.done():
            if not self._warned:
                _log.warning("voxsift is loading or compiling its kernels; until it has, sound passes uncleaned")
            self._warned = True
            return block[:, : self.channels_out]
        stream = self.stream.result()
        stream.bypass, stream.max_reduction_db = self._shared.bypass, self._shared.max_reduction_db
        return stream.process(block).reshape(-1, self.channels_out)


def _in_thread(work: Callable[[], _T]) -> Future[_T]:
    pool = ThreadPoolExecutor(1, "voxsift")
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future


def _in_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
