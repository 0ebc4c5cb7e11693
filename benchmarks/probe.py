"""One measurement, in a process of its own so that its peak memory is its own (Linux only)."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float
    compiled: bool


def probe(door, path, keywords):
    """Clean the file at `path` through Python, `Stream` or the command. No time includes compiling."""
    if door != "The command":
        return _in_a_process("library", door, path, json.dumps(keywords))
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in keywords.items()]
    return command("enhance", path, "--jobs=1", *flags)


def command(*words):
    """The cost of the voxsift command, with its start. Its output goes beside the last of the paths in `words`."""
    target = next(word for word in words[::-1] if isinstance(word, Path)).with_stem("result")
    for _ in range(2):
        cost = _in_a_process("command", *words, "-o", target)
        target.unlink()
        if not cost.compiled:
            break
    return cost


def _in_a_process(*words):
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "benchmarks.probe", *words], check=True, stdout=subprocess.PIPE)
    cpu_seconds, *rest = json.loads(done.stdout.splitlines()[-1])
    return Cost(cpu_seconds, time.perf_counter() - began, *rest)


def _command(*words):
    from voxsift.cli import main

    if main(list(words)):
        raise SystemExit(1)
    return time.process_time()


def _library(door, path, keywords):
    import soundfile

    import voxsift

    keywords, rate, channels = json.loads(keywords), (info := soundfile.info(path)).samplerate, info.channels
    if door == "`Stream`":
        stream, total = voxsift.Stream(rate, channels, **keywords), 0.0
        for second in soundfile.blocks(path, rate, dtype="float32"):
            began = time.process_time()
            for block in second.reshape(100, -1, channels):
                stream.process(block)
            total += time.process_time() - began
        return total
    samples = soundfile.read(path, dtype="float32")[0]
    voxsift.enhance(samples[:rate], rate, **keywords)
    began = time.process_time()
    voxsift.enhance(samples, rate, **keywords)
    return time.process_time() - began


if __name__ == "__main__":
    from voxsift.kernels.jit import when_compiling

    compiled = []
    when_compiling(lambda: compiled.append(True))
    seconds = {"command": _command, "library": _library}[sys.argv[1]](*sys.argv[2:])
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    print(json.dumps([seconds, peak, bool(compiled)]))
