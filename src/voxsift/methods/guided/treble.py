"""Gains above 8 kHz, where the network does not see: its top cells' gain, joined with each band's own SNR."""

from typing import NamedTuple

import numpy as np

from voxsift.jit import inner
from voxsift.methods.guided.cells import BINS, CELLS, STEP_SECONDS
from voxsift.methods.guided.gains import PAST
from voxsift.models.tracker import track_noise

_BANDS = 12
_TOP_CELLS = 10
_POWER, _NOISE, _PRESENCE = range(3)


class Treble(NamedTuple):
    edges: np.ndarray  # (bands + 1,) bins; no bands at 16 kHz and below
    tracked: np.ndarray  # (3, bands)
    past: np.ndarray  # (PAST, bands): each band's Wiener gain at the latest steps


def start_treble(bins: int) -> Treble:
    edges = np.unique(np.rint(np.geomspace(BINS, max(bins, BINS), _BANDS + 1))).astype(np.int64)
    return Treble(edges, np.zeros((3, len(edges) - 1), np.float32), np.zeros((PAST, len(edges) - 1), np.float32))


@inner
def follow_treble(spectrum: np.ndarray, treble: Treble, age: int, floor: float, step: int) -> None:
    """Track the steady noise of each band. Magnitudes below `floor` count as that much."""
    power, noise = treble.tracked[_POWER], treble.tracked[_NOISE]
    for band in range(len(power)):
        bins, total = spectrum[treble.edges[band] : treble.edges[band + 1]], np.float32(0)
        for k in range(len(bins)):
            total += bins[k].real * bins[k].real + bins[k].imag * bins[k].imag
        power[band] = total / len(bins) + floor * floor
    track_noise(power, noise, treble.tracked[_PRESENCE], age, STEP_SECONDS)
    for band in range(len(power)):
        treble.past[step % PAST, band] = max(1 - noise[band] / power[band], 0)


@inner
def treble_gains(treble: Treble, gain: np.ndarray, step: int, out: np.ndarray) -> None:
    top = np.float32(0)
    for c in range(CELLS - _TOP_CELLS, CELLS):
        top += gain[c] * gain[c]
    top = np.sqrt(top / _TOP_CELLS)
    for band in range(len(treble.edges) - 1):
        own = treble.past[step % PAST, band]
        bins, value = out[treble.edges[band] : treble.edges[band + 1]], np.complex64(top ** (1.25 - 0.75 * own))
        for k in range(len(bins)):
            bins[k] = value
