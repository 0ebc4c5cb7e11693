"""Each option through each interface, at several lengths and channel counts."""

import tempfile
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


def options(corpus: Path) -> None:
    """CPU time per second of audio at 16 kHz. The channels are microphones that hear one scene."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        paths = {
            form: write_stretch(corpus, Path(folder, f"{i}.wav"), 16000, *form, together=True)
            for i, form in enumerate(_FORMS.values())
        }
        for label, keywords in _OPTIONS.items():
            for door in ("Python", "The command") if "preset" in keywords else ("Python", "The command", "`Stream`"):
                forms = [form for form in paths if _worth_timing(keywords, door, *form)]
                costs = {form: probe(door, paths[form], keywords).cpu_seconds / form[0] for form in forms}
                rows.append([label, door, *(figure(1000 * costs[form]) if form in costs else "" for form in paths)])
    publish("options", ["Option", "Through", *_FORMS], rows)


def _worth_timing(keywords, door, seconds, channels):
    """`mono` does nothing to one channel. Python shares its engine with the command, so it takes the hour once."""
    return not ("mono" in keywords and channels == 1) and not (keywords and door == "Python" and seconds > 60)
