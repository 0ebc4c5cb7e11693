"""A Pipecat audio filter: `TransportParams(audio_in_filter=VoxsiftFilter())`."""

import asyncio
from typing import Unpack

from pipecat.audio.filters.base_audio_filter import BaseAudioFilter
from pipecat.frames.frames import FilterControlFrame, FilterEnableFrame, FilterUpdateSettingsFrame

from voxsift.engine.options import Keywords, resolve
from voxsift.engine.stream import Stream
from voxsift.errors import VoxsiftError
from voxsift.live.pcm import PcmStream


class VoxsiftFilter(BaseAudioFilter):
    """Takes the options of `Stream`. Pipecat does not tell a filter its `channels`, so give them if not one.

    `FilterEnableFrame` switches it, and `FilterUpdateSettingsFrame` sets `max_reduction_db`, both without a click.
    """

    def __init__(self, channels: int = 1, **options: Unpack[Keywords]) -> None:
        self._options = resolve(**options).keywords()
        self._pcm, self._started = PcmStream(Stream(48000, channels, **self._options)), False  # compiles now

    async def start(self, sample_rate: int) -> None:
        stream = await asyncio.to_thread(Stream, sample_rate, self._pcm.stream.channels, **self._options)
        stream.bypass, stream.max_reduction_db = self._pcm.stream.bypass, self._pcm.stream.max_reduction_db
        self._pcm, self._started = PcmStream(stream), True

    async def stop(self) -> None:
        self._started = False

    async def process_frame(self, frame: FilterControlFrame) -> None:
        if isinstance(frame, FilterEnableFrame):
            self._pcm.stream.bypass = not frame.enable
        elif isinstance(frame, FilterUpdateSettingsFrame):
            if unknown := set(frame.settings) - {"max_reduction_db"}:
                raise VoxsiftError(f"only max_reduction_db can change while running, not {', '.join(sorted(unknown))}")
            self._pcm.stream.max_reduction_db = frame.settings.get(
                "max_reduction_db", self._pcm.stream.max_reduction_db
            )

    async def filter(self, audio: bytes) -> bytes:
        """As many bytes out as in. Before `start` and after `stop` the rate is unknown, and they pass untouched."""
        return self._pcm.process(audio) if self._started else audio
