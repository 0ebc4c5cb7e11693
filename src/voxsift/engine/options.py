"""The options that every way of cleaning takes, checked once."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal, Never, TypedDict, get_args

from voxsift.engine.profiles import resolve_profiles
from voxsift.errors import VoxsiftError
from voxsift.methods.base import Method
from voxsift.store.profile import Profile

MIN_LATENCY_MS = 2
ASR_MAX_REDUCTION_DB = 12.0
PODCAST_LUFS, MIN_LUFS, MAX_LUFS = -16.0, -60, -5

ProfileSource = Profile | str | os.PathLike[str]
Preset = Literal["listen", "asr", "podcast"]


class Keywords(TypedDict, total=False):
    """The keyword arguments of `enhance`, `enhance_file`, `decompose` and `Stream`."""

    method: str | Method | None
    voice: ProfileSource | None
    noise: ProfileSource | Sequence[ProfileSource] | None
    max_reduction_db: float | None
    latency_ms: float | None
    preset: Preset
    link_channels: bool | None
    mono: bool
    isolate: bool
    dereverb: bool | None
    declip: bool | None
    even: bool | None
    loudness: float | None


@dataclass(frozen=True)
class Options:
    """Checked options, with every default filled in. Hashable and picklable."""

    method: Method
    voice: Profile | None
    noise: tuple[Profile, ...]
    max_reduction_db: float
    latency_ms: float | None
    link_channels: bool | None
    mono: bool
    isolate: bool
    dereverb: bool
    declip: bool
    even: bool
    loudness: float | None

    def keywords(self) -> Keywords:
        """Keywords that resolve to these options."""
        return Keywords(**vars(self))  # type: ignore[typeddict-item]

    def live(self) -> Options:
        """These options, if a stream can follow them."""
        if self.declip or self.even or self.loudness is not None:
            raise VoxsiftError(
                "a stream cannot use loudness, even, declip or the podcast preset, because they need sound that is"
                " seconds or hours ahead; record it and use enhance"
            )
        return self


def resolve(
    *,
    method: str | Method | None = None,
    voice: ProfileSource | None = None,
    noise: ProfileSource | Sequence[ProfileSource] | None = None,
    max_reduction_db: float | None = None,
    latency_ms: float | None = None,
    preset: Preset = "listen",
    link_channels: bool | None = None,
    mono: bool = False,
    isolate: bool = False,
    dereverb: bool | None = None,
    declip: bool | None = None,
    even: bool | None = None,
    loudness: float | None = None,
    **unknown: Never,
) -> Options:
    """Check the caller's keywords; `enhance` says what they mean."""
    if unknown:
        raise TypeError(f"unknown option {', '.join(unknown)}; the options are {', '.join(Keywords.__annotations__)}")
    chosen, voice, noises = resolve_profiles(method, voice, noise, isolate)
    if preset not in get_args(Preset):
        raise VoxsiftError(f"unknown preset {preset!r}; choose listen, asr or podcast")
    podcast = preset == "podcast"
    if loudness is None:
        loudness = PODCAST_LUFS if podcast else None
    elif not (isinstance(loudness, Real) and MIN_LUFS <= loudness <= MAX_LUFS):
        raise VoxsiftError(f"the loudness must be from {MIN_LUFS} to {MAX_LUFS} LUFS, such as -16, not {loudness!r}")
    if max_reduction_db is None:
        max_reduction_db = ASR_MAX_REDUCTION_DB if preset == "asr" else float("inf")
    if latency_ms is not None and not (isinstance(latency_ms, Real) and latency_ms >= MIN_LATENCY_MS):
        raise VoxsiftError(f"the latency must be {MIN_LATENCY_MS} ms or more, not {latency_ms!r}")
    return Options(
        chosen,
        voice,
        noises,
        check_reduction(max_reduction_db),
        None if latency_ms is None else min(float(latency_ms), 1e6),
        None if link_channels is None else bool(link_channels),
        bool(mono),
        isolate=bool(isolate),
        dereverb=podcast if dereverb is None else bool(dereverb),
        declip=podcast if declip is None else bool(declip),
        even=podcast if even is None else bool(even),
        loudness=None if loudness is None else float(loudness),
    )


def check_reduction(decibels: float) -> float:
    if not (isinstance(decibels, Real) and decibels >= 0):
        raise VoxsiftError(f"the maximum reduction must be 0 dB or more, not {decibels!r}")
    return float(decibels)
