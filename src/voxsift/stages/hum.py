"""Subtracting mains hum, which a gain cannot remove without the speech that shares its bins.

A Kalman filter follows the complex amplitude of each low harmonic of 50 and 60 Hz, and so learns mostly in pauses. A
harmonic is subtracted only when it stands well clear of its own uncertainty, so audio without hum is left as it is.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from voxsift.frames.framing import PARTIAL_STEPS, Framing
from voxsift.kernels.elements import copy, power
from voxsift.kernels.jit import inner
from voxsift.kernels.simd import add_product, aligned, zeros
from voxsift.stages.base import CompiledStage, Feed

_HARMONICS_HZ = np.union1d(np.arange(50.0, 451, 50), np.arange(60.0, 481, 60))
_COUNT, _BINS = len(_HARMONICS_HZ), 32
# Per step: the amplitude's wander at 1 Hz, as a share of its power; and the furthest detuning, 0.5%, in radians per Hz.
_WANDER, _DETUNING = 2e-8, 3e-4
_CLEARANCE, _SMOOTHING, _FASTEST, _LOCKING = 3.0, 0.3, 0.1, 0.25

# Rows of `_State.harmonics`
_VARIANCE, _ERROR_POWER, _HEARD_POWER, _SHARE, _SLIP = range(5)


class Hum(CompiledStage):
    """For frames of about 32 ms, whose first `_BINS` bins reach 1 kHz."""

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed, _run, [_start(feed.framing, channel) for channel in range(feed.channels)])


class _State(NamedTuple):
    channel: int
    stride: int  # frames in a step
    shapes: np.ndarray  # (2 * _COUNT, 2 * _BINS): each cosine's, then sine's, real bins and then imaginary bins
    probes: np.ndarray  # their transpose, scaled to measure an amplitude
    turns: np.ndarray  # (_COUNT,): of each phase in one hop
    amplitudes: np.ndarray  # (_COUNT,)
    harmonics: np.ndarray  # (5, _COUNT)
    work: np.ndarray  # (2, 2 * _BINS): amplitudes, laid out as the rows of `shapes`, and bins, as its columns
    age: np.ndarray  # (1,): steps since the last silence
    frames: np.ndarray  # (1,): frames so far


def _start(framing: Framing, channel: int) -> _State:
    stride = framing.stride
    state = np.zeros(_COUNT, complex), np.zeros((5, _COUNT)), zeros(2, 2 * _BINS)
    return _State(channel, stride, *_tables(framing), *state, np.zeros(1, int), np.zeros(1, int))


@lru_cache(maxsize=16)
def _tables(framing: Framing) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    speeds = 2 * np.pi * _HARMONICS_HZ / framing.rate
    phases = np.outer(speeds, np.arange(framing.size) - framing.size / 2)
    spectra = np.fft.rfft(np.vstack([np.cos(phases), -np.sin(phases)]) * framing.analysis_window)[:, :_BINS]
    shapes = np.hstack([spectra.real, spectra.imag])
    return aligned(shapes), aligned(shapes.T / np.sum(shapes**2, axis=1)), np.exp(1j * speeds * framing.hop)


def _run(box: Any, spectra: np.ndarray, _: np.ndarray, out: np.ndarray) -> None:
    hum = box[0]
    weights, bins = hum.work[0], hum.work[1]
    for t in range(len(spectra)):
        spectrum, cleaned = spectra[t, hum.channel], out[t, hum.channel]
        silent, humming = True, False
        copy(spectrum, cleaned)
        for k in range(_BINS):
            bins[k], bins[_BINS + k] = spectrum[k].real, spectrum[k].imag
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
                cleaned[k] = complex(bins[k], bins[_BINS + k])
        if hum.frames[0] % hum.stride == 0 and not silent:
            hum.age[0] += 1
            if hum.age[0] > PARTIAL_STEPS:
                _learn(hum)
        hum.frames[0] += 1


@inner
def _learn(hum: _State) -> None:
    measured, h = hum.work[0], hum.harmonics
    for i in range(2 * _COUNT):
        measured[i] = 0
    add_product(hum.work[1], 0, hum.probes, measured, 1)
    # At the start a steady vowel could pass for hum, but it would have nothing at 50 or 60 Hz.
    trusted = hum.age[0] > 150 or (hum.age[0] > 20 and max(h[_SHARE, 0], h[_SHARE, 1]) == 1)
    for i in range(_COUNT):
        amplitude, hz = hum.amplitudes[i], _HARMONICS_HZ[i]
        heard = complex(measured[i], measured[_COUNT + i]) + h[_SHARE, i] * amplitude
        if hum.age[0] == PARTIAL_STEPS + 1:
            hum.amplitudes[i], h[_SLIP, i] = heard, 0.0
            h[_VARIANCE, i] = h[_ERROR_POWER, i] = h[_HEARD_POWER, i] = 2 * power(heard) + 1e-60
            continue
        error, own = heard - amplitude, power(amplitude) + 1e-60
        h[_ERROR_POWER, i] += _SMOOTHING * (power(error) - h[_ERROR_POWER, i])
        h[_HEARD_POWER, i] += _SMOOTHING * (power(heard) - h[_HEARD_POWER, i])
        variance = h[_VARIANCE, i] + _WANDER * hz * hz * own
        if h[_ERROR_POWER, i] > 2.5 * h[_HEARD_POWER, i]:  # subtracting does harm: the hum has stopped or jumped
            variance += 0.05 * own
            h[_SLIP, i] *= 0.8
        noise = 2 * max(h[_ERROR_POWER, i], power(error)) + 1e-60  # doubled, since frames overlap
        gain = min(variance / (variance + noise), _FASTEST if h[_SHARE, i] else 1.0)
        slip = h[_SLIP, i] + h[_SHARE, i] * _LOCKING * gain * gain * (error * amplitude.conjugate()).imag / own
        h[_SLIP, i] = min(max(slip, -_DETUNING * hz), _DETUNING * hz)
        hum.amplitudes[i] = (amplitude + gain * error) * complex(1 - 0.5 * h[_SLIP, i] ** 2, h[_SLIP, i])
        h[_VARIANCE, i] = (1 - gain) ** 2 * variance + gain * gain * noise
        clearance = power(hum.amplitudes[i]) / (_CLEARANCE * h[_VARIANCE, i])
        h[_SHARE, i] = min(max(clearance - 1, 0.0), 1.0) if trusted or i < 2 else 0.0
