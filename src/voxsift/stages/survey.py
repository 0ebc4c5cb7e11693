"""Telling, from the signal so far, which channels hear one scene. Two channels do if both of these hold:

- They are *related*: in many bins their phases keep a difference that chance would not give.
- Neither *lacks* the other's speech. People on their own microphones are related too, but each is louder in one.
  Microphones that are *close*, so that low noise reaches both in phase, may differ more: a head may be between them.

Speech is what a *scout* keeps: the method in its live form, on one channel. Scouts rest where they would learn nothing.
"""

from typing import NamedTuple

import numpy as np

from voxsift.dsp.regression import LARGEST_SCENE
from voxsift.kernels.elements import power
from voxsift.kernels.jit import inner
from voxsift.stages.plan import APART, BOND, COPY, INVERSE, LEADER, LOOSE, SCENE

STEPS = 2
"""Steps of 10 ms in a turn of the survey. Closer frames overlap too much to be fresh evidence."""

_LOWEST, _BANDS, _BAND = 4, 8, 12  # bins: 125 Hz to 3.1 kHz
_BINS = _BANDS * _BAND
_DECAY, _FAST_DECAY = 0.994, 0.93
_YOUTH, _WAKEFUL = 75, 150  # turns: for which channels count as related, and for which a scout stays awake
_CHANCE = 6.0  # a bin is coherent if its sum has this many times the power of a random walk's
_RELATED, _UNRELATED = 0.25, 0.08  # shares of bins that are coherent
_MARGIN, _FAR_MARGIN = 4.0, 1.6  # sound is lacking if the other channel's band is this much weaker, noise included
_LOW_BINS, _CLOSE = 6, 0.3  # the correlation, up to 300 Hz, of the noise at close microphones
_LACKING, _SHARING = 0.3, 0.15  # shares of speech that is lacking
_ODD = 0.25  # if this share of a pair's sound is the later channel's alone, it needs proof to follow, and a scout
_SETTLED, _REST = 500, 3  # turns apart, after which scouts rest this many seconds for each that they listen
_HINT, _PROOF = 1.5, 6.0  # turns of speech that can part two channels, and that can join them

_FIELDS = "turns speech lacked lacked_far evidence sound unshared low in_phase related lacking"
_PAIR = np.dtype([(name, float) for name in _FIELDS.split()])


class Survey(NamedTuple):
    """The second axis of `pairs` and `sums` is how much later the other channel comes."""

    verdict: np.ndarray  # (channels, 2): a frame of a plan
    listening: np.ndarray  # (channels,): whether its scout is to run
    wakeful: np.ndarray  # (channels,): turns for which a follower's scout will
    twins: np.ndarray  # (3, channels): the first channel that each has equalled, the sign (0 if unknown), and scratch
    pairs: np.ndarray  # (channels, LARGEST_SCENE) of _PAIR
    sums: np.ndarray  # (channels, LARGEST_SCENE, 3, _BINS): of the products of `units`, re and im, and of their power
    units: np.ndarray  # (channels, 3, _BINS): the frame, re and im, shrunk to at most 1; and the usual power
    bands: np.ndarray  # (channels, 2, _BANDS): the power heard, and kept


def start_survey(channels: int) -> Survey:
    return Survey(
        np.array([(c, LOOSE) for c in range(channels)], np.int8),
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
        s.listening[c] = 0
    for c in range(len(spectra)):
        if s.verdict[c, BOND] >= COPY:
            continue
        leader, bond, odd = c, LOOSE, False
        for first in range(c - c % LARGEST_SCENE, c):
            if s.verdict[first, BOND] >= COPY:
                continue
            pair = s.pairs[first, c - first]
            _compare_phases(pair, s.units[first], s.units[c], s.sums[first, c - first])
            _compare_noise(pair, s.units[first], s.units[c], s.bands[first], s.bands[c])
            _compare_levels(pair, s.bands[first], s.bands[c])
            if leader == c and s.verdict[first, LEADER] == first and (pair.related or pair.turns < _YOUTH):
                proven = pair.related and pair.evidence > _PROOF
                if pair.lacking < _SETTLED or pair.lacking // 50 % (_REST + 1) == 0:
                    s.listening[first] = 1
                    s.listening[c] |= pair.lacking > 0 or not proven
                if pair.lacking:
                    bond = APART
                elif proven or pair.unshared <= (3 if pair.related else 1) * _ODD * pair.sound:
                    leader, bond = first, SCENE if proven else LOOSE
                    odd = pair.unshared > _ODD * pair.sound
        s.verdict[c, LEADER], s.verdict[c, BOND] = leader, bond
        s.wakeful[c] = _WAKEFUL if odd else max(s.wakeful[c] - 1, 0)
        s.listening[c] |= bond == SCENE and s.wakeful[c] > 0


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
def _compare_noise(pair: np.record, a: np.ndarray, b: np.ndarray, bands_a: np.ndarray, bands_b: np.ndarray) -> None:
    weight = (1 - max(bands_a[1, 0] / (bands_a[0, 0] + 1e-60), bands_b[1, 0] / (bands_b[0, 0] + 1e-60))) ** 4
    pair.low, pair.in_phase = _DECAY * pair.low + 1e-9, _DECAY * pair.in_phase + 1e-9
    for k in range(_LOW_BINS):
        pair.low += weight * (a[0, k] ** 2 + a[1, k] ** 2 + b[0, k] ** 2 + b[1, k] ** 2) / 2
        pair.in_phase += weight * (a[0, k] * b[0, k] + a[1, k] * b[1, k])


@inner
def _compare_levels(pair: np.record, a: np.ndarray, b: np.ndarray) -> None:
    sound = speech = lacked = lacked_far = unshared = 0.0
    for band in range(_BANDS):
        sound += a[0, band] + b[0, band]
        speech += a[1, band] + b[1, band]
        for kept, heard in (a[1, band], b[0, band]), (b[1, band], a[0, band]):
            lacked += max(kept - _MARGIN * heard, 0)
            lacked_far += max(kept - _FAR_MARGIN * heard, 0)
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
    pair.lacked_far, pair.evidence = decay * pair.lacked_far + lacked_far, pair.evidence + share
    lacked = pair.lacked if abs(pair.in_phase) > _CLOSE * pair.low else pair.lacked_far
    if pair.evidence > _HINT and lacked > _LACKING * pair.speech:
        pair.lacking += 1  # the turns for which it has been beyond doubt
    else:
        pair.lacking = pair.lacking > 0 and lacked > _SHARING * pair.speech
