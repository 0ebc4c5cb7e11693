"""PESQ, STOI and SI-SDR on the test sets."""

from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import signal

import voxsift
from benchmarks import peers
from benchmarks.headline import headline
from benchmarks.scoring import cell, mean_scores, remembered, scores
from benchmarks.sets import SETS, clips, listing, load, mix, read, scene
from benchmarks.tables import interval, publish
from voxsift.evaluation.scores import si_sdr
from voxsift.methods import METHODS

OWN, ANOTHER = "the noise's own sample", "another noise's sample"
FORMS = {"Files": None, "20 ms": 20, "5 ms": 5}


def quality(corpus: Path) -> None:
    """The file model, and the live one at each delay, beside the installable peers."""
    results, rows = _table("quality", ["", "Delay, ms"], _systems(), corpus), []
    harsh = load(corpus, "noizeus at 0 dB")
    for label, (system, sample) in _systems().items():
        if "voxsift" in label[0] and not sample:
            changes = [results[label][name][:, 2] - results["Unprocessed", ""][name][:, 2] for name in SETS]
            changes.append(np.array([si_sdr(c, system(x, rate)) - si_sdr(c, x) for c, x, rate, *_ in harsh]))
            rows.append([label[1], *(f"{each.min():+.1f} dB, {np.sum(each < -1)} of {len(each)}" for each in changes)])
    publish("worst", ["Delay, ms", *SETS, "noizeus at 0 dB"], rows)
    headline()


def real(corpus: Path) -> None:
    """DNSMOS P.835 on recordings that have no clean original."""
    rows = []
    for label, (system, sample) in _systems((20, 5)).items():
        if not sample:
            opinions = [_dnsmos(np.clip(system(x, 16000), -1, 1)) for x in clips(corpus / "dev/real", 16000)]
            rows.append([*label, "{:.2f} / {:.2f} / {:.2f}".format(*np.mean(opinions, axis=0))])
    publish("real", ["", "Delay, ms", "real"], rows)
    headline()


def methods(corpus: Path) -> None:
    """The papers' methods with their bundled general models."""
    systems = {(f"`{name}`",): (partial(_voxsift, method=name), None) for name in METHODS if name != "guided"}
    _table("methods", [""], {("Unprocessed",): (_unprocessed, None), **systems}, corpus)


def ablation(corpus: Path) -> None:
    """What the network and a noise profile add to the factorisation, at 20 ms."""
    stages = {
        "Our factorisation alone": ({"guide": False}, None),
        "Our factorisation alone, noise profile": ({"guide": False}, OWN),
        "The network alone": ({"factorise": False}, None),
        "Both (the default)": ({}, None),
        "Both, with the noise's profile": ({}, OWN),
        "Both, with another noise's profile": ({}, ANOTHER),
    }
    systems = {
        (label,): (partial(_voxsift, method=voxsift.Guided(**settings), latency_ms=20), sample)
        for label, (settings, sample) in stages.items()
    }
    _table("ablation", [""], {("Unprocessed",): (_unprocessed, None), **systems}, corpus, ("dns", "known-noise"))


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
                scores(clean, voxsift.enhance(noisy, 16000, voice=v, latency_ms=20), 16000) for v in (None, voice)
            )
            gains.append(np.subtract(with_it, without))
        rows.append([label, *map(interval, np.transpose(gains), (2, 3, 1))])
    publish("voices", ["Noise", "PESQ", "STOI", "SI-SDR, dB"], rows)


def treble(corpus: Path) -> None:
    """Speech and noise above 8 kHz, and what becomes of clean speech."""
    high = partial(signal.sosfiltfilt, signal.butter(10, 8000, "highpass", fs=48000, output="sos"))
    rows = []
    for label, latency_ms in FORMS.items():
        options, kept, quieter = {"latency_ms": latency_ms}, [], []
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


def room(scenes: Path, corpus: Path) -> None:
    """What `dereverb` gains in rooms, and costs on dry speech."""
    rooms, dns = scene(scenes, "rooms"), [pair[:2] for pair in load(corpus, "dns")]
    rows = [["Unprocessed", cell(mean_scores(rooms, lambda x: x)[:2]), "", "", ""]]
    for form, latency_ms in FORMS.items():
        plain, dry = (partial(_voxsift, rate=16000, latency_ms=latency_ms, dereverb=on) for on in (False, True))
        kept = [_above_rumble(x, dry(x)) for x in clips(corpus / "dev/arctic/test")]
        cells = [cell(mean_scores(rooms, clean)[:2]) for clean in (plain, dry)]
        cost = cell(mean_scores(dns, dry) - mean_scores(dns, plain), "+")
        rows.append([form, *cells, cost, f"{np.mean(kept):.1f} ({min(kept):.1f})"])
    publish("room", ["", "rooms", "With `dereverb`", "Change on dns", "Clean speech: SI-SDR, dB (worst)"], rows)


def _systems(delays=(20, 10, 5, 2)):
    """Each one's function and noise sample, by its name and delay."""
    return {
        ("Unprocessed", ""): (_unprocessed, None),
        ("noisereduce", "whole file"): (remembered(peers.noisereduce), None),
        ("noisereduce, stationary, noise sample", "whole file"): (remembered(peers.noisereduce), OWN),
        ("WebRTC", "16"): (remembered(peers.webrtc), None),
        ("RNNoise", "30"): (remembered(peers.rnnoise), None),
        ("**voxsift**, files", "whole file"): (_voxsift, None),
        ("**voxsift**, files, noise profile", "whole file"): (_voxsift, OWN),
        ("**voxsift**, live, noise profile", "20"): (partial(_voxsift, latency_ms=20), OWN),
        **{("**voxsift**, live", str(ms)): (partial(_voxsift, latency_ms=ms), None) for ms in delays},
    }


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
    rows = [[*label, *(cell(row[s].mean(axis=0)) if s in row else "" for s in sets)] for label, row in results.items()]
    publish(name, [*header, *sets], rows)
    return results


def _score_set(system, sample, corpus, name):
    pairs, found = load(corpus, name), []
    for i, pair in enumerate(pairs):
        source = pairs[(i + len(pairs) // 2) % len(pairs)] if sample == ANOTHER else pair
        extra = {"noise": read(source.noise_sample)[0]} if sample else {}
        found.append(scores(pair.clean, system(pair.noisy, pair.rate, **extra), pair.rate))
    return np.array(found)


@remembered
def _dnsmos(samples):
    from speechmos import dnsmos

    found = dnsmos.run(samples, 16000)
    return [found[name] for name in ("sig_mos", "bak_mos", "ovrl_mos")]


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
