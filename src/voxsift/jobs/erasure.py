"""Noticing that cleaning took out something which the user may have wanted: music, a timecode, buried speech."""

from collections.abc import Sequence

import numpy as np

from voxsift.finishing.blocks import Cutter

_STEPS_PER_SECOND, _SLICES = 4, 25
_GONE = 10 ** (-15 / 10)
"""The share of its power at which a step counts as removed."""
_SHORTEST_STEPS, _GAP_STEPS = 10, 4
_MOST_LISTED = 5


class Erasure:
    """Follows each channel's power before and after cleaning. Levels are judged against the speech."""

    def __init__(self, rate: int, channels: Sequence[int]) -> None:
        self._slice, self._channels = rate // (_STEPS_PER_SECOND * _SLICES), channels
        self._step_seconds = self._slice * _SLICES / rate
        self._cutters = Cutter(self._slice * _SLICES), Cutter(self._slice * _SLICES)
        self._powers = bytearray(), bytearray()

    def add(self, before: np.ndarray, after: np.ndarray) -> None:
        """Take finite blocks that line up."""
        for block, cutter, powers in zip((before, after), self._cutters, self._powers, strict=True):
            if steps := cutter.add(block):
                x = np.array([step.T for step in steps], order="C").reshape(len(steps), -1, _SLICES, self._slice)
                # The variance of 10 ms leaves out offsets and rumble, which nobody misses.
                variance = (np.einsum("...i,...i", x, x) - np.einsum("...i->...", x) ** 2 / self._slice) / self._slice
                powers += np.maximum(variance, 0).mean(axis=-1, dtype=np.float32).tobytes()

    def emptied(self, but_for: float = _SHORTEST_STEPS) -> bool:
        """Whether there was sound, and next to nothing is left of any channel, `but_for` so many steps at most."""
        before, _, erased = self._judged(but_for)
        return bool(erased.any() and not before[~erased].any())

    def warnings(self) -> list[str]:
        """What is nearly all gone, and the option that spares it."""
        before, after, erased = self._judged(np.inf)
        if before.shape[1] < _SHORTEST_STEPS:
            return []
        gone, total = after < _GONE * before, before.sum(axis=1)
        if self.emptied(np.inf):
            return ["nearly all of the sound was removed; to keep some, use --max-reduction 12 (max_reduction_db=12)"]
        notes = [
            f"nearly all of channel {channel + 1} was removed;"
            f" to spare it, use --keep-channel {channel + 1} (keep_channels=[{channel}])"
            for channel in np.compress(erased & (total > 0.003 * total.max()), self._channels)
        ]
        missed = np.zeros(before.shape[1], bool)
        for channel in np.flatnonzero(~erased):
            missed |= _missed(before[channel], after[channel], gone[channel])
        if spans := [(int(a * self._step_seconds), int(np.ceil(b * self._step_seconds))) for a, b in _runs(missed)]:
            listed = sorted(sorted(spans, key=lambda span: span[0] - span[1])[:_MOST_LISTED])
            times = [f"{_clock(start)}-{_clock(end)}" for start, end in listed]
            more = f" and in {len(spans) - len(listed)} shorter stretches" * (spans != listed)
            notes.append(
                f"loud sound was nearly all removed at {', '.join(times)}{more};"
                f" to spare it, use --keep {' --keep '.join(times)} (keep={listed})"
            )
        return notes

    def _judged(self, but_for: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The powers before and after, (channels, steps), and the channels of which no more than moments are left."""
        before, after = (np.frombuffer(x, np.float32).reshape(-1, len(self._channels) or 1).T for x in self._powers)
        left, moments = np.sum(after > 10 * _GONE * before, axis=1), min(0.02 * before.shape[1], but_for)
        return before, after, (after.sum(axis=1) < _GONE * before.sum(axis=1)) & (left <= moments)


def _missed(before: np.ndarray, after: np.ndarray, gone: np.ndarray) -> np.ndarray:
    """The steps of one channel that lie in a long, loud stretch which is gone.

    Loud is well above the speech; or above the noise that goes with the speech, and not far under the speech.
    """
    missed = np.zeros_like(gone)
    if not (speaking := ~gone & (after > 0.1 * after[~gone].sum() / max(1, np.sum(~gone)))).any():
        return missed
    speech, noise = after[speaking].mean(), np.median((before - after)[speaking])
    loud = gone & (before > min(4 * speech, max(speech / 30, 2 * noise)))
    for start, end in _runs(loud):
        if loud[start:end].sum() >= _SHORTEST_STEPS:
            # It may have faded in and out.
            start -= np.cumprod(gone[:start][::-1][: 2 * _STEPS_PER_SECOND]).sum()
            end += np.cumprod(gone[end:][: 2 * _STEPS_PER_SECOND]).sum()
            missed[start:end] = True
    return missed


def _runs(marked: np.ndarray) -> list[tuple[int, int]]:
    """The start and end of each run of True, across short gaps."""
    steps = np.flatnonzero(marked)
    return [
        (run[0], run[-1] + 1)
        for run in np.split(steps, np.flatnonzero(np.diff(steps) > _GAP_STEPS + 1) + 1)
        if len(run)
    ]


def _clock(seconds: int) -> str:
    minutes = f"{seconds // 3600}:{seconds // 60 % 60:02}" if seconds >= 3600 else seconds // 60
    return f"{minutes}:{seconds % 60:02}"
