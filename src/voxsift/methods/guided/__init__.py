"""The default method: a factorisation of our own and the papers' Wiener filter, guided by a small network."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from voxsift.errors import VoxsiftError
from voxsift.frames.framing import Framing
from voxsift.methods.base import Method, Request, Starter
from voxsift.methods.guided.cells import CENTRES_HZ, RATE, frames_for
from voxsift.methods.guided.dictionaries import lay_out, learn_noise_arrays, learn_voice_arrays, voice_envelopes
from voxsift.methods.guided.features import LOG_SCALE
from voxsift.methods.guided.files import FileStage
from voxsift.methods.guided.gains import FOLLOW, B
from voxsift.methods.guided.live import LiveStage
from voxsift.methods.guided.network import select_weights
from voxsift.methods.guided.weights import LOW_DELAY, OUTPUTS, Shape, load_weights
from voxsift.store.fingerprint import fingerprint
from voxsift.store.profile import BUNDLED, Kind, Profile


@dataclass(frozen=True)
class Guided(Method):
    """Settings of `guided`. Switching a stage off is for study."""

    factorise: bool = True
    """Without the factorisation the network works alone, and profiles cannot be used."""
    guide: bool = True
    """Without the network the gain is the plain Wiener filter of the factorisation."""
    cancel_hum: bool = True
    """Subtract the low harmonics of 50 or 60 Hz, where they are steady."""
    weights: str = ""
    """The path of weights that you trained, in place of the bundled ones."""

    name = "guided"

    def __post_init__(self) -> None:
        if isinstance(self.weights, os.PathLike):
            object.__setattr__(self, "weights", os.fspath(self.weights))
        super().__post_init__()
        if not (self.factorise or self.guide):
            raise VoxsiftError("guided needs at least one of factorise and guide")

    def check_isolating(self, voice: Profile | None) -> None:
        if voice and "entries" not in voice.arrays:
            raise VoxsiftError("this older voice profile holds too little for isolate; learn it again")

    @property
    def wants_hum_removed(self) -> bool:
        return self.cancel_hum and self.guide

    def scout(self) -> "Guided":
        """The bundled live weights stand in for own ones that need the future."""
        return replace(self, weights="") if self.weights and not Shape.of(load_weights(self.weights)).causal else self

    def stamp(self) -> str:
        return fingerprint(Path(self.weights)) if self.weights and Path(self.weights).is_file() else ""

    def framing(self, rate: int, latency_ms: float | None) -> Framing:
        return frames_for(rate, latency_ms)

    def prepare(self, request: Request) -> Starter:
        framing, voice, noise, isolate = request.framing, request.voice, request.noise, request.isolate
        if (voice or noise) and not self.factorise:
            raise VoxsiftError("with factorise off, guided cannot use a profile")
        name = "isolate" if isolate else "dereverb" if request.dereverb else "guided"
        if self.guide and not request.causal:
            name = "files-isolate" if isolate else "files"
        arrays = load_weights(self.weights or BUNDLED / f"{name}.safetensors")
        shape, stride = Shape.of(arrays), framing.stride
        if request.causal and not shape.causal:
            raise VoxsiftError(f"{self.weights}: these weights need the future, so they are for files only")
        if isolate and not (self.guide and "isolates" in arrays):
            raise VoxsiftError("isolate needs the network, with weights that were trained with --isolate")
        if not self.guide:
            head = arrays["head"] = np.zeros_like(arrays["head"])
            head[:, -1, B::OUTPUTS] = 1 / LOG_SCALE - 1
            head[LOW_DELAY, -1, FOLLOW::OUTPUTS] = -1
        profiles = voice.arrays if voice else None, [profile.arrays for profile in noise]
        dictionaries = lay_out(framing.rate, arrays, *profiles, dereverb=request.dereverb, isolate=isolate)
        model = dictionaries, select_weights(arrays, shape.mode(stride), stride), self.factorise
        if shape.causal:
            return partial(LiveStage, *model)
        return partial(FileStage, *model, arrays["backward"].astype(bool))

    def profile_rate(self, rate: int) -> int:
        return RATE

    def learn(self, kind: Kind, clips: Sequence[np.ndarray], rate: int) -> dict[str, np.ndarray]:
        return learn_voice_arrays(clips) if kind == "voice" else learn_noise_arrays(clips)

    def envelopes(self, profile: Profile) -> tuple[np.ndarray, np.ndarray]:
        return CENTRES_HZ, voice_envelopes(profile.arrays) if profile.kind == "voice" else profile.arrays["entries"]
