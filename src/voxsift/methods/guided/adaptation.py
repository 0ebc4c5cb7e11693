"""Learning noise entries from the recording itself, as it plays.

What the network removes is clustered online. A frame unlike every cluster takes the place of the one that
has gone unused longest. Once a second the clusters become the factorisation's learned entries.
"""

from typing import NamedTuple

import numpy as np

from voxsift.kernels.jit import inner
from voxsift.kernels.simd import zeros
from voxsift.methods.guided.cells import CELLS
from voxsift.methods.guided.factorisation import LEARNED, Factors

PERIOD = 100
"""Steps between publications. Training runs the network over one period at a time."""
_MEMORY = 25.0
_NOVELTY = 1.6


class Clusters(NamedTuple):
    centres: np.ndarray  # (LEARNED + 1, CELLS): square roots of shapes that sum to one; the last row is scratch
    usage: np.ndarray  # (3, LEARNED): weight, steps since last use, and in [2, 0] the usual distance


def start_clusters() -> Clusters:
    return Clusters(zeros(LEARNED + 1, CELLS), np.zeros((3, LEARNED), np.float32))


@inner
def absorb(y: np.ndarray, modelled: np.ndarray, gain: np.ndarray, clusters: Clusters) -> None:
    """Learn from magnitudes `y` that got `gain`. Where speech hides the noise, `modelled` noise fills in."""
    shape, weights, idle = clusters.centres[LEARNED], clusters.usage[0], clusters.usage[1]
    total = removed = heard = np.float32(0)
    for c in range(CELLS):
        gone = (np.float32(1) - gain[c]) * y[c]
        shape[c] = gone + gain[c] * min(modelled[c], y[c])
        total += shape[c]
        removed += gone
        heard += y[c]
    for c in range(CELLS):
        shape[c] = np.sqrt(shape[c] / total)
    trust = (removed / heard) ** 2

    nearest = stalest = 0
    distance = np.float32(2)
    for k in range(LEARNED):
        centre, gap = clusters.centres[k], np.float32(0)
        for c in range(CELLS):
            gap += (shape[c] - centre[c]) * (shape[c] - centre[c])
        if gap < distance:
            nearest, distance = k, gap
        idle[k] += 1
    for k in range(LEARNED):
        if idle[k] > idle[stalest]:
            stalest = k
    if trust * distance > _NOVELTY * clusters.usage[2, 0]:
        nearest = stalest
        weights[nearest] = 0
    clusters.usage[2, 0] += 0.02 * trust * (min(distance, 0.2) - clusters.usage[2, 0])
    weights[nearest] = min(weights[nearest] + trust + 1e-9, _MEMORY)
    idle[nearest] = 0
    centre, step = clusters.centres[nearest], np.float32((trust + 1e-9) / weights[nearest])
    for c in range(CELLS):
        centre[c] += step * (shape[c] - centre[c])


@inner
def publish(clusters: Clusters, factors: Factors) -> None:
    for k in range(LEARNED):
        centre, total = clusters.centres[k], np.float32(1e-20)
        for c in range(CELLS):
            total += centre[c] * centre[c]
        for c in range(CELLS):
            factors.entries[k, c] = factors.entries_t[c, k] = centre[c] * centre[c] / total
