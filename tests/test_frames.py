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


@pytest.mark.parametrize("hop", [8, 160])
def test_an_offset_is_removed_from_the_start_but_not_from_silence(hop):
    x = np.random.default_rng(0).normal(0, 0.1, 16000) * (np.arange(16000) // 2000 != 4)
    plain, shifted = (spectrogram(x + dc * (x != 0), Framing(16000, 512, hop, remove_dc=True)) for dc in (0, 5))
    assert not shifted[8600 // hop : 9900 // hop].any()
    np.testing.assert_allclose(shifted[: 8000 // hop], plain[: 8000 // hop], atol=1e-3)
    untouched = spectrogram(x, Framing(16000, 512, hop))
    np.testing.assert_allclose(plain[1600 // hop :, 3:], untouched[1600 // hop :, 3:], atol=0.2)


def test_a_loud_onset_is_not_taken_for_stray_samples():
    random, framing = np.random.default_rng(0), Framing(16000, 320, 160)
    x = np.r_[random.normal(0, 1e-6, 1590), random.normal(0, 1, 1610)].astype(np.float32)
    y = Synthesiser(framing, 1).process(*Analyser(framing, 1).process(x[:, None]), 0.0)[:, 0]
    np.testing.assert_allclose(y, x[: len(y)], atol=2e-5)
