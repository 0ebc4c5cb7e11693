"""Mixtures from worker processes, and their reuse by a device that takes them faster than they can be made."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from torch import Tensor
from torch.utils.data import DataLoader

from voxsift.training.chunks import Layout
from voxsift.training.mixtures import Mixture

_APART = 1 << 40  # each worker goes through consecutive mixtures of its own, since neighbours share their backgrounds
_MOST_WAITING = 40  # for each layout. Mixtures differ in length, so by chance some layouts fall ever further behind


def mapped(function: Callable[[Any], Any], items: Sequence, workers: int, *, pinned: bool = False) -> Iterator:
    """`map`, in forked processes, which need no copy of what `function` holds."""
    dataset: Any = items
    queue = 16 if workers else None
    loader = DataLoader(
        dataset, None, num_workers=workers, collate_fn=function, pin_memory=pinned, prefetch_factor=queue
    )
    return iter(loader)


class Supply:
    """Chunked mixtures on `device`, for each layout as often as it is in `rota`, from the number `made` on."""

    def __init__(
        self, mixture: Callable[[int], Mixture], rota: Sequence[Layout], made: int, workers: int, device: str
    ) -> None:
        self.made, self._rota, self._device = made, rota, device

        def make(number: int) -> Tensor:
            turn, worker = divmod(number, max(workers, 1))
            return rota[number % len(rota)].chunked(mixture(worker * _APART + turn))

        self._making = mapped(make, range(made, _APART), workers, pinned=device != "cpu")
        self._waiting: dict[Layout, deque[Tensor]] = {layout: deque(maxlen=_MOST_WAITING) for layout in rota}

    def fresh(self, layout: Layout) -> Iterator[Tensor]:
        while True:
            while not self._waiting[layout]:
                rows = next(self._making).to(self._device, non_blocking=True)
                self._waiting[self._rota[self.made % len(self._rota)]].append(rows)
                self.made += 1
            yield self._waiting[layout].popleft()


def replayed(fresh: Iterable[Tensor], reuse: int, gigabytes: float, seed: int) -> Iterator[Tensor]:
    """Each of `fresh`, followed by `reuse` - 1 random ones of the latest `gigabytes`."""
    kept: deque[Tensor] = deque()
    size, draws = 0, random.Random(seed)
    for rows in fresh:
        kept.append(rows)
        size += rows.nbytes
        yield rows
        yield from draws.choices(kept, k=reuse - 1)
        while size > gigabytes * 1e9 * (reuse > 1):
            size -= kept.popleft().nbytes
