"""Running many files.

Workers only write drafts. This process alone records them and gives them their names, so a worker that dies,
or runs twice, cannot harm an output.
"""

import time
import warnings
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from voxsift.atomic import sweep, working_in
from voxsift.audio.files import blaming
from voxsift.engine.arrays import enhance
from voxsift.engine.assess import Assessment, assess_blocks
from voxsift.errors import VoxsiftError
from voxsift.jobs.file import write_draft
from voxsift.jobs.outputs import Draft, Output
from voxsift.jobs.plan import Plan, Task
from voxsift.jobs.recipe import Recipe
from voxsift.jobs.track import Listener
from voxsift.jobs.workers import spread

DONE_ALREADY, CLEAN, LOOKALIKE = "done already", "clean", "named like an output"


@dataclass
class Outcome:
    input: Path
    output: Path | None
    status: Literal["done", "copied", "skipped", "failed"]
    reason: str | None = None
    """Why it was skipped."""
    audio_seconds: float = 0.0
    seconds: float = 0.0
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    """The losses too."""
    losses: list[str] = field(default_factory=list)
    assessment: Assessment | None = None

    def row(self) -> dict[str, Any]:
        """Flat, and fit for JSON."""
        row = vars(self) | {"input": str(self.input), "output": self.output and str(self.output)}
        judged = row.pop("assessment")
        return row | {part.name: getattr(judged, part.name, None) for part in fields(Assessment)}


def run(
    job: Plan,
    recipe: Recipe,
    *,
    jobs: int,
    overwrite: bool,
    scheduler: str | None = None,
    assess: bool = False,
    listener: Listener | None = None,
) -> Generator[Outcome, None, None]:
    """Do the tasks that are not done yet, and yield each one's outcome. `listener` hears work in this process."""
    yield from (Outcome(path, None, "failed", error=f"{path}: {cause}") for path, cause in job.failures.items())
    yield from (Outcome(path, None, "skipped", LOOKALIKE) for path in job.lookalikes)
    outputs, todo = [Output(task, recipe, overwrite) for task in job.tasks], []
    for output in outputs:
        if outcome := _screened(output):
            yield outcome
        else:
            todo.append(output)

    running: dict[Task, tuple[Output, ExitStack]] = {}
    ended: list[Outcome] = []

    def orders() -> Iterator[Task]:
        for output in todo:
            if outcome := _screened(output, begin=True):  # again, since hours may have passed
                ended.append(outcome)
                continue
            task, lock = output.task, ExitStack()
            if not scheduler:  # other machines would not see the lock
                lock.enter_context(working_in(output.path.parent))
            order = task._replace(source=task.source.absolute(), target=task.target.absolute(), ledger=output.ledger)
            running[order] = output, lock
            yield order

    workers = max(1, min(jobs, len(todo)))
    if workers > 1 and not scheduler:
        # This only compiles once for all workers. They report what is wrong.
        with suppress(VoxsiftError), warnings.catch_warnings(action="ignore"):
            enhance(np.ones(4800, np.float32), 48000, **recipe.options.keywords())
            if assess or recipe.skip_clean:
                assess_blocks([np.ones((4800, 1), np.float32)], 48000, 1)
    work = partial(
        _work,
        recipe=recipe,
        overwrite=overwrite,
        assess=assess,
        threads=1 if scheduler else jobs // workers,
        listener=listener if workers == 1 and not scheduler else None,
    )
    sweep(output.path for output in outputs)
    try:
        with closing(spread(work, orders(), workers=workers, scheduler=scheduler)) as results:
            for order, future in results:
                output, lock = running.pop(order)
                with lock:
                    ended.append(_settled(output, future))
                while ended:
                    yield ended.pop(0)
        yield from ended
    finally:
        for _, lock in running.values():
            lock.close()
        sweep(output.path for output in outputs)


def _screened(output: Output, *, begin: bool = False) -> Outcome | None:
    """The outcome of a task that is not to be done."""
    task = output.task
    try:
        with blaming(task.source):
            if output.is_done():
                return Outcome(task.source, task.target, "skipped", DONE_ALREADY)
            if begin:
                output.prepare()
    except VoxsiftError as error:
        return Outcome(task.source, task.target, "failed", error=str(error))
    return None


def _work(task: Task, **how: Any) -> tuple[Draft, list[str], float]:
    """A task's draft, its warnings and the seconds that it took."""
    began = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        draft = write_draft(task, recorded=bool(task.ledger), **how)
    return draft, list(dict.fromkeys(str(warning.message) for warning in caught)), time.perf_counter() - began


def _settled(output: Output, future: Future) -> Outcome:
    task = output.task
    outcome = Outcome(task.source, task.target, "failed")
    try:
        with blaming(task.source):
            draft, notes, outcome.seconds = future.result()
            facts = draft.facts
            outcome.audio_seconds, outcome.losses = facts.audio_seconds, facts.losses
            outcome.assessment = facts.assessment
            if facts.copied and output.in_place:
                draft.path.unlink()
                return replace(outcome, status="skipped", reason=CLEAN)
            if not output.commit(draft):
                return Outcome(task.source, task.target, "skipped", DONE_ALREADY)
        outcome.status, outcome.warnings = "copied" if facts.copied else "done", facts.losses + notes
    except CancelledError:
        outcome.error = f"{task.source}: lost the scheduler"
    except Exception as error:  # one file, even one that kills its worker, must not end the job
        outcome.error = str(error) if isinstance(error, VoxsiftError) else f"{task.source}: {error!r}"
        if (again := _screened(output)) and again.status == "skipped":  # another run replaced it as it was read
            return again
    return outcome
