"""Semi-supervised KL-NMF, alone and with a Gaussian mixture prior on the speech's MFCCs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from voxsift.dsp.nmf import train_entries
from voxsift.errors import VoxsiftError
from voxsift.frames.framing import Framing, half_overlapped
from voxsift.methods.base import Method, Request, Starter
from voxsift.methods.papers.banded import (
    EXPONENT,
    BandedFilter,
    Domain,
    modelled_frequencies,
    stored_entries,
    stride_for,
    training_spectra,
)
from voxsift.methods.papers.cepstral.filters import CausalFilter, SegmentFilter, Setup
from voxsift.methods.papers.cepstral.prior import DELTA, Features, Prior, feature_maps, make_prior, train_mixture
from voxsift.methods.papers.cepstral.solver import FAST, FLOOR, PAPER, TIGHT, Problem
from voxsift.methods.papers.masking import masking
from voxsift.store.profile import Kind, Profile, bundled

Solver = Literal["paper", "tight", "fast"]
_SOLVERS = {"paper": PAPER, "tight": TIGHT, "fast": FAST}


@dataclass(frozen=True)
class SemiSupervised(Method):
    """Settings of `semi-supervised`: trained speech entries, and noise entries fitted to the recording."""

    domain: Domain = "magnitude"
    noise_rank: int = 1
    """Free noise entries, beside those of any profile."""
    sparsity: float = 0.0
    """The weight of an L1 penalty on the speech activations."""
    start_iterations: int = 20
    """Sweeps of plain NMF, before any penalty or prior applies."""
    iterations: int = 50
    solver: Solver = "tight"
    """The paper's own updates, those with a tighter bound, or those with safeguarded extrapolation too."""
    update_speech: bool = False
    """Adapt the speech entries too. Not for the causal form."""
    frame_iterations: int = 10
    """Iterations per frame in the causal form, which always uses the fast solver."""
    speech_entries: int = 32
    noise_entries: int = 8
    """The size of a noise profile."""

    name = "semi-supervised"
    may_be_zero = ("sparsity", "start_iterations", "iterations", "prior_weight")
    sizes: ClassVar[tuple[str, ...]] = ("speech_entries", "noise_entries")

    def framing(self, rate: int, latency_ms: float | None) -> Framing:
        return half_overlapped(rate, 32, latency_ms, taper=1)

    def prepare(self, request: Request) -> Starter:
        framing, causal, noise = request.framing, request.causal, request.noise
        setup = self.setup(framing, request.voice, noise)
        if causal:
            for name in ("update_speech", "solver", "start_iterations", "iterations"):
                if getattr(self, name) != getattr(type(self), name):
                    raise VoxsiftError(f"{name} is for whole recordings; the causal form takes frame_iterations")
            setup = setup._replace(iterations=self.frame_iterations)
        elif self.frame_iterations != type(self).frame_iterations:
            raise VoxsiftError("frame_iterations is for the causal form; set a latency, or use iterations")
        if not noise and self.noise_entries != type(self).noise_entries:
            raise VoxsiftError("noise_entries is the size of a noise profile; without one, use noise_rank")
        core = CausalFilter if causal else SegmentFilter
        return masking(lambda detail: BandedFilter(core(setup, detail), framing, self.domain), setup.speech.shape[1])

    def setup(self, framing: Framing, voice: Profile | None = None, noise: tuple[Profile, ...] = ()) -> Setup:
        """The profiles and the prior, on the bins of `framing`."""
        voice = self.checked(voice or self._general(), built_in=["domain"])
        frequencies, trained = modelled_frequencies(framing, [voice, *noise]), voice.arrays["frequencies"]
        W = np.maximum(stored_entries(voice, frequencies), FLOOR)
        known = [stored_entries(self.checked(n, built_in=["domain"]), frequencies) for n in noise]
        full_M, prior, weight = self._prior(voice)
        M = np.array([np.interp(frequencies, trained, band) for band in full_M.T])
        beyond = np.maximum(voice.arrays["entries"] @ full_M - W @ M.T, 0)
        problem = Problem(
            np.empty((0, 0)), M, beyond, prior, weight, float(self.sparsity), self.noise_rank, self.update_speech
        )
        known_noise = np.maximum(np.vstack([W[:0], *known]), FLOOR)
        step = stride_for(framing) * framing.hop / framing.rate
        solving = _SOLVERS[self.solver], self.start_iterations, self.iterations
        return Setup(problem, W, known_noise, float(len(trained)), step, self.domain, *solving)

    def learn(self, kind: Kind, clips: Sequence[np.ndarray], rate: int) -> dict[str, np.ndarray]:
        framing = self.framing(rate, None)
        spectra = training_spectra(clips, framing, self.domain)
        count = self.speech_entries if kind == "voice" else self.noise_entries
        arrays = {"entries": train_entries(spectra, count, "kullback-leibler")[0], "frequencies": framing.frequencies}
        return arrays | (self._learn_prior(spectra, framing.frequencies) if kind == "voice" else {})

    def envelopes(self, profile: Profile) -> tuple[np.ndarray, np.ndarray]:
        return profile.arrays["frequencies"], profile.arrays["entries"] ** (1 / EXPONENT[self.domain])

    def _general(self) -> Profile:
        return bundled(f"cepstral-voice-{self.domain}-mfcc")

    def _prior(self, voice: Profile) -> tuple[np.ndarray, Prior, float]:
        """M, the prior and its weight. Here it has no weight, and only defines the MFCCs that come out."""
        M, C = feature_maps("mfcc", voice.arrays["frequencies"], Cepstral.mel_bands, Cepstral.coefficients)
        return M, make_prior(C, np.ones(1), np.zeros_like(C[:1]), np.ones_like(C[:1])), 0.0

    def _learn_prior(self, spectra: np.ndarray, frequencies: np.ndarray) -> dict[str, np.ndarray]:
        return {}


@dataclass(frozen=True)
class Cepstral(SemiSupervised):
    """Settings of `cepstral`: `semi-supervised`, with the speech drawn towards likely features."""

    solver: Solver = "fast"
    prior_weight: float = 3.0
    """The paper's lambda, for spectra whose mean is one."""
    features: Features = "mfcc"
    mel_bands: int = 26
    coefficients: int = 13
    """How many MFCCs, c0 included."""
    components: int = 30

    name = "cepstral"
    sizes = (*SemiSupervised.sizes, "mel_bands", "coefficients", "components")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mel_bands > 64 or (self.features == "mfcc" and self.coefficients > self.mel_bands):
            raise VoxsiftError("cepstral takes at most 64 mel_bands, and no more coefficients than bands")

    def _general(self) -> Profile:
        return bundled(f"cepstral-voice-{self.domain}-{self.features}")

    def _prior(self, voice: Profile) -> tuple[np.ndarray, Prior, float]:
        self.checked(voice, built_in=["features"])
        arrays, settings = voice.arrays, voice.settings
        M, C = feature_maps(self.features, arrays["frequencies"], settings["mel_bands"], settings["coefficients"])
        return (M, make_prior(C, arrays["weights"], arrays["means"], arrays["variances"]), float(self.prior_weight))

    def _learn_prior(self, spectra: np.ndarray, frequencies: np.ndarray) -> dict[str, np.ndarray]:
        M, C = feature_maps(self.features, frequencies, self.mel_bands, self.coefficients)
        return train_mixture(np.log(spectra @ M + DELTA) @ C, self.components)
