"""Real recordings, wordless voices and other talkers. docs/quality.md describes the folder of scenes."""

from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np

import voxsift
from benchmarks.sets import clips, listing, load, scene
from benchmarks.tables import publish
from voxsift.evaluation.scores import pesq, si_sdr

MODELS = {"20 ms": {"latency_ms": 20}, "For files": {}}
_KINDS = "vowels", "screams", "laughter", "singing", "whispers"
_AFTER_SPEECH, _GAP = slice(48000, None), slice(72000, 112000)


def real(corpus: Path) -> None:
    """DNSMOS P.835 on recordings that have no clean original."""
    from speechmos import dnsmos

    rows = []
    for label, clean in _systems().items():
        scores = [dnsmos.run(np.clip(clean(x), -1, 1), 16000) for x in clips(corpus / "dev/real", 16000)]
        rows.append(
            [label, *(f"{np.mean([s[name] for s in scores]):.2f}" for name in ("sig_mos", "bak_mos", "ovrl_mos"))]
        )
    publish("real", ["", "Speech (SIG)", "Background (BAK)", "Overall (OVRL)"], rows)


def wordless(scenes: Path) -> None:
    """How many sounds of the voice lose more than 3 dB."""
    rows = []
    for label, clean in list(_systems().items())[1:]:
        changes = ([_change(clean(x), voice, _AFTER_SPEECH) for voice, x in scene(scenes, kind)] for kind in _KINDS)
        rows.append([label, *(f"{np.sum(np.less(each, -3))} of {len(each)}" for each in changes)])
    publish("wordless", ["", *_KINDS], rows)


def talkers(scenes: Path, corpus: Path) -> None:
    """What isolate gains against other talkers, and costs without them."""
    rows = []
    for label, clean in _systems(isolate=True).items():
        background, rival = (
            [
                (si_sdr(main[:, 0], y := clean(x[:, 0], voice=voice)), max(-60, _change(y, x, _GAP)))
                for (main, x), voice in zip(scene(scenes, name), enrolments, strict=False)
            ]
            for name, enrolments in (("background", repeat(None)), ("rival", listing(scenes / "rival/enrol")))
        )
        cells = ("{:.1f}, {:.1f}".format(*np.mean(part, axis=0)) for part in (background, rival[::2], rival[1::2]))
        rows.append([label, *cells, _dns(corpus, clean)])
    publish("talkers", ["", "background", "rival, same sex", "rival, other sex", "dns: PESQ / SI-SDR"], rows)
    heard = []
    for _, x in scene(scenes, "background"):
        stream = voxsift.Stream(16000, isolate=True)
        heard.append([(stream.process(block), stream.speech_probability)[1] for block in x.reshape(-1, 160)])
    mistaken = np.mean(np.array(heard)[:, _GAP.start // 160 : _GAP.stop // 160] > 0.5)
    print(f"In the gaps of background, speech_probability is over 0.5 in {mistaken:.1%} of frames")


def _systems(**options):
    cleaners = {label: partial(voxsift.enhance, rate=16000, **own, **options) for label, own in MODELS.items()}
    return {"Unprocessed": lambda x, **_: x, **cleaners}


def _change(after, before, part):
    return 20 * np.log10(after[part].std() / before[part].std() + 1e-9)


def _dns(corpus, clean):
    scores = [(pesq(p.clean, y := clean(p.noisy), 16000), si_sdr(p.clean, y)) for p in load(corpus, "dns")]
    return "{:.2f} / {:.1f}".format(*np.mean(scores, axis=0))
