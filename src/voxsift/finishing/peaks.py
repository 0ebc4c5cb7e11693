"""True peaks, which lie between the samples, and a limiter that keeps them under a ceiling."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxsift.finishing.blocks import stretches

REACH, _PHASES = 24, 8
_OFFSETS = np.arange(1 - REACH, REACH + 1)[:, None] - np.arange(_PHASES) / _PHASES
_INTERPOLATOR = (np.sinc(_OFFSETS) * np.cos(np.pi * _OFFSETS / (2 * REACH + 2)) ** 2).astype(np.float32)
_SIZE = 1 << 16

# What share of a peak's reduction in dB applies in each millisecond around it: attack, hold and release.
_ATTACK, _HOLD, _RELEASE = 6, 3, 60
_SHAPE = np.r_[np.hanning(2 * _ATTACK)[:_ATTACK], np.ones(2 * _HOLD + 1), np.hanning(2 * _RELEASE)[_RELEASE:]]


def true_peak(blocks: Iterable[np.ndarray]) -> float:
    """The greatest magnitude in any channel, oversampled eight times."""
    peak = 0.0
    for stretch in stretches(blocks, _SIZE, REACH):
        peak = peak_in(stretch, peak)
    return peak


def peak_in(stretch: np.ndarray, least: float) -> float:
    """The true peak of a stretch with margins of `REACH`, or `least` if that is more."""
    least = max(least, float(np.abs(stretch).max()))
    return float(_peaks_above(stretch, least)[1].max(initial=least))


def limited(blocks: Iterable[np.ndarray], rate: int, ceiling: float) -> Iterator[np.ndarray]:
    """Turn all channels down together around each true peak above `ceiling`, just enough. The rest is untouched."""
    cell = rate // 1000
    margin = (len(_SHAPE) + REACH) * cell
    for stretch in stretches(blocks, 2000 * cell, margin):
        places, peaks = _peaks_above(stretch, ceiling)
        out = stretch[margin:-margin]
        if len(places):
            excess = np.zeros(len(stretch) // cell + 1)
            np.maximum.at(excess, places // cell, np.log(peaks / ceiling))
            cells = np.flatnonzero(excess)
            reduction = np.zeros(len(excess) + len(_SHAPE))
            np.maximum.at(reduction, cells[:, None] + np.arange(len(_SHAPE)), excess[cells, None] * _SHAPE)
            gains = np.exp(-reduction[margin // cell + _ATTACK + _HOLD :]).astype(np.float32)
            ramps = gains[:-1, None] + np.diff(gains)[:, None] * (np.arange(cell, dtype=np.float32) / cell)
            out = out * ramps.reshape(-1, 1)[: len(out)]
        yield out


def _peaks_above(stretch: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The samples after which the waveform passes `level`, and how high it goes. It looks only beside samples that
    reach 40% of the level, and not within `REACH` of the ends."""
    high = np.abs(stretch) > 0.4 * level
    beside = high[REACH - 1 : -REACH] | high[REACH : 1 - REACH]
    starts, channels = np.divmod(np.flatnonzero(beside), stretch.shape[1])
    windows = sliding_window_view(stretch, 2 * REACH, axis=0)
    peaks = np.empty(len(starts), np.float32)
    for at in range(0, len(starts), 4096):
        some = slice(at, at + 4096)
        peaks[some] = np.abs(_INTERPOLATOR.T @ windows[starts[some], channels[some]].T).max(axis=0)
    return starts[peaks > level] + REACH, peaks[peaks > level]
