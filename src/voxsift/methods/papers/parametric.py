"""Online parametric NMF (Kavalekalam, Nielsen, Shi, Christensen and Boldt): entries are AR envelopes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxsift.dsp.codebook import ar_codebook
from voxsift.dsp.lpc import ar_envelopes
from voxsift.errors import VoxsiftError
from voxsift.methods.papers.banded import EXPONENT
from voxsift.methods.papers.supervised import Supervised
from voxsift.store.profile import Kind, Profile, bundled


@dataclass(frozen=True)
class Parametric(Supervised):
    """Settings of `parametric`, the paper's ParNMF. One profile serves both domains and any frame length."""

    speech_order: int = 14
    noise_order: int = 14

    name = "parametric"
    sizes = (*Supervised.sizes, "speech_order", "noise_order")

    def __post_init__(self) -> None:
        super().__post_init__()
        for order in (self.speech_order, self.noise_order):
            if order % 2 or order > 40:
                raise VoxsiftError(f"an AR order must be even and at most 40, not {order}")

    def learn(self, kind: Kind, clips: Sequence[np.ndarray], rate: int) -> dict[str, np.ndarray]:
        order = self.speech_order if kind == "voice" else self.noise_order
        return {"ar": ar_codebook(clips, frame=self.framing(rate, None).size, order=order, size=self._count(kind))}

    def _general(self, kind: Kind) -> Profile:
        return bundled(f"parametric-{kind}")

    def _entries(self, profile: Profile, frequencies: np.ndarray) -> np.ndarray:
        self.checked(profile)
        return ar_envelopes(profile.arrays["ar"], frequencies, profile.rate) ** (EXPONENT[self.domain] / 2)
