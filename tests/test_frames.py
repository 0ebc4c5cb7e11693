import numpy as np
import pytest

from voxsift.frames.analysis import Analyser, spectrogram
from voxsift.frames.framing import Framing
from voxsift.frames.synthesis import Synthesiser


@pytest.mark.parametrize("seed", range(12))
def test_analysis_then_synthesis_is_the_identity(seed):
    random = np.random.default_rng(seed)
    half = int(random.integers(8, 600))
    framing = Framing(
        16000, 2 * half, half if seed % 3 == 0 else int(random.integers(4, half)), random.choice([0.5, 1])
    )
    x = random.standard_normal(10 * framing.size, np.float32)
    spectra, dry = Analyser(framing, 1).process(x[:, None])
    for floor in (0.0, 0.3, 1.0):
        y = Synthesiser(framing, 1).process(spectra, dry, floor)[:, 0]
        assert len(y) >= len(x) - framing.latency
        np.testing.assert_allclose(y, x[: len(y)], atol=2e-5)


def test_analysis_equals_a_plain_short_time_transform():
    framing = Framing(8000, 200, 30)
    x = np.random.default_rng(0).standard_normal(1000)
    frames = np.lib.stride_tricks.sliding_window_view(np.r_[np.zeros(170), x], 200)[::30]
    np.testing.assert_allclose(spectrogram(x, framing), np.fft.rfft(frames * framing.analysis_window), atol=1e-4)


def test_the_second_paper_analyses_with_a_periodic_hann_window():
    np.testing.assert_allclose(Framing(16000, 512, 256, 1).analysis_window, np.hanning(513)[:-1], atol=1e-7)
