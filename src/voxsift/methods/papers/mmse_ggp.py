"""MMSE amplitude estimation under a generalised gamma prior (Erkelens, Hendriks, Heusdens and Jensen 2007)."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import i0e

from voxsift.dsp.tracker import track_noise
from voxsift.errors import VoxsiftError
from voxsift.frames.framing import SILENCE, Framing, half_overlapped
from voxsift.kernels.jit import kernel
from voxsift.kernels.simd import log
from voxsift.methods.base import Filter, Method, Parts, Request, Starter
from voxsift.methods.papers.masking import masking

_LOWEST_DB, _HIGHEST_DB = -40, 40  # the table has a row and a column for each dB


@dataclass(frozen=True)
class MmseGgp(Method):
    """Settings of `mmse-ggp`, the parametric paper's statistical baseline. It uses no profile."""

    gamma: float = 1.0
    nu: float = 0.6
    smoothing: float = 0.98
    """The decision-directed weight of the last frame, at the method's own hop."""
    frame_ms: float = 25.0

    name = "mmse-ggp"
    learns = ()
    may_be_zero = ("smoothing",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0.5 <= self.gamma <= 2 and 0.1 <= self.nu <= 10 and self.smoothing < 1):
            raise VoxsiftError("mmse-ggp needs gamma from 0.5 to 2, nu from 0.1 to 10 and smoothing below 1")

    def framing(self, rate: int, latency_ms: float | None) -> Framing:
        return half_overlapped(rate, self.frame_ms, latency_ms)

    def prepare(self, request: Request) -> Starter:
        framing = request.framing
        snrs = 10 ** (np.arange(_LOWEST_DB, _HIGHEST_DB + 2) / 10)
        table = np.array([amplitude_gain(snrs, z, self.gamma, self.nu) for z in snrs], np.float32)
        smoothing = self.smoothing ** (2 * framing.hop / framing.size)
        return masking(partial(_Estimator, framing, table, smoothing), framing.bins)


def amplitude_gain(xi: np.ndarray, z: float, gamma: float, nu: float) -> np.ndarray:
    """E[a | r] / r for each a priori SNR `xi`, at a posteriori SNR z = r^2, with unit noise power.

        prior       a^(gamma nu - 1) exp(-beta a^gamma),  beta = (Gamma(nu + 2 / gamma) / (Gamma(nu) xi))^(gamma / 2)
        likelihood  exp(-a^2) I0(2 a r)

    Sums run over even steps of t, with a = log(1 + e^t), which follows both the pole at 0 and the peak near r.
    """
    r = math.sqrt(z)
    t = np.arange(-10 - 16 / (gamma * nu), r + 8, 0.25)
    a = np.logaddexp(0, t)
    beta = (math.gamma(nu + 2 / gamma) / (math.gamma(nu) * xi)) ** (gamma / 2)
    log_likelihood, log_slope = np.log(i0e(2 * a * r)) - (a - r) ** 2, t - a
    log_weight = (gamma * nu - 1) * np.log(a) - np.outer(beta, a**gamma) + log_likelihood + log_slope
    weight = np.exp(log_weight - log_weight.max(axis=1, keepdims=True))
    return weight @ a / weight.sum(axis=1) / r


class _Estimator(Filter):
    def __init__(self, framing: Framing, table: np.ndarray, smoothing: float, detail: bool) -> None:
        self._settings, self._detail = (table, smoothing, framing.hop / framing.rate), detail
        self._state, self._age = np.zeros((4, framing.bins), np.float32), 0

    def process(self, spectra: np.ndarray) -> Parts:
        gains, noise = np.zeros(spectra.shape, np.float32), np.zeros(spectra.shape, np.float32)
        self._age = _estimate(spectra, *self._settings, self._state, self._age, gains, noise)
        return Parts(gains, gains * np.abs(spectra), np.sqrt(noise)) if self._detail else Parts(gains)


@kernel
def _estimate(
    spectra: np.ndarray,
    table: np.ndarray,
    smoothing: float,
    hop: float,
    state: np.ndarray,
    age: int,
    gains: np.ndarray,
    noises: np.ndarray,
) -> int:
    power, noise, presence, speech = state[0], state[1], state[2], state[3]
    for t in range(len(spectra)):
        total = 0.0
        for k in range(len(power)):
            power[k] = spectra[t, k].real ** 2 + spectra[t, k].imag ** 2
            total += power[k]
        if total <= SILENCE:
            continue
        for k in range(len(power)):
            power[k] += 1e-10 * total / len(power)
        track_noise(power, noise, presence, age, hop)
        age += 1
        for k in range(len(power)):
            z = power[k] / noise[k]
            row, down = _place(z)
            column, across = _place(smoothing * speech[k] / noise[k] + (1 - smoothing) * max(z - 1, 0))
            upper = table[row, column] + across * (table[row, column + 1] - table[row, column])
            lower = table[row + 1, column] + across * (table[row + 1, column + 1] - table[row + 1, column])
            gains[t, k] = upper + down * (lower - upper)
            speech[k] = gains[t, k] ** 2 * power[k]
            noises[t, k] = noise[k]
    return age


@kernel
def _place(snr: float) -> tuple[int, float]:
    """The table's index below `snr`, and how far on from it `snr` lies."""
    position = min(max(10 / math.log(10) * log(np.float32(snr + 1e-9)), _LOWEST_DB), _HIGHEST_DB) - _LOWEST_DB
    return int(position), position - int(position)
