"""The default method: the papers' factorisation and Wiener filter, guided by a small network."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy

from voxsift.errors import VoxsiftError
from voxsift.frames.framing import Framing
from voxsift.methods.base import Method, Starter
from voxsift.methods.guided.cells import CENTRES_HZ, RATE, frames_for, stride_of
from voxsift.methods.guided.dictionaries import lay_out, learn_noise_arrays, learn_voice_arrays, voice_envelopes
from voxsift.methods.guided.features import LOG_SCALE
from voxsift.methods.guided.filter import GuidedStage
from voxsift.methods.guided.gains import FOLLOW, B
from voxsift.methods.guided.network import AHEAD, LOW_DELAY, OUTPUTS, STANDARD, select_weights
from voxsift.store.profile import BUNDLED, Kind, Profile


@dataclass(frozen=True)
class Guided(Method):
    """Settings of `guided`. Switching a stage off is for study: each default is the best measured."""

    adapt: bool = True
    """Learn noise entries from the recording as it plays."""
    factorise: bool = True
    """Without the factorisation the network works alone, and profiles cannot be used."""
    guide: bool = True
    """Without the network the gain is the plain Wiener filter of the factorisation."""
    cancel_hum: bool = True
    """Subtract the low harmonics of 50 or 60 Hz, where they are steady."""
    spare: bool = True
    """Keep what may be the first word, and what is below 50 Hz and too faint to hear."""
    weights: str = ""
    """The path of weights that you trained, in place of the bundled ones."""

    name = "guided"

    def __post_init__(self) -> None:
        if isinstance(self.weights, os.PathLike):
            object.__setattr__(self, "weights", os.fspath(self.weights))
        super().__post_init__()
        if not (self.factorise or self.guide):
            raise VoxsiftError("guided needs at least one of factorise and guide")

    @property
    def wants_hum_removed(self) -> bool:
        return self.cancel_hum and self.guide

    def stamp(self) -> str:
        path = Path(self.weights)
        return hashlib.sha256(path.read_bytes()).hexdigest() if self.weights and path.is_file() else ""

    def framing(self, rate: int, latency_ms: float | None) -> Framing:
        return frames_for(rate, latency_ms)

    def prepare(self, framing: Framing, *, causal: bool, voice: Profile | None, noise: tuple[Profile, ...]) -> Starter:
        if (voice or noise) and not self.factorise:
            raise VoxsiftError("with factorise off, guided cannot use a profile")
        stride = stride_of(framing)
        mode = LOW_DELAY if stride > 1 else STANDARD if causal else AHEAD
        arrays = _load(self.weights)
        weights = select_weights(arrays, mode, stride)
        if not self.guide:
            weights.head[:] = 0
            weights.head[-1, B::OUTPUTS] = 1 / LOG_SCALE - 1
            weights.head[-1, FOLLOW::OUTPUTS] = -(mode == LOW_DELAY)
        dictionaries = lay_out(framing.rate, arrays, voice.arrays if voice else None, [p.arrays for p in noise])
        return partial(
            GuidedStage,
            dictionaries=dictionaries,
            weights=weights,
            ahead=mode == AHEAD,
            factorise=self.factorise,
            adapt=self.adapt,
            spare=self.spare and self.guide,
        )

    def profile_rate(self, rate: int) -> int:
        return RATE

    def learn(self, kind: Kind, clips: Sequence[np.ndarray], rate: int) -> dict[str, np.ndarray]:
        return learn_voice_arrays(clips) if kind == "voice" else learn_noise_arrays(clips)

    def envelopes(self, profile: Profile) -> tuple[np.ndarray, np.ndarray]:
        return CENTRES_HZ, voice_envelopes(profile.arrays) if profile.kind == "voice" else profile.arrays["entries"]


def _load(path: str) -> dict[str, np.ndarray]:
    """The bundled weights, or those at `path` if they have the same shapes: the kernels do not check them."""
    bundled = safetensors.numpy.load_file(BUNDLED / "guided.safetensors")
    try:
        arrays = safetensors.numpy.load_file(path) if path else bundled
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise VoxsiftError(f"{path}: not weights for guided ({error})") from None
    for name, expected in bundled.items():
        if name not in arrays or arrays[name].shape != expected.shape or not np.isfinite(arrays[name]).all():
            raise VoxsiftError(f"{path}: not weights for guided ({name} must be finite, of shape {expected.shape})")
    return arrays
