"""One track on its way from a file to a draft, in constant memory.

read -> declip -> clean -> put back kept stretches -> resample -> even, loudness -> put back kept channels
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import soxr

from voxsift.audio.recording import Track
from voxsift.engine.assess import Assessment, Assessor
from voxsift.engine.cleaner import Cleaner, gain_floor
from voxsift.finishing.blocks import finite
from voxsift.finishing.declip import declipped
from voxsift.finishing.levels import Amends, Finisher
from voxsift.frames.queue import Queue
from voxsift.jobs.erasure import Erasure
from voxsift.jobs.keeping import alongside, replaced, with_stretches
from voxsift.jobs.profiles import learn_stretch
from voxsift.jobs.recipe import Recipe
from voxsift.stages.base import ThreadPool

Listener = Callable[[Track, np.ndarray, np.ndarray, np.ndarray], None]
"""Is told each stretch of the first track: as it was read, with its channels mixed as the output's are, and cleaned."""


class TrackRun:
    """Cleans `track` once, as its output or what was removed is read. With `assess`, it judges the input on the way."""

    def __init__(
        self, track: Track, recipe: Recipe, pool: ThreadPool, *, assess: bool = False, listener: Listener | None = None
    ) -> None:
        self.track, self._recipe, self._pool, self._listener = track, recipe, pool, listener
        self._channels = [channel for channel in range(track.channels) if channel not in recipe.keep_channels]
        self._some, self._mixing = len(self._channels) < track.channels, recipe.options.mono and track.channels > 1
        self.erasure, self.length = Erasure(track.rate, [0] if recipe.options.mono else self._channels), 0
        # A verdict is about noise alone, so it cannot say that there is no room or other talker to remove.
        may_skip = recipe.skip_clean and not (recipe.options.isolate or recipe.options.dereverb)
        self._assessor = Assessor(track.rate, track.channels) if assess and not may_skip else None
        self._foreseen, self._foreseen_length = None, 0
        if may_skip:
            assessor = Assessor(track.rate, track.channels)
            for block in track.blocks():
                assessor.add(block)
                self._foreseen_length += len(block)
            self._foreseen = assessor.result()
        self.is_clean = self._foreseen is not None and self._foreseen.verdict == "clean"
        if listener:  # so that it hears of a track with no samples too
            nothing = np.empty((0, track.channels), np.float32)
            mixed = nothing[:, :1] if recipe.options.mono else nothing
            listener(track, nothing, mixed, mixed)

    def assessment(self) -> Assessment | None:
        """To be asked for once, at the end."""
        return self._assessor.result() if self._assessor else self._foreseen

    def pass_over(self) -> None:
        """In place of cleaning, for a clean track that is copied."""
        self.length = self._foreseen_length
        if self._listener:
            for block in map(finite, self.track.blocks()):
                self._listener(self.track, block, block, block)

    def output(self, stored_as: str, scratch: Callable[[], BinaryIO]) -> Callable[[Amends], Iterator[np.ndarray]]:
        """What gives the blocks to write. With a loudness it may be called again, which cleans nothing again."""
        options, cleaned = self._recipe.options, self._resampled(self._heard())
        if not self._channels:
            return lambda _: cleaned
        finisher = Finisher(
            cleaned,
            self._recipe.rate or self.track.rate,
            original=(map(self._chosen, self.track.blocks()), self.track.rate),
            even=options.even,
            loudness=options.loudness,
            fit=options.declip and stored_as != "float",
            lossy=stored_as == "lossy",
            keep=self._recipe.keep,
            scratch=scratch,
        )

        def with_kept_channels(amends: Amends) -> Iterator[np.ndarray]:
            originals = self._resampled(map(finite, self.track.blocks()))
            for block, original in alongside(finisher.blocks(amends), originals):
                yield replaced(original, self._channels, block)

        return with_kept_channels if self._some else finisher.blocks

    def removed(self) -> Iterator[np.ndarray]:
        for noisy, before, after in self._cleaned():
            yield replaced(np.zeros_like(noisy), self._channels, before - after) if self._some else before - after

    def _heard(self) -> Iterator[np.ndarray]:
        options = self._recipe.options
        # Whether a profile's owner speaks is judged without the input that a limit mixes back.
        floor = gain_floor(options.max_reduction_db) if options.isolate and options.voice else 0
        for noisy, before, after in self._cleaned():
            if self._channels:
                self.erasure.add(before, (after - floor * before) / (1 - floor) if 0 < floor < 0.99 else after)
            whole = replaced(noisy, self._channels, after) if self._some else after
            if self._listener:
                self._listener(self.track, noisy, noisy if self._some else before, whole)
            yield after if self._channels else whole

    def _cleaned(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Blocks that line up: as read; then the channels to clean, mixed as the output is, before and after."""
        track, waiting = self.track, Queue()

        def read() -> Iterator[np.ndarray]:
            for block in track.blocks():
                waiting.push(block)
                if self._assessor:
                    self._assessor.add(block)
                yield self._chosen(block)

        cleaner, options = self._cleaner(), self._recipe.options
        blocks = declipped(read(), track.rate) if options.declip and self._channels else read()
        for cleaned in filter(len, cleaner.all_of(blocks) if cleaner else map(finite, blocks)):
            before = self._chosen(noisy := finite(waiting.pop(len(cleaned))))
            if cleaner and self._mixing:
                before = cleaner.synthesiser.mixed(before, self.length)
            yield noisy, before, with_stretches(before, cleaned, self.length, track.rate, self._recipe.keep)
            self.length += len(cleaned)

    def _cleaner(self) -> Cleaner | None:
        track, options = self.track, self._recipe.options
        if not self._channels or (self.is_clean and not self._mixing):
            return None
        if self.is_clean:  # it only decides how to mix
            options = replace(options, max_reduction_db=0.0)
        elif stretch := self._recipe.noise_from:
            chosen = replace(track, channels=len(self._channels), blocks=lambda: map(self._chosen, track.blocks()))
            options = replace(options, noise=(*options.noise, learn_stretch(chosen, *stretch, options.method)))
        return Cleaner(track.rate, len(self._channels), options, pool=self._pool)

    def _chosen(self, block: np.ndarray) -> np.ndarray:
        return block[:, self._channels] if self._some else block

    def _resampled(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        if self._recipe.rate in (None, self.track.rate):
            yield from blocks
            return
        stream = None
        for block in blocks:
            stream = stream or soxr.ResampleStream(self.track.rate, self._recipe.rate, block.shape[1])
            yield stream.resample_chunk(np.ascontiguousarray(block))
        if stream:
            yield stream.resample_chunk(np.empty((0, block.shape[1]), np.float32), last=True)
