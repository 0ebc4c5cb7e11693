"""Following a plan (see `stages.plan`) on either side of the method, and making one channel of several."""

from typing import Any

import numpy as np

from voxsift.dsp.regression import LARGEST_SCENE
from voxsift.kernels.elements import copy, power
from voxsift.kernels.jit import inner
from voxsift.stages.base import CompiledStage, Feed, Stage
from voxsift.stages.plan import BOND, COPY, INVERSE, LEADER, LOOSE, SCENE, each_alone

_CENTRE_SECONDS, _CENTRE_BINS = 0.1, 256
_SIDE = 0.35  # speech is centred if the channels' difference has less than this share of their sum's power
_FAINTEST = 0.003  # the share of the sound that must have been kept


class Thin(CompiledStage):
    """Silences the channels that need no cleaning of their own, which the method then passes at little cost.

    Those are copies, and with `leaders_only` all followers.
    """

    def __init__(self, feed: Feed, plan: np.ndarray, *, leaders_only: bool) -> None:
        super().__init__(feed, _thin, [(plan, np.zeros(1, int), int(leaders_only))])


class Link(CompiledStage):
    """Gives the channels of each scene in `method`'s input one complex gain per bin, and restores copies.

    The gain keeps as much energy as the cleaned channels hold together, and turns the phase as they do on average.
    It takes time to find a scene, so channels that the plan has not judged share a gain while their speech is centred.
    """

    def __init__(self, feed: Feed, method: Stage, plan: np.ndarray) -> None:
        self.beside = method
        decay = 1 - feed.framing.hop / feed.framing.rate / _CENTRE_SECONDS
        work = np.zeros((4, feed.framing.bins)), np.zeros(feed.channels, int)
        state = plan, np.zeros(1, int), *work, np.zeros((feed.channels, LARGEST_SCENE, 3)), decay
        super().__init__(feed, _link, [state])


class Mix(CompiledStage):
    """The sum of the leaders in `plan`, or else the mean of all channels. `shares` is as a `Synthesiser` takes it."""

    def __init__(self, feed: Feed, plan: np.ndarray | None = None) -> None:
        share, plan = (1 / feed.channels, each_alone(feed.channels)) if plan is None else (1.0, plan)
        self.shares = np.zeros(plan.shape[:2], np.float32)
        super().__init__(feed, _mix, [(plan, np.zeros(1, int), share, self.shares)], channels=1)


def _thin(box: Any, spectra: np.ndarray, _: np.ndarray, out: np.ndarray) -> None:
    plan, frames, leaders_only = box[0]
    for t in range(len(out)):
        row = plan[(frames[0] + t) & (len(plan) - 1)]
        for c in range(len(row)):
            if row[c, BOND] >= COPY or (leaders_only and row[c, LEADER] != c):
                for k in range(out.shape[2]):
                    out[t, c, k] = 0
            else:
                copy(spectra[t, c], out[t, c])
    frames[0] += len(out)


def _link(box: Any, cleaned: np.ndarray, noisy: np.ndarray, out: np.ndarray) -> None:
    plan, frames, sums, leaders, recent, decay = box[0]
    for t in range(len(out)):
        row, linked = plan[(frames[0] + t) & (len(plan) - 1)], -1
        for c in range(len(row)):
            leaders[c] = c
            if row[c, BOND] == SCENE:
                leaders[c] = leaders[row[c, LEADER]]
            for first in range(c - c % LARGEST_SCENE, c if row[c, BOND] == LOOSE else 0):
                if leaders[first] != first or row[first, BOND] >= COPY:
                    continue
                if _centred(noisy[t], cleaned[t], first, c, recent[first, c - first], decay):
                    leaders[c] = first
                    break
        for c in range(len(row)):
            leader = leaders[c]
            if leader != c:
                if leader != linked:
                    _share_gain(leaders, leader, noisy[t], cleaned[t], sums)
                    _apply(sums, noisy[t, leader], out[t, leader])
                    linked = leader
                _apply(sums, noisy[t, c], out[t, c])
            else:
                copy(cleaned[t, c], out[t, c])
        for c in range(len(row)):
            if row[c, BOND] >= COPY:
                source, sign = out[t, row[c, LEADER]], np.float32(-1 if row[c, BOND] == INVERSE else 1)
                for k in range(len(source)):
                    out[t, c, k] = complex(sign * source[k].real, sign * source[k].imag)
    frames[0] += len(out)


@inner
def _centred(noisy: np.ndarray, cleaned: np.ndarray, one: int, other: int, recent: np.ndarray, decay: float) -> bool:
    """Whether two channels have lately been nearly equal, in the bins that were kept of either."""
    a, b, kept_a, kept_b = noisy[one], noisy[other], cleaned[one], cleaned[other]
    mid = side = total = np.float32(0)
    for k in range(min(len(a), _CENTRE_BINS)):
        both = power(a[k]) + power(b[k])
        share = (power(kept_a[k]) + power(kept_b[k])) / (both + np.float32(1e-36))
        mid += share * power(a[k] + b[k])
        side += share * power(a[k] - b[k])
        total += both
    if total > 0:
        recent[0], recent[1], recent[2] = decay * recent[0] + mid, decay * recent[1] + side, decay * recent[2] + total
    return bool(recent[1] < _SIDE * recent[0] and recent[0] > _FAINTEST * recent[2])


@inner
def _share_gain(leaders: np.ndarray, leader: int, noisy: np.ndarray, cleaned: np.ndarray, sums: np.ndarray) -> None:
    """Leave the gain in the first two rows of `sums`, as real and imaginary parts."""
    re, im, kept, total = sums[0], sums[1], sums[2], sums[3]
    for k in range(len(re)):
        re[k], im[k], kept[k], total[k] = 1e-100, 0, 0, 1e-100
    for c in range(leader, len(leaders)):
        if leaders[c] == leader:
            before, after = noisy[c], cleaned[c]
            for k in range(len(re)):
                re[k] += after[k].real * before[k].real + after[k].imag * before[k].imag
                im[k] += after[k].imag * before[k].real - after[k].real * before[k].imag
            for k in range(len(re)):
                kept[k] += power(after[k])
                total[k] += power(before[k])
    for k in range(len(re)):
        scale = np.sqrt(kept[k] / (total[k] * (re[k] * re[k] + im[k] * im[k])))
        re[k], im[k] = scale * re[k], scale * im[k]


@inner
def _apply(gain: np.ndarray, spectrum: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(out)):
        out[k] = complex(gain[0, k], gain[1, k]) * spectrum[k]


def _mix(box: Any, spectra: np.ndarray, _: np.ndarray, out: np.ndarray) -> None:
    plan, frames, whole, shares = box[0]
    for t in range(len(out)):
        slot = (frames[0] + t) & (len(plan) - 1)
        for k in range(out.shape[2]):
            out[t, 0, k] = 0
        for c in range(spectra.shape[1]):
            share = shares[slot, c] = np.float32(whole * (plan[slot, c, LEADER] == c))
            for k in range(out.shape[2] if share else 0):
                out[t, 0, k] += share * spectra[t, c, k]
    frames[0] += len(out)
