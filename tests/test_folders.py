import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

import voxsift
from helpers import COMMAND, names, noisy, same_sound, until, write

FILES = ["a.wav", "deep/er/b.FLAC", "deep/ç d.wav"]


@pytest.fixture
def folder(tmp_path):
    for i, name in enumerate(FILES):
        write(tmp_path / "in" / name, noisy()[100 * i :])
    return tmp_path / "in"


def statuses(result):
    return sorted(json.loads(line)["status"] for line in result[1].splitlines())


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_tree_is_mirrored_and_failures_are_listed(cli, folder, jobs):
    for name in ("broken.mp3", "notes.txt", "._a.wav"):
        (folder / name).write_text("hello")
    voxsift.enhance_file(folder / "a.wav")
    for counts in ("3 cleaned, 0 skipped", "0 cleaned, 3 skipped"):
        status, out, err = cli("enhance", "in", "-o", "in/out", "--jobs", jobs)
        assert (status, out, names(folder / "out")) == (1, "", FILES)
        assert [counts in err, "in/broken.mp3: not audio" in err, err.count("\n")] == [True, True, 2]
    assert same_sound(folder / "out/a.wav", folder / "a.clean.wav")
    cli("enhance", "in")
    assert names(Path("in.clean")) == FILES


def test_a_second_run_trusts_only_its_own_outputs(cli, folder):
    again = "enhance", "in", "-o", "out", "--json", "--jobs", "1"
    assert statuses(cli(*again)) == ["done"] * 3
    assert statuses(cli(*again, "--max-reduction", "3")) == ["failed"] * 3
    assert statuses(cli(*again, "--noise", "in/a.wav")) == ["failed"] * 3
    Path("out", FILES[1]).unlink()
    assert statuses(cli(*again)) == ["done", "skipped", "skipped"]
    write(folder / FILES[0], -noisy())
    Path("out", FILES[2]).write_text("mine")
    assert statuses(cli(*again)) == ["failed", "failed", "skipped"]
    assert Path("out", FILES[2]).read_text() == "mine"
    assert statuses(cli(*again, "--overwrite")) == ["done", "done", "skipped"]


def test_in_place_cleans_each_file_once(cli, folder):
    assert "--in-place" in cli("enhance", "in", "-o", "in", "--overwrite")[2]
    assert statuses(cli("enhance", "in", "--in-place", "--json")) == ["done"] * 3
    assert statuses(cli("enhance", "in", "--in-place", "--json")) == ["skipped"] * 3
    assert names(folder) == FILES


def test_two_inputs_for_one_output_are_refused_before_any_work(cli, folder):
    write(folder / "a.flac", noisy())
    write(Path("a.wav"), noisy())
    for words in ("in --format wav", "a.wav in/a.wav"):
        status, _, err = cli("enhance", *words.split(), "-o", "out")
        assert (status, "would both be written to out/a.wav" in err, Path("out").exists()) == (1, True, False)


def test_after_kills_the_next_run_finishes_and_tidies(tmp_path):
    for i in range(24):
        write(tmp_path / f"in/{i:02}.wav", np.tile(np.roll(noisy(), i), 8))
    command, out = ([*COMMAND, "enhance", tmp_path / "in", "-o", tmp_path / "out", "--jobs", "2"], tmp_path / "out")
    for delay in np.random.default_rng(0).uniform(0, 0.2, 3):
        before, process = names(out), subprocess.Popen(command)
        until(lambda: set(names(out)) - set(before))  # noqa: B023
        time.sleep(delay)
        process.kill()
        process.wait()
        assert all(soundfile.info(path).frames == 256000 for path in out.glob("*.wav"))
    subprocess.run(command, check=True)
    assert names(out) == names(tmp_path / "in")


def test_four_workers_with_no_home_and_nowhere_to_cache(folder, tmp_path):
    # Numba's own setting for where it may cache; this locator finds no place outside a zip file.
    hostile = {"HOME": "/nonexistent", "NUMBA_CACHE_LOCATOR_CLASSES": "ZipCacheLocator"}
    words = [*COMMAND, "enhance", folder, "--jobs", "4", "--method", "mmse-ggp"]
    done = subprocess.run(words, env=os.environ | hostile, capture_output=True, text=True, check=True)
    assert "compiling" in done.stderr
    assert names(tmp_path / "in.clean") == FILES


def test_a_cluster_finishes_when_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    for i in range(14):
        write(tmp_path / f"in/{i:02}.wav", np.tile(np.roll(noisy(), i), 8))
    dask, where = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    loopback = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        where,
    ]
    processes = [subprocess.Popen([*dask, "scheduler", "--port", "0", *loopback], stderr=subprocess.DEVNULL)]
    try:
        for _ in range(2):
            processes.append(
                subprocess.Popen(
                    [*dask, "worker", "--no-nanny", "--nthreads", "1", *loopback], stderr=subprocess.DEVNULL
                )
            )
        with distributed.Client(scheduler_file=str(where), timeout=90) as client:
            client.wait_for_workers(2, timeout=90)
            address = client.scheduler.address
        processes.append(
            job := subprocess.Popen(
                [*COMMAND, "enhance", "in", "--scheduler", address, "--json"], cwd=tmp_path, stdout=-1
            )
        )
        first = [job.stdout.readline() for _ in range(3)]
        processes[1].kill()
        assert [json.loads(line)["status"] for line in first + job.stdout.readlines()] == ["done"] * 14
        assert job.wait() == 0
    finally:
        for process in processes:
            process.kill()
    assert names(tmp_path / "in.clean") == names(tmp_path / "in")
    assert same_sound(tmp_path / "in.clean/07.wav", voxsift.enhance_file(tmp_path / "in/07.wav"))


def test_only_our_own_outputs_are_passed_over(cli, folder):
    assert cli("enhance", "in/a.wav", "--format", "flac")[0] == 0
    write(Path("e.wav"), -noisy())
    assert cli("enhance", "in/a.wav", "e.wav", "-o", "in/deep", "--jobs", "1")[0] == 0
    cli("enhance", "in", "-o", "out", "--jobs", "1")
    assert names(Path("out")) == FILES


def test_outputs_beside_their_inputs_are_skipped_the_second_time(cli, tmp_path):
    write(tmp_path / "in/a.wav", noisy())
    for status in ("done", "skipped"):
        assert statuses(cli("enhance", "in", "-o", "in", "--format", "flac", "--json")) == [status]


def test_no_example_is_overwritten_and_in_place_is_never_ignored(cli, folder):
    assert "is an input" in cli("learn", "noise", "in", "-o", "in/a.wav", "--overwrite")[2]
    assert "another output" in cli("enhance", "in/a.wav", "--in-place", "-o", "b.wav")[2]
