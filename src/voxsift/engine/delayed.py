"""A cleaner at a fixed delay: n samples in, n out. If all its stages are compiled, that takes one call."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types

from voxsift.engine.cleaner import Cleaner
from voxsift.frames.analysis import analyse
from voxsift.frames.synthesis import synthesise
from voxsift.kernels.boxes import Box, Routine, call
from voxsift.stages.base import CompiledStage, Stage

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_double)


def delayed(cleaner: Cleaner) -> Callable[[np.ndarray, float], np.ndarray]:
    """A function of float32 (samples, channels) and the gain floor, which returns (samples, channels_out)."""
    compiled = [stage for stage in cleaner.chain.stages if isinstance(stage, CompiledStage) and not stage.look_ahead]
    return (_Fused(cleaner, compiled) if compiled == cleaner.chain.stages else _Stepped(cleaner)).process


class _Stepped:
    def __init__(self, cleaner: Cleaner) -> None:
        self._cleaner, self._ready = cleaner, np.zeros((cleaner.latency, cleaner.channels_out), np.float32)

    def process(self, block: np.ndarray, floor: float) -> np.ndarray:
        self._cleaner.floor = floor
        ready = np.concatenate((self._ready, self._cleaner.process(block)))
        self._ready = ready[len(block) :]
        return ready[: len(block)]


class _Fused:
    def __init__(self, cleaner: Cleaner, stages: Sequence[CompiledStage]) -> None:
        self._cleaner, self._capacity = cleaner, cleaner.pass_length
        count = self._capacity // cleaner.framing.hop
        frames, dry, first = cleaner.analyser.room(count)
        inputs: dict[Stage, np.ndarray] = {}
        calls, spectra = [], first
        for stage in stages:
            inputs[stage], spectra = spectra, stage.out.silence(count)
            calls += [(r.addresses, inputs[stage], inputs[stage.beside or stage], spectra) for r in stage.routines]
        samples = np.empty((frames.shape[1], self._capacity), np.float32)
        ready = np.zeros((cleaner.channels_out, self._capacity + cleaner.latency), np.float32)
        state = (
            (cleaner.analyser.state, samples, frames, dry, first),
            (Box(*calls), len(calls)),
            (cleaner.synthesiser.state, spectra, np.empty((count, len(ready), frames.shape[2]), np.float32)),
            (ready, np.array([0, cleaner.latency])),
        )
        self._routine = Routine(_run, state, types.intp, types.float64)
        self._function, self._box = _SIGNATURE(self._routine.addresses[0]), self._routine.addresses[1]
        self._samples, self._ready = samples.T, ready.T

    def process(self, block: np.ndarray, floor: float) -> np.ndarray:
        length = len(block)
        if length > self._capacity:
            return np.concatenate([self.process(piece, floor) for piece in self._cleaner.pieces(block)])
        self._samples[:length] = block
        self._function(self._box, length, floor)
        return self._ready[:length].copy()


def _run(box: Any, length: int, floor: float) -> None:
    """Take `length` samples, and leave as many or more at the start of `ready`. `marks` bounds the surplus."""
    (analysis, samples, frames, dry, spectra), (calls, steps), (synthesis, cleaned, waves), (ready, marks) = box[0]
    end = marks[1] - marks[0]
    for channel in range(len(ready)):
        front, left = ready[channel], ready[channel, marks[0] :]
        for i in range(end):
            front[i] = left[i]
    count = analyse(analysis, samples, length, frames, dry, spectra)
    if count:
        for step in range(steps):
            addresses, source, reference, out = calls[step]
            call(addresses, (source[:count], reference[:count], out[:count]))
        end = synthesise(synthesis, cleaned[:count], dry, floor, waves[:count], ready, end)
    marks[0], marks[1] = length, end
