"""Filtering the channels of a scene together, so that each has less noise and the same speech.

The scouts' gain m says how much of each bin is speech. It sorts the taps a(t) into two covariances: R_s with weights
m^4, and R_n with (1 - m)^4. Each channel c then gets the speech-distortion-weighted Wiener filter

    (R_s + mu R_n) W = R_s e_c

which needs no geometry, and keeps each talker's place. Where there is much noise mu shrinks, and W is scaled back up
to the speech's level: it steers, and leaves the turning down to the method. Otherwise it would swallow each sound
that is new to a bin. A talker who moves, or whom W has not heard yet, could still be lost. So each frame gets back as
much of what W removed as the scouts hold to be speech, and bins with next to no noise get it all back.
"""

from typing import Any, NamedTuple

import numpy as np

from voxsift.dsp.regression import (
    CHANNEL,
    LARGEST_SCENE,
    Filters,
    accumulate,
    at,
    entry,
    predict,
    record,
    regroup,
    solve,
    start_filters,
)
from voxsift.kernels.boxes import call
from voxsift.kernels.elements import copy, power
from voxsift.kernels.jit import inner
from voxsift.kernels.lanes import Lanes, add, add_dot, add_times, lanes, lanewise, load, scaled, store
from voxsift.kernels.simd import zeros
from voxsift.stages.base import CompiledStage, Feed
from voxsift.stages.plan import APART, BOND, COPY, FRAMES, LEADER, LOOSE, SCENE, scene_of
from voxsift.stages.survey import STEPS, Survey, find_twins, start_survey, survey

_BINS = 256
_SPEECH, _NOISE = range(2)
_MEMORY = 700  # steps
_MOST_NOISE = 7.0  # mu shrinks where mu R_n would be more than this many times R_s
_MOST_RESTORED = 3.0  # the most by which W is scaled back up
_PRIOR = 1.0  # steps' worth of speech from every direction, which draws a young W towards e_c
_VARIETY = 0.003  # a bin is filtered in full once this share of a channel is its own
_BURST = 1e3  # a frame this far above the recent peak may be a click, which would swamp the covariances


class _Form(NamedTuple):
    ahead: int  # steps, like the next three
    lags: tuple[int, ...]
    period: int  # from one solution to the next
    spacing: int  # between the frames that it learns from
    most_taps: int
    mu: float  # more removes more noise, and more of a talker who has just moved, unless it has heard ahead


_LIVE, _FILES = _Form(0, (0, 2, 4), 16, 2, 24, 1.3), _Form(400, (0, 1, -1, 3, -3, 5, -5, 7), 64, 2, 32, 3.5)


class Microphones(CompiledStage):
    """Decides which channels hear one scene, as `plan` (see `stages.plan`), and filters those. Others pass untouched.

    `scouts` is the method in a form that is causal, and has a routine for each channel. With `leaders_only`, the other
    channels of a scene are not wanted. Unless it is `causal`, it learns from the next four seconds too.
    """

    def __init__(self, feed: Feed, scouts: CompiledStage, *, causal: bool, leaders_only: bool) -> None:
        framing, form, channels = feed.framing, _LIVE if causal else _FILES, feed.channels
        stride = framing.stride
        self.look_ahead, self._scouts = form.ahead * stride, scouts
        self.plan = np.zeros((FRAMES, channels, 2), np.int8)
        counts = [min(len(form.lags), form.most_taps // max(n, 1)) for n in range(min(channels, LARGEST_SCENE) + 1)]
        lags, bins = stride * np.array(form.lags), min(_BINS, framing.bins - 1)
        memory = self.look_ahead + form.period * stride
        filters = start_filters(channels, bins, lags, counts, kinds=2, batch=form.period // form.spacing, memory=memory)
        state = _State(
            stride,
            form.period,
            int(-lags.min()),
            form.period + max(form.lags) - min(form.lags),
            1 if leaders_only else LARGEST_SCENE,
            form.mu,
            np.array([scouts.routines[c].addresses for c in range(channels)]),
            feed.silence(1),
            start_survey(channels),
            np.zeros((self.look_ahead + 1, channels, 2), np.int8),
            self.plan,
            filters,
            zeros(*filters.recent.shape),
            zeros(*filters.recent.shape),
            zeros(channels, filters.recent.shape[3]),
            np.zeros(channels),
            np.zeros(channels),
            np.zeros(channels),
            np.zeros((channels, 2)),
            zeros(*filters.recent.shape[2:]),
            feed.silence(self.look_ahead + 1),
            np.zeros(2, int),
        )
        super().__init__(feed, _run, [state])


class _State(NamedTuple):
    stride: int  # frames in a step
    period: int  # in steps
    lead: int  # frames by which the earliest tap is ahead
    reach: int  # steps for which a frame is among the taps of a batch
    outputs: int  # the most that a scene needs
    mu: float
    scouts: np.ndarray  # (channels, 2): their addresses
    kept: np.ndarray  # (1, channels, all bins): what they made of the latest frame
    survey: Survey
    verdicts: np.ndarray  # (look-ahead + 1, channels, 2): the survey's, on the latest frames
    plan: np.ndarray
    filters: Filters
    roots: np.ndarray  # as in `accumulate`
    masks: np.ndarray  # the same ring, with planes for each bin's weight and its m^2
    levels: np.ndarray  # (channels, bins): each scene's usual power
    peaks: np.ndarray  # (channels,): that of a recent loud frame
    ages: np.ndarray  # (channels,): steps of sound since it began
    pauses: np.ndarray  # (channels,): steps for which it must not learn
    losses: np.ndarray  # (channels, 2): of what each filter removed lately, the part that was noise, and all of it
    work: np.ndarray  # (2, bins)
    waiting: np.ndarray  # (look-ahead + 1, channels, all bins): the latest frames
    frames: np.ndarray  # (2,): how many there have been, and the step of the latest sound


def _run(box: Any, spectra: np.ndarray, _: np.ndarray, out: np.ndarray) -> None:
    s = box[0]
    f, ahead, channels = s.filters, len(s.waiting) - 1, spectra.shape[1]
    verdict, listening, period = s.survey.verdict, s.survey.listening, s.period
    for t in range(len(spectra)):
        frame, now, heard, audible = s.frames[0], spectra[t : t + 1], spectra[t], False
        step, phase = divmod(frame, s.stride)
        slot, due = frame & (len(s.roots) - 1), (frame - ahead) & (len(s.roots) - 1)
        row = s.plan[(frame - ahead) & (len(s.plan) - 1)]
        find_twins(s.survey.twins, verdict, listening, heard)
        record(f.recent, frame, heard)
        for c in range(channels):
            if listening[c]:
                call((s.scouts[c, 0], s.scouts[c, 1]), (now, now, s.kept))
            copy(heard[c], s.waiting[frame % (ahead + 1), c])
            copy(s.waiting[(frame + 1) % (ahead + 1), c], out[t, c])
            audible |= heard[c, 1] != 0
        if audible:
            s.frames[1] = step
        _settle(verdict, s.verdicts, frame, row)
        for first in range(channels):
            scene = scene_of(verdict, first, LOOSE)
            if scene != f.scenes[first]:
                regroup(f, first, scene)
                s.ages[first] = 0
            members, taps, weights = f.sizes[first, 0], f.taps[first, : f.sizes[first, 1]], f.weights[first]
            if members < 2:
                continue
            roots, mask, outputs = s.roots[slot, first], s.masks[slot, first], min(members, s.outputs)
            level, pace = s.levels[first], 0.01 / s.stride
            loudness = _weigh(heard, s.kept[0], listening, taps[:members], level, pace, roots, mask)
            if phase == 0:
                peak = s.peaks[first] if s.peaks[first] > 0 else loudness
                s.pauses[first] = s.reach if loudness > _BURST * peak else s.pauses[first] - 1
                if audible:
                    s.peaks[first], s.ages[first] = min(max(loudness, 0.998 * peak), 4 * peak), s.ages[first] + 1
            if phase == 0 and s.pauses[first] <= 0 and step < s.frames[1] + s.reach:
                spacing = s.stride * period // f.batch.shape[1]
                for group in range(step % period, len(weights), period):
                    for kind in range(2):
                        accumulate(f, first, kind, group, frame - s.lead, spacing, s.roots, 1 - period / _MEMORY)
                    prior = _PRIOR / min(s.ages[first] + 1, _MEMORY)
                    _fit(f.covariances[first], group, f.sizes[first], prior, s.mu, f.system, weights[group, :outputs])
            if frame >= ahead and scene_of(row, first, SCENE) == scene:
                for member in range(outputs):
                    c = taps[member, CHANNEL]
                    predict(f.recent, taps, weights, member, frame - ahead, s.work)
                    share = _noise_share(out[t, c], s.work, s.masks[due, first], s.losses[c], 1 - 0.25 / s.stride)
                    _subtract(s.work, np.float32(share), out[t, c])
        if audible and frame % (STEPS * s.stride) == 0:
            survey(s.survey, heard, s.kept[0])
        s.frames[0] = frame + 1


@inner
def _settle(verdict: np.ndarray, verdicts: np.ndarray, frame: int, row: np.ndarray) -> None:
    """Plan the frame that is due. The latest verdict knows more than its own did, but may be about a later time."""
    latest, then = verdicts[frame % len(verdicts)], verdicts[(frame + 1) % len(verdicts)]
    for c in range(len(row)):
        latest[c, LEADER], latest[c, BOND] = verdict[c, LEADER], verdict[c, BOND]
        known = then[c, BOND] > LOOSE or (then[c, BOND] == APART and frame >= 2 * len(verdicts))
        leader, bond = (then[c, LEADER], then[c, BOND]) if known else (latest[c, LEADER], latest[c, BOND])
        row[c, LEADER], row[c, BOND] = leader, bond
        if bond < COPY and row[leader, LEADER] != leader:
            row[c, LEADER], row[c, BOND] = c, LOOSE


@inner
def _weigh(
    spectra: np.ndarray,
    kept: np.ndarray,
    listening: np.ndarray,
    members: np.ndarray,
    level: np.ndarray,
    rate: float,
    roots: np.ndarray,
    mask: np.ndarray,
) -> float:
    """Fill `roots` and `mask` for one frame, and return its power. Loud bins count for more, but not in proportion."""
    before, after, count = roots[0], roots[1], min(len(level), spectra.shape[1])
    listeners = loudness = 0.0
    for k in range(count):
        before[k] = after[k] = 0
    for member in range(len(members)):
        c, total = members[member, CHANNEL], np.float32(0)
        for k in range(count):
            total += power(spectra[c, k])
        loudness += float(total)
        if listening[c]:
            listeners += 1
            for k in range(count):
                before[k] += power(spectra[c, k])
                after[k] += power(kept[c, k])
    pace, share, one, tiny = np.float32(rate), np.float32(1 / max(listeners, 1)), np.float32(1), np.float32(1e-36)
    for k in range(count):
        own, usual, audible = share * before[k], level[k], np.float32(before[k] > 0)
        level[k] = usual + audible * pace * (min(own, np.float32(_BURST) * usual if usual > 0 else own) - usual)
        square = min(max(after[k] / (before[k] + tiny), np.float32(1e-3)), one)  # or its powers may be denormal
        root = audible / np.sqrt(np.sqrt(own + level[k] + tiny))
        before[k], after[k] = square * root, (one - np.sqrt(square)) ** 2 * root
        mask[0, k], mask[1, k] = root * root, square
    return loudness


@inner
def _fit(
    covariances: np.ndarray, group: int, sizes: np.ndarray, prior: float, mu: float, system: np.ndarray, w: np.ndarray
) -> None:
    """Fill `w` with e_c - W, which gives what is to be removed."""
    speech, noise = covariances[_SPEECH, group], covariances[_NOISE, group]
    members, count = sizes[0], sizes[1]
    speech_trace = noise_trace = lanes(0)
    for i in range(count):
        speech_trace = add(speech_trace, load(speech, (at(i, i), 0)))
        noise_trace = add(noise_trace, load(noise, (at(i, i), 0)))
    shrunk = _shrunk(mu, speech_trace, noise_trace)
    diffuse = scaled(add_times(speech_trace, shrunk, noise_trace), lanes(prior / count))
    for i in range(at(count, 0)):
        store(system, (i, 0), add(load(speech, (i, 0)), scaled(load(noise, (i, 0)), shrunk)))
    variety = lanes(0)
    for i in range(1, members):
        own, cross = load(system, (at(i, i), 0)), load(system, (at(i, 0), 0))
        variety = _add_variety(variety, load(system, (0, 0)), own, cross)
    for i in range(count):
        store(system, (at(i, i), 0), add(load(system, (at(i, i), 0)), diffuse))
        for c in range(len(w)):
            store(w, (c, i, 0), add(entry(speech, i, c), scaled(diffuse, lanes(i == c))))
    solve(system, 0, count, w)
    for c in range(len(w)):
        shared = passed = lanes(0)  # of the speech: the output's product with channel c, and its own power
        for i in range(count):
            row = lanes(0)
            for j in range(count):
                row = add_times(row, entry(speech, i, j), load(w, (c, j, 0)))
            passed, shared = add_dot(passed, load(w, (c, i, 0)), row), row if i == c else shared
        for i in range(count):
            store(w, (c, i, 0), scaled(_complement(load(w, (c, i, 0)), i == c, shared, passed), variety))


@lanewise
def _shrunk(mu: Lanes, speech: Lanes, noise: Lanes) -> Lanes:
    return (speech.real * _MOST_NOISE / noise).at_most(mu)


@lanewise
def _add_variety(total: Lanes, first: Lanes, own: Lanes, cross: Lanes) -> Lanes:
    """Up to 1, by how much of a channel is not the first one scaled. Mono that was panned has nothing to offer."""
    return (total + ((cross / first.sqrt() / own.sqrt()).power() * -1 + 1) * (1 / _VARIETY)).at_least(0).at_most(1)


@lanewise
def _complement(weight: Lanes, unit: Lanes, shared: Lanes, passed: Lanes) -> Lanes:
    return unit - weight * (shared.real / passed).at_least(1).at_most(_MOST_RESTORED)


@inner
def _noise_share(
    spectrum: np.ndarray, removed: np.ndarray, mask: np.ndarray, losses: np.ndarray, decay: float
) -> float:
    """How much of `removed` to subtract, to come nearest to m^2 times `spectrum` over the latest frames.

    It first takes the bins that are nearly all speech out of `removed`, since W could only distort them.
    """
    noise = total = np.float32(0)
    for k in range(min(len(spectrum), removed.shape[1])):
        weight, square = mask[0, k], mask[1, k]
        noisy = np.float32(1) - square**8
        re, im = removed[0, k], removed[1, k] = noisy * removed[0, k], noisy * removed[1, k]
        noise += weight * (np.float32(1) - square) * (spectrum[k].real * re + spectrum[k].imag * im)
        total += weight * (re * re + im * im)
    if total == 0:
        return 0.0
    losses[0], losses[1] = decay * losses[0] + noise, decay * losses[1] + total
    return min(max(losses[0] / losses[1], 0), 1)


@inner
def _subtract(removed: np.ndarray, share: np.float32, spectrum: np.ndarray) -> None:
    for k in range(min(len(spectrum), removed.shape[1])):
        x = spectrum[k]
        part = share * np.float32(power(x) > 0)  # digital silence stays so
        spectrum[k] = complex(x.real - part * removed[0, k], x.imag - part * removed[1, k])
