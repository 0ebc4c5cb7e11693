"""Codebooks by the generalised Lloyd algorithm (Linde, Buzo and Gray)."""

from collections.abc import Sequence

import numpy as np

from voxsift.dsp.lpc import from_lsf, lpc, to_lsf
from voxsift.errors import VoxsiftError
from voxsift.frames.cutting import cut
from voxsift.frames.framing import hann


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


def loud_frames(clip: np.ndarray, size: int) -> np.ndarray:
    """Half-overlapped frames, (frames, size), without those 20 dB or more below the mean energy."""
    frames = cut(clip, size, size // 2)
    energy = np.square(frames, dtype=np.float64) @ hann(size) ** 2
    return frames[energy * len(energy) > 0.01 * energy.sum()]


def ar_codebook(clips: Sequence[np.ndarray], *, frame: int, order: int, size: int) -> np.ndarray:
    """AR coefficients, (size, order + 1), of the windowed `loud_frames`, quantised as line spectral frequencies."""
    if frame <= order:
        raise VoxsiftError(f"frames of {frame} samples are too short for an AR order of {order}")
    lsf = np.vstack([to_lsf(lpc(loud_frames(clip, frame) * hann(frame), order)) for clip in clips])
    if not len(lsf):
        raise VoxsiftError(f"the examples hold no whole frame of {frame} samples")
    return from_lsf(lloyd(lsf, size)[0])
