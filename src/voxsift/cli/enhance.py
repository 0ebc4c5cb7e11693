"""`voxsift enhance`."""

import json
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from cyclopts.types import PositiveInt

from voxsift.cli.shared import DEFAULTS, AsJson, Cleaning, printable, say
from voxsift.errors import VoxsiftError

if TYPE_CHECKING:
    from voxsift.jobs.batch import Outcome
    from voxsift.jobs.plan import Task


def enhance(
    inputs: list[str],
    /,
    *,
    output: Annotated[str | None, Parameter(alias="-o")] = None,
    suffix: Annotated[str | None, Parameter(name="--format")] = None,
    rate: int | None = None,
    bitrate: float | None = None,
    keep: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    keep_channel: Annotated[tuple[int, ...], Parameter(show_default=False)] = (),
    noise_from: str | None = None,
    removed: Path | None = None,
    report: Path | None = None,
    overwrite: bool = False,
    in_place: bool = False,
    skip_clean: bool = False,
    copy_others: bool = False,
    jobs: PositiveInt | None = None,
    scheduler: str | None = None,
    as_json: AsJson = False,
    cleaning: Cleaning = DEFAULTS,
) -> int:
    """Clean audio or video files, or folders of them. talk.m4a becomes talk.clean.m4a.

    Args:
        inputs: Files or folders, or - for standard input.
        output: A file, whose extension picks the format; a folder; or - for standard output.
        suffix: The extension of all outputs, such as flac. By default each input's own.
        rate: The outputs' sample rate, in Hz. By default each input's own.
        bitrate: For lossy outputs, in kb/s. By default about each input's own.
        keep: Leave this stretch as it is, such as 0:00-0:18, or 41:30- for the rest. May be repeated.
        keep_channel: Leave this channel as it is; the first is 1. May be repeated.
        noise_from: Learn the noise from this stretch of each input, such as 0:00-0:08.
        removed: Also write what was taken out, to this file.
        report: Also write a web page to see and hear the result. For many files, a table.
        overwrite: Replace outputs that exist, and clean in place what was cleaned before or would lose its music.
        in_place: Replace the inputs, unless something of them would be lost.
        skip_clean: Copy recordings that are clean already, byte for byte.
        copy_others: Also copy a folder's other files, such as transcripts.
        jobs: How many cores to use. By default all.
        scheduler: Run on the Dask cluster at this address. It must share this machine's files.
        as_json: Print one line of JSON for each file.
    """
    from voxsift.atomic import atomic_path
    from voxsift.cli.progress import watching
    from voxsift.evaluation.overview import write_overview
    from voxsift.evaluation.report import Report
    from voxsift.jobs.batch import run
    from voxsift.jobs.plan import check_outputs, plan
    from voxsift.jobs.recipe import Recipe
    from voxsift.jobs.workers import cores

    suffix = suffix and f".{suffix.lstrip('.')}"
    extra = [path for path in (removed, report) if path]
    piped, single = "-" in inputs or output == "-", len(inputs) == 1 and not Path(inputs[0]).is_dir()
    if (removed or piped) and (not single or scheduler):
        raise VoxsiftError("- and --removed are for one file, cleaned on this machine")
    output = output or ("-" if piped else None)
    if output == "-" and (as_json or in_place or sys.stdout.isatty()):
        raise VoxsiftError("audio on standard output needs a pipe or a file there, and no --json or --in-place")

    with _spooled(inputs, output, suffix) as (sources, target):
        into_folder = output is not None and output.endswith(("/", "\\"))
        job = plan(sources, target, into_folder=into_folder, in_place=in_place, suffix=suffix, copy_others=copy_others)
        check_outputs(job.tasks, extra, [cleaning.voice, *cleaning.noise], overwrite=overwrite, in_place=in_place)
        if removed:
            job.tasks[0] = job.tasks[0]._replace(removed=removed)
        sample = _stretch(noise_from, "--noise-from") if noise_from else None
        kept = [_stretch(text, "--keep") for text in keep]
        channels = [number - 1 for number in keep_channel]
        recipe = Recipe(cleaning.options(), sample, kept, channels, rate, bitrate, skip_clean)
        page = Report(Path(inputs[0]).name, recipe.options.method.name) if report and single and not scheduler else None
        with watching(job.tasks, page.listen if page else None) as (listener, follow):
            outcomes = run(
                job,
                recipe,
                jobs=jobs or cores(),
                overwrite=overwrite,
                scheduler=scheduler,
                assess=as_json or bool(report),
                listener=listener,
            )
            counts: Counter[str] = Counter()
            rows = []
            with closing(outcomes):
                for outcome in follow(outcomes):
                    _tell(outcome, as_json, named=single and output != "-", stdin="-" in inputs)
                    counts[outcome.reason or outcome.status] += 1
                    rows += [outcome.row()] if report else []
        if report and not page:
            rows = _completed(rows, job.tasks, 0 if in_place or scheduler else jobs or cores())
            write_overview(report, rows, sources, overwrite=overwrite)
        elif report and page and not counts["failed"] and rows[0]["verdict"]:
            with atomic_path(report, sources, overwrite=overwrite) as draft:
                page.write(draft, rows[0])
    if not single:
        say(_summary(counts, job.passed))
    return int(counts["failed"] > 0)


def _tell(outcome: "Outcome", as_json: bool, *, named: bool, stdin: bool) -> None:
    """If `named`, it is the only file, and its output's name is printed."""
    source, notes = outcome.input, outcome.warnings
    if named and outcome.status in ("skipped", "copied"):
        notes = [*notes, f"{outcome.status} as {outcome.reason or 'it is clean'}"]
    for line in [*(f"{source}: {note}" for note in notes), *filter(None, [outcome.error])]:
        say(line.replace(str(source), "standard input") if stdin else line)
    if as_json:
        print(json.dumps(outcome.row() | ({"input": "-"} if stdin else {})), flush=True)
    elif named and outcome.status != "failed":
        print(printable(outcome.output))


def _completed(rows: list[dict], tasks: list["Task"], jobs: int) -> list[dict]:
    """The rows of the recordings. With any `jobs`, those that an earlier run did are assessed now."""
    from voxsift.jobs.assessing import assess_files
    from voxsift.jobs.batch import DONE_ALREADY

    others = {str(task.source) for task in tasks if task.copy}
    rows = [row for row in rows if row["error"] or row["input"] not in others]
    earlier = [row for row in rows if jobs and row["reason"] == DONE_ALREADY]
    for row, found in zip(earlier, assess_files([Path(row["input"]) for row in earlier], jobs), strict=True):
        row |= found
    return rows


def _summary(counts: Counter[str], passed: Counter[str]) -> str:
    from voxsift.jobs.batch import CLEAN, DONE_ALREADY, LOOKALIKE

    text = f"{counts['done']} cleaned, {counts[DONE_ALREADY]} skipped as done already, {counts['failed']} failed"
    for key, words in ("copied", "copied"), (CLEAN, "left as clean"):
        text += f", {counts[key]} {words}" * bool(counts[key])
    if passed := Counter({LOOKALIKE: counts[LOOKALIKE]}) + passed:
        text += f", {passed.total()} passed over ({', '.join(f'{count} {cause}' for cause, count in passed.items())})"
    return text


@contextmanager
def _spooled(inputs: list[str], output: str | None, suffix: str | None) -> Iterator[tuple[list[Path], Path | None]]:
    """Stand temporary files in for `-`, since most formats cannot be read or written without seeking."""
    sources, target = [Path(name) for name in inputs], Path(output) if output else None
    if "-" not in (*inputs, output):
        yield sources, target
        return
    with tempfile.TemporaryDirectory(prefix="voxsift-") as folder:
        if inputs == ["-"]:
            sources = [Path(folder, "input")]
            with sources[0].open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
        spool = Path(folder, f"output{suffix or sources[0].suffix}")
        yield sources, spool if output == "-" else target
        if spool.exists():
            with spool.open("rb") as result:
                shutil.copyfileobj(result, sys.stdout.buffer)
            sys.stdout.buffer.flush()


def _stretch(text: str, option: str) -> tuple[float, float]:
    time = r"\s*((?:\d+:){0,2}\d*\.?\d+)\s*"
    if not (found := re.fullmatch(f"{time}-(?:{time}){'?' * (option == '--keep')}", text)):
        raise VoxsiftError(f"{option} takes START-END, such as 0:00-0:08 or 1.5-4, not {text!r}")
    times = (reversed(time.split(":")) for time in found.groups("inf"))
    start, end = (sum(float(part) * 60**i for i, part in enumerate(parts)) for parts in times)
    return start, end
