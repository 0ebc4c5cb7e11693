"""The default method's own kernels and behaviour. `test_recordings.py` holds its scores on real speech."""

import numba
import numpy as np
import pytest
import safetensors.numpy

import voxsift
from helpers import error_db, example, noisy
from voxsift import Guided
from voxsift.evaluation.scores import si_sdr
from voxsift.frames.analysis import spectrogram
from voxsift.methods.guided.cells import CELL_OF_BIN, POOLING, frames_for
from voxsift.methods.guided.dictionaries import lay_out, learn_noise_arrays, learn_voice_arrays
from voxsift.methods.guided.factorisation import NOISE, SPEECH, factorise, start_factors
from voxsift.store.profile import BUNDLED


def test_the_factorisation_equals_its_plain_form():
    speech, x = example(16000, 6)
    d = lay_out(16000, learn_voice_arrays([speech]), None, [learn_noise_arrays([x - speech])])
    factors, run = start_factors(d), numba.njit(lambda *arguments: factorise(*arguments))
    E, C, N = (
        d.envelopes.astype(float),
        np.pad(d.combs.astype(float), ((0, 0), (0, 64))),
        d.noise.astype(float),
    )
    a, h, v, flat = np.zeros(32), np.zeros(64), np.zeros(len(N)), np.arange(128) >= 64
    for y in np.sqrt(np.abs(spectrogram(x, frames_for(16000, None))[30:60]) ** 2 @ POOLING):
        tracked = np.full(128, 0.05, np.float32)
        a, h, v = (
            total * (0.5 * old / (old.sum() + 1e-20) + 0.5 / len(old))
            for old, total in ((a, 0.4 * y.sum()), (h, 1), (v, 0.4 * y.sum()))
        )
        for _ in range(4):
            envelope, excitation = a @ E, h @ C + flat
            ratio = y / (envelope * excitation + tracked + v @ N)
            a, v = a * (E @ (ratio * excitation)) / (E @ excitation), v * (N @ ratio)
            h = h * (C @ (ratio * envelope) / (C @ envelope)) ** 3
            h /= h.sum()
        run(y, tracked, d, factors)
        np.testing.assert_allclose(factors.spectra[SPEECH], (a @ E) * (h @ C + flat), rtol=1e-3)
        np.testing.assert_allclose(factors.spectra[NOISE], tracked + v @ N, rtol=1e-3)


@pytest.mark.parametrize("latency_ms", [None, 20, 5])
def test_without_the_network_the_gain_is_the_wiener_filter(latency_ms):
    parts = voxsift.decompose(
        noisy(), 16000, method=Guided(guide=False), latency_ms=latency_ms, max_reduction_db=np.inf
    )
    speech, noise = parts.speech[:-8], parts.noise[:-8]
    np.testing.assert_allclose(parts.gains[:-8], speech / (speech + noise), atol=2e-3)
    assert parts.gains.shape[1] == len(CELL_OF_BIN)


@pytest.mark.parametrize("latency_ms", [None, 20, 5])
def test_synthetic_speech_gets_cleaner_and_an_offset_changes_nothing(latency_ms):
    speech, x = example(16000, 6)
    y = voxsift.enhance(x, 16000, latency_ms=latency_ms, max_reduction_db=np.inf)
    assert si_sdr(speech, y) > si_sdr(speech, x) + 3
    assert (
        error_db(voxsift.enhance(x + 0.3, 16000, latency_ms=latency_ms, max_reduction_db=np.inf)[:-999], y[:-999]) < -40
    )


def test_weights_that_are_not_weights_are_refused(tmp_path):
    (tmp_path / "w").write_text("hello")
    for name in ("w", "missing"):
        with pytest.raises(voxsift.VoxsiftError, match="not weights for guided"):
            voxsift.enhance(noisy(), 16000, method=Guided(weights=str(tmp_path / name)))


def test_own_weights_are_checked_and_read_afresh(tmp_path):
    arrays, path = safetensors.numpy.load_file(BUNDLED / "guided.safetensors"), tmp_path / "weights"
    results = []
    for head in (arrays["head"], 0 * arrays["head"]):
        safetensors.numpy.save_file(arrays | {"head": head}, path)
        results.append(voxsift.enhance(noisy(), 16000, method=voxsift.Guided(weights=path)))
    assert error_db(*results) > -30
    safetensors.numpy.save_file(arrays | {"decode": np.tile(arrays["decode"], 8)}, path)
    with pytest.raises(voxsift.VoxsiftError, match="decode must be"):
        voxsift.enhance(noisy(), 16000, method=voxsift.Guided(weights=path))


@pytest.mark.parametrize(("rate", "latency_ms", "mains"), [(16000, None, 50), (44100, 20, 60.03), (8000, 5, 49.97)])
def test_hum_is_subtracted_from_under_speech_until_it_stops(rate, latency_ms, mains):
    speech = example(rate, 9)[0]
    t = np.arange(len(speech)) / rate
    heard = speech + speech.std() * (t < 6) * sum(np.sin(2 * np.pi * mains * k * t + k) / k for k in range(1, 6))
    heard += np.random.default_rng(0).normal(0, speech.std() / 300, len(t))
    masked, cancelled = (
        voxsift.enhance(heard, rate, method=voxsift.Guided(cancel_hum=cancel), latency_ms=latency_ms)
        for cancel in (False, True)
    )
    during, after = slice(2 * rate, 6 * rate), slice(7 * rate, None)
    assert error_db(cancelled[during], speech[during]) < error_db(masked[during], speech[during]) - 5
    assert error_db(cancelled[after], speech[after]) < -20
