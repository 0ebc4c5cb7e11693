"""The diagnostics behind `decompose`."""

import numpy as np

from voxsift.methods.base import MethodStage
from voxsift.stages.base import Feed, Stage
from voxsift.stages.plan import LEADER, each_alone


class Witness(Stage):
    """Changes nothing, and keeps what went into `method` and what has come of it.

    A channel that `plan` has silenced is explained by its leader.
    """

    def __init__(self, feed: Feed, method: MethodStage, plan: np.ndarray | None = None) -> None:
        super().__init__(feed)
        self.beside = self._method = method
        self._plan = each_alone(feed.channels) if plan is None else plan
        self._seen: list[np.ndarray] = []
        self._sources: list[np.ndarray] = []

    def process(self, spectra: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        self._seen.append(np.array([reference, spectra]))
        for frame in spectra if reference is None else reference:
            leaders = self._plan[len(self._sources) % len(self._plan), :, LEADER]
            self._sources.append(np.where(frame.any(axis=1), np.arange(len(frame)), leaders))
        return spectra

    def explain(self, floor: float) -> dict[str, np.ndarray]:
        """The method's parts and the gains, channels last. Above its top, speech is what was kept."""
        noisy, cleaned = np.concatenate(self._seen, axis=1).swapaxes(2, 3)
        parts, heard, top = self._method.explain(), np.abs(noisy), self._method.modelled
        parts["speech"] = np.hstack([parts["speech"], np.abs(cleaned[:, top:])])
        parts["noise"] = np.hstack([parts["noise"], np.abs(noisy[:, top:] - cleaned[:, top:])])
        kept = np.abs(floor * noisy + (1 - floor) * cleaned)
        parts["gains"] = np.divide(kept, heard, out=np.full_like(kept, floor), where=heard > 0)
        sources = np.array(self._sources)[:, None]
        return {name: np.take_along_axis(part, sources, axis=2) for name, part in parts.items()}
