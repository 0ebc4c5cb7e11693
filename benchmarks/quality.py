"""PESQ, STOI and SI-SDR on the test sets."""

from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import signal

import voxsift
from benchmarks import peers
from benchmarks.sets import SETS, clips, listing, load, mix, read
from benchmarks.tables import interval, publish
from voxsift.evaluation.scores import pesq, si_sdr, stoi
from voxsift.methods import METHODS

OWN, ANOTHER = "the noise's own sample", "another noise's sample"


def quality(corpus: Path) -> None:
    """guided at each delay, beside the installable peers."""
    guided = partial(_voxsift, latency_ms=20)
    systems = {
        ("Unprocessed", ""): (_unprocessed, None),
        ("noisereduce", "whole file"): (peers.noisereduce, None),
        ("noisereduce, stationary, noise sample", "whole file"): (peers.noisereduce, OWN),
        ("WebRTC", "16"): (peers.webrtc, None),
        ("RNNoise", "30"): (peers.rnnoise, None),
        ("**voxsift**", "20"): (guided, None),
        ("**voxsift**, noise profile", "20"): (guided, OWN),
        ("**voxsift**, for files", "50"): (_voxsift, None),
        ("**voxsift**, for files, noise profile", "50"): (_voxsift, OWN),
        **{("**voxsift**", str(ms)): (partial(_voxsift, latency_ms=ms), None) for ms in (10, 5, 2)},
    }
    results = _table("quality", ["", "Delay, ms"], systems, corpus)
    before, rows = results["Unprocessed", ""], []
    for label, after in results.items():
        if "voxsift" in label[0] and "profile" not in label[0]:
            changes = [after[name][:, 2] - before[name][:, 2] for name in SETS]
            rows.append(
                [label[1], *(f"{change.min():+.1f} dB, {np.sum(change < -1)} of {len(change)}" for change in changes)]
            )
    publish("worst", ["Delay, ms", *SETS], rows)


def methods(corpus: Path) -> None:
    """The papers' methods with their bundled general models."""
    systems = {(f"`{name}`",): (partial(_voxsift, method=name), None) for name in METHODS if name != "guided"}
    _table("methods", [""], {("Unprocessed",): (_unprocessed, None), **systems}, corpus)


def ablation(corpus: Path) -> None:
    """What the network and a noise profile add to the factorisation, at 20 ms."""
    stages = {
        "Our factorisation alone": ({"guide": False}, None),
        "Our factorisation alone, noise profile": ({"guide": False}, OWN),
        "With the network (the default)": ({}, None),
        "With it and the noise's profile": ({}, OWN),
        "With it and another noise's profile": ({}, ANOTHER),
    }
    systems = {
        (label,): (partial(_voxsift, method=voxsift.Guided(**settings), latency_ms=20), sample)
        for label, (settings, sample) in stages.items()
    }
    _table("ablation", [""], systems, corpus, ("dns", "known-noise"))


def voices(corpus: Path) -> None:
    """What a voice profile gains, in babble and against one other talker, and what the wrong one costs."""
    arctic = corpus / "dev/arctic"
    profiles = {folder.name: voxsift.learn_voice(clips(folder), 16000) for folder in listing(arctic / "enrol")}
    babble, sentences = read(corpus / "dev/noise/test/babble.flac")[0], listing(arctic / "test")
    rows = []
    for label, snr_db, own in (
        ("Babble, 0 dB", 0, True),
        ("Babble, 5 dB", 5, True),
        ("The other speaker, 0 dB", 0, True),
        ("Babble, 5 dB, the wrong profile", 5, False),
    ):
        gains = []
        for i, path in enumerate(sentences):
            clean, rival = read(path)[0], read(sentences[(i + len(sentences) // 2) % len(sentences)])[0]
            noisy = mix(clean, babble if "Babble" in label else rival, snr_db, 8000 * i)
            voice = next(profile for name, profile in profiles.items() if path.name.startswith(name) == own)
            without, with_it = (
                _scores(clean, voxsift.enhance(noisy, 16000, voice=v, latency_ms=20), 16000) for v in (None, voice)
            )
            gains.append(np.subtract(with_it, without))
        rows.append([label, *map(interval, np.transpose(gains), (2, 3, 1))])
    publish("voices", ["Noise", "PESQ", "STOI", "SI-SDR, dB"], rows)


def treble(corpus: Path) -> None:
    """Speech and noise above 8 kHz, and what becomes of clean speech."""
    high = partial(signal.sosfiltfilt, signal.butter(10, 8000, "highpass", fs=48000, output="sos"))
    rows = []
    for label, options in (("For files", {}), ("20 ms", {"latency_ms": 20}), ("5 ms", {"latency_ms": 5})):
        kept, quieter = [], []
        for pair in load(corpus, "voicebank-48k"):
            clean, noisy, cleaned = (
                high(x)[: len(x) // 480 * 480].reshape(-1, 480)
                for x in (pair.clean, pair.noisy, voxsift.enhance(pair.noisy, 48000, **options))
            )
            energy = np.sum(clean**2, axis=1)
            pauses = energy < np.quantile(energy, 0.3)
            kept.append(20 * np.log10(np.sum(clean * cleaned) / energy.sum()))
            quieter.append(10 * np.log10(np.sum(cleaned[pauses] ** 2) / np.sum(noisy[pauses] ** 2)))
        intact = [(x, voxsift.enhance(x, 16000, **options)) for x in clips(corpus / "dev/arctic/test")]
        ratios, levels = (
            [_above_rumble(x, y) for x, y in intact],
            [20 * np.log10(y.std() / x.std()) for x, y in intact],
        )
        studio = [_above_rumble(p.clean, voxsift.enhance(p.clean, 16000, **options)) for p in load(corpus, "voicebank")]
        rows.append(
            [
                label,
                f"{np.mean(kept):+.1f}",
                f"{np.mean(quieter):+.1f}",
                f"{np.mean(ratios):.1f} ({min(ratios):.1f})",
                f"{np.mean(levels):+.2f} ({min(levels):+.2f})",
                f"{np.mean(studio):.1f} ({min(studio):.1f})",
            ]
        )
    publish(
        "treble",
        [
            "",
            "Speech above 8 kHz, dB",
            "Noise above 8 kHz, dB",
            "Clean speech: SI-SDR, dB (worst)",
            "Clean speech: level, dB (worst)",
            "VoiceBank's clean files: SI-SDR, dB (worst)",
        ],
        rows,
    )


def _table(name, header, systems, corpus, sets=SETS):
    """Score each (function, noise sample) on each set. Those that take a sample run on known-noise only."""
    with ProcessPoolExecutor() as pool:
        jobs = {
            label: {
                s: pool.submit(_score_set, system, sample, corpus, s) for s in sets if not sample or s == "known-noise"
            }
            for label, (system, sample) in systems.items()
        }
        results = {label: {s: job.result() for s, job in row.items()} for label, row in jobs.items()}
    cell = "{:.2f} / {:.3f} / {:.1f}"
    publish(
        name,
        [*header, *sets],
        [
            [*label, *(cell.format(*row[s].mean(axis=0)) if s in row else "" for s in sets)]
            for label, row in results.items()
        ],
    )
    return results


def _score_set(system, sample, corpus, name):
    pairs, scores = load(corpus, name), []
    for i, pair in enumerate(pairs):
        source = pairs[(i + len(pairs) // 2) % len(pairs)] if sample == ANOTHER else pair
        extra = {"noise": read(source.noise_sample)[0]} if sample else {}
        scores.append(_scores(pair.clean, system(pair.noisy, pair.rate, **extra), pair.rate))
    return np.array(scores)


def _scores(clean, test, rate):
    return [score(clean, test, rate) for score in (pesq, stoi, si_sdr)]


def _above_rumble(clean, test):
    """SI-SDR above 65 Hz, at 16 kHz."""
    high = signal.butter(8, 65, "highpass", fs=16000, output="sos")
    return si_sdr(signal.sosfiltfilt(high, clean), signal.sosfiltfilt(high, test))


def _unprocessed(noisy, rate):
    return noisy


def _voxsift(noisy, rate, noise=None, **options):
    return voxsift.enhance(noisy, rate, noise=None if noise is None else _profile(noise.tobytes(), rate), **options)


@cache
def _profile(sample, rate):
    return voxsift.learn_noise(np.frombuffer(sample, np.float32), rate)
