"""Minimising J = I(Y | U H) - lambda K(speech) + mu sum(speech activations) by majorization-minimization.

Frames are rows, and the speech entries come first. Y, U and H share a precision, single or double; the rest is double.
"""

import math
from typing import NamedTuple

import numpy as np

from voxsift.kernels.jit import inner, kernel
from voxsift.kernels.linear import match, mix
from voxsift.kernels.simd import any_log, any_power
from voxsift.methods.papers.cepstral.prior import ROWS, TA, TB, TC, Prior, bound_terms, log_likelihood

FLOOR = 1e-12
PAPER, TIGHT, FAST = range(3)


class Problem(NamedTuple):
    Y: np.ndarray  # (T, F): the noisy spectra, positive
    M: np.ndarray  # (L, F): the bands of the bins that Y has
    beyond: np.ndarray  # (K, L): what the speech entries put in the bands from bins that Y lacks
    prior: Prior
    weight: float  # lambda
    sparsity: float  # mu
    free_noise: int  # how many of the first noise entries are updated
    free_speech: bool


class Fit(NamedTuple):
    U: np.ndarray  # (T, K + Kn): activations
    H: np.ndarray  # (K + Kn, F): entries
    D: np.ndarray  # (K, L): the speech entries' bands, H[:K] @ M' + beyond


class Work(NamedTuple):
    Q: np.ndarray  # (F,): one frame's model, or Y over it
    prior: np.ndarray
    terms: np.ndarray  # (5, K + Kn): one frame's a, b and c; scratch; the entries' sums
    sums: np.ndarray  # (3, K + Kn, F): the entries' a, b and c
    before: Fit
    trial: Fit


def start_work(p: Problem, fit: Fit) -> Work:
    prior = np.zeros((ROWS, max(len(p.M), len(p.prior.means))))
    before, trial = (Fit(*map(np.copy, fit)) for _ in range(2))
    return Work(fit.H[0].copy(), prior, np.zeros((5, len(fit.H))), np.zeros((3, *fit.H.shape)), before, trial)


def solve(p: Problem, fit: Fit, solver: int, iterations: int) -> tuple[Fit, float]:
    """An improved copy of `fit`, and its J."""
    fit = Fit(*map(np.copy, fit))
    return fit, _solve(p, fit, start_work(p, fit), solver, iterations)


@kernel
def _solve(p: Problem, fit: Fit, work: Work, solver: int, iterations: int) -> float:
    if solver == FAST:
        return accelerate(p, fit, work, iterations)
    for _ in range(iterations):
        sweep(p, fit, work, solver == PAPER, 1.0)
    return objective(p, fit, work)


@inner
def accelerate(p: Problem, fit: Fit, work: Work, iterations: int) -> float:
    """Extrapolate, take a long tight sweep, and keep the result only if J has not risen. Returns J."""
    J, run, kappa = objective(p, fit, work), 0, 0.1
    before, trial, moving = work.before, work.trial, p.free_noise > 0 or p.free_speech
    _copy(fit.H, trial.H)
    for _ in range(iterations):
        _extrapolate(fit.U, before.U, run / (run + 3), trial.U)
        if moving:
            _extrapolate(fit.H, before.H, run / (run + 3), trial.H)
        if p.free_speech:
            _bands(p, trial)
        sweep(p, trial, work, False, kappa)
        trial_J = objective(p, trial, work)
        if trial_J <= J:
            J, run = trial_J, run + 1
            _copy(fit.U, before.U)
            _copy(trial.U, fit.U)
            if moving:
                _copy(fit.H, before.H)
                _copy(trial.H, fit.H)
        elif run == 0 and kappa == 1:  # a true majorization step failed: only rounding is left
            break
        else:
            run, kappa = 0, min(1.0, 2 * kappa)
    if p.free_speech:
        _bands(p, fit)
    return J


@inner
def objective(p: Problem, fit: Fit, work: Work) -> float:
    """J (equations 2 and 5)."""
    J, X = 0.0, work.Q
    for t in range(len(p.Y)):
        mix(fit.U[t], fit.H, X)
        for f in range(len(X)):
            J += p.Y[t, f] * any_log(p.Y[t, f] / X[f]) + (X[f] - p.Y[t, f])
        for k in range(len(fit.D)):
            J += p.sparsity * fit.U[t, k]
        if p.weight:
            J -= p.weight * log_likelihood(fit.U[t], fit.D, p.prior, work.prior)
    return J


@inner
def sweep(p: Problem, fit: Fit, work: Work, paper: bool, kappa: float) -> None:
    """Update the activations, then whichever entries are free. With `paper`, or a `kappa` of 1, J cannot rise.

    Each value's bound is a r - b log r + c / r in the ratio r of new to old, and dJ / dvalue = a - b - c.
    """
    K, (a, b, c, scratch, sums) = (
        len(fit.D),
        (work.terms[0], work.terms[1], work.terms[2], work.terms[3], work.terms[4]),
    )
    for f in range(len(work.Q)):
        work.Q[f] = 1
    match(fit.H, work.Q, sums)
    for t in range(len(p.Y)):  # equations 27 and 28
        ratio(p, fit, t, work.Q)
        match(fit.H, work.Q, b)
        for k in range(len(a)):
            a[k], c[k] = sums[k] + (p.sparsity if k < K else 0.0), 0.0
        if p.weight:
            bound_terms(fit.U[t], fit.D, p.prior, paper, kappa, work.prior)
            for term in range(3):
                match(fit.D, work.prior[(TA, TB, TC)[term]], scratch)
                for k in range(K):
                    work.terms[term, k] += p.weight * scratch[k]
        _move(fit.U[t], a, b, c)
    if p.free_noise:  # equation 26
        _update_entries(p, fit, work, K, K + p.free_noise, paper, kappa)
    if p.free_speech:  # equation 25
        _update_entries(p, fit, work, 0, K, paper, kappa)
        _bands(p, fit)


@inner
def ratio(p: Problem, fit: Fit, t: int, Q: np.ndarray) -> None:
    """Y over the model, at frame `t`."""
    mix(fit.U[t], fit.H, Q)
    for f in range(len(Q)):
        Q[f] = p.Y[t, f] / Q[f]


@inner
def _update_entries(p: Problem, fit: Fit, work: Work, first: int, last: int, paper: bool, kappa: float) -> None:
    sums, spread, bins = work.sums, work.sums[0, -1], len(work.Q)
    for k in range(first, last):
        for f in range(bins):
            sums[0, k, f] = sums[1, k, f] = sums[2, k, f] = 0
    for t in range(len(p.Y)):
        ratio(p, fit, t, work.Q)
        for k in range(first, last):
            u, a, b = fit.U[t, k], sums[0, k], sums[1, k]
            for f in range(bins):
                a[f] += u
                b[f] += u * work.Q[f]
        if p.weight and first == 0:  # `spread` is a noise entry's row, which is free for now
            bound_terms(fit.U[t], fit.D, p.prior, paper, kappa, work.prior)
            for term in range(3):
                mix(work.prior[(TA, TB, TC)[term]], p.M, spread)
                for k in range(last):
                    for f in range(bins):
                        sums[term, k, f] += p.weight * fit.U[t, k] * spread[f]
    for k in range(first, last):
        _move(fit.H[k], sums[0, k], sums[1, k], sums[2, k])


@inner
def _move(x: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    for i in range(len(x)):
        x[i] = max(x[i] * (b[i] + math.sqrt(b[i] * b[i] + 4 * a[i] * c[i])) / (2 * a[i]), FLOOR)


@inner
def _bands(p: Problem, fit: Fit) -> None:
    for k in range(len(fit.D)):
        match(p.M, fit.H[k], fit.D[k])
        for l in range(len(p.M)):
            fit.D[k, l] += p.beyond[k, l]


@inner
def _extrapolate(now: np.ndarray, before: np.ndarray, reach: float, out: np.ndarray) -> None:
    for i in range(len(now)):
        for j in range(now.shape[1]):
            change = any_power(min(max(now[i, j] / before[i, j], np.float32(0.5)), np.float32(2)), reach)
            out[i, j] = max(now[i, j] * change, FLOOR) if reach > 0 else now[i, j]


@inner
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]
