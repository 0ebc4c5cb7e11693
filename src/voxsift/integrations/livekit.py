"""A LiveKit frame processor: `rtc.AudioStream(track, noise_cancellation=VoxsiftProcessor())`."""

from typing import Unpack

import numpy as np
from livekit import rtc

from voxsift.engine.options import Keywords, resolve
from voxsift.engine.stream import Stream


class VoxsiftProcessor(rtc.FrameProcessor[rtc.AudioFrame]):
    """Takes the options of `Stream`. Use one per track.

    LiveKit answers an exception by passing the raw audio on. So the options are checked, and the kernels compiled,
    here; and anything that still fails is kept in `error`.
    """

    def __init__(self, **options: Unpack[Keywords]) -> None:
        self._options = resolve(**options).keywords()
        self.stream = Stream(48000, **self._options)
        """Replaced when a frame brings another rate or channel count; its `bypass` and strength carry over."""
        self.error: Exception | None = None
        self._enabled, self._stale = True, False

    @property
    def enabled(self) -> bool:
        """While false LiveKit skips the processor, and its delay. `stream.bypass` switches without a click."""
        return self._enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._enabled, self._stale = value, self._stale or not value

    def _process(self, frame: rtc.AudioFrame) -> rtc.AudioFrame:
        rate, channels, length = frame.sample_rate, frame.num_channels, frame.samples_per_channel
        if not length:
            return frame
        try:
            if self._stale or (rate, channels) != (self.stream.rate, self.stream.channels):
                stream = Stream(rate, channels, **self._options)
                stream.bypass, stream.max_reduction_db = self.stream.bypass, self.stream.max_reduction_db
                self.stream, self._stale = stream, False
            cleaned = self.stream.process(
                np.frombuffer(frame.data, np.int16, length * channels).reshape(length, channels)
            )
            return rtc.AudioFrame(cleaned.tobytes(), rate, channels, length, userdata=frame.userdata)
        except Exception as error:
            self.error = error
            raise

    def _on_stream_info_cleared(self) -> None:
        self._stale = True  # the next track must not start with this one's last sounds

    def _close(self) -> None:
        self._stale = True
