"""A web page with a sortable table of many files, which plays the worst of them. Its size is bounded."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from voxsift.atomic import atomic_path
from voxsift.audio.files import blaming, open_recording
from voxsift.errors import VoxsiftError
from voxsift.evaluation.page import playable, write_page
from voxsift.finishing.blocks import finite, stretches

MOST_ROWS, MOST_PLAYED, PLAYED_SECONDS = 5000, 20, 8
_MOST_WITHOUT_SPEECH = 5
_LONGEST_TEXT = 240
_NUMBERS = "snr_db", "speech_share", "clipped_share", "bandwidth_hz", "loudness_lufs"

Row = Mapping[str, Any]


def write_overview(path: Path, rows: Sequence[Row], inputs: Sequence[Path], *, overwrite: bool) -> None:
    """`rows` have the fields of `assess --json` or `enhance --json`, for the files and folders `inputs`.

    The worst are those that failed, and then those with the lowest SNR that are not clean.
    """
    rows = sorted(rows, key=lambda row: (not row["error"], row["verdict"] in ("clean", None), row["snr_db"] or 0))
    judged = [row for row in rows if row["verdict"] and not row["error"]]
    wordless = [row for row in judged if row["verdict"] == "no-speech"]
    spoken = [row for row in judged if row["verdict"] != "no-speech"]
    played = wordless[: max(_MOST_WITHOUT_SPEECH, MOST_PLAYED - len(spoken))]
    played += spoken[: MOST_PLAYED - len(played)]
    sounds = {id(row): _sounds(row) for row in played}
    shown = set(map(id, [*played, *(row for row in rows if id(row) not in sounds)][:MOST_ROWS]))
    folder = os.path.commonprefix([Path(row["input"]).parent.parts for row in rows])  # noqa: RUF071, by parts
    data = {
        "counts": Counter(map(_verdict, rows)),
        "total": len(rows),
        "seconds": PLAYED_SECONDS,
        "rows": [
            {
                "name": str(Path(*Path(row["input"]).parts[len(folder) :]))[-_LONGEST_TEXT:],
                "note": "; ".join(filter(None, [row["error"], *row["warnings"]]))[:_LONGEST_TEXT],
                "values": [_verdict(row), *(row[name] for name in _NUMBERS)],
                "sounds": sounds.get(id(row), {}),
            }
            for row in rows
            if id(row) in shown
        ],
    }
    sources = [*inputs, *(Path(row["input"]) for row in played)]
    with atomic_path(path, list(filter(os.path.exists, sources)), overwrite=overwrite) as draft:
        write_page(draft, "overview.html", str(Path(*folder)) if folder else "Recordings", data)


def _verdict(row: Row) -> str:
    return "failed" if row["error"] else row["verdict"] or "skipped"


def _sounds(row: Row) -> dict[str, str]:
    """The start of the loudest channel, before and after. A file that was cleaned in place has no before."""
    source, target = Path(row["input"]), row.get("output") and Path(row["output"])
    paths = {"Before": source, "After": target} if target else {"Play": source}
    sounds = {}
    for name, path in paths.items():
        with suppress(VoxsiftError), blaming(path):  # the job has said what is wrong with it
            if name != "Before" or not (target and target.exists() and source.samefile(target)):
                track = open_recording(path).tracks[0]
                for start in stretches(track.blocks(), PLAYED_SECONDS * track.rate):
                    sounds[name] = max(finite(start).T, key=lambda x: x @ x), track.rate
                    break
    return playable(sounds) if sounds else {}
