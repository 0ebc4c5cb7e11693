"""A mixture as training takes it: through the product's own stages and features, in chunks of one row each."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from voxsift.frames.analysis import Analyser
from voxsift.frames.framing import STEP_SECONDS, Framing
from voxsift.kernels.jit import kernel
from voxsift.kernels.simd import padded
from voxsift.methods.guided.cells import BINS, CELLS, RATE
from voxsift.methods.guided.dictionaries import ROOM_HINT
from voxsift.methods.guided.observer import Observer, measure, observe, preview, start_observer
from voxsift.methods.guided.weights import Shape
from voxsift.stages.base import Feed
from voxsift.stages.chain import Chain
from voxsift.stages.hum import Hum
from voxsift.stages.room import Room
from voxsift.training.mixtures import Mixture


class Batch(NamedTuple):
    features: Tensor  # (steps, lanes, CELLS, features)
    spectra: Tensor  # (lanes, 1 + steps * stride, BINS), starting with the frame before
    magnitudes: Tensor  # (lanes, steps, CELLS)
    clean: Tensor  # (lanes, samples)


def chunk_seconds(shape: Shape) -> int:
    """How much of a mixture one update takes. Backward blocks hear no further ahead than its end, and following
    one talker among others takes a longer memory than the smallest network needs."""
    return 1 if shape.blocks == 1 else 2


class Layout(NamedTuple):
    """How a chunk lies in its row. One tensor for a whole mixture is much quicker to send and to stack than many."""

    shape: Shape
    framing: Framing
    dtype: torch.dtype = torch.float32

    def blank(self, chunks: int) -> Tensor:
        return torch.empty(chunks, padded(sum(map(math.prod, self._sizes()))), dtype=self.dtype)

    def chunked(self, mixture: Mixture) -> Tensor:
        """(chunks, a row)"""
        spectra, stride = self._spectra(mixture), self.framing.stride
        observer, steps = start_observer(self.framing, mixture.dictionaries, mixture.factorise), len(spectra[1::stride])
        features, magnitudes = np.empty((steps, CELLS, self.shape.features), "f4"), np.empty((steps, CELLS), "f4")
        _observe(np.ascontiguousarray(spectra[1::stride]), observer, not self.shape.causal, features, magnitudes)
        rows = self.blank(len(mixture.clean) // RATE // chunk_seconds(self.shape))
        frames = steps * stride // len(rows)
        overlapping = torch.view_as_real(torch.from_numpy(spectra).unfold(0, 1 + frames, frames).mT)
        wholes = features, overlapping, np.log(magnitudes), mixture.clean
        for part, whole in zip(self._parts(rows), wholes, strict=True):
            part.copy_(torch.as_tensor(whole).view_as(part))
        return rows

    def batch(self, rows: Tensor) -> Batch:
        features, spectra, log_magnitudes, clean = self._parts(rows)
        spectra = torch.view_as_complex(spectra.float())
        return Batch(features.transpose(0, 1).contiguous(), spectra, log_magnitudes.float().exp(), clean.float())

    def _sizes(self) -> list[tuple[int, ...]]:
        seconds = chunk_seconds(self.shape)
        steps = round(seconds / STEP_SECONDS)
        frames = 1 + steps * self.framing.stride
        return [(steps, CELLS, self.shape.features), (frames, BINS, 2), (steps, CELLS), (seconds * RATE,)]

    def _parts(self, rows: Tensor) -> list[Tensor]:
        sizes = self._sizes()
        parts = rows.tensor_split(np.cumsum([math.prod(size) for size in sizes]).tolist(), dim=1)
        return [part.unflatten(1, size) for part, size in zip(parts, sizes, strict=False)]

    def _spectra(self, mixture: Mixture) -> np.ndarray:
        """(1 + frames, BINS), as the method gets them, after a frame of silence."""
        feed, dereverb = Feed(self.framing, 1), mixture.dictionaries.hints[ROOM_HINT, 0]
        chain = Chain([Hum(feed), *([Room(feed, causal=self.shape.causal)] if dereverb else [])])
        spectra = Analyser(self.framing, 1).process(mixture.noisy[:, None])[0]
        spectra[:, :, self.framing.frequencies > mixture.rate / 2] = 0
        return np.vstack([feed.silence(1), chain.process(spectra), *chain.finish()])[:, 0]


@kernel
def _observe(spectra: np.ndarray, o: Observer, previewing: bool, features: np.ndarray, magnitudes: np.ndarray) -> None:
    if previewing:
        preview(spectra, o)
    for t in range(len(spectra)):
        measure(spectra[t], o)
        observe(spectra[t], o)
        for c in range(CELLS):
            magnitudes[t, c] = o.magnitude[c]
            for i in range(features.shape[2]):
                features[t, c, i] = o.features[i, c]
