"""A causal cleaner at a fixed delay: n samples in, n out."""

import ctypes
from typing import Any

import numpy as np
from numba import types

from voxsift.engine.cleaner import Cleaner
from voxsift.frames.analysis import analyse
from voxsift.frames.synthesis import synthesise
from voxsift.kernels.boxes import Box, Routine, call
from voxsift.kernels.elements import copy
from voxsift.stages.base import CompiledStage, Stage

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_double, ctypes.c_ssize_t)
_PAUSE = 0, 0  # in place of a routine's addresses
_TAKEN, _READY, _FRAMES = range(3)


class Delayed:
    """One call into compiled code takes a block from samples to samples. It pauses only for a stage in Python."""

    def __init__(self, cleaner: Cleaner) -> None:
        if cleaner.chain.look_ahead:
            raise ValueError("no stage of a stream may look ahead")
        self._cleaner, self._capacity = cleaner, cleaner.pass_length
        count = self._capacity // cleaner.framing.hop
        frames, dry, first = cleaner.analyser.room(count)
        inputs: dict[Stage, np.ndarray] = {}
        calls, spectra = [], first
        self._pauses = []
        for stage in cleaner.chain.stages:
            inputs[stage], spectra = spectra, stage.out.silence(count)
            arrays = inputs[stage], inputs[stage.beside or stage], spectra
            if isinstance(stage, CompiledStage):
                calls += [(routine.addresses, *arrays) for routine in stage.routines]
            else:
                calls.append((_PAUSE, *arrays))
                self._pauses.append((stage, *arrays, len(calls)))
        samples = np.empty((frames.shape[1], self._capacity), np.float32)
        ready = np.zeros((cleaner.channels_out, self._capacity + cleaner.latency), np.float32)
        self._marks = np.array([0, cleaner.latency, 0])
        state = (
            (cleaner.analyser.state, samples, frames, dry, first),
            (Box(*calls), len(calls)),
            (cleaner.synthesiser.state, spectra, np.empty((count, len(ready), frames.shape[2]), np.float32)),
            (ready, self._marks),
        )
        self._routine = Routine(_run, state, types.intp, types.float64, types.intp)
        self._function, self._box = _SIGNATURE(self._routine.addresses[0]), self._routine.addresses[1]
        self._samples, self._ready = samples.T, ready.T

    def process(self, block: np.ndarray, floor: float) -> np.ndarray:
        """Take float32 (samples, channels), and the gain floor; return (samples, channels_out)."""
        length = len(block)
        if length > self._capacity:
            return np.concatenate([self.process(piece, floor) for piece in self._cleaner.pieces(block)])
        self._samples[:length] = block
        self._function(self._box, length, floor, 0)
        for stage, spectra, reference, out, resume in self._pauses:
            if count := self._marks.item(_FRAMES):
                out[:count] = stage.process(spectra[:count].copy(), reference[:count].copy() if stage.beside else None)
                self._function(self._box, length, floor, resume)
        return self._ready[:length].copy()


def _run(box: Any, length: int, floor: float, resume: int) -> None:
    """Take `length` samples, and leave as many or more at the start of `ready`; or `resume` at a step after a pause."""
    (analysis, samples, frames, dry, spectra), (calls, steps), (synthesis, cleaned, waves), (ready, marks) = box[0]
    if not resume:
        for channel in range(len(ready)):
            copy(ready[channel, marks[_TAKEN] : marks[_READY]], ready[channel])
        marks[_TAKEN], marks[_READY] = length, marks[_READY] - marks[_TAKEN]
        marks[_FRAMES] = analyse(analysis, samples, length, frames, dry, spectra)
    count = marks[_FRAMES]
    if count:
        for step in range(resume, steps):
            addresses, source, reference, out = calls[step]
            if not addresses[0]:
                return
            call(addresses, (source[:count], reference[:count], out[:count]))
        marks[_READY] = synthesise(synthesis, cleaned[:count], dry, floor, waves[:count], ready, marks[_READY])
