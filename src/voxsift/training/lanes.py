"""Batches of running mixtures, which go through the product's own stages and features a chunk at a time.

The learned noise entries depend on what the network removed earlier. So each lane plays a mixture from start
to end over several training steps, and keeps its run-time state and the network's memory in between.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from voxsift.frames.analysis import Analyser
from voxsift.frames.framing import Framing
from voxsift.kernels.jit import kernel
from voxsift.methods.guided.adaptation import PERIOD, Clusters, absorb, publish, start_clusters
from voxsift.methods.guided.cells import CELLS, RATE, frames_for, stride_of
from voxsift.methods.guided.dictionaries import ROOM_HINT
from voxsift.methods.guided.factorisation import NOISE, Factors
from voxsift.methods.guided.observer import Observer, measure, observe, preview, start_observer
from voxsift.methods.guided.weights import Shape
from voxsift.stages.base import Feed
from voxsift.stages.chain import Chain
from voxsift.stages.hum import Hum
from voxsift.stages.room import Room
from voxsift.training.mixtures import Mixture
from voxsift.training.network import blank_memory


class Batch(NamedTuple):
    features: Tensor  # (steps, lanes, CELLS, features)
    spectra: Tensor  # (lanes, 1 + steps * stride, BINS), starting with the frame before
    magnitudes: Tensor  # (lanes, steps, CELLS)
    clean: Tensor  # (lanes, samples)


def chunk_seconds(shape: Shape) -> int:
    """How much of each lane one update takes. Backward blocks hear no further ahead than its end."""
    return 1 if shape.causal else 2


class Lane:
    def __init__(self, mixture: Mixture, framing: Framing, shape: Shape) -> None:
        self._mixture, self._shape, self._stride = mixture, shape, stride_of(framing)
        feed, dereverb = Feed(framing, 1), mixture.dictionaries.hints[ROOM_HINT, 0]
        chain = Chain([Hum(feed), *([Room(feed, causal=shape.causal)] if dereverb else [])])
        spectra = Analyser(framing, 1).process(mixture.noisy[:, None])[0]
        spectra[:, :, framing.frequencies > mixture.rate / 2] = 0
        self._spectra = np.vstack([feed.silence(1), chain.process(spectra), *chain.finish()])[:, 0]
        self._clean = mixture.clean
        self._observer = start_observer(framing, mixture.dictionaries, mixture.factorise)
        self._clusters, self._fit = start_clusters(), np.empty((3, chunk_seconds(shape) * PERIOD, CELLS), np.float32)
        if not shape.causal:
            _preview(self._spectra[1:], self._observer)

    @property
    def ended(self) -> bool:
        return not len(self._clean)

    def advance(self, features: np.ndarray) -> tuple[np.ndarray, ...]:
        """Fill this lane's part of the next `Batch.features`, and return its other parts."""
        frames = len(features) * self._stride
        spectra, self._spectra = self._spectra[: 1 + frames], self._spectra[frames:]
        clean, self._clean = np.split(self._clean, [chunk_seconds(self._shape) * RATE])
        _observe_all(np.ascontiguousarray(spectra[1 :: self._stride]), self._observer, features, self._fit)
        return spectra, self._fit[2], clean

    def adapt(self, gains: np.ndarray) -> None:
        if self._mixture.adapt and self._mixture.factorise and self._shape.causal:
            _absorb_all(self._fit, gains, self._clusters, self._observer.factors)


class Lanes:
    """Lanes that share a way of running."""

    def __init__(self, count: int, shape: Shape, latency_ms: float | None, supply: Iterator[Mixture]) -> None:
        self.framing, self._shape, self._supply = frames_for(RATE, latency_ms), shape, supply
        self.mode = shape.mode(stride_of(self.framing))
        self.memory = blank_memory(shape, count)
        self._lanes: list[Lane] = []

    def advance(self) -> Batch:
        count = len(self.memory[0])
        for index in range(count):
            if index == len(self._lanes) or self._lanes[index].ended:
                self._lanes[index : index + 1] = [Lane(next(self._supply), self.framing, self._shape)]
                for state in self.memory:
                    state[index] = 0
        features = np.empty((chunk_seconds(self._shape) * PERIOD, count, CELLS, self._shape.features), np.float32)
        others = zip(*(lane.advance(features[:, index]) for index, lane in enumerate(self._lanes)), strict=True)
        return Batch(torch.from_numpy(features), *(torch.from_numpy(np.stack(x)) for x in others))

    def adapt(self, gains: Tensor) -> None:
        """Feed back the gains, (lanes, steps, CELLS), that the network gave the last batch."""
        for lane, own in zip(self._lanes, gains.detach().cpu().contiguous().numpy(), strict=True):
            lane.adapt(own)


@kernel
def _preview(spectra: np.ndarray, o: Observer) -> None:
    preview(spectra, o)


@kernel
def _observe_all(spectra: np.ndarray, o: Observer, features: np.ndarray, fit: np.ndarray) -> None:
    for t in range(len(spectra)):
        measure(spectra[t], o)
        observe(spectra[t], o)
        for c in range(CELLS):
            fit[0, t, c], fit[1, t, c], fit[2, t, c] = o.y[c], o.factors.spectra[NOISE, c], o.magnitude[c]
            for i in range(features.shape[2]):
                features[t, c, i] = o.features[i, c]


@kernel
def _absorb_all(fit: np.ndarray, gains: np.ndarray, clusters: Clusters, f: Factors) -> None:
    for t in range(len(gains)):
        absorb(fit[0, t], fit[1, t], gains[t], clusters)
    publish(clusters, f)
