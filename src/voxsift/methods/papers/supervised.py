"""Online Itakura-Saito NMF with fixed speech and noise dictionaries, whatever their entries are made of."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from voxsift.dsp.nmf import Entries, fit_activations, pack
from voxsift.errors import VoxsiftError
from voxsift.frames.framing import Framing, half_overlapped
from voxsift.methods.base import Filter, Method, Parts, Request, Starter
from voxsift.methods.papers.banded import EXPONENT, BandedFilter, Domain, modelled_frequencies, wiener
from voxsift.methods.papers.masking import masking
from voxsift.store.profile import Kind, Profile


@dataclass(frozen=True)
class Supervised(Method):
    """The defaults are Table I of the parametric paper."""

    domain: Domain = "magnitude"
    """Fit the periodogram (the paper's -pow) or its square root (-abs)."""
    iterations: int = 50
    """Multiplicative updates per frame."""
    momentum: float = 0.0
    """0 gives the paper's updates. With 0.8, about half as many updates fit as well."""
    frame_ms: float = 25.0
    speech_entries: int = 64
    noise_entries: int = 8

    may_be_zero = ("momentum",)
    sizes: ClassVar[tuple[str, ...]] = ("speech_entries", "noise_entries")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.momentum >= 1:
            raise VoxsiftError(f"the setting momentum of {self.name} must be below 1, not {self.momentum}")

    def framing(self, rate: int, latency_ms: float | None) -> Framing:
        return half_overlapped(rate, self.frame_ms, latency_ms)

    def prepare(self, request: Request) -> Starter:
        framing, voice, noise = request.framing, request.voice, request.noise
        profiles = [voice or self._general("voice"), *(noise or [self._general("noise")])]
        frequencies = modelled_frequencies(framing, profiles)
        dictionaries = [self._entries(profile, frequencies) for profile in profiles]
        entries, speech = pack(np.vstack(dictionaries)), len(dictionaries[0])
        return masking(
            lambda detail: BandedFilter(_Fit(self, entries, speech, detail), framing, self.domain), len(frequencies)
        )

    def envelopes(self, profile: Profile) -> tuple[np.ndarray, np.ndarray]:
        frequencies = np.linspace(0, profile.rate / 2, 257)
        return frequencies, self._entries(profile, frequencies) ** (1 / EXPONENT[self.domain])

    def _count(self, kind: Kind) -> int:
        return self.speech_entries if kind == "voice" else self.noise_entries

    @abstractmethod
    def _general(self, kind: Kind) -> Profile:
        """The bundled profile."""

    @abstractmethod
    def _entries(self, profile: Profile, frequencies: np.ndarray) -> np.ndarray:
        """(entries, frequencies), in this method's domain."""


class _Fit(Filter):
    def __init__(self, settings: Supervised, entries: Entries, speech: int, detail: bool) -> None:
        self._settings, self._entries, self._speech, self._detail = settings, entries, speech, detail
        self._rows = np.split(entries.rows[:, : len(entries.columns)], [speech])

    def process(self, spectra: np.ndarray) -> Parts:
        activations = fit_activations(spectra, self._entries, self._settings.iterations, self._settings.momentum)
        speech, noise = (activations[:, : self._speech] @ self._rows[0], activations[:, self._speech :] @ self._rows[1])
        return wiener(speech, noise, self._settings.domain, self._detail, activations=activations)
