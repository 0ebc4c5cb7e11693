"""Spreading work over this machine's cores or a Dask cluster, and outliving the workers that die."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from functools import cache, partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from voxsift.errors import VoxsiftError, needing

Item = TypeVar("Item")
PATIENCE_SECONDS = 15
"""How long to wait for a scheduler, and for its first worker."""
_MOST_ON_WINDOWS = 61


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spread(
    work: Callable[[Item], object], items: Iterable[Item], *, workers: int, scheduler: str | None = None
) -> Generator[tuple[Item, Future], None, None]:
    """Yield each item with the finished future of `work(item)`. Items are drawn only as their turn comes.

    One worker is this process. `work` may run more than once for an item, if a worker dies.
    """
    work = partial(_prepared, work)
    if scheduler:
        yield from _on_cluster(work, iter(items), scheduler)
    elif workers > 1:
        yield from _on_cores(work, iter(items), min(workers, _MOST_ON_WINDOWS) if sys.platform == "win32" else workers)
    else:
        yield from ((item, _settled(partial(work, item))) for item in items)


def _settled(work: Callable[[], object]) -> Future:
    """Do `work` here and now."""
    future: Future = Future()
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)
    return future


def _on_cores(work: Callable, items: Iterator[Item], workers: int) -> Iterator[tuple[Item, Future]]:
    """A death takes the pool and all in it. Those are tried again by halves, so only what kills alone fails."""
    while True:
        lost: list[Item] = []
        others = set(multiprocessing.active_children())
        with ProcessPoolExecutor(workers, initializer=_serve_parent) as pool:
            try:
                fed = iter(lambda: None if lost else next(items, None), None)  # noqa: B023
                for item, future in _feed(pool, work, fed, lambda: 3 * workers):
                    if isinstance(future.exception(), BrokenExecutor):
                        lost.append(item)
                    else:
                        yield item, future
            except BaseException:
                for worker in set(multiprocessing.active_children()) - others:
                    worker.kill()
                raise
        if not lost:
            return
        if workers == 1 and len(lost) == 1:
            future = Future()
            future.set_exception(VoxsiftError("its worker died, and again when it ran alone; is memory short?"))
            yield lost[0], future
        else:
            for half in filter(None, (lost[::2], lost[1::2])):
                yield from _on_cores(work, iter(half), min(workers, len(half)))


def _on_cluster(work: Callable, items: Iterator[Item], address: str) -> Iterator[tuple[Item, Future]]:
    with needing("cluster"):
        from distributed import Client
    if address.lower().startswith("http"):
        raise VoxsiftError(f"{address} is a web address, like Dask's dashboard; a scheduler's is like tcp://HOST:8786")
    try:
        client = Client(address, timeout=PATIENCE_SECONDS, set_as_default=False)
    except Exception as error:
        raise VoxsiftError(f"the scheduler at {address}: {' '.join(str(error).split())}") from None
    asked = manned = time.monotonic()
    threads = 0

    def room() -> int:
        nonlocal asked, manned, threads
        if not threads or time.monotonic() - asked > 1:
            try:
                asked, threads = time.monotonic(), sum(client.nthreads().values())
            except Exception:
                raise VoxsiftError(f"lost the scheduler at {address}") from None
            manned = asked if threads else manned
            if asked - manned > PATIENCE_SECONDS:
                raise VoxsiftError(f"the scheduler at {address} has no workers; start some with: dask worker {address}")
        return 4 * max(16, threads)

    with client:
        yield from _feed(client.get_executor(pure=False), work, items, room)


def _feed(executor: Executor, work: Callable, items: Iterator[Item], room: Callable[[], int]) -> Iterator[Any]:
    """Keep up to `room()` items in the executor, and yield each with its future as it ends."""
    running: dict[Future, Item] = {}
    while True:
        for item in islice(items, max(0, room() - len(running))):
            submitted = _settled(partial(executor.submit, work, item))  # which fails if the pool has broken
            running[submitted if submitted.exception() else submitted.result()] = item
        if not running:
            return
        for future in wait(running, 1, FIRST_COMPLETED).done:
            yield running.pop(future), future


def _serve_parent() -> None:
    """Leave Ctrl-C to the parent, and die with it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    parent = multiprocessing.parent_process()

    def watch() -> None:
        if parent:
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _prepared(work: Callable[[Item], object], item: Item) -> object:
    _prepare_process()
    return work(item)


@cache
def _prepare_process() -> None:
    threadpool_limits(1)
    np.empty(16 << 20, np.uint8)  # having freed so large a block, glibc stops giving memory back after each file
