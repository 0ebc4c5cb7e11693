import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import voxsift
from helpers import ALL_METHODS, error_db, example, lag, noisy, streamed
from voxsift import Stream, VoxsiftError
from voxsift.evaluation.scores import si_sdr

each_method = pytest.mark.parametrize("method", ALL_METHODS)


@each_method
@pytest.mark.parametrize(("rate", "latency_ms"), [(16000, 40), (48000, 20), (44100, 5), (8000, 2)])
def test_blocks_of_any_size_equal_one_whole_call(method, rate, latency_ms):
    x = noisy(rate, 1.5)
    whole = voxsift.enhance(x, rate, method=method, latency_ms=latency_ms)
    stream = Stream(rate, method=method, latency_ms=latency_ms)
    for sizes in ([160], [441], [4000], [0, 1, *np.random.default_rng(0).integers(0, 700, 20)]):
        y = streamed(stream, x, sizes)
        assert not y[: stream.latency].any()
        assert error_db(y[stream.latency :], whole) < -100
        stream.reset()


@each_method
@pytest.mark.parametrize("latency_ms", [None, 2, 5, 10, 15, 20])
def test_the_stated_latency_is_the_true_delay_even_sample_by_sample(method, latency_ms):
    stream, x = Stream(11025, method=method, latency_ms=latency_ms), example(11025)[0][2000:5000]
    assert stream.latency <= 11.025 * (latency_ms or (20 if method == "guided" else 32))
    assert abs(lag(streamed(stream, x, [1]), x) - stream.latency) <= 1  # a short filter has a phase of its own
    stream.reset()
    stream.bypass = True
    np.testing.assert_allclose(streamed(stream, x, [1])[stream.latency :], x, atol=1e-12)


def test_a_stream_keeps_shapes_and_dtypes():
    stream = Stream(16000, channels=2)
    assert stream.flush().shape == (stream.latency, 2)
    assert stream.process(np.full((100, 2), 128, np.uint8)).tolist() == [[128, 128]] * 100
    assert stream.flush().dtype == np.uint8
    with pytest.raises(VoxsiftError, match=r"\(samples, 2\)"):
        stream.process(np.zeros(100))


@pytest.mark.parametrize("latency_ms", [2, 20])
def test_bypass_and_strength_fade_in_without_a_click(latency_ms):
    hum = (0.5 * np.sin(2 * np.pi * 50 * np.arange(80000) / 16000)).astype(np.float32)
    stream, pieces = Stream(16000, latency_ms=latency_ms), []
    for second, (bypass, limit) in enumerate([(False, 40), (False, 40), (True, 40), (False, 40), (False, 6)]):
        stream.bypass, stream.max_reduction_db = bypass, limit
        pieces.append(stream.process(hum[16000 * second :][:16000]))
    y = np.concatenate(pieces)
    assert y[24000:32000].std() < 0.1 * hum.std()
    np.testing.assert_allclose(y[34000:48000], hum[34000 - stream.latency : 48000 - stream.latency], atol=1e-12)
    assert y[70000:].std() == pytest.approx(0.5 * hum.std(), rel=0.1)
    assert np.abs(np.diff(y[24000:])).max() < 1.3 * np.abs(np.diff(hum)).max()


@pytest.mark.parametrize("method", ["guided", "mmse-ggp"])
def test_the_speech_probability_follows_the_speech(method):
    (speech, x), stream, seen = example(16000, 6), Stream(16000, method=method), []
    for block in x.reshape(-1, 160):
        stream.process(block)
        seen.append(stream.speech_probability)
    seen, level = np.array(seen), speech.reshape(-1, 160).std(axis=1)
    assert 0 <= seen.min() <= seen.max() <= 1
    assert seen[level > speech.std()].mean() > seen[level == 0].mean() + 0.4


def test_streams_in_threads_share_a_model_and_nothing_else():
    signals = [example(16000, 2, seed)[1] for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda x: streamed(Stream(16000), x, [160]), signals))
    for x, y in zip(signals, together, strict=True):
        np.testing.assert_array_equal(y, streamed(Stream(16000), x, [160]))


def test_nothing_compiles_or_loads_after_construction():
    program = f"""
import numpy as np, voxsift
from numba.core import event
for method in {ALL_METHODS}:
    for latency in (None, 3):
        stream = voxsift.Stream(44100, 2, method=method, latency_ms=latency)
        with event.install_recorder("numba:compiler_lock") as recorder:
            for size in (0, 1, 441, 30000):
                block = np.random.default_rng(0).standard_normal((size, 2), np.float32)
                block.flags.writeable = False
                for x in (block, block[::2], 0 * block, (99 * block).astype("i2")):
                    stream.process(x)
                    stream.max_reduction_db, stream.bypass = size, size == 1
        assert not recorder.buffer, (method, latency)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_quality_holds_over_minutes_with_silence_and_changes_of_level():
    (speech, x), stream = example(16000, 6), Stream(16000)
    first = stream.process(x)
    for level in (30, 0, 1e-3, 1, 0, 1):
        stream.process(np.tile(x * level, 4))
    delay = stream.latency
    assert si_sdr(speech[:-delay], stream.process(x)[delay:]) > si_sdr(speech[:-delay], first[delay:]) - 1


@pytest.mark.parametrize("buffer", [bytes, bytearray, memoryview])
def test_bytes_are_not_taken_for_samples(buffer):
    with pytest.raises(VoxsiftError, match="frombuffer"):
        Stream(16000).process(buffer(bytes(320)))
