"""Two ways to run the solver: over whole segments of a recording, and frame by frame."""

from typing import NamedTuple

import numpy as np

from voxsift.kernels.jit import kernel
from voxsift.kernels.linear import mix
from voxsift.methods.base import Filter, Parts
from voxsift.methods.papers.banded import Domain, wiener
from voxsift.methods.papers.cepstral.solver import (
    FLOOR,
    TIGHT,
    Fit,
    Problem,
    Work,
    accelerate,
    ratio,
    solve,
    start_work,
)

_Y_FLOOR = 1e-9
_SEGMENT_SECONDS = 10
_FORGETTING, _FORGETTING_SECONDS = 0.99, 0.016


class Setup(NamedTuple):
    """What all channels share."""

    problem: Problem  # without frames
    speech: np.ndarray  # (K, F)
    known_noise: np.ndarray  # (entries, F), from profiles
    trained_bins: float  # how many bins the level was a mean of, in training
    step_seconds: float
    domain: Domain
    solver: int
    start_iterations: int
    iterations: int


def start(setup: Setup, Y: np.ndarray) -> tuple[Problem, Fit]:
    """The problem of audible spectra `Y` over their level, and a seeded fit after the sweeps without the prior."""
    p = setup.problem._replace(Y=np.maximum(Y, np.float32(_Y_FLOOR), order="C"))
    plain = p._replace(weight=0.0, sparsity=0.0, free_speech=False)
    return p, solve(plain, _guess(setup, Y), TIGHT, setup.start_iterations)[0]


class SegmentFilter(Filter):
    """Fits ten seconds at a time. What is left at the end, up to half as much, joins the last segment."""

    def __init__(self, setup: Setup, detail: bool) -> None:
        self._setup, self._detail = setup, detail
        self._length = round(_SEGMENT_SECONDS / setup.step_seconds)
        self.look_ahead = int(1.5 * self._length)
        self._waiting = np.empty((0, setup.speech.shape[1]), np.float32)

    def process(self, spectra: np.ndarray) -> Parts | None:
        self._waiting = np.vstack([self._waiting, spectra])
        answers = []
        while len(self._waiting) > self.look_ahead:
            segment, self._waiting = np.split(self._waiting, [self._length])
            answers.append(self._explain(segment))
        return Parts.joined(answers) if answers else None

    def finish(self) -> Parts | None:
        return self._explain(self._waiting) if len(self._waiting) else None

    def _explain(self, spectra: np.ndarray) -> Parts:
        setup, audible = self._setup, spectra.any(axis=1)
        fit, level = _guess(setup, np.zeros_like(spectra)), np.float32(0)
        if audible.any():
            level = np.float32(spectra.sum(dtype=np.float64) / (audible.sum() * setup.trained_bins))
            found, _ = solve(*start(setup, spectra[audible] / level), setup.solver, setup.iterations)
            fit.U[audible] = found.U
            fit = found._replace(U=fit.U)
        return _parts(setup, fit, fit.U[:, len(fit.D) :] @ fit.H[len(fit.D) :], level, self._detail)


class CausalFilter(Filter):
    """Each frame is its own problem, given running estimates of the level and of the free noise entries."""

    def __init__(self, setup: Setup, detail: bool) -> None:
        self._setup, self._detail = setup, detail
        frame = np.zeros((1, setup.speech.shape[1]), np.float32)
        problem, self._fit = setup.problem._replace(Y=frame, free_noise=0), _guess(setup, frame)
        sums = np.zeros((setup.problem.free_noise, frame.size))
        forgetting = _FORGETTING ** (setup.step_seconds / _FORGETTING_SECONDS)
        self._state = problem, self._fit, start_work(problem, self._fit), sums, np.zeros(2), forgetting

    def process(self, spectra: np.ndarray) -> Parts:
        setup, count = self._setup, len(spectra)
        U, noise = np.zeros((count, len(self._fit.H)), np.float32), np.zeros(spectra.shape, np.float32)
        levels = np.zeros((count, 1), np.float32)
        _follow(spectra, *self._state, setup.trained_bins, setup.iterations, U, noise, levels)
        return _parts(setup, Fit(U, self._fit.H, self._fit.D), noise, levels, self._detail)


def _guess(setup: Setup, Y: np.ndarray) -> Fit:
    random, p = np.random.default_rng(0), setup.problem
    free = random.uniform(0.5, 1.5, (p.free_noise, Y.shape[1]))
    entries = setup.speech, np.vstack([free / free.sum(axis=1, keepdims=True), setup.known_noise])
    U = np.hstack(
        [random.uniform(0.5, 1.5, (len(Y), len(x))) * Y.sum(axis=1, keepdims=True) / (2 * len(x)) for x in entries]
    )
    return Fit(U.astype(np.float32), np.vstack(entries).astype(np.float32), setup.speech @ p.M.T + p.beyond)


def _parts(setup: Setup, fit: Fit, noise: np.ndarray, level: np.ndarray | np.float32, detail: bool) -> Parts:
    prior, speech = setup.problem.prior, fit.U[:, : len(fit.D)]
    parts = wiener(level * (speech @ fit.H[: len(fit.D)]), level * noise, setup.domain, detail)
    if not detail:
        return parts
    z = np.log(speech @ fit.D + prior.delta)
    return parts._replace(activations=level * fit.U, mfcc=(z @ prior.C.T if len(prior.C) else z).astype(np.float32))


@kernel
def _follow(
    spectra: np.ndarray,
    p: Problem,
    fit: Fit,
    work: Work,
    sums: np.ndarray,
    running: np.ndarray,
    forgetting: float,
    trained_bins: float,
    iterations: int,
    U: np.ndarray,
    noise: np.ndarray,
    levels: np.ndarray,
) -> None:
    """`fit`, `sums` and `running` carry over between calls. The last three arrays get one row per frame."""
    u, K, bins = fit.U[0], len(fit.D), spectra.shape[1]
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
            p.Y[0, f] = max(spectra[t, f] / level, _Y_FLOOR)
        for k in range(len(u)):
            u[k] = 0.95 * u[k] + (1.0 if first else 0.05) * total / level / (2 * (K if k < K else len(u) - K))
        accelerate(p, fit, work, iterations)
        for k in range(len(u)):
            U[t, k] = u[k]
        mix(u[K:], fit.H[K:], noise[t])
        ratio(p, fit, 0, work.Q)
        for k in range(len(sums)):
            mass, entry = 0.0, fit.H[K + k]
            for f in range(bins):
                sums[k, f] = forgetting * sums[k, f] + level * entry[f] * (u[K + k] * work.Q[f] + 1e-6 * first)
                mass += sums[k, f]
            for f in range(bins):
                entry[f] = max(sums[k, f] / mass, FLOOR)
