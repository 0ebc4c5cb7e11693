"""From the network's outputs to a gain for every bin.

Per cell, with S and Z the factorisation's speech and noise, the real gain is

    g = sigmoid(a + b log(S / Z))

which with a = 0 and b = 1 is the Wiener filter. Below 3 kHz the network also turns the phase and mixes in the
neighbouring frames, which sharpens steady harmonics:

    cleaned = g ((1 + j twist) X(t) + before X(t - 1) + after X(t + 1))

`after` needs look-ahead. At low delay one step's outputs serve several frames, so the two outputs of `before`
say instead how the log-odds follow each frame's change in level, and its age.
"""

from typing import NamedTuple

import numpy as np

from voxsift.kernels.jit import inner
from voxsift.kernels.simd import aligned, log, sigmoid, tanh
from voxsift.methods.guided.cells import BINS, CELL_OF_BIN, CELLS, FINE
from voxsift.methods.guided.factorisation import NOISE, Factors
from voxsift.methods.guided.features import IMAG, LOG_ODDS, MAGNITUDE, POWER, REAL, TURN_IMAG, TURN_REAL, Observer, Y
from voxsift.methods.guided.network import OUTPUTS

A, B, TWIST, BEFORE, AFTER = 0, 1, 2, 3, 5
FOLLOW, AGEING = BEFORE, BEFORE + 1
"""Rows of the outputs. B and FOLLOW are offsets from one; BEFORE and AFTER are pairs, real then imaginary."""

PAST = 8
"""Steps remembered: enough for look-ahead and the frame before."""
PAST_REAL, PAST_IMAG, PAST_LOG_ODDS, PAST_Y, PAST_NOISE, PAST_TREBLE = range(6)
ODDS, GAIN, FRAME_GAIN, _SUM_REAL, _SUM_IMAG = range(5)


class Decision(NamedTuple):
    past: np.ndarray  # (PAST, 6, CELLS): what was observed at the latest steps; zeros for silence
    outputs: np.ndarray  # (OUTPUTS, CELLS)
    cells: np.ndarray  # (5, CELLS)


def start_decision() -> Decision:
    return Decision(*(aligned(np.zeros(shape)) for shape in ((PAST, 6, CELLS), (OUTPUTS, CELLS), (5, CELLS))))


@inner
def remember(o: Observer, f: Factors, audible: bool, then: np.ndarray) -> None:
    share = np.float32(audible)
    for c in range(CELLS):
        then[PAST_REAL, c], then[PAST_IMAG, c] = share * o.bins[REAL, c], share * o.bins[IMAG, c]
    for c in range(CELLS):
        then[PAST_LOG_ODDS, c] = o.features[LOG_ODDS, c]
        then[PAST_Y, c], then[PAST_NOISE, c] = share * o.cells[Y, c], f.spectra[NOISE, c]


@inner
def decide(decision: Decision, then: np.ndarray) -> None:
    """Turn a step's outputs into its log-odds and real gain."""
    outputs, odds, gain = decision.outputs, decision.cells[ODDS], decision.cells[GAIN]
    for c in range(CELLS):
        odds[c] = outputs[A, c] + (np.float32(1) + outputs[B, c]) * then[PAST_LOG_ODDS, c]
    for c in range(CELLS):
        gain[c] = sigmoid(odds[c])


@inner
def step_gains(decision: Decision, o: Observer, step: int, ahead: bool, out: np.ndarray) -> None:
    """The complex gains of the one frame of `step`."""
    gain, now, outputs = decision.cells[GAIN], decision.past[step % PAST], decision.outputs
    real, imag = decision.cells[_SUM_REAL], decision.cells[_SUM_IMAG]
    for k in range(FINE):
        real[k] = imag[k] = 0
    for side in range(1 + ahead):
        other, tap, sign = (
            decision.past[(step - 1 + 2 * side) % PAST],
            AFTER if side else BEFORE,
            np.float32(1 - 2 * side),
        )
        for k in range(FINE):
            turn = o.bins[TURN_REAL, k], sign * o.bins[TURN_IMAG, k]
            weight = tanh(outputs[tap, k]), tanh(outputs[tap + 1, k])
            term = _times(_times(weight, turn), (other[PAST_REAL, k], other[PAST_IMAG, k]))
            real[k] += term[0]
            imag[k] += term[1]
    for k in range(FINE):
        re, im = now[PAST_REAL, k], now[PAST_IMAG, k]
        scale = np.float32(1) / (re * re + im * im + np.float32(1e-35))
        ratio = _times((real[k], imag[k]), (re * scale, -im * scale))
        real[k], imag[k] = (gain[k] * (np.float32(1) + ratio[0]), gain[k] * (tanh(outputs[TWIST, k]) + ratio[1]))
    _spread(decision, gain, out)


@inner
def frame_gains(decision: Decision, o: Observer, age: float, out: np.ndarray) -> None:
    """The complex gains of a frame just measured, `age` steps after the model's."""
    gain, outputs, odds = decision.cells[FRAME_GAIN], decision.outputs, decision.cells[ODDS]
    power, magnitude, real, imag = (
        o.cells[POWER],
        o.cells[MAGNITUDE],
        decision.cells[_SUM_REAL],
        decision.cells[_SUM_IMAG],
    )
    for c in range(CELLS):
        rise = min(power[c] / (magnitude[c] * magnitude[c] + np.float32(1e-35)), np.float32(403.42))
        change = np.float32(0.5) * log(rise + np.float32(0.01))
        gain[c] = sigmoid(
            odds[c] + (np.float32(1) + outputs[FOLLOW, c]) * change + outputs[AGEING, c] * np.float32(age)
        )
    for k in range(FINE):
        real[k], imag[k] = gain[k], gain[k] * tanh(outputs[TWIST, k])
    _spread(decision, gain, out)


@inner
def _spread(decision: Decision, gain: np.ndarray, out: np.ndarray) -> None:
    for k in range(FINE):
        out[k] = complex(decision.cells[_SUM_REAL, k], decision.cells[_SUM_IMAG, k])
    for k in range(FINE, min(BINS, len(out))):
        out[k] = gain[np.uint64(CELL_OF_BIN[k])]


@inner
def _times(x: tuple[float, float], y: tuple[float, float]) -> tuple[float, float]:
    return x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]
