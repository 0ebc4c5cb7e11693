"""Setting the levels of a cleaned signal. They depend on all of it, so it is stored once and read several times."""

import io
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxsift.finishing.blocks import finite, stretches
from voxsift.finishing.evening import KEPT, evening_gains, shares
from voxsift.finishing.loudness import SILENCE_LUFS, STEPS_PER_SECOND, Meter
from voxsift.finishing.loudness import loudness as integrated
from voxsift.finishing.peaks import limited, true_peak

CEILING_DB, LOSSY_CEILING_DB = -1.5, -3.0
"""Under -1 dBTP, with room for meters that differ, and for the peaks that a lossy codec adds."""
_FULL_SCALE = 0.99
_SIZE = 1 << 14
_TRIES, _CLOSE_LU, _MOST_LIMITING_DB = 6, 0.1, 15.0

Blocks = Iterable[np.ndarray]


class Amends(NamedTuple):
    louder_db: float
    lower_peaks_db: float


def amends_for(read: Callable[[], Blocks], rate: int, target: float) -> Amends | None:
    """What to change, if a codec left the sound off its `target` or above -1 dBTP, as it can at a low bit rate."""
    if not (peak := true_peak(read())):
        return None
    short, over = target - (integrated(_powers(read(), rate)[0]) or target), 20 * float(np.log10(peak)) + 1.05
    short *= 0.35 < abs(short) < 1.5  # a larger miss is not the codec's, and has had its own message
    return Amends(short, max(0, over + 1.2)) if short or over > 0 else None


def finished(
    blocks: Blocks,
    rate: int,
    *,
    original: tuple[Blocks, int],
    even: bool,
    loudness: float | None,
    fit: bool = False,
    lossy: bool = False,
    amends: Amends | None = None,
    keep: Sequence[tuple[float, float]] = (),
    scratch: Path | None = None,
) -> Iterator[np.ndarray]:
    """The cleaned `blocks` at their final levels, with the same length and timing.

    Args:
        blocks: Float32 (samples, channels).
        rate: Their sample rate.
        original: The blocks before cleaning and their rate, by which speech is told from what is left of noise.
        even: Bring talkers to one level, without raising the highest peak.
        loudness: The target in LUFS. True peaks are limited.
        fit: Turn it all down if it passes full scale.
        lossy: A lossy codec comes next.
        amends: What an earlier try showed that codec to need.
        keep: Stretches, in seconds, that evening leaves alone.
        scratch: The folder for a temporary file. Without one the signal is held in memory.
    """
    if not (even or fit or loudness is not None):
        yield from blocks
        return
    with tempfile.TemporaryFile(dir=scratch) if scratch else io.BytesIO() as store:
        channels, peak = 0, 0.0
        for block in map(finite, blocks):
            if len(block):
                store.write(np.ascontiguousarray(block, np.float32).data)
                channels, peak = block.shape[1], max(peak, float(np.abs(block).max()))

        def stored() -> Iterator[np.ndarray]:
            store.seek(0)
            while data := store.read(4 * channels * _SIZE):
                yield np.frombuffer(data, np.float32).reshape(-1, channels)

        read: Callable[[], Blocks] = stored
        gain, ceiling = 1.0, None
        if channels and (even or loudness is not None):
            (powers, plain), before = _powers(stored(), rate), _powers(*original)[0]
            share = shares(powers, before)
            kept = share > KEPT
            # Most of what is left survived cleaning, and it lasts a second or was a fair part of the sound.
            voiced = (powers * kept).sum() > 0.5 * powers.sum() and (
                kept.any(axis=1).sum() > STEPS_PER_SECOND or powers.sum() > 0.02 * before.sum()
            )
            if even and voiced:
                # Halfway to K-weighting, since sharp s sounds would make a talker seem louder than they are.
                gains = evening_gains(np.sqrt(powers) * np.sqrt(plain), share, keep)
                read = lambda: _ridden(stored(), rate, gains)  # noqa: E731
                powers *= gains[:-1] * gains[1:]
                if loudness is None and gains.max() > 1:
                    ceiling = min(true_peak(stored()), max(peak, _FULL_SCALE))
            if loudness is not None:
                louder, lower = amends or (0, 0)
                loudness, ceiling = (
                    loudness + louder,
                    10 ** (((LOSSY_CEILING_DB if lossy else CEILING_DB) - lower) / 20),
                )
                if voiced:
                    gain = _gain_for(loudness, powers, lambda gain: _powers(_scaled(read(), rate, gain, ceiling), rate))
                else:
                    warnings.warn("the loudness was not set, because no speech is left to measure", stacklevel=2)
        if fit and loudness is None and peak > 1:
            gain, ceiling = _FULL_SCALE / peak, ceiling and _FULL_SCALE
            warnings.warn(f"turned down by {-20 * np.log10(gain):.1f} dB, so that rebuilt peaks fit", stacklevel=2)
        yield from _scaled(read(), rate, gain, ceiling)


def _powers(blocks: Blocks, rate: int) -> np.ndarray:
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


def _scaled(blocks: Blocks, rate: int, gain: float, ceiling: float | None) -> Iterator[np.ndarray]:
    scaled = (block * np.float32(gain) for block in blocks)
    return limited(scaled, rate, ceiling) if ceiling else scaled


def _gain_for(target: float, powers: np.ndarray, trial: Callable[[float], np.ndarray]) -> float:
    """Limiting takes some loudness away, so the gain is found by the secant method, with `trial` giving the powers."""
    rough = integrated(powers, -np.inf)
    if rough is None:
        return 1.0
    start = decibels = target - (integrated(powers, SILENCE_LUFS + rough - target) or rough)
    slope, last = 1.0, None
    for _ in range(_TRIES):
        gain = 10 ** (decibels / 20)
        reached = integrated(trial(gain)[0]) or target
        if abs(reached - target) < _CLOSE_LU or decibels >= start + _MOST_LIMITING_DB:
            break
        if last:
            slope = min(1.0, max(0.1, (reached - last[1]) / (decibels - last[0])))
        last = decibels, reached
        decibels = min(decibels + (target - reached) / slope, start + _MOST_LIMITING_DB)
    if abs(reached - target) > 0.5:
        warnings.warn(f"the loudness is {reached:.1f} LUFS, since {target:g} would crush the peaks", stacklevel=3)
    return gain
