"""Telling, from the signal so far, which channels hear one scene. Two channels do if both of these hold:

- They are *related*: in many bins their phases keep a difference that chance would not give.
- Neither *lacks* the other's speech. People on their own microphones are related too, but each is far louder in one.

Speech is what a *scout* keeps: the method in its live form, on one channel. Scouts rest where they would learn nothing.
"""

from typing import NamedTuple

import numpy as np

from voxsift.dsp.regression import LARGEST_SCENE
from voxsift.kernels.jit import inner
from voxsift.stages.base import power
from voxsift.stages.plan import BOND, COPY, INVERSE, LEADER, LOOSE, SCENE

STEPS = 2
"""Steps of 10 ms in a turn of the survey. Closer frames overlap too much to be fresh evidence."""

APART = 2
"""After LEADER and BOND in a verdict: whether the channel lacks, or is lacked by, a leader that it is related to."""

_LOWEST, _BANDS, _BAND = 4, 8, 12  # bins: 125 Hz to 3.1 kHz
_BINS = _BANDS * _BAND
_DECAY, _FAST_DECAY = 0.994, 0.93
_YOUTH, _WAKEFUL = 75, 150  # turns: for which channels count as related, and for which a scout stays awake
_CHANCE = 6.0  # a bin is coherent if its sum has this many times the power of a random walk's
_RELATED, _UNRELATED = 0.25, 0.08  # shares of bins that are coherent
_MARGIN = 4.0  # sound is lacking if the other channel is this much weaker in its band, noise included
_LACKING, _SHARING = 0.3, 0.15  # shares of speech that is lacking
_ODD = 0.25  # a follower's scout wakes if this share of a pair's sound is the follower's alone
_HINT, _PROOF = 1.5, 6.0  # turns of speech that can part two channels, and that can join them

_PAIR = np.dtype(
    [(name, float) for name in ("turns", "speech", "lacked", "evidence", "sound", "unshared", "related", "lacking")]
)


class Survey(NamedTuple):
    """The second axis of `pairs` and `sums` is how much later the other channel comes."""

    verdict: np.ndarray  # (channels, 3)
    listening: np.ndarray  # (channels,): whether its scout is to run
    wakeful: np.ndarray  # (channels,): turns for which a follower's scout will
    twins: np.ndarray  # (3, channels): the first channel that each has equalled, the sign (0 if unknown), and scratch
    pairs: np.ndarray  # (channels, LARGEST_SCENE) of _PAIR
    sums: np.ndarray  # (channels, LARGEST_SCENE, 3, _BINS): of the products of `units`, re and im, and of their power
    units: np.ndarray  # (channels, 3, _BINS): the frame, re and im, shrunk to at most 1; and the usual power
    bands: np.ndarray  # (channels, 2, _BANDS): the power heard, and kept


def start_survey(channels: int) -> Survey:
    return Survey(
        np.array([(c, LOOSE, 0) for c in range(channels)], np.int8),
        np.ones(channels, int),
        np.zeros(channels, int),
        np.zeros((3, channels), int),
        np.zeros((channels, LARGEST_SCENE), _PAIR),
        np.zeros((channels, LARGEST_SCENE, 3, _BINS), np.float32),
        np.zeros((channels, 3, _BINS), np.float32),
        np.zeros((channels, 2, _BANDS)),
    )


@inner
def find_twins(twins: np.ndarray, verdict: np.ndarray, listening: np.ndarray, spectra: np.ndarray) -> None:
    """Follow which channels have been equal or opposite in every frame, this one included."""
    source, sign, earlier = twins[0], twins[1], twins[2]
    for c in range(len(source) - 1, 0, -1):  # so that the channels before it still have their old sources and signs
        if source[c] == c:
            continue
        earlier[c], source[c] = source[c], c
        for other in range(earlier[c], c):
            if source[other] != earlier[c]:
                continue
            equal = opposite = True
            for k in range(spectra.shape[1]):
                x, y = spectra[c, k], spectra[other, k]
                equal &= (x.real == y.real) & (x.imag == y.imag)
                opposite &= (x.real == -y.real) & (x.imag == -y.imag)
            known = sign[c] * (1 if other == earlier[c] else sign[other])
            if (equal and known >= 0) or (opposite and known <= 0):
                source[c], sign[c] = other, known if known else int(equal) - int(opposite)
                break
        twin = source[c] != c
        verdict[c, LEADER], verdict[c, BOND] = source[c], (INVERSE if sign[c] < 0 else COPY) if twin else LOOSE
        listening[c] = not twin


@inner
def survey(s: Survey, spectra: np.ndarray, kept: np.ndarray) -> None:
    """Take a turn, on a frame and what the scouts that are listening kept of it."""
    for c in range(len(spectra)):
        heard, speech, units = spectra[c, _LOWEST:], kept[c, _LOWEST:], s.units[c]
        for k in range(_BINS):
            own = power(heard[k])
            usual = units[2, k]
            units[2, k] = np.float32(0.95) * usual + np.float32(0.05) * min(own, 100 * usual if usual > 1e-30 else own)
            scale = np.float32(1) / np.sqrt(own + units[2, k] + np.float32(1e-32))
            units[0, k], units[1, k] = scale * heard[k].real, scale * heard[k].imag
        for band in range(_BANDS):
            before = after = 0.0
            for k in range(band * _BAND, (band + 1) * _BAND):
                before, after = before + power(heard[k]), after + power(speech[k])
            s.bands[c, 0, band], s.bands[c, 1, band] = before, min(before, after) if s.listening[c] else 0.0
    for c in range(len(spectra)):
        s.listening[c] = s.verdict[c, APART] = 0
    for c in range(len(spectra)):
        if s.verdict[c, BOND] >= COPY:
            continue
        leader, bond, wanted, odd = c, LOOSE, False, False
        for first in range(c - c % LARGEST_SCENE, c):
            if s.verdict[first, BOND] >= COPY:
                continue
            pair = s.pairs[first, c - first]
            _compare_phases(pair, s.units[first], s.units[c], s.sums[first, c - first])
            _compare_levels(pair, s.bands[first], s.bands[c])
            if leader == c and s.verdict[first, LEADER] == first and (pair.related or pair.turns < _YOUTH):
                s.listening[first] = wanted = True
                if pair.lacking:
                    s.verdict[c, APART] = 1
                elif pair.related or pair.unshared <= 3 * _ODD * pair.sound:
                    leader, bond = first, SCENE if pair.related and pair.evidence > _PROOF else LOOSE
                    odd = pair.unshared > _ODD * pair.sound
        s.verdict[c, LEADER], s.verdict[c, BOND] = leader, bond
        s.wakeful[c] = _WAKEFUL if odd else max(s.wakeful[c] - 1, 0)
        s.listening[c] = wanted and (bond == LOOSE or s.wakeful[c] > 0 or s.verdict[c, APART] > 0)


@inner
def _compare_phases(pair: np.record, a: np.ndarray, b: np.ndarray, sums: np.ndarray) -> None:
    coherent, total, decay = 0, np.float32(0), np.float32(_DECAY)
    for k in range(_BINS):
        total += a[0, k] * a[0, k] + b[0, k] * b[0, k]
    if total == 0:
        return
    for k in range(_BINS):
        re, im = a[0, k] * b[0, k] + a[1, k] * b[1, k], a[1, k] * b[0, k] - a[0, k] * b[1, k]
        sums[0, k] = decay * sums[0, k] + re + np.float32(1e-15)
        sums[1, k] = decay * sums[1, k] + im + np.float32(1e-15)
        sums[2, k] = decay * decay * sums[2, k] + re * re + im * im + np.float32(1e-15)
        coherent += sums[0, k] * sums[0, k] + sums[1, k] * sums[1, k] > np.float32(_CHANCE) * sums[2, k]
    pair.turns += 1
    pair.related = coherent > _BINS * (_UNRELATED if pair.related else _RELATED)


@inner
def _compare_levels(pair: np.record, a: np.ndarray, b: np.ndarray) -> None:
    sound = speech = lacked = unshared = 0.0
    for band in range(_BANDS):
        sound += a[0, band] + b[0, band]
        speech += a[1, band] + b[1, band]
        lacked += max(a[1, band] - _MARGIN * b[0, band], 0) + max(b[1, band] - _MARGIN * a[0, band], 0)
        unshared += max(b[0, band] - _MARGIN * a[0, band], 0)
    if sound == 0:
        return
    if sound > 100 * pair.sound > 0:  # it may be a click, which would be remembered for minutes
        pair.sound *= 10
        return
    pair.sound, pair.unshared = _FAST_DECAY * pair.sound + sound, _FAST_DECAY * pair.unshared + unshared
    share = speech / sound
    decay = 1 - 0.02 * share  # a pause forgets nothing
    pair.speech, pair.lacked = decay * pair.speech + speech, decay * pair.lacked + lacked
    pair.evidence += share
    pair.lacking = pair.evidence > _HINT and pair.lacked > (_SHARING if pair.lacking else _LACKING) * pair.speech
