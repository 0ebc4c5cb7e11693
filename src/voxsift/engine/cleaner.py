"""The one engine behind arrays, files and streams: analysis, a chain of stages, synthesis."""

from collections.abc import Iterable, Iterator

import numpy as np

from voxsift.engine.assembly import assemble
from voxsift.engine.options import Options
from voxsift.engine.samples import check_channels, check_rate
from voxsift.engine.witness import Witness
from voxsift.frames.analysis import Analyser
from voxsift.frames.queue import Queue
from voxsift.frames.synthesis import Synthesiser
from voxsift.stages.base import NO_POOL, Feed, ThreadPool
from voxsift.stages.chain import Chain
from voxsift.stages.channels import Mix

_FRAME_SAMPLES = 1 << 17  # analysed per pass, which bounds memory and stays in cache


class Cleaner:
    """Cleans a signal that arrives in blocks. Joined, the outputs line up with the input.

    A `pool` shares the work out, since the kernels release the GIL. `detail` allows `explain`.
    """

    def __init__(
        self,
        rate: int,
        channels: int,
        options: Options,
        *,
        causal: bool = False,
        detail: bool = False,
        pool: ThreadPool = NO_POOL,
    ) -> None:
        self.framing = framing = options.method.framing(check_rate(rate), options.latency_ms)
        feed = Feed(framing, check_channels(channels), detail, pool)
        self.chain = Chain(assemble(feed, options, causal=causal or options.latency_ms is not None))
        self.channels_out = self.chain.out.channels
        self.analyser, last = Analyser(framing, feed.channels), self.chain.stages[-1]
        self.synthesiser = Synthesiser(framing, self.channels_out, last.shares if isinstance(last, Mix) else None)
        self.latency = framing.latency + self.chain.look_ahead * framing.hop
        """How many samples must follow a sample, at worst, before it comes out."""
        self.floor = gain_floor(options.max_reduction_db)
        self.pass_length = max(4, _FRAME_SAMPLES // framing.size) * framing.hop
        self._dry, self._owed = Queue(), 0

    def process(self, block: np.ndarray) -> np.ndarray:
        """Take float32 (samples, channels); return as much cleaned signal as is ready, (samples, channels_out)."""
        if len(block) > self.pass_length:
            return np.concatenate([self.process(piece) for piece in self.pieces(block)])
        self._owed += len(block)
        return self._synthesised(self._cleaned(block))

    def all_of(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """`process` each of `blocks`, which are the rest of the signal, and then yield what is held back."""
        yield from map(self.process, blocks)
        yield self._synthesised(self._cleaned(np.zeros((self.framing.latency, self.chain.feed.channels), np.float32)))
        yield from map(self._synthesised, self.chain.finish())

    def pieces(self, samples: np.ndarray) -> Iterator[np.ndarray]:
        """`samples` in the lengths that `process` handles best."""
        return (samples[start : start + self.pass_length] for start in range(0, len(samples), self.pass_length))

    def explain(self) -> dict[str, np.ndarray]:
        """After `all_of`: the fields of a `Decomposition` that the method has, each with a last axis of channels."""
        return next(stage for stage in self.chain.stages if isinstance(stage, Witness)).explain(self.floor)

    def _cleaned(self, block: np.ndarray) -> np.ndarray:
        spectra, dry = self.analyser.process(block)
        self._dry.push(dry)
        return self.chain.process(spectra)

    def _synthesised(self, spectra: np.ndarray) -> np.ndarray:
        if not len(spectra):
            return np.empty((0, self.channels_out), np.float32)
        out = self.synthesiser.process(np.ascontiguousarray(spectra), self._dry.pop(len(spectra)), self.floor)
        out = out[: self._owed]
        self._owed -= len(out)
        return out


def gain_floor(max_reduction_db: float) -> float:
    return 10 ** (-float(max_reduction_db) / 20)
