"""From a microphone to an output device, through sounddevice."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from voxsift.engine.stream import Stream
from voxsift.errors import VoxsiftError, needing

_STALL_SECONDS, _SLACK_SECONDS, _SETTLING_SECONDS, _METER_SECONDS = 0.1, 0.05, 0.5, 0.2
_TRIES = 5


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
    """The callback of a full-duplex device, for one opening. Each block goes straight through.

    Time lost in dropouts stays in the sound system's buffers as extra delay. When there is enough of it,
    `stalled` is set, and the device should be opened again. Falling behind without a dropout is only the
    drift of the device's clock.
    """

    def __init__(self, stream: Stream, meter: Meter) -> None:
        self.stream, self.meter, self.stalled = stream, meter, False
        self.seconds = self._behind = self._last = 0.0

    def __call__(self, heard: np.ndarray, played: np.ndarray, frames: int, times: Any, status: Any) -> None:
        now, duration, meter = time.monotonic(), frames / self.stream.rate, self.meter
        lateness = now - self._last - duration if self.seconds else 0.0
        self._last, self._behind = now, max(0.0, self._behind + lateness)
        self.seconds += duration
        if lateness > _STALL_SECONDS or status.input_overflow or status.output_underflow:
            meter.dropouts += 1
            self.stalled |= self._behind > (_SLACK_SECONDS if self.seconds > _SETTLING_SECONDS else _SETTLING_SECONDS)
        played[:] = self.stream.process(heard)
        share = min(1.0, duration / _METER_SECONDS)
        meter.before += share * (float(np.vdot(heard, heard)) / max(heard.size, 1) - meter.before)
        meter.after += share * (float(np.vdot(played, played)) / max(heard.size, 1) - meter.after)


def run(stream: Stream, source: str | None, sink: str, show: Callable[[Meter], bool]) -> None:
    """Play the cleaned `source` on `sink`, calling `show` ten times a second until it returns False.

    PortAudio may give up in a stall, so a device that has worked gets several tries. Each opens it afresh,
    because restarting one whose server has gone would hang.
    """
    system, meter, tries = sound_system(), Meter(), 1
    devices = [int(name) if name and name.isdigit() else name for name in (source, sink)]
    settings = stream.rate, (stream.latency + 1) // 2, devices, stream.channels, "float32", "low"
    while tries:
        duplex, cause = Duplex(stream, meter), "no sound came"
        try:
            with closing(system.Stream(*settings, callback=duplex)) as device:
                device.start()
                meter.delay_seconds = sum(device.latency) + stream.latency / stream.rate
                while device.active and not duplex.stalled:
                    if not show(meter):
                        return
                    time.sleep(0.1)
        except (system.PortAudioError, ValueError) as error:
            cause = " ".join(str(error).split())
        meter.dropouts += not duplex.stalled
        tries = _TRIES if duplex.seconds else tries - 1
    raise VoxsiftError(f"the sound device stopped: {cause}" if meter.delay_seconds else cause)
