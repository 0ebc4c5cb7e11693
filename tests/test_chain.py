"""The contract of a stage, the chain, and the options that choose its stages."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import voxsift
from helpers import error_db, example, noisy
from voxsift.engine import assembly, cleaner
from voxsift.engine.options import resolve
from voxsift.evaluation.scores import si_sdr
from voxsift.frames.framing import Framing
from voxsift.kernels import jit
from voxsift.kernels.boxes import Box
from voxsift.stages.base import NO_POOL, CompiledStage, Feed, Stage, ThreadPool
from voxsift.stages.chain import Chain
from voxsift.stages.channels import Mix

FEED = Feed(Framing(8000, 16, 8), 2)


class Hoarder(Stage):
    """Doubles its frames, and gives them up in fives."""

    look_ahead = 4

    def __init__(self, feed):
        super().__init__(feed)
        self.held = feed.silence(0)

    def process(self, spectra, reference=None):
        held = np.concatenate([self.held, 2 * spectra])
        ready, self.held = np.split(held, [len(held) // 5 * 5])
        return ready

    def finish(self):
        yield self.held


class Difference(Stage):
    def __init__(self, feed, beside):
        super().__init__(feed)
        self.beside = beside

    def process(self, spectra, reference=None):
        return spectra - reference


@pytest.mark.parametrize("seed", range(5))
def test_a_chain_lines_up_second_inputs_and_adds_up_delays(seed):
    random, first = np.random.default_rng(seed), Hoarder(FEED)
    chain = Chain([first, Chain([Hoarder(FEED)]), Difference(FEED, first), Mix(FEED)])
    spectra = random.standard_normal((43, 2, 18), np.float32).view(np.complex64)
    pieces = [chain.process(piece) for piece in np.split(spectra, np.sort(random.integers(43, size=9)))]
    np.testing.assert_allclose(
        np.concatenate([*pieces, *chain.finish()]), 3 * spectra.mean(1, keepdims=True), atol=1e-5
    )
    assert (chain.look_ahead, chain.out.channels) == (8, 1)


def test_a_stream_pauses_for_stages_in_python_and_lets_none_look_ahead(monkeypatch):
    def assemble(feed, *arguments, **keywords):
        stages = assembly.assemble(feed, *arguments, **keywords)
        return [*stages, Difference(feed, stages[0]), Mix(feed)]

    monkeypatch.setattr(cleaner, "assemble", assemble)
    x, stream = noisy(channels=2), voxsift.Stream(16000, 2, mono=True)
    y = np.concatenate([*map(stream.process, np.split(x, [1, 2, 333, 334, 9999])), stream.flush()])
    assert error_db(y[stream.latency :], voxsift.enhance(x, 16000, latency_ms=20, mono=True)) < -100
    monkeypatch.setattr(cleaner, "assemble", lambda feed, *_, **__: [Hoarder(feed)])
    with pytest.raises(ValueError, match="look ahead"):
        voxsift.Stream(16000)


def test_the_default_stream_runs_no_stage_from_python(monkeypatch):
    stream = voxsift.Stream(48000, 2)
    monkeypatch.delattr(CompiledStage, "process")
    assert stream.process(noisy(48000, channels=2)).any()


@pytest.mark.parametrize("method", ["guided", "mmse-ggp"])
def test_threads_change_nothing(method):
    x, options = noisy(channels=3), resolve(method=method, latency_ms=20)
    with ThreadPoolExecutor(2) as pool:
        results = [cleaner.Cleaner(16000, 3, options, pool=p).process(x) for p in (NO_POOL, ThreadPool(pool.map, 3))]
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("latency_ms", [None, 20, 5])
def test_linked_identical_channels_are_cleaned_like_one_hum_included(latency_ms):
    speech = example(16000, 6)[0]
    x = speech + speech.std() * np.sin(2 * np.pi * 50 * np.outer(np.arange(len(speech)) / 16000, [1, 2, 3])).sum(1)
    alone = voxsift.enhance(x, 16000, latency_ms=latency_ms)
    linked = voxsift.enhance(np.c_[x, x], 16000, latency_ms=latency_ms, link_channels=True)
    assert si_sdr(speech[32000:], alone[32000:]) > 15
    assert error_db(linked, np.c_[alone, alone]) < -80


@pytest.mark.parametrize("method", ["guided", "mmse-ggp"])
def test_mono_mixes_channels_that_were_cleaned_apart(method):
    x = np.c_[noisy(), example(16000, 2, 1)[1]]
    options = {"method": method, "latency_ms": 20, "max_reduction_db": 20, "link_channels": False}
    mixed, stream = voxsift.enhance(x, 16000, **options).mean(axis=1), voxsift.Stream(16000, 2, mono=True, **options)
    assert error_db(voxsift.enhance(x, 16000, mono=True, **options), mixed) < -100
    assert error_db(np.r_[stream.process(x[:0]), stream.process(x), stream.flush()][stream.latency :], mixed) < -100
    assert voxsift.decompose(x, 16000, mono=True, **options).enhanced.shape == (len(x),)


def test_the_last_axis_may_be_time():
    x = noisy(channels=2)
    np.testing.assert_array_equal(voxsift.enhance(x.T.copy(), 16000, axis=-1), voxsift.enhance(x, 16000).T)
    np.testing.assert_array_equal(voxsift.enhance(x[:, 0], 16000, axis=-1), voxsift.enhance(x[:, 0], 16000))
    assert voxsift.enhance(x.T, 16000, axis=1, mono=True).shape == (len(x),)
    assert voxsift.decompose(x.T, 16000, axis=-1).enhanced.shape == x.T.shape
    with pytest.raises(voxsift.VoxsiftError, match="axis must be"):
        voxsift.enhance(x, 16000, axis=2)


@pytest.mark.parametrize("scalar", [True, np.float32(1)])
def test_a_box_refuses_what_it_would_lay_out_wrongly(scalar):
    with pytest.raises(TypeError, match="64 bits"):
        Box((1, scalar))


def test_a_cache_key_covers_what_a_kernel_reaches_and_the_libraries(tmp_path, monkeypatch):
    package = tmp_path / "voxsift"
    package.mkdir()
    sources = {"a": "from voxsift.b import x", "b": "from voxsift import (\n    c,\n)", "c": "", "d": ""}
    for name, text in sources.items():
        (package / f"{name}.py").write_text(text)
    monkeypatch.setattr(jit, "_ROOT", tmp_path)

    def key():
        return jit.fingerprint.__wrapped__(package / "a.py")

    keys = [key()]
    (package / "d.py").write_text("x = 1")
    assert key() == keys[0]
    (package / "c.py").write_text("x = 1")
    keys.append(key())
    for library in (jit.llvmlite, jit.numba, jit.rocket_fft):
        monkeypatch.setattr(library, "__version__", "0")
        keys.append(key())
    assert len(set(keys)) == 5
