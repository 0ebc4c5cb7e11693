"""Frames or samples that wait for a stage that holds some back."""

from collections import deque
from collections.abc import Iterator

import numpy as np


class Queue:
    def __init__(self) -> None:
        self._pieces: deque[np.ndarray] = deque()

    def push(self, frames: np.ndarray) -> None:
        if len(frames):
            self._pieces.append(frames)

    def pop(self, count: int) -> np.ndarray:
        """The oldest `count` frames, which is at least one."""
        taken = []
        while count > 0:
            oldest = self._pieces.popleft()
            if len(oldest) > count:
                self._pieces.appendleft(oldest[count:])
            taken.append(oldest[:count])
            count -= len(oldest)
        return taken[0] if len(taken) == 1 else np.concatenate(taken)

    def peek(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """Views of the frames from `start` to `stop`, counted from the oldest. They stay in the queue."""
        for piece in self._pieces:
            if start < len(piece) and stop > 0:
                yield piece[max(0, start) : stop]
            start, stop = start - len(piece), stop - len(piece)
