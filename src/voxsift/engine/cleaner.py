"""The one engine behind arrays, files and streams: analysis, a method's gains, synthesis."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import numpy as np

from voxsift.engine.options import Options
from voxsift.engine.samples import check_channels, check_rate
from voxsift.frames.analysis import Analyser
from voxsift.frames.framing import Framing
from voxsift.frames.synthesis import Synthesiser
from voxsift.methods.base import Method, Model, Parts
from voxsift.store.profile import Profile

_FRAME_SAMPLES = 1 << 17  # analysed per pass, which bounds memory and stays in cache


class Cleaner:
    """Cleans a signal that arrives in blocks. Joined, the outputs line up with the input.

    `map_channels` may be a thread pool's `map`, since the kernels release the GIL. With `detail`, each
    channel's `parts` collects its filter's full answers.
    """

    def __init__(
        self,
        rate: int,
        channels: int,
        options: Options,
        *,
        causal: bool = False,
        detail: bool = False,
        map_channels: Callable[..., Iterable] = map,
    ) -> None:
        self.framing = options.method.framing(check_rate(rate), options.latency_ms)
        causal = causal or options.latency_ms is not None
        model = _shared_model(
            options.method, options.method.stamp(), self.framing, causal, options.voice, options.noise
        )
        self.channels = [Channel(self.framing, model, detail) for _ in range(check_channels(channels))]
        self.floor = gain_floor(options.max_reduction_db)
        self._link = options.link_channels and channels > 1
        self._map = map_channels
        self._pass = max(4, _FRAME_SAMPLES // self.framing.size) * self.framing.hop
        self._owed = 0

    def process(self, block: np.ndarray) -> np.ndarray:
        """Take float32 (samples, channels); return as much cleaned signal as is ready, shaped likewise."""
        if len(block) > self._pass:
            return np.concatenate([self.process(piece) for piece in self.pieces(block)])
        out = self._run(block, False)
        self._owed += len(block) - len(out)
        return out

    def finish(self) -> np.ndarray:
        """Return the rest. The signal has ended."""
        silence = np.zeros((self.framing.latency, len(self.channels)), np.float32)
        return self._run(silence, True)[: self._owed]

    def pieces(self, samples: np.ndarray) -> Iterator[np.ndarray]:
        """`samples` in the lengths that `process` handles best."""
        return (samples[start : start + self._pass] for start in range(0, len(samples), self._pass))

    def _run(self, block: np.ndarray, last: bool) -> np.ndarray:
        if len(self.channels) == 1:
            only = self.channels[0]
            return only.synthesise(only.estimate(block[:, 0], last), self.floor)[:, None]
        gains = list(self._map(lambda channel, x: channel.estimate(x, last), self.channels, block.T))
        if self._link and gains[0] is not None:
            gains = [_linked(gains, [channel.spectra for channel in self.channels])] * len(gains)
        out = self._map(lambda channel, g: channel.synthesise(g, self.floor), self.channels, gains)
        return np.stack(list(out), axis=1)


class Channel:
    """One channel's analyser, filter and synthesiser, and the frames that wait for their gains."""

    def __init__(self, framing: Framing, model: Model, detail: bool) -> None:
        self.filter = model(detail)
        self.parts: list[Parts] | None = [] if detail else None
        self.spectra = np.empty((0, framing.bins), np.complex64)
        self._dry = np.empty((0, framing.hop), np.float32)
        self._latest = self.spectra, self.spectra
        self._analyser = Analyser(framing)
        self._synthesiser = Synthesiser(framing)

    @property
    def speech_probability(self) -> float:
        """The filter's own estimate, or else the share of the latest frame's energy that it kept."""
        if self.filter.speech_probability is not None:
            return self.filter.speech_probability
        noisy, cleaned = (np.sum(np.abs(spectra[-1:]) ** 2, dtype=np.float64) for spectra in self._latest)
        return min(1.0, float(cleaned / noisy)) if noisy else 0.0

    def estimate(self, samples: np.ndarray, last: bool) -> np.ndarray | None:
        """Take more samples; return the gains of the oldest waiting frames, if any are ready."""
        spectra, dry = self._analyser.process(samples.copy())
        parts = None
        if len(spectra):
            waiting = len(self.spectra)
            self.spectra = np.concatenate([self.spectra, spectra]) if waiting else spectra
            self._dry = np.concatenate([self._dry, dry]) if waiting else dry
            parts = self.filter.process(spectra)
        if last and (rest := self.filter.finish()):
            parts = Parts.joined([parts, rest]) if parts else rest
        if parts is None or not len(parts.gains):
            return None
        if self.parts is not None:
            self.parts.append(parts)
        return parts.gains

    def synthesise(self, gains: np.ndarray | None, floor: float) -> np.ndarray:
        """Apply `gains` to the oldest waiting frames; return the samples that they finish."""
        if gains is None:
            return np.empty(0, np.float32)
        count = len(gains)
        noisy, dry = self.spectra[:count], self._dry[:count]
        self.spectra, self._dry = self.spectra[count:], self._dry[count:]
        self._latest = noisy, noisy * gains
        return self._synthesiser.process(self._latest[1], dry, floor)


def gain_floor(max_reduction_db: float) -> float:
    return 10 ** (-max_reduction_db / 20)


def _linked(gains: list[np.ndarray], spectra: list[np.ndarray]) -> np.ndarray:
    """One real gain per bin, which keeps as much energy as the channels' own gains keep together."""
    power = np.abs([channel[: len(gains[0])] for channel in spectra]).astype(np.float64) ** 2
    kept, total = np.sum(np.abs(gains) ** 2 * power, axis=0), power.sum(axis=0)
    return np.sqrt(np.divide(kept, total, out=kept, where=total > 0)).astype(np.float32)


@lru_cache(maxsize=16)
def _shared_model(
    method: Method, stamp: str, framing: Framing, causal: bool, voice: Profile | None, noise: tuple[Profile, ...]
) -> Model:
    return method.model(framing, causal=causal, voice=voice, noise=noise)
