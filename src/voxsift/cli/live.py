"""`voxsift stream` and `voxsift live`."""

import math
import sys
import time
from typing import Annotated

from cyclopts import Parameter

from voxsift.cli.shared import DEFAULTS, Cleaning, printable, say
from voxsift.errors import VoxsiftError
from voxsift.live import SampleFormat


def stream(
    *,
    rate: int,
    channels: int = 1,
    sample_format: Annotated[SampleFormat, Parameter(name="--format")] = "s16le",
    align: bool = False,
    skip_backlog: bool = False,
    cleaning: Cleaning = DEFAULTS,
) -> None:
    """Clean raw PCM from standard input to standard output, as it arrives.

    Args:
        rate: The sample rate in Hz.
        channels: How many are interleaved.
        sample_format: The sample type. mulaw and alaw are the telephone's G.711.
        align: Leave out the delay's silence at the start, so that the output lines up with the input.
        skip_backlog: For a live source: drop what it queued while voxsift started, which would stay as delay.
    """
    from voxsift.engine.stream import Stream
    from voxsift.live import pcm

    if any(end is None or end.isatty() for end in (sys.stdin, sys.stdout)):
        raise VoxsiftError("stream reads and writes raw audio, so both ends must be pipes or files")
    cleaner = pcm.PcmStream(Stream(rate, channels, **cleaning.options().keywords()), sample_format)
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as source:
        if skip_backlog:
            say(f"running, after dropping {pcm.skip_backlog(cleaner, source):.1f} s of queued input")
        if left_over := pcm.pump(cleaner, source, sys.stdout.buffer, aligned=align):
            say(f"the input ended within a sample; its last {left_over} bytes were dropped")
    if cleaner.clipped:
        say(f"{cleaner.clipped} samples passed full scale and were clipped; turn the source down, or use f32le")


def live(
    *,
    source: Annotated[str | None, Parameter(name="--input")] = None,
    output: str | None = None,
    list_devices: Annotated[bool, Parameter(name="--list")] = False,
    rate: int = 48000,
    channels: int = 1,
    seconds: float = math.inf,
    cleaning: Cleaning = DEFAULTS,
) -> None:
    """Clean a microphone into an output device, until Ctrl-C.

    Args:
        source: The microphone's number, or part of its name. By default the system's.
        output: Likewise. There is no default, because loudspeakers would howl.
        list_devices: List the devices.
        rate: The sample rate in Hz.
        channels: How many to clean.
        seconds: Stop after this long.
    """
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from voxsift.engine.stream import Stream
    from voxsift.live import device

    if list_devices:
        print(*map(printable, str(device.sound_system().query_devices()).splitlines()), sep="\n")
        return
    if output is None:
        raise VoxsiftError("name a device with --output (see --list); there is no default, as speakers would howl")
    cleaner = Stream(rate, channels, **cleaning.options().keywords())
    latest: device.Meter | None = None
    end = math.inf

    def show(meter: device.Meter) -> bool:
        nonlocal latest, end
        if latest is None:
            say(f"running, with about {1000 * meter.delay_seconds:.0f} ms from microphone to output")
            latest, end = meter, time.monotonic() + seconds
        before, after = (10 * math.log10(power + 1e-10) for power in (meter.before, meter.after))
        bar = "#" * max(0, min(20, round((after + 60) / 3)))
        levels = f"in {before:4.0f} dB  out {after:4.0f} dB [{bar:20}] reduction {before - after:3.0f} dB"
        display.update(Text(f"{levels}  dropouts {meter.dropouts}"), refresh=True)
        return time.monotonic() < end

    try:
        with Live(console=Console(stderr=True), transient=True, auto_refresh=False) as display:
            device.run(cleaner, source, output, show)
    except KeyboardInterrupt:
        pass
    if latest:
        say(f"stopped, after {latest.dropouts} dropouts")
