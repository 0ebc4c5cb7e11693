"""What a method is: frozen settings, which prepare a shared model, from which each signal starts its own stage."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, Literal, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

from voxsift.errors import VoxsiftError
from voxsift.frames.framing import Framing
from voxsift.methods import DEFAULT, method_class
from voxsift.stages.base import Feed, Stage
from voxsift.store.profile import Kind, Profile

_MOST_COUNT, _MOST_STEPS, _MOST_FLOAT = 1024, 10_000, 1_000_000


class Parts(NamedTuple):
    """A filter's account of some frames, one row each. Only `gains` is needed unless detail was asked for."""

    gains: np.ndarray
    """(frames, bins), float32 or complex64: what each bin is multiplied by."""
    speech: np.ndarray | None = None
    """(frames, bins): the model's speech magnitudes, at the input's level."""
    noise: np.ndarray | None = None
    """(frames, bins): the model's noise magnitudes, at the input's level."""
    activations: np.ndarray | None = None
    """(frames, entries): the speech entries' weights, then the noise entries'."""
    mfcc: np.ndarray | None = None
    """(frames, coefficients): the enhanced features, from a method that models them."""

    @staticmethod
    def joined(pieces: Sequence[Parts]) -> Parts:
        return Parts._make(None if x[0] is None else np.concatenate(x) for x in zip(*pieces, strict=True))

    def rows(self, index: np.ndarray | slice) -> Parts:
        return Parts._make(None if x is None else x[index] for x in self)


class Filter(ABC):
    """The gains of one channel, for `Masking`. Its answers never depend on how frames are grouped into calls."""

    look_ahead = 0
    """The most frames that it holds back."""

    @abstractmethod
    def process(self, spectra: np.ndarray) -> Parts | None:
        """Take complex64 `spectra`, (frames >= 1, bins), and leave them unchanged.

        A causal filter answers for exactly those frames. Any other answers, in order, for as many of the
        frames so far as it can, and holds back a bounded number.
        """

    def finish(self) -> Parts | None:
        """Answer for the frames held back. The signal has ended."""
        return None


class MethodStage(Stage):
    """Cleans the first `modelled` bins of each channel, and passes on the rest as they are."""

    modelled: int

    @abstractmethod
    def explain(self) -> dict[str, np.ndarray]:
        """If its feed asked for detail: the fields of `Parts` that it has beside the gains, for all frames so far.

        Each is (frames, modelled or entries, channels).
        """


Starter = Callable[[Feed], MethodStage]
"""Holds the immutable model, which channels and streams share, and starts a stage that uses it."""


class Request(NamedTuple):
    """What a method is to prepare for. The profiles are known to be its own, and of the right kind."""

    framing: Framing
    causal: bool
    voice: Profile | None = None
    noise: tuple[Profile, ...] = ()
    dereverb: bool = False
    """The room stage has run, and the method may take out more."""
    isolate: bool = False


@dataclass(frozen=True)
class Method(ABC):
    """The settings of one way to clean speech."""

    name: ClassVar[str]
    learns: ClassVar[tuple[Kind, ...]] = ("voice", "noise")
    """The kinds of profile that it can learn and use."""
    may_be_zero: ClassVar[tuple[str, ...]] = ()
    """Numeric settings must be positive, except these."""
    sizes: ClassVar[tuple[str, ...]] = ()
    """The settings that only size a profile when it is learned: a noise's if they start so, and else a voice's."""

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self))
        for field in fields(self):
            value, hint = getattr(self, field.name), hints[field.name]
            if isinstance(value, np.generic):
                object.__setattr__(self, field.name, value := value.item())
            if get_origin(hint) is Literal:
                fits, wanted = value in get_args(hint), " or ".join(map(repr, get_args(hint)))
            elif hint in (int, float):
                zero = field.name in self.may_be_zero
                most = _MOST_FLOAT if hint is float else _MOST_STEPS if "iterations" in field.name else _MOST_COUNT
                fits = type(value) in (int, hint) and (0 < value <= most or (zero and value == 0))
                least = "from 0" if zero else "from 1" if hint is int else "above 0, up"
                wanted = f"a {'whole ' * (hint is int)}number {least} to {most}"
            else:
                fits, wanted = isinstance(value, hint), f"a {hint.__name__}"
            if not fits:
                raise VoxsiftError(f"the setting {field.name} of {self.name} must be {wanted}, not {value!r}")

    def checked(self, profile: Profile, *, built_in: Sequence[str] = ()) -> Profile:
        """`profile`, unless it would override a setting that acts when learning.

        The `built_in` settings must be the profile's own. The `sizes` may also be left at their defaults.
        """
        sizes = [name for name in self.sizes if name.startswith("noise") == (profile.kind == "noise")]
        for name in (*built_in, *sizes):
            ours, theirs = getattr(self, name), profile.settings.get(name)
            if ours != theirs and (name in built_in or ours != getattr(type(self), name)):
                raise VoxsiftError(
                    f"{name}={ours!r} acts when learning, and the {profile.kind} model in use has {theirs!r};"
                    f" learn a {profile.kind} profile with that setting"
                )
        return profile

    def check_isolating(self, voice: Profile | None) -> None:
        """Raise unless it can keep one talker alone: the main one, or `voice`."""
        raise VoxsiftError(f"the method {self.name!r} cannot isolate a talker; use guided")

    @property
    def wants_hum_removed(self) -> bool:
        """Whether the hum stage comes before it."""
        return False

    def scout(self) -> Method | None:
        """The settings with which it tells speech from noise for the microphones stage, if it can.

        For a causal request they must start a `CompiledStage` that has a routine for each channel.
        """
        return None

    def stamp(self) -> str:
        """Changes whenever a file that the settings name does."""
        return ""

    @abstractmethod
    def framing(self, rate: int, latency_ms: float | None) -> Framing:
        """The method's own frames, with a shorter hop if `latency_ms` demands it."""

    @abstractmethod
    def prepare(self, request: Request) -> Starter:
        """Lay the profiles, or the bundled general ones, on the bins of the request's framing."""

    def profile_rate(self, rate: int) -> int:
        """The sample rate at which to learn from examples recorded at `rate`."""
        return min(rate, 16000)

    def learn(self, kind: Kind, clips: Sequence[np.ndarray], rate: int) -> dict[str, np.ndarray]:
        """The arrays of a profile, from mono float32 `clips`, none silent. The same clips give the same."""
        raise NotImplementedError

    def envelopes(self, profile: Profile) -> tuple[np.ndarray, np.ndarray]:
        """A profile's entries for display: frequencies in Hz, (bins,), and magnitudes, (entries, bins)."""
        raise NotImplementedError


def resolve_method(method: str | Method | None) -> Method:
    """The settings object that `method=` stands for."""
    return method if isinstance(method, Method) else method_class(DEFAULT if method is None else method)()
