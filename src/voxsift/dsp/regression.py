"""Least squares in every bin, on the recent frames of a few channels.

A scene's *taps* a(t) are its channels at each of its lags, the first of which is 0. A filter W gives sum(W_i a_i). It
solves R W = P, where the covariance R_ij is a decaying sum of conj(a_i) a_j. R is Hermitian, so only its lower triangle
is kept, row after row. Bins are handled `WIDTH` at a time, as lanes, and such groups take turns to be solved.
"""

from typing import Any, NamedTuple

import numpy as np

from voxsift.kernels.jit import inner
from voxsift.kernels.lanes import Lanes, add_dot, add_times, conjugate, lanes, lanewise, load, scaled, store
from voxsift.kernels.simd import WIDTH, padded, zeros

LARGEST_SCENE = 16
CHANNEL, LAG = range(2)


class Filters(NamedTuple):
    """A filter for each scene. The first axis of the next five arrays is the scene's first channel."""

    scenes: np.ndarray  # a bit for each channel, from that first one up; 0 if it starts no scene
    sizes: np.ndarray  # (channels, 2): how many channels, and how many taps
    taps: np.ndarray  # (channels, taps, 2): each one's CHANNEL and LAG, in frames
    covariances: np.ndarray  # (channels, kinds, groups, triangle, 2, WIDTH)
    weights: np.ndarray  # (channels, groups, outputs, taps, 2, WIDTH): W
    lags: np.ndarray  # in frames, the most useful first
    lag_counts: np.ndarray  # how many of them a scene uses, by its number of channels
    recent: np.ndarray  # (slots, channels, 2, bins): a ring of frames, whose length is a power of two
    batch: np.ndarray  # (taps, frames, 2, WIDTH): the weighted taps since a group's last turn
    system: np.ndarray  # (triangle, 2, WIDTH): R, for `solve`


def start_filters(
    channels: int, bins: int, lags: np.ndarray, lag_counts: list[int], *, kinds: int, batch: int, memory: int
) -> Filters:
    """For scenes of fewer than `len(lag_counts)` channels. The ring holds `memory` frames, and the lags' reach."""
    taps, groups = max(n * count for n, count in enumerate(lag_counts)), padded(bins) // WIDTH
    triangle, slots = taps * (taps + 1) // 2, 1 << int(memory + np.ptp(lags)).bit_length()
    return Filters(
        np.zeros(channels, int),
        np.zeros((channels, 2), int),
        np.zeros((channels, taps, 2), int),
        zeros(channels, kinds, groups, triangle, 2, WIDTH),
        zeros(channels, groups, len(lag_counts) - 1, taps, 2, WIDTH),
        lags,
        np.array(lag_counts),
        zeros(slots, channels, 2, padded(bins)),
        zeros(taps, batch, 2, WIDTH),
        zeros(triangle, 2, WIDTH),
    )


@inner
def regroup(f: Filters, first: int, scene: int) -> None:
    """Start afresh, with W = 0, for the channels in `scene`."""
    members = 0
    for bit in range(LARGEST_SCENE):
        if scene >> bit & 1:
            f.taps[first, members, CHANNEL] = first + bit
            members += 1
    count = members * f.lag_counts[members]
    f.scenes[first], f.sizes[first, 0], f.sizes[first, 1] = scene, members, count
    for i in range(count):
        f.taps[first, i, CHANNEL], f.taps[first, i, LAG] = f.taps[first, i % members, CHANNEL], f.lags[i // members]
    for group in range(f.weights.shape[1]):
        for kind in range(f.covariances.shape[1]):
            for i in range(at(count, 0)):
                store(f.covariances, (first, kind, group, i, 0), lanes(0))
        for output in range(members):
            for i in range(count):
                store(f.weights, (first, group, output, i, 0), lanes(0))


@inner
def record(recent: np.ndarray, frame: int, spectra: np.ndarray) -> None:
    """Put one frame, (channels, bins), in the ring."""
    slot = frame & (len(recent) - 1)
    for c in range(len(spectra)):
        for k in range(min(spectra.shape[1], recent.shape[3])):
            recent[slot, c, 0, k], recent[slot, c, 1, k] = spectra[c, k].real, spectra[c, k].imag


@inner
def predict(
    recent: np.ndarray, taps: np.ndarray, weights: np.ndarray, output: int, frame: int, out: np.ndarray
) -> None:
    """Fill `out`, (2, bins), with one output of a scene's filter."""
    wrap = len(recent) - 1
    for group in range(len(weights)):
        total, k = lanes(0), group * WIDTH
        for i in range(len(taps)):
            tap = load(recent, ((frame - taps[i, LAG]) & wrap, taps[i, CHANNEL], k))
            total = add_times(total, load(weights, (group, output, i, 0)), tap)
        store(out, (k,), total)


@inner
def accumulate(
    f: Filters, first: int, kind: int, group: int, frame: int, stride: int, roots: np.ndarray, decay: float
) -> None:
    """Decay a covariance, and add a batch of frames, `stride` apart, that ends with `frame`.

    `roots` is a ring like `f.recent`. Its plane number `kind` holds the square roots of the frames' weights.
    """
    recent, batch, taps, covariance = f.recent, f.batch, f.taps[first], f.covariances[first, kind, group]
    count, wrap, k = f.sizes[first, 1], len(recent) - 1, group * WIDTH
    for t in range(batch.shape[1]):
        then = frame - t * stride
        root = _plane(load(roots, (then & wrap, first, k)), kind)
        for i in range(count):
            store(batch, (i, t, 0), scaled(load(recent, ((then - taps[i, LAG]) & wrap, taps[i, CHANNEL], k)), root))
    for i in range(count - 1, -1, -2):  # two rows at once, which halves what is fetched
        above = max(i - 1, 0)
        for j in range(i + 1):
            total = _decayed(load(covariance, (at(i, j), 0)), decay)
            other = _decayed(load(covariance, (at(above, j), 0)), decay)
            for t in range(batch.shape[1]):
                tap = load(batch, (j, t, 0))
                total = add_dot(total, load(batch, (i, t, 0)), tap)
                other = add_dot(other, load(batch, (above, t, 0)), tap)
            store(covariance, (at(i, j), 0), total)
            if j < i:
                store(covariance, (at(above, j), 0), other)


@inner
def solve(system: np.ndarray, start: int, end: int, weights: np.ndarray) -> None:
    """Replace each P in `weights`, (outputs, taps, 2, WIDTH), by its W, on the taps from `start` to `end`.

    `system` becomes its Cholesky factor L, with the diagonal inverted. A pivot that rounding has eaten is held up.
    """
    for i in range(start, end):
        for j in range(start, i + 1):
            entry = rest = load(system, (at(i, j), 0))
            for k in range(start, j):
                rest = _less_dot(rest, load(system, (at(j, k), 0)), load(system, (at(i, k), 0)))
            factor = _pivot(rest, entry) if i == j else scaled(rest, load(system, (at(j, j), 0)))
            store(system, (at(i, j), 0), factor)
    for output in range(len(weights)):
        for i in range(start, end):
            rest = load(weights, (output, i, 0))
            for j in range(start, i):
                rest = _less_times(rest, load(system, (at(i, j), 0)), load(weights, (output, j, 0)))
            store(weights, (output, i, 0), scaled(rest, load(system, (at(i, i), 0))))
        for i in range(end - 1, start - 1, -1):
            rest = load(weights, (output, i, 0))
            for j in range(i + 1, end):
                rest = _less_dot(rest, load(system, (at(j, i), 0)), load(weights, (output, j, 0)))
            store(weights, (output, i, 0), scaled(rest, load(system, (at(i, i), 0))))


@inner
def at(row: int, column: int) -> int:
    """The place of an entry of the lower triangle."""
    return (row * (row + 1) >> 1) + column


@inner
def entry(covariance: np.ndarray, row: int, column: int) -> Any:
    """Any entry, from the lower triangle."""
    if column > row:
        return conjugate(load(covariance, (at(column, row), 0)))
    return load(covariance, (at(row, column), 0))


@lanewise
def _plane(pair: Lanes, number: Lanes) -> Lanes:
    return pair.imag * number - pair.real * (number - 1)


@lanewise
def _decayed(x: Lanes, decay: Lanes) -> Lanes:
    return x * decay + (1e-30 + 1e-30j)  # so that it never becomes denormal


@lanewise
def _less_times(total: Lanes, x: Lanes, y: Lanes) -> Lanes:
    return total - x * y


@lanewise
def _less_dot(total: Lanes, x: Lanes, y: Lanes) -> Lanes:
    return total - x.conjugate() * y


@lanewise
def _pivot(rest: Lanes, diagonal: Lanes) -> Lanes:
    square = rest.at_least(diagonal * 1e-5).at_least(1e-30)
    return square.sqrt() / square
