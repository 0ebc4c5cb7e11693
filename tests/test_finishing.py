import re
import shutil
import subprocess
import tempfile
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
from scipy import signal

import voxsift
from helpers import error_db, example, names, write
from voxsift.audio.files import open_recording, read_whole
from voxsift.engine.options import resolve
from voxsift.finishing.blocks import stretches
from voxsift.finishing.declip import ClipFinder, declipped
from voxsift.finishing.levels import Finisher
from voxsift.finishing.loudness import Meter, k_weighting, loudness
from voxsift.finishing.peaks import limited, true_peak
from voxsift.jobs import cleaning, track

RATE = 16000


def speech(seed=0, rate=RATE, seconds=3.0):
    return example(rate, seconds, seed)[0][:, None]


def cut(x, seed=0):
    return np.split(x, np.sort(np.random.default_rng(seed).integers(len(x) + 1, size=9)))


def joined(blocks):
    return np.concatenate(list(blocks))


def finish(x, rate=RATE, original=None, **options):
    before = [x if original is None else original]
    return joined(Finisher([x], rate, original=(before, rate), **options).blocks())


def lufs(x, rate):
    meter = Meter(rate, x.shape[1])
    for block in cut(x.astype(np.float32)):
        meter.add(block)
    return loudness(meter.powers().weighted)


def level(x):
    return 10 * np.log10(np.mean(np.square(x, dtype=float)))


def peak_db(x):
    return 20 * np.log10(np.abs(signal.resample_poly(x.astype(float), 16, 1, window=("kaiser", 8))).max())


def conversation(pause=1.0):
    """Two talkers 14 dB apart over a faint noise, and whose each sample is: 0, 1, or 2 for nobody's."""
    turns = [speech(seed) / speech(seed).std() * (0.05, 0.01)[seed % 2] for seed in range(4)]
    gap = np.zeros((int(pause * RATE), 1))
    x = np.concatenate([part for turn in turns for part in (turn, gap)])
    whose = np.concatenate([np.r_[np.full(len(turn), i % 2), np.full(len(gap), 2)] for i, turn in enumerate(turns)])
    return (x + 1e-4 * np.random.default_rng(0).standard_normal(x.shape)).astype(np.float32), whose


@pytest.mark.parametrize("length", [0, 1, 99, 100, 101, 107, 114, 1000])
def test_stretches_tile_the_signal_whatever_the_blocks(length):
    x = np.arange(1, length + 1, dtype=np.float32)[:, None]
    found, padded = list(stretches(cut(x, length), 100, 7)), np.pad(x, ((7, 7), (0, 0)))
    assert [stretch.tolist() for stretch in found] == [padded[at : at + 114].tolist() for at in range(0, length, 100)]


def test_k_weighting_is_the_standards_at_48_khz_and_has_its_response_elsewhere():
    published = [
        [1.53512485958697, -2.69169618940638, 1.19839281085285, 1, -1.69065929318241, 0.73248077421585],
        [1, -2, 1, 1, -1.99004745483398, 0.99007225036621],
    ]
    assert k_weighting(48000) == pytest.approx(np.array(published), abs=1e-12)
    for rate in (8000, 11025, 44100, 384000):
        hz = np.geomspace(20, min(0.49 * rate, 20000))
        ratio = signal.sosfreqz(k_weighting(rate), hz, fs=rate)[1] / signal.sosfreqz(published, hz, fs=48000)[1]
        assert np.abs(20 * np.log10(np.abs(ratio))).max() < (0.3 if rate < 16000 else 0.02)


def test_the_meter_reads_the_standards_tone_and_gates_what_is_quiet():
    tone = np.sin(2 * np.pi * 997 * np.arange(10 * 48000) / 48000)[:, None]
    assert lufs(tone, 48000) == pytest.approx(-3.01, abs=0.01)
    assert lufs(np.r_[tone, 0.05 * tone, 0 * tone] * [0.1, 0.1], 48000) == pytest.approx(-20, abs=0.1)
    assert lufs(tone * [0, 0, 0, 1, 1, 0], 48000) == pytest.approx(-3.01 + 1.5, abs=0.02)
    assert lufs(1e-4 * tone, 48000) is None


def test_true_peaks_between_samples_are_found_and_limited():
    tone = (np.sin(np.pi / 2 * np.arange(RATE) + np.pi / 4) * np.hanning(RATE)).astype(np.float32)[:, None]
    assert (tone.max(), true_peak(cut(tone))) == pytest.approx((0.707, 1), abs=0.005)
    out = joined(limited(cut(tone), RATE, 0.8))
    assert peak_db(out) == pytest.approx(20 * np.log10(0.8), abs=0.05)
    assert np.array_equal(out[:4000], tone[:4000])


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (11025, 5), (44100, 2), (96000, 1)])
def test_loudness_is_met_by_other_meters_under_the_ceiling(rate, channels, tmp_path):
    pyloudnorm = pytest.importorskip("pyloudnorm")
    x = np.hstack([np.roll(speech(0, rate), 99 * channel) for channel in range(channels)])
    x[rate : rate + rate // 50] *= 12
    out = finish(x, rate, loudness=-16)
    assert pyloudnorm.Meter(rate).integrated_loudness(out) == pytest.approx(-16, abs=0.5)
    assert peak_db(out) < -1
    if shutil.which("ffmpeg"):
        command = ["ffmpeg", "-i", write(tmp_path / "a.wav", out, rate), "-af", "ebur128=peak=true", "-f", "null", "-"]
        summary = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split("Summary")[-1]
        integrated, peak = map(float, re.findall(r"(?:I|Peak): +(\S+)", summary))
        assert (integrated, peak < -1) == (pytest.approx(-16, abs=0.5), True)


def test_the_result_depends_on_neither_level_nor_blocks_nor_where_it_is_stored_and_can_be_read_again():
    x, options = conversation()[0], {"even": True, "loudness": -14}
    expected = finish(x, **options)
    with tempfile.TemporaryFile() as file:
        finisher = Finisher(iter(cut(x)), RATE, original=(iter(cut(x, 1)), RATE), scratch=lambda: file, **options)
        assert all(np.array_equal(joined(finisher.blocks()), expected) for _ in range(2))
    for scale in (1e-4, 32768):
        assert error_db(finish(x * np.float32(scale), **options), expected) < -60


def test_what_is_left_of_noise_is_not_turned_up():
    noise = np.random.default_rng(0).standard_normal((3 * RATE, 1), np.float32) / 20
    for cleaned in (noise / 30, 0 * noise, noise[:100] / 30):
        with pytest.warns(UserWarning, match="loudness was not set"):
            assert np.array_equal(finish(cleaned, original=noise, even=True, loudness=-16), cleaned)


def test_a_loudness_out_of_reach_is_named():
    clicks = np.zeros((3 * RATE, 1), np.float32)
    clicks[::4000] = 1
    with pytest.warns(UserWarning, match=r"the loudness is -\d+.\d LUFS"):
        assert peak_db(finish(clicks, loudness=-10)) < -1


@pytest.mark.parametrize("pause", [0, 1])
def test_talkers_are_evened_and_pauses_are_not_raised(pause):
    x, whose = conversation(pause)
    out = finish(x, even=True)
    assert abs(level(out[whose == 0]) - level(out[whose == 1])) < 2
    inside = signal.oaconvolve(whose < 2, np.ones(RATE // 4), "same") < 0.5
    assert inside.any() == bool(pause)
    assert (np.abs(out[inside]) <= np.abs(x[inside])).all()
    assert true_peak([out]) <= 1.001 * true_peak([x])


@pytest.mark.parametrize("seed", range(3))
def test_quick_turns_are_evened(seed):
    one, other = (np.split(speech(seed + i, seconds=6) / speech(seed + i, seconds=6).std(), 6) for i in (0, 9))
    turns = np.pad(np.stack([one, other], axis=1) * [[[0.05]], [[0.01]]], [(0, 0), (0, 0), (0, RATE // 8), (0, 0)])
    out = finish(turns.reshape(-1, 1).astype(np.float32), even=True).reshape(turns.shape)
    assert abs(level(out[:, 0]) - level(out[:, 1])) < 3


def test_evening_leaves_alone_a_burst_that_cleaning_mostly_removed_and_a_kept_stretch():
    x, whose = conversation(3)
    burst = np.zeros_like(x)
    burst[4 * RATE : 5 * RATE] = 0.01 * np.random.default_rng(1).standard_normal((RATE, 1))
    out = finish(x + burst, original=x + 5 * burst, even=True, keep=[(18, 99)])
    assert level(out[4 * RATE : 5 * RATE]) <= level((x + burst)[4 * RATE : 5 * RATE])
    assert np.array_equal(out[18 * RATE :], x[18 * RATE :])
    assert level(out[whose == 1][: 3 * RATE]) > level(x[whose == 1]) + 12


def test_separate_tracks_are_evened_apart_and_a_stereo_image_holds_still():
    one, other = (speech(seed, seconds=9) / speech(seed, seconds=9).std() / 20 for seed in (0, 1))
    for right, apart in ((other, 0), (np.roll(one, 9), 14)):
        out = finish(np.hstack([one, right / 5]), even=True)
        assert level(out[:, 0]) - level(out[:, 1]) == pytest.approx(apart, abs=1.5)


def test_memory_is_flat():
    def read():
        return (conversation_once for _ in range(20))

    conversation_once = conversation()[0]
    finish(conversation_once, even=True, loudness=-16)
    tracemalloc.start()
    with tempfile.TemporaryFile() as file:
        options = {"original": (read(), RATE), "even": True, "loudness": -16, "scratch": lambda: file}
        for _ in Finisher(declipped(read(), RATE), RATE, **options).blocks():
            pass
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert most < 5 * conversation_once.nbytes


@pytest.mark.parametrize(("rate", "scale"), [(16000, 1), (44100, 1e-4)])
def test_clipped_peaks_are_rebuilt_and_nothing_else_changes(rate, scale):
    x = np.hstack([speech(0, rate), speech(1, rate)]) * np.float32(scale)
    top, bottom = np.quantile(x[:, 0], [0.987, 0.007]).astype(np.float32)
    clipped = np.c_[x[:, 0].clip(bottom, top), x[:, 1]]
    out = joined(declipped([clipped], rate))
    assert error_db(out, x) < error_db(clipped, x) - 6
    assert np.array_equal(out[:, 1], x[:, 1])
    assert np.array_equal(*(y[(0.99 * bottom < x) & (x < 0.99 * top)] for y in (out, x)))
    assert np.array_equal(joined(declipped(cut(clipped), rate)), out)


def test_peaks_that_ripple_after_resampling_are_rebuilt():
    x = speech(0, 48000)
    top = np.quantile(np.abs(x), 0.97)
    x, clipped = (signal.resample_poly(y, 147, 160).astype(np.float32) for y in (x, x.clip(-top, top)))
    assert error_db(joined(declipped([clipped], 44100)), x) < error_db(clipped, x) - 4


def test_sound_that_only_looks_clipped_is_untouched():
    phase, random = 2 * np.pi * np.arange(2 * RATE) / RATE, np.random.default_rng(0)
    tones = [np.rint(300 * np.sin(hz * phase + np.pi / 16)) for hz in (30, 440, 1000)]
    coarse = np.rint(speech()[: len(phase), 0] * 40)
    odd = np.where(np.arange(len(phase)) % 9000, coarse, np.nan)
    x = np.stack(
        [*tones, np.sign(tones[1]), coarse, odd, 0 * phase, 0 * phase + 1, random.uniform(-1, 1, len(phase))], 1
    )
    assert np.array_equal(joined(declipped([x.astype(np.float32)], RATE)), x.astype(np.float32), equal_nan=True)


@pytest.mark.parametrize("offset", [0.01, -0.2])
def test_a_pause_on_an_offset_is_not_clipping(offset):
    x = np.random.default_rng(0).normal(offset, abs(offset) / 40, 2 * RATE).astype(np.float32)
    assert not len(ClipFinder().find(np.r_[x, 0 * x]))


def test_rebuilt_peaks_are_turned_down_to_fit():
    x = speech() / np.abs(speech()).max()
    assert np.array_equal(finish(x, fit=True), x)
    with pytest.warns(UserWarning, match="turned down by 6.1 dB"):
        assert error_db(finish(2 * x, fit=True), 0.99 * x) < -100


def test_the_podcast_preset_is_its_parts_and_each_can_be_changed():
    parts = {"dereverb": True, "declip": True, "even": True, "loudness": -16}
    assert resolve(preset="podcast") == resolve(**parts) == resolve(**resolve(**parts).keywords())
    assert resolve(preset="podcast", even=False, loudness=-19) == resolve(**parts | {"even": False, "loudness": -19})
    for wrong in (16, True, "-16", np.nan):
        with pytest.raises(voxsift.VoxsiftError, match="loudness must be from"):
            resolve(loudness=wrong)


@pytest.mark.parametrize("option", [{"loudness": -16}, {"even": True}, {"declip": True}, {"preset": "podcast"}])
def test_a_stream_says_why_it_cannot_finish(option):
    with pytest.raises(voxsift.VoxsiftError, match="because they need sound that is"):
        voxsift.Stream(RATE, **option)


def test_an_array_becomes_an_episode():
    x, whose = conversation()
    x = (x + 2e-3 * np.random.default_rng(1).standard_normal(x.shape)) / np.quantile(np.abs(x), 0.99)
    out = voxsift.enhance((32767 * x.clip(-1, 1)).astype(np.int16).T, RATE, axis=-1, preset="podcast").T / 32768
    assert lufs(out, RATE) == pytest.approx(-16, abs=0.2)
    assert peak_db(out) < -1
    assert abs(level(out[whose == 0]) - level(out[whose == 1])) < 3
    for length in (0, 1, 100):
        assert voxsift.enhance(x[:length, 0], RATE, declip=True, even=True).shape == (length,)


def test_integers_are_not_clipped_without_a_word():
    x = example()[1]
    loud = (32767 * (x / np.quantile(np.abs(x), 0.98)).clip(-1, 1)).astype(np.int16)
    with pytest.warns(UserWarning, match=r"\d+ samples passed full scale"):
        voxsift.enhance(loud, RATE)
    with pytest.warns(UserWarning, match="so that rebuilt peaks fit"):
        assert np.abs(voxsift.enhance(loud, RATE, declip=True).astype(int)).max() < 32767


def test_a_file_gets_the_same_samples_as_its_array(tmp_path):
    x = conversation()[0][: 8 * RATE].clip(-0.1, 0.1)
    out = voxsift.enhance_file(write(tmp_path / "a.wav", x, subtype="FLOAT"), preset="podcast")
    assert error_db(soundfile.read(out, always_2d=True)[0], voxsift.enhance(x, RATE, preset="podcast")) < -100


def test_room_for_a_codec_lowers_the_peaks_and_keeps_the_loudness():
    out = finish(speech(), loudness=-16, lossy=True)
    assert (peak_db(out), lufs(out, RATE)) == pytest.approx((-3, -16), abs=0.15)


def test_a_low_bit_rate_is_made_up_for_without_cleaning_again(tmp_path, monkeypatch):
    monkeypatch.setattr(track, "Cleaner", cleaners := Mock(wraps=track.Cleaner))
    monkeypatch.setattr(cleaning, "write_like", writes := Mock(wraps=cleaning.write_like))
    source = write(tmp_path / "a.wav", np.tile(speech(0, 48000), 2), 48000)
    out, rate = read_whole(
        voxsift.enhance_file(source, tmp_path / "a.opus", max_reduction_db=0, loudness=-16, bitrate=16)
    )
    assert (lufs(out, rate), peak_db(out) < -1) == (pytest.approx(-16, abs=0.35), True)
    assert (cleaners.call_count, writes.call_count > 1, names(tmp_path)) == (1, True, ["a.opus", "a.wav"])


def test_each_lossy_track_is_levelled_by_itself(ffmpeg, tmp_path):
    write(tmp_path / "a.wav", np.tile(speech(0, 48000), 2), 48000)
    source = ffmpeg("-i a.wav -map 0 -map 0 -c:a libopus -b:a:0 128k -b:a:1 12k a.mka")
    for each in open_recording(voxsift.enhance_file(source, max_reduction_db=0, loudness=-16)).tracks:
        out = np.concatenate(list(each.blocks()))
        assert (lufs(out, each.rate), peak_db(out) < -1) == (pytest.approx(-16, abs=0.35), True)
