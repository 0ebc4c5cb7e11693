"""Batches of running mixtures. Each lane plays one from start to end, and keeps the network's memory in between."""

from collections.abc import Iterator

import torch
from torch import Tensor

from voxsift.training.chunks import Batch, Layout
from voxsift.training.network import Memory, blank_memory


class Lanes:
    """Its tensors stay in one place, so a GPU can replay the work on them."""

    def __init__(self, count: int, layout: Layout, supply: Iterator[Tensor], device: str = "cpu") -> None:
        self.framing, self.mode = layout.framing, layout.shape.mode(layout.framing.stride)
        self._layout, self._supply = layout, supply
        self._memory = [state.to(device) for state in blank_memory(layout.shape, count)]
        self._rows, self._fresh = layout.blank(count).to(device), torch.ones(count, 1, 1, dtype=torch.bool).to(device)
        self._left: list[list[Tensor]] = [[] for _ in range(count)]

    def advance(self) -> None:
        self._fresh[:, 0, 0].copy_(torch.tensor([not chunks for chunks in self._left]), non_blocking=True)
        self._left = [chunks or list(next(self._supply)) for chunks in self._left]
        torch.stack([chunks.pop(0) for chunks in self._left], out=self._rows)

    def batch(self) -> tuple[Batch, Memory]:
        return self._layout.batch(self._rows), [state.masked_fill(self._fresh, 0) for state in self._memory]

    def remember(self, memory: Memory) -> None:
        for state, latest in zip(self._memory, memory, strict=True):
            state.copy_(latest)
