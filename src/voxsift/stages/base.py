"""What a stage is. Spectra are always C-contiguous complex64, (frames, channels, bins)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numba import types

from voxsift.frames.framing import Framing
from voxsift.kernels.boxes import Routine, call
from voxsift.kernels.jit import kernel

PIECE = 64
"""The frames that `finish` should yield at once."""
_SPECTRA = types.complex64[:, :, ::1]


class ThreadPool(NamedTuple):
    """For work that can be shared out. The work must not use the pool in turn."""

    map: Callable[..., Iterable]
    threads: int


NO_POOL = ThreadPool(map, 1)


class Feed(NamedTuple):
    """What a stage is told about the spectra that it will get."""

    framing: Framing
    channels: int
    detail: bool = False
    """Whether to keep what `decompose` shows."""
    pool: ThreadPool = NO_POOL

    def silence(self, frames: int) -> np.ndarray:
        return np.zeros((frames, self.channels, self.framing.bins), np.complex64)


class Stage(ABC):
    """One step in the cleaning of one signal. What it returns never depends on how frames are grouped into calls."""

    look_ahead = 0
    """The most frames that it holds back."""
    beside: "Stage | None" = None
    """An earlier stage, whose input the chain also gives to this one, as `reference`."""

    def __init__(self, feed: Feed, *, channels: int | None = None) -> None:
        self.feed = feed
        self.out = feed._replace(channels=channels or feed.channels)
        """The feed of the next stage."""

    @property
    def speech_probability(self) -> float | None:
        """For the latest frame, in any channel, if this stage has an estimate."""
        return None

    @abstractmethod
    def process(self, spectra: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        """Take one frame or more, and the same frames of any second input; return the oldest frames that are ready.

        It leaves its inputs unchanged, and may keep them.
        """

    def finish(self) -> Iterator[np.ndarray]:
        """Yield the frames held back, in pieces that bound memory. The signal has ended."""
        return iter(())


class CompiledStage(Stage):
    """A stage made of `function(box, spectra, reference, out)`, which runs once for each of `states`.

    `box[0]` is that state: one for each channel, or one for all. Between them they fill `out`, `look_ahead` frames
    late, perhaps on several threads. With no second input, and in `finish`, `reference` is `spectra`.
    """

    def __init__(
        self, feed: Feed, function: Callable[..., None], states: Sequence[tuple], *, channels: int | None = None
    ) -> None:
        super().__init__(feed, channels=channels)
        self.routines = [Routine(function, state, _SPECTRA, _SPECTRA, _SPECTRA) for state in states]
        self._frames = 0

    def process(self, spectra: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        if spectra.shape[1:] != (self.feed.channels, self.feed.framing.bins):
            raise ValueError(f"this stage takes (frames, {self.feed.channels}, {self.feed.framing.bins}) spectra")
        out = np.empty((len(spectra), self.out.channels, spectra.shape[2]), np.complex64)
        spectra = _plain(spectra)
        second = spectra if reference is None else _plain(reference)
        if len(self.routines) == 1:
            _run(self.routines[0].addresses, spectra, second, out)
        else:
            list(self.feed.pool.map(lambda routine: _run(routine.addresses, spectra, second, out), self.routines))
        early, self._frames = self.look_ahead - self._frames, self._frames + len(out)
        return out[early:] if early > 0 else out

    def finish(self) -> Iterator[np.ndarray]:
        for left in range(self.look_ahead, 0, -PIECE):
            yield self.process(self.feed.silence(min(left, PIECE)))


def _plain(spectra: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(spectra, np.complex64)


@kernel
def _run(addresses: tuple, spectra: np.ndarray, reference: np.ndarray, out: np.ndarray) -> None:
    call(addresses, (spectra, reference, out))
