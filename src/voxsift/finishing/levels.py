"""Setting the levels of a cleaned signal. They depend on all of it, so it is stored once and read several times."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import chain
from typing import BinaryIO, NamedTuple

import numpy as np

from voxsift.finishing.blocks import Spool, finite, stretches
from voxsift.finishing.evening import KEPT, evening_gains, shares
from voxsift.finishing.loudness import SILENCE_LUFS, STEPS_PER_SECOND, Meter, Powers
from voxsift.finishing.loudness import loudness as integrated
from voxsift.finishing.peaks import limited, true_peak

CEILING_DB, LOSSY_CEILING_DB = -1.5, -3.0
"""Under -1 dBTP, with room for meters that differ, and for the peaks that a lossy codec adds."""
_FULL_SCALE = 0.99
_SIZE = 1 << 14
_TRIES, _CLOSE_LU, _MOST_LIMITING_DB = 6, 0.1, 15.0

Blocks = Iterable[np.ndarray]


class Amends(NamedTuple):
    """What an earlier try showed a lossy codec to need."""

    louder_db: float = 0.0
    lower_peaks_db: float = 0.0


def amends_for(read: Callable[[], Blocks], rate: int, target: float) -> Amends | None:
    """What to change, if a codec left the sound off its `target` or above -1 dBTP, as it can at a low bit rate."""
    if not (peak := true_peak(read())):
        return None
    short, over = target - (integrated(_powers(read(), rate).weighted) or target), 20 * float(np.log10(peak)) + 1.05
    short *= 0.35 < abs(short) < 1.5  # a larger miss is not the codec's, and has had its own message
    return Amends(short, max(0, over + 1.2)) if short or over > 0 else None


class _Speech(NamedTuple):
    powers: np.ndarray
    """(steps, channels): K-weighted, after any evening."""
    gains: np.ndarray | None
    """Those of evening."""


@dataclass
class Finisher:
    """Gives a cleaned signal its final levels, with the same length and timing.

    Args:
        cleaned: Float32 (samples, channels).
        rate: Their sample rate.
        original: The blocks before cleaning and their rate, by which speech is told from what is left of noise.
        even: Bring talkers to one level, without raising the highest peak.
        loudness: The target in LUFS. True peaks are limited.
        fit: Turn it all down if it passes full scale.
        lossy: A lossy codec comes next.
        keep: Stretches, in seconds, that evening leaves alone.
        scratch: Opens the file in which the signal waits.
    """

    cleaned: Blocks
    rate: int
    _: KW_ONLY
    original: tuple[Blocks, int]
    even: bool = False
    loudness: float | None = None
    fit: bool = False
    lossy: bool = False
    keep: Sequence[tuple[float, float]] = ()
    scratch: Callable[[], BinaryIO] = io.BytesIO

    def blocks(self, amends: Amends | None = None) -> Iterator[np.ndarray]:
        """The result. With a `loudness` it may be asked for again, and `cleaned` is still read only once."""
        if not (self.even or self.fit or self.loudness is not None):
            yield from self.cleaned
        elif self._spool.channels and self.loudness is not None:
            yield from self._scaled(*self._to_loudness(self.loudness, amends or Amends()))
        elif self._spool.channels:
            yield from self._scaled(*self._to_fit())

    @cached_property
    def _spool(self) -> Spool:
        return Spool(self.cleaned, self.scratch())

    @cached_property
    def _speech(self) -> _Speech | None:
        """None unless most of what is left survived cleaning, and lasts a second or was a fair part of the sound."""
        (powers, plain), before = _powers(self._spool, self.rate), _powers(*self.original).weighted
        share = shares(powers, before)
        kept = share > KEPT
        enough = kept.any(axis=1).sum() > STEPS_PER_SECOND or powers.sum() > 0.02 * before.sum()
        if not (enough and (powers * kept).sum() > 0.5 * powers.sum()):
            return None
        if not self.even:
            return _Speech(powers, None)
        # Halfway to K-weighting, since sharp s sounds would make a talker seem louder than they are.
        gains = evening_gains(np.sqrt(powers) * np.sqrt(plain), share, self.keep)
        return _Speech(powers * (gains[:-1] * gains[1:]), gains)

    @property
    def _gains(self) -> np.ndarray | None:
        return self._speech.gains if self.even and self._speech else None

    def _to_loudness(self, target: float, amends: Amends) -> tuple[float, float]:
        """The gain and the ceiling."""
        ceiling = 10 ** (((LOSSY_CEILING_DB if self.lossy else CEILING_DB) - amends.lower_peaks_db) / 20)
        if not self._speech:
            warnings.warn("the loudness was not set, because no speech is left to measure", stacklevel=3)
            return 1.0, ceiling

        def trial(gain: float) -> np.ndarray:
            return _powers(self._scaled(gain, ceiling), self.rate).weighted

        return _gain_for(target + amends.louder_db, self._speech.powers, trial), ceiling

    def _to_fit(self) -> tuple[float, float | None]:
        """The gain, and a ceiling if evening raises anything."""
        peak, raised = self._spool.peak, self._gains is not None and self._gains.max() > 1
        if self.fit and peak > 1:
            gain = _FULL_SCALE / peak
            warnings.warn(f"turned down by {-20 * np.log10(gain):.1f} dB, so that rebuilt peaks fit", stacklevel=3)
            return gain, _FULL_SCALE if raised else None
        return 1.0, min(true_peak(self._spool), max(peak, _FULL_SCALE)) if raised else None

    def _scaled(self, gain: float, ceiling: float | None) -> Iterator[np.ndarray]:
        evened = self._spool if self._gains is None else _ridden(self._spool, self.rate, self._gains)
        scaled = (block * np.float32(gain) for block in evened)
        return limited(scaled, self.rate, ceiling) if ceiling else scaled


def _powers(blocks: Blocks, rate: int) -> Powers:
    pieces = stretches(blocks, _SIZE)
    first = next(pieces)
    meter = Meter(rate, first.shape[1])
    for piece in chain([first], pieces):
        meter.add(finite(piece))
    return meter.powers()


def _ridden(blocks: Blocks, rate: int, gains: np.ndarray) -> Iterator[np.ndarray]:
    """Apply `gains`, which are given at the edges of the steps."""
    for second, stretch in enumerate(stretches(blocks, rate)):
        edges = gains[min(second * STEPS_PER_SECOND, len(gains) - 1) :][: STEPS_PER_SECOND + 1]
        places = np.arange(len(stretch)) * (STEPS_PER_SECOND / rate)
        curves = [np.interp(places, np.arange(len(edges)), channel) for channel in edges.T]
        yield stretch * np.stack(curves, axis=1, dtype=np.float32)


def _gain_for(target: float, powers: np.ndarray, trial: Callable[[float], np.ndarray]) -> float:
    """Limiting takes some loudness away, so the gain is found by the secant method, with `trial` giving the powers."""
    rough = integrated(powers, -np.inf)
    if rough is None:
        return 1.0
    start = decibels = target - (integrated(powers, SILENCE_LUFS + rough - target) or rough)
    slope, last = 1.0, None
    for _ in range(_TRIES):
        gain = 10 ** (decibels / 20)
        reached = integrated(trial(gain)) or target
        if abs(reached - target) < _CLOSE_LU or decibels >= start + _MOST_LIMITING_DB:
            break
        if last:
            slope = min(1.0, max(0.1, (reached - last[1]) / (decibels - last[0])))
        last = decibels, reached
        decibels = min(decibels + (target - reached) / slope, start + _MOST_LIMITING_DB)
    if abs(reached - target) > 0.5:
        warnings.warn(f"the loudness is {reached:.1f} LUFS, since {target:g} would crush the peaks", stacklevel=4)
    return gain
