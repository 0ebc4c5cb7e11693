import io
import json
import os
import pty
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import voxsift
from helpers import COMMAND, LEARNERS, error_db, example, names, noisy, same_sound, until, write


def test_help_and_version_load_nothing_heavy():
    program = """
import sys
from voxsift.cli import main
for words in ("--help", "--version", "enhance --help", "learn --help", "live --help"):
    assert main(words.split()) == 0
assert not {"numba", "scipy", "av", "numpy"} & set(sys.modules)
"""
    assert (
        voxsift.__version__
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    )


def test_the_demo_cleans_its_example(cli):
    status, out, _ = cli("demo", "here")
    before, after = (float(line.split("SI-SDR ")[1].split()[0]) for line in out.splitlines())
    assert (status, after > before + 3) == (0, True)


@pytest.mark.parametrize("method", LEARNERS)
def test_learn_inspect_and_use_a_profile(cli, tmp_path, method):
    write(tmp_path / "examples/noise.flac", noisy() - example()[0])
    write(tmp_path / "examples/silent.wav", np.zeros(9000))
    write(tmp_path / "a.wav", noisy())
    assert cli("learn", "noise", "examples", "-o", "n.profile", "--method", method) == (
        0,
        "n.profile\n",
        "voxsift: examples/silent.wav is silent and was skipped\n",
    )
    (tmp_path / "n.profile").chmod(0o600)
    status, out, _ = cli("inspect", "n.profile", "--plot", "n.png")
    assert (tmp_path / "n.png").stat().st_mode & 0o777 == 0o600
    assert (status, method in out, (tmp_path / "n.png").read_bytes()[1:4]) == (0, True, b"PNG")
    assert cli("enhance", "a.wav", "--noise", "n.profile") == (0, "a.clean.wav\n", "")
    assert (
        error_db(
            soundfile.read("a.clean.wav")[0], voxsift.enhance(soundfile.read("a.wav")[0], 16000, noise="n.profile")
        )
        < -60
    )


def test_options_reach_the_method(cli, tmp_path):
    samples = soundfile.read(write(tmp_path / "-a.wav", noisy()))[0]
    words = "--method parametric --set iterations=5 --set domain=power --latency 5 --max-reduction 9"
    words += " --noise-from 0:00-0:01.5 -o b.wav"
    assert cli("enhance", *words.split(), "--", "-a.wav")[0] == 0
    method = voxsift.Parametric("power", 5)
    noise = voxsift.learn_noise(samples[:24000], 16000, method=method)
    assert (
        error_db(
            soundfile.read("b.wav")[0], voxsift.enhance(samples, 16000, noise=noise, latency_ms=5, max_reduction_db=9)
        )
        < -60
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("enhance missing.wav", "missing.wav: no such file"),
        ("enhance text.wav", "text.wav: not audio"),
        ("enhance a.wav --noise text.wav", "text.wav: not audio"),
        ("enhance a.wav --noise nothing.profile", "no such profile"),
        ("enhance a.wav --noise n.wav -o n.wav --overwrite", "n.wav is an input"),
        ("enhance a.wav --method magic", "unknown method"),
        ("enhance a.wav --set speed=9", "no setting 'speed'"),
        ("enhance a.wav --set spare=false", "no setting 'spare'; it has factorise"),
        ("enhance a.wav --set adapt=true", "no setting 'adapt'; it has factorise"),
        ("enhance a.wav --method cepstral --set iterations=many", "whole number"),
        ("enhance a.wav --latency soon", "--latency"),
        ("enhance a.wav --loud", "--loud"),
        ("enhance a.wav --jobs 0", "--jobs"),
        ("enhance a.wav --noise-from 5", "START-END"),
        ("enhance a.wav -o a.wav/b.wav", "a.wav"),
        ("enhance a.wav -o /dev/null --overwrite", "not a regular file"),
        ("enhance a.wav n.wav --removed r.wav", "one file"),
        ("enhance", "INPUTS"),
        ("learn voice a.wav -o v.profile", "at least 5 s"),
        ("learn noise a.wav -o a.wav --overwrite", "is an input"),
        ("inspect a.wav", "not a voxsift profile"),
        ("evaluate a.wav .", "two files or two folders"),
        ("live", "--output"),
    ],
)
def test_bad_input_gets_one_line(cli, tmp_path, words, cause):
    write(tmp_path / "a.wav", noisy())
    write(tmp_path / "n.wav", noisy())
    (tmp_path / "text.wav").write_text("hello")
    status, out, err = cli(*words.split())
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert cause in err
    assert names(tmp_path) == ["a.wav", "n.wav", "text.wav"]


def test_a_name_cannot_steer_the_terminal(cli):
    assert cli("enhance", "\x1b[2J[red]\n.wav")[2] == "voxsift: \\x1b[2J[red]\\n.wav: no such file\n"


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_standard_input_and_output(tmp_path, name):
    source = write(tmp_path / name, noisy())
    done = subprocess.run([*COMMAND, "enhance", "-"], input=source.read_bytes(), capture_output=True, check=True)
    target = voxsift.enhance_file(source)
    assert done.stdout[:4] == target.read_bytes()[:4]
    assert same_sound(io.BytesIO(done.stdout), target)


def test_the_progress_bar_shows_on_a_terminal(tmp_path):
    source = write(tmp_path / "a.wav", np.tile(noisy(), 30))
    ours, theirs = pty.openpty()
    subprocess.run(
        [*COMMAND, "enhance", source],
        stderr=theirs,
        stdout=subprocess.DEVNULL,
        check=True,
        env=os.environ | {"TERM": "xterm"},
    )
    assert b"of 0:01:00 of audio" in os.read(ours, 1 << 16)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg"])
def test_a_full_disk_leaves_nothing(tmp_path, suffix):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (30000, 30000))

    source = write(tmp_path / "a.wav", np.tile(noisy(), 20))
    voxsift.enhance(noisy(), 16000)  # the kernels must be in the cache already
    done = subprocess.run(
        [*COMMAND, "enhance", source, "--format", suffix], preexec_fn=limit, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n"), names(tmp_path)) == (1, 1, ["a.wav"])


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing(tmp_path, how):
    source = write(tmp_path / "a.wav", np.tile(noisy(), 300))
    process = subprocess.Popen(
        [*COMMAND, "enhance", source],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    until(lambda: len(names(tmp_path)) > 1)
    process.send_signal(how)
    assert b"Traceback" not in process.communicate()[1]
    assert (process.returncode, names(tmp_path)) == (130, ["a.wav"])


def test_json_has_a_line_for_the_file(cli, tmp_path):
    write(tmp_path / "a.wav", noisy())
    line = json.loads(cli("enhance", "a.wav", "--json")[1])
    assert (
        line.items()
        >= {"input": "a.wav", "output": "a.clean.wav", "status": "done", "audio_seconds": 2, "error": None}.items()
    )


def test_a_name_outside_the_consoles_code_page_is_no_error(tmp_path):
    write(tmp_path / "会議.wav", noisy())
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*COMMAND, "enhance", "会議.wav"], cwd=tmp_path, env=environment, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"\\u4f1a\\u8b70.clean.wav\n")
