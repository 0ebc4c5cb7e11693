"""Batches of running mixtures, analysed by the product's own code one period at a time.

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
from voxsift.methods.guided.dictionaries import Dictionaries
from voxsift.methods.guided.factorisation import NOISE, Factors, start_factors
from voxsift.methods.guided.features import FEATURES, MAGNITUDE, Observer, Y, measure, observe, start_observer
from voxsift.training.mixtures import CHUNK, Mixture
from voxsift.training.network import Network


class Batch(NamedTuple):
    features: Tensor  # (PERIOD, lanes, CELLS, FEATURES)
    spectra: Tensor  # (lanes, 1 + PERIOD * stride, BINS), starting with the frame before
    magnitudes: Tensor  # (lanes, PERIOD, CELLS)
    clean: Tensor  # (lanes, CHUNK)


class Lane:
    def __init__(self, mixture: Mixture, framing: Framing) -> None:
        self.mixture, self._framing, self._at = mixture, framing, 0
        self._analyser, self._observer = Analyser(framing, 1), start_observer(framing)
        self._factors, self._clusters = start_factors(mixture.dictionaries), start_clusters()
        self._last = np.zeros((1, framing.bins), np.complex64)
        self._fit = np.empty((3, PERIOD, CELLS), np.float32)

    @property
    def ended(self) -> bool:
        return self._at == len(self.mixture.clean)

    def advance(self) -> tuple[np.ndarray, ...]:
        """This lane's part of the next `Batch`."""
        mixture, chunk = self.mixture, slice(self._at, self._at + CHUNK)
        self._at += CHUNK
        spectra = self._analyser.process(mixture.noisy[chunk, None])[0][:, 0]
        spectra[:, self._framing.frequencies > mixture.rate / 2] = 0
        features = np.empty((PERIOD, CELLS, FEATURES), np.float32)
        stepped = np.ascontiguousarray(spectra[:: stride_of(self._framing)])
        _observe_all(
            stepped, mixture.dictionaries, self._observer, self._factors, mixture.factorise, features, self._fit
        )
        spectra, self._last = np.vstack([self._last, spectra]), spectra[-1:]
        return features, spectra, self._fit[2], mixture.clean[chunk]

    def adapt(self, gains: np.ndarray) -> None:
        if self.mixture.adapt and self.mixture.factorise:
            _absorb_all(self._fit, gains, self._clusters, self._factors)


class Lanes:
    """Lanes that share a way of running."""

    def __init__(self, count: int, mode: int, latency_ms: float | None, supply: Iterator[Mixture]) -> None:
        self.mode, self.framing, self._supply = mode, frames_for(RATE, latency_ms), supply
        self.memory = Network.blank_memory(count)
        self._lanes: list[Lane] = []

    def advance(self) -> Batch:
        for index in range(len(self.memory[0])):
            if index == len(self._lanes) or self._lanes[index].ended:
                self._lanes[index : index + 1] = [Lane(next(self._supply), self.framing)]
                for state in self.memory:
                    state[index] = 0
        features, *others = zip(*(lane.advance() for lane in self._lanes), strict=True)
        return Batch(torch.from_numpy(np.stack(features, axis=1)), *(torch.from_numpy(np.stack(x)) for x in others))

    def adapt(self, gains: Tensor) -> None:
        """Feed back the gains, (lanes, steps, CELLS), that the network gave the last batch."""
        for lane, own in zip(self._lanes, gains.detach().cpu().contiguous().numpy(), strict=True):
            lane.adapt(own)


@kernel
def _observe_all(
    spectra: np.ndarray,
    d: Dictionaries,
    o: Observer,
    f: Factors,
    factorising: bool,
    features: np.ndarray,
    fit: np.ndarray,
) -> None:
    for t in range(len(spectra)):
        measure(spectra[t], o)
        observe(spectra[t], d, o, f, factorising)
        for c in range(CELLS):
            fit[0, t, c], fit[1, t, c], fit[2, t, c] = (o.cells[Y, c], f.spectra[NOISE, c], o.cells[MAGNITUDE, c])
            for i in range(FEATURES):
                features[t, c, i] = o.features[i, c]


@kernel
def _absorb_all(fit: np.ndarray, gains: np.ndarray, clusters: Clusters, f: Factors) -> None:
    for t in range(len(gains)):
        absorb(fit[0, t], fit[1, t], gains[t], clusters)
    publish(clusters, f)
