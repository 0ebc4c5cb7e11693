"""`voxsift assess`."""

import csv
import json
import re
import sys
from collections import Counter
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
from cyclopts.types import PositiveInt

from voxsift.cli.shared import AsJson, announce_compiling, printable, say
from voxsift.errors import VoxsiftError

_HEADER = "verdict     SNR dB  speech  clipped  band kHz   LUFS  file"
_LINE = "{verdict:10}{snr_db:8.1f}{speech_share:8.0%}{clipped_share:9.2%}{khz:10.1f}{loudness_lufs:7.1f}  {input}"


def assess(
    inputs: list[Path],
    /,
    *,
    as_json: AsJson = False,
    as_csv: Annotated[bool, Parameter(name="--csv")] = False,
    report: Path | None = None,
    overwrite: bool = False,
    jobs: PositiveInt | None = None,
) -> int:
    """Say how noisy each recording is, and whether anybody speaks. No clean original is needed.

    Args:
        inputs: Audio or video files, or folders of them.
        as_json: Print one line of JSON for each file.
        as_csv: Print CSV, for a spreadsheet.
        report: Also write a web page with a sortable table, which plays the worst clips.
        overwrite: Replace a report that exists.
        jobs: How many cores to use. By default all.
    """
    from voxsift.engine.assess import Assessment
    from voxsift.jobs.assessing import assess_inputs
    from voxsift.jobs.plan import check_extra
    from voxsift.jobs.workers import cores

    if as_json and as_csv:
        raise VoxsiftError("choose one of --json and --csv")
    if report:
        check_extra(report, inputs, overwrite=overwrite)
    announce_compiling()
    names = ["input", *(field.name for field in fields(Assessment)), "error"]
    table = csv.DictWriter(sys.stdout, names, extrasaction="ignore", lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    if as_csv:
        print(",".join(names))
    elif not as_json:
        print(_HEADER)
    counts: Counter[str] = Counter()
    rows = []
    for found in assess_inputs(inputs, jobs or cores()):
        row: dict[str, Any] = dict.fromkeys(names) | {"warnings": []} | found
        counts[row["verdict"] or "failed"] += 1
        rows += [row] * bool(report)
        for line in [*(f"{row['input']}: {note}" for note in row["warnings"]), *filter(None, [row["error"]])]:
            say(line)
        if as_json:
            print(json.dumps(row), flush=True)
        elif as_csv:
            table.writerow(row | {name: _cell(row[name]) for name in ("input", "error") if row[name]})
        elif not row["error"]:
            print(printable(_LINE.format(**row, khz=row["bandwidth_hz"] / 1000)), flush=True)
    if report:
        from voxsift.evaluation.overview import write_overview

        write_overview(report, rows, inputs, overwrite=overwrite)
    if counts.total() > 1:
        say(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    return int(counts["failed"] > 0)


def _cell(text: str) -> str:
    """A spreadsheet takes `=a.wav` for a formula and `007` for a number. As a path, `./=a.wav` is the same file."""
    text = printable(text)
    return text if Path(text).is_absolute() or re.match(r"[\w.].*\.\d?[^\W\d]", text) else f"./{text}"
