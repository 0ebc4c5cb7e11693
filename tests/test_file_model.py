"""The model for files, which cleans overlapping stretches."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import voxsift
from helpers import error_db, example, write
from voxsift.engine.cleaner import Cleaner
from voxsift.engine.options import resolve
from voxsift.evaluation.scores import si_sdr
from voxsift.stages.base import NO_POOL, ThreadPool
from voxsift.store.profile import BUNDLED

RATE, SEAM = 8000, 20 * 8000
FILES = voxsift.Guided(weights=BUNDLED / "files.safetensors")
clean = partial(voxsift.enhance, rate=RATE, method=FILES)


@pytest.fixture(scope="module")
def talk():
    """45 s of speech, in noise and cleaned. It repeats every 5 s."""
    speech, x = (np.tile(signal, 9) for signal in example(RATE, 5))
    return speech, x, clean(x)


@pytest.mark.parametrize(("threads", "block"), [(1, 777), (2, 50000), (5, 10**6)])
def test_neither_threads_nor_blocks_change_a_sample(talk, threads, block):
    _, x, expected = talk
    with ThreadPoolExecutor(threads) as executor:
        cleaner = Cleaner(
            RATE, 1, resolve(method=FILES), pool=ThreadPool(executor.map, threads) if threads > 1 else NO_POOL
        )
        pieces = list(cleaner.all_of(x[start : start + block, None] for start in range(0, len(x), block)))
    np.testing.assert_array_equal(np.concatenate(pieces)[:, 0], expected)
    assert max(map(len, pieces)) <= max(block, RATE)


def test_stretches_join_without_a_seam(talk):
    speech, _, y = talk
    across, within = (slice(at - RATE, at + RATE) for at in (SEAM, SEAM - 5 * RATE))
    assert error_db(y[across], y[within]) < -25
    assert abs(si_sdr(speech[across], y[across]) - si_sdr(speech[within], y[within])) < 0.3


@pytest.mark.parametrize("extra", [-81, 0, 1, 80 * 99, 80 * 100, 80 * 101])
def test_a_signal_may_end_anywhere_near_a_seam(talk, extra):
    _, x, whole = talk
    parts = voxsift.decompose(x[: SEAM + extra], RATE, method=FILES)
    assert error_db(parts.enhanced[: SEAM - RATE], whole[: SEAM - RATE]) < -30
    assert len(parts.enhanced) == SEAM + extra
    assert len(parts.speech) == len(parts.gains) == len(parts.activations)


def test_memory_does_not_grow_with_length(talk, tmp_path, monkeypatch):
    monkeypatch.setattr("voxsift.methods.guided.files._STRETCH", 400)  # so that 45 s fill every thread
    peaks = []
    for repeats in (1, 3):
        source = write(tmp_path / "a.wav", np.tile(talk[1], repeats), RATE)
        tracemalloc.start()
        voxsift.enhance_file(source, overwrite=True, method=FILES)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_it_hears_the_future():
    x = example(RATE, 5)[1]
    changed = np.r_[x[: 3 * RATE], x[3 * RATE :][::-1]]
    before = slice(int(2.5 * RATE), int(2.9 * RATE))
    assert error_db(clean(changed)[before], clean(x)[before]) > -60


def test_its_weights_are_refused_live():
    with pytest.raises(voxsift.VoxsiftError, match="for files only"):
        voxsift.Stream(RATE, method=FILES)
