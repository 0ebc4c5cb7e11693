"""Which output each input gets, and the checks that come before any work."""

import os
import tempfile
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from voxsift.atomic import check_replaceable, check_writable, real, stamp
from voxsift.audio.files import writable
from voxsift.audio.formats import FORMATS, written_suffix
from voxsift.errors import VoxsiftError
from voxsift.jobs.folders import NO_AUDIO, OURS, TWICE, Omissions, survey
from voxsift.jobs.ledger import IN_PLACE_LEDGER, LEDGER, is_output, ledger_at


class Task(NamedTuple):
    source: Path
    target: Path
    ledger: Path | None = None
    """Where the outputs of a folder job are recorded, so that it can be run again."""
    removed: Path | None = None
    """Where to write what was taken out."""
    copy: bool = False
    """It is not audio, and is only copied."""


@dataclass
class Plan(Omissions):
    tasks: list[Task] = field(default_factory=list)


def default_output(source: Path, suffix: str | None = None) -> Path:
    return source.with_name(f"{source.stem}.clean{suffix or written_suffix(source.suffix)}")


def plan(
    inputs: Sequence[Path],
    output: Path | None,
    *,
    into_folder: bool,
    in_place: bool,
    suffix: str | None = None,
    copy_others: bool = False,
) -> Plan:
    """`output` is a file for one input file, unless `into_folder`, and otherwise a folder."""
    into_folder = into_folder or len(inputs) > 1 or (output is not None and output.is_dir())
    if output and output.is_file() and (into_folder or inputs[0].is_dir()):
        raise VoxsiftError(f"{output} is a file, and the output must be a folder")
    if in_place and suffix:
        raise VoxsiftError("a file cleaned in place keeps its format")
    if copy_others and (in_place or not any(stamp(given) and given.is_dir() for given in inputs)):
        raise VoxsiftError("--copy-others is for a folder that is cleaned into another")

    job = Plan()
    for given in inputs:
        if stamp(given) and given.is_dir():
            whole = given if given.name not in ("", "..") else real(given)
            if output:
                root = output / whole.name if len(inputs) > 1 else output
            else:
                root = given if in_place else whole.with_name(f"{whole.name}.clean")
            _add_folder(job, given, root, output or root, suffix, in_place, copy_others)
        elif output and into_folder:
            ledger = output / LEDGER if len(inputs) > 1 else None
            job.tasks.append(Task(given, _renamed(output / given.name, suffix), ledger))
        elif output and suffix and output.suffix.lower() != suffix.lower():
            raise VoxsiftError(f"{output} does not have the extension {suffix}")
        else:
            job.tasks.append(Task(given, output or (given if in_place else default_output(given, suffix))))

    distinct: dict[tuple[object, Path], Task] = {}
    for task in job.tasks:
        distinct.setdefault((_identity(task.source), real(task.target)), task)
    job.passed[TWICE] += len(job.tasks) - len(distinct)
    job.tasks = list(distinct.values())
    return job


def _add_folder(
    job: Plan, folder: Path, root: Path, outputs: Path, suffix: str | None, in_place: bool, copy_others: bool
) -> None:
    """Plan to mirror `folder` at `root`."""
    found, itself = survey(folder, outputs, confined=in_place), real(root) == real(folder)
    if not (found.audio or found.failures):
        raise VoxsiftError(f"{folder}: {NO_AUDIO}")
    ledger = root / (IN_PLACE_LEDGER if itself else LEDGER)
    tasks = [Task(file, _renamed(root / file.relative_to(folder), suffix), ledger) for file in found.audio]
    beside = {task.target.absolute() for task in tasks if task.target != task.source}
    for task in tasks:
        if task.source.absolute() in beside and is_output(task.source, [ledger_at(ledger)]):
            job.passed[OURS] += 1
        else:
            job.tasks.append(task)
    if copy_others and not itself:
        job.tasks += [Task(file, root / file.relative_to(folder), ledger, copy=True) for file in found.others]
    else:
        job.passed["with other extensions"] += len(found.others)
    job.lookalikes += found.lookalikes
    job.passed += found.passed
    job.failures |= found.failures


def _renamed(path: Path, suffix: str | None) -> Path:
    return path.with_suffix(suffix or written_suffix(path.suffix))


def check_outputs(
    tasks: Sequence[Task], extra: Sequence[Path], profiles: Sequence[object], *, overwrite: bool, in_place: bool
) -> None:
    """Refuse a job that would lose a file. It also writes `extra`, and reads any paths among `profiles`."""
    for task in tasks:
        if not task.ledger and not os.path.lexists(task.source):
            raise VoxsiftError(f"{task.source}: no such file")
        if task.target.suffix.lower() not in (task.source.suffix.lower(), "") or task.target.suffix.lower() in FORMATS:
            writable(task.target.suffix)
    _check_distinct([*((task.source, task.target) for task in tasks), *(("another output", path) for path in extra)])
    inputs = {_identity(task.source) for task in tasks}
    inputs |= {_identity(Path(path)) for path in profiles if isinstance(path, str | os.PathLike)}
    for task in tasks:
        if not replaces_input(task):
            _check_free(task.target, inputs, overwrite or task.ledger is not None)
        elif not in_place:
            raise VoxsiftError(f"{task.target} is the input; to replace it, use --in-place (in_place=True)")
    for path in extra:
        _check_extra(path, inputs, overwrite)
    if in_place and tasks and not any(_identity(t.target.with_suffix(t.source.suffix)) in inputs for t in tasks):
        raise VoxsiftError("--in-place (in_place=True) replaces the input, and another output was named")


def check_extra(target: Path, inputs: Sequence[Path], *, overwrite: bool) -> None:
    """The same checks for the one output of another command, which reads these files and folders."""
    files = (file for path in inputs for file in (survey(path, ours_too=True).audio if path.is_dir() else [path]))
    _check_extra(target, set(map(_identity, files)), overwrite)


def replaces_input(task: Task) -> bool:
    return (seen := stamp(task.source)) is not None and seen.identity == _identity(task.target)


def _check_distinct(outputs: Sequence[tuple[object, Path]]) -> None:
    claimed: dict[str, list[tuple[object, Path]]] = {}
    for maker, target in outputs:
        place = real(target)
        alike = claimed.setdefault(unicodedata.normalize("NFD", str(place)).casefold(), [])
        for rival, other in alike:
            if place == other or _same_name(place, other):
                raise VoxsiftError(f"{rival} and {maker} would both be written to {target}")
        alike.append((maker, place))


def _same_name(one: Path, other: Path) -> bool:
    """Whether two paths that differ only in case or in how accents are composed lead to one place. The disk says."""
    shared = Path(os.path.commonpath([one, other]))
    try:
        nearest = next(folder for folder in (shared, *shared.parents) if folder.is_dir())
        with tempfile.TemporaryDirectory(prefix=".voxsift-", dir=nearest) as probe:
            Path(probe, one.relative_to(shared)).mkdir(parents=True)
            return Path(probe, other.relative_to(shared)).exists()
    except OSError:  # an output never replaces one that appeared meanwhile, so nothing is at stake
        return False


def _check_extra(target: Path, inputs: set[object], overwrite: bool) -> None:
    check_replaceable(target)
    _check_free(target, inputs, overwrite)
    check_writable(target)


def _check_free(target: Path, inputs: set[object], overwrite: bool) -> None:
    if stamp(target) and _identity(target) in inputs:
        raise VoxsiftError(f"{target} is an input, and would be overwritten")
    if stamp(target) and target.is_file() and not overwrite:
        raise VoxsiftError(f"{target} exists; to replace it, use --overwrite (overwrite=True)")


def _identity(path: Path) -> object:
    """The same for all names of one file."""
    return seen.identity if (seen := stamp(path)) else path
