"""The model for files, which cleans overlapping stretches."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import voxsift
from helpers import error_db, example, write
from voxsift.audio.files import read_whole
from voxsift.engine.cleaner import Cleaner
from voxsift.engine.options import resolve
from voxsift.evaluation.scores import si_sdr
from voxsift.stages.base import NO_POOL, ThreadPool
from voxsift.store.profile import BUNDLED

RATE, SEAM = 8000, 20 * 8000
clean = partial(voxsift.enhance, rate=RATE)


@pytest.fixture(scope="module")
def talk():
    """45 s of speech, in noise and cleaned. It repeats every 5 s."""
    speech, x = (np.tile(signal, 9) for signal in example(RATE, 5))
    return speech, x, clean(x)


@pytest.mark.parametrize(("threads", "block"), [(1, 777), (2, 50000), (5, 10**6)])
def test_neither_threads_nor_blocks_change_a_sample(talk, threads, block):
    _, x, expected = talk
    with ThreadPoolExecutor(threads) as executor:
        cleaner = Cleaner(RATE, 1, resolve(), pool=ThreadPool(executor.map, threads) if threads > 1 else NO_POOL)
        pieces = list(cleaner.all_of(x[start : start + block, None] for start in range(0, len(x), block)))
    np.testing.assert_array_equal(np.concatenate(pieces)[:, 0], expected)
    assert max(map(len, pieces)) <= max(block, RATE)


def test_threads_change_no_sample_with_the_longer_context_of_isolate(talk):
    with ThreadPoolExecutor(2) as executor:
        cleaner = Cleaner(RATE, 1, resolve(isolate=True), pool=ThreadPool(executor.map, 2))
        pieces = list(cleaner.all_of(np.array_split(talk[1][:, None], 7)))
    np.testing.assert_array_equal(np.concatenate(pieces)[:, 0], clean(talk[1], isolate=True))


def test_stretches_join_without_a_seam(talk):
    speech, _, y = talk
    across, within = (slice(at - RATE, at + RATE) for at in (SEAM, SEAM - 5 * RATE))
    assert error_db(y[across], y[within]) < -25
    assert abs(si_sdr(speech[across], y[across]) - si_sdr(speech[within], y[within])) < 0.3


@pytest.mark.parametrize("extra", [-81, 0, 1, 80 * 99, 80 * 100, 80 * 101])
def test_a_signal_may_end_anywhere_near_a_seam(talk, extra):
    _, x, whole = talk
    parts = voxsift.decompose(x[: SEAM + extra], RATE)
    assert error_db(parts.enhanced[: SEAM - RATE], whole[: SEAM - RATE]) < -30
    assert len(parts.enhanced) == SEAM + extra
    assert len(parts.speech) == len(parts.gains) == len(parts.activations)


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("channels", [1, 2])
def test_a_file_gives_the_samples_of_its_array_on_one_core_or_two(talk, tmp_path, monkeypatch, cores, channels):
    monkeypatch.setattr("voxsift.jobs.file.cores", lambda: cores)
    x = np.stack([np.roll(talk[1], 3 * channel) for channel in range(channels)], axis=1)
    target = voxsift.enhance_file(write(tmp_path / "a.wav", x, RATE, subtype="FLOAT"))
    np.testing.assert_array_equal(read_whole(target)[0], clean(x))


def test_a_file_at_48_khz_gives_the_samples_of_its_array(talk, tmp_path, monkeypatch):
    monkeypatch.setattr("voxsift.jobs.file.cores", lambda: 2)
    x = talk[1].repeat(3)[: 3 * (SEAM + 4 * RATE)]
    target = voxsift.enhance_file(write(tmp_path / "a.wav", x, 48000, subtype="FLOAT"))
    np.testing.assert_array_equal(read_whole(target)[0][:, 0], voxsift.enhance(x, 48000))


@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (48000, 1), (48000, 2), (48000, 8), (96000, 8)])
def test_what_waits_is_bounded_with_many_channels_and_cores(rate, channels):
    cleaner = Cleaner(rate, channels, resolve(link_channels=False), pool=ThreadPool(map, 64))
    assert cleaner.latency * channels < 10e6


def test_shorter_stretches_give_nearly_the_same(talk, monkeypatch):
    monkeypatch.setattr("voxsift.methods.guided.files._MOST_BINS", 0)
    speech, x, expected = talk
    assert si_sdr(speech, clean(x)) > si_sdr(speech, expected) - 0.3


def test_the_combs_weights_sum_to_one_at_any_level():
    for level in (0.1, 10):
        combs = voxsift.decompose(level * example(RATE)[1], RATE).activations[5:-5, 32:96]
        np.testing.assert_allclose(combs.sum(axis=1), 1, atol=1e-4)


def test_it_hears_the_future():
    x = example(RATE, 5)[1]
    changed = np.r_[x[: 3 * RATE], x[3 * RATE :][::-1]]
    before = slice(int(2.5 * RATE), int(2.9 * RATE))
    assert error_db(clean(changed)[before], clean(x)[before]) > -60


def test_its_weights_are_refused_live():
    with pytest.raises(voxsift.VoxsiftError, match="for files only"):
        voxsift.Stream(RATE, method=voxsift.Guided(weights=BUNDLED / "files.safetensors"))
