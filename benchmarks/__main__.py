import os
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy loads

import cyclopts

from benchmarks import (
    cepstral_paper,
    endurance,
    finishing,
    grid,
    microphones,
    parametric_paper,
    quality,
    recognition,
    scenes,
    speed,
)

app = cyclopts.App(name="python -m benchmarks", help="Measure voxsift, and rewrite the tables in docs/.")
for command in (
    quality.quality,
    quality.methods,
    quality.ablation,
    quality.voices,
    quality.treble,
    scenes.real,
    scenes.wordless,
    scenes.talkers,
    microphones.microphones,
    microphones.microphone_peers,
    microphones.microphone_speed,
    microphones.tracks,
    microphones.room,
    finishing.finishing,
    finishing.assessing,
    parametric_paper.parametric_paper,
    cepstral_paper.cepstral_paper,
    recognition.recognition,
    speed.speed,
    speed.kernels,
    grid.grid,
    endurance.hour,
    endurance.streams,
    endurance.long_files,
    endurance.many_files,
    endurance.kills,
):
    app.command(command)


@app.command
def peers(corpus: Path) -> None:
    """voxsift and the installable peers side by side: quality on all sets, then speed."""
    quality.quality(corpus)
    speed.speed(corpus)


if __name__ == "__main__":
    app()
