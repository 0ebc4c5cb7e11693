"""Subtracting mains hum, which a gain cannot remove without the speech that shares its bins.

A Kalman filter follows the complex amplitude of each low harmonic of 50 and 60 Hz, and so learns mostly in pauses. A
harmonic is subtracted only when it stands well clear of its own uncertainty, so audio without hum is left as it is.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from voxsift.frames.framing import Framing
from voxsift.kernels.jit import inner
from voxsift.kernels.simd import add_product, aligned
from voxsift.methods.guided.network import LOOK_AHEAD

_HARMONICS_HZ = np.union1d(np.arange(50.0, 451, 50), np.arange(60.0, 481, 60))
_COUNT, _BINS, _RING = len(_HARMONICS_HZ), 32, LOOK_AHEAD + 1
_PARTIAL_STEPS = 3  # the first frames are partly silence
# Per step: the amplitude's wander at 1 Hz, as a share of its power; and the furthest detuning, 0.5%, in radians per Hz.
_WANDER, _DETUNING = 2e-8, 3e-4
_CLEARANCE, _SMOOTHING, _FASTEST, _LOCKING = 3.0, 0.3, 0.1, 0.25

# Rows of `Hum.harmonics`
_VARIANCE, _ERROR_POWER, _HEARD_POWER, _SHARE, _SLIP = range(5)


class Hum(NamedTuple):
    shapes: np.ndarray  # (2 * _COUNT, 2 * _BINS): each cosine's, then sine's, real bins and then imaginary bins
    probes: np.ndarray  # their transpose, scaled to measure an amplitude
    turns: np.ndarray  # (_COUNT,): of each phase in one hop
    amplitudes: np.ndarray  # (_COUNT,)
    harmonics: np.ndarray  # (5, _COUNT)
    work: np.ndarray  # (2, 2 * _BINS): amplitudes, laid out as the rows of `shapes`, and bins, as its columns
    age: np.ndarray  # (1,): steps since the last silence
    cleaned: np.ndarray  # (bins,): the latest frame without its hum
    ratios: np.ndarray  # (_RING, _BINS): of the latest frames without their hum to those with it


def start_hum(framing: Framing) -> Hum:
    state = np.zeros(_COUNT, complex), np.zeros((5, _COUNT)), aligned(np.zeros((2, 2 * _BINS))), np.zeros(1, int)
    return Hum(*_tables(framing), *state, np.zeros(framing.bins, np.complex64), np.ones((_RING, _BINS), np.complex64))


@lru_cache(maxsize=16)
def _tables(framing: Framing) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    speeds = 2 * np.pi * _HARMONICS_HZ / framing.rate
    phases = np.outer(speeds, np.arange(framing.size) - framing.size / 2)
    spectra = np.fft.rfft(np.vstack([np.cos(phases), -np.sin(phases)]) * framing.analysis_window)[:, :_BINS]
    shapes = np.hstack([spectra.real, spectra.imag])
    return aligned(shapes), aligned(shapes.T / np.sum(shapes**2, axis=1)), np.exp(1j * speeds * framing.hop)


@inner
def subtract_hum(spectrum: np.ndarray, hum: Hum, frame: int, learning: bool) -> None:
    """Fill `hum.cleaned` from frame number `frame`. One frame in each step should be `learning`."""
    weights, bins, ratios = hum.work[0], hum.work[1], hum.ratios[frame % _RING]
    silent, humming = True, False
    for k in range(len(spectrum)):
        hum.cleaned[k] = spectrum[k]
    for k in range(_BINS):
        bins[k], bins[_BINS + k], ratios[k] = spectrum[k].real, spectrum[k].imag, 1
        silent &= spectrum[k] == 0
    if silent:
        hum.age[0] = 0
    for i in range(_COUNT):
        hum.amplitudes[i] *= hum.turns[i]
        share = hum.harmonics[_SHARE, i] = hum.harmonics[_SHARE, i] if hum.age[0] else 0.0
        weights[i], weights[_COUNT + i] = -share * hum.amplitudes[i].real, -share * hum.amplitudes[i].imag
        humming |= share > 0
    if humming:
        add_product(weights, 0, hum.shapes, bins, 1)
        for k in range(_BINS):
            hum.cleaned[k] = complex(bins[k], bins[_BINS + k])
            heard = complex(np.float64(spectrum[k].real), np.float64(spectrum[k].imag))
            ratios[k] = hum.cleaned[k] * heard.conjugate() * (1 / (_power(heard) + 1e-60))
    if learning and not silent:
        hum.age[0] += 1
        if hum.age[0] > _PARTIAL_STEPS:
            _learn(hum)


@inner
def undo_hum(hum: Hum, frame: int, gains: np.ndarray) -> None:
    """Make `gains` for a recent frame without its hum into gains for that frame as it was."""
    for k in range(_BINS):
        gains[k] *= hum.ratios[frame % _RING, k]


@inner
def _learn(hum: Hum) -> None:
    measured, h = hum.work[0], hum.harmonics
    for i in range(2 * _COUNT):
        measured[i] = 0
    add_product(hum.work[1], 0, hum.probes, measured, 1)
    # At the start a steady vowel could pass for hum, but it would have nothing at 50 or 60 Hz.
    trusted = hum.age[0] > 150 or (hum.age[0] > 20 and max(h[_SHARE, 0], h[_SHARE, 1]) == 1)
    for i in range(_COUNT):
        amplitude, hz = hum.amplitudes[i], _HARMONICS_HZ[i]
        heard = complex(measured[i], measured[_COUNT + i]) + h[_SHARE, i] * amplitude
        if hum.age[0] == _PARTIAL_STEPS + 1:
            hum.amplitudes[i], h[_SLIP, i] = heard, 0.0
            h[_VARIANCE, i] = h[_ERROR_POWER, i] = h[_HEARD_POWER, i] = 2 * _power(heard) + 1e-60
            continue
        error, power = heard - amplitude, _power(amplitude) + 1e-60
        h[_ERROR_POWER, i] += _SMOOTHING * (_power(error) - h[_ERROR_POWER, i])
        h[_HEARD_POWER, i] += _SMOOTHING * (_power(heard) - h[_HEARD_POWER, i])
        variance = h[_VARIANCE, i] + _WANDER * hz * hz * power
        if h[_ERROR_POWER, i] > 2.5 * h[_HEARD_POWER, i]:  # subtracting does harm: the hum has stopped or jumped
            variance += 0.05 * power
            h[_SLIP, i] *= 0.8
        noise = 2 * max(h[_ERROR_POWER, i], _power(error)) + 1e-60  # doubled, since frames overlap
        gain = min(variance / (variance + noise), _FASTEST if h[_SHARE, i] else 1.0)
        slip = h[_SLIP, i] + h[_SHARE, i] * _LOCKING * gain * gain * (error * amplitude.conjugate()).imag / power
        h[_SLIP, i] = min(max(slip, -_DETUNING * hz), _DETUNING * hz)
        hum.amplitudes[i] = (amplitude + gain * error) * complex(1 - 0.5 * h[_SLIP, i] ** 2, h[_SLIP, i])
        h[_VARIANCE, i] = (1 - gain) ** 2 * variance + gain * gain * noise
        clearance = _power(hum.amplitudes[i]) / (_CLEARANCE * h[_VARIANCE, i])
        h[_SHARE, i] = min(max(clearance - 1, 0.0), 1.0) if trusted or i < 2 else 0.0


@inner
def _power(x: complex) -> float:
    return x.real * x.real + x.imag * x.imag
