"""Each option through each interface, at several lengths and channel counts."""

import tempfile
from itertools import product
from pathlib import Path

from benchmarks.probe import probe
from benchmarks.sets import write_stretch
from benchmarks.tables import figure, publish

_OPTIONS = {
    "None": {},
    "`dereverb`": {"dereverb": True},
    "`isolate`": {"isolate": True},
    "`mono`": {"mono": True},
    '`preset="podcast"`': {"preset": "podcast"},
}
_FORMS = {"1 s": (1, 1), "1 minute": (60, 1), "1 hour": (3600, 1), "2 channels": (60, 2), "8 channels": (60, 8)}
_SHOWN = {
    "Files": ("The command", "1 hour"),
    "`Stream`": ("`Stream`", "1 hour"),
    "Arrays, 8 channels": ("Python", "8 channels"),
    "`Stream`, 8 channels": ("`Stream`", "8 channels"),
}


def options(corpus: Path) -> None:
    """CPU time per second of audio at 16 kHz. The channels are microphones that hear one scene.

    It prints every timing, and publishes those that a user needs."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        paths = {
            form: write_stretch(corpus, Path(folder, f"{i}.wav"), 16000, *form, together=True)
            for i, form in enumerate(_FORMS.values())
        }
        for label, keywords in _OPTIONS.items():
            costs = {}
            for door, (name, form) in product(("Python", "The command", "`Stream`"), _FORMS.items()):
                if _worth_timing(keywords, door, *form):
                    costs[door, name] = figure(1000 * probe(door, paths[form], keywords).cpu_seconds / form[0])
                    print(label, door, name, costs[door, name], sep=" | ", flush=True)
            rows.append([label, *(costs.get(case, "") for case in _SHOWN.values())])
    publish("options", ["Option", *_SHOWN], rows)


def _worth_timing(keywords, door, seconds, channels):
    """`mono` does nothing to one channel. Python shares its engine with the command, so it takes the hour once."""
    if "preset" in keywords and door == "`Stream`":
        return False
    return not ("mono" in keywords and channels == 1) and not (keywords and door == "Python" and seconds > 60)
