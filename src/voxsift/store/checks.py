"""What each method's profiles must hold. The kernels check no bounds, so nothing else may reach them.

These are facts of the file format. A rule may be widened but never narrowed, and a new array must be optional.
Arrays that no rule names are kept and not used.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from voxsift.errors import VoxsiftError

if TYPE_CHECKING:
    from voxsift.store.profile import Profile


def check(profile: Profile, name: str = "the profile") -> Profile:
    """`profile`, if its method can use it. Otherwise an error that blames it, by `name`."""
    try:
        _require(profile.kind in ("voice", "noise"), "its kind must be voice or noise")
        _require(isinstance(profile.method, str), "its method must be a name")
        plain = isinstance(profile.settings, Mapping) and all(isinstance(x, _PLAIN) for x in profile.settings.values())
        _require(plain, "its settings must be a table of numbers and words")
        _require(isinstance(profile.rate, int | float) and 8000 <= profile.rate <= 384000, "its rate must be 8-384 kHz")
        _require(
            isinstance(profile.seconds, int | float) and 0 <= profile.seconds < 1e12, "its length must be in seconds"
        )
        for key, array in profile.arrays.items():
            _require(array.dtype.kind in "fiu" and np.isfinite(array).all(), f"{key!r} must hold finite numbers")
        if profile.method in _RULES:
            _RULES[profile.method](profile)
    except VoxsiftError as error:
        raise VoxsiftError(f"{name} is not valid: {error}") from None
    return profile


def _guided(profile: Profile) -> None:
    if profile.kind == "voice":
        _filters(profile, (32, 17))
        _array(profile, "pitch_hz", (range(1025),), 20, 2000)
        spectra: dict[str, tuple[int, ...]] = {"entries": (64, 128)} if "entries" in profile.arrays else {}
    else:
        spectra = {"entries": (32, 128), "rms": (128,)}
    for name, shape in spectra.items():
        low = _array(profile, name, shape, 0, 1e6)[..., :64]  # which audio of any rate has
        _require((low.max(axis=-1) > 1e-20).all(), f"{name!r} must not be empty")


def _parametric(profile: Profile) -> None:
    _filters(profile, (_ENTRIES, range(2, 42)))


def _nonparametric(profile: Profile, most_bins: int = 16385) -> None:
    _setting(profile, "domain", ("magnitude", "power"))
    hz = _array(profile, "frequencies", (range(2, most_bins + 1),), 0, profile.rate / 2 + 1)
    _require(np.diff(hz).min() > 0 and hz[-1] > profile.rate / 4, "'frequencies' must rise to about half its rate")
    entries = _array(profile, "entries", (_ENTRIES, len(hz)), 0, 1e6)
    _require(entries.max(axis=1).min() > 1e-20, "'entries' must not be empty")


def _semi_supervised(profile: Profile) -> None:
    _nonparametric(profile, 1025)


def _cepstral(profile: Profile) -> None:
    _semi_supervised(profile)
    if profile.kind == "noise":
        return
    features = _setting(profile, "features", ("mfcc", "log-mel", "log-power"))
    bands = _setting(profile, "mel_bands", range(1, 65))
    coefficients = _setting(profile, "coefficients", range(1, bands + 1 if features == "mfcc" else 10**9))
    width = {"mfcc": coefficients, "log-mel": bands, "log-power": len(profile.arrays["frequencies"])}[features]
    components = len(_array(profile, "weights", (_ENTRIES,), 1e-30, 1))
    _array(profile, "means", (components, width), -1e3, 1e3)
    _array(profile, "variances", (components, width), 1e-6, 1e6)


_PLAIN = str, int, float, type(None)
_ENTRIES = range(1, 16385)
_RULES: dict[str, Callable[[Profile], None]] = {
    "guided": _guided,
    "parametric": _parametric,
    "nonparametric": _nonparametric,
    "semi-supervised": _semi_supervised,
    "cepstral": _cepstral,
}


def _filters(profile: Profile, shape: tuple[int | range, ...]) -> None:
    """By Jensen's formula, the mean log gain of a monic filter is zero if it is stable. The margin is for the grid,
    and for rounding in filters that were learned from a pure tone."""
    ar = _array(profile, "ar", shape, -(2.0**40), 2.0**40)
    gain = np.log(np.abs(np.fft.rfft(ar.astype(float), 256)) + 1e-12).mean(axis=1)
    _require(np.allclose(ar[:, 0], 1) and gain.max() < 1, "'ar' must hold stable filters that start with 1")


def _array(profile: Profile, name: str, shape: tuple[int | range, ...], least: float, most: float) -> np.ndarray:
    _require(name in profile.arrays, f"it lacks the array {name!r}")
    array, sizes = profile.arrays[name], [n if isinstance(n, range) else range(n, n + 1) for n in shape]
    if array.ndim != len(sizes) or any(n not in size for n, size in zip(array.shape, sizes, strict=True)):
        wanted = ", ".join(f"{size[0]}" if len(size) == 1 else f"{size[0]} to {size[-1]}" for size in sizes)
        raise VoxsiftError(f"{name!r} must have the shape ({wanted}), not {array.shape}")
    _require(array.dtype in (np.float32, np.float64), f"{name!r} must be float32 or float64")
    _require(((least <= array) & (array <= most)).all(), f"{name!r} must lie from {least:g} to {most:g}")
    return array


def _setting(profile: Profile, name: str, allowed: tuple[str, ...] | range) -> Any:
    value = profile.settings.get(name)
    _require(type(value) is type(allowed[0]) and value in allowed, f"its setting {name} is missing or out of range")
    return value


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise VoxsiftError(fault)
