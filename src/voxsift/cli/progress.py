"""A progress bar in audio time, on a terminal only."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta

import numpy as np

from voxsift.audio.files import blaming, open_recording
from voxsift.audio.recording import Track
from voxsift.errors import VoxsiftError
from voxsift.jobs.batch import Outcome
from voxsift.jobs.plan import Task
from voxsift.jobs.track import Listener

Follow = Callable[[Iterable[Outcome]], Iterable[Outcome]]


@contextmanager
def watching(tasks: Sequence[Task], also: Listener | None) -> Iterator[tuple[Listener | None, Follow]]:
    """Yield a listener for work in this process, and a wrapper for the outcomes. Both move the bar."""
    if not sys.stderr.isatty():
        yield also, iter
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    lengths = {task.source: _seconds(task) for task in tasks if not task.copy}
    total, finished, heard = sum(lengths.values()), 0.0, 0.0
    columns = BarColumn(), "{task.description}", TimeRemainingColumn(), "left"
    # No refresh thread: a process with threads cannot safely fork its workers.
    bar = Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=sys.stdout.isatty()
    )
    row, shown = bar.add_task("", total=total or None), 0.0

    def show() -> None:
        nonlocal shown
        if bar.get_time() - shown > 0.1:
            done, whole = (timedelta(seconds=round(x)) for x in (finished + heard, total))
            bar.update(
                row,
                completed=finished + heard,
                total=total or None,
                description=f"{done} of {whole} of audio,",
                refresh=True,
            )
            shown = bar.get_time()

    def listen(track: Track, noisy: np.ndarray, mixed: np.ndarray, cleaned: np.ndarray) -> None:
        nonlocal heard
        heard += len(cleaned) / track.rate
        show()
        if also:
            also(track, noisy, mixed, cleaned)

    def follow(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        nonlocal total, finished, heard
        for outcome in outcomes:
            total += outcome.audio_seconds - lengths.pop(outcome.input, 0.0)
            finished, heard = finished + outcome.audio_seconds, 0.0
            show()
            yield outcome

    with bar:
        yield listen, follow


def _seconds(task: Task) -> float:
    with suppress(VoxsiftError), blaming(task.source):  # the job itself reports what is wrong
        return open_recording(task.source).tracks[0].seconds or 0.0
    return 0.0
