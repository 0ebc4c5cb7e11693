"""Scores, and a cache for whatever is slow and depends only on its arguments, such as the samples that it is given."""

from pathlib import Path

import joblib
import numpy as np

from voxsift.evaluation.scores import pesq, si_sdr, stoi

remembered = joblib.Memory(Path(__file__).parents[1] / "runs/cache", verbose=0).cache


def scores(clean, test, rate=16000):
    """PESQ, STOI and SI-SDR."""
    return _scores(np.ascontiguousarray(clean), np.ascontiguousarray(test), rate)


def cell(values, sign=""):
    """All of `scores`, or the first two."""
    return " / ".join(f"{value:{sign}.{digits}f}" for value, digits in zip(values, (2, 3, 1), strict=False))


def mean_scores(pairs, clean):
    """The mean `scores` of the first channel that `clean` makes of each (clean, noisy), at 16 kHz."""
    return np.mean([scores(_first(speech), _first(clean(x))) for speech, x in pairs], axis=0)


def _first(x):
    return x.reshape(len(x), -1)[:, 0]


@remembered
def _scores(clean, test, rate):
    return np.array([score(clean, test, rate) for score in (pesq, stoi, si_sdr)])
