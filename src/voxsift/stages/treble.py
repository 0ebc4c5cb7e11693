"""Gains above a model's top frequency: the gain of its top bins, joined with each band's own SNR."""

from typing import NamedTuple

import numpy as np

from voxsift.dsp.tracker import track_noise
from voxsift.kernels.jit import inner
from voxsift.kernels.simd import exp, log

_BANDS = 12
_POWER, _NOISE, _PRESENCE = range(3)


class Treble(NamedTuple):
    edges: np.ndarray  # (bands + 1,) bins; no bands if the model covers every bin
    tracked: np.ndarray  # (3, bands)


def start_treble(modelled: int, bins: int) -> Treble:
    edges = np.unique(np.rint(np.geomspace(modelled, max(bins, modelled), _BANDS + 1))).astype(np.int64)
    return Treble(edges, np.zeros((3, len(edges) - 1), np.float32))


@inner
def follow_treble(spectrum: np.ndarray, treble: Treble, age: int, hop: float, floor: float, own: np.ndarray) -> None:
    """Track each band's steady noise, and put the share of its power above that in `own`.

    `age` and `hop` are as in `track_noise`. The power `floor` is added to every bin.
    """
    power, noise = treble.tracked[_POWER], treble.tracked[_NOISE]
    for band in range(len(power)):
        bins, total = spectrum[treble.edges[band] : treble.edges[band + 1]], np.float32(0)
        for k in range(len(bins)):
            total += bins[k].real * bins[k].real + bins[k].imag * bins[k].imag
        power[band] = total / len(bins) + floor
    track_noise(power, noise, treble.tracked[_PRESENCE], age, hop)
    for band in range(len(power)):
        own[band] = max(1 - noise[band] / power[band], 0)


@inner
def treble_gains(treble: Treble, own: np.ndarray, top_gains: np.ndarray, out: np.ndarray) -> None:
    """Fill the treble of `out` with the RMS of `top_gains`, raised to a power that falls as a band's SNR rises."""
    top = np.float32(1e-20)
    for k in range(len(top_gains)):
        top += top_gains[k] * top_gains[k]
    log_top = np.float32(0.5) * log(top / np.float32(len(top_gains)))
    for band in range(len(treble.edges) - 1):
        bins, gain = (
            out[treble.edges[band] : treble.edges[band + 1]],
            exp(np.float32(1.25 - 1.1 * own[band]) * log_top),
        )
        for k in range(len(bins)):
            bins[k] = gain
