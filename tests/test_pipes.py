"""Raw bytes: `PcmStream` and `voxsift stream`."""

import io
import itertools
import subprocess

import numpy as np
import pytest

from helpers import COMMAND, noisy, streamed
from voxsift import Stream, VoxsiftError
from voxsift.live.pcm import PcmStream, pump

WIDTHS = {"u8": 1, "s16le": 2, "s16be": 2, "s24le": 3, "s32le": 4, "f32le": 4, "f64le": 8, "mulaw": 1, "alaw": 1}


def g711(law):
    """Each code's value and its step, on the 16-bit scale, from the recommendation's tables 1 and 2."""
    bits = np.arange(256) ^ (0xFF if law == "mulaw" else 0xD5)
    sign, segment, place = 1 - 2 * (bits >> 7), bits >> 4 & 7, bits & 15
    if law == "mulaw":
        return 4 * sign * (((2 * place + 33) << segment) - 33), 8 << segment
    shift = np.maximum(segment - 1, 0)
    return 8 * sign * ((2 * place + np.where(segment, 33, 1)) << shift), 16 << shift


def piped(pcm, data, aligned=True):
    sink = io.BytesIO()
    assert pump(pcm, io.BytesIO(data), sink, aligned=aligned) == 0
    return sink.getvalue()


@pytest.mark.parametrize("law", ["mulaw", "alaw"])
def test_g711_is_decoded_cleaned_and_rounded_to_its_own_steps(law):
    values, steps = g711(law)
    x = noisy(8000) / np.abs(noisy(8000)).max() * 30000
    codes = np.r_[np.abs(x[:, None] - values).argmin(axis=1), :256].astype(np.uint8)
    linear = streamed(Stream(8000), values[codes].astype(np.int16), [160]).clip(-values.max(), values.max())
    out = np.frombuffer(piped(PcmStream(Stream(8000), law), codes.tobytes(), aligned=False), np.uint8)
    assert (np.abs(values[out] - linear) <= steps[out] / 2).all()
    assert out[0] == {"mulaw": 0xFF, "alaw": 0xD5}[law]


@pytest.mark.parametrize("name", WIDTHS)
@pytest.mark.parametrize("mono", [False, True])
def test_bytes_may_be_cut_anywhere_in_every_format(name, mono):
    random = np.random.default_rng(0)
    data = random.normal(0, 0.1, 4000).astype(f"<f{WIDTHS[name]}").tobytes() if "f" in name else random.bytes(12000)
    whole, cut = (PcmStream(Stream(8000, 2, mono=mono), name) for _ in range(2))
    edges = [0, 0, *np.sort(random.integers(len(data), size=30)), None]
    pieces = b"".join(cut.process(data[a:b]) for a, b in itertools.pairwise(edges)) + cut.flush()
    assert pieces[whole.latency_bytes :] == piped(whole, data)
    assert len(pieces) - whole.latency_bytes == len(data) // (1 + mono)


def test_samples_that_pass_full_scale_are_counted():
    x = (noisy() / np.quantile(np.abs(noisy()), 0.9)).clip(-1, 1).astype("<f4")
    whole, floats = PcmStream(Stream(16000)), PcmStream(Stream(16000), "f32le")
    whole.process((32767 * x).astype("<i2").tobytes())
    over = np.sum(np.abs(np.frombuffer(floats.process(x.tobytes()), "<f4")) > 1)
    assert (over > 50, whole.clipped, floats.clipped) == (True, pytest.approx(over, rel=0.1), 0)


def test_an_unknown_format_is_refused():
    with pytest.raises(VoxsiftError, match=r"choose from.*mulaw"):
        PcmStream(Stream(8000), "ulaw")


def test_stream_answers_each_write_at_once_and_ends_with_the_tail():
    x = (noisy(16000, 1, 2) * 32768).astype("<i2")
    words = "stream --rate 16000 --channels 2 --latency 5"
    process = subprocess.Popen([*COMMAND, *words.split()], stdin=-1, stdout=-1)
    data, answer = x.tobytes(), b""
    for start in range(0, len(data), 1001):  # cut within samples
        process.stdin.write(data[start : start + 1001])
        process.stdin.flush()
        answer += process.stdout.read(min(start + 1001, len(data)) // 4 * 4 - len(answer))
    process.stdin.close()
    y = np.frombuffer(answer + process.stdout.read(), "<i2").reshape(-1, 2)
    # Kernels may round otherwise when freshly compiled than when cached.
    np.testing.assert_allclose(y, streamed(Stream(16000, 2, latency_ms=5), x, [160]), rtol=0, atol=1)
    assert process.wait() == 0


@pytest.mark.parametrize("name", ["u8", "s24le", "f32le", "mulaw", "alaw"])
def test_stream_formats_pass_through_aligned(name):
    data = noisy()[:3000].tobytes() if name == "f32le" else np.random.default_rng(0).bytes(9000)
    data = data.replace(b"\x7f", b"\xff") if name == "mulaw" else data  # which has two zeros
    words = f"stream --rate 8000 --format {name} --align --max-reduction 0"
    assert subprocess.run([*COMMAND, *words.split()], input=data, capture_output=True, check=True).stdout == data


def test_stream_exits_quietly_when_its_reader_goes(tmp_path):
    Stream(8000)  # so that it has no compiling to announce
    (tmp_path / "raw").write_bytes(bytes(1 << 20))
    with (tmp_path / "raw").open() as source:
        process = subprocess.Popen([*COMMAND, "stream", "--rate", "8000"], stdin=source, stdout=-1, stderr=-1)
        process.stdout.read(10)
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, b"")
