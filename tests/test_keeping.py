"""What a file job spares, what it says about what it took, and the shape of its output."""

import json
import math
import re
import tracemalloc
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pyloudnorm
import pytest
import soundfile
import soxr

import voxsift
from helpers import error_db, example, lag, names, noisy, write
from media import encode
from voxsift.jobs.erasure import Erasure


def read(path):
    return soundfile.read(path, dtype="float32", always_2d=True)[0]


def timecode(length):
    """Biphase bits, as linear timecode has them."""
    flips = np.ones(length // 4 + 1)
    flips[1::2] = np.random.default_rng(0).integers(2, size=len(flips[1::2]))
    return np.repeat(0.2 * (-1) ** np.cumsum(flips), 4)[:length]


@pytest.mark.parametrize("seed", range(3))
def test_kept_stretches_and_channels_are_exact_and_the_rest_is_cleaned(tmp_path, seed):
    random = np.random.default_rng(seed)
    source = write(tmp_path / "a.wav", noisy(16000, 4, 3), subtype="PCM_24")
    keep, spared = [*np.sort(random.uniform(0, 3, (2, 2))), (3.8, math.inf)], int(random.integers(3))
    x, rest = read(source), np.arange(3) != spared
    y = read(voxsift.enhance_file(source, keep=keep, keep_channels=[spared], removed=tmp_path / "r.wav"))
    times = np.arange(len(x)) / 16000
    distance = np.min([np.maximum(start - times, times - end) for start, end in keep], axis=0)
    assert np.array_equal(y[distance <= 0], x[distance <= 0])
    assert np.array_equal(y[:, spared], x[:, spared])
    assert error_db(y[distance > 0.05][:, rest], voxsift.enhance(x[:, rest], 16000)[distance > 0.05]) < -80
    assert error_db(y + read(tmp_path / "r.wav"), x) < -80


def test_the_joins_are_smooth(tmp_path):
    hiss = np.random.default_rng(0).choice([-0.1, 0.1], 48000)
    source = write(tmp_path / "a.wav", hiss, subtype="FLOAT")
    cleaned = voxsift.enhance(hiss, 16000)
    share = (read(voxsift.enhance_file(source, keep=[(1.5, 2)]))[:, 0] - cleaned) / (hiss - cleaned)
    assert (np.abs(np.diff(share[16000:])).max() < 0.003, round(np.ptp(share[16000:]), 3)) == (True, 1)


def test_the_option_that_a_warning_gives_spares_the_sound(cli, tmp_path):
    speech = example(16000, 6)[0]
    intro = np.random.default_rng(0).normal(0, speech.std(), 64000)
    x = read(write(tmp_path / "a.wav", np.c_[np.r_[intro, speech], timecode(160000)]))
    notes = json.loads(cli("enhance", "a.wav", "--json")[1])["warnings"]
    words = " ".join(re.search(r"use (--.*) \(", note)[1] for note in notes)
    assert re.fullmatch(r"--keep-channel 2 --keep 0:00-0:0[45]", words)
    assert cli("enhance", "a.wav", "--overwrite", *words.split()) == (0, "a.clean.wav\n", "")
    y = read("a.clean.wav")
    assert (np.array_equal(y[:64000], x[:64000]), np.array_equal(y[:, 1], x[:, 1])) == (True, True)


def test_in_place_erases_an_intro_only_when_told_to(cli, tmp_path):
    speech = example(16000, 6)[0]
    source = write(tmp_path / "a.wav", np.r_[np.random.default_rng(0).normal(0, speech.std(), 64000), speech])
    before = source.read_bytes()
    status, _, err = cli("enhance", "a.wav", "--in-place")
    assert (status, "--keep 0:00-0:0" in err, source.read_bytes()) == (1, True, before)
    with pytest.warns(UserWarning, match="nearly all removed"):
        voxsift.enhance_file(source, in_place=True, overwrite=True)
    assert source.read_bytes() != before


@pytest.mark.parametrize("level", [1e-4, 32768])
def test_only_loud_removals_are_reported(level):
    def said(speech, noise):
        erasure = Erasure(8000, [0])
        for at in range(0, len(noise), 7001):
            before, after = (level * x[at : at + 7001, None].astype(np.float32) for x in (speech + noise, speech))
            erasure.add(before + level, after)
        return " ".join(erasure.warnings())

    seconds, random = np.arange(8000 * 90) / 8000, np.random.default_rng(0)
    speech, noise = random.normal(size=(2, len(seconds)))
    speech *= seconds % 20 < 10
    assert [said(speech, gain * noise) for gain in (0, 0.1, 1)] == [""] * 3
    assert said(speech, noise * np.where(abs(seconds - 75) < 0.5, 5, 0.1)) == ""
    assert re.search(r"--keep 1:(09|10)-1:2[01] ", said(speech, noise * np.where(abs(seconds - 75) < 5, 0.5, 0.1)))
    assert "--max-reduction" in said(speech, 30 * noise)


def test_a_long_recording_with_one_sentence_left_draws_a_warning_but_is_not_emptied():
    before = np.random.default_rng(0).standard_normal((8000 * 400, 2), np.float32) * np.float32([1, 0])
    for seconds, emptied in (0, True), (5, False):
        erasure = Erasure(8000, [0, 1])
        erasure.add(before, before * (np.arange(len(before)) < 8000 * seconds)[:, None])
        assert (erasure.emptied(), "--max-reduction" in " ".join(erasure.warnings())) == (emptied, True)


@pytest.mark.parametrize("name", ["b.mka", "b.wav"])
def test_isolating_nobody_fails_however_many_tracks_are_written(tmp_path, monkeypatch, name):
    monkeypatch.setattr("voxsift.jobs.track.Cleaner", lambda *_, **__: Mock(all_of=lambda x: map(np.zeros_like, x)))
    encode(tmp_path / "a.mka", noisy(), 16000, "flac", tracks=2)
    voice = voxsift.learn_voice(noisy(16000, 9), 16000)
    with pytest.raises(voxsift.VoxsiftError, match="does not seem to speak"):
        voxsift.enhance_file(tmp_path / "a.mka", tmp_path / name, isolate=True, voice=voice)


@pytest.mark.parametrize(("rate", "name"), [(8000, "b.wav"), (44100, "b.flac")])
def test_another_rate_keeps_length_and_timing(tmp_path, rate, name):
    x = read(source := write(tmp_path / "a.wav", noisy(16000, 2, 2)))
    y, written = soundfile.read(voxsift.enhance_file(source, tmp_path / name, rate=rate, keep_channels=[1]))
    expected = soxr.resample(np.c_[voxsift.enhance(x[:, 0], 16000), x[:, 1]], 16000, rate)
    assert (written, error_db(y, expected) < -55) == (rate, True)


def test_the_bit_rate_is_the_one_asked_for(cli, tmp_path):
    write(tmp_path / "a.wav", np.tile(noisy(), 3))
    assert cli("enhance", "a.wav", "-o", "b.mp3", "--bitrate", "48", "--rate", "32000")[0] == 0
    assert (soundfile.info("b.mp3").samplerate, round(Path("b.mp3").stat().st_size * 8 / 6000 / 8)) == (32000, 6)


@pytest.mark.parametrize("name", ["b.wav", "b.flac"])
def test_mono_writes_one_channel(tmp_path, name):
    x = read(source := write(tmp_path / "a.wav", noisy(16000, 2, 2)))
    y = read(voxsift.enhance_file(source, tmp_path / name, mono=True, keep=[(0, 0.5)], removed=tmp_path / "r.wav"))
    assert error_db(y[9000:], voxsift.enhance(x, 16000, mono=True)[9000:, None]) < -55
    assert (lag(y[:8000, 0], x[:8000].mean(axis=1)), read(tmp_path / "r.wav")[:8000].any()) == (0, False)


def test_other_files_are_copied_once_and_the_settings_are_remembered(cli, tmp_path):
    write(tmp_path / "in/a.wav", noisy())
    Path("in/text").mkdir()
    Path("in/text/a.txt").write_text("the words")
    words = "enhance", "in", "-o", "out", "--copy-others", "--jobs", "1"
    assert "1 cleaned, 0 skipped as done already, 0 failed, 1 copied" in cli(*words)[2]
    assert (names(Path("out")), Path("out/text/a.txt").read_text()) == (["a.wav", "text/a.txt"], "the words")
    assert "2 skipped" in cli(*words)[2]
    for other in ("--keep 0-1", "--keep-channel 1", "--rate 8000"):
        assert "1 skipped as done already, 1 failed" in cli(*words, *other.split())[2]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--keep 5", "START-END"),
        ("--keep 2-1", "end after it starts"),
        ("--keep-channel 0", "count from 1"),
        ("--keep-channel 2", "it has 1"),
        ("--keep-channel 1 --mono", "mono"),
        ("--rate 44.1", "8000 to 384000"),
        ("--bitrate 0", "above 0"),
        ("--copy-others", "folder"),
    ],
)
def test_bad_options_get_one_line(cli, tmp_path, words, cause):
    write(tmp_path / "a.wav", noisy())
    status, _, err = cli("enhance", "a.wav", *words.split())
    assert (status > 0, err.count("\n"), cause in err, names(tmp_path)) == (True, 1, True, ["a.wav"])


def test_a_finished_file_is_the_finished_array_beside_a_kept_channel(tmp_path):
    x = read(source := write(tmp_path / "a.wav", np.c_[timecode(96000), (4 * noisy(16000, 6)).clip(-0.5, 0.5)]))
    options = {"declip": True, "even": True, "loudness": -20}
    y = read(voxsift.enhance_file(source, keep_channels=[0], **options))
    assert np.array_equal(y[:, 0], x[:, 0])
    assert error_db(y[:, 1], voxsift.enhance(x[:, 1], 16000, **options)) < -60


@pytest.mark.parametrize("words", ["-o b.wav --rate 8000", "-o b.mp3 --keep 0-1", "-o b.flac --mono"])
def test_the_loudness_and_the_peak_hold_in_the_output(cli, tmp_path, words):
    write(tmp_path / "a.wav", noisy(16000, 6, 2) / 10)
    assert cli("enhance", "a.wav", "--loudness", "-16", *words.split())[0] == 0
    y, rate = soundfile.read(words.split()[1])
    assert abs(pyloudnorm.Meter(rate).integrated_loudness(y) + 16) < 0.5
    assert np.abs(soxr.resample(y, 1, 4)).max() < 10 ** (-1 / 20)


def test_finishing_takes_flat_memory(tmp_path):
    peaks, finishing = [], {"declip": True, "even": True, "loudness": -16}
    for repeats in (1, 25, 100):
        source = write(tmp_path / "a.wav", np.tile(noisy(8000, 2, 2), (repeats, 1)), 8000)
        tracemalloc.start()
        voxsift.enhance_file(source, overwrite=True, latency_ms=20, keep_channels=[1], **finishing)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize("length", [0, 1, 100])
def test_every_option_takes_the_shortest_files(cli, tmp_path, length):
    write(tmp_path / "a.wav", noisy(16000, 2, 2)[:length])
    words = "--declip --even --loudness -16 --rate 32000 --keep 0-1 --keep-channel 1 --skip-clean --report r.html"
    assert cli("enhance", "a.wav", *words.split())[0] == 0
    assert (read("a.clean.wav").shape, Path("r.html").exists()) == ((2 * length, 2), True)


def test_clean_files_are_copied_and_each_line_has_the_assessment(cli, tmp_path, corpus):
    speech = np.concatenate([read(path) for path in sorted((corpus / "dev/arctic/test").rglob("*.flac"))[:2]])
    sources = [write(tmp_path / "in/clean.flac", speech), write(tmp_path / "in/noisy.flac", noisy())]
    original = sources[0].read_bytes()

    def run(words):
        return list(map(json.loads, cli("enhance", "in", "--json", "--jobs", "1", *words.split())[1].splitlines()))

    for words, status in {"-o all": "done", "-o out --skip-clean --report r.html": "copied"}.items():
        rows = run(words)
        assert [row["status"] for row in rows] == [status, "done"]
        assert all(r.items() > vars(voxsift.assess(read(s), 16000)).items() for r, s in zip(rows, sources, strict=True))
    assert (Path("out/clean.flac").read_bytes(), "noisy.flac" in Path("r.html").read_text()) == (original, True)
    run("-o wav --skip-clean --format wav")
    assert np.array_equal(read("wav/clean.wav"), read(sources[0]))
    assert [row["status"] for row in run("--in-place --skip-clean")] == ["skipped", "done"]
    assert (sources[0].read_bytes(), names(tmp_path / "in")) == (original, ["clean.flac", "noisy.flac"])
