"""`voxsift enhance`."""

import json
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from cyclopts.types import PositiveInt

from voxsift.cli.shared import Cleaning, printable, say
from voxsift.errors import VoxsiftError

if TYPE_CHECKING:
    from voxsift.jobs.batch import Outcome

_DEFAULTS = Cleaning()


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
    copy_others: bool = False,
    jobs: PositiveInt | None = None,
    scheduler: str | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    cleaning: Cleaning = _DEFAULTS,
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
        report: Also write a web page to see and hear the result.
        overwrite: Replace outputs that exist, and clean in place what was cleaned before.
        in_place: Replace the inputs, unless something of them would be lost.
        copy_others: Also copy a folder's other files, such as transcripts.
        jobs: How many cores to use. By default all.
        scheduler: Run on the Dask cluster at this address. It must share this machine's files.
        as_json: Print one line of JSON for each file.
    """
    from voxsift.atomic import atomic_path
    from voxsift.cli.progress import watching
    from voxsift.evaluation.report import Report
    from voxsift.jobs.batch import run
    from voxsift.jobs.plan import check_outputs, plan
    from voxsift.jobs.recipe import Recipe
    from voxsift.jobs.workers import cores

    suffix = suffix and f".{suffix.lstrip('.')}"
    extra = [path for path in (removed, report) if path]
    piped, single = "-" in inputs or output == "-", len(inputs) == 1 and not Path(inputs[0]).is_dir()
    if (extra or piped) and (not single or scheduler):
        raise VoxsiftError("-, --removed and --report are for one file, cleaned on this machine")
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
        recipe = Recipe(cleaning.options(), sample, kept, [number - 1 for number in keep_channel], rate, bitrate)
        page = Report(Path(inputs[0]).name, recipe.options.method.name) if report else None
        with watching(job.tasks, page.listen if page else None) as (listener, follow):
            outcomes = run(
                job, recipe, jobs=jobs or cores(), overwrite=overwrite, scheduler=scheduler, listener=listener
            )
            with closing(outcomes):
                counts = _tell(follow(outcomes), as_json, single=single and output != "-", stdin="-" in inputs)
        if page and report and counts["done"]:
            with atomic_path(report, sources, overwrite=overwrite) as draft:
                page.write(draft)
    if not single:
        say(_summary(counts, job.passed))
    return int(counts["failed"] > 0)


def _tell(outcomes: Iterable["Outcome"], as_json: bool, *, single: bool, stdin: bool) -> Counter[str]:
    """Print each outcome, and count them by their status, or by the reason for a skip."""
    counts: Counter[str] = Counter()
    for outcome in outcomes:
        counts[outcome.reason or outcome.status] += 1
        source, notes = outcome.input, outcome.warnings
        if single and outcome.reason:
            notes = [*notes, f"skipped as {outcome.reason}"]
        for line in [*(f"{source}: {note}" for note in notes), *filter(None, [outcome.error])]:
            say(line.replace(str(source), "standard input") if stdin else line)
        if as_json:
            print(json.dumps(vars(outcome) | {"input": "-" if stdin else source}, default=str), flush=True)
        elif single and outcome.status != "failed":
            print(printable(outcome.output))
    return counts


def _summary(counts: Counter[str], passed: Counter[str]) -> str:
    from voxsift.jobs.batch import DONE_ALREADY, LOOKALIKE

    text = f"{counts['done']} cleaned, {counts[DONE_ALREADY]} skipped as done already, {counts['failed']} failed"
    text += f", {counts['copied']} copied" * bool(counts["copied"])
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
