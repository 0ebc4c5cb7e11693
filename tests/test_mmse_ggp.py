import numpy as np
import pytest

import voxsift
from helpers import noisy
from voxsift.frames.analysis import spectrogram
from voxsift.methods.papers.mmse_ggp import amplitude_gain


@pytest.mark.parametrize(
    ("xi", "z", "gains"),
    [
        (1, 2, (0.392255, 0.489900, 0.640960)),
        (0.1, 1, (0.183393, 0.220288, 0.279217)),
        (10, 10, (0.895255, 0.918769, 0.934470)),
    ],
)
def test_known_gains(xi, z, gains):
    found = [amplitude_gain(np.array([xi]), z, gamma, nu)[0] for gamma, nu in ((1, 0.6), (2, 0.3), (2, 1))]
    np.testing.assert_allclose(found, gains, atol=1e-6)


def test_the_table_and_the_decision_directed_rule_equal_the_integral():
    parts = voxsift.decompose(noisy(), 16000, method="mmse-ggp")
    magnitudes = np.abs(spectrogram(noisy(), voxsift.MmseGgp().framing(16000, None)))
    for t, k in np.random.default_rng(0).integers(10, 150, (40, 2)):
        z = (magnitudes[t, k] / parts.noise[t, k]) ** 2
        xi = 0.98 * (parts.speech[t - 1, k] / parts.noise[t, k]) ** 2 + 0.02 * max(z - 1, 0)
        expected = amplitude_gain(np.clip([xi], 1e-4, 1e4), np.clip(z, 1e-4, 1e4), 1, 0.6)[0]
        assert parts.gains[t, k] == pytest.approx(expected, rel=0.02)
