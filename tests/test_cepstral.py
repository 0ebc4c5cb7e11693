"""The second paper's solver, in double precision."""

import itertools

import numba
import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import voxsift
from helpers import error_db, example
from voxsift.dsp.mel import dct_matrix
from voxsift.evaluation.scores import si_sdr
from voxsift.frames.analysis import spectrogram
from voxsift.methods.papers.cepstral import solver
from voxsift.methods.papers.cepstral.prior import make_prior
from voxsift.methods.papers.cepstral.solver import FAST, PAPER, TIGHT, Fit, Problem, solve, start_work
from voxsift.store.profile import bundled

K = 3
MIXTURE = "weights", "means", "variances"


class Tiny:
    """A random problem, and its plain formulas. The letters are the paper's, with frames as rows."""

    def __init__(self, seed=0, scale=1.0, weight=2.0, delta=0.0, identity=False, uniform_beta=False, **changes):
        random = np.random.default_rng(seed)
        Y, U, H, M = (random.uniform(0.2, 2, shape) for shape in ((4, 6), (4, K + 2), (K + 2, 6), (4, 6)))
        self.C = np.eye(4) if identity else dct_matrix(4, 3).T
        self.w, self.mean, self.var = softmax(random.random(2)), *random.uniform(0.3, 2, (2, 2, len(self.C)))
        prior = make_prior(self.C.T, self.w, self.mean, self.var, delta)
        prior = prior._replace(E=self.C**2 * 2) if uniform_beta else prior
        self.p = Problem(scale * Y, M, np.zeros((K, 4)), prior, weight, 0.0, 2, False)._replace(**changes)
        self.fit = Fit(scale * U, H, H[:K] @ M.T)

    def log_densities(self, U, H):
        G = U[:, :K] @ H[:K] @ self.p.M.T + self.p.prior.delta
        x = np.log(G) @ self.C.T
        return (
            G,
            x,
            np.log(self.w)
            - 0.5 * np.sum(np.log(2 * np.pi * self.var) + (x[:, None] - self.mean) ** 2 / self.var, axis=2),
        )

    def J(self, U, H):
        Y, X = self.p.Y, U @ H
        prior = logsumexp(self.log_densities(U, H)[2], axis=1).sum()
        return np.sum(Y * np.log(Y / X) - Y + X) - self.p.weight * prior + self.p.sparsity * U[:, :K].sum()

    def gradient(self, U, H):
        steps = 1e-6 * np.eye(U.size).reshape(-1, *U.shape)
        return np.reshape([(self.J(U + step, H) - self.J(U - step, H)) / 2e-6 for step in steps], U.shape)

    def literal(self, U, H):
        """The new speech activations and entries by equations 7 to 27, with every auxiliary array written out."""
        Y, f, c, lam, Us, Hs = self.p.Y, self.p.M, self.C, self.p.weight, U[:, :K], H[:K]
        G, x, ll = self.log_densities(U, H)
        zeta = np.einsum("kw,tk,tw->kwt", Hs, Us, 1 / (U @ H))
        alpha, beta = softmax(ll, axis=1), np.abs(c) / np.abs(c).sum(axis=1, keepdims=True)
        phi = c[None, None] * np.log(G)[:, None, None] + beta * (self.mean[None] - x[:, None])[..., None]  # t m n l
        A = np.einsum("tm,nl,mn->tl", alpha, c**2 / (2 * beta), 1 / self.var)
        B = -np.einsum("tm,nl,tmnl,mn->tl", alpha, c / beta, phi, 1 / self.var)
        rho = np.einsum("lw,kw,tk,tl->lkwt", f, Hs, Us, 1 / G)
        slope = A * (2 * np.log(G) / G + 1 / G**2) + np.maximum(B, 0) / G
        linear = 1 + lam * np.einsum("tl,lw->wt", slope, f)
        logs = -zeta * Y.T - lam * np.einsum("tl,lkwt->kwt", np.maximum(-B, 0), rho)
        reciprocals = -lam * np.einsum("tl,lkwt,lw->kwt", A, rho**2, 1 / f)

        def root(a, b, c):
            return (-b + np.sqrt(b**2 - 4 * a * c)) / (2 * a)

        new_U = root(linear.T @ Hs.T, logs.sum(axis=1).T, np.einsum("kwt,kw->tk", reciprocals, 1 / Hs))
        return new_U, root(Us.T @ linear.T, logs.sum(axis=2), np.einsum("kwt,tk->kw", reciprocals, 1 / Us))


def test_the_papers_sweep_equals_its_equations_written_out():
    tiny = Tiny(free_noise=0, free_speech=True)
    after, _ = solve(tiny.p, tiny.fit, PAPER, 1)
    np.testing.assert_allclose(after.U[:, :K], tiny.literal(*tiny.fit[:2])[0], rtol=1e-12)
    np.testing.assert_allclose(after.H[:K], tiny.literal(after.U, tiny.fit.H)[1], rtol=1e-12)


@pytest.mark.parametrize("form", [PAPER, TIGHT, FAST])
def test_the_objective_never_rises(form):
    for scale, weight, delta, free, kind in itertools.product(
        (1e-3, 1, 1e3), (0.01, 1, 100), (0, 0.1), (False, True), range(3)
    ):
        tiny = Tiny(1, scale, float(weight), float(delta), identity=kind == 1, uniform_beta=kind == 2, free_speech=free)
        fit, values = tiny.fit, [tiny.J(*tiny.fit[:2])]
        for n in range(1, 30 if form == FAST else 101):
            fit, J = solve(tiny.p, tiny.fit, FAST, n) if form == FAST else solve(tiny.p, fit, form, 1)
            values.append(J)
        assert values[-1] == pytest.approx(tiny.J(fit.U, fit.H), rel=1e-9, abs=1e-9)
        assert np.diff(values).max() <= 1e-11 * np.abs(values).max()
        assert values[-1] < values[0]


def test_without_the_prior_it_is_plain_nmf():
    tiny = Tiny(weight=0.0)
    (U, H, _), Y = tiny.fit, tiny.p.Y
    np.testing.assert_allclose(
        solve(tiny.p, tiny.fit, PAPER, 1)[0].U, U * (Y / (U @ H) @ H.T) / H.sum(axis=1), rtol=1e-14
    )


@pytest.mark.parametrize("identity", [False, True])
def test_the_bounds_touch_the_objective_with_its_gradient(identity):
    tiny = Tiny(delta=0.1, identity=identity, sparsity=0.3, free_noise=0)
    for paper in (True, False):
        fit, work = Fit(*map(np.copy, tiny.fit)), start_work(tiny.p, tiny.fit)
        _sweep(tiny.p, fit, work, paper, 1.0)
        a, b, c = work.terms[:3]  # the last frame's
        np.testing.assert_allclose(a - b - c, tiny.gradient(*tiny.fit[:2])[-1], rtol=1e-6)


_sweep = numba.njit(lambda p, fit, work, paper, kappa: solver.sweep(p, fit, work, paper, kappa))


def test_the_fast_solver_ends_at_a_stationary_point():
    tiny = Tiny(free_noise=0)
    fit, _ = solve(tiny.p, tiny.fit, FAST, 3000)
    gradient = tiny.gradient(fit.U, fit.H)
    assert np.abs(fit.U * gradient).max() < 1e-5
    assert gradient.min() > -1e-5
    np.testing.assert_allclose(solve(tiny.p, fit, PAPER, 1)[0].U, fit.U, atol=1e-7)


@pytest.mark.parametrize("paper", [True, False])
@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_the_bound_that_a_sweep_minimises_lies_above_the_objective(paper, scale):
    tiny, random = Tiny(scale=scale, weight=50.0, delta=0.1, free_noise=0), np.random.default_rng(0)
    fit, work = Fit(*map(np.copy, tiny.fit)), start_work(tiny.p, tiny.fit)
    _sweep(tiny.p, fit, work, paper, 1.0)
    (a, b, c), (U, H, _) = work.terms[:3], tiny.fit  # the last frame's
    for spread in np.geomspace(0.01, 5, 200):
        r, moved = np.exp(spread * (random.normal(size=len(a)) / 3 + random.normal())), U.copy()
        moved[-1] *= r
        assert tiny.J(moved, H) - tiny.J(U, H) <= U[-1] @ (a * (r - 1) - b * np.log(r) + c * (1 / r - 1)) + 1e-9


def plain_frame(p, mixture, H, u, y, iterations):
    """One frame's activations by the fast solver, from the bound's formulas."""
    (w, mean, var), C, speech = mixture, p.prior.C, len(p.beyond)
    D = H[:speech] @ p.M.T + p.beyond

    def densities(u):
        G = u[:speech] @ D + p.prior.delta
        x = C @ np.log(G)
        return G, x, np.log(w) - 0.5 * np.sum(np.log(2 * np.pi * var) + (x - mean) ** 2 / var, axis=1)

    def J(u):
        fit = np.sum(y * np.log(y / (u @ H)) - y + u @ H)
        return fit - p.weight * logsumexp(densities(u)[2]) + p.sparsity * u[:speech].sum()

    def sweep(u, kappa):
        G, x, ll = densities(u)
        slope = softmax(ll) @ ((x - mean) / var) @ C
        curve = kappa * softmax(ll) @ (1 / var) @ (np.abs(C) * np.abs(C).sum(axis=1, keepdims=True) / 2)
        a, b, c = H.sum(axis=1), H @ (y / (u @ H)), np.zeros(len(u))
        a[:speech] += p.sparsity + p.weight * D @ ((curve + slope.clip(0)) / G)
        b[:speech] += p.weight * D @ ((-slope).clip(0) / G)
        c[:speech] += p.weight * D @ (curve / G)
        return u * (b + np.sqrt(b**2 + 4 * a * c)) / (2 * a)

    before, run, kappa = u, 0, 0.1
    for _ in range(iterations):
        trial = sweep(u * (u / before).clip(0.5, 2) ** (run / (run + 3)), kappa)
        if J(trial) <= J(u):
            before, u, run = u, trial, run + 1
        else:
            run, kappa = 0, min(1, 2 * kappa)
    return u


def plain_causal(setup, mixture, spectra):
    """Each frame's activations and noise spectrum. The level and the free entries are leaky means."""
    p, speech = setup.problem, len(setup.speech)
    free = np.random.default_rng(0).uniform(0.5, 1.5, (p.free_noise, spectra.shape[1]))
    H = np.vstack([setup.speech, free / free.sum(axis=1, keepdims=True), setup.known_noise])
    own, keep = slice(speech, speech + len(free)), 0.99 ** (setup.step_seconds / 0.016)
    shares = np.r_[np.full(speech, 0.5 / speech), np.full(len(H) - speech, 0.5 / (len(H) - speech))]
    u, total, count, sums = None, 0, 0, 0
    for spectrum in spectra:
        if not spectrum.any():
            yield np.zeros(len(H)), 0 * spectrum
            continue
        total, count = keep * total + spectrum.sum() / setup.trained_bins, keep * count + 1
        level = total / count
        y = spectrum / level
        u = plain_frame(p, mixture, H, shares * y.sum() if u is None else 0.95 * u + 0.05 * shares * y.sum(), y, 10)
        yield level * u, level * u[speech:] @ H[speech:]
        sums = keep * sums + level * H[own] * (u[own, None] * y / (u @ H) + 1e-6 * (count == 1))
        H[own] = sums / sums.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("settings", [{}, {"noise_rank": 2, "sparsity": 0.2}, {"prior_weight": 0}])
def test_the_causal_form_equals_a_plain_reference(settings):
    method, (speech, x) = voxsift.Cepstral(**settings), example()
    framing, arrays = method.framing(16000, None), bundled("cepstral-voice-magnitude-mfcc").arrays
    noise = (voxsift.learn_noise(x - speech, 16000, method=method),) if "sparsity" in settings else ()
    x = np.r_[x[:8000], np.zeros(2000, np.float32), x[8000:16000]]
    spectra = np.abs(spectrogram(x, framing)).astype(float)
    plain = plain_causal(method.setup(framing, None, noise), [arrays[k] for k in MIXTURE], spectra)
    activations, noises = map(np.array, zip(*plain, strict=True))
    parts = voxsift.decompose(x, 16000, method=method, noise=noise, latency_ms=32)
    assert error_db(parts.activations[: len(spectra)], activations) < -50
    assert error_db(parts.noise[: len(spectra)], noises) < -50


def test_scaling_the_problem_scales_the_answer():
    tiny, large = Tiny(), Tiny(scale=100, weight=200.0)
    scaled = large.p._replace(M=large.p.M / 100), large.fit._replace(D=large.fit.D / 100)
    (fit, J), (large_fit, large_J) = solve(tiny.p, tiny.fit, PAPER, 1), solve(*scaled, PAPER, 1)
    assert large_J == pytest.approx(100 * J, rel=1e-12)
    np.testing.assert_allclose(large_fit.U, 100 * fit.U, rtol=1e-12)


def test_the_known_answer():
    M, H = (np.array([[0.75, 0.25, 0], [0, 0.5, 0.5]]), np.array([[0.5, 0.3, 0.2], [0.1, 0.3, 0.6], [0.2, 0.5, 0.3]]))
    mixture = np.array([0.4, 0.6]), np.array([[0, 0.5], [1, -0.5]]), np.array([[1, 0.25], [0.5, 2]])
    prior = make_prior(np.array([[1, 1], [1, -1]]) / np.sqrt(2), *mixture, 0.0)
    p = Problem(np.array([[1.0, 3, 2], [2, 1, 4]]), M, np.zeros((2, 2)), prior, 2.0, 0.0, 1, False)
    start = Fit(np.array([[1.0, 3, 1], [2, 1, 2]]), H, H[:2] @ M.T)
    (paper, paper_J), (tight, tight_J) = solve(p, start, PAPER, 1), solve(p, start, TIGHT, 1)
    for found, known in [
        ([solve(p, start, PAPER, 0)[1], paper_J, tight_J], [11.34181406, 9.86699389, 9.85522817]),
        (paper.U.T[:2], [[1.33122348, 2.32497118], [3.44546082, 1.10538860]]),
        (tight.U.T, [[1.33840911, 2.33143904], [3.46711283, 1.10891194], [1.34322251, 2.55964912]]),
        (tight.H[2], [0.20025993, 0.38612468, 0.48938065]),
        ([solve(p, start, FAST, n)[1] for n in (1, 2, 5, 20)], [9.53745191, 9.16513878, 8.34859128, 8.14572351]),
    ]:
        np.testing.assert_allclose(found, known, rtol=0, atol=1e-7)


def test_single_precision_agrees_with_double():
    tiny = Tiny()
    single = (
        tiny.p._replace(Y=tiny.p.Y.astype("f4")),
        tiny.fit._replace(U=tiny.fit.U.astype("f4"), H=tiny.fit.H.astype("f4")),
    )
    assert error_db(solve(*single, FAST, 20)[0].U, solve(tiny.p, tiny.fit, FAST, 20)[0].U) < -70


@pytest.mark.parametrize(
    ("settings", "features"),
    [
        ({"domain": "power"}, 13),
        ({"features": "log-mel"}, 26),
        ({"features": "log-power"}, 257),
        ({"update_speech": True}, 13),
        ({"solver": "paper"}, 13),
    ],
)
def test_each_variant_runs_on_a_bundled_model(settings, features):
    speech = example()[0]
    x = speech + np.random.default_rng(0).normal(0, speech.std(), len(speech))
    parts = voxsift.decompose(x, 16000, method=voxsift.Cepstral(**settings))
    assert parts.mfcc.shape == (len(parts.times), features)
    assert si_sdr(speech, parts.enhanced) > 1
    assert error_db(parts.enhanced, voxsift.enhance(x, 16000, method="cepstral")) > -60


def test_the_enhanced_mfccs_are_nearer_the_clean_ones_with_the_prior():
    speech = example()[0]
    x = speech + np.random.default_rng(0).normal(0, speech.std() / 2, len(speech))
    clean = voxsift.decompose(speech, 16000, method="semi-supervised").mfcc
    ours, theirs = (
        np.mean((voxsift.decompose(x, 16000, method=m).mfcc - clean) ** 2) for m in ("cepstral", "semi-supervised")
    )
    assert ours < theirs


def test_a_long_recording_is_fitted_in_segments_without_a_seam():
    speech = example()[0]
    x = speech + np.random.default_rng(0).normal(0, speech.std(), len(speech))
    speech, x = np.tile(speech, 14), np.tile(x, 14)
    cleaned = voxsift.enhance(x, 16000, method="cepstral")
    scores = [si_sdr(*pair) for pair in zip(speech.reshape(14, -1), cleaned.reshape(14, -1), strict=True)]
    assert np.ptp(scores) < 1
    assert min(scores) > si_sdr(speech, x) + 2
