"""Codebooks by the generalised Lloyd algorithm (Linde, Buzo and Gray)."""

from collections.abc import Sequence

import numpy as np

from voxsift.dsp.lpc import from_lsf, lpc, to_lsf
from voxsift.errors import VoxsiftError


def lloyd(vectors: np.ndarray, size: int, *, iterations: int = 20) -> tuple[np.ndarray, np.ndarray]:
    """Quantise the rows of `vectors`: return `size` centres, and the index of each row's centre.

    From one centre, the cells with the most distortion are split, doubling their number, and Lloyd's two
    steps run after each split. With too few distinct rows, some centres repeat.
    """
    centres = vectors.mean(axis=0, keepdims=True)
    nearest = np.zeros(len(vectors), np.intp)
    while len(centres) < size:
        errors = np.sum((vectors - centres[nearest]) ** 2, axis=1)
        worst = np.argsort(-np.bincount(nearest, errors, len(centres)), kind="stable")[: size - len(centres)]
        farthest = vectors[[np.argmax(np.where(nearest == cell, errors, -1)) for cell in worst]]
        centres = np.vstack([centres, centres[worst] + 0.01 * (farthest - centres[worst])])
        for _ in range(iterations):
            before = nearest
            nearest = np.argmax(vectors @ centres.T - np.sum(centres**2, axis=1) / 2, axis=1)
            members = np.eye(len(centres), dtype=vectors.dtype)[nearest]
            counts = members.sum(axis=0)[:, None]
            np.divide(members.T @ vectors, counts, out=centres, where=counts > 0)
            if np.array_equal(before, nearest):
                break
    return centres, nearest


def ar_codebook(clips: Sequence[np.ndarray], *, frame: int, order: int, size: int) -> np.ndarray:
    """AR coefficients, (size, order + 1), quantised as line spectral frequencies.

    Frames are `frame` samples long, Hann-windowed and half overlapped. Those 20 dB or more below their
    clip's mean energy are left out.
    """
    if frame <= order:
        raise VoxsiftError(f"frames of {frame} samples are too short for an AR order of {order}")
    window = np.hanning(frame + 1)[:-1]
    lsf = []
    for clip in clips:
        if len(clip) >= frame:
            frames = np.lib.stride_tricks.sliding_window_view(clip, frame)[:: frame // 2] * window
            energy = np.sum(frames**2, axis=1)
            lsf.append(to_lsf(lpc(frames[energy > 0.01 * energy.mean()], order)))
    if not sum(map(len, lsf)):
        raise VoxsiftError(f"the examples hold no whole frame of {frame} samples")
    return from_lsf(lloyd(np.vstack(lsf), size)[0])
