"""A LiveKit frame processor: `rtc.AudioStream(track, noise_cancellation=VoxsiftProcessor())`."""

from typing import Unpack

from livekit import rtc

from voxsift.engine.options import Keywords
from voxsift.integrations.streams import Streams


class VoxsiftProcessor(rtc.FrameProcessor[rtc.AudioFrame]):
    """Takes the options of `Stream`. Use one per track.

    LiveKit answers an exception by passing the raw audio on. So the options are checked here, and anything that
    still fails is kept in `error`.
    """

    def __init__(self, **options: Unpack[Keywords]) -> None:
        self.stream = Streams(options)
        """Stands for the `Stream` in use. Its `bypass` and `max_reduction_db` outlast a change of rate or track."""
        self.error: Exception | None = None
        self._enabled, self._stale = True, False

    async def ready(self) -> None:
        """Return once the kernels are loaded. Frames that come sooner pass uncleaned."""
        await self.stream.latest.ready()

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
            if self._stale or (rate, channels) != self.stream.latest.form:
                lane, self._stale = self.stream.lane(rate, channels), False
                lane.wait()
            cleaned = self.stream.latest.process(frame.data[: length * channels])
            return rtc.AudioFrame(cleaned.tobytes(), rate, cleaned.shape[1], length, userdata=frame.userdata)
        except Exception as error:
            self.error = error
            raise

    def _on_stream_info_cleared(self) -> None:
        self._stale = True  # the next track must not start with this one's last sounds

    def _close(self) -> None:
        self._stale = True
