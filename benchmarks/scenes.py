"""Wordless voices and other talkers. docs/quality.md describes the folder of scenes."""

import tempfile
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import soxr

import voxsift
from benchmarks.recognition import TINY, transcript, word_errors
from benchmarks.scoring import cell, mean_scores
from benchmarks.sets import listing, load, mix, read, scene
from benchmarks.tables import publish
from voxsift.evaluation.scores import si_sdr

MODELS = {"Files": None, "20 ms": 20}
_KINDS = "vowels", "screams", "laughter", "singing", "whispers"
_AFTER_SPEECH, _GAP = slice(48000, None), slice(72000, 112000)
_KEYS_HZ = list(product((697, 770, 852, 941), (1209, 1336, 1477, 1633)))

_clean = partial(voxsift.enhance, rate=16000)


def wordless(scenes: Path) -> None:
    """How many sounds of the voice, and presses of a telephone's keys, lose more than 3 dB."""
    rows = []
    for label, latency_ms in MODELS.items():
        clean = partial(_clean, latency_ms=latency_ms)
        changes = [[_change(clean(x), voice, _AFTER_SPEECH) for voice, x in scene(scenes, kind)] for kind in _KINDS]
        changes.append(np.concatenate([_presses(*clip, clean) for clip in scene(scenes, "vowels")[:4]]))
        rows.append([label, *(f"{np.sum(np.less(each, -3))} of {len(each)}" for each in changes)])
    publish("wordless", ["", *_KINDS, "Key presses"], rows)


def talkers(scenes: Path, corpus: Path) -> None:
    """What isolate gains against other talkers and costs without them, and whether a profile's owner is missed."""
    dns, owners = [pair[:2] for pair in load(corpus, "dns")], listing(scenes / "rival/enrol")
    rows = [["Unprocessed", *_against_others(scenes, owners, lambda x, **_: x), "", ""]]
    for label, latency_ms in MODELS.items():
        plain, alone = (partial(_clean, latency_ms=latency_ms, isolate=on) for on in (False, True))
        cost = cell(mean_scores(dns, alone) - mean_scores(dns, plain), "+")
        lone = [_change(alone(x), plain(x), slice(None)) for _, x in scene(scenes, "rooms")]
        rows.append([label, *_against_others(scenes, owners, alone), cost, f"{np.mean(lone):+.1f} ({min(lone):+.1f})"])
    header = "background", "rival, same sex", "rival, other sex", "Change on dns", "Level in rooms, dB (worst)"
    publish("talkers", ["", *header], rows)
    _absent(listing(corpus / "dev/speakers"))


def isolating(scenes: Path) -> None:
    """What a voice agent gets of a talker in the background. It needs torch and transformers."""
    background = [(main[:, 0], x[:, 0]) for main, x in scene(scenes, "background")]
    truths, rows = [_turns(main) for main, _ in background], []
    for label, options in {
        "Unprocessed": None,
        "20 ms": {"latency_ms": 20},
        "20 ms, `isolate`": {"latency_ms": 20, "isolate": True},
        "Files, `isolate`": {"isolate": True},
    }.items():
        heard = [_turns(_clean(x, **options) if options else x) for _, x in background]
        errors = sum(map(word_errors, truths, heard)) / len(" ".join(truths).split())
        frames = _misjudged(background, options) if "ms" in label else ["", ""]
        rows.append([label, f"{100 * errors:.1f}", *frames])
    publish("isolating", ["", "Word errors, %", "Gaps taken for speech, %", "Speech missed, %"], rows)


def _against_others(scenes, owners, clean):
    """The mean SI-SDR and change of level in the gap: of background, and of rival's even and odd clips."""

    def measured(clip, voice=None):
        main, x = (channels[:, 0] for channels in clip)
        return si_sdr(main, y := clean(x, voice=voice)), max(-60, _change(y, x, _GAP))

    background, rival = map(measured, scene(scenes, "background")), list(map(measured, scene(scenes, "rival"), owners))
    return ["{:.1f}, {:.1f}".format(*np.mean(list(part), axis=0)) for part in (background, rival[::2], rival[1::2])]


def _absent(speakers):
    """How many files of one talker fail under a voice profile. The first half of `speakers` are women."""
    cases = {"The profile's owner": [], "Another of the same sex": [], "One of the other sex": []}
    voices, half = [voxsift.learn_voice(*read(folder / "enrol.opus")) for folder in speakers], len(speakers) // 2
    for (i, speaker), (j, voice) in product(enumerate(speakers), enumerate(voices)):
        list(cases.values())[(i != j) + (i // half != j // half)].append(_fails(speaker, voice))
    counts = [f"{sum(failed)} of {len(failed)}" for failed in cases.values()]
    publish("absent", ["The only talker", *cases], [["Files that fail", *counts]])


def _fails(speaker, voice):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        try:
            voxsift.enhance_file(speaker / "test.flac", Path(folder, "out.wav"), isolate=True, voice=voice)
        except voxsift.VoxsiftError as error:
            if "does not seem to speak" not in str(error):
                raise
            return True
    return False


def _turns(x):
    """The words before and after the middle of the gap. Given a whole clip, whisper often stops at its silence."""
    return " ".join(transcript(TINY, half) for half in np.split(x, [88000]))


def _misjudged(clips, options):
    """In how many of the gaps' frames `speech_probability` is over a half, and in how many of the main talker's not."""
    alarms, misses = [], []
    for main, x in clips:
        stream, power = voxsift.Stream(16000, **options), np.square(main).reshape(-1, 160).mean(axis=1)
        speaking = np.array(
            [(stream.process(block), stream.speech_probability > 0.5)[1] for block in x.reshape(-1, 160)]
        )
        alarms.extend(speaking[_GAP.start // 160 : _GAP.stop // 160])
        misses.extend(~speaking[power > 0.03 * power.mean()])
    return [f"{100 * np.mean(frames):.1f}" for frames in (alarms, misses)]


def _presses(voice, noisy, clean):
    """The change of each key's level, at 8 kHz: they follow the clip's speech, as loud, 80 ms on and 80 ms off."""
    speech, noise = (soxr.resample(x[:, 0], 16000, 8000) for x in (voice[: _AFTER_SPEECH.start], noisy - voice))
    tones = speech.std() * np.sin(2 * np.pi * np.multiply.outer(_KEYS_HZ, np.arange(640) / 8000)).sum(axis=1)
    dialled = np.concatenate([speech, np.pad(tones, ((0, 0), (640, 0))).ravel(), np.zeros(4000)])
    kept = clean(mix(dialled, noise, 25), rate=8000)[len(speech) : -4000].reshape(len(tones), -1)[:, 640:]
    return 20 * np.log10(kept.std(axis=1) / tones.std(axis=1) + 1e-9)


def _change(after, before, part):
    return 20 * np.log10(after[part].std() / before[part].std() + 1e-9)
