"""Long runs: an hour of streaming, many streams, ten-hour files, thousands of files, and kills (Linux only)."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

import voxsift
from benchmarks.probe import command
from benchmarks.sets import listing, mix, read, stretch, write_stretch
from benchmarks.speed import COMMAND, race
from benchmarks.tables import publish
from voxsift.evaluation.scores import si_sdr
from voxsift.jobs.ledger import LEDGER
from voxsift.store.fingerprint import fingerprint


def hour(corpus: Path) -> None:
    """An hour at 48 kHz in 10 ms blocks, whose noise changes each minute or gives way to digital silence."""
    speech = np.resize(read(listing(corpus / "train/speech/nathalie")[0], 48000)[0], 60 * 48000)
    noises = [read(path, 48000)[0] for path in listing(corpus / "dev/noise/test")]
    rows = []
    for ms in (20, 5):
        stream, scores, memory = voxsift.Stream(48000, latency_ms=ms), [], []
        times, out = np.ones((60, 6000)), np.ones((6000, 480), np.float32)
        for minute in range(60):
            noisy = mix(speech, noises[minute % 59 % len(noises)], 5) * (minute % 10 != 5)
            for i, block in enumerate(noisy.reshape(out.shape)):
                began = time.perf_counter()
                out[i] = stream.process(block)
                times[minute, i] = time.perf_counter() - began
            scores.append(si_sdr(speech[: -stream.latency], out.ravel()[stream.latency :]))
            memory.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20)
        block_times = " / ".join(f"{1e6 * np.quantile(times, q):.0f}" for q in (0.5, 0.999))
        rows.append([ms, block_times, f"{memory[-1] - memory[1]:+.1f}", f"{scores[0]:.1f} / {scores[-1]:.1f}"])
    header = ("Block time, µs: median / 99.9th percentile", "Memory growth, MB", "SI-SDR, dB: first / last minute")
    publish("hour", ["Delay, ms", *header], rows)


def streams(corpus: Path) -> None:
    """How many streams one core holds, from the time that 200 take when served in turn."""
    rows = []
    for rate, block_ms, ms, isolate in (
        (16000, 10, 20, False),
        (16000, 20, 20, False),
        (16000, 10, 5, False),
        (16000, 20, 20, True),
        (8000, 20, 20, False),
        (8000, 20, 20, True),
    ):
        crowd = [voxsift.Stream(rate, latency_ms=ms, isolate=isolate) for _ in range(200)]
        blocks = stretch(corpus, rate, 20).reshape(-1, rate * block_ms // 1000)

        def second(crowd=crowd, blocks=blocks, count=1000 // block_ms):
            for t in range(count):
                for i, stream in enumerate(crowd):
                    stream.process(blocks[t + 4 * i])

        held = int(len(crowd) / race(second, rounds=3)[0])
        rows.append([f"{rate // 1000} kHz" + ", `isolate`" * isolate, block_ms, ms, held])
    publish("streams", ["", "Block, ms", "Delay, ms", "Streams per core"], rows)


def cores(corpus: Path) -> None:
    """The command's wall time for one long file at 48 kHz, on one core and on two."""
    rows = []
    for label, seconds, channels, flags in (
        ("20 minutes, mono", 1200, 1, []),
        ("10 minutes, two tracks, `--preset podcast`", 600, 2, ["--preset=podcast"]),
    ):
        with tempfile.TemporaryDirectory() as folder:
            path = write_stretch(corpus, Path(folder, "a.wav"), 48000, seconds, channels)
            turns = [[command("enhance", path, f"--jobs={n}", *flags).wall_seconds for n in (1, 2)] for _ in range(2)]
        one, two = np.min(turns, axis=0)
        rows.append([label, *(f"{t:.1f} s, {seconds / t:.0f}x real time" for t in (one, two)), f"{one / two:.2f}x"])
    publish("cores", ["", "One core", "Two cores", "Speed-up"], rows)


def long_files(corpus: Path) -> None:
    """The command's peak memory on two cores, from four minutes to ten hours at 16 kHz."""
    lengths, peaks = {"4 minutes": 240, "1 hour": 3600, "10 hours": 36000}, []
    for seconds in lengths.values():
        with tempfile.TemporaryDirectory() as folder:
            path = write_stretch(corpus, Path(folder, "a.wav"), 16000, seconds)
            peaks.append([command("enhance", path, "--jobs=2"), command("learn", "voice", path)])
    rows = [
        [label, *(f"{costs[i].peak_megabytes:.0f}" for costs in peaks)]
        for i, label in enumerate(("`enhance`", "`learn voice`"))
    ]
    publish("long-files", ["Peak memory, MB", *lengths], rows)


def many_files(corpus: Path) -> None:
    """1,000 files of 3 s, on one core and on two."""
    with tempfile.TemporaryDirectory() as folder:
        clips = _fill(corpus, Path(folder, "in"), 1000, 3)
        cleaning = race(lambda: [voxsift.enhance(clip, 16000) for clip in clips[:20]], rounds=3)[0] / 20

        def clean(jobs):
            output = tempfile.mkdtemp(dir=folder)
            subprocess.run([*COMMAND, "enhance", "in", "-o", output, "--jobs", str(jobs)], cwd=folder, check=True)

        rows = list(enumerate(race(lambda: clean(1), lambda: clean(2), rounds=2, clock=time.perf_counter), 1))
    publish(
        "many-files",
        ["Cores", "Wall time, s", "Speed-up", "Overhead per file, ms"],
        [
            [jobs, f"{t:.1f}", f"{rows[0][1] / t:.2f}x", f"{1000 * (jobs * t / 1000 - cleaning):.1f}"]
            for jobs, t in rows
        ],
    )


def kills(corpus: Path) -> None:
    """Kill a folder job at 100 random moments of its work, checking every file each time, then let it finish."""
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs, whole = (Path(folder, name) for name in ("in", "out", "whole"))
        _fill(corpus, inputs, 40, 20)
        job = [*COMMAND, "enhance", inputs, "--jobs", "2", "-o"]
        subprocess.run([*job, whole], check=True)
        before, expected, partial, interrupted = _contents(inputs), _contents(whole), 0, 0
        for delay in np.random.default_rng(0).uniform(0, 0.3, 100):
            if len(list(outputs.glob("*.wav"))) > 25:
                shutil.rmtree(outputs)
            present, process = set(outputs.glob("*")), subprocess.Popen([*job, outputs])
            while process.poll() is None and not set(outputs.glob("*")) - present:
                time.sleep(0.005)
            time.sleep(delay)
            process.kill()
            interrupted += process.wait() < 0
            partial += sum(fingerprint(path) != expected[path.name] for path in outputs.glob("*.wav"))
        subprocess.run([*job, outputs], check=True)
        wrong = _contents(outputs).items() ^ expected.items()
        row = interrupted, partial, len(_contents(inputs).items() - before.items()), len(wrong)
    header = (
        "Kills in mid-job",
        "Partial outputs",
        "Changed inputs",
        "Missing, wrong or stray files after the next run",
    )
    publish("kills", header, [row])


def _fill(corpus, folder, count, seconds):
    folder.mkdir()
    audio = stretch(corpus, 16000, 60)
    clips = [audio[(start := 997 * i % 600000) : start + 16000 * seconds] for i in range(count)]
    for i, clip in enumerate(clips):
        soundfile.write(folder / f"{i}.wav", clip, 16000)
    return clips


def _contents(folder):
    return {path.name: fingerprint(path) for path in folder.iterdir() if path.name != LEDGER}
