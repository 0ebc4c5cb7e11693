"""The least squares that the microphones and the room share, against NumPy's."""

import numpy as np
import pytest

from voxsift.dsp.regression import accumulate, entry, predict, record, regroup, solve, start_filters
from voxsift.kernels.jit import kernel
from voxsift.kernels.lanes import load, store
from voxsift.kernels.simd import zeros

LAGS, PERIOD = np.array([0, 1, 3]), 40


@kernel
def fitted(f, spectra, roots, out):
    """The last frame of channel 0, from the other taps of channels 0 and 2."""
    regroup(f, 0, 0b101)
    for frame in range(len(spectra)):
        record(f.recent, frame, spectra[frame])
    accumulate(f, 0, 1, 0, frame, 1, roots, 0.5)
    for i in range(6):
        store(f.weights, (0, 0, 0, i, 0), entry(f.covariances[0, 1, 0], i, 0))
    store(f.weights, (0, 0, 0, 0, 0), load(roots, (63, 0, 0)))
    solve(f.covariances[0, 1, 0], 1, 6, f.weights[0, 0, :1])
    predict(f.recent, f.taps[0, :6], f.weights[0], 0, frame, out)


def both(spectra, weights):
    filters = start_filters(3, 16, LAGS, [3, 3, 3], kinds=2, batch=PERIOD, memory=PERIOD)
    roots, out = zeros(*filters.recent.shape), zeros(2, 16)
    roots[:PERIOD, 0, 1] = np.sqrt(weights)
    fitted(filters, spectra, roots, out)
    padded = np.pad(spectra.astype(complex), ((3, 0), (0, 0), (0, 0)))
    taps = np.concatenate([padded[3 - lag : 3 - lag + PERIOD, [0, 2]] for lag in LAGS], axis=1)
    weighted = taps * np.sqrt(weights)[:, None]
    expected = [taps[-1, 1:, k] @ np.linalg.lstsq(weighted[:, 1:, k], weighted[:, 0, k])[0] for k in range(16)]
    return out[0] + 1j * out[1], np.array(expected)


@pytest.mark.parametrize("level", [1e-10, 1, 1e10])
def test_it_is_weighted_least_squares_in_every_bin(level):
    rng = np.random.default_rng(0)
    spectra = level * rng.standard_normal((PERIOD, 3, 32), np.float32).view(np.complex64)
    np.testing.assert_allclose(*both(spectra, rng.random((PERIOD, 16))), atol=1e-4 * level)


@pytest.mark.parametrize("scales", [(0, 0, 0), (1, 1, 1), (1, 0, -0.5), (1, 0, 0)])
def test_a_singular_system_has_a_finite_answer(scales):
    one = np.random.default_rng(1).standard_normal((PERIOD, 1, 32), np.float32).view(np.complex64)
    ours, expected = both(one * np.array(scales, np.float32)[:, None], np.ones((PERIOD, 16)))
    np.testing.assert_allclose(ours, expected, atol=0.01)
