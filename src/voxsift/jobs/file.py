"""Cleaning one file."""

import os
import shutil
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

from voxsift.atomic import atomic_path, draft_of, real, sweep, working_in
from voxsift.audio.files import blaming
from voxsift.engine.options import Keywords, resolve
from voxsift.engine.profiles import listed
from voxsift.jobs.cleaning import Facts, clean_into, removed_into
from voxsift.jobs.outputs import Draft, Output
from voxsift.jobs.plan import Task, check_outputs, default_output
from voxsift.jobs.recipe import Recipe
from voxsift.jobs.track import Listener
from voxsift.jobs.workers import cores
from voxsift.store.fingerprint import fingerprint


def enhance_file(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    in_place: bool = False,
    noise_from: tuple[float, float] | None = None,
    removed: str | os.PathLike[str] | None = None,
    keep: Sequence[tuple[float, float]] = (),
    keep_channels: Sequence[int] = (),
    rate: int | None = None,
    bitrate: float | None = None,
    **options: Unpack[Keywords],
) -> Path:
    """Clean an audio or video file of any length, and return the path of the result.

    The result keeps the input's format, tags and picture, and appears whole or not at all. The options are
    those of `enhance`.

    Args:
        source: The file to clean.
        target: Where to write; another extension picks another format. By default talk.clean.m4a for talk.m4a.
        overwrite: Replace outputs that exist, and clean in place what was cleaned before or would lose its music.
        in_place: Replace the input, unless something of it would be lost.
        noise_from: The start and end, in seconds, of a stretch of noise alone to learn from.
        removed: Also write what was taken out, to this file.
        keep: Stretches to leave as they are, each a start and an end in seconds. An end may be `math.inf`.
        keep_channels: Channels to leave as they are, counted from 0.
        rate: The output's sample rate, in Hz. By default the input's.
        bitrate: For a lossy output, in kb/s. By default about the input's.
    """
    source = Path(source)
    target = Path(target) if target is not None else source if in_place else default_output(source)
    task = Task(source, target, removed=None if removed is None else Path(removed))
    profiles = [options.get("voice"), *listed(options.get("noise"))]
    check_outputs([task], [task.removed] if task.removed else [], profiles, overwrite=overwrite, in_place=in_place)
    recipe = Recipe(resolve(**options), noise_from, keep, keep_channels, rate, bitrate)
    with blaming(source):
        output, notes = Output(task, recipe, overwrite), ["it was cleaned already, and is left as it is"]
        if not output.is_done():
            sweep([output.path])
            output.prepare()
            with working_in(output.path.parent):
                draft = write_draft(task, recipe, recorded=bool(output.ledger), overwrite=overwrite, threads=cores())
                if output.commit(draft):
                    notes = draft.facts.losses
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return target


def write_draft(
    task: Task,
    recipe: Recipe,
    *,
    recorded: bool,
    overwrite: bool,
    threads: int,
    assess: bool = False,
    listener: Listener | None = None,
) -> Draft:
    """The work of one task, wherever it runs."""
    source = task.source
    with blaming(source), draft_of(real(task.target), [source]) as draft, ExitStack() as on_success:
        if task.removed:
            rest = on_success.enter_context(atomic_path(task.removed, [source], overwrite=overwrite))
            removed_into(source, rest, task.removed.suffix, recipe, threads=threads)
        if task.copy:
            shutil.copyfile(source, draft)
            facts = Facts(copied=True)
        else:
            facts = clean_into(
                source, draft, task.target.suffix, recipe, threads=threads, assess=assess, listener=listener
            )
        return Draft(draft, facts, fingerprint(source), fingerprint(draft)) if recorded else Draft(draft, facts)
