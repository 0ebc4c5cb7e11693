"""From a microphone to an output device, through sounddevice."""

import re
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


def choose(system: ModuleType, source: str | None, sink: str) -> tuple[int, int]:
    """The numbers of the devices named, under one host API, as a duplex stream needs.

    Windows lists each device under several. The default one is taken if it has both, or else the first that does.
    """
    devices, hosts = system.query_devices(), system.query_hostapis()

    def matches(name: str | None, kind: str, host: int) -> list[dict]:
        own = [device for device in devices if device["hostapi"] == host and device[f"max_{kind}_channels"]]
        if not name or name.isdecimal():
            return [d for d in own if d["index"] == (int(name) if name else hosts[host][f"default_{kind}_device"])]
        words = re.compile(".*".join(map(re.escape, name.split())), re.IGNORECASE)
        exact = [device for device in own if device["name"].lower() == name.lower()]
        return exact or [device for device in own if words.search(f"{device['name']}, {hosts[host]['name']}")]

    ends = (source, "input"), (sink, "output")
    order = sorted(range(len(hosts)), key=lambda host: host != system.default.hostapi)
    for name, kind in ends:
        if not any(matches(name, kind, host) for host in order):
            raise VoxsiftError(f"there is no {kind} device {name!r}; see --list" if name else "there is no microphone")
    for host in order:
        found = [matches(name, kind, host) for name, kind in ends]
        if all(found):
            for (name, kind), several in zip(ends, found, strict=True):
                if len(several) > 1:
                    listed = ", ".join(f"{device['index']} ({device['name']})" for device in several)
                    raise VoxsiftError(f"{name!r} fits several {kind} devices; give one's number: {listed}")
            return found[0][0]["index"], found[1][0]["index"]
    raise VoxsiftError("the input and the output must be under one host API; see --list")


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
        played[:] = self.stream.process(heard).reshape(played.shape)
        share = min(1.0, duration / _METER_SECONDS)
        meter.before += share * (float(np.vdot(heard, heard)) / max(heard.size, 1) - meter.before)
        meter.after += share * (float(np.vdot(played, played)) / max(played.size, 1) - meter.after)


def run(stream: Stream, source: str | None, sink: str, show: Callable[[Meter], bool]) -> None:
    """Play the cleaned `source` on `sink`, calling `show` ten times a second until it returns False.

    PortAudio may give up in a stall, so a device that has worked gets several tries. Each opens it afresh,
    because restarting one whose server has gone would hang.
    """
    system, meter, tries = sound_system(), Meter(), 1
    devices, channels = choose(system, source, sink), (stream.channels, stream.channels_out)
    settings = stream.rate, (stream.latency + 1) // 2, devices, channels, "float32", "low"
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
