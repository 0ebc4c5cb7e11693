"""Explaining one frame's magnitudes as speech plus noise.

speech = (envelope activations @ envelopes) * (comb activations @ combs)
noise  = tracked spectrum + noise activations @ a profile's entries
"""

from typing import NamedTuple

import numpy as np

from voxsift.kernels.jit import inner
from voxsift.kernels.simd import add_product, zeros
from voxsift.methods.guided.cells import CELLS
from voxsift.methods.guided.dictionaries import COMB_CELLS, COMBS, ENVELOPES, Dictionaries

_SWEEPS = 4
_ENVELOPE, _COMB, _NOISE = 0, ENVELOPES, ENVELOPES + COMBS

# Rows of `Factors.spectra`
SPEECH, NOISE, EXCITATION, _FILTER, _RATIO, _UPPER, _LOWER = range(7)


class Factors(NamedTuple):
    activations: np.ndarray  # (ENVELOPES + COMBS + entries,)
    spectra: np.ndarray  # (7, CELLS)
    sums: np.ndarray  # (2, at least COMBS or entries): an update's numerator and denominator


def start_factors(dictionaries: Dictionaries) -> Factors:
    entries = len(dictionaries.noise)
    return Factors(zeros(_NOISE + entries), zeros(7, CELLS), zeros(2, max(COMBS, entries)))


@inner
def factorise(y: np.ndarray, tracked: np.ndarray, d: Dictionaries, f: Factors) -> None:
    """Fit magnitudes `y` by Kullback-Leibler multiplicative updates, from between flat and the last frame's fit.

    The combs' update ratio is cubed, which settles on a pitch in few sweeps, and their weights sum to one.
    """
    a, h, v = f.activations[_ENVELOPE:_COMB], f.activations[_COMB:_NOISE], f.activations[_NOISE:]
    speech, noise, excitation, envelope = (
        f.spectra[SPEECH],
        f.spectra[NOISE],
        f.spectra[EXCITATION],
        f.spectra[_FILTER],
    )
    ratio, upper, lower = f.spectra[_RATIO], f.spectra[_UPPER], f.spectra[_LOWER]
    numerator, denominator = f.sums[0], f.sums[1]
    total = np.float32(0)
    for c in range(CELLS):
        total += y[c]
    _restart(a, np.float32(0.4) * total)
    _restart(v, np.float32(0.4) * total)
    _restart(h, np.float32(1))
    for sweep in range(_SWEEPS + 1):
        for c in range(CELLS):
            envelope[c] = 0
            excitation[c] = np.float32(c >= COMB_CELLS)
            noise[c] = tracked[c]
        add_product(a, 0, d.envelopes, envelope, 1)
        add_product(h, 0, d.combs, excitation, 1)
        add_product(v, 0, d.noise, noise, 1)
        for c in range(CELLS):
            speech[c] = envelope[c] * excitation[c]
        if sweep == _SWEEPS:
            break
        for c in range(CELLS):
            ratio[c] = y[c] / (speech[c] + noise[c])
        for c in range(CELLS):
            upper[c] = ratio[c] * excitation[c]
            lower[c] = ratio[c] * envelope[c]

        _project(upper, d.envelopes_t, numerator)
        _project(excitation, d.envelopes_t, denominator)
        for k in range(ENVELOPES):
            a[k] *= numerator[k] / denominator[k]

        _project(lower, d.combs_t, numerator)
        _project(envelope, d.combs_t, denominator)
        weight = np.float32(0)
        for k in range(COMBS):
            step = max(numerator[k] / denominator[k], np.float32(1e-3))
            h[k] = h[k] * step * step * step + np.float32(1e-12)
            weight += h[k]
        for k in range(COMBS):
            h[k] /= weight

        _project(ratio, d.noise_t, numerator)  # the entries sum to one, so the denominator is one
        for k in range(len(v)):
            v[k] *= numerator[k]


@inner
def _restart(activations: np.ndarray, total: np.float32) -> None:
    """Share out `total`: half as in the last frame, half evenly."""
    before = np.float32(1e-20)
    for k in range(len(activations)):
        before += activations[k]
    kept, even = np.float32(0.5) * total / before, np.float32(0.5) * total / np.float32(len(activations))
    for k in range(len(activations)):
        activations[k] = kept * activations[k] + even


@inner
def _project(spectrum: np.ndarray, transposed: np.ndarray, out: np.ndarray) -> None:
    for k in range(transposed.shape[1]):
        out[k] = 0
    add_product(spectrum, 0, transposed, out, 1)
