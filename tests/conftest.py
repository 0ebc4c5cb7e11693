import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the tests that lack a package, a program or data")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _unskipped((yield), collector.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _unskipped((yield), item.config)


def _unskipped(report, config):
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("no_skips"):
        report.outcome, report.longrepr = "failed", report.longrepr[2]
    return report


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("VOXSIFT_CORPUS"):
        pytest.skip("VOXSIFT_CORPUS is not set")
    return Path(os.environ["VOXSIFT_CORPUS"]).resolve()


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder: returns its status, output and error output."""
    from voxsift.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return status, out, "".join(line for line in err.splitlines(True) if "compiling" not in line)

    return run


@pytest.fixture(scope="session")
def footage(tmp_path_factory):
    """A folder with a second each of picture (v.mp4), sound (s.wav) and subtitles (t.srt)."""
    from helpers import noisy, write

    folder = tmp_path_factory.mktemp("footage")
    write(folder / "s.wav", noisy(48000, 1, 2), 48000)
    (folder / "t.srt").write_text("1\n00:00:00,200 --> 00:00:00,800\nHello\n")
    _ffmpeg("-f lavfi -i testsrc=s=64x48:d=1 -pix_fmt yuv420p -c:v libx264 v.mp4", folder)
    return folder


@pytest.fixture
def ffmpeg(footage, tmp_path):
    """Runs FFmpeg's command beside the footage, and returns the path that the last word names."""
    shutil.copytree(footage, tmp_path, dirs_exist_ok=True)
    return lambda words: _ffmpeg(words, tmp_path)


def _ffmpeg(words, folder):
    if not shutil.which("ffmpeg"):
        pytest.skip("FFmpeg's command makes the input")
    subprocess.run(["ffmpeg", "-v", "error", *shlex.split(words)], cwd=folder, check=True)
    return folder / words.split()[-1]
