"""Which of a profile's entries lies under this frame?

With r the square roots of an entry and s those of the frame, the Itakura-Saito divergence of g r from s is least at
g = 1 / mean(r / s), where it is log mean(r / s) - mean(log r) and a constant. It punishes an entry for standing above
the frame and hardly for lying below it, so another sound on top does not spoil the match.
"""

from typing import NamedTuple

import numpy as np

from voxsift.kernels.jit import inner
from voxsift.kernels.simd import add_product, aligned, exp, log, zeros
from voxsift.methods.guided.cells import CELLS

WHOLE, REGIONAL, _INVERSE, _BLEND = range(4)
"""Rows of `Matches.spectra`: the magnitudes by the best entries overall, and by the best in each region."""
_REGIONS = 4
_SPAN = CELLS // _REGIONS
_SHARPNESS, _MEMORY = 100, 0.5


class Exemplars(NamedTuple):
    roots: np.ndarray  # (entries, CELLS)
    roots_t: np.ndarray
    mean_logs: np.ndarray  # (_REGIONS + 1, entries): of `roots`, in each region and then overall


class Matches(NamedTuple):
    spectra: np.ndarray  # (4, CELLS)
    means: np.ndarray  # (_REGIONS + 1, entries): of r / s
    scores: np.ndarray  # likewise: the divergences, smoothed over time
    weights: np.ndarray  # (entries,)


def exemplars(entries: np.ndarray) -> Exemplars:
    """From magnitudes, (entries, CELLS), whose rows sum to one."""
    roots = np.sqrt(CELLS * entries + 2e-3)
    mean_logs = np.log(roots).reshape(-1, _REGIONS, _SPAN).mean(axis=2).T
    return Exemplars(*map(aligned, (roots, roots.T, np.vstack([mean_logs, mean_logs.mean(axis=0)]))))


def start_matches(e: Exemplars) -> Matches:
    shapes = (4, CELLS), e.mean_logs.shape, e.mean_logs.shape, e.roots.shape[:1]
    return Matches(*(zeros(*shape) for shape in shapes))


@inner
def match(y: np.ndarray, e: Exemplars, m: Matches) -> None:
    """Fill `m.spectra` from magnitudes `y`."""
    inverse, blend, entries, memory = m.spectra[_INVERSE], m.spectra[_BLEND], len(m.weights), np.float32(_MEMORY)
    for c in range(CELLS):
        inverse[c] = np.float32(1 / _SPAN) / np.sqrt(y[c])
    for region in range(_REGIONS + 1):
        whole, means, scores = region == _REGIONS, m.means[region], m.scores[region]
        first, last = (0, CELLS) if whole else (region * _SPAN, (region + 1) * _SPAN)
        for k in range(entries):
            means[k] = 0
        add_product(inverse[first:], 0, e.roots_t[first:last], means, 1)
        best, total = np.float32(1e30), np.float32(0)
        for k in range(entries):
            means[k] *= np.float32(_SPAN / (last - first))
            scores[k] = memory * scores[k] + (np.float32(1) - memory) * (log(means[k]) - e.mean_logs[region, k])
            best = min(best, scores[k])
        for k in range(entries):
            m.weights[k] = exp(np.float32(_SHARPNESS) * (best - scores[k]))
            total += m.weights[k]
        for k in range(entries):
            m.weights[k] /= total * means[k]
        for c in range(CELLS):
            blend[c] = 0
        add_product(m.weights, 0, e.roots, blend, 1)
        for c in range(first, last):
            m.spectra[WHOLE if whole else REGIONAL, c] = blend[c] * blend[c]
