"""Taking out late reverberation by weighted prediction error (WPE).

In each bin, whatever the frames from 30 ms back and beyond predict of the present one is taken for the room's echo:

    y(t) = x(t) - W a(t),    where W minimises  sum |y(t)|^2 / variance(t)  +  RIDGE |W|^2

The taps a(t) come from all channels of a scene. The variance is the power of y, so the quiet tails count most.

Departures from plain WPE, all to spare the voice: the ridge; the variance grows while a note is held; no bin grows by
more than 3 dB; and the echo is subtracted only as far as it has proved right on frames that W had not yet seen. After
dry speech it predicts tails that never come.
"""

from typing import Any, NamedTuple

import numpy as np

from voxsift.dsp.regression import (
    CHANNEL,
    LARGEST_SCENE,
    Filters,
    accumulate,
    at,
    predict,
    record,
    regroup,
    solve,
    start_filters,
)
from voxsift.kernels.elements import copy, power
from voxsift.kernels.jit import inner
from voxsift.kernels.lanes import add, lanes, load, store
from voxsift.kernels.simd import zeros
from voxsift.stages.base import CompiledStage, Feed
from voxsift.stages.plan import SCENE, each_alone, scene_of

_MEMORY_SECONDS, _LOWEST_HZ = 10.0, 80
_RIDGE = 100.0
_HELD, _RISE = np.float32(100), np.float32(1.15)  # how much a held note counts, and how fast it comes to, per step
_DRY = -0.4  # the merit at which nothing is subtracted. Dry speech has -0.5 or less, and rooms 0 or more
_MERIT_DECAY = 0.997


class _Form(NamedTuple):
    ahead_seconds: float
    top_hz: float
    most_lags: int  # for one channel
    most_taps: int  # for a scene, unless that leaves a channel under three lags
    period: int  # steps from one solution to the next


_LIVE, _FILES = _Form(0.0, 6000, 16, 32, 16), _Form(4.0, 8000, 32, 56, 32)


class Room(CompiledStage):
    """Unless it is `causal`, each frame's filter has also learned from the next four seconds.

    Without a `plan` (see `stages.plan`), each channel is on its own.
    """

    def __init__(self, feed: Feed, *, causal: bool, plan: np.ndarray | None = None) -> None:
        framing, form = feed.framing, _LIVE if causal else _FILES
        stride = framing.stride
        step = stride * framing.hop / framing.rate
        self.look_ahead = round(form.ahead_seconds / step) * stride
        lowest, top = (int(np.searchsorted(framing.frequencies, hz)) for hz in (_LOWEST_HZ, form.top_hz))
        nearest = max(1, round(framing.size / (stride * framing.hop)))
        lags = stride * np.r_[0, nearest : nearest + form.most_lags]
        largest = 1 if plan is None else min(feed.channels, LARGEST_SCENE)
        counts = [1 + min(form.most_lags, max(3, form.most_taps // max(n, 1))) for n in range(largest + 1)]
        memory = self.look_ahead + form.period * stride
        filters = start_filters(feed.channels, top, lags, counts, kinds=1, batch=form.period, memory=memory)
        bins = filters.recent.shape[3]
        state = _State(
            stride,
            lowest,
            top,
            float(np.exp(-form.period * step / _MEMORY_SECONDS)),
            each_alone(feed.channels) if plan is None else plan,
            filters,
            zeros(*filters.recent.shape),
            zeros(feed.channels, bins),
            zeros(feed.channels, bins),
            np.zeros((feed.channels, 2)),
            zeros(2, bins),
            zeros(bins),
            zeros(bins + 2),
            feed.silence(self.look_ahead + 1),
            np.zeros(1, int),
        )
        super().__init__(feed, _run, [state])


class _State(NamedTuple):
    stride: int  # frames in a step
    lowest: int  # bin
    top: int
    decay: float  # in a period
    plan: np.ndarray
    filters: Filters
    roots: np.ndarray  # as in `accumulate`
    levels: np.ndarray  # (channels, bins): each scene's recent power
    held: np.ndarray  # (channels, bins): the power that it has kept up
    merits: np.ndarray  # (channels, 2): the power that subtracting has saved, and the power subtracted
    echo: np.ndarray  # (2, bins)
    before: np.ndarray  # (bins,): the power of x in a scene
    after: np.ndarray  # (bins + 2,): that of y, with a bin to spare at each end
    waiting: np.ndarray  # (look-ahead + 1, channels, all bins): the latest frames
    frames: np.ndarray  # (1,): how many there have been


def _run(box: Any, spectra: np.ndarray, _: np.ndarray, out: np.ndarray) -> None:
    s = box[0]
    f, ahead, channels = s.filters, len(s.waiting) - 1, spectra.shape[1]
    for t in range(len(spectra)):
        frame, audible = s.frames[0], False
        step, phase = divmod(frame, s.stride)
        record(f.recent, frame, spectra[t])
        for c in range(channels):
            copy(spectra[t, c], s.waiting[frame % (ahead + 1), c])
            copy(s.waiting[(frame + 1) % (ahead + 1), c], out[t, c])
            audible |= spectra[t, c, 1] != 0
        for first in range(channels):
            scene = scene_of(s.plan[frame & (len(s.plan) - 1)], first, SCENE)
            if scene != f.scenes[first] and audible:  # the silence after the end has no plan
                regroup(f, first, scene)
                s.merits[first, 0] = s.merits[first, 1] = 0
            members, taps, merit = f.sizes[first, 0], f.taps[first, : f.sizes[first, 1]], s.merits[first]
            share = np.float32(min(max(1 - merit[0] / (_DRY * merit[1]), 0), 1) if merit[1] > 0 else 0)
            for member in range(members):
                c = taps[member, CHANNEL]
                predict(f.recent, taps, f.weights[first], member, frame, s.echo)
                if phase == 0:
                    _judge(f.recent[frame & (len(f.recent) - 1), c], s.echo, s.before, s.after[1:], merit)
                if share > 0:
                    if ahead:
                        predict(f.recent, taps, f.weights[first], member, frame - ahead, s.echo)
                    _subtract(s.echo[0, s.lowest :], s.echo[1, s.lowest :], share, out[t, c, s.lowest : s.top])
            if members and phase == 0:
                roots, period = s.roots[frame & (len(s.roots) - 1), first, 0], f.batch.shape[1]
                if not _weigh(s.before, s.after, members, s.levels[first], s.held[first], roots):
                    continue
                for group in range(step % period, f.weights.shape[1], period):
                    accumulate(f, first, 0, group, frame, s.stride, s.roots, s.decay)
                    _fit(f.covariances[first, 0, group], len(taps), f.system, f.weights[first, group, :members])
        s.frames[0] = frame + 1


@inner
def _judge(x: np.ndarray, echo: np.ndarray, before: np.ndarray, after: np.ndarray, merit: np.ndarray) -> None:
    """Add one channel's powers to its scene's, and to its merit, in which every bin counts alike."""
    saved = subtracted = np.float32(0)
    for k in range(len(before)):
        heard, left = x[0, k] ** 2 + x[1, k] ** 2, (x[0, k] - echo[0, k]) ** 2 + (x[1, k] - echo[1, k]) ** 2
        scale = np.float32(heard > 0) / (heard + left + np.float32(1e-36))
        saved += scale * (heard - left)
        subtracted += scale * (echo[0, k] ** 2 + echo[1, k] ** 2)
        before[k] += heard
        after[k] += left
    if subtracted > 0:
        merit[0], merit[1] = _MERIT_DECAY * merit[0] + saved, _MERIT_DECAY * merit[1] + subtracted


@inner
def _subtract(real: np.ndarray, imag: np.ndarray, share: np.float32, spectrum: np.ndarray) -> None:
    for k in range(len(spectrum)):
        y = complex(spectrum[k].real - share * real[k], spectrum[k].imag - share * imag[k])
        gain = np.sqrt(min(np.float32(2) * power(spectrum[k]) / (power(y) + np.float32(1e-36)), np.float32(1)))
        spectrum[k] = complex(gain * y.real, gain * y.imag)


@inner
def _weigh(
    before: np.ndarray, after: np.ndarray, members: int, level: np.ndarray, held: np.ndarray, roots: np.ndarray
) -> bool:
    """Fill `roots` with 1 / sqrt(variance), or 0 in digital silence, and clear the powers. Was there any sound?"""
    for k in range(len(before)):
        level[k] = np.float32(0.9) * level[k] + np.float32(0.1) * before[k] + np.float32(1e-32)
        held[k] = min(before[k], _RISE * held[k] + np.float32(1e-4) * before[k])
    for k in range(len(before)):
        variance = (after[k] + after[k + 1] + after[k + 2]) / np.float32(3) + np.float32(1e-3) * level[k]
        variance += _HELD * held[k] * min(held[k] / level[k], np.float32(1)) ** 2
        roots[k] = np.sqrt(np.float32(members * (before[k] > 0)) / variance)
    for k in range(len(before)):
        before[k] = after[k + 1] = 0
    return roots[1] > 0


@inner
def _fit(covariance: np.ndarray, count: int, system: np.ndarray, weights: np.ndarray) -> None:
    """The taps at lag 0 are what the others predict."""
    members = len(weights)
    for i in range(members, count):
        for member in range(members):
            store(weights, (member, i, 0), load(covariance, (at(i, member), 0)))
        for j in range(members, i):
            store(system, (at(i, j), 0), load(covariance, (at(i, j), 0)))
        store(system, (at(i, i), 0), add(load(covariance, (at(i, i), 0)), lanes(_RIDGE)))
    solve(system, members, count, weights)
