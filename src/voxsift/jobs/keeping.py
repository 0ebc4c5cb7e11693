"""Leaving stretches and channels as they are."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from voxsift.errors import VoxsiftError
from voxsift.frames.queue import Queue

JOIN_SECONDS = 0.05


def with_stretches(
    noisy: np.ndarray, cleaned: np.ndarray, at: int, rate: int, keep: Sequence[tuple[float, float]]
) -> np.ndarray:
    """`cleaned`, which starts at sample `at`, but `noisy` within `keep`. They cross-fade just outside each stretch."""
    first, last = at / rate - JOIN_SECONDS, (at + len(cleaned)) / rate + JOIN_SECONDS
    if not (near := [(start, end) for start, end in keep if start < last and end > first]):
        return cleaned
    times = np.arange(at, at + len(cleaned)) / rate
    distance = np.min([np.maximum(start - times, times - end) for start, end in near], axis=0)
    share = (0.5 + 0.5 * np.cos(np.pi * np.clip(distance / JOIN_SECONDS, 0, 1)))[:, None].astype(np.float32)
    return share * noisy + (1 - share) * cleaned


def replaced(block: np.ndarray, channels: Sequence[int], new: np.ndarray) -> np.ndarray:
    """A copy of `block` with `new` in its `channels`."""
    block = block.copy()
    block[:, channels] = new
    return block


def alongside(blocks: Iterable[np.ndarray], others: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each block, with the same stretch of another signal that is as long."""
    queue, others, held = Queue(), iter(others), 0
    for block in filter(len, blocks):
        while held < len(block):
            if (more := next(others, None)) is None:
                raise VoxsiftError("it changed during the run")
            queue.push(more)
            held += len(more)
        held -= len(block)
        yield block, queue.pop(len(block))
