"""The README's table, copied from those of docs/quality.md so that it cannot drift from them."""

from benchmarks.tables import publish, published

_SETS = {"voicebank": "VoiceBank", "dns": "DNS", "noizeus": "NOIZEUS"}
_SYSTEMS = (
    ("Unprocessed", ""),
    ("noisereduce", "whole file"),
    ("WebRTC", "16"),
    ("RNNoise", "30"),
    ("GTCRN", "32"),
    ("FastEnhancer-S", "live"),
    ("DeepFilterNet3", "whole file"),
    ("**voxsift**, live", "5"),
    ("**voxsift**, live", "20"),
    ("**voxsift**, files", "whole file"),
)


def headline() -> None:
    """The README's scores. `quality` and `real` end by running this."""
    found = {system: {} for system in _SYSTEMS}
    for row in (row for name in ("quality", "real", "quoted") for row in published(name)):
        found.get((row[""], row["Delay, ms"]), {}).update(row)
    rows = [[*system, *(row.get(name, "") for name in (*_SETS, "real"))] for system, row in found.items()]
    publish("headline", ["", "Delay, ms", *_SETS.values(), "Real recordings"], rows)
