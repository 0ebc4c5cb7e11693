"""Every method and learner, through every interface, at several lengths, rates and channel counts."""

import itertools
import tempfile
from pathlib import Path

from benchmarks.probe import probe
from benchmarks.sets import write_stretch
from benchmarks.tables import publish
from voxsift.methods import DEFAULT, METHODS, method_class

FORMS = list(itertools.product((8000, 16000, 48000), (1, 2)))


def grid(corpus: Path, *, every_hour: bool = False) -> None:
    """CPU time per second of audio for 1 s, a minute and an hour, and the peak memory of the longest.

    Args:
        corpus: The corpus folder.
        every_hour: Time the hour in every cell, which takes hours. Otherwise only at 16 kHz in mono, and
            for the default method at 48 kHz in stereo too.
    """
    rows = [("enhance", method, door) for method in METHODS for door in ("Python", "Stream", "command")]
    rows += [
        (kind, method, door)
        for method in METHODS
        for kind in method_class(method).learns
        for door in ("Python", "command")
    ]
    cells = {row: [] for row in rows}
    for rate, channels in FORMS:
        with tempfile.TemporaryDirectory() as folder:
            paths = {}
            for job, method, door in rows:
                hour = every_hour or (rate, channels) == (16000, 1) or (rate, channels, method) == (48000, 2, DEFAULT)
                lengths = [1] * (job != "voice") + [60] + [3600] * hour
                for s in set(lengths) - set(paths):
                    paths[s] = write_stretch(corpus, Path(folder, f"{s}.wav"), rate, s, channels)
                batches = [[s] for s in lengths] if door == "command" else [lengths]
                found = [x for batch in batches for x in probe(job, door, method, *(paths[s] for s in batch))]
                costs = [f"{float(f'{1000 * cpu / s:.2g}'):g}" for s, (cpu, _) in zip(lengths, found, strict=True)]
                cells[job, method, door].append(f"{' / '.join(['-'] * (job == 'voice') + costs)} ({found[-1][1]:.0f})")
    header = [f"{rate // 1000} kHz {('mono', 'stereo')[channels - 1]}" for rate, channels in FORMS]
    publish("grid", ["", "", *header], [[f"`{m}`", d, *row] for (j, m, d), row in cells.items() if j == "enhance"])
    publish(
        "grid-learning",
        ["", "", *header],
        [[f"`{m}` {j}", d, *row] for (j, m, d), row in cells.items() if j != "enhance"],
    )
