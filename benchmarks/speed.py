"""CPU time on one thread, beside the fastest alternative in the same run."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import soundfile
from sklearn.decomposition import NMF, non_negative_factorization

import voxsift
from benchmarks import peers
from benchmarks.sets import clips, stretch
from benchmarks.tables import figure, publish
from voxsift.dsp.nmf import Divergence, fit_activations, pack, train_entries
from voxsift.frames.analysis import spectrogram
from voxsift.methods import DEFAULT, METHODS, method_class
from voxsift.methods.papers.banded import training_spectra
from voxsift.store.profile import bundled

COMMAND = [sys.executable, "-m", "voxsift"]
_SCRIPT = """import sys, scipy.signal, soundfile
sys.modules["torch"] = None  # as if it were not installed
import noisereduce
del sys.modules["torch"]
samples, rate = soundfile.read(sys.argv[1])
soundfile.write(sys.argv[2], noisereduce.reduce_noise(samples, rate), rate)"""


def speed(corpus: Path) -> None:
    """The default method through each interface, beside RNNoise, WebRTC and noisereduce."""
    _against_rnnoise(stretch(corpus, 48000, 60))
    audio = stretch(corpus, 16000, 20)
    times = race(*(partial(_feed, x.process, audio, 160) for x in (voxsift.Stream(16000), peers.suppressor())))
    rows = [_row("`Stream`, 10 ms blocks, 16 kHz, 20 ms delay", "WebRTC", times / 20, "ms/s")]
    for rate, seconds in ((48000, 60), (16000, 60), (16000, 1)):
        audio = stretch(corpus, rate, seconds)
        times = race(*(partial(clean, audio, rate) for clean in (voxsift.enhance, peers.noisereduce)), rounds=3)
        rows.append(_row(f"`enhance`, {seconds} s, {rate // 1000} kHz", "noisereduce", times / seconds, "ms/s"))
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "a.wav"), Path(folder, "b.wav")
        soundfile.write(source, stretch(corpus, 16000, 3), 16000)
        ours = partial(_run, *COMMAND, "enhance", source, "-o", target, "--overwrite")
        times = race(ours, partial(_run, sys.executable, "-c", _SCRIPT, source, target), clock=time.perf_counter)
        rows.append(_row("The command on a 3 s file, wall time", "a noisereduce script", times, "ms"))
        first = race(lambda: ours(NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder)), rounds=1, clock=time.perf_counter)
    rows.append(["Its first run, which compiles", f"{first[0]:.1f} s", "", ""])
    helping = race(partial(_run, *COMMAND, "--help"), clock=time.perf_counter)
    rows.append(["`voxsift --help`", f"{1000 * helping[0]:.0f} ms", "", ""])
    publish("speed", ["Work", "voxsift", "Peer", "Speed against the peer"], rows)


def kernels(corpus: Path) -> None:
    """The papers' solvers beside scikit-learn and NumPy, and every method's cost."""
    warnings.simplefilter("ignore")  # scikit-learn says that a fixed number of steps did not converge
    method, audio = voxsift.Parametric("power"), stretch(corpus, 8000, 30)
    framing = method.framing(8000, None)
    spectra = np.abs(spectrogram(audio, framing)) ** 2
    spectra = np.maximum(spectra / spectra.mean(axis=1, keepdims=True), np.float32(1e-6))
    entries = np.vstack(
        [method._entries(bundled(f"parametric-{kind}"), framing.frequencies) for kind in ("voice", "noise")]
    ).astype(np.float32)
    settings = {"solver": "mu", "tol": 0, "random_state": 0}

    def theirs():
        return non_negative_factorization(
            spectra, H=entries, n_components=72, update_H=False, beta_loss=0, max_iter=50, **settings
        )[0]

    goal, ours = _divergence(spectra, theirs() @ entries, 0), partial(fit_activations, spectra, pack(entries))
    steps = next(n for n in range(1, 99) if _divergence(spectra, ours(n, 0.9) @ entries, 0) <= goal)
    times = race(partial(ours, steps, 0.9), theirs)
    label = f"Itakura-Saito activations, to the peer's 50-step divergence ({steps} steps)"
    rows = [_row(label, "scikit-learn", 1000 * times / len(spectra), "µs/frame")]

    speech = [clip[:16000] for clip in clips(corpus / "train/speech/librispeech", 16000)[:40]]
    examples = {
        "40 s of 40 speakers": training_spectra(speech, method.framing(16000, None), "magnitude") + np.float32(1e-4),
        "30 s of noisy speech": np.sqrt(spectra),
    }
    for (source, data), (beta, name) in itertools.product(examples.items(), enumerate(get_args(Divergence))):
        peer = NMF(32, init="random", beta_loss=beta, max_iter=200, **settings)
        goal = _divergence(data, peer.fit_transform(data) @ peer.components_, beta)
        train = partial(train_entries, data, 32, name)
        steps = next(n for n in range(10, 400, 5) if _divergence(data, np.dot(*train(n)[::-1]), beta) <= goal)
        label = f"{name.title()} training on {source}, to the peer's 200-step loss ({steps} steps)"
        rows.append(_row(label, "scikit-learn", race(partial(train, steps), partial(peer.fit, data)), "ms"))

    times = race(
        partial(_feed, voxsift.Stream(8000, method=method).process, audio, framing.hop),
        partial(_numpy_loop, audio, framing, entries),
    )
    rows.append(_row("`parametric` as in Table I, `Stream`", "a NumPy loop", times / 30, "ms/s"))
    publish("solvers", ["Work", "voxsift", "Peer", "Speed against the peer"], rows)
    _methods(corpus)


def race(*works, rounds=5, clock=time.process_time):
    """The least time of each, in seconds. They take turns, so that a busy spell affects all alike."""
    times = np.empty((rounds, len(works)))
    for turn, which in np.ndindex(times.shape):
        began = clock()
        works[which]()
        times[turn, which] = clock() - began
    return times.min(axis=0)


def _against_rnnoise(minute):
    part, blocks = minute[: len(minute) // 3], "`Stream`, 10 ms blocks"
    streams = {
        f"{blocks}, 20 ms delay": {},
        f"{blocks}, 5 ms delay": {"latency_ms": 5},
        f"{blocks}, 2 ms delay": {"latency_ms": 2},
        f"{blocks}, `isolate`": {"isolate": True},
        f"{blocks}, `dereverb`": {"dereverb": True},
    }
    works = {label: partial(_feed, voxsift.Stream(48000, **own).process, part, 480) for label, own in streams.items()}
    works["`enhance`, `latency_ms=20`"] = partial(voxsift.enhance, minute, 48000, latency_ms=20)
    works["`enhance`, the file model"] = partial(voxsift.enhance, minute, 48000)
    works["RNNoise's wheel"] = partial(_feed, peers.Rnnoise().process, part * 32768, 480)
    costs = race(*works.values()) * 48000 / [len(minute if "`enhance`" in label else part) for label in works]
    rows = {
        label: [label, figure(1000 * cost, 3), f"{lead:.1f}x", f"{lead / peers.PROPER_BUILD:.1f}x"]
        for label, cost, lead in zip(works, costs, costs[-1] / costs, strict=True)
    }
    header = ["At 48 kHz", "CPU, ms per second", "Speed against RNNoise's wheel", "Against a proper build"]
    publish("rnnoise", header, rows.values())
    publish(
        "lead", header, [row for label, row in rows.items() if label.endswith(("20 ms delay", "5 ms delay", "model"))]
    )


def _methods(corpus):
    noise = np.resize(clips(corpus / "train/noise/speech-commands", 16000)[0], 160000)
    speech = np.concatenate(clips(corpus / "train/speech/kerstin", 16000))[: 300 * 16000]
    audio, rows = stretch(corpus, 16000, 20), []
    for name in METHODS:
        cleaning = learning = ["", ""]
        if name != DEFAULT:  # which has tables of its own
            stream = partial(_feed, voxsift.Stream(16000, method=name).process, audio, 160)
            times = race(partial(voxsift.enhance, audio, 16000, method=name), stream, rounds=3)
            cleaning = [figure(1000 * t / 20) for t in times]
        if method_class(name).learns:
            learners = partial(voxsift.learn_noise, noise), partial(voxsift.learn_voice, speech)
            learning = [f"{t:.2f} s" for t in race(*(partial(x, 16000, method=name) for x in learners), rounds=2)]
        rows.append([f"`{name}`", *cleaning, *learning])
    publish(
        "method-costs", ["", "`enhance`, ms/s", "`Stream`, ms/s", "`learn_noise`, 10 s", "`learn_voice`, 5 min"], rows
    )


def _row(work, peer, seconds, unit):
    ours, theirs = (f"{figure(1000 * x, 3)} {unit}" for x in seconds)
    return [work, ours, f"{peer}: {theirs}", f"{seconds[1] / seconds[0]:.2g}x"]


def _feed(process, audio, size):
    for block in audio.reshape(-1, size):
        process(block)


def _run(*words, **variables):
    subprocess.run(words, check=True, capture_output=True, env=os.environ | variables)


def _divergence(data, model, beta):
    ratio = data / model.astype(float)
    return np.sum(data * np.log(ratio) - data + model if beta else ratio - np.log(ratio) - 1)


def _numpy_loop(audio, framing, entries):
    """Equations 18 and 19, frame by frame."""
    out, window = np.zeros_like(audio), framing.analysis_window
    for start in range(0, len(audio) - framing.size, framing.hop):
        spectrum = np.fft.rfft(audio[start : start + framing.size] * window)
        power, activations = (np.abs(spectrum) ** 2 + 1e-12, np.full(len(entries), 1 / len(entries), np.float32))
        for _ in range(50):
            inverse = 1 / (activations @ entries)
            activations *= (entries @ (power * inverse * inverse)) / (entries @ inverse)
        gain = (activations[:64] @ entries[:64]) / (activations @ entries)
        out[start : start + framing.size] += window * np.fft.irfft(spectrum * gain)
