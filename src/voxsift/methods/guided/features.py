"""What the network sees of one frame: ratios only, so the input's level never matters."""

from typing import NamedTuple

import numpy as np

from voxsift.frames.framing import Framing
from voxsift.kernels.jit import inner
from voxsift.kernels.simd import add_product, log, zeros
from voxsift.methods.guided.cells import BINS, CELLS, pool
from voxsift.methods.guided.dictionaries import COMB_CELLS, COMBS, ENVELOPES, Dictionaries
from voxsift.methods.guided.factorisation import EXCITATION, Factors

# Rows of the features. A network takes as many as it was trained with, from the first on.
LOUDNESS, LOG_LEVEL, OVER_TRACKED, CHANGE = range(4)
ADVANCE, SKEW = 4, 6  # two rows each: the cosine and the sine
LOG_ODDS, OVER_NOISE, HARMONIC, IN_RANGE = range(8, 12)
OVER_FLOOR, OVER_PEAK = 14, 21
OVER_KNOWN_NOISE, OVER_KNOWN_VOICE = 15, 22  # two rows each: by the whole spectrum's match, and by each region's
_HINTS = [12, 13, 17, 18, 19, 20]
PLAIN_FEATURES, FEATURES = 18, 24
"""The rows between these are for `dereverb` and `isolate`."""
LOG_SCALE = np.float32(0.4)
"""Logarithms of ratios are multiplied by this."""


class Phases(NamedTuple):
    """Each is a little longer than BINS."""

    real: np.ndarray
    imag: np.ndarray
    last_real: np.ndarray  # the step before, turned on by a step
    last_imag: np.ndarray
    turn_real: np.ndarray
    turn_imag: np.ndarray
    work: np.ndarray
    norm: np.ndarray


def phase_turn(framing: Framing) -> np.ndarray:
    """(BINS,): how far a steady tone at each bin's centre turns in one step of the model."""
    return np.exp(2j * np.pi * np.arange(BINS) * framing.stride * framing.hop / framing.size)


def start_phases(framing: Framing) -> Phases:
    phases, turn = Phases(*zeros(len(Phases._fields), BINS + 15)), phase_turn(framing)
    phases.turn_real[:BINS], phases.turn_imag[:BINS] = turn.real, turn.imag
    return phases


def start_features(d: Dictionaries) -> np.ndarray:
    features = zeros(FEATURES, CELLS)
    features[_HINTS] = d.hints
    return features


@inner
def log_ratio(above: np.ndarray, below: np.ndarray, out: np.ndarray) -> None:
    for c in range(CELLS):
        out[c] = LOG_SCALE * log(min(max(above[c] / below[c], np.float32(1e-3)), np.float32(1e3)))


@inner
def describe_level(y: np.ndarray, x: np.ndarray) -> None:
    for c in range(CELLS):
        x[LOUDNESS, c] = np.float32(0.7) * np.sqrt(min(y[c], np.float32(200))) - np.float32(0.7)
    for c in range(CELLS):
        x[LOG_LEVEL, c] = LOG_SCALE * log(y[c])


@inner
def describe_phases(spectrum: np.ndarray, magnitude: np.ndarray, last: np.ndarray, p: Phases, x: np.ndarray) -> None:
    """The phase's advance since the last step, which steady tones share, and its slope across bins, which
    tells where in the frame the energy lies."""
    re, im, work, norm = p.real, p.imag, p.work, p.norm
    for k in range(BINS):
        p.last_real[k] = re[k] * p.turn_real[k] - im[k] * p.turn_imag[k]
    for k in range(BINS):
        p.last_imag[k] = re[k] * p.turn_imag[k] + im[k] * p.turn_real[k]
    for k in range(min(BINS, len(spectrum))):
        re[k], im[k] = spectrum[k].real, spectrum[k].imag
    for row in (ADVANCE, SKEW):
        advance = row == ADVANCE
        other_re, other_im = (p.last_real, p.last_imag) if advance else (re[1:], im[1:])
        other = last if advance else magnitude[1:]
        norm[CELLS - 1] = np.float32(1) / (magnitude[CELLS - 1] * magnitude[CELLS - 1])
        for c in range(len(other)):
            norm[c] = np.float32(1) / (magnitude[c] * other[c])
        for k in range(BINS):
            work[k] = re[k] * other_re[k] + im[k] * other_im[k]
        pool(work, x[row])
        for k in range(BINS):
            work[k] = im[k] * other_re[k] - re[k] * other_im[k]
        pool(work, x[row + 1])
        for part in (x[row], x[row + 1]):
            for c in range(CELLS):
                part[c] = min(max(part[c] * norm[c], np.float32(-1)), np.float32(1))


@inner
def describe_harmonics(d: Dictionaries, f: Factors, scratch: np.ndarray, x: np.ndarray) -> None:
    """Where the fitted combs peak, and how far those combs lie in the profiled voice's range."""
    excitation, overall = f.spectra[EXCITATION], np.float32(0)
    for k in range(COMBS):
        scratch[k] = f.activations[ENVELOPES + k] * d.in_range[k]
        overall += scratch[k]
    for c in range(CELLS):
        x[HARMONIC, c] = log(excitation[c])
        x[IN_RANGE, c] = overall if c >= COMB_CELLS else np.float32(0)
    add_product(scratch, 0, d.combs, x[IN_RANGE], 1)
    for c in range(CELLS):
        x[IN_RANGE, c] /= excitation[c]
