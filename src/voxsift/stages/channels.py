"""Following a plan (see `stages.plan`) on either side of the method, and making one channel of several."""

from typing import Any

import numpy as np

from voxsift.kernels.jit import inner
from voxsift.stages.base import CompiledStage, Feed, Stage, copy_bins, power
from voxsift.stages.plan import BOND, COPY, INVERSE, LEADER, SCENE, each_alone


class Thin(CompiledStage):
    """Silences the channels that need no cleaning of their own, which the method then passes at little cost.

    Those are copies, and with `leaders_only` all followers.
    """

    def __init__(self, feed: Feed, plan: np.ndarray, *, leaders_only: bool) -> None:
        super().__init__(feed, _thin, [(plan, np.zeros(1, int), int(leaders_only))])


class Link(CompiledStage):
    """Gives the channels of each scene in `method`'s input one complex gain per bin, and restores copies.

    The gain keeps as much energy as the cleaned channels hold together, and turns the phase as they do on average.
    """

    def __init__(self, feed: Feed, method: Stage, plan: np.ndarray) -> None:
        self.beside = method
        super().__init__(feed, _link, [(plan, np.zeros(1, int), np.zeros((4, feed.framing.bins)))])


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
                copy_bins(spectra[t, c], out[t, c])
    frames[0] += len(out)


def _link(box: Any, cleaned: np.ndarray, noisy: np.ndarray, out: np.ndarray) -> None:
    plan, frames, sums = box[0]
    for t in range(len(out)):
        row, linked = plan[(frames[0] + t) & (len(plan) - 1)], -1
        for c in range(len(row)):
            leader = row[c, LEADER]
            if row[c, BOND] == SCENE and leader != c:
                if leader != linked:
                    _share_gain(row, leader, noisy[t], cleaned[t], sums)
                    _apply(sums, noisy[t, leader], out[t, leader])
                    linked = leader
                _apply(sums, noisy[t, c], out[t, c])
            else:
                copy_bins(cleaned[t, c], out[t, c])
        for c in range(len(row)):
            if row[c, BOND] >= COPY:
                source, sign = out[t, row[c, LEADER]], np.float32(-1 if row[c, BOND] == INVERSE else 1)
                for k in range(len(source)):
                    out[t, c, k] = complex(sign * source[k].real, sign * source[k].imag)
    frames[0] += len(out)


@inner
def _share_gain(row: np.ndarray, leader: int, noisy: np.ndarray, cleaned: np.ndarray, sums: np.ndarray) -> None:
    """Leave the gain in the first two rows of `sums`, as real and imaginary parts."""
    re, im, kept, total = sums[0], sums[1], sums[2], sums[3]
    for k in range(len(re)):
        re[k], im[k], kept[k], total[k] = 1e-100, 0, 0, 1e-100
    for c in range(leader, len(row)):
        if c == leader or (row[c, LEADER] == leader and row[c, BOND] == SCENE):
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
