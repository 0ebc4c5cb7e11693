"""Learning a profile from examples of any length."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import ArrayLike

from voxsift.engine.samples import as_array, check_channels, check_rate, columns, float_blocks
from voxsift.errors import VoxsiftError
from voxsift.finishing.blocks import finite, stretches
from voxsift.methods.base import Method, resolve_method
from voxsift.store.checks import check
from voxsift.store.profile import Kind, Profile

MIN_SECONDS = {"voice": 5.0, "noise": 0.5}
CLIP_SECONDS = 5
MAX_CLIPS = 120


class Example(NamedTuple):
    """One recording to learn from."""

    name: str
    rate: int
    blocks: Iterable[np.ndarray]
    """Consecutive float32 (samples, channels) blocks, of any lengths."""


def learn_voice(samples: ArrayLike | Sequence[ArrayLike], rate: int, *, method: str | Method | None = None) -> Profile:
    """Learn one speaker from an array, or a list of arrays, of clean speech: best 30 s or more in all."""
    return learn("voice", _examples(samples, rate), method)


def learn_noise(samples: ArrayLike | Sequence[ArrayLike], rate: int, *, method: str | Method | None = None) -> Profile:
    """Learn a noise from an array, or a list of arrays, of that noise alone: best a few seconds or more."""
    return learn("noise", _examples(samples, rate), method)


def learn(kind: Kind, examples: Iterable[Example], method: str | Method | None = None) -> Profile:
    """Learn a profile in constant memory: past `MAX_CLIPS` clips, from a seeded, even sample of them."""
    chosen = resolve_method(method)
    if kind not in chosen.learns:
        raise VoxsiftError(f"the method {chosen.name!r} does not use a {kind} profile")
    kept: list[tuple[np.ndarray, int]] = []
    silent = []
    random = np.random.default_rng(0)
    seen, seconds = 0, 0.0
    for example in examples:
        rate = chosen.profile_rate(check_rate(example.rate))
        before = seen
        for stretch in stretches(example.blocks, CLIP_SECONDS * example.rate):
            channels = _sounding(stretch, example.rate)
            seconds += max(map(len, channels), default=0) / example.rate
            for clip in channels:
                slot = seen if seen < MAX_CLIPS else int(random.integers(seen + 1))
                if slot < MAX_CLIPS:
                    kept[slot : slot + 1] = [(soxr.resample(clip, example.rate, rate), rate)]
                seen += 1
        if seen == before:
            silent.append(example.name)
    if seconds < MIN_SECONDS[kind]:
        found = f"there is only {seconds:.2f} s" if seconds else "there is only silence"
        raise VoxsiftError(f"learning a {kind} needs at least {MIN_SECONDS[kind]:g} s of sound, and {found}")
    for name in silent:
        warnings.warn(f"{name} is silent and was skipped", stacklevel=3)
    rate = max(own for _, own in kept)
    clips = [clip if own == rate else soxr.resample(clip, own, rate) for clip, own in kept]
    arrays = chosen.learn(kind, clips, rate)
    profile = Profile(kind, chosen.name, rate, round(seconds, 3), arrays, asdict(chosen))
    return check(profile.portable(), f"the profile learned from this {kind}")


def file_example(path: Path) -> Example:
    """The first track of an audio file."""
    from voxsift.audio.files import blaming, open_recording  # so that cleaning arrays loads no codec

    with blaming(path):
        track = open_recording(path).tracks[0]
        check_rate(track.rate)
        check_channels(track.channels)

    def blocks() -> Iterator[np.ndarray]:
        with blaming(path):
            yield from track.blocks()

    return Example(str(path), track.rate, blocks())


def _examples(samples: ArrayLike | Sequence[ArrayLike], rate: int) -> Iterator[Example]:
    several = isinstance(samples, list | tuple) and all(np.ndim(item) for item in samples[:1])
    for number, item in enumerate(samples if several else [samples], 1):  # type: ignore[arg-type]
        blocks = float_blocks(columns(as_array(item)))
        yield Example(f"example {number}", check_rate(rate), blocks)


def _sounding(stretch: np.ndarray, rate: int) -> list[np.ndarray]:
    """Each channel without its stretches of digital silence, where a tenth of a second is left."""
    clips = []
    step = rate // 100
    for channel in finite(stretch).T:
        cells = channel[: len(channel) // step * step].reshape(-1, step)
        moving = np.ptp(cells, axis=1) > 1e-15
        if moving.sum() >= 10:
            clips.append(np.ascontiguousarray(channel if moving.all() else cells[moving].ravel()))
    return clips
