"""Two ways to run the solver: over whole segments of a recording, and frame by frame."""

from typing import Literal, NamedTuple

import numpy as np

from voxsift.jit import kernel
from voxsift.methods.banded import Domain, wiener
from voxsift.methods.base import Filter, Parts
from voxsift.methods.cepstral.solver import (
    FLOOR,
    Fit,
    Problem,
    bands,
    full_sweep,
    solve_activations,
    solve_fast,
)

Solver = Literal["fast", "paper", "tight"]

_Y_FLOOR = 1e-9
_SEGMENT_SECONDS = 10
_FORGETTING, _FORGETTING_SECONDS = 0.99, 0.016


class Setup(NamedTuple):
    """What all channels share."""

    problem: Problem  # without frames
    W: np.ndarray
    known_noise: np.ndarray  # (entries, F), from profiles
    trained_bins: float  # how many bins the level was a mean of, in training
    step_seconds: float
    domain: Domain
    solver: Solver
    start_iterations: int
    iterations: int


def start(setup: Setup, Y: np.ndarray) -> tuple[Problem, Fit]:
    """The problem of audible spectra `Y` over their level, and a seeded fit after the sweeps without the prior."""
    p, fit = setup.problem._replace(Y=np.maximum(Y, _Y_FLOOR)), _guess(setup, Y)
    plain = p._replace(weight=0.0, sparsity=0.0, free_speech=False)
    for _ in range(setup.start_iterations):
        fit = full_sweep(plain, fit, False, 1.0)
    return p, fit


def solve(p: Problem, fit: Fit, solver: Solver, iterations: int) -> Fit:
    if solver == "fast":
        return solve_fast(p, fit, iterations)
    for _ in range(iterations):
        fit = full_sweep(p, fit, solver == "paper", 1.0)
    return fit


class SegmentFilter(Filter):
    """Fits ten seconds at a time. What is left at the end, up to half as much, joins the last segment."""

    def __init__(self, setup: Setup, detail: bool) -> None:
        self._setup, self._detail = setup, detail
        self._length = round(_SEGMENT_SECONDS / setup.step_seconds)
        self._waiting = np.empty((0, setup.W.shape[1]), np.float32)

    def process(self, spectra: np.ndarray) -> Parts | None:
        self._waiting = np.vstack([self._waiting, spectra])
        answers = []
        while len(self._waiting) > 1.5 * self._length:
            segment, self._waiting = np.split(self._waiting, [self._length])
            answers.append(self._explain(segment))
        return (
            Parts(*(None if x[0] is None else np.vstack(x) for x in zip(*answers, strict=True)))
            if answers
            else None
        )  # type: ignore[arg-type]

    def finish(self) -> Parts | None:
        return self._explain(self._waiting) if len(self._waiting) else None

    def _explain(self, spectra: np.ndarray) -> Parts:
        setup, audible = self._setup, spectra.any(axis=1)
        fit, level = _guess(setup, np.zeros_like(spectra)), np.float32(0)
        if audible.any():
            level = np.float32(spectra.sum(dtype=np.float64) / (audible.sum() * setup.trained_bins))
            found = solve(*start(setup, spectra[audible] / level), setup.solver, setup.iterations)
            fit.U[audible], fit.V[audible] = found.U, found.V
            fit = found._replace(U=fit.U, V=fit.V)
        return _parts(setup, fit, fit.V @ fit.B, level, self._detail)


class CausalFilter(Filter):
    """Each frame is its own problem, given running estimates of the level and of the free noise entries."""

    def __init__(self, setup: Setup, detail: bool) -> None:
        self._setup, self._detail = setup, detail
        self._fit = _guess(setup, np.zeros((1, setup.W.shape[1])))
        self._problem = setup.problem._replace(Y=np.empty((1, setup.W.shape[1])), free_noise=0)
        self._sums, self._level = np.zeros_like(self._fit.B[: setup.problem.free_noise]), np.zeros(2)

    def process(self, spectra: np.ndarray) -> Parts:
        setup, fit, count = self._setup, self._fit, len(spectra)
        U, V = np.zeros((count, fit.U.size)), np.zeros((count, fit.V.size))
        noise, levels = np.zeros(spectra.shape), np.zeros((count, 1))
        settings = (
            _FORGETTING ** (setup.step_seconds / _FORGETTING_SECONDS),
            setup.trained_bins,
            setup.iterations,
        )
        _follow(spectra, self._problem, fit, self._sums, self._level, *settings, U, V, noise, levels)
        return _parts(setup, fit._replace(U=U, V=V), noise, levels, self._detail)


def _guess(setup: Setup, Y: np.ndarray) -> Fit:
    random, p = np.random.default_rng(0), setup.problem
    free = random.uniform(0.5, 1.5, (p.free_noise, Y.shape[1]))
    B = np.vstack([free / free.sum(axis=1, keepdims=True), setup.known_noise])
    U, V = (
        random.uniform(0.5, 1.5, (len(Y), len(x))) * Y.sum(axis=1, keepdims=True) / (2 * len(x))
        for x in (setup.W, B)
    )
    return Fit(
        U.astype(Y.dtype),
        setup.W.astype(Y.dtype),
        setup.W @ p.M + p.beyond,
        V.astype(Y.dtype),
        B.astype(Y.dtype),
    )


def _parts(setup: Setup, fit: Fit, noise: np.ndarray, level: np.ndarray | np.float32, detail: bool) -> Parts:
    speech, noise = (np.asarray(level * x, np.float32) for x in (fit.U @ fit.W, noise))
    if not detail:
        return wiener(speech, noise, setup.domain, False)
    prior = setup.problem.prior
    mfcc, activations = np.log(bands(fit, prior)) @ prior.C, level * np.hstack([fit.U, fit.V])
    return wiener(
        speech, noise, setup.domain, True, activations=activations.astype("f4"), mfcc=mfcc.astype("f4")
    )


@kernel
def _follow(
    spectra: np.ndarray,
    p: Problem,
    fit: Fit,
    sums: np.ndarray,
    running: np.ndarray,
    forgetting: float,
    trained_bins: float,
    iterations: int,
    U: np.ndarray,
    V: np.ndarray,
    noise: np.ndarray,
    levels: np.ndarray,
) -> None:
    """`p.Y`, `fit`, `sums` and `running` carry over between calls. The last four arrays get one row per frame."""
    y, bins = p.Y[0], spectra.shape[1]
    for t in range(len(spectra)):
        total = 0.0
        for f in range(bins):
            total += spectra[t, f]
        if total == 0:
            continue
        first = running[1] == 0
        running[0], running[1] = forgetting * running[0] + total / trained_bins, forgetting * running[1] + 1
        level = levels[t, 0] = running[0] / running[1]
        for f in range(bins):
            y[f] = max(spectra[t, f] / level, _Y_FLOOR)
        for x in (fit.U[0], fit.V[0]):
            for k in range(len(x)):
                x[k] = 0.95 * x[k] + (1 if first else 0.05) * total / level / (2 * len(x))
        found = solve_activations(p, fit, iterations)
        for k in range(U.shape[1]):
            U[t, k] = fit.U[0, k] = found.U[0, k]
        for k in range(V.shape[1]):
            V[t, k] = fit.V[0, k] = found.V[0, k]
        speech, current = fit.U @ fit.W, fit.V @ fit.B
        for f in range(bins):
            noise[t, f] = current[0, f]
        for k in range(len(sums)):
            mass = 0.0
            for f in range(bins):
                share = fit.V[0, k] * y[f] / (speech[0, f] + current[0, f]) + 1e-6 * first
                sums[k, f] = forgetting * sums[k, f] + level * fit.B[k, f] * share
                mass += sums[k, f]
            for f in range(bins):
                fit.B[k, f] = max(sums[k, f] / mass, FLOOR)
