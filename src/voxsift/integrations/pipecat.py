"""For Pipecat: `Pipeline([transport.input(), VoxsiftProcessor(), ...])`, or a filter for a single source."""

import time
from typing import Unpack

from pipecat.audio.filters.base_audio_filter import BaseAudioFilter
from pipecat.frames.frames import (
    FilterControlFrame,
    FilterEnableFrame,
    FilterUpdateSettingsFrame,
    Frame,
    InputAudioRawFrame,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor, FrameProcessorSetup

from voxsift.engine.options import Keywords
from voxsift.errors import VoxsiftError
from voxsift.integrations.streams import Lane, Streams

_PATIENCE_SECONDS = 10  # Pipecat stops a pipeline that takes 20 s to set up
_IDLE_SECONDS = 60  # no frame tells that a user has left


class VoxsiftProcessor(FrameProcessor):
    """Cleans the input audio, with one stream for each source of each user. Takes the options of `Stream`.

    `FilterEnableFrame` switches it, and `FilterUpdateSettingsFrame` sets `max_reduction_db`, both without a click.
    """

    def __init__(self, **options: Unpack[Keywords]) -> None:
        super().__init__()
        self._streams = Streams(options)
        self._lanes: dict[tuple[str | None, str | None], tuple[Lane, float]] = {}

    async def setup(self, setup: FrameProcessorSetup) -> None:  # type: ignore[override]
        await super().setup(setup)
        await self._streams.latest.ready(_PATIENCE_SECONDS)

    async def cleanup(self) -> None:
        await super().cleanup()
        self._lanes = {}

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, FilterControlFrame):
            return _control(self._streams, frame)
        if isinstance(frame, InputAudioRawFrame) and direction is FrameDirection.DOWNSTREAM and frame.audio:
            lane = await self._lane(frame)
            frame.audio, frame.num_channels = lane.process(frame.audio).tobytes(), lane.channels_out
        await self.push_frame(frame, direction)

    async def _lane(self, frame: InputAudioRawFrame) -> Lane:
        source, now = (getattr(frame, "user_id", None), frame.transport_source), time.monotonic()
        lane, _ = self._lanes.get(source, (None, now))
        if lane is None or lane.form != (frame.sample_rate, frame.num_channels):
            self._lanes = {key: (old, at) for key, (old, at) in self._lanes.items() if now - at < _IDLE_SECONDS}
            warm = self._streams.latest.stream.done()
            lane = self._streams.lane(frame.sample_rate, frame.num_channels)
            await lane.ready(warm * 1.0)  # the other users' frames wait meanwhile
        self._lanes[source] = lane, now
        return lane


class VoxsiftFilter(BaseAudioFilter):
    """Like `VoxsiftProcessor`, as a transport's filter. Only for a transport that carries one source.

    Pipecat tells a filter neither who is speaking nor its `channels`, so give those if not one. Nor can a filter
    change their number, so with `mono` each channel gets the result.
    """

    def __init__(self, channels: int = 1, **options: Unpack[Keywords]) -> None:
        self._streams, self._channels, self._started = Streams(options, channels), channels, False

    async def start(self, sample_rate: int) -> None:
        await self._streams.lane(sample_rate, self._channels).ready(_PATIENCE_SECONDS)
        self._started = True

    async def stop(self) -> None:
        self._started = False

    async def process_frame(self, frame: FilterControlFrame) -> None:
        _control(self._streams, frame)

    async def filter(self, audio: bytes) -> bytes:
        """As many bytes out as in. Before `start` and after `stop` the rate is unknown, and they pass untouched."""
        if not self._started:
            return audio
        lane = self._streams.latest
        return lane.process(audio).repeat(self._channels // lane.channels_out, axis=1).tobytes()


def _control(streams: Streams, frame: FilterControlFrame) -> None:
    if isinstance(frame, FilterEnableFrame):
        streams.bypass = not frame.enable
    elif isinstance(frame, FilterUpdateSettingsFrame):
        if unknown := set(frame.settings) - {"max_reduction_db"}:
            raise VoxsiftError(f"only max_reduction_db can change while running, not {', '.join(sorted(unknown))}")
        streams.max_reduction_db = frame.settings.get("max_reduction_db", streams.max_reduction_db)
