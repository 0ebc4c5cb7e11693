"""What the papers' NMF methods share: a model of the lower bins' magnitudes or powers."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from voxsift.frames.analysis import spectrogram
from voxsift.frames.framing import Framing
from voxsift.methods.base import Filter, Parts
from voxsift.store.profile import Profile

Domain = Literal["magnitude", "power"]
EXPONENT = {"magnitude": 1, "power": 2}

_SHORTEST_STEP_SECONDS = 0.005
_TRAINING_FRAMES = 10_000
_TINY = np.float32(1e-37)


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
    gains = speech / (speech + noise + _TINY)
    root = 1 / EXPONENT[domain]
    return Parts(gains, speech**root, noise**root, **more) if detail else Parts(gains)


class BandedFilter(Filter):
    """Feeds `core` magnitudes or powers: of every frame, or at low delay of one in each stride."""

    def __init__(self, core: Filter, framing: Framing, domain: Domain) -> None:
        self._core, self._domain, self.look_ahead = core, domain, core.look_ahead
        self._stride, self._frames, self._held = stride_for(framing), 0, Parts(np.empty((0, 0), np.float32))

    def process(self, spectra: np.ndarray) -> Parts | None:
        observed = np.abs(spectra[-self._frames % self._stride :: self._stride])
        if self._domain == "power":
            observed *= observed
        parts = self._core.process(observed) if len(observed) else None
        return parts if self._stride == 1 else self._repeated(parts, len(spectra))

    def finish(self) -> Parts | None:
        return self._core.finish()

    def _repeated(self, fresh: Parts | None, count: int) -> Parts:
        """Give each of `count` frames the latest fit."""
        phase, self._frames = self._frames % self._stride, self._frames + count
        fits = Parts.joined([self._held, fresh] if phase and fresh else [fresh or self._held])
        self._held = fits.rows(slice(-1, None))
        return fits.rows((phase + np.arange(count)) // self._stride)
