"""Sparing rumble that is too low and too faint to hear.

Good studio recordings carry some, below 50 Hz. Removing it changes their waveform and nothing audible, so as much is
let through as stays far below the speech's recent peak.
"""

import numpy as np

from voxsift.kernels.jit import inner
from voxsift.methods.guided.cells import FINE

_BINS = 2
_BELOW_PEAK = 10 ** (-39 / 10)
_PEAK_DECAY, _SMOOTHING = 0.997, 0.05  # per step
_PEAK, _RUMBLE, _SHARE = range(3)


def start_rumble() -> np.ndarray:
    return np.zeros(3)


@inner
def follow_rumble(real: np.ndarray, imag: np.ndarray, gain: np.ndarray, state: np.ndarray) -> None:
    """Take one step's spectrum and real gains."""
    kept, removed = np.float32(0), 1e-60
    for k in range(FINE):
        kept += gain[k] * gain[k] * (real[k] * real[k] + imag[k] * imag[k])
    for k in range(_BINS):
        removed += (1 - gain[k]) * (1 - gain[k]) * (real[k] * real[k] + imag[k] * imag[k]) * (1 if k else 0.5)
    state[_PEAK] = max(kept, state[_PEAK] * _PEAK_DECAY)
    state[_RUMBLE] += _SMOOTHING * (removed - state[_RUMBLE])
    state[_SHARE] = min(0.7, np.sqrt(_BELOW_PEAK * state[_PEAK] / state[_RUMBLE]))


@inner
def spare_rumble(state: np.ndarray, spectrum: np.ndarray, cleaned: np.ndarray) -> None:
    for k in range(_BINS):
        cleaned[k] += state[_SHARE] * (spectrum[k] - cleaned[k])
