"""What every method owes every signal."""

from functools import partial

import numpy as np
import pytest
from scipy import signal

import voxsift
from helpers import ALL_METHODS, error_db, example, lag, noisy, streamed
from voxsift import VoxsiftError
from voxsift.evaluation.scores import si_sdr

each_method = pytest.mark.parametrize("method", ALL_METHODS)
each_form = pytest.mark.parametrize("latency_ms", [None, 40, 5])


@each_method
@each_form
def test_digital_silence_stays_silent_and_does_no_harm(method, latency_ms):
    clean = partial(voxsift.enhance, rate=16000, method=method, latency_ms=latency_ms)
    gap, costs = np.zeros(8000, np.float32), []
    assert not clean(gap).any()
    for seed in range(4):  # the second gap cuts a syllable, at a cost that varies
        speech, x = example(16000, 3, seed)
        y = clean(np.r_[gap, x[:24000], gap, x[24000:]])
        assert not y[:7000].any()
        assert not y[33000:39000].any()
        costs.append(si_sdr(speech, clean(x)) - si_sdr(speech, np.r_[y[8000:32000], y[40000:]]))
    assert np.mean(costs) < 0.7


@each_method
def test_denormal_input_is_silence(method):
    y = streamed(voxsift.Stream(16000, method=method), np.r_[noisy(), np.full(32000, 1e-40, "f4")], [4000])
    assert not y[34000:].any()


@each_method
@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e30])
def test_a_bad_sample_counts_as_zero(method, bad):
    x, zeroed = noisy().copy(), noisy().copy()
    x[5000], zeroed[5000] = bad, 0
    np.testing.assert_array_equal(*(streamed(voxsift.Stream(16000, method=method), s, [1000]) for s in (x, zeroed)))


@each_method
@pytest.mark.parametrize("latency_ms", [None, 20])
@pytest.mark.parametrize(("at", "count", "size"), [(0, 1, 1e9), (7999, 1, -1e9), (12345, 3, 1e4)])
def test_a_huge_sample_is_forgotten_within_a_second(method, latency_ms, at, count, size):
    x = noisy(16000, 3).copy()
    usual = voxsift.enhance(x, 16000, method=method, latency_ms=latency_ms)
    x[at : at + count] = size
    y = voxsift.enhance(x, 16000, method=method, latency_ms=latency_ms)
    assert np.abs(y).max() < 2 * np.abs(usual).max()
    assert error_db(y[at + 16000 :], usual[at + 16000 :]) < -30


def test_a_burst_of_huge_samples_leaves_no_offset_behind():
    x = noisy(16000, 3).copy()
    x[12345:12400] = 1e9
    assert voxsift.enhance(x, 16000)[20000:].std() < x[20000:].std()


@each_method
@each_form
@pytest.mark.parametrize("rate", [16000, 44100])
def test_level_does_not_matter(method, latency_ms, rate):
    quiet, usual, loud = (
        voxsift.enhance(noisy(rate, 1.5) * s, rate, method=method, latency_ms=latency_ms) / s for s in (1e-4, 1, 32768)
    )
    assert max(error_db(quiet, usual), error_db(loud, usual)) < -50


@each_method
def test_clipped_integers_saturate(method):
    x = np.clip(example()[0] * 1e6, -32768, 32767).astype(np.int16)
    expected = np.clip(voxsift.enhance(x.astype(np.float32), 16000, method=method), -32768, 32767)
    assert error_db(voxsift.enhance(x, 16000, method=method), expected) < -50


@each_method
@pytest.mark.parametrize("seed", range(10))
def test_any_length_rate_layout_and_dtype_comes_back_as_it_went_in(method, seed):
    random = np.random.default_rng(seed)
    rate = [8000, 11025, 16000, 22050, 44100, 48000, 96000, 192000, 384000, 12345][seed]
    for length in (0, 1, 100, rate // 10 + 1, random.integers(rate // 4)):
        shape = (length, *[(), (1,), (3,)][random.integers(3)])
        dtype = np.dtype(random.choice(["u1", "i2", ">i2", "i4", "i8", "f2", "f4", "f8"]))
        x = random.standard_normal((2 * length, *shape[1:])) * (0.1 if dtype.kind == "f" else np.iinfo(dtype).max / 12)
        x = (x + 128 * (dtype.kind == "u")).astype(dtype)[::2]
        x.flags.writeable = False
        options = {"method": method, "latency_ms": [None, 2, 7.5][random.integers(3)]}
        y = voxsift.enhance(x, rate, **options)
        assert (y.shape, y.dtype) == (x.shape, x.dtype)
        assert np.isfinite(y).all()
        same = voxsift.enhance(x, rate, max_reduction_db=0, **options)
        np.testing.assert_allclose(same.astype(float), x.astype(float), rtol=1e-6, atol=1e-7)


@each_method
@pytest.mark.parametrize("rate", [8000, 11025, 22050, 48000, 192000])
def test_there_is_no_lag_and_the_treble_is_kept(method, rate):
    speech = example(rate, 3)[0]
    x = speech + np.random.default_rng(0).normal(0, 1e-4, len(speech))
    y = voxsift.enhance(x, rate, method=method)
    assert lag(y, x) == 0
    if rate > 40000:
        high = signal.butter(8, 8500, "highpass", fs=rate, output="sos")
        assert signal.sosfilt(high, y).std() > 0.7 * signal.sosfilt(high, x).std()


@each_method
def test_channels_are_cleaned_on_their_own(method):
    left, other = noisy(), example(16000, 2, 1)[1]
    y = voxsift.enhance(np.stack([left, left, -left, 0 * left, other], axis=1), 16000, method=method)
    alone = voxsift.enhance(left, 16000, method=method)
    assert error_db(y[:, :4], np.outer(alone, [1, 1, -1, 0])) < -100
    assert error_db(y[:, 4], voxsift.enhance(other, 16000, method=method)) < -100


@each_method
def test_linked_channels_share_one_gain(method):
    a, b = noisy(), example(16000, 2, 1)[1]
    method = voxsift.Guided(cancel_hum=False) if method == "guided" else method  # each channel loses its own hum
    y = voxsift.enhance(np.stack([a, b, a - b], axis=1), 16000, method=method, link_channels=True)
    assert error_db(y[:, 0] - y[:, 1], y[:, 2]) < -60
    assert 0.3 < y.std() / a.std() < 1.3


@each_method
def test_the_reduction_is_limited(method):
    noise = noisy() - example()[0]
    free, limited = (voxsift.enhance(noise, 16000, method=method, max_reduction_db=db) for db in (np.inf, 6))
    assert max(free.std(), 0.5 * noise.std()) < limited.std() < noise.std()
    assert error_db(limited, 10**-0.3 * noise + (1 - 10**-0.3) * free) < -100


@each_method
@each_form
@pytest.mark.parametrize("rate", [8000, 48000])
def test_decompose_explains_what_enhance_does(method, latency_ms, rate):
    x = noisy(rate, 1.5, channels=2)
    parts = voxsift.decompose(x, rate, method=method, latency_ms=latency_ms)
    np.testing.assert_array_equal(parts.enhanced, voxsift.enhance(x, rate, method=method, latency_ms=latency_ms))
    for part in (parts.gains, parts.speech, parts.noise):
        assert part.shape == (len(parts.times), len(parts.frequencies), 2)
        assert (part >= 0).all()
    assert method == "mmse-ggp" or len(parts.activations) == len(parts.times)
    assert (parts.mfcc is not None) == (method in ("cepstral", "semi-supervised"))


def test_the_first_papers_gain_is_its_wiener_filter():
    for domain, power in (("magnitude", 1), ("power", 2)):
        parts = voxsift.decompose(noisy(), 16000, method=voxsift.Parametric(domain))
        assert parts.activations.shape[1] == 64 + 8
        speech, noise = parts.speech[:-2] ** power, parts.noise[:-2] ** power
        np.testing.assert_allclose(parts.gains[:-2], speech / (speech + noise), atol=1e-5)


@pytest.mark.parametrize(
    ("samples", "rate", "options", "cause"),
    [
        (np.zeros((2, 160000)), 16000, {}, "transpose"),
        (np.zeros((100, 65)), 16000, {}, "64 channels"),
        (np.zeros((10, 2, 2)), 16000, {}, "shape"),
        (np.zeros(10, complex), 16000, {}, "complex"),
        ("talk.wav", 16000, {}, "real numbers"),
        (np.zeros(10), 7999, {}, "8000 to 384000"),
        (np.zeros(10), 384001, {}, "8000 to 384000"),
        (np.zeros(10), 16000, {"method": "magic"}, "choose from guided"),
        (np.zeros(10), 16000, {"latency_ms": 1}, "2 ms or more"),
        (np.zeros(10), 16000, {"max_reduction_db": -3}, "0 dB or more"),
        (np.zeros(10), 16000, {"max_reduction_db": np.nan}, "0 dB or more"),
        (np.zeros(10), 16000, {"preset": "loud"}, "listen, asr or podcast"),
        (np.zeros(10), 16000, {"noise": np.zeros(9)}, "learn_noise"),
        (np.zeros(10), 16000, {"method": voxsift.Parametric(speech_entries=8)}, "learn a voice profile"),
        (np.zeros(10), 16000, {"method": voxsift.Cepstral(update_speech=True), "latency_ms": 32}, "whole recordings"),
    ],
)
def test_bad_input_names_its_cause(samples, rate, options, cause):
    with pytest.raises(VoxsiftError, match=cause):
        voxsift.enhance(samples, rate, **options)


@pytest.mark.parametrize(
    "settings", [{"iterations": 0}, {"iterations": 2.5}, {"domain": "log"}, {"momentum": 1}, {"speech_order": 13}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(VoxsiftError, match=f"{next(iter(settings))}|order"):
        voxsift.Parametric(**settings)


def test_a_list_of_integers_is_cleaned_like_the_array():
    pcm = np.rint(noisy() * 30000).astype(np.int16)
    assert error_db(voxsift.enhance(pcm.tolist(), 16000), voxsift.enhance(pcm, 16000)) < -60
