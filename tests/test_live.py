"""Against a real PulseAudio server of our own, with null devices, set up as docs/live.md says."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import timeit
from importlib.util import find_spec

import numpy as np
import pytest

from helpers import COMMAND, example, lag, until

pytestmark = pytest.mark.skipif(not shutil.which("pulseaudio"), reason="pulseaudio is not installed")
RAW = ["--raw", "--rate=48000", "--channels=1", "--format=float32le", "--latency-msec=30"]


@pytest.fixture
def start():
    """Starts programs that talk to the server. `room` is the microphone's sink; `voxsift_mic` is the result."""
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {"HOME": home, "XDG_RUNTIME_DIR": home, "PULSE_SERVER": f"unix:{home}/socket"}
        env |= {"PULSE_SOURCE": "room.monitor", "PULSE_SINK": "voxsift"}
        processes = []

        def run(*words, **options):
            processes.append(subprocess.Popen(words, env=env, **options))
            return processes[-1]

        modules = [
            f"module-native-protocol-unix socket={home}/socket",
            "module-null-sink sink_name=room rate=48000 channels=1 norewinds=1",
            "module-null-sink sink_name=voxsift rate=48000 channels=1 norewinds=1",
            "module-remap-source master=voxsift.monitor source_name=voxsift_mic",
        ]
        run(
            "pulseaudio",
            "-n",
            "--exit-idle-time=-1",
            "--disable-shm",
            *(f"--load={m}" for m in modules),
            stderr=subprocess.DEVNULL,
        )
        until(lambda: run("pactl", "info", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).wait() == 0)
        yield run
        for process in reversed(processes):
            process.kill()
            process.wait()


def listen(start, tmp_path):
    """Plays noisy speech in the room; returns the delay to the virtual microphone, and the noise's reduction."""
    speech, x = example(48000, 3)
    (tmp_path / "played").write_bytes(x.tobytes())
    with (tmp_path / "room").open("wb") as room, (tmp_path / "mic").open("wb") as mic:
        recorders = [
            start("parec", *RAW, f"--device={name}", stdout=file)
            for name, file in (("room.monitor", room), ("voxsift_mic", mic))
        ]
        until(lambda: min(room.tell(), mic.tell()) > 0)
        start("pacat", *RAW, "--device=room", tmp_path / "played").wait()
        time.sleep(0.7)
        for recorder in recorders:
            recorder.terminate()
    before, after = (np.fromfile(tmp_path / name, np.float32) for name in ("room", "mic"))
    delay = (lag(after, speech) - len(after)) - (lag(before, speech) - len(before))  # the recordings end together
    frames = after[lag(after, speech) :][24000:144000].reshape(-1, 2400).std(axis=1)
    assert frames.max() > speech.std()
    return delay / 48000, np.quantile(frames, 0.1) / (x - speech).std()


def test_stream_between_pipes_makes_a_virtual_microphone(start, tmp_path):
    microphone = start("parec", *RAW, stdout=-1)
    cleaner = start(*COMMAND, "stream", "--rate", "48000", "--format", "f32le", stdin=microphone.stdout, stdout=-1)
    cleaner.stdout.read(4)
    until(
        lambda: timeit.timeit(lambda: cleaner.stdout.read(48000 * 4), number=1) > 0.9
    )  # past what queued at its start
    start("pacat", *RAW, stdin=cleaner.stdout)
    assert listen(start, tmp_path)[1] < 0.4


@pytest.mark.skipif(not find_spec("sounddevice"), reason="sounddevice is not installed")
def test_live_cleans_and_recovers_its_delay_after_a_stall(start, tmp_path):
    assert b"pulse" in start(*COMMAND, "live", "--list", stdout=-1).stdout.read()
    assert b"nowhere" in start(*COMMAND, "live", "--output", "nowhere", stderr=-1).stderr.read()
    live = start(*COMMAND, "live", "--input", "pulse", "--output", "pulse", stderr=-1)
    next(line for line in live.stderr if b"running" in line)
    delay, left = listen(start, tmp_path)
    assert left < 0.4
    live.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    live.send_signal(signal.SIGCONT)
    time.sleep(1)
    assert listen(start, tmp_path)[0] < delay + 0.3
    live.terminate()
    assert int(re.search(rb"after (\d+) dropouts", live.stderr.read())[1]) > 0
    assert live.wait() == 0
