"""From the network's outputs to a cleaned spectrum.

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
from voxsift.kernels.simd import log, sigmoid, tanh, zeros
from voxsift.methods.guided.cells import BINS, CELL_OF_BIN, CELLS, FINE
from voxsift.methods.guided.features import LOG_ODDS
from voxsift.methods.guided.observer import Observer
from voxsift.methods.guided.weights import OUTPUTS

A, B, TWIST, BEFORE, AFTER = 0, 1, 2, 3, 5
FOLLOW, AGEING = BEFORE, BEFORE + 1
"""Rows of the outputs. B and FOLLOW are offsets from one; BEFORE and AFTER are pairs, real then imaginary."""

PAST_REAL, PAST_IMAG, PAST_LOG_ODDS, PAST_Y = range(4)
ODDS, GAIN, FRAME_GAIN, _SUM_REAL, _SUM_IMAG = range(5)


class Decision(NamedTuple):
    past: np.ndarray  # (steps, 4, CELLS): what was observed at the latest steps; zeros for silence
    outputs: np.ndarray  # (OUTPUTS, CELLS)
    cells: np.ndarray  # (5, CELLS)


def start_decision(steps: int) -> Decision:
    """It remembers `steps`, which must cover the look-ahead and the step before."""
    return Decision(*(zeros(*shape) for shape in ((steps, 4, CELLS), (OUTPUTS, CELLS), (5, CELLS))))


@inner
def remember(o: Observer, audible: bool, then: np.ndarray) -> None:
    share = np.float32(audible)
    for c in range(CELLS):
        then[PAST_REAL, c], then[PAST_IMAG, c] = share * o.phases.real[c], share * o.phases.imag[c]
    for c in range(CELLS):
        then[PAST_LOG_ODDS, c] = o.features[LOG_ODDS, c]
        then[PAST_Y, c] = share * o.y[c]


@inner
def decide(decision: Decision, then: np.ndarray) -> None:
    """Turn a step's outputs into its log-odds and real gain."""
    outputs, odds, gain = decision.outputs, decision.cells[ODDS], decision.cells[GAIN]
    for c in range(CELLS):
        odds[c] = outputs[A, c] + (np.float32(1) + outputs[B, c]) * then[PAST_LOG_ODDS, c]
    for c in range(CELLS):
        gain[c] = sigmoid(odds[c])


@inner
def clean_step(decision: Decision, o: Observer, step: int, ahead: int, spectrum: np.ndarray) -> None:
    """Clean `spectrum`, the one frame of `step`, in place. Digital silence takes nothing from its neighbours."""
    gain, now, outputs = decision.cells[GAIN], decision.past[step % len(decision.past)], decision.outputs
    real, imag = decision.cells[_SUM_REAL], decision.cells[_SUM_IMAG]
    for k in range(FINE):
        real[k] = imag[k] = 0
    for side in range(1 + ahead if now[PAST_Y, 0] > 0 else 0):
        other, tap, sign = (
            decision.past[(step - 1 + 2 * side) % len(decision.past)],
            AFTER if side else BEFORE,
            np.float32(1 - 2 * side),
        )
        for k in range(FINE):
            turn = o.phases.turn_real[k], sign * o.phases.turn_imag[k]
            weight = tanh(outputs[tap, k]), tanh(outputs[tap + 1, k])
            term = _times(_times(weight, turn), (other[PAST_REAL, k], other[PAST_IMAG, k]))
            real[k] += term[0]
            imag[k] += term[1]
    _apply(decision, gain, spectrum)


@inner
def clean_frame(decision: Decision, o: Observer, age: float, spectrum: np.ndarray) -> None:
    """Clean `spectrum` in place: a frame just measured, `age` steps after the model's."""
    gain, outputs, odds = decision.cells[FRAME_GAIN], decision.outputs, decision.cells[ODDS]
    power, magnitude = o.power, o.magnitude
    for c in range(CELLS):
        rise = min(power[c] / (magnitude[c] * magnitude[c] + np.float32(1e-35)), np.float32(403.42))
        change = np.float32(0.5) * log(rise + np.float32(0.01))
        gain[c] = sigmoid(
            odds[c] + (np.float32(1) + outputs[FOLLOW, c]) * change + outputs[AGEING, c] * np.float32(age)
        )
    _apply(decision, gain, spectrum)


@inner
def _apply(decision: Decision, gain: np.ndarray, spectrum: np.ndarray) -> None:
    """The formula above, given the neighbours' terms in the sums, which only `clean_step` fills."""
    real, imag, twists = decision.cells[_SUM_REAL], decision.cells[_SUM_IMAG], decision.outputs[TWIST]
    for k in range(FINE):
        re, im, twist = spectrum[k].real, spectrum[k].imag, tanh(twists[k])
        spectrum[k] = complex(gain[k] * (re - twist * im + real[k]), gain[k] * (im + twist * re + imag[k]))
    for k in range(FINE, min(BINS, len(spectrum))):
        share = gain[np.uint64(CELL_OF_BIN[k])]
        spectrum[k] = complex(share * spectrum[k].real, share * spectrum[k].imag)


@inner
def _times(x: tuple[float, float], y: tuple[float, float]) -> tuple[float, float]:
    return x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]
