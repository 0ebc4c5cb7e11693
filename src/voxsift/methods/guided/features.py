"""What the network sees of one frame: ratios only, so the input's level never matters."""

from typing import NamedTuple

import numpy as np

from voxsift.dsp.tracker import track_noise
from voxsift.frames.framing import Framing
from voxsift.kernels.jit import inner
from voxsift.kernels.simd import add_product, aligned, log
from voxsift.methods.guided.cells import BINS, CELLS, STEP_SECONDS, pool, stride_of
from voxsift.methods.guided.dictionaries import COMB_CELLS, COMBS, ENVELOPES, Dictionaries
from voxsift.methods.guided.factorisation import EXCITATION, NOISE, SPEECH, Factors, factorise

(
    LOUDNESS,
    LOG_LEVEL,
    OVER_TRACKED,
    CHANGE,
    ADVANCE_COS,
    ADVANCE_SIN,
    SKEW_COS,
    SKEW_SIN,
    LOG_ODDS,
    OVER_NOISE,
    HARMONIC,
    IN_RANGE,
    NOISE_HINT,
    VOICE_HINT,
) = range(14)
FEATURES = 14
"""The rows from LOG_ODDS on come from the factorisation and the profiles."""
LOG_SCALE = np.float32(0.4)
"""Logarithms of ratios are multiplied by this."""

# Rows of `Observer.bins`
REAL, IMAG, LAST_REAL, LAST_IMAG, TURN_REAL, TURN_IMAG, _WORK = range(7)
# Rows of `Observer.cells`. Y is over the level; MAGNITUDE is not.
POWER, MAGNITUDE, Y, _LAST, _TRACKED_POWER, _PRESENCE, _TRACKED, _FLOORED, _SCRATCH = range(9)
# Entries of `Observer.scalars`
AGE, LEVEL, _ROOT_LEVEL = range(3)

_LEVEL_STEPS = 150
_FLOOR = 2e-3
_SILENCE = 1e-22


class Observer(NamedTuple):
    bins: np.ndarray  # (7, padded BINS)
    cells: np.ndarray  # (9, CELLS)
    scalars: np.ndarray
    features: np.ndarray  # (FEATURES, CELLS)


def phase_turn(framing: Framing) -> np.ndarray:
    """(BINS,): how far a steady tone at each bin's centre turns in one step of the model."""
    return np.exp(2j * np.pi * np.arange(BINS) * stride_of(framing) * framing.hop / framing.size)


def start_observer(framing: Framing) -> Observer:
    bins, turn = np.zeros((7, BINS + 15)), phase_turn(framing)
    bins[TURN_REAL, :BINS], bins[TURN_IMAG, :BINS] = turn.real, turn.imag
    return Observer(aligned(bins), aligned(np.zeros((9, CELLS))), np.zeros(3), aligned(np.zeros((FEATURES, CELLS))))


@inner
def measure(spectrum: np.ndarray, o: Observer) -> bool:
    """Pool the power of `spectrum` into `o.cells[POWER]`. False if it is digital silence."""
    power = o.bins[_WORK]
    total = np.float32(0)
    for k in range(len(power)):
        power[k] = 0
    for k in range(min(BINS, len(spectrum))):
        power[k] = spectrum[k].real * spectrum[k].real + spectrum[k].imag * spectrum[k].imag
        total += power[k]
    pool(power, o.cells[POWER])
    return bool(total > _SILENCE)


@inner
def observe(spectrum: np.ndarray, d: Dictionaries, o: Observer, f: Factors, factorising: bool) -> None:
    """Fill `o.features` from a `spectrum` that `measure` has just taken."""
    power, magnitude, y, last = o.cells[POWER], o.cells[MAGNITUDE], o.cells[Y], o.cells[_LAST]
    floored, tracked, x = o.cells[_FLOORED], o.cells[_TRACKED], o.features
    age = int(o.scalars[AGE])
    roots = np.float32(0)
    for c in range(CELLS):
        roots += np.sqrt(np.sqrt(power[c]))
    o.scalars[_ROOT_LEVEL] += (roots / CELLS - o.scalars[_ROOT_LEVEL]) / min(age + 1, _LEVEL_STEPS)
    o.scalars[LEVEL] = o.scalars[_ROOT_LEVEL] ** 2
    o.scalars[AGE] = age + 1
    unit, floor = np.float32(1 / o.scalars[LEVEL]), np.float32(_FLOOR * o.scalars[LEVEL])
    for c in range(CELLS):
        last[c] = max(magnitude[c], floor)
    for c in range(CELLS):
        floored[c] = power[c] + floor * floor
        magnitude[c] = np.sqrt(floored[c])
    track_noise(floored, o.cells[_TRACKED_POWER], o.cells[_PRESENCE], age, STEP_SECONDS)
    for c in range(CELLS):
        y[c] = magnitude[c] * unit
        tracked[c] = np.float32(0.886) * unit * np.sqrt(o.cells[_TRACKED_POWER, c])  # a Rayleigh mean
    for c in range(CELLS):
        x[LOUDNESS, c] = np.float32(0.7) * np.sqrt(min(y[c], np.float32(200))) - np.float32(0.7)
    for c in range(CELLS):
        x[LOG_LEVEL, c] = LOG_SCALE * log(y[c])
    _log_ratio(y, tracked, x[OVER_TRACKED])
    _log_ratio(magnitude, last, x[CHANGE])
    _phases(spectrum, o)
    if factorising:
        factorise(y, tracked, d, f)
        _log_ratio(f.spectra[SPEECH], f.spectra[NOISE], x[LOG_ODDS])
        _log_ratio(y, f.spectra[NOISE], x[OVER_NOISE])
        _harmonics(d, o, f)


@inner
def _log_ratio(above: np.ndarray, below: np.ndarray, out: np.ndarray) -> None:
    for c in range(CELLS):
        out[c] = LOG_SCALE * log(min(max(above[c] / below[c], np.float32(1e-3)), np.float32(1e3)))


@inner
def _phases(spectrum: np.ndarray, o: Observer) -> None:
    """The phase's advance since the last step, which steady tones share, and its slope across bins, which
    tells where in the frame the energy lies."""
    b, work, x = o.bins, o.bins[_WORK], o.features
    for k in range(BINS):
        real, imag = b[REAL, k], b[IMAG, k]
        b[LAST_REAL, k] = real * b[TURN_REAL, k] - imag * b[TURN_IMAG, k]
        b[LAST_IMAG, k] = real * b[TURN_IMAG, k] + imag * b[TURN_REAL, k]
    for k in range(min(BINS, len(spectrum))):
        b[REAL, k], b[IMAG, k] = spectrum[k].real, spectrum[k].imag
    re, im, magnitude, norm = b[REAL], b[IMAG], o.cells[MAGNITUDE], o.cells[_SCRATCH]
    for row in (ADVANCE_COS, SKEW_COS):
        advance = row == ADVANCE_COS
        other_re, other_im = (b[LAST_REAL], b[LAST_IMAG]) if advance else (re[1:], im[1:])
        other = o.cells[_LAST] if advance else magnitude[1:]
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
def _harmonics(d: Dictionaries, o: Observer, f: Factors) -> None:
    """Where the fitted combs peak, and how far those combs lie in the profiled voice's range."""
    x, weights, excitation = o.features, o.cells[_SCRATCH], f.spectra[EXCITATION]
    overall = np.float32(0)
    for k in range(COMBS):
        weights[k] = f.activations[ENVELOPES + k] * d.in_range[k]
        overall += weights[k]
    for c in range(CELLS):
        x[HARMONIC, c] = log(excitation[c])
        x[IN_RANGE, c] = overall if c >= COMB_CELLS else np.float32(0)
    add_product(weights, 0, d.combs, x[IN_RANGE], 1)
    for c in range(CELLS):
        x[IN_RANGE, c] /= excitation[c]
    for c in range(CELLS):
        x[NOISE_HINT, c], x[VOICE_HINT, c] = d.hints[0, c], d.hints[1, c]
