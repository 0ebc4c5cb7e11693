"""`voxsift evaluate`."""

import json
from pathlib import Path

from voxsift.cli.shared import AsJson, printable, say


def evaluate(clean: Path, test: Path, /, *, as_json: AsJson = False) -> int:
    """Score processed speech against the clean original: PESQ, STOI, SDR and more.

    Args:
        clean: A file, or a folder.
        test: The same speech after processing. In folders, files pair by name, whatever the extension.
        as_json: Print JSON in place of a table.
    """
    from voxsift.evaluation import pairs, scores

    result = pairs.evaluate(clean, test)
    if missing := scores.uninstalled():
        say(f"for {', '.join(missing)}, install voxsift with its extra, as in pip install '.[evaluate]'")
    for problem in result["problems"]:
        say(problem)
    if as_json:
        print(json.dumps(result))
    elif result["files"]:
        rows = [*result["files"], {"name": "mean", **result["mean"]}]
        width = max(len(printable(row["name"])) for row in rows)
        print(" " * width, *(f"{name:>7}" for name in scores.SCORES))
        for row in rows:
            cells = (
                ("-" if row[name] is None else f"{row[name]:.3f}").rjust(max(7, len(name))) for name in scores.SCORES
            )
            print(printable(row["name"]).ljust(width), *cells)
    return int(bool(result["problems"]))
