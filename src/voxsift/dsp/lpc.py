"""Linear prediction: autoregressive (AR) coefficients, line spectral frequencies and envelopes.

AR coefficients are rows `[1, a(1), ..., a(P)]`.
"""

import numpy as np


def lpc(frames: np.ndarray, order: int) -> np.ndarray:
    """AR coefficients, (frames, order + 1), of windowed `frames`: autocorrelation, then Levinson-Durbin."""
    frames = frames.astype(np.float64)
    size = frames.shape[1]
    r = np.stack([np.einsum("ti,ti->t", frames[:, : size - lag], frames[:, lag:]) for lag in range(order + 1)])
    return levinson(r)


def levinson(r: np.ndarray) -> np.ndarray:
    """AR coefficients, (frames, order + 1), from autocorrelations, (order + 1, frames)."""
    a = np.zeros_like(r)
    a[0] = 1
    error = r[0] * (1 + 1e-9)  # a trace of white noise keeps a pure tone's filter stable
    for p in range(1, len(r)):
        reflection = -np.sum(a[:p] * r[p:0:-1], axis=0) / error
        a[: p + 1] += reflection * a[p::-1]
        error = error * (1 - reflection**2)
    return a.T


def to_lsf(ar: np.ndarray) -> np.ndarray:
    """Line spectral frequencies, (rows, order), rising within (0, pi). The order must be even.

    They are the roots of A(z) + A'(z) and A(z) - A'(z), where A' is A reversed and delayed by one. Without
    its fixed root at -1 or 1, each is a Chebyshev series in cos(w).
    """
    half = ar.shape[1] // 2
    padded = np.pad(ar, ((0, 0), (0, 1)))
    roots = []
    for sign in (1, -1):
        alternating = (-sign) ** np.arange(padded.shape[1])
        deflated = np.cumsum((padded + sign * padded[:, ::-1]) * alternating, axis=1) * alternating
        series = deflated[:, half::-1] * np.r_[0.5, np.ones(half)]
        colleague = np.tile((np.eye(half, k=1) + np.eye(half, k=-1)) / 2, (len(ar), 1, 1))
        colleague[:, 0, 1:2] = 1
        colleague[:, -1] -= series[:, :-1] / series[:, -1:] / min(half, 2)
        roots.append(np.linalg.eigvals(colleague).real)
    return np.sort(np.arccos(np.clip(np.hstack(roots), -1, 1)), axis=1)


def from_lsf(lsf: np.ndarray) -> np.ndarray:
    """The inverse of `to_lsf`."""
    ar = np.empty((len(lsf), lsf.shape[1] + 1))
    for row, angles in zip(ar, lsf, strict=True):
        symmetric = np.poly([-1, *np.exp(1j * angles[::2]), *np.exp(-1j * angles[::2])])
        antisymmetric = np.poly([1, *np.exp(1j * angles[1::2]), *np.exp(-1j * angles[1::2])])
        row[:] = (symmetric + antisymmetric).real[:-1] / 2
    return ar


def ar_envelopes(ar: np.ndarray, frequencies: np.ndarray, rate: float) -> np.ndarray:
    """Power envelopes, (rows, frequencies): 1 / |sum_p a(p) exp(-2j pi p frequency / rate)|^2.

    Equation 15 of the parametric paper, on any grid.
    """
    response = ar @ np.exp(-2j * np.pi * np.outer(np.arange(ar.shape[1]), frequencies / rate))
    return 1 / (np.abs(response) ** 2 + 1e-20)  # a pole may lie on the grid
