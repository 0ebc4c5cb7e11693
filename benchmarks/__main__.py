import os

from llvmlite.binding import get_host_cpu_features

# All of this must come before NumPy and Numba load. The processes that a benchmark starts inherit it.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
if get_host_cpu_features().get("avx512f") and not os.environ.get("KEEP_AVX512"):
    os.environ |= {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+avx,+avx2,+fma,+f16c,+bmi,+bmi2",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "OPENBLAS_CORETYPE": "Haswell",
    }

import cyclopts

from benchmarks import (
    cepstral_paper,
    endurance,
    finishing,
    headline,
    microphones,
    options,
    parametric_paper,
    quality,
    recognition,
    scenes,
    speed,
)

app = cyclopts.App(
    name="python -m benchmarks",
    help="Measure voxsift, and rewrite the tables in README.md and docs/. AVX-512 is off, unless KEEP_AVX512 is set.",
)
for command in (
    quality.quality,
    quality.real,
    headline.headline,
    quality.methods,
    quality.ablation,
    quality.voices,
    quality.treble,
    quality.room,
    scenes.wordless,
    scenes.talkers,
    scenes.isolating,
    microphones.microphones,
    microphones.microphone_peers,
    microphones.microphone_speed,
    microphones.tracks,
    finishing.declipping,
    finishing.evening,
    finishing.loudness,
    finishing.assessing,
    finishing.finishing_speed,
    parametric_paper.parametric_paper,
    cepstral_paper.cepstral_paper,
    recognition.recognition,
    speed.speed,
    speed.kernels,
    options.options,
    endurance.hour,
    endurance.streams,
    endurance.cores,
    endurance.long_files,
    endurance.many_files,
    endurance.kills,
):
    app.command(command)

if __name__ == "__main__":
    app()
