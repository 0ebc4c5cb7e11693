"""Following one channel: its level, its steady noise and its factorisation, from which the features come."""

from typing import NamedTuple

import numpy as np

from voxsift.dsp.tracker import track_noise
from voxsift.frames.framing import PARTIAL_STEPS, SILENCE, STEP_SECONDS, Framing
from voxsift.kernels.jit import inner
from voxsift.kernels.simd import zeros
from voxsift.methods.guided.cells import BINS, CELL_OF_BIN, CELLS, pool
from voxsift.methods.guided.dictionaries import COMBS, ENVELOPES, ISOLATE_HINT, Dictionaries
from voxsift.methods.guided.factorisation import NOISE, SPEECH, Factors, factorise, start_factors
from voxsift.methods.guided.features import (
    CHANGE,
    LOG_ODDS,
    OVER_FLOOR,
    OVER_KNOWN_NOISE,
    OVER_KNOWN_VOICE,
    OVER_NOISE,
    OVER_PEAK,
    OVER_TRACKED,
    Phases,
    describe_harmonics,
    describe_level,
    describe_phases,
    log_ratio,
    start_features,
    start_phases,
)
from voxsift.methods.guided.matching import REGIONAL, WHOLE, Exemplars, Matches, match, start_matches

_LEVEL_STEPS = 150
_LOUDEST = 16  # a frame counts for the level as at most this many times its root, so that a click passes quickly
_FLOOR = 2e-3
_FLOOR_RISE = 1.003  # per step: 2.6 dB a second, so a held note stands out long after the tracker has taken it in
_PEAK_FALL, _PEAK_SMOOTHING = 0.9999, 0.03  # per step: 5 dB a minute, from the mean of a third of a second


class Observer(NamedTuple):
    """The vectors are (CELLS,). Only `y` and `tracked` are relative to the level."""

    factorising: int
    dictionaries: Dictionaries
    factors: Factors
    noise_matches: Matches
    voice_matches: Matches
    phases: Phases
    features: np.ndarray  # (FEATURES, CELLS)
    age: np.ndarray  # (1,): how many steps were audible
    root_level: np.ndarray  # (1,)
    power: np.ndarray  # of the latest frame; the rest are of the latest step
    magnitude: np.ndarray
    y: np.ndarray
    last: np.ndarray
    floored: np.ndarray
    tracked_power: np.ndarray
    presence: np.ndarray
    tracked: np.ndarray
    smooth: np.ndarray
    lowest: np.ndarray
    slow: np.ndarray
    highest: np.ndarray


def start_observer(framing: Framing, d: Dictionaries, factorising: bool) -> Observer:
    matches = start_matches(d.noise_exemplars), start_matches(d.voice_exemplars)
    state = start_factors(d), *matches, start_phases(framing), start_features(d), np.zeros(1, int), np.zeros(1)
    return Observer._make([int(factorising), d, *state, *zeros(12, CELLS)])


@inner
def measure(spectrum: np.ndarray, o: Observer) -> bool:
    """Pool the power of `spectrum` into `o.power`. False if it is digital silence."""
    power = o.phases.work
    total = np.float32(0)
    for k in range(len(power)):
        power[k] = 0
    for k in range(min(BINS, len(spectrum))):
        power[k] = spectrum[k].real * spectrum[k].real + spectrum[k].imag * spectrum[k].imag
        total += power[k]
    pool(power, o.power)
    return bool(total > SILENCE)


@inner
def observe(spectrum: np.ndarray, o: Observer) -> None:
    """Move on by a step, and fill `o.features`, from a `spectrum` that `measure` has just taken."""
    d, f, x = o.dictionaries, o.factors, o.features
    _follow_levels(o)
    describe_level(o.y, x)
    log_ratio(o.y, o.tracked, x[OVER_TRACKED])
    log_ratio(o.magnitude, o.last, x[CHANGE])
    log_ratio(o.magnitude, o.lowest, x[OVER_FLOOR])
    if d.hints[ISOLATE_HINT, 0]:
        log_ratio(o.magnitude, o.highest, x[OVER_PEAK])
    describe_phases(spectrum, o.magnitude, o.last, o.phases, x)
    if o.factorising:
        factorise(o.y, o.tracked, d, f)
        log_ratio(f.spectra[SPEECH], f.spectra[NOISE], x[LOG_ODDS])
        log_ratio(o.y, f.spectra[NOISE], x[OVER_NOISE])
        describe_harmonics(d, f, o.phases.work, x)
        _compare(o.y, d.noise_exemplars, o.noise_matches, x[OVER_KNOWN_NOISE:])
        _compare(o.y, d.voice_exemplars, o.voice_matches, x[OVER_KNOWN_VOICE:])


@inner
def preview(spectra: np.ndarray, o: Observer) -> None:
    """Observe the first second of sound in `spectra`, (steps, bins), backwards, so that its start is not cold."""
    first = 0
    while first < len(spectra) and not measure(spectra[first], o):
        first += 1
    for t in range(min(len(spectra), first + 100) - 1, first - 1, -1):
        if measure(spectra[t], o):
            observe(spectra[t], o)


def start_fits(o: Observer, steps: int) -> np.ndarray:
    return np.zeros((steps, 2 * CELLS + len(o.factors.activations)), np.float32)


@inner
def note_fit(o: Observer, audible: bool, fit: np.ndarray) -> None:
    """Put the latest step's factorisation, at the input's own level, in a row of `start_fits`."""
    level, f = np.float32(audible * o.root_level[0] ** 2), o.factors
    for c in range(CELLS):
        fit[c], fit[CELLS + c] = level * f.spectra[SPEECH, c], level * f.spectra[NOISE, c]
    for k in range(len(f.activations)):
        share = audible and ENVELOPES <= k < ENVELOPES + COMBS  # the combs' weights sum to one
        fit[2 * CELLS + k] = f.activations[k] if share else level * f.activations[k]


def explained(fits: np.ndarray, bins: int) -> dict[str, np.ndarray]:
    """What `MethodStage.explain` returns, from (frames, a fit, channels)."""
    cells = CELL_OF_BIN[:bins]
    return {"speech": fits[:, cells], "noise": fits[:, CELLS + cells], "activations": fits[:, 2 * CELLS :]}


@inner
def _follow_levels(o: Observer) -> None:
    power, magnitude, floored, smooth, slow, age = o.power, o.magnitude, o.floored, o.smooth, o.slow, o.age[0]
    settled, roots = age > PARTIAL_STEPS, np.float32(0)
    for c in range(CELLS):
        roots += np.sqrt(np.sqrt(power[c]))
    root = min(roots / CELLS, _LOUDEST * o.root_level[0]) if settled else roots / CELLS
    o.root_level[0] += (root - o.root_level[0]) / min(age + 1, _LEVEL_STEPS)
    o.age[0], level = age + 1, o.root_level[0] ** 2
    unit, floor, ceiling = np.float32(1 / level), np.float32(_FLOOR * level), np.float32(_LOUDEST**2 * level)
    for c in range(CELLS):
        o.last[c] = max(magnitude[c], floor)
    for c in range(CELLS):
        floored[c] = power[c] + floor * floor
        magnitude[c] = np.sqrt(floored[c])
    track_noise(floored, o.tracked_power, o.presence, age, STEP_SECONDS)
    for c in range(CELLS):
        o.y[c] = magnitude[c] * unit
        o.tracked[c] = np.float32(0.886) * unit * np.sqrt(o.tracked_power[c])  # a Rayleigh mean
    for c in range(CELLS):
        smooth[c] += np.float32(0.25 if settled else 1) * (magnitude[c] - smooth[c])
        o.lowest[c] = max(min(smooth[c], np.float32(_FLOOR_RISE) * o.lowest[c]), floor) if settled else smooth[c]
    for c in range(CELLS):
        slow[c] += np.float32(_PEAK_SMOOTHING if settled else 1) * (min(magnitude[c], ceiling) - slow[c])
        o.highest[c] = max(slow[c], np.float32(_PEAK_FALL) * o.highest[c])


@inner
def _compare(y: np.ndarray, e: Exemplars, m: Matches, rows: np.ndarray) -> None:
    if len(e.roots):
        match(y, e, m)
        log_ratio(y, m.spectra[WHOLE], rows[0])
        log_ratio(y, m.spectra[REGIONAL], rows[1])
