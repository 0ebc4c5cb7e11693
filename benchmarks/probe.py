"""One measurement, in a process of its own so that its peak memory is its own (Linux only).

It prints the CPU seconds and the peak megabytes so far, for each file. The command's time includes its start.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path


def probe(job, door, method, *paths):
    """`job` is enhance, voice or noise; `door` is Python, Stream or command."""
    words = [sys.executable, "-m", "benchmarks.probe", job, door, method, *paths]
    return json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def _command(job, method, path):
    from voxsift.cli import main

    words = ["enhance", path, "--jobs", "1"] if job == "enhance" else ["learn", job, path]
    target = Path(path).with_stem("result")
    if main([*words, "-o", str(target), "--method", method, "--overwrite"]):
        raise SystemExit(1)
    target.unlink()
    return time.process_time()


def _library(job, door, method, path):
    import soundfile

    import voxsift

    rate, channels = (info := soundfile.info(path)).samplerate, info.channels
    if door == "Stream":
        stream, total = voxsift.Stream(rate, channels, method=method), 0.0
        for second in soundfile.blocks(path, rate, dtype="float32"):
            began = time.process_time()
            for block in second.reshape(100, -1, channels):
                stream.process(block)
            total += time.process_time() - began
        return total
    samples = soundfile.read(path, dtype="float32")[0]
    work = getattr(voxsift, job if job == "enhance" else f"learn_{job}")
    work(samples[: 6 * rate], rate, method=method)
    began = time.process_time()
    work(samples, rate, method=method)
    return time.process_time() - began


def _peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


if __name__ == "__main__":
    job, door, method, *paths = sys.argv[1:]
    results = [
        (_command(job, method, path) if door == "command" else _library(job, door, method, path), _peak_megabytes())
        for path in paths
    ]
    print(json.dumps(results))
