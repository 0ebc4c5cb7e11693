"""Stages in a row."""

from collections.abc import Sequence

import numpy as np

from voxsift.stages.base import Queue, Stage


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

    def process(self, spectra: np.ndarray, reference: np.ndarray | None = None, *, last: bool = False) -> np.ndarray:
        for stage, second, taps in self._steps:
            for tap in taps:
                tap.push(spectra)
            if len(spectra):
                spectra = stage.process(spectra, second.pop(len(spectra)) if second else None)
            else:
                spectra = stage.out.silence(0)
            if last:
                spectra = np.concatenate([spectra, stage.finish()])
        return spectra

    def finish(self) -> np.ndarray:
        return self.process(self.feed.silence(0), last=True)
