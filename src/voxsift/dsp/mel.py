"""Mel filters and the cosine transform."""

import numpy as np


def mel_filters(frequencies: np.ndarray, bands: int) -> np.ndarray:
    """(bins, bands): triangles evenly spaced in mel up to the last frequency, each summing to one."""
    edges = 700 * np.expm1(np.linspace(0, np.log1p(frequencies[-1] / 700), bands + 2))
    triangles = np.array([np.interp(frequencies, edges[i : i + 3], [0, 1, 0]) for i in range(bands)]).T + 1e-30
    return triangles / triangles.sum(axis=0)


def dct_matrix(bands: int, coefficients: int) -> np.ndarray:
    """(bands, coefficients): the first vectors of the orthonormal DCT-II."""
    cosines = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(coefficients)))
    return cosines / np.linalg.norm(cosines, axis=0)
