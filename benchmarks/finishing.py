"""The figures of docs/podcasts.md and docs/datasets.md."""

import io
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import soxr

import voxsift
from benchmarks.sets import clips, listing, load, mix, read, stretch
from benchmarks.speed import race
from benchmarks.tables import publish
from voxsift.audio.files import read_whole
from voxsift.finishing.declip import declipped

RATE = 16000
VERDICTS = "clean", "noisy", "hopeless", "no-speech"


def finishing_speed(corpus: Path) -> None:
    """What declipping, evening, loudness and `assess` cost."""
    x = stretch(corpus, 48000, 30, 2)
    clipped = x.clip(*np.quantile(x, [0.01, 0.99]).astype(np.float32))
    cases = {
        "None": (x, {}),
        "`declip`, with nothing clipped": (x, {"declip": True}),
        "`declip`, with 2% clipped": (clipped, {"declip": True}),
        "`even`": (x, {"even": True}),
        "`loudness`": (x, {"loudness": -16}),
        '`preset="podcast"`': (x, {"preset": "podcast"}),
    }
    costs = race(*(partial(voxsift.enhance, y, 48000, **options) for y, options in cases.values()), rounds=3)
    rows = [[name, f"{1000 * cost / 30:.0f}"] for name, cost in zip(cases, costs, strict=True)]
    publish("finishing-speed", ["Options", "CPU ms per second"], rows)

    rows = []
    for rate, seconds, channels in ((16000, 3, 1), (16000, 30, 1), (48000, 30, 1), (48000, 15, 2)):
        x = stretch(corpus, rate, seconds, channels)
        calls = [partial(call, x, rate) for call in (voxsift.assess, partial(voxsift.enhance, latency_ms=20))]
        calls.append(partial(_stream, voxsift.Stream(rate, channels), np.split(x, 100 * seconds)))
        name = f"{seconds} s, {rate // 1000} kHz {('mono', 'stereo')[channels - 1]}"
        rows.append([name, *(f"{1000 * cost / seconds:.2f}" for cost in race(*calls, rounds=9))])
    publish("assess-speed", ["", "`assess`", "`enhance(latency_ms=20)`", "`Stream`, 10 ms blocks"], rows)


def assessing(corpus: Path) -> None:
    """How well `assess` finds the SNR and the verdict."""
    dev, rows = corpus / "dev", []
    for name in ("dns", "known-noise", "voicebank", "noizeus"):
        pairs = load(corpus, name)
        errors = np.array([voxsift.assess(p.noisy, p.rate).snr_db - _db(p.clean, p.noisy - p.clean) for p in pairs])
        rows.append([name, len(pairs), *(f"{x:.1f}" for x in (abs(errors).mean(), errors.mean(), abs(errors).max()))])
    publish("assess-snr", ["Set", "Clips", "Mean error, dB", "Bias", "Worst"], rows)

    speakers, noises = _speakers(corpus), clips(dev / "noise/test", RATE)
    folders = {"Clean: voicebank": "voicebank/clean", "Clean: dns": "dns/clean", "Clean: ARCTIC": "arctic/test"}
    sets = {name: [read(path) for path in listing(dev / folder)] for name, folder in folders.items()}
    for snr_db in (20, 0, -10):
        sets[f"Speech in noise at {snr_db} dB"] = [
            (mix(speakers[i % 8], noise, snr_db), RATE) for i, noise in enumerate(noises * 2)
        ]
    sets["Telephone speech: noizeus at 0 dB"] = [(p.noisy, p.rate) for p in load(corpus, "noizeus at 0 dB")]
    sets["Noise: known-noise"] = [read(path) for path in sorted(dev.glob("noise/*/*.flac"))]
    sets["Noise: dns"] = [(p.noisy - p.clean, p.rate) for p in load(corpus, "dns")]
    counts = {name: Counter(voxsift.assess(*clip).verdict for clip in found) for name, found in sets.items()}
    rows = [[name, *(count[verdict] for verdict in VERDICTS)] for name, count in counts.items()]
    publish("assess-verdicts", ["Clips", *(f"`{verdict}`" for verdict in VERDICTS)], rows)


def evening(corpus: Path) -> None:
    """How near `even` brings two talkers, and what it does to pauses."""
    rows = []
    for turn, pause, snr_db in ((5, 1, 10), (5, 0, 10), (2.5, 0.3, 10), (1.25, 0.3, 10), (1.25, 0.1, 10), (5, 1, 0)):
        apart, pauses = [], []
        for number in range(8):
            x, whose = _conversation(corpus, number, turn, pause, snr_db)
            plain, evened = (voxsift.enhance(x, RATE, even=even) for even in (False, True))
            apart.append([abs(_db(y[whose == 0], y[whose == 1])) for y in (x, plain, evened)])
            pauses.append(_db(evened[whose == 3], plain[whose == 3]))
        cells = [f"{mean:.1f} ({most:.1f})" for mean, most in zip(np.mean(apart, 0), np.max(apart, 0), strict=True)]
        rows.append([f"{turn} s, {pause} s, {snr_db} dB", *cells, f"{np.mean(pauses):+.1f} ({max(pauses):+.1f})"])
    publish("evening", ["Turn, pause, SNR", "Unprocessed", "Cleaned", "With `even`", "Change in pauses"], rows)


def loudness(corpus: Path) -> None:
    """The loudness and peaks of outputs, as others measure them. It needs the ffmpeg program and pyloudnorm."""
    import pyloudnorm

    speech = np.concatenate(clips(corpus / "dev/voicebank-48k/noisy"))
    talk, found = _conversation(corpus, 0, 5, 1, 10)[0], defaultdict(list)
    cases = [("wav", 8000, 1, None), ("wav", 16000, 1, None), ("flac", 44100, 2, None), ("wav", 96000, 5, None)]
    cases += [(suffix, 48000, 2, kbps) for suffix in ("mp3", "m4a", "opus") for kbps in (48, 128)]
    for suffix, rate, channels, kbps in cases:
        for x, own, target in ((talk, RATE, -16), (speech, 48000, -16), (speech, 48000, -12), (talk, RATE, -23)):
            with tempfile.TemporaryDirectory() as folder:
                source, x = Path(folder, "in.wav"), soxr.resample(x, own, rate)
                soundfile.write(source, np.stack([x * (1 - c / 10) for c in range(channels)], axis=1), rate)
                out = voxsift.enhance_file(
                    source, Path(folder, f"out.{suffix}"), even=True, loudness=target, bitrate=kbps
                )
                command = ["ffmpeg", "-i", out, "-af", "ebur128=peak=true", "-f", "null", "-"]
                summary = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split("Summary")[
                    -1
                ]
                level, peak = map(float, re.findall(r"(?:I|Peak): +(\S+)", summary))
                other = pyloudnorm.Meter(rate).integrated_loudness(read_whole(out)[0])
            found[suffix if kbps else "wav, flac"].append([abs(other - target), abs(level - target), peak])
    rows = [[name, *(f"{x:.1f}" for x in np.max(each, axis=0))] for name, each in found.items()]
    publish("loudness", ["Output", "Error by pyloudnorm, LU", "By FFmpeg, LU", "True peak, dBTP"], rows)


def declipping(corpus: Path) -> None:
    """What `declip` gains, and whether it leaves unclipped sound alone."""

    def rebuilt(x, rate):
        return np.concatenate(list(declipped([x[:, None]], rate)))[:, 0]

    def mp3(x, rate):
        soundfile.write(file := io.BytesIO(), x / 2, rate, format="MP3", compression_level=0)
        return 2 * soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0][: len(x)]

    rows = []
    for name in ("voicebank/clean", "dns/clean", "dns/noisy", "voicebank-48k/clean", "noizeus/clean"):
        sounds, cells = [read(path) for path in listing(corpus / "dev" / name)], []
        for share, store in ((0.002, None), (0.02, None), (0.1, None), (0.02, mp3)):
            scores = []
            for x, rate in sounds[:: 1 + len(sounds) // 31]:
                clipped = x.clip(-(top := np.float32(np.quantile(np.abs(x), 1 - share))), top)
                clipped = store(clipped, rate) if store else clipped
                scores.append([_db(x, y - x) for y in (clipped, rebuilt(clipped, rate))])
            cells.append("{:.1f} to {:.1f}".format(*np.mean(scores, axis=0)))
        touched = sum(not np.array_equal(rebuilt(x, rate), x) for x, rate in sounds)
        rows.append([f"{name}, {sounds[0][1] // 1000} kHz", *cells, f"{touched} of {len(sounds)}"])
    publish("declipping", ["Clips", "0.2% clipped", "2%", "10%", "2%, then MP3", "Unclipped ones changed"], rows)


def _speakers(corpus):
    return [read(path, RATE)[0] for path in sorted(corpus.glob("dev/speakers/*/test.flac"))]


def _conversation(corpus, number, turn, pause, snr_db):
    """Two talkers take turns, 14 dB apart, over noise `snr_db` under the quieter. The labels say whose each sample
    is: 0, 1, 2 for a pause's edges, or 3 for the rest of a pause."""
    speakers, length = _speakers(corpus), int(turn * RATE)
    pair = [x / x.std() * level for x, level in ((speakers[number], 0.05), (speakers[number - 3], 0.01))]
    parts = [(x[at : at + length], who) for at in range(0, 10 * RATE - 1, length) for who, x in enumerate(pair)]
    parts = [part for spoken in parts for part in (spoken, (np.zeros(int(pause * RATE)), 3))] + [
        (np.zeros(3 * RATE), 3)
    ]
    x, whose = np.concatenate([x for x, _ in parts]), np.concatenate([np.full(len(x), who) for x, who in parts])
    for end in np.flatnonzero(np.diff(whose == 3)):
        edge = whose[end - RATE // 10 : end + RATE // 10]
        edge[edge == 3] = 2
    noise = np.resize(clips(corpus / "dev/noise/test", RATE)[(3 * number + 2) % 11], len(x))
    return (x + noise / noise.std() * 0.01 * 10 ** (-snr_db / 20)).astype(np.float32), whose


def _db(x, y):
    return 10 * np.log10(np.var(x, dtype=float) / np.var(y, dtype=float))


def _stream(stream, blocks):
    for block in blocks:
        stream.process(block)
