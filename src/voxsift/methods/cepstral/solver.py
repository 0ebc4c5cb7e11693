"""Minimising J = I(Y | U W + V B) - lambda K(U) + mu sum(U) by majorization-minimization.

Frames are rows. The functions run as plain NumPy on whole recordings, in the precision of Y, and compile into
the causal form's kernel.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from voxsift.methods.cepstral.prior import Prior, bound_terms, posteriors

FLOOR = 1e-12


class Problem(NamedTuple):
    Y: np.ndarray  # (T, F): the noisy spectra, positive
    M: np.ndarray  # (F, L): the bands of the bins that Y has
    beyond: np.ndarray  # (K, L): what the speech entries put in the bands from bins that Y lacks
    prior: Prior
    weight: float  # lambda
    sparsity: float  # mu
    free_noise: int  # how many of the first noise entries are updated
    free_speech: bool


class Fit(NamedTuple):
    U: np.ndarray  # (T, K): speech activations
    W: np.ndarray  # (K, F): speech entries
    D: np.ndarray  # (K, L): their bands, W @ M + beyond
    V: np.ndarray  # (T, Kn): noise activations
    B: np.ndarray  # (Kn, F): noise entries


@register_jitable
def bands(fit: Fit, prior: Prior) -> np.ndarray:
    """G, (T, L): the speech estimate's bands (equation 4, with a floor)."""
    return fit.U.astype(np.float64) @ fit.D + prior.delta


@register_jitable
def objective(p: Problem, fit: Fit) -> float:
    """J (equation 5), summed in double precision."""
    X = _model(fit)
    J = np.sum((p.Y * np.log(p.Y / X) + (X - p.Y)).astype(np.float64)) + p.sparsity * np.sum(
        fit.U.astype(np.float64)
    )
    if p.weight:
        J -= p.weight * posteriors(np.log(bands(fit, p.prior)) @ p.prior.C, p.prior)[1]
    return J


@register_jitable
def activation_terms(
    p: Problem, fit: Fit, Q: np.ndarray, paper: bool, kappa: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """a, b and c of the bound a r - b log r + c / r on each activation's ratio r. dJ/dU = a - b - c."""
    c = np.zeros(fit.U.shape)
    a, b = c + (fit.W.sum(axis=1) + p.sparsity), c + Q @ fit.W.T
    if p.weight:
        Ta, Tb, Tc = bound_terms(bands(fit, p.prior), p.prior, paper, kappa)
        D = p.weight * fit.D
        return a + Ta @ D.T, b + Tb @ D.T, Tc @ D.T
    return a, b, c


@register_jitable
def sweep(p: Problem, fit: Fit, paper: bool, kappa: float) -> Fit:
    """Update U and V (equations 27 and 28). With `paper`, or a `kappa` of 1, J cannot rise."""
    Q = p.Y / _model(fit)
    U = _moved(fit.U, _root(*activation_terms(p, fit, Q, paper, kappa)))
    return Fit(U, fit.W, fit.D, _moved(fit.V, Q @ fit.B.T / fit.B.sum(axis=1)), fit.B)


def full_sweep(p: Problem, fit: Fit, paper: bool, kappa: float) -> Fit:
    """`sweep`, then the free noise entries (equation 26), then the speech entries if free (equation 25)."""
    fit = sweep(p, fit, paper, kappa)
    if p.free_noise:
        B, V = fit.B.copy(), fit.V[:, : p.free_noise]
        B[: p.free_noise] = _moved(B[: p.free_noise], V.T @ (p.Y / _model(fit)) / V.sum(axis=0)[:, None])
        fit = fit._replace(B=B)
    if p.free_speech:
        a, b, c = (
            p.weight * (fit.U.T @ T) @ p.M.T for T in bound_terms(bands(fit, p.prior), p.prior, paper, kappa)
        )
        W = _moved(fit.W, _root(a + fit.U.sum(axis=0)[:, None], b + fit.U.T @ (p.Y / _model(fit)), c))
        fit = fit._replace(W=W, D=W @ p.M + p.beyond)
    return fit


def accelerated(step):  # type: ignore[no-untyped-def]
    """The fast monotone solver around `step`, which is `sweep` or `full_sweep`."""

    @register_jitable
    def solve(p: Problem, fit: Fit, iterations: int) -> Fit:
        """Extrapolate, take a long tight sweep, and keep the result only if J has not risen."""
        J, before, run, kappa = objective(p, fit), fit, 0, 0.1
        for _ in range(iterations):
            reach = run / (run + 3)
            U, V = _extrapolated(fit.U, before.U, reach), _extrapolated(fit.V, before.V, reach)
            B = _extrapolated(fit.B, before.B, reach) if p.free_noise else fit.B
            candidate = step(p, Fit(U, fit.W, fit.D, V, B), False, kappa)
            candidate_J = objective(p, candidate)
            if candidate_J <= J:
                before, fit, J, run = fit, candidate, candidate_J, run + 1
            elif run == 0 and kappa == 1:  # a true majorization step failed: only rounding is left
                break
            else:
                run, kappa = 0, min(1.0, 2 * kappa)
        return fit

    return solve


solve_fast = accelerated(full_sweep)
solve_activations = accelerated(sweep)


@register_jitable
def _model(fit: Fit) -> np.ndarray:
    return np.hstack((fit.U, fit.V)) @ np.vstack((fit.W, fit.B))


@register_jitable
def _root(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return (b + np.sqrt(b * b + 4 * a * c)) / (2 * a)


@register_jitable
def _moved(x: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    return np.maximum(x * ratio, FLOOR).astype(x.dtype)


@register_jitable
def _extrapolated(now: np.ndarray, before: np.ndarray, reach: float) -> np.ndarray:
    return _moved(now, np.minimum(np.maximum(now / before, 0.5), 2.0) ** reach)
