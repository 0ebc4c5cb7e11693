"""The shared mathematics, against plain double-precision references."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from scipy import fft, linalg, signal

from helpers import example
from voxsift.dsp.codebook import ar_codebook, lloyd
from voxsift.dsp.lpc import ar_envelopes, from_lsf, lpc, to_lsf
from voxsift.dsp.mel import dct_matrix, mel_filters
from voxsift.dsp.nmf import fit_activations, pack, train_entries
from voxsift.dsp.pitch import pitch_track
from voxsift.dsp.tracker import track_noise
from voxsift.evaluation.synthetic import synthetic_speech
from voxsift.kernels import simd

DIVERGENCES = {
    "itakura-saito": lambda y, x: np.mean(y / x - np.log(y / x) - 1),
    "kullback-leibler": lambda y, x: np.mean(y * np.log(y / x) - y + x),
}


def test_lpc_solves_the_normal_equations():
    frame = np.random.default_rng(0).standard_normal(200).cumsum() * np.hanning(200)
    r = np.correlate(frame, frame, "full")[199:214]
    r[0] *= 1 + 1e-9
    np.testing.assert_allclose(lpc(frame[None], 14)[0, 1:], -linalg.solve_toeplitz(r[:-1], r[1:]), atol=1e-8)


@pytest.mark.parametrize("order", [2, 4, 14, 16, 40])
def test_line_spectral_frequencies_are_the_roots_and_invert(order):
    ar = lpc(np.random.default_rng(order).standard_normal((5, 300)).cumsum(axis=1), order)
    for row, lsf in zip(np.pad(ar, ((0, 0), (0, 1))), to_lsf(ar), strict=True):
        angles = np.angle(np.r_[np.roots(row + row[::-1]), np.roots(row - row[::-1])])
        np.testing.assert_allclose(lsf, np.sort(angles[(angles > 1e-6) & (angles < np.pi - 1e-6)]), atol=1e-7)
    np.testing.assert_allclose(from_lsf(to_lsf(ar)), ar, atol=1e-5)


def test_an_envelope_is_the_filters_power_response_on_any_grid():
    ar, hz = np.array([1, -1.2, 0.8]), np.array([0, 440, 3999.5])
    np.testing.assert_allclose(ar_envelopes(ar[None], hz, 8000)[0], np.abs(signal.freqz(1, ar, hz, fs=8000)[1]) ** 2)


def test_lloyd_recovers_planted_centres():
    random = np.random.default_rng(0)
    planted = 10 * random.standard_normal((6, 5))
    centres, nearest = lloyd(planted.repeat(50, axis=0) + 0.1 * random.standard_normal((300, 5)), 6)
    np.testing.assert_allclose(centres[nearest[::50]], planted, atol=0.1)


def test_a_codebook_finds_two_filters_and_leaves_out_quiet_frames():
    random, filters = np.random.default_rng(0), np.array([[1, -1.5, 0.8], [1, 0.9, 0.6], [1, 0, -0.9]])
    parts = [
        level * signal.lfilter([1], a, random.standard_normal(8000))
        for level, a in zip((1, 2, 0.01), filters, strict=True)
    ]
    codebook = ar_codebook([np.concatenate(parts)], frame=400, order=2, size=2)
    np.testing.assert_allclose(codebook[np.argsort(codebook[:, 1])], filters[:2], atol=0.05)


@pytest.mark.parametrize("frames", [1, 3, 37])
def test_activations_equal_equation_18(frames):
    random = np.random.default_rng(frames)
    D, phi = random.gamma(1, size=(72, 101)), random.gamma(1, size=(frames, 101)).astype(np.float32)
    sigma = np.ones((frames, 72))
    for _ in range(50):
        sigma *= ((sigma @ D) ** -2 * phi) @ D.T / ((sigma @ D) ** -1 @ D.T)
    np.testing.assert_allclose(fit_activations(phi, pack(D), 50), sigma, rtol=2e-3, atol=1e-9)


def test_each_update_lowers_the_divergence_and_momentum_needs_fewer():
    random = np.random.default_rng(0)
    D = ar_envelopes(ar_codebook([example(8000, 6)[1]], frame=200, order=14, size=24), np.arange(101) * 40, 8000)
    phi = ((random.gamma(0.3, size=(40, 24)) @ D) * random.exponential(size=(40, 101))).astype(np.float32)
    losses = [DIVERGENCES["itakura-saito"](phi, fit_activations(phi, pack(D), n) @ D) for n in range(1, 31)]
    assert (np.diff(losses) < 0).all()
    assert DIVERGENCES["itakura-saito"](phi, fit_activations(phi, pack(D), 15, 0.8) @ D) < losses[24]


@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_training_equals_plain_updates_and_momentum_recovers_planted_entries(divergence):
    random = np.random.default_rng(0)
    planted = np.eye(4).repeat(9, axis=1) + 0.02
    Y = (random.gamma(0.3, size=(203, 4)) @ planted + 1e-4).astype(np.float32)
    W, H = (x.astype(float) for x in train_entries(Y, 4, divergence, 0))
    power = 1 + (divergence == "itakura-saito")
    for _ in range(10):
        H *= (Y / (H @ W) ** power) @ W.T / ((H @ W) ** (1 - power) @ W.T)
        W *= H.T @ (Y / (H @ W) ** power) / (H.T @ (H @ W) ** (1 - power))
    entries, activations = train_entries(Y, 4, divergence, 10, momentum=0)
    np.testing.assert_allclose(activations @ entries, H @ W, rtol=1e-3)
    entries, _ = train_entries(Y, 4, divergence)
    assert np.corrcoef(planted, entries)[:4, 4:].max(axis=1).min() > 0.99


def test_the_tracker_equals_gerkmann_and_hendriks_and_follows_a_rise():
    step, random = numba.njit(lambda *a: track_noise(*a)), np.random.default_rng(0)
    powers = (
        random.exponential(size=(500, 64)).astype(np.float32)
        * np.r_[np.ones(100), np.full(400, 30)].astype("f4")[:, None]
    )
    noise, presence = np.ones(64, np.float32), np.zeros(64, np.float32)
    for age, power in enumerate(powers, 10):
        speech = 1 / (1 + (1 + 10**1.5) * np.exp(-power.astype(float) / noise * 10**1.5 / (1 + 10**1.5)))
        speech = np.where(0.9 * presence + 0.1 * speech > 0.99, np.minimum(speech, 0.99), speech)
        expected = 0.8 * noise + 0.2 * ((1 - speech) * power + speech * noise)
        step(power, noise, presence, age, 0.016)
        np.testing.assert_allclose(noise, expected, rtol=1e-3)
    assert 20 < noise.mean() < 35


def test_the_vector_functions_agree_with_numpy():
    both = numba.njit(lambda x: (simd.exp(x), simd.log(abs(x)), simd.tanh(x)))
    for x in np.random.default_rng(0).normal(0, 8, 300).astype(np.float32):
        np.testing.assert_allclose(both(x), (np.exp(x), np.log(abs(x)), np.tanh(x)), rtol=1e-5, atol=1e-6)


def test_the_vector_product_agrees_with_numpy():
    product, random = numba.njit(lambda *a: simd.add_product(*a)), np.random.default_rng(0)
    for _ in range(40):
        rows, depth, width = random.integers(1, 12), random.integers(1, 40), 16 * random.integers(1, 12)
        a, b, c = (
            random.standard_normal(shape, np.float32) for shape in ((rows, depth), (depth, width), (rows, width))
        )
        expected = c + a.astype(float) @ b
        product(a, depth, b, c, rows)
        np.testing.assert_allclose(c, expected, atol=1e-4)


def test_the_integer_product_agrees_with_numpy_and_never_overflows():
    product, random = numba.njit(lambda *a: simd.add_product(*a)), np.random.default_rng(0)
    for trial in range(40):
        rows, depth, width = random.integers(1, 20), 2 * random.integers(1, 150), 16 * random.integers(1, 12)
        b, c, bias = (random.standard_normal(shape, np.float32) for shape in ((depth, width), (rows, width), width))
        a = random.integers(-32767, 32768, (rows, depth), np.int16)
        a[0], fresh = 32767 * np.sign(b[:, 0]), trial % 2 == 0  # the largest sum that there can be
        expected = (bias if fresh else c) + a.astype(float) @ b / 32767
        product(a, depth, simd.packed(b / 32767, bias), c, rows, fresh)
        np.testing.assert_allclose(c, expected, atol=2e-5 * depth**1.5 + 1e-4)
    narrowed = numba.njit(lambda x: simd.narrowed(x))
    assert [narrowed(np.float32(x)) for x in (-1e9, -2.6, -0.4, 0.6, 32766.8, 4e4)] == [-32767, -3, 0, 1, 32767, 32767]


def test_mel_filters_and_the_cosine_transform():
    filters = mel_filters(np.linspace(0, 8000, 257), 26)
    np.testing.assert_allclose(filters.sum(axis=0), 1)
    centres = 2595 * np.log10(1 + filters.argmax(axis=0) * 31.25 / 700)
    np.testing.assert_allclose(centres, np.arange(1, 27) * 2840 / 27, atol=25)
    np.testing.assert_allclose(dct_matrix(26, 13), fft.dct(np.eye(26), norm="ortho")[:, :13], atol=1e-12)


@pytest.mark.parametrize("hz", [100, 220])
def test_pitch(hz):
    assert np.median(pitch_track(synthetic_speech(16000, 5, pitch_hz=hz), 16000, 70, 400)) == pytest.approx(
        hz, rel=0.12
    )


@pytest.mark.parametrize("features", ["", "+sse2"] if platform.machine() in ("x86_64", "AMD64") else [""])
def test_the_integer_product_is_right_on_lesser_processors(features):
    """With no features named, the product takes the form that it has on Arm."""
    check = "import test_models; test_models.test_the_integer_product_agrees_with_numpy_and_never_overflows()"
    lesser = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", check], cwd=Path(__file__).parent, env=lesser, check=True)
