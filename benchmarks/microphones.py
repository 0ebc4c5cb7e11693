"""Several microphones and separate tracks. docs/quality.md describes the scenes."""

from functools import partial
from pathlib import Path

import numpy as np
import soxr
from scipy import signal

import voxsift
from benchmarks.quality import FORMS
from benchmarks.scoring import cell, mean_scores
from benchmarks.sets import load, scene
from benchmarks.speed import race
from benchmarks.tables import publish
from voxsift.evaluation.scores import si_sdr

RATE = 16000
ARRAYS = "pair", "quad", "head", "turns"

_clean = partial(voxsift.enhance, rate=RATE)


def microphones(scenes: Path) -> None:
    """What the other microphones add to the first, and whether the talker stays in place between two ears."""
    rows, ears = [_unprocessed(scenes)], []
    for form, latency_ms in FORMS.items():
        clean = partial(_clean, latency_ms=latency_ms)
        one = [mean_scores(scene(scenes, name), lambda x, clean=clean: clean(x[:, 0])) for name in ARRAYS]
        rows.append([f"{form}, first microphone alone", *map(cell, one)])
        for label, mono in {"all microphones": False, "`mono=True`": True}.items():
            together = [mean_scores(scene(scenes, name), partial(clean, mono=mono)) for name in ARRAYS]
            rows.append([f"{form}, {label}", *(cell(a - b, "+") for a, b in zip(together, one, strict=True))])
        errors = [np.abs(_cues(clean(x)) - _cues(speech)) for speech, x in scene(scenes, "head")]
        ears.append([form, *(f"{np.mean(e):.2f}, at worst {max(e):.2f}" for e in np.transpose(errors))])
    publish("microphones", ["", *ARRAYS], rows)
    publish("ears", ["", "Level difference, dB", "Time difference, ms"], ears)


def microphone_peers(scenes: Path) -> None:
    """pyroomacoustics' blind separation, each time by its best output. It takes several minutes."""
    rows = [_unprocessed(scenes)]
    for label, method in {"AuxIVA": "auxiva", "FastMNMF2": "fastmnmf2"}.items():
        cells = []
        for name in ARRAYS:
            pairs = [(speech[:, 0], _separated(method, x).T) for speech, x in scene(scenes, name)]
            cells.append(cell(mean_scores([(s, max(y, key=partial(si_sdr, s))) for s, y in pairs], lambda y: y)))
        rows.append([label, *cells])
    publish("microphone-peers", ["", *ARRAYS], rows)


def microphone_speed(scenes: Path) -> None:
    """The cost of more channels and of the room stage, against that of one channel, and FastMNMF2's."""
    quad = scene(scenes, "quad")[0][1]
    x = soxr.resample(quad, RATE, 48000)
    cases = {
        "One channel": (x[:, 0], {}),
        "One channel, `dereverb=True`": (x[:, 0], {"dereverb": True}),
        "Two identical channels": (x[:, [0, 0]], {}),
        "Two separate tracks": (np.c_[x[:, 0], x[::-1, 1]], {}),
        "Two microphones": (x[:, :2], {}),
        "Two microphones, `mono=True`": (x[:, :2], {"mono": True}),
        "Four microphones": (x, {}),
        "Four microphones, `mono=True`": (x, {"mono": True}),
    }
    times = [
        race(*(partial(voxsift.enhance, y, 48000, latency_ms=ms, **options) for y, options in cases.values()))
        for ms in (None, 20)
    ]
    rows = [[label, *(f"{t[i] * 1e3 * 48000 / len(x):.1f}" for t in times)] for i, label in enumerate(cases)]
    publish("microphone-speed", ["ms of CPU for each second, at 48 kHz", "Files", "20 ms"], rows)
    ours, theirs = race(partial(_clean, quad, mono=True), partial(_separated, "fastmnmf2", quad), rounds=2)
    row = ["Four microphones to one, 10 s at 16 kHz", f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.0f}x"]
    publish("microphone-race", ["", "voxsift, files", "FastMNMF2", "Lead"], [row])


def tracks(corpus: Path) -> None:
    """Whether separate tracks are left apart, and whether a centred voice stays in the centre."""
    pairs = load(corpus, "dns")
    voices, noises = (
        [x / x.std() for x in xs] for xs in zip(*((p.clean, p.noisy - p.clean) for p in pairs), strict=True)
    )
    first = np.arange(len(voices[0])) // (3 * RATE) % 2
    rows = []
    for label, bleed in {"None": 0, "12 dB down": 0.25, "6 dB down": 0.5, "3 dB down": 0.7}.items():
        cells = []
        for latency_ms in FORMS.values():
            changes = []
            for i in range(10):
                own = np.c_[voices[i] * first, voices[i + 10] * (1 - first)]
                speech = own + bleed * np.roll(own[:, ::-1], 50, axis=0)
                x = speech + 0.18 * np.c_[noises[i], noises[i + 7]]
                ours, alone = (_clean(x, latency_ms=latency_ms, link_channels=link) for link in (None, False))
                changes += [si_sdr(s, a) - si_sdr(s, b) for s, a, b in zip(speech.T, ours.T, alone.T, strict=True)]
            cells.append(f"{np.mean(changes):+.1f}, at worst {min(changes):+.1f}")
        rows.append([label, *cells])
    publish("tracks", ["The other voice", *FORMS], rows)
    rows = []
    for label, link in {"Each channel alone": False, "By default": None}.items():
        cells = []
        for latency_ms in FORMS.values():
            mixtures = ((voices[i], voices[i][:, None] + 0.56 * np.c_[noises[i], noises[i + 7]]) for i in range(10))
            swings = [_swings(voice, _clean(x, latency_ms=latency_ms, link_channels=link)) for voice, x in mixtures]
            cells.append(f"{max(map(max, swings)):.1f} dB, {np.mean(np.concatenate(swings) > 4):.1%}")
        rows.append([label, *cells])
    publish("centre", ["", *FORMS], rows)


def _cues(ears):
    """The ratio of the two ears' levels in dB, and the lag of their greatest correlation in ms."""
    left, right = soxr.resample(ears, RATE, 6 * RATE).T
    near = signal.correlate(left, right)[len(left) - 97 : len(left) + 96]
    return np.array([20 * np.log10(left.std() / right.std()), (np.argmax(near) - 96) / 96])


def _swings(voice, y):
    """How much more of the voice one side keeps than the other, in each 100 ms within 20 dB of the loudest."""
    left, right, whole = (np.abs(np.sum((x * voice).reshape(-1, RATE // 10), axis=1)) for x in (*y.T, voice))
    spoken = whole > whole.max() / 100
    return np.abs(20 * np.log10(left[spoken] / right[spoken]))


def _separated(method, x):
    """As many outputs as microphones, each as the first microphone hears it, after 20 iterations."""
    import pyroomacoustics

    np.random.seed(0)  # noqa: NPY002 - FastMNMF2 starts from the global generator
    frames = signal.ShortTimeFFT(signal.get_window("hann", 2048), 512, RATE)
    sources = getattr(pyroomacoustics.bss, method)(frames.stft(x.T).T, n_iter=20)
    return frames.istft(sources.T, k1=len(x)).T


def _unprocessed(scenes):
    return ["Unprocessed", *(cell(mean_scores(scene(scenes, name), lambda x: x)) for name in ARRAYS)]
