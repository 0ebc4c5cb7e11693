"""Running many files, on this machine's cores or on a Dask cluster.

Workers only write drafts. This process alone records them and gives them their names, so a worker that dies,
or runs twice, cannot harm an output.
"""

import hashlib
import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

import voxsift
from voxsift.atomic import commit, draft_of, sweep
from voxsift.audio.files import blaming
from voxsift.engine.cleaner import Cleaner
from voxsift.errors import VoxsiftError, needing
from voxsift.jobs.file import Listener, Recipe, clean_into
from voxsift.jobs.folders import Ledger, fingerprint
from voxsift.jobs.plan import Task

_IN_FLIGHT_PER_WORKER = 4


@dataclass
class Outcome:
    task: Task
    status: Literal["done", "skipped", "failed"]
    audio_seconds: float = 0.0
    seconds: float = 0.0
    error: str | None = None
    warnings: list[str] = field(default_factory=list)


def run(
    tasks: Sequence[Task],
    recipe: Recipe,
    *,
    jobs: int,
    overwrite: bool,
    scheduler: str | None = None,
    listener: Listener | None = None,
) -> Iterator[Outcome]:
    """Do the tasks that are not done yet, and yield each one's outcome. `listener` hears work in this process."""
    settings, ledger_at = _digest(recipe), cache(Ledger)
    targets = {task: task.target.resolve() for task in tasks}
    todo = []
    for task in tasks:
        if not (task.ledger and task.target.is_file() and task.source.is_file()):
            todo.append(task)
        elif ledger_at(task.ledger).vouches_for(task.source, settings, task.target):
            yield Outcome(task, "skipped")
        elif overwrite or task.source.samefile(task.target):
            todo.append(task)
        else:
            error = f"{task.target} exists, and was not made from this input with these settings; use --overwrite"
            yield Outcome(task, "failed", error=error)

    def settle(task: Task, future: Future) -> Outcome:
        try:
            with blaming(task.source):
                draft, fingerprints, facts = future.result()
                if task.ledger:
                    ledger_at(task.ledger).record(fingerprints[0], settings, fingerprints[1])
                commit(draft, targets[task])
        except CancelledError:
            return Outcome(task, "failed", error=f"{task.source}: lost the scheduler at {scheduler}")
        except Exception as error:  # one file, even one that kills its worker, must not end the job
            cause = str(error) if isinstance(error, VoxsiftError) else f"{task.source}: {error!r}"
            return Outcome(task, "failed", error=cause)
        return Outcome(task, "done", **facts)

    sweep(targets.values())
    try:
        with _executor(jobs, len(todo), scheduler, recipe) as (executor, workers):
            local = isinstance(executor, _Inline)
            work = partial(_draft, recipe=recipe, threads=max(1, jobs // workers), listener=listener if local else None)
            running: dict[Future, Task] = {}
            for left, task in zip(reversed(range(len(todo))), todo, strict=True):
                running[executor.submit(work, task.source.absolute(), task.target.absolute(), bool(task.ledger))] = task
                while len(running) >= (_IN_FLIGHT_PER_WORKER * workers if left and not local else 1):
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        yield settle(running.pop(future), future)
    finally:
        sweep(targets.values())


def _draft(
    source: Path, target: Path, recorded: bool, *, recipe: Recipe, threads: int, listener: Listener | None
) -> tuple[Path, list[str], dict]:
    """The work of one task, wherever it runs."""
    began = time.perf_counter()
    _prepare_process()
    with blaming(source), draft_of(target.resolve()) as draft, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        length = clean_into(source, draft, target, recipe, threads=threads, listener=listener)
        fingerprints = [fingerprint(source), fingerprint(draft)] if recorded else []
    notes = [str(warning.message) for warning in caught]
    return (draft, fingerprints, {"audio_seconds": length, "seconds": time.perf_counter() - began, "warnings": notes})


@contextmanager
def _executor(jobs: int, count: int, scheduler: str | None, recipe: Recipe) -> Iterator[tuple[Executor, int]]:
    """An executor, and how many tasks it runs at once."""
    if scheduler:
        with needing("cluster"):
            from distributed import Client
        with blaming(f"the scheduler at {scheduler}"):
            client = Client(scheduler, timeout=15, set_as_default=False)
        with client:
            yield client.get_executor(pure=False), max(jobs, 16, sum(client.nthreads().values()))
    elif min(jobs, count) <= 1:
        yield _Inline(), 1
    else:
        with suppress(VoxsiftError):  # this only compiles once for all workers; they report what is wrong
            Cleaner(48000, 1, recipe.options).process(np.ones((4800, 1), np.float32))
        with ProcessPoolExecutor(min(jobs, count), initializer=_serve_parent) as pool:
            try:
                yield pool, min(jobs, count)
            except BaseException:
                for worker in multiprocessing.active_children():
                    worker.kill()
                raise


class _Inline(Executor):
    def submit(self, fn, /, *args, **kwargs):  # type: ignore[no-untyped-def]
        future: Future = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def _serve_parent() -> None:
    """Leave Ctrl-C to the parent, and die with it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()

    def watch() -> None:
        if parent:
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@cache
def _prepare_process() -> None:
    threadpool_limits(1)
    np.empty(16 << 20, np.uint8)  # having freed so large a block, glibc stops giving memory back after each file


def _digest(recipe: Recipe) -> str:
    options = recipe.options
    profiles = [profile and profile.digest for profile in (options.voice, *options.noise)]
    text = repr((voxsift.__version__, recipe, profiles, options.method.stamp()))
    return hashlib.sha256(text.encode()).hexdigest()[:32]
