"""Gains that bring talkers to one level, from the powers of a `Meter`.

Speech is split into turns of steady level, and each turn gets one gain, so its own light and shade stay. Whatever is
not speech gets a gain of one at most.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxsift.finishing.loudness import STEPS_PER_SECOND
from voxsift.kernels.jit import kernel

MOST_DB = 24
"""Sound that would need more gain than this is taken for background."""
KEPT, _CLEAR = 0.1, 0.5
"""A step of whose power cleaning kept less than the first share is what is left of noise."""
_ABOVE_FLOOR, _FAINT = 6.0, 0.02  # ratios of power: to the least nearby, and to the turn's
_SHORTEST_TURN, _SHORTEST_PHRASE, _SHORTEST_PAUSE = 6, 3, 5  # steps
_CHANGE_COSTS = np.array([20.0, 10.0, 5.0])
"""What a new turn must gain in log-likelihood, after no step of silence, after one, and after more."""
_TINY = 1e-37


def shares(powers: np.ndarray, original: np.ndarray) -> np.ndarray:
    """(steps, channels): how much of the `original` powers cleaning kept. One channel may stand for many."""
    if original.shape[1] != powers.shape[1]:
        original = original.mean(axis=1, keepdims=True)
    original = np.pad(original[: len(powers)], ((0, max(0, len(powers) - len(original))), (0, 0)))
    return powers / (original + 1e-3 * powers + np.float32(_TINY))


def evening_gains(powers: np.ndarray, share: np.ndarray, keep: Sequence[tuple[float, float]]) -> np.ndarray:
    """(steps + 1, channels): the gains at the edges of the steps.

    Args:
        powers: (steps, channels).
        share: What `shares` says.
        keep: Stretches, in seconds, that are to stay as they are.
    """
    spared = np.zeros(len(powers), bool)
    for stretch in keep:
        first, last = np.clip(np.multiply(stretch, STEPS_PER_SECOND), 0, len(powers))
        spared[max(0, int(first) - 1) : int(last) + 2] = True
    gains = np.ones((len(powers) + 1, powers.shape[1]), np.float32)
    speaking = (share > KEPT) & ~spared[:, None]
    for channel, power in zip(speaking.T, powers.T, strict=True):
        channel &= power > _ABOVE_FLOOR * _nearby(power, STEPS_PER_SECOND, STEPS_PER_SECOND, "edge").min(axis=1)
        channel &= power > 1e-3 * _nearby(power, 4, 4).max(axis=1)
    if not speaking.any():
        return gains
    groups = _scenes(powers, speaking)
    tracks = [(powers[:, group].sum(axis=1), speaking[:, group].max(axis=1)) for group in groups]
    target = max(_usual(power[speech]) for power, speech in tracks if speech.any())
    for group, (power, speech) in zip(groups, tracks, strict=True):
        clearest = (share * speaking)[:, group].max(axis=1)
        steps = np.where(spared, np.float32(1), _track_gains(power / target, speech, clearest))
        gains[:, group] = _nearby(np.r_[steps, steps[-1]], 1, 0, "edge").min(axis=1)[:, None]
    return gains


def _track_gains(power: np.ndarray, speech: np.ndarray, share: np.ndarray) -> np.ndarray:
    """(steps,): the gains that bring each turn's power to one."""
    places = np.flatnonzero(speech & (power > 10 ** (-(MOST_DB + 15) / 10)))
    turns = _turn_gains(power[places], np.diff(places, prepend=-1) - 1)

    # A phrase counts if it is long enough, about as loud as its turn, and the shorter the more clearly above the noise.
    heard = power[places] * turns**2 > np.where(share[places] > _CLEAR**0.5, _FAINT, 5 * _FAINT)
    places, turns = places[heard], turns[heard]
    starts = np.flatnonzero(_after_pause(places))
    lengths = np.diff(starts, append=len(places))
    loudest, clearest = (np.maximum.reduceat(x, starts) for x in (power[places] * turns**2, share[places]))
    clear = clearest > _CLEAR ** np.minimum(2, lengths / 12)  # dereverb leaves little of a far talker
    counts = np.repeat((lengths >= _SHORTEST_PHRASE) & (loudest > 0.5) & clear, lengths) | (turns < 1)
    places, turns = places[counts], turns[counts]
    if not len(places):
        return np.ones_like(power)

    # Between two steps of speech the lower gain holds. Only short gaps, and the edges of words, may be raised.
    after_pause = np.r_[_after_pause(places), True]
    between = np.minimum(np.r_[turns[0], turns], np.r_[turns, turns[-1]])
    between[after_pause] = np.minimum(between[after_pause], 1)
    gains = np.repeat(between, np.diff(np.r_[0, places, len(power)]))
    for shift, edge in ((-1, after_pause[:-1]), (1, after_pause[1:])):
        gains[np.clip(places[edge] + shift, 0, len(power) - 1)] = turns[edge]
    gains[places] = turns
    return gains


def _turn_gains(power: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """For each step of speech, the gain of its turn. `gaps` counts the steps of silence before each."""
    levels = 10 ** (np.arange(-MOST_DB - 12, 24, 1.5) / 10)
    starts = np.empty(len(power), np.int32)
    changes = _CHANGE_COSTS.take(gaps, mode="clip")
    _partition(power, changes, levels, np.zeros_like(levels), np.zeros(len(levels), np.int32), starts)
    gains, end = np.ones(len(power), np.float32), len(power)
    while end:
        start = starts[end - 1]
        gain = power[start:end].mean() ** -0.5
        if gain < 1 or (end - start >= _SHORTEST_TURN and gain <= 10 ** (MOST_DB / 20)):
            gains[start:end] = gain
        end = start
    return gains


def _after_pause(places: np.ndarray) -> np.ndarray:
    return np.diff(places, prepend=-_SHORTEST_PAUSE - 1) > _SHORTEST_PAUSE


def _usual(power: np.ndarray) -> float:
    """The level of the louder talkers: the mean power of the seconds of speech that are within 6 dB of the mean."""
    seconds = sliding_window_view(power, min(len(power), STEPS_PER_SECOND)).mean(axis=1)
    return float(seconds[seconds >= seconds.mean() / 4].mean())


def _scenes(powers: np.ndarray, speaking: np.ndarray) -> list[list[int]]:
    """Channels whose levels rise and fall together hear one scene, and share a gain. Separate tracks do not."""
    changes = np.diff(np.log(powers + np.float32(1e-9 * powers.max() + _TINY)), axis=0).clip(-2, 2)

    def together(a: int, b: int) -> bool:
        x, y = (changes[speaking[1:, a] | speaking[1:, b], channel] for channel in (a, b))
        return bool(x @ y > 0.4 * np.sqrt((x @ x) * (y @ y)))

    groups: list[list[int]] = []
    for channel in range(powers.shape[1]):
        joined = [group for group in groups if any(together(channel, other) for other in group)]
        groups = [group for group in groups if group not in joined]
        groups.append([*(other for group in joined for other in group), channel])
    return groups


def _nearby(x: np.ndarray, before: int, after: int, beyond: str = "constant") -> np.ndarray:
    return sliding_window_view(np.pad(x, (before, after), beyond), before + 1 + after)  # type: ignore[call-overload]


@kernel
def _partition(
    power: np.ndarray, changes: np.ndarray, levels: np.ndarray, costs: np.ndarray, since: np.ndarray, out: np.ndarray
) -> None:
    """Viterbi's search over `levels`, under the Itakura-Saito divergence. `out[t]` is where the last turn starts
    in the best account of the steps up to `t`."""
    best = 0.0
    for t in range(len(power)):
        fresh = best + changes[t]
        best = np.inf
        for k in range(len(levels)):
            if fresh < costs[k]:
                costs[k], since[k] = fresh, t
            costs[k] += power[t] / levels[k] + np.log(levels[k])
            if costs[k] < best:
                best, out[t] = costs[k], since[k]
