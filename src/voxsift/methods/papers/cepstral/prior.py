"""The Gaussian mixture over the features of clean speech, and the bound on it. Always in double precision."""

import math
import warnings
from typing import Literal, NamedTuple

import numpy as np

from voxsift.dsp.mel import dct_matrix, mel_filters
from voxsift.kernels.jit import inner
from voxsift.kernels.linear import match, mix

Features = Literal["mfcc", "log-mel", "log-power"]
DELTA = 1e-3
"""The floor under the logarithm, for spectra whose mean is one."""

# Rows of the work array, which holds one frame
G, TA, TB, TC, _Z, _X, _ALPHA, _P, _PULL = range(9)
ROWS = 9


class Prior(NamedTuple):
    """With the paper's letters."""

    C: np.ndarray  # (N, L): from log bands to features; no rows stands for the identity
    E: np.ndarray  # (N, L): C^2 / (2 beta), with beta proportional to |C|
    precision: np.ndarray  # (Mix, N): 1 / variance
    means: np.ndarray  # (Mix, N)
    offset: np.ndarray  # (Mix,): each component's weighted log-density at its mean
    delta: float


def make_prior(
    C: np.ndarray, weights: np.ndarray, means: np.ndarray, variances: np.ndarray, delta: float = DELTA
) -> Prior:
    """From `C` as `feature_maps` gives it."""
    offset = np.log(weights) - 0.5 * np.sum(np.log(2 * np.pi * variances), axis=1)
    C = C.T[:0] if np.array_equal(C, np.eye(len(C))) else C.T
    E = 0.5 * np.abs(C) * np.abs(C).sum(axis=1, keepdims=True)
    return Prior._make([*(np.array(x, np.float64, order="C") for x in (C, E, 1 / variances, means, offset)), delta])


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


@inner
def log_likelihood(u: np.ndarray, D: np.ndarray, prior: Prior, work: np.ndarray) -> float:
    """K of one frame's speech activations `u` (equations 3 and 4). Leaves G and alpha (9) in `work`."""
    (components, N), L = prior.means.shape, D.shape[1]
    bands, z, x, alpha = work[G], work[_Z], work[_X if len(prior.C) else _Z], work[_ALPHA]
    mix(u, D, bands)
    for l in range(L):
        bands[l] += prior.delta
        z[l] = math.log(bands[l])
    match(prior.C, z, x)
    peak, total = -math.inf, 0.0
    for m in range(components):
        distance = 0.0
        for n in range(N):
            distance += (x[n] - prior.means[m, n]) * (x[n] - prior.means[m, n]) * prior.precision[m, n]
        alpha[m] = prior.offset[m] - 0.5 * distance
        peak = max(peak, alpha[m])
    for m in range(components):
        alpha[m] = math.exp(alpha[m] - peak) if alpha[m] > peak - 50 else 0.0
        total += alpha[m]
    for m in range(components):
        alpha[m] /= total
    return peak + math.log(total)


@inner
def bound_terms(u: np.ndarray, D: np.ndarray, prior: Prior, paper: bool, kappa: float, work: np.ndarray) -> None:
    """Fill rows TA, TB and TC: the coefficients of G, -log G and 1 / G in the bound on -K (equation 24).

    The paper bounds (log G)^2, which is loose unless G is near 1. The tight form applies the same inequality
    to G over its current value; `kappa` below 1 then trades the guarantee for a longer step.
    """
    log_likelihood(u, D, prior, work)
    x, P, pull, g, A = work[_X if len(prior.C) else _Z], work[_P], work[_PULL], work[TB], work[TC]
    mix(work[_ALPHA], prior.precision, P)
    for n in range(prior.means.shape[1]):
        pull[n] = 0
    for m in range(len(prior.means)):
        alpha = work[_ALPHA, m]
        if alpha:
            for n in range(prior.means.shape[1]):
                pull[n] += alpha * (x[n] - prior.means[m, n]) * prior.precision[m, n]
    mix(pull, prior.C, g)  # the gradient of -K in z
    mix(P, prior.E, A)  # equation 13
    for l in range(D.shape[1]):
        slope = g[l] if len(prior.C) else pull[l]
        curve = A[l] if len(prior.C) else 0.5 * P[l]
        z, inverse = work[_Z, l], 1 / work[G, l]
        if paper:
            slope -= 2 * curve * z  # equation 14
        work[TA, l] = ((2 * z + inverse if paper else kappa) * curve + max(slope, 0.0)) * inverse
        work[TB, l] = max(-slope, 0.0) * inverse
        work[TC, l] = (inverse if paper else kappa) * curve * inverse
