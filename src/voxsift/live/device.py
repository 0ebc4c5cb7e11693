"""From a microphone to an output device, through sounddevice."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from voxsift.engine.stream import Stream
from voxsift.errors import VoxsiftError, needing

_STALL_SECONDS, _METER_SECONDS = 0.1, 0.2


@dataclass
class Meter:
    """Written by the audio callback, and read by whoever shows it."""

    before: float = 0.0
    after: float = 0.0
    """Smoothed mean squares."""
    dropouts: int = 0
    delay_seconds: float = 0.0
    """From the microphone to the output, as the sound system reports it, the stream's own delay included."""


def sound_system() -> ModuleType:
    try:
        with needing("live"):
            import sounddevice
    except OSError as error:
        raise VoxsiftError(f"{error}; on Debian and Ubuntu, install libportaudio2") from None
    return sounddevice


class Duplex:
    """The callback of a full-duplex device. Each block goes straight through, with no queue of ours.

    After a stall the sound system hands over stale input in a burst, which would stay in its buffers as extra
    delay. So then `stalled` is set, for `mend` to see.
    """

    def __init__(self, stream: Stream) -> None:
        self.stream, self.meter, self.stalled = stream, Meter(), False
        self._last: float | None = None

    def __call__(self, heard: np.ndarray, played: np.ndarray, frames: int, times: Any, status: Any) -> None:
        now = time.monotonic()
        late = self._last is not None and now - self._last > frames / self.stream.rate + _STALL_SECONDS
        self._last, meter = now, self.meter
        self.stalled |= late
        meter.dropouts += late or status.input_overflow or status.output_underflow
        played[:] = self.stream.process(heard)
        share = min(1.0, frames / self.stream.rate / _METER_SECONDS)
        meter.before += share * (float(np.vdot(heard, heard)) / max(heard.size, 1) - meter.before)
        meter.after += share * (float(np.vdot(played, played)) / max(heard.size, 1) - meter.after)

    def mend(self, device: Any) -> None:
        """Restart `device` if it stalled, or if it stopped after working: PortAudio may give up in a stall."""
        if not self.stalled:
            if device.active:
                return
            if self._last is None:
                raise VoxsiftError("the sound device stopped")
            self.meter.dropouts += 1
        device.abort()
        self.stalled, self._last = False, None
        device.start()


def run(stream: Stream, source: str | None, sink: str, show: Callable[[Meter], bool]) -> None:
    """Play the cleaned `source` on `sink`, calling `show` ten times a second until it returns False."""
    system, duplex = sound_system(), Duplex(stream)
    devices = [int(name) if name and name.isdigit() else name for name in (source, sink)]
    try:
        block = (stream.latency + 1) // 2
        with system.Stream(stream.rate, block, devices, stream.channels, "float32", "low", callback=duplex) as device:
            duplex.meter.delay_seconds = sum(device.latency) + stream.latency / stream.rate
            while show(duplex.meter):
                time.sleep(0.1)
                duplex.mend(device)
    except (system.PortAudioError, ValueError) as error:
        raise VoxsiftError(" ".join(str(error).split())) from None
