"""Quality on real recordings. These need the corpus."""

import numpy as np
import pytest
import soxr
from scipy import signal

import voxsift
from benchmarks.parametric_paper import Material
from benchmarks.sets import Pair, clips, load, mix, read
from helpers import ALL_METHODS, reaches
from voxsift.evaluation.scores import si_sdr

LEAST_IN_WHITE_NOISE = {
    "guided": 8,
    "parametric": 7,
    "nonparametric": 1.5,
    "mmse-ggp": 7.5,
    "cepstral": 7,
    "semi-supervised": 4.8,
}
each_delay = pytest.mark.parametrize("latency_ms", [None, 20, 5])


@pytest.fixture(scope="module")
def sentences(corpus):
    return clips(corpus / "dev/arctic/test")[::4]


def gain(pairs, **options):
    return np.mean(
        [si_sdr(p.clean, voxsift.enhance(p.noisy, p.rate, **options)) - si_sdr(p.clean, p.noisy) for p in pairs]
    )


@pytest.mark.parametrize("method", ALL_METHODS)
def test_every_method_helps_in_white_noise(corpus, sentences, method):
    """With general models the first paper's two gain under 1 dB, so they are given the voice and the noise."""
    white, profiles = np.random.default_rng(0).standard_normal((2, 99999)), {}
    if "parametric" in method:
        voice = voxsift.learn_voice(clips(corpus / "dev/arctic/enrol/slt"), 16000, method=method)
        profiles = {"voice": voice, "noise": voxsift.learn_noise(white[1], 16000, method=method)}
    pairs = [Pair(x, mix(x, white[0], 0), 16000, "") for x in sentences]
    assert gain(pairs, method=method, **profiles) > LEAST_IN_WHITE_NOISE[method]


def test_parametric_gains_6_db_with_specific_codebooks_and_beats_nonparametric(corpus):
    material = Material(corpus)
    before, ours, theirs = (
        material.scores(m, True, [0])[..., 2].mean() for m in (None, voxsift.Parametric(), voxsift.Nonparametric())
    )
    assert ours > max(before + 6, theirs)


@pytest.mark.parametrize(
    ("name", "least"), [("voicebank", 14.6), ("dns", 14.0), ("noizeus", 7.6), ("known-noise", 9.6)]
)
def test_the_default_passes_gtcrn_in_si_sdr_and_spoils_no_file(corpus, name, least):
    pairs = load(corpus, name)
    scores = np.array([si_sdr(p.clean, voxsift.enhance(p.noisy, p.rate, latency_ms=20)) for p in pairs])
    assert scores.mean() > least
    reaches(np.min(scores - [si_sdr(p.clean, p.noisy) for p in pairs]), -1, so_far={"voicebank": -2}.get(name))


@each_delay
def test_clean_speech_comes_out_intact(sentences, latency_ms):
    """Judged above 65 Hz: what lies below is the studio's rumble."""
    high = signal.butter(8, 65, "highpass", fs=16000, output="sos")
    ratios = []
    for sentence in sentences:
        x, y = signal.sosfiltfilt(high, [sentence, voxsift.enhance(sentence, 16000, latency_ms=latency_ms)])
        ratios.append(si_sdr(x, y))
        assert abs(20 * np.log10(y.std() / x.std())) < 0.5
    assert np.min(ratios) >= 25


@each_delay
def test_speech_from_the_first_sample_is_kept(sentences, latency_ms):
    kept = []
    for x in sentences:
        x = x[np.argmax(np.abs(x) > 0.3 * np.abs(x).max()) :]
        kept.append(voxsift.enhance(x, 16000, latency_ms=latency_ms)[:1600].std() / x[:1600].std())
    assert np.mean(kept) > 0.85


@each_delay
def test_an_s_after_a_pause_is_kept(sentences, latency_ms):
    kept, high = [], signal.butter(4, 4000, "highpass", fs=16000, output="sos")
    for i, x in enumerate(sentences):
        hiss = np.convolve(signal.sosfilt(high, x) ** 2 - 0.5 * x**2, np.ones(1280), "valid")
        word = np.r_[np.zeros(16000), x[np.argmax(hiss) :]]
        heard = word + np.random.default_rng(i).normal(0, x.std() / 100, len(word))
        kept.append(voxsift.enhance(heard, 16000, latency_ms=latency_ms)[16000:17280].std() / word[16000:17280].std())
    reaches(np.mean(kept), 0.8, so_far={None: 0.75, 20: 0.75, 5: 0.72}.get(latency_ms))


@pytest.mark.parametrize("mains", [50, 60])
def test_hum_and_an_offset_do_no_harm(corpus, mains):
    pairs = load(corpus, "dns")[::5]
    t = np.arange(len(pairs[0].noisy)) / 16000
    hum = sum(np.sin(2 * np.pi * mains * k * t) / k for k in (1, 2, 3, 5))
    plain, spoiled = (
        np.mean(
            [
                si_sdr(p.clean, voxsift.enhance(p.noisy + extra * (0.3 * p.noisy.std() * hum + 0.2), 16000))
                for p in pairs
            ]
        )
        for extra in (0, 1)
    )
    assert spoiled > plain - 0.4


def test_a_profile_helps_and_a_wrong_one_hardly_hurts(corpus):
    pairs = load(corpus, "known-noise")[::2]
    profiles = {p.noise_sample: voxsift.learn_noise(*read(p.noise_sample)) for p in pairs}
    right, wrong = (
        np.mean([gain([p], noise=profiles[pairs[i - shift].noise_sample]) for i, p in enumerate(pairs)])
        for shift in (0, 24)
    )
    plain = gain(pairs)
    assert wrong > plain - 0.5
    reaches(right - plain, 0.3, so_far=0.22)


def test_a_voice_profile_helps_in_babble(corpus, sentences):
    voice = voxsift.learn_voice(clips(corpus / "dev/arctic/enrol/slt"), 16000)
    mixtures = [
        (x, mix(x, read(corpus / "dev/noise/test/babble.flac")[0], 0)) for x in clips(corpus / "dev/arctic/test")[20:]
    ]
    without, with_it = (
        np.mean([si_sdr(x, voxsift.enhance(y, 16000, voice=v)) for x, y in mixtures]) for v in (None, voice)
    )
    assert with_it > without + 0.1


def test_treble_speech_is_kept_and_treble_noise_is_reduced(corpus):
    high, kept, left = signal.butter(10, 8000, "highpass", fs=48000, output="sos"), [], []
    for pair in load(corpus, "voicebank-48k"):
        clean, before, after = (
            signal.sosfilt(high, x) for x in (pair.clean, pair.noisy, voxsift.enhance(pair.noisy, 48000))
        )
        kept.append(clean @ after / (clean @ clean))
        left.append(after[4800:14400].std() / before[4800:14400].std())
    assert np.mean(kept) > 0.8
    assert np.mean(left) < 0.3


@each_delay
def test_hiss_above_16_khz_speech_saved_at_48_khz_stays_down(sentences, latency_ms):
    high = signal.ellip(12, 0.1, 80, 8500, "highpass", fs=48000, output="sos")
    speech = np.pad(soxr.resample(np.concatenate(sentences[:3]), 16000, 48000), (12000, 0))
    x = speech + np.random.default_rng(0).normal(0, speech.std() / 10, len(speech))
    before, after = signal.sosfilt(high, [x, voxsift.enhance(x, 48000, latency_ms=latency_ms)])[:, 12000:]
    assert after[: len(after) // 2400 * 2400].reshape(-1, 2400).std(axis=1).max() < 0.1 * before.std()


@each_delay
def test_hiss_goes_down_at_the_first_pause_if_a_recording_opens_with_speech(sentences, latency_ms):
    high = signal.ellip(12, 0.1, 80, 8500, "highpass", fs=48000, output="sos")
    speech = soxr.resample(np.r_[sentences[0][8000:16000], np.zeros(3200), sentences[1]], 16000, 48000)
    x = speech + np.random.default_rng(0).normal(0, speech.std() / 30, len(speech))
    before, after = signal.sosfilt(high, [x, voxsift.enhance(x, 48000, latency_ms=latency_ms)])[:, 33600:]
    assert after.std() < 0.1 * before.std()


def test_a_voice_learned_at_8_khz_keeps_the_upper_band(sentences):
    voice = voxsift.learn_voice([signal.resample_poly(x, 1, 2) for x in sentences[:5]], 8000)
    high = signal.butter(8, 4500, "highpass", fs=16000, output="sos")
    x = np.concatenate(sentences[:2])
    before, after = (signal.sosfilt(high, y).std() for y in (x, voxsift.enhance(x, 16000, voice=voice)))
    assert after > 0.8 * before
