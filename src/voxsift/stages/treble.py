"""Gains above a method's top frequency: the gain of its top bins, joined with each band's own SNR."""

from typing import Any, NamedTuple

import numpy as np

from voxsift.dsp.tracker import track_noise
from voxsift.kernels.simd import exp, log
from voxsift.stages.base import CompiledStage, Stage, copy_bins, power

_BANDS = 12


class Treble(CompiledStage):
    """Follows `method`, which has cleaned the first `modelled` bins.

    A band's gain is the RMS gain of the top quarter of those, raised to a power that falls as the band's SNR rises.
    """

    def __init__(self, method: Stage, modelled: int) -> None:
        self.beside, framing = method, method.out.framing
        edges = np.unique(np.rint(np.geomspace(modelled, framing.bins, _BANDS + 1))).astype(np.int64)
        states = [
            _State(channel, framing.hop / framing.rate, edges, np.zeros(1, int), *np.zeros((3, len(edges) - 1), "f4"))
            for channel in range(method.out.channels)
        ]
        super().__init__(method.out, _run, states)


class _State(NamedTuple):
    channel: int
    hop_seconds: float
    edges: np.ndarray  # (bands + 1,) bins
    age: np.ndarray  # (1,): audible frames so far
    power: np.ndarray  # (bands,), like the next two
    noise: np.ndarray
    presence: np.ndarray


def _run(box: Any, spectra: np.ndarray, noisy: np.ndarray, out: np.ndarray) -> None:
    s = box[0]
    modelled = s.edges[0]
    for t in range(len(spectra)):
        heard, cleaned, result = noisy[t, s.channel], spectra[t, s.channel], out[t, s.channel]
        copy_bins(cleaned[:modelled], result)
        total = np.float32(0)
        for k in range(modelled):
            total += power(heard[k])
        audible = total > 1e-22
        if audible:
            for band in range(len(s.power)):
                bins, own = heard[s.edges[band] : s.edges[band + 1]], np.float32(0)
                for k in range(len(bins)):
                    own += power(bins[k])
                s.power[band] = own / len(bins) + 1e-10 * total / modelled
            track_noise(s.power, s.noise, s.presence, s.age[0], s.hop_seconds)
            s.age[0] += 1
        before, after, top = heard[modelled * 3 // 4 : modelled], cleaned[modelled * 3 // 4 :], np.float32(1e-20)
        for k in range(len(before)):
            top += power(after[k]) / (power(before[k]) + np.float32(1e-37))
        log_top = np.float32(0.5) * log(top / np.float32(len(before)))
        for band in range(len(s.power)):
            share = max(1 - s.noise[band] / s.power[band], 0)
            gain = exp(np.float32(1.25 - 1.1 * share) * log_top) if audible else np.float32(0)
            bins, scaled = cleaned[s.edges[band] : s.edges[band + 1]], result[s.edges[band] :]
            for k in range(len(bins)):
                scaled[k] = complex(gain * bins[k].real, gain * bins[k].imag)
