"""Gains above a method's top frequency: the gain of its top bins, joined with each band's own SNR."""

from typing import Any, NamedTuple

import numpy as np

from voxsift.dsp.tracker import track_noise
from voxsift.frames.framing import SILENCE
from voxsift.kernels.elements import copy, power
from voxsift.kernels.jit import inner
from voxsift.kernels.simd import exp, log
from voxsift.stages.base import CompiledStage, Stage

_BANDS = 12
_PAUSE_GAIN, _PAUSE_SECONDS, _RISE_SECONDS, _HOLD_SECONDS = 0.2, 0.05, 0.02, 3.0
_SHUT, _OPEN = 1.4, 2.5  # a band's power over its hiss


class Treble(CompiledStage):
    """Follows `method`, which has cleaned the first `modelled` bins.

    A band's gain is the RMS gain of the top quarter of those, raised to a power that falls as the band's SNR rises.
    If `gated`, a band also stays shut until it stands clear of its hiss, for the speech may have no treble at all.
    """

    def __init__(self, method: Stage, modelled: int, *, gated: bool = False) -> None:
        self.beside, framing = method, method.out.framing
        edges = np.unique(np.rint(np.geomspace(modelled, framing.bins, _BANDS + 1))).astype(np.int64)
        shared = int(gated), framing.hop / framing.rate, edges
        states = [
            _State(channel, *shared, np.zeros(1, int), *np.zeros((6, len(edges) - 1), np.float32))
            for channel in range(method.out.channels)
        ]
        super().__init__(method.out, _run, states)


class _State(NamedTuple):
    channel: int
    gated: int
    hop_seconds: float
    edges: np.ndarray  # (bands + 1,) bins
    age: np.ndarray  # (1,): audible frames so far
    power: np.ndarray  # (bands,), like the rest
    noise: np.ndarray
    presence: np.ndarray
    paused: np.ndarray  # the power in the method's pauses; none before the first, since speech may come at once
    recent: np.ndarray  # the power over the hiss, smoothed
    held: np.ndarray  # 1 when speech stands clear, and then falling


def _run(box: Any, spectra: np.ndarray, noisy: np.ndarray, out: np.ndarray) -> None:
    s = box[0]
    modelled = s.edges[0]
    for t in range(len(spectra)):
        heard, cleaned, result = noisy[t, s.channel], spectra[t, s.channel], out[t, s.channel]
        copy(cleaned[:modelled], result)
        total = np.float32(0)
        for k in range(modelled):
            total += power(heard[k])
        audible = total > SILENCE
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
        pause = log_top < np.log(_PAUSE_GAIN)
        if s.gated:  # the gate holds hiss back, so a mild reduction can be milder
            log_top *= np.float32(min(0.25 + 0.3 * abs(log_top), 1.0))
        for band in range(len(s.power)):
            share = max(1 - s.noise[band] / s.power[band], 0)
            gain = exp(np.float32(1.25 - 1.1 * share) * log_top) if audible else np.float32(0)
            if s.gated and audible:
                gain *= _gate(s, band, pause)
            bins, scaled = cleaned[s.edges[band] : s.edges[band + 1]], result[s.edges[band] :]
            for k in range(len(bins)):
                scaled[k] = complex(gain * bins[k].real, gain * bins[k].imag)


@inner
def _gate(s: _State, band: int, pause: bool) -> np.float32:
    if pause:
        s.paused[band] += s.hop_seconds / _PAUSE_SECONDS * (s.power[band] - s.paused[band])
    over = s.power[band] / max(min(s.noise[band], s.paused[band]), s.power[band] / (4 * _OPEN))
    s.recent[band] += s.hop_seconds / _RISE_SECONDS * (over - s.recent[band])
    # Before the first pause every band is open, so `recent` alone would hold hiss open for seconds after it.
    clear = s.recent[band] > _OPEN and s.power[band] > _OPEN * s.noise[band] and not pause
    s.held[band] = 1.0 if clear else max(s.held[band] - s.hop_seconds / _HOLD_SECONDS, 0.0)
    return np.float32(min(max((s.recent[band] - _SHUT) / (_OPEN - _SHUT), np.float64(s.held[band])), 1.0))
