import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from scipy import signal

import voxsift
from helpers import LEARNERS, error_db, example, noisy
from voxsift import Profile, VoxsiftError, learn_noise, learn_voice
from voxsift.evaluation.scores import si_sdr
from voxsift.store.profile import BUNDLED

each_learner = pytest.mark.parametrize("method", LEARNERS)


def whine(rate, seconds, seed):
    """A band of noise around 2 kHz that pulses."""
    band = signal.butter(2, [1800, 2200], "bandpass", fs=rate, output="sos")
    t = np.arange(int(rate * seconds)) / rate
    x = signal.sosfilt(band, np.random.default_rng(seed).standard_normal(len(t))) * (1.2 + np.sin(20 * t))
    return (0.1 * x / x.std()).astype(np.float32)


def test_an_absurd_sample_counts_as_zero_in_learning():
    sample = whine(16000, 2, 0)
    damaged, zeroed = (np.r_[sample[:9999], np.float32(value), sample[9999:]] for value in (1e30, 0))
    assert learn_noise(damaged, 16000) == learn_noise(zeroed, 16000)


@pytest.fixture(scope="module")
def fan():
    return learn_noise(whine(16000, 2, 0), 16000)


@each_learner
@pytest.mark.parametrize(("learned_at", "used_at"), [(44100, 8000), (44100, 16000), (44100, 48000), (8000, 44100)])
def test_profiles_help_at_any_rate_and_survive_saving(method, learned_at, used_at, tmp_path):
    learn_noise(whine(learned_at, 2, 0), learned_at, method=method).save(tmp_path / "noise")
    voice = learn_voice(example(learned_at, 9, 1)[0], learned_at, method=method)
    voice.save(tmp_path / "voice")
    assert Profile.load(tmp_path / "voice") == voice == pickle.loads(pickle.dumps(voice))
    speech = example(used_at)[0]
    x = speech + whine(used_at, 2, 1)
    y = voxsift.enhance(x, used_at, voice=voice, noise=tmp_path / "noise")
    assert si_sdr(speech, y) > si_sdr(speech, x) + 4


@each_learner
def test_learning_is_repeatable_and_free_of_level(method):
    first, again, loud = (learn_noise(whine(16000, 2, 0) * s, 16000, method=method) for s in (1, 1, 32768))
    assert first == again
    assert error_db(*(voxsift.enhance(noisy(), 16000, noise=profile) for profile in (first, loud))) < -40


@each_learner
def test_the_entries_of_several_noises_are_joined(method):
    both = [learn_noise(x, 16000, method=method) for x in (whine(16000, 1, 0), noisy() - example()[0])]
    counts = [voxsift.decompose(noisy(), 16000, noise=noise).activations.shape[1] for noise in (both[0], both)]
    assert counts[1] - counts[0] == (32 if method == "guided" else 8)


@each_learner
@pytest.mark.parametrize("kind", ["tone", "clicks", "offset"])
def test_odd_noises_can_be_learned(method, kind):
    n = np.arange(16000)
    x = {"tone": np.sin(n * np.pi / 8), "clicks": (n % 150 == 0) * 1.0, "offset": 0.5 + 1e-5 * (n % 2)}[kind]
    assert np.isfinite(voxsift.enhance(noisy(), 16000, noise=learn_noise(x, 16000, method=method))).all()


def test_a_profile_brings_its_settings():
    noise = learn_noise(whine(8000, 1, 0), 8000, method=voxsift.Nonparametric("power", noise_entries=4))
    assert voxsift.decompose(noisy(), 16000, noise=noise).activations.shape[1] == 64 + 4
    with pytest.raises(VoxsiftError, match="domain"):
        voxsift.enhance(noisy(), 16000, noise=noise, method=voxsift.Nonparametric("magnitude"))


def test_silent_examples_are_skipped_with_a_message(fan):
    with pytest.warns(UserWarning, match="example 1 is silent"):
        assert learn_noise([np.zeros(16000), whine(16000, 2, 0)], 16000) == fan
    with pytest.raises(VoxsiftError, match=r"at least 0\.5 s.*only silence"):
        learn_noise(np.zeros(16000), 16000)
    with pytest.raises(VoxsiftError, match=r"at least 5 s.*only 2\.00 s"):
        learn_voice(noisy(), 16000)


def test_no_profile_is_ever_ignored(fan):
    for options, cause in [
        ({"voice": fan}, "noise profile was given as the voice"),
        ({"noise": fan, "method": "parametric"}, "'parametric' cannot use it"),
        ({"noise": fan, "method": "mmse-ggp"}, "'mmse-ggp' cannot use it"),
        ({"noise": [fan, learn_noise(noisy(), 16000, method="cepstral")]}, "'guided' cannot use it"),
        ({"noise": fan, "method": voxsift.Guided(factorise=False)}, "cannot use a profile"),
    ]:
        with pytest.raises(VoxsiftError, match=cause):
            voxsift.enhance(noisy(), 16000, **options)
    with pytest.raises(VoxsiftError, match="does not use a noise profile"):
        learn_noise(noisy(), 16000, method="mmse-ggp")


def test_foreign_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "x.profile"
    for content, cause in [
        (pickle.dumps(print), "not a voxsift profile"),
        (json.dumps({}).encode(), "not a voxsift profile"),
        ((BUNDLED / "guided.safetensors").read_bytes(), "not a voxsift profile"),
        (safetensors.numpy.save({"x": np.ones(1)}, {"format": "voxsift-profile", "version": "2"}), "newer"),
    ]:
        path.write_bytes(content)
        with pytest.raises(VoxsiftError, match=cause):
            Profile.load(path)


def test_a_damaged_profile_is_refused_or_is_whole(fan, tmp_path):
    path, random = tmp_path / "x.profile", np.random.default_rng(0)
    fan.save(path)
    whole, refused = path.read_bytes(), 0
    for trial in range(300):
        damaged, at = bytearray(whole), random.integers(700 if trial % 2 else len(whole))
        damaged[at] ^= 1 << random.integers(8)
        path.write_bytes(damaged if trial % 3 else whole[:at])
        try:
            assert Profile.load(path) == fan
        except VoxsiftError:
            refused += 1
    assert refused > 280


@each_learner
def test_profiles_saved_by_earlier_releases_still_work(method):
    """Never regenerate these files: they were learned from `whine` and `example`, and stand for users' own."""
    profiles = {kind: Path(__file__).parent / f"profiles/v1-{method}-{kind}.profile" for kind in ("voice", "noise")}
    speech = example()[0]
    x = speech + whine(16000, 2, 1)
    assert si_sdr(speech, voxsift.enhance(x, 16000, **profiles)) > si_sdr(speech, x) + 4


def test_the_bundled_models_are_small():
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) < 20e6


def test_profiles_of_different_sizes_join_in_any_order():
    small, usual = (learn_noise(noisy(), 16000, method=voxsift.Parametric(noise_entries=n)) for n in (4, 8))
    for both in ([small, usual], [usual, small]):
        assert voxsift.decompose(noisy(), 16000, noise=both).activations.shape[1] == 64 + 12
