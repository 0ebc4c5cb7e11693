"""The frequency grid that `guided` works on: single bins up to 3 kHz, then widening bands up to 8 kHz."""

import numpy as np

from voxsift.frames.framing import STEP_SECONDS, Framing, longest_hop
from voxsift.kernels.jit import inner

RATE = 16000
"""The rate of training and of profiles. At other rates the bins keep their spacing."""
BIN_HZ = 31.25
BINS, FINE, CELLS = 257, 96, 128
EDGES = np.r_[np.arange(FINE), np.rint(np.geomspace(FINE, BINS, CELLS - FINE + 1))].astype(np.int64)
CENTRES_HZ = (EDGES[:-1] + EDGES[1:] - 1) / 2 * BIN_HZ
CELL_OF_BIN = np.repeat(np.arange(CELLS), np.diff(EDGES))
POOLING = (np.eye(CELLS)[CELL_OF_BIN] / np.diff(EDGES)).astype(np.float32)
"""(BINS, CELLS): `power @ POOLING` is what `pool` computes."""

_SHARES = (1 / np.diff(EDGES)).astype(np.float32)


def frames_for(rate: int, latency_ms: float | None) -> Framing:
    """32 ms frames, with the longest hop that divides the model's step and keeps within `latency_ms`."""
    step = int(rate * STEP_SECONDS)
    stride = 1 if latency_ms is None else -(-step // longest_hop(rate, latency_ms))
    return Framing(rate, 16 * round(rate / BIN_HZ / 16), step // stride, remove_dc=True)


@inner
def pool(bins: np.ndarray, cells: np.ndarray) -> None:
    """Average (BINS,) values into (CELLS,)."""
    for c in range(FINE):
        cells[c] = bins[c]
    for c in range(FINE, CELLS):
        total = np.float32(0)
        k = np.uint64(EDGES[c])
        while k < np.uint64(EDGES[c + 1]):
            total += bins[k]
            k += np.uint64(1)
        cells[c] = total * _SHARES[c]
