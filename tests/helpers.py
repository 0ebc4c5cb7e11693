import sys
import time
from functools import cache

import numpy as np
import pytest
import soundfile

from voxsift.evaluation.synthetic import noisy_speech

COMMAND = [sys.executable, "-m", "voxsift"]
ALL_METHODS = ["guided", "parametric", "nonparametric", "mmse-ggp", "cepstral", "semi-supervised"]
LEARNERS = [method for method in ALL_METHODS if method != "mmse-ggp"]


@cache
def example(rate=16000, seconds=2.0, seed=0):
    """Synthetic speech, alone and in noise. Read-only, since they are shared."""
    signals = noisy_speech(rate, seconds, seed)
    for signal in signals:
        signal.flags.writeable = False
    return signals


def noisy(rate=16000, seconds=2.0, channels=None):
    if channels is None:
        return example(rate, seconds)[1]
    return np.stack([np.roll(example(rate, seconds)[1], 997 * channel) for channel in range(channels)], axis=1)


def write(path, samples, rate=16000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def error_db(actual, expected):
    """The level of the difference, relative to `expected`."""
    assert actual.shape == expected.shape
    actual, expected = actual.astype(float), expected.astype(float)
    return 10 * np.log10((np.sum((actual - expected) ** 2) + 1e-300) / np.sum(expected**2))


def change_db(after, before):
    return 20 * np.log10(after.std() / before.std() + 1e-9)


def same_sound(path, other):
    """To the last bit but one, since kernels may round otherwise when freshly compiled than when cached."""
    ours, theirs = (soundfile.read(p, dtype="int16")[0].astype(int) for p in (path, other))
    return ours.shape == theirs.shape and np.abs(ours - theirs).max() <= 1


def lag(actual, expected):
    size = 2 * max(len(actual), len(expected))
    correlation = np.fft.irfft(np.fft.rfft(actual, size) * np.fft.rfft(expected, size).conj())
    return (int(np.argmax(correlation)) + size // 2) % size - size // 2


def streamed(stream, samples, sizes):
    """The stream's whole output, its flush included, fed in blocks that cycle through `sizes`."""
    pieces, at = [], 0
    while at < len(samples):
        block = samples[at : at + sizes[len(pieces) % len(sizes)]]
        pieces.append(stream.process(block))
        assert pieces[-1].shape == block.shape
        at += len(block)
    return np.concatenate([*pieces, stream.flush()])


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def names(folder):
    """Every file below `folder`, hidden ones too, except the record of finished work."""
    return sorted(
        p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file() and "voxsift-done" not in p.name
    )


def reaches(value, target, *, so_far=None):
    """Asserts that `value` is at least `target`. Where the bundled weights are known to fall short, `so_far` is the
    least that they may give, and anything in between is reported as an expected failure."""
    assert value >= (target if so_far is None else so_far)
    if value < target:
        pytest.xfail(f"the bundled weights give {value:.3g}, and the target is {target:.3g}")
