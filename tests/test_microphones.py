"""Channels that hear one scene are cleaned together, and separate tracks apart."""

from functools import cache, partial

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve, lfilter

import voxsift
from helpers import error_db, example, lag, reaches
from voxsift.evaluation.scores import si_sdr
from voxsift.store.profile import BUNDLED

RATE, SECONDS = 16000, 4
each_form = pytest.mark.parametrize("latency_ms", [None, 20, 5])
clean = partial(voxsift.enhance, rate=RATE)


def voice(seed):
    return example(RATE, SECONDS, seed)[0]


def rumble(seed, decibels=-5, pole=0.8):
    noise = lfilter([1], [1, -pole], np.random.default_rng(seed).standard_normal(RATE * SECONDS))
    return noise * voice(0).std() / noise.std() * 10 ** (decibels / 20)


def heard(source, channels, seed):
    """At microphones that get it up to 0.5 ms apart, with early echoes."""
    rng = np.random.default_rng(seed)
    responses = 0.03 * rng.standard_normal((120, channels)) * np.geomspace(1, 0.1, 120)[:, None]
    responses[rng.integers(0, 8, channels), np.arange(channels)] = 1
    return fftconvolve(source[:, None], responses, axes=0)[: len(source)]


@cache
def scene(channels):
    speech = heard(voice(0), channels, 1)
    hiss = 0.01 * speech.std() * np.random.default_rng(0).standard_normal(speech.shape)
    return speech, (speech + heard(rumble(2, 0), channels, 3) + hiss).astype(np.float32)


def tracks(bleed):
    """Two people who take turns, each on their own microphone."""
    first = np.arange(RATE * SECONDS) < RATE * SECONDS // 2
    a, b = voice(0) * first, voice(1) * ~first
    speech = np.c_[a + bleed * np.roll(b, 50), b + bleed * np.roll(a, 50)]
    return speech, (speech + heard(rumble(4, -15), 2, 5)).astype(np.float32)


@each_form
@pytest.mark.parametrize("channels", [2, 5])
def test_more_microphones_are_better_and_each_keeps_its_own_speech(latency_ms, channels):
    speech, x = scene(channels)
    together, alone = (clean(x, latency_ms=latency_ms, link_channels=link) for link in (None, False))
    for c in range(channels):
        assert si_sdr(speech[:, c], together[:, c]) > si_sdr(speech[:, c], alone[:, c]) + 1
    assert lag(together[:, 0], together[:, 1]) == lag(speech[:, 0], speech[:, 1])
    assert np.ptp(20 * np.log10(together.std(axis=0) / speech.std(axis=0))) < 1.5


@each_form
def test_mono_is_the_first_microphone_with_the_help_of_the_rest(latency_ms):
    speech, x = scene(3)
    y, alone = clean(x, latency_ms=latency_ms, mono=True), clean(x[:, 0], latency_ms=latency_ms)
    assert si_sdr(speech[:, 0], y) > si_sdr(speech[:, 0], alone) + 1
    assert y.std() == pytest.approx(alone.std(), rel=0.2)


def test_channels_past_sixteen_make_scenes_of_their_own():
    speech, x = (signal[: 2 * RATE] for signal in scene(18))
    y = clean(x, latency_ms=20)
    assert error_db(y[:, 16:], clean(x[:, 16:], latency_ms=20)) < -100
    assert si_sdr(speech[:, 15], y[:, 15]) > si_sdr(speech[:, 15], clean(x[:, 15], latency_ms=20)) + 1


@each_form
@pytest.mark.parametrize("silence", [0, 2 * RATE])
def test_a_centred_voice_stays_in_the_centre_from_its_first_word(latency_ms, silence):
    speech = np.r_[np.zeros(silence), voice(0)][: SECONDS * RATE]
    y = clean(speech[:, None] + np.c_[rumble(6, 0, 0.95), rumble(7, 0, -0.5)], latency_ms=latency_ms)
    stretches = speech.reshape(-1, 1600)
    left, right, wanted = (np.sum(z.reshape(-1, 1600) * stretches, axis=1) for z in (*y.T, speech))
    spoken = wanted > wanted.max() / 100
    assert np.abs(20 * np.log10(left[spoken] / right[spoken])).max() < 4


@each_form
@pytest.mark.parametrize("bleed", [0, 0.05, 0.2])
def test_people_on_their_own_microphones_stay_apart_and_mono_keeps_both(latency_ms, bleed):
    speech, x = tracks(bleed)
    alone = clean(x, latency_ms=latency_ms, link_channels=False)
    assert error_db(clean(x, latency_ms=latency_ms), alone) < -100
    mixed = clean(x, latency_ms=latency_ms, mono=True)
    assert si_sdr(speech.sum(axis=1), mixed) > si_sdr(speech.sum(axis=1), alone.sum(axis=1)) - 1


@each_form
def test_much_bleed_does_not_join_microphones_that_are_far_apart(latency_ms):
    x = tracks(0.5)[0] + np.c_[rumble(4, -15), rumble(5, -15)]
    assert error_db(clean(x, latency_ms=latency_ms), clean(x, latency_ms=latency_ms, link_channels=False)) < -50


def test_tracks_whose_scouts_have_gone_to_rest_can_still_become_a_scene():
    speech, x = scene(2)
    y = clean(np.concatenate([tracks(0.2)[1]] * 3 + [x] * 5), latency_ms=20)[-len(x) :, 0]
    assert si_sdr(speech[:, 0], y) > si_sdr(speech[:, 0], clean(np.tile(x[:, 0], 3), latency_ms=20)[-len(x) :]) + 1


def test_live_mono_keeps_the_first_word_of_a_later_channel():
    x = example(RATE, 2, 0)[1]
    assert error_db(clean(np.c_[0.003 * x, x], latency_ms=20, mono=True), clean(x, latency_ms=20)) < -40


@pytest.mark.parametrize("latency_ms", [None, 20])
def test_an_ear_that_the_head_shades_still_helps(latency_ms):
    speech, x = scene(2)
    x = x - speech * [0, 0.5]
    together, alone = (clean(x, latency_ms=latency_ms, link_channels=link)[:, 1] for link in (None, False))
    assert si_sdr(speech[:, 1], together) > si_sdr(speech[:, 1], alone) + 1


@each_form
def test_a_scene_is_found_among_dead_copied_and_separate_channels(latency_ms):
    speech, pair = scene(2)
    other = example(RATE, SECONDS, 5)[1]
    y = clean(np.c_[0 * other, pair[:, 0], other, -pair[:, 0], pair[:, 1], other], latency_ms=latency_ms)
    assert not y[:, 0].any()
    np.testing.assert_array_equal(y[:, [3, 5]], y[:, [1, 2]] * [-1, 1])
    assert error_db(y[:, 2], clean(other, latency_ms=latency_ms)) < -100
    assert si_sdr(speech[:, 1], y[:, 4]) > si_sdr(speech[:, 1], clean(pair[:, 1], latency_ms=latency_ms)) + 1


@pytest.mark.parametrize("scales", [(1, 1), (1, -1), (1, 0), (0, 1), (1, 0.7)])
@pytest.mark.parametrize("latency_ms", [None, 20])
def test_one_signal_in_two_channels_is_cleaned_as_one(scales, latency_ms):
    x = example(RATE, SECONDS, 0)[1]
    both, alone = np.outer(x, scales), clean(x, latency_ms=latency_ms)
    assert error_db(clean(both, latency_ms=latency_ms), np.outer(alone, scales)) < -40
    assert error_db(clean(both, latency_ms=latency_ms, mono=True), alone) < -30


@each_form
def test_copies_that_part_are_cleaned_apart_from_then_on(latency_ms):
    (_, x), (speech, other) = example(RATE, SECONDS, 0), example(RATE, SECONDS, 1)
    y = clean(np.c_[x, np.r_[x[:RATE], other[RATE:]]], latency_ms=latency_ms)
    np.testing.assert_array_equal(*y[: RATE - 1000].T)
    assert si_sdr(speech[RATE:], y[RATE:, 1]) > si_sdr(speech[RATE:], clean(other[RATE:], latency_ms=latency_ms)) - 1


@pytest.mark.parametrize("latency_ms", [20, 5])
@pytest.mark.parametrize("options", [{}, {"mono": True}, {"dereverb": True}])
def test_a_stream_equals_enhance_at_any_block_size(latency_ms, options):
    x = scene(3)[1][: 2 * RATE]
    stream = voxsift.Stream(RATE, 3, latency_ms=latency_ms, **options)
    cuts = np.sort(np.random.default_rng(0).integers(0, len(x), 150))
    y = np.concatenate([*map(stream.process, np.split(x, cuts)), stream.flush()])
    assert error_db(y[stream.latency :], clean(x, latency_ms=latency_ms, **options)) < -100


@each_form
@pytest.mark.parametrize("fault", [np.nan, 0, 1e9])
def test_a_bad_sample_or_a_gap_is_soon_forgotten(latency_ms, fault):
    speech, x = scene(2)
    broken, late = x.copy(), slice(int(2.6 * RATE), None)
    broken[(slice(RATE, RATE + 4000),) if fault == 0 else (RATE, 1)] = fault
    y = clean(broken, latency_ms=latency_ms)
    assert np.isfinite(y).all()
    assert fault != 0 or not y[RATE + 600 : RATE + 3400].any()
    assert si_sdr(speech[late, 0], y[late, 0]) > si_sdr(speech[late, 0], clean(x, latency_ms=latency_ms)[late, 0]) - 2


@pytest.mark.parametrize("latency_ms", [None, 20])
def test_the_level_does_not_matter(latency_ms):
    x = scene(2)[1]
    y = clean(x, latency_ms=latency_ms, dereverb=True)
    for level in (2.0**-14, 2.0**15):
        assert error_db(clean(x * level, latency_ms=latency_ms, dereverb=True) / level, y) < -50


def test_the_papers_methods_clean_each_channel_alone():
    x = scene(2)[1]
    np.testing.assert_array_equal(clean(x, method="mmse-ggp"), clean(x, method="mmse-ggp", link_channels=False))


@pytest.mark.parametrize("latency_ms", [None, 20])
def test_the_input_that_mono_mixes_back_comes_from_the_same_channels(latency_ms):
    x, apart, late = scene(3)[1], tracks(0)[1], slice(RATE, None)
    for channels, expected in ((x, x[:, 0]), (np.c_[x[:, 0], -x[:, 0]], x[:, 0]), (apart, apart.sum(axis=1))):
        assert (
            error_db(clean(channels, latency_ms=latency_ms, mono=True, max_reduction_db=0)[late], expected[late]) < -100
        )


@pytest.mark.parametrize("kind", ["inverted", "scene", "tracks"])
def test_what_a_mono_file_keeps_and_removes_comes_from_the_same_channels(kind, tmp_path):
    x = {"inverted": scene(2)[1][:, :1] * [1, -1], "scene": scene(3)[1], "tracks": tracks(0)[1]}[kind]
    soundfile.write(source := tmp_path / "a.wav", x, RATE, "FLOAT")
    voxsift.enhance_file(source, tmp_path / "b.wav", mono=True, keep=[(0.5, 1.5)], removed=tmp_path / "r.wav")
    (y, _), (removed, _) = soundfile.read(tmp_path / "b.wav"), soundfile.read(tmp_path / "r.wav")
    dry = clean(x, mono=True, max_reduction_db=0)
    assert error_db(y[8000:24000], dry[8000:24000]) < -100
    assert error_db(y + removed, dry) < -100


def test_a_clean_file_is_mixed_as_a_noisy_one(cli, tmp_path, corpus):
    speech = soundfile.read(min((corpus / "dev/arctic/test").rglob("*.flac")))[0]
    soundfile.write(tmp_path / "a.wav", np.outer(speech, [1, -1]), RATE, "FLOAT")
    assert cli("enhance", "a.wav", "-o", "b.wav", "--mono", "--skip-clean")[0] == 0
    assert error_db(soundfile.read(tmp_path / "b.wav")[0], speech) < -100


def test_weights_that_are_for_files_only_take_several_channels():
    speech, x = scene(2)
    method = voxsift.Guided(weights=BUNDLED / "files.safetensors")
    assert si_sdr(speech[:, 0], clean(x, method=method)[:, 0]) > si_sdr(speech[:, 0], clean(x[:, 0], method=method)) + 1


def test_decompose_explains_a_copy_by_its_original():
    x = example()[1]
    both, one = voxsift.decompose(np.c_[x, -x], RATE), voxsift.decompose(x, RATE)
    for name in ("gains", "speech", "noise", "activations"):
        assert error_db(getattr(both, name)[..., 1], getattr(one, name)) < -100


@pytest.mark.parametrize("latency_ms", [None, 20])
def test_a_talker_who_jumps_elsewhere_loses_little_and_gains_again(latency_ms):
    (speech, x), moved = scene(2), heard(voice(0), 2, 8)
    x = np.r_[x, moved + x - speech, moved + x - speech]
    together, alone = (
        clean(x, latency_ms=latency_ms, link_channels=link)[:, 0].reshape(3, -1) for link in (None, False)
    )
    for stretch, gain in ((1, -1.5), (2, 0.3)):
        change = si_sdr(moved[:, 0], together[stretch]) - si_sdr(moved[:, 0], alone[stretch])
        reaches(change, gain, so_far=-0.1 if stretch == 2 and latency_ms is None else None)
