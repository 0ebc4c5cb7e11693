"""Whole frames of a clip that is all in memory, for learning and scoring. Signals to clean go through `analysis`."""

import numpy as np


def cut(clip: np.ndarray, size: int, hop: int) -> np.ndarray:
    """A read-only view, (frames, size), of each whole frame from the first sample on."""
    if len(clip) < size:
        return np.empty((0, size), clip.dtype)
    return np.lib.stride_tricks.sliding_window_view(clip, size)[::hop]
