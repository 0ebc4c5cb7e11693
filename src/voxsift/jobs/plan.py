"""Which output each input gets, and the checks that come before any work."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from voxsift.audio.files import writable
from voxsift.audio.formats import FORMATS, written_suffix
from voxsift.errors import VoxsiftError
from voxsift.jobs.folders import IN_PLACE_LEDGER, LEDGER, Ledger, audio_files


class Task(NamedTuple):
    source: Path
    target: Path
    ledger: Path | None = None
    """Where the outputs of a folder job are recorded, so that it can be run again."""


def default_output(source: Path, suffix: str | None = None) -> Path:
    return source.with_name(f"{source.stem}.clean{suffix or written_suffix(source.suffix)}")


def plan(
    inputs: Sequence[Path], output: Path | None, *, into_folder: bool, in_place: bool, suffix: str | None = None
) -> list[Task]:
    """`output` is a file for one input file, unless `into_folder`, and otherwise a folder."""
    into_folder = into_folder or len(inputs) > 1 or (output is not None and output.is_dir())
    if output and output.is_file() and (into_folder or inputs[0].is_dir()):
        raise VoxsiftError(f"{output} is a file, and the output must be a folder")
    if in_place and suffix:
        raise VoxsiftError("a file cleaned in place keeps its format")

    def renamed(path: Path) -> Path:
        return path.with_suffix(suffix or written_suffix(path.suffix))

    tasks = []
    for given in inputs:
        if given.is_dir():
            whole = given if given.name not in ("", "..") else given.resolve()
            if output:
                root = output / whole.name if len(inputs) > 1 else output
            else:
                root = given if in_place else whole.with_name(f"{whole.name}.clean")
            ledger = root / (IN_PLACE_LEDGER if root.resolve() == given.resolve() else LEDGER)
            files = list(audio_files(given, output or root))
            if not files:
                raise VoxsiftError(f"{given}: no audio or video files in this folder")
            found = [Task(file, renamed(root / file.relative_to(given)), ledger) for file in files]
            beside = {task.target.absolute() for task in found if task.target != task.source}
            made = Ledger(ledger).made
            tasks += [task for task in found if not (task.source.absolute() in beside and made(task.source))]
        elif output and into_folder:
            tasks.append(Task(given, renamed(output / given.name), output / LEDGER if len(inputs) > 1 else None))
        elif output and suffix and output.suffix.lower() != suffix.lower():
            raise VoxsiftError(f"{output} does not have the extension {suffix}")
        else:
            tasks.append(Task(given, output or (given if in_place else default_output(given, suffix))))
    return tasks


def check_outputs(
    tasks: Sequence[Task], extra: Sequence[Path], profiles: Sequence[object], *, overwrite: bool, in_place: bool
) -> None:
    """Refuse a job that would lose a file. It also writes `extra`, and reads any paths among `profiles`."""
    for task in tasks:
        if not task.ledger and not task.source.exists():
            raise VoxsiftError(f"{task.source}: no such file")
        if task.target.suffix.lower() not in (task.source.suffix.lower(), "") or task.target.suffix.lower() in FORMATS:
            writable(task.target.suffix)
    inputs = {_identity(task.source) for task in tasks}
    inputs |= {_identity(Path(path)) for path in profiles if isinstance(path, str | os.PathLike)}
    claimed: dict[Path, Path | None] = {}
    for source, target, ledger in [*tasks, *((None, path, None) for path in extra)]:
        if (real := target.resolve()) in claimed:
            makers = " and ".join(str(maker or "another output") for maker in (claimed[real], source))
            raise VoxsiftError(f"{makers} would both be written to {target}")
        claimed[real] = source
        if not (source and source.exists() and _identity(target) == _identity(source)):
            _check_free(target, inputs, overwrite or ledger is not None)
        elif not in_place:
            raise VoxsiftError(f"{target} is the input; to replace it, use --in-place (in_place=True)")
    if in_place and not any(_identity(task.target.with_suffix(task.source.suffix)) in inputs for task in tasks):
        raise VoxsiftError("--in-place (in_place=True) replaces the input, and another output was named")


def check_extra(target: Path, inputs: Sequence[Path], *, overwrite: bool) -> None:
    """The same checks for the one output of another command, which reads these files and folders."""
    files = (file for path in inputs for file in (audio_files(path, ours_too=True) if path.is_dir() else [path]))
    _check_free(target, set(map(_identity, files)), overwrite)


def _check_free(target: Path, inputs: set[object], overwrite: bool) -> None:
    if target.exists() and _identity(target) in inputs:
        raise VoxsiftError(f"{target} is an input, and would be overwritten")
    if target.is_dir():
        raise VoxsiftError(f"{target} is a folder, where a file is to be written")
    if target.exists() and not overwrite:
        raise VoxsiftError(f"{target} exists; to replace it, use --overwrite (overwrite=True)")


def _identity(path: Path) -> object:
    """The same for all names of one file."""
    return (status.st_dev, status.st_ino) if path.exists() and (status := path.stat()) else path
