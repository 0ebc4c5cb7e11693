"""The Gaussian mixture over the features of clean speech, and its gradient. Always in double precision."""

import warnings
from typing import Literal, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from voxsift.models.mel import dct_matrix, mel_filters

Features = Literal["mfcc", "log-mel", "log-power"]
DELTA = 1e-3
"""The floor under the logarithm, for spectra whose mean is one."""


class Prior(NamedTuple):
    """With the paper's letters. Vectors are rows, so each matrix is the transpose of the paper's."""

    C: np.ndarray  # (L, N): from log bands to features
    E: np.ndarray  # (N, L): C^2 / (2 beta), with beta proportional to |C|
    precision: np.ndarray  # (Mix, N): 1 / variance
    pull: np.ndarray  # (Mix, N): mean / variance
    offset: np.ndarray  # (Mix,): the part of each component's log-density that is free of the features
    delta: float


def make_prior(
    C: np.ndarray, weights: np.ndarray, means: np.ndarray, variances: np.ndarray, delta: float = DELTA
) -> Prior:
    offset = np.log(weights) - 0.5 * np.sum(np.log(2 * np.pi * variances) + means**2 / variances, axis=1)
    E = 0.5 * np.abs(C) * np.abs(C).sum(axis=0)
    return Prior(*(np.array(x, order="C") for x in (C, E.T, 1 / variances, means / variances, offset)), delta)  # type: ignore[call-arg]


def feature_maps(
    features: Features, frequencies: np.ndarray, bands: int, coefficients: int
) -> tuple[np.ndarray, np.ndarray]:
    """M, (bins, L), and C, (L, N), such that the features of `spectra` are log(spectra @ M + delta) @ C."""
    M = np.eye(len(frequencies)) if features == "log-power" else mel_filters(frequencies, bands)
    return M, dct_matrix(bands, coefficients) if features == "mfcc" else np.eye(M.shape[1])


def train_mixture(features: np.ndarray, components: int) -> dict[str, np.ndarray]:
    """A diagonal Gaussian mixture by EM, seeded."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(
        min(components, len(features)), covariance_type="diag", reg_covar=1e-3, tol=5e-3, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit(features.astype(np.float64))
    return {"weights": mixture.weights_, "means": mixture.means_, "variances": mixture.covariances_}


@register_jitable
def posteriors(x: np.ndarray, prior: Prior) -> tuple[np.ndarray, float]:
    """alpha, (frames, Mix), of features `x` (equation 9), and their log-likelihood K (equation 3)."""
    ll = x @ prior.pull.T - 0.5 * ((x * x) @ prior.precision.T) + prior.offset
    peak = _row_max(ll)
    alpha = np.exp(np.maximum(ll - peak, -200.0))
    total = alpha @ np.ones((alpha.shape[1], 1))
    return alpha / total, np.sum(peak + np.log(total))


@register_jitable
def bound_terms(
    G: np.ndarray, prior: Prior, paper: bool, kappa: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ta, Tb and Tc, (frames, L): the coefficients of G, -log G and 1 / G in the bound on -K (equation 24).

    The paper bounds (log G)^2, which is loose unless G is near 1. The tight form applies the same inequality
    to G over its current value; `kappa` below 1 then trades the guarantee for a longer step.
    """
    z = np.log(G)
    x = z @ prior.C
    alpha, _ = posteriors(x, prior)
    P = alpha @ prior.precision
    g = (P * x - alpha @ prior.pull) @ prior.C.T
    A = P @ prior.E  # equation 13
    if paper:
        B = g - 2 * A * z  # equation 14
        return (A * (2 * z + 1 / G) + np.maximum(B, 0.0)) / G, np.maximum(-B, 0.0) / G, A / (G * G)
    return (kappa * A + np.maximum(g, 0.0)) / G, np.maximum(-g, 0.0) / G, kappa * A / G


def _row_max(x: np.ndarray) -> np.ndarray:
    return x.max(axis=1, keepdims=True)


@overload(_row_max)
def _compiled_row_max(x):  # type: ignore[no-untyped-def]  # Numba's max takes no axis
    def row_max(x):  # type: ignore[no-untyped-def]
        peaks = np.empty((len(x), 1))
        for t in range(len(x)):
            peaks[t, 0] = x[t].max()
        return peaks

    return row_max
