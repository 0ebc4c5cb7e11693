"""The pitch of clean speech."""

import numpy as np

from voxsift.frames.cutting import cut


def pitch_track(clip: np.ndarray, rate: int, lowest: float, highest: float) -> np.ndarray:
    """The pitch in Hz of each clearly voiced frame, by the window-corrected autocorrelation."""
    size = int(3 * rate / lowest)
    if len(clip) < size:
        return np.empty(0)
    frames = cut(clip, size, size // 2).astype(np.float64)
    window = np.hanning(size)
    lags = np.arange(int(rate / highest), int(rate / lowest) + 1)

    def autocorrelation(x: np.ndarray) -> np.ndarray:
        return np.fft.irfft(np.abs(np.fft.rfft(x, 1 << (size + int(lags[-1])).bit_length())) ** 2)

    r = autocorrelation((frames - frames.mean(axis=1, keepdims=True)) * window)
    r = r[r[:, 0] > 0.05 * r[:, 0].mean()]
    taper = autocorrelation(window)
    strength = r[:, lags] / r[:, :1] * (taper[0] / taper[lags])
    best = np.argmax(strength - 0.06 * np.log2(lags), axis=1)  # of equal peaks, the shortest period
    return rate / lags[best[strength.max(axis=1) > 0.7]]
