"""Following steady noise by speech presence probability (Gerkmann and Hendriks 2012)."""

import numpy as np

from voxsift.kernels.jit import inner
from voxsift.kernels.simd import exp

_SPEECH_SNR = 10 ** (15 / 10)
_PAPER_HOP_SECONDS = 0.016
_START_SECONDS = 0.08


@inner
def track_noise(power: np.ndarray, noise: np.ndarray, presence: np.ndarray, age: int, hop: float) -> None:
    """Update the `noise` power and the smoothed speech `presence` in place from one frame's `power`.

    All are float32 (bins,), and `power` is positive. `age` counts the frames before this one, and `hop` is in
    seconds. The paper's smoothing constants are rescaled to that hop. The first frames are taken for noise.
    """
    one = np.float32(1)
    if age * hop < _START_SECONDS:
        step = np.float32(2 / (age + 2))  # the later frames, whose windows are full, count for more
        for k in range(len(power)):
            noise[k] += step * (power[k] - noise[k])
        return
    noise_step = np.float32(1 - 0.8 ** (hop / _PAPER_HOP_SECONDS))
    presence_step = np.float32(1 - 0.9 ** (hop / _PAPER_HOP_SECONDS))
    odds, slope, stuck = (np.float32(1 + _SPEECH_SNR), np.float32(_SPEECH_SNR / (1 + _SPEECH_SNR)), np.float32(0.99))
    for k in range(len(power)):
        speech = one / (one + odds * exp(-slope * power[k] / noise[k]))
        presence[k] += presence_step * (speech - presence[k])
        speech = min(speech, stuck if presence[k] > stuck else one)
        noise[k] += noise_step * (one - speech) * (power[k] - noise[k])
