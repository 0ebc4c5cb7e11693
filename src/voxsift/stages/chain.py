"""Stages in a row."""

from collections.abc import Iterator, Sequence

import numpy as np

from voxsift.frames.queue import Queue
from voxsift.stages.base import Stage


class Chain(Stage):
    """Itself a stage, which holds back as much as its stages do together, and lines up their second inputs."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        super().__init__(stages[0].feed, channels=stages[-1].out.channels)
        self.stages = list(stages)
        self.look_ahead = sum(stage.look_ahead for stage in stages)
        references = {stage: Queue() for stage in stages if stage.beside}
        self._steps = [
            (stage, references.get(stage), [queue for later, queue in references.items() if later.beside is stage])
            for stage in stages
        ]

    @property
    def speech_probability(self) -> float | None:
        """That of the last stage that has one."""
        return next((p for stage in reversed(self.stages) if (p := stage.speech_probability) is not None), None)

    def process(self, spectra: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        return self._from(0, spectra)

    def finish(self) -> Iterator[np.ndarray]:
        for done, stage in enumerate(self.stages, 1):
            for spectra in stage.finish():
                yield self._from(done, spectra)

    def _from(self, first: int, spectra: np.ndarray) -> np.ndarray:
        for stage, second, taps in self._steps[first:]:
            if not len(spectra):
                return self.out.silence(0)
            for tap in taps:
                tap.push(spectra)
            spectra = stage.process(spectra, second.pop(len(spectra)) if second else None)
        return spectra
