"""The parametric paper's baseline NonParNMF: entries are free spectra, trained by Itakura-Saito NMF."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxsift.dsp.nmf import train_entries
from voxsift.methods.papers.banded import stored_entries, training_spectra
from voxsift.methods.papers.supervised import Supervised
from voxsift.store.profile import Kind, Profile, bundled


@dataclass(frozen=True)
class Nonparametric(Supervised):
    """Settings of `nonparametric`. A profile serves the domain that it was learned in."""

    name = "nonparametric"

    def learn(self, kind: Kind, clips: Sequence[np.ndarray], rate: int) -> dict[str, np.ndarray]:
        framing = self.framing(rate, None)
        entries, _ = train_entries(training_spectra(clips, framing, self.domain), self._count(kind), "itakura-saito")
        return {"entries": entries, "frequencies": framing.frequencies}

    def _general(self, kind: Kind) -> Profile:
        return bundled(f"nonparametric-{kind}-{self.domain}")

    def _entries(self, profile: Profile, frequencies: np.ndarray) -> np.ndarray:
        self.checked(profile, built_in=["domain"])
        return stored_entries(profile, frequencies) * len(profile.arrays["frequencies"])
