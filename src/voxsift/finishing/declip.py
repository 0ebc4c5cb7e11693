"""Finding clipped samples, and rebuilding them with an autoregressive (AR) model.

The method is Janssen, Veldhuis and Vries's (1986). In each windowed frame it alternates between fitting the AR
coefficients `a`, and choosing the missing samples of `x` that minimise the prediction error |a * x|^2. With `b` the
autocorrelation of `a`, how far they rise above the clipped `x` solves

    sum over missing j of b(i - j) rise(j) = -sum over all j of b(i - j) x(j),  for each missing i

Departure: samples that would sink are pinned where they were clipped, and the rest are solved for again.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxsift.dsp.lpc import levinson
from voxsift.finishing.blocks import finite, stretches

_HOP_SECONDS, _ROUNDS = 0.032, 5
_ORDER_SECONDS, _MOST_ORDER = 0.012, 192  # a pitch period, where that is affordable
_UNKNOWNS = 4096  # solved for at once, which bounds memory
_FLAT, _NEAR = 0.998, 0.98


class ClipFinder:
    """Finds the clipped samples of one channel, in stretches of a few seconds.

    Sound is clipped, at whatever level, where its top or its bottom is flat and holds more samples than lie just
    inside it. That level is remembered, for later stretches in which only a sample or two reach it. A codec or a
    resampler leaves the top rippling, and then it takes a larger crowd of samples to tell.
    """

    def __init__(self) -> None:
        self._levels = [0.0, 0.0]

    def find(self, x: np.ndarray) -> np.ndarray:
        """The places of the clipped samples among the finite `x`, in order."""
        found, sounding = [np.empty(0, np.intp)], np.count_nonzero(x != 0)
        for side, top in enumerate((x.max(initial=0), -x.min(initial=0))):
            if top > 0:
                places = np.flatnonzero(x < -0.7 * top if side else x > 0.7 * top)
                if len(places) > 0.7 * sounding:  # faint sound on an offset
                    continue
                heights = np.abs(x[places]) / top
                if any(abs(level / top - 1) < 1 - _FLAT for level in self._levels) or _flat(places, heights):
                    self._levels[side] = top
                    found.append(places[heights > _FLAT])
                elif level := _crowded(heights):
                    found.append(places[heights > level])
        return np.sort(np.concatenate(found))


def _flat(places: np.ndarray, heights: np.ndarray) -> bool:
    top, lower = places[heights > _FLAT], heights[heights <= _FLAT]
    if len(top) < 6 or not len(lower) or np.count_nonzero(np.diff(top) == 1) < 2:
        return False
    return bool(len(top) >= 2 * np.count_nonzero(lower >= min(_NEAR, lower.max())))


def _crowded(heights: np.ndarray) -> float | None:
    """The foot of a narrow band that holds far more samples than the one below it. A sine's top does not."""
    if len(heights) < 60:
        return None
    counts = np.bincount((100 * heights).astype(np.intp))
    bands = np.convolve(counts, np.ones(5), "valid")
    foot = 80 + int(bands[80:].argmax())
    below = bands[foot - 10] + bands[foot - 5]
    crowded = bands[foot] > 1.6 * below + 4 * np.sqrt(below + 10) and np.count_nonzero(counts) > 20
    return (foot - 1) / 100 if crowded else None


def declipped(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """Float32 (samples, channels) with the clipped samples rebuilt. All others stay exactly as they are."""
    hop = 64 * round(_HOP_SECONDS * rate / 64)
    order = min(round(_ORDER_SECONDS * rate), _MOST_ORDER)
    finders: list[ClipFinder] = []
    for stretch in stretches(blocks, 48 * hop, hop):
        finders = finders or [ClipFinder() for _ in stretch.T]
        out = stretch.copy()
        for channel, finder in enumerate(finders):
            x = finite(np.ascontiguousarray(stretch[:, channel]))
            if len(places := finder.find(x)):
                out[places, channel] += _rises(x, places, hop, order)
        yield out[hop:-hop]


def _rises(x: np.ndarray, places: np.ndarray, hop: int, order: int) -> np.ndarray:
    """What to add to `x[places]`, from frames of two hops. It is incomplete within a hop of the ends."""
    scale = np.abs(x[places]).max()
    padded = np.pad(x.astype(np.float64) / scale, (0, -len(x) % hop))
    rises, clipped = np.zeros(len(padded)), np.zeros(len(padded), bool)
    clipped[places] = True
    frames, masks = (sliding_window_view(signal, 2 * hop)[::hop] for signal in (padded, clipped))
    window = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop))
    counts = masks.sum(axis=1)
    chosen = np.flatnonzero((counts > 0) & (counts < 1.7 * hop))
    batches = np.cumsum(counts[chosen]) // _UNKNOWNS
    for batch in (chosen[batches == number] for number in np.unique(batches)):
        rows, columns = np.nonzero(masks[batch])
        rise = _solve(frames[batch] * window, rows, columns, order)
        np.add.at(rises, batch[rows] * hop + columns, rise * window[columns])
    # A top that the model can explain as it stands, such as a tone's, was not clipped after all.
    return rises[places] * scale * (np.abs(rises).max() > 0.05)


def _solve(frames: np.ndarray, rows: np.ndarray, columns: np.ndarray, order: int) -> np.ndarray:
    """How far each missing sample, `frames[rows, columns]`, rises."""
    from scipy.fft import irfft, next_fast_len, rfft
    from scipy.linalg import solveh_banded

    size = next_fast_len(frames.shape[1] + order, real=True)
    least = frames[rows, columns]
    clipped = spectra = rfft(frames, size)

    # All frames' equations make one banded system. Row k of the band pairs each missing sample with the k-th after it.
    along = rows * size + columns
    width = int((np.searchsorted(along, along + order, "right") - np.arange(len(along))).max())
    lags = sliding_window_view(np.pad(along, (0, width - 1), constant_values=along[-1] + size), width) - along[:, None]
    entries = np.minimum(lags, order + 1) + (order + 2) * rows[:, None]
    for _ in range(_ROUNDS):
        a = levinson(irfft(np.abs(spectra) ** 2, size)[:, : order + 1].T.copy())
        response = np.abs(rfft(a, size)) ** 2
        b = irfft(response, size)[:, : order + 2].copy()
        b[:, 0] *= 1 + 1e-10
        b[:, -1] = 0
        band, pull = b.ravel()[entries].T, -irfft(response * clipped, size)[rows, columns]
        rise = solveh_banded(band, pull, lower=True, check_finite=False)
        band[0, rise * least < 0] *= 1e6  # pins them
        rise = solveh_banded(band, pull, lower=True, check_finite=False)
        rise[rise * least < 0] = 0
        frames[rows, columns] = least + rise
        spectra = rfft(frames, size)
    return rise
