"""Choosing and opening sound devices, on a stand-in for sounddevice that lists them as Windows does."""

from types import SimpleNamespace

import numpy as np
import pytest

from helpers import noisy
from voxsift import Stream, VoxsiftError
from voxsift.live import device

HOSTS = ["MME", "Windows DirectSound", "Windows WASAPI"]
NAMES = [
    ("Microphone (USB Audio)", 2),
    ("Microphone Array (Realtek High Definition)", 4),
    ("Headphones (USB Audio)", 0),
]
DEVICES = [
    {
        "index": 3 * host + number,
        "name": name if host else name[:31],
        "hostapi": host,
        "max_input_channels": inputs,
        "max_output_channels": 0 if inputs else 2,
    }
    for host in range(3)
    for number, (name, inputs) in enumerate(NAMES)
]
WINDOWS = SimpleNamespace(
    query_devices=lambda: DEVICES,
    query_hostapis=lambda: [{"name": name, "default_input_device": 3 * i + 1} for i, name in enumerate(HOSTS)],
    default=SimpleNamespace(hostapi=0),
    PortAudioError=OSError,
)


@pytest.mark.parametrize(
    ("source", "sink", "numbers"),
    [
        ("USB", "Headphones", (0, 2)),
        (None, "usb", (1, 2)),
        ("USB", "Headphones WASAPI", (6, 8)),
        (None, "8", (7, 8)),
        ("3", "Headphones (USB Audio)", (3, 5)),
        ("High Definition", "Headphones", (4, 5)),
    ],
)
def test_a_device_under_several_host_apis_is_one_device(source, sink, numbers):
    assert device.choose(WINDOWS, source, sink) == numbers


@pytest.mark.parametrize(
    ("source", "sink", "cause"),
    [
        ("Microphone", "USB", r"several input devices.*0 \(Microphone \(USB"),
        ("USB", "Realtek", "no output device 'Realtek'"),
        ("99", "USB", "no input device '99'"),
        ("0", "8", "one host API"),
    ],
)
def test_a_name_that_fits_none_or_two_is_refused(source, sink, cause):
    with pytest.raises(VoxsiftError, match=cause):
        device.choose(WINDOWS, source, sink)


def test_several_microphones_feed_one_channel(monkeypatch):
    heard, played = noisy(channels=4)[:4000], []

    def opened(rate, block, devices, channels, *_, callback):
        played.append(np.empty((len(heard), channels[1]), np.float32))
        callback(heard[:, : channels[0]], played[0], len(heard), None, SimpleNamespace(input_overflow=True))
        return SimpleNamespace(start=list, close=list, latency=(0, 0), active=True)

    monkeypatch.setattr(device, "sound_system", lambda: SimpleNamespace(**vars(WINDOWS), Stream=opened))
    device.run(Stream(16000, 4, mono=True), None, "Headphones", lambda meter: False)
    np.testing.assert_array_equal(played[0], Stream(16000, 4, mono=True).process(heard).reshape(-1, 1))
