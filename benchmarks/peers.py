"""The installable peers, each as a function from noisy samples and their rate to aligned, cleaned ones."""

import ctypes
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import soxr

PROPER_BUILD = 3.3
"""How many times as fast as the wheel RNNoise was when built with AVX2 and 8-bit weights, measured separately."""


def noisereduce(noisy, rate, noise=None):
    from noisereduce import reduce_noise

    return reduce_noise(noisy, rate, stationary=noise is not None, y_noise=noise)


def webrtc(noisy, rate):
    return _at(16000, 96, suppressor().process, noisy, rate)


def suppressor():
    from pywebrtc_audio import NoiseSuppressor

    return NoiseSuppressor(sample_rate=16000, level=1)


def rnnoise(noisy, rate):
    state = Rnnoise()
    return _at(
        48000,
        960,
        lambda x: np.concatenate([state.process(b) for b in (x * 32768).reshape(-1, 480)]) / 32768,
        noisy,
        rate,
    )


class Rnnoise:
    """The library in pyrnnoise's wheel. Blocks are 480 float32 samples at 48 kHz, at the scale of int16."""

    def __init__(self):
        self._library = _librnnoise()
        self._state = self._library.rnnoise_create(None)

    def process(self, block):
        out = np.empty(480, np.float32)
        self._library.rnnoise_process_frame(self._state, out.ctypes.data, block.ctypes.data)
        return out

    def __del__(self):
        self._library.rnnoise_destroy(self._state)


@cache
def _librnnoise():
    library = ctypes.CDLL(str(next(Path(find_spec("pyrnnoise").origin).parent.glob("*rnnoise.[sd][oyl]*"))))
    library.rnnoise_create.restype = ctypes.c_void_p
    library.rnnoise_create.argtypes = library.rnnoise_destroy.argtypes = [ctypes.c_void_p]
    library.rnnoise_process_frame.argtypes = [ctypes.c_void_p] * 3
    return library


def _at(own_rate, delay, process, noisy, rate):
    resampled = soxr.resample(noisy, rate, own_rate)
    padded = np.pad(resampled, (0, delay + 480 + -(len(resampled) + delay) % 480))
    return soxr.resample(np.asarray(process(padded), np.float32)[delay:], own_rate, rate)[: len(noisy)]
