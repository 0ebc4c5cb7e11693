"""Against a real PulseAudio server of our own, with null devices, set up as docs/live.md says."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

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
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
        processes = []

        def run(*words, **options):
            processes.append(subprocess.Popen(words, env=env, start_new_session=True, **options))
            return processes[-1]

        modules = [
            f"module-native-protocol-unix socket={home}/socket",
            "module-null-sink sink_name=room rate=48000 channels=1 norewinds=1",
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
        run("pactl", "set-default-source", "room.monitor").wait()
        yield run
        for process in reversed(processes):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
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


def recipe(word):
    """The commands in docs/live.md that hold `word`."""
    blocks = re.findall(r"(?s)```sh\n(.*?)```", (Path(__file__).parents[1] / "docs/live.md").read_text())
    return next(block for block in blocks if word in block)


@pytest.fixture
def virtual_microphone(start):
    """Loads the recipe's modules, and returns its last command, made to replace the shell so that signals reach it."""
    *modules, command = recipe("voxsift_mic").splitlines()
    assert start("bash", "-ec", "\n".join(modules), stdout=subprocess.DEVNULL).wait() == 0
    return command.replace("voxsift live", "exec voxsift live")


def test_stream_between_pipes_skips_its_backlog(start, virtual_microphone, tmp_path):
    slow_start = f'export PULSE_SINK=voxsift; voxsift() {{ sleep 2; command voxsift "$@"; }}; {recipe("parec")}'
    said = start("bash", "-c", slow_start, stderr=-1).stderr
    assert b"dropping" in next(line for line in said if b"compiling" not in line)
    delay, left = listen(start, tmp_path)
    assert delay < 1.5
    assert left < 0.4


@pytest.mark.skipif(not find_spec("sounddevice"), reason="sounddevice is not installed")
def test_live_cleans_recovers_its_delay_after_stalls_and_ends_with_the_server(start, virtual_microphone, tmp_path):
    assert b"pulse" in start(*COMMAND, "live", "--list", stdout=-1).stdout.read()
    assert b"nowhere" in start(*COMMAND, "live", "--output", "nowhere", stderr=-1).stderr.read()
    live = start("bash", "-c", virtual_microphone, stderr=-1)
    next(line for line in live.stderr if b"running" in line)
    start("pactl", "set-default-source", "voxsift_mic").wait()
    assert listen(start, tmp_path)[1] < 0.4
    for pause in [1.5, *[0.07] * 15]:
        live.send_signal(signal.SIGSTOP)
        time.sleep(pause)
        live.send_signal(signal.SIGCONT)
        time.sleep(0.2)
    time.sleep(1)
    assert listen(start, tmp_path)[0] < 0.5
    start("bash", "-c", "kill -9 $(cat $XDG_RUNTIME_DIR/pulse/pid)").wait()
    assert live.wait(60) == 1
    assert b"the sound device stopped" in live.stderr.read()


@pytest.mark.skipif(not find_spec("sounddevice"), reason="sounddevice is not installed")
def test_live_counts_dropouts_and_stops_when_asked(start, virtual_microphone):
    live = start("bash", "-c", virtual_microphone, stderr=-1)
    next(line for line in live.stderr if b"running" in line)
    for number in (signal.SIGSTOP, signal.SIGCONT, signal.SIGTERM):
        time.sleep(1)
        live.send_signal(number)
    assert int(re.search(rb"after (\d+) dropouts", live.stderr.read())[1]) > 0
    assert live.wait() == 0
