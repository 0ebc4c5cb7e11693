"""What the papers' NMF methods share: a model of the lower bins' magnitudes, made into a filter of all bins."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from voxsift.frames.analysis import spectrogram
from voxsift.frames.framing import Framing
from voxsift.kernels.jit import kernel
from voxsift.methods.base import Filter, Parts
from voxsift.stages.treble import Treble, follow_treble, start_treble, treble_gains
from voxsift.store.profile import Profile

Domain = Literal["magnitude", "power"]
EXPONENT = {"magnitude": 1, "power": 2}

_SHORTEST_STEP_SECONDS = 0.005
_TRAINING_FRAMES = 10_000


def modelled_frequencies(framing: Framing, profiles: Sequence[Profile]) -> np.ndarray:
    """The bins that all `profiles` cover, in Hz, short of the roll-off of any that was learned at a lower rate."""
    rate = min(profile.rate for profile in profiles)
    return framing.frequencies[framing.frequencies <= (0.475 * rate if rate < framing.rate else np.inf)]


def stored_entries(profile: Profile, frequencies: np.ndarray) -> np.ndarray:
    """A profile's free entries, interpolated at `frequencies`."""
    return np.array([np.interp(frequencies, profile.arrays["frequencies"], row) for row in profile.arrays["entries"]])


def training_spectra(clips: Sequence[np.ndarray], framing: Framing, domain: Domain) -> np.ndarray:
    """(frames, bins), each clip's over its own mean; of many frames, an even selection."""
    every = -(-sum(map(len, clips)) // (framing.hop * _TRAINING_FRAMES))
    spectra = [np.abs(spectrogram(np.pad(clip, (0, framing.hop)), framing)) ** EXPONENT[domain] for clip in clips]
    return np.vstack([clip[::every] / clip.mean() for clip in spectra])


def stride_for(framing: Framing) -> int:
    """How many frames share one fit. More than one only at low delay, whose cost would otherwise multiply."""
    return max(1, int(_SHORTEST_STEP_SECONDS * framing.rate / framing.hop)) if framing.size > 2 * framing.hop else 1


def wiener(speech: np.ndarray, noise: np.ndarray, domain: Domain, detail: bool, **more: np.ndarray) -> Parts:
    """The filter speech / (speech + noise): equation 19 of the parametric paper."""
    gains = speech / (speech + noise + np.float32(1e-37))
    root = 1 / EXPONENT[domain]
    return Parts(gains, speech**root, noise**root, **more) if detail else Parts(gains)


class BandedFilter(Filter):
    """Feeds `core` the magnitudes or powers of the first `modelled` bins, and extends its gains upwards."""

    def __init__(self, core: Filter, framing: Framing, modelled: int, domain: Domain) -> None:
        self._core, self._modelled, self._domain = core, modelled, domain
        self._stride, self._frames, self._held = (stride_for(framing), 0, Parts(np.empty((0, modelled), np.float32)))
        self._treble = start_treble(modelled, framing.bins)
        self._hop_seconds, self._age = framing.hop / framing.rate, 0
        self._waiting = np.empty((0, framing.bins), np.complex64)

    def process(self, spectra: np.ndarray) -> Parts | None:
        if self._modelled < spectra.shape[1]:
            self._waiting = np.concatenate([self._waiting, spectra])
        observed = np.abs(spectra[-self._frames % self._stride :: self._stride, : self._modelled])
        if self._domain == "power":
            observed *= observed
        parts = self._core.process(observed) if len(observed) else None
        return self._extended(parts if self._stride == 1 else self._repeated(parts, len(spectra)))

    def finish(self) -> Parts | None:
        return self._extended(self._core.finish())

    def _repeated(self, fresh: Parts | None, count: int) -> Parts:
        """Give each of `count` frames the latest fit."""
        phase, self._frames = self._frames % self._stride, self._frames + count
        fits = Parts.joined([self._held, fresh] if phase and fresh else [fresh or self._held])
        self._held = fits.rows(slice(-1, None))
        return fits.rows((phase + np.arange(count)) // self._stride)

    def _extended(self, parts: Parts | None) -> Parts | None:
        if parts is None or not len(self._waiting):
            return parts
        count = len(parts.gains)
        spectra, self._waiting = self._waiting[:count], self._waiting[count:]
        gains = np.zeros(spectra.shape, np.float32)
        gains[:, : self._modelled] = parts.gains
        self._age = _extend(spectra, self._treble, self._age, self._hop_seconds, gains)
        if parts.speech is None or parts.noise is None:
            return Parts(gains)
        treble, kept = np.abs(spectra[:, self._modelled :]), gains[:, self._modelled :]
        speech, noise = (np.hstack([parts.speech, kept * treble]), np.hstack([parts.noise, (1 - kept) * treble]))
        return parts._replace(gains=gains, speech=speech, noise=noise)


@kernel
def _extend(spectra: np.ndarray, treble: Treble, age: int, hop: float, gains: np.ndarray) -> int:
    modelled, own = treble.edges[0], np.empty(len(treble.edges), np.float32)
    for t in range(len(spectra)):
        power = 0.0
        for k in range(modelled):
            power += spectra[t, k].real ** 2 + spectra[t, k].imag ** 2
        if power > 1e-22:
            follow_treble(spectra[t], treble, age, hop, 1e-10 * power / modelled, own)
            treble_gains(treble, own, gains[t, modelled * 3 // 4 : modelled], gains[t])
            age += 1
    return age
