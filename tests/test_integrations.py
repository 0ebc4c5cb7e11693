"""Against the real packages, when their extras are installed."""

import asyncio

import numpy as np
import pytest

from helpers import example, noisy, streamed
from voxsift import Stream, VoxsiftError

PCM = (noisy() * 32768).astype(np.int16)


def expected(rate, samples=PCM, **options):
    return streamed(Stream(rate, *samples.shape[1:], **options), samples, [9999])[: len(samples)]


def test_pipecat_filters_through_its_own_transport():
    pytest.importorskip("pipecat")
    from pipecat.frames.frames import InputAudioRawFrame
    from pipecat.tests.utils import SleepFrame, run_test
    from pipecat.transports.base_input import BaseInputTransport
    from pipecat.transports.base_transport import TransportParams

    from voxsift.integrations.pipecat import VoxsiftFilter

    class Microphone(BaseInputTransport):
        async def start(self, frame):
            await super().start(frame)
            await self.set_transport_ready(frame)
            for block in (PCM[:0], *PCM.reshape(-1, 320)):
                await self.push_audio_frame(InputAudioRawFrame(block.tobytes(), 16000, 1))

    params = TransportParams(
        audio_in_enabled=True, audio_in_sample_rate=16000, audio_in_filter=VoxsiftFilter(latency_ms=10)
    )
    down, _ = asyncio.run(
        run_test(Microphone(params), frames_to_send=[SleepFrame(1)], expected_down_frames=[InputAudioRawFrame] * 100)
    )
    assert b"".join(frame.audio for frame in down) == expected(16000, latency_ms=10).tobytes()


def test_pipecat_controls_and_repeated_stops():
    pytest.importorskip("pipecat")
    from pipecat.frames.frames import FilterEnableFrame, FilterUpdateSettingsFrame

    from voxsift.integrations.pipecat import VoxsiftFilter

    async def scenario(it):
        await it.stop()
        await it.process_frame(FilterUpdateSettingsFrame({"max_reduction_db": 6}))
        await it.start(8000)
        assert await it.filter(b"") == b""
        assert await it.filter(PCM.tobytes()) == expected(8000, max_reduction_db=6).tobytes()
        await it.process_frame(FilterEnableFrame(False))
        assert (await it.filter(PCM.tobytes()))[-2000:] == PCM[-1159:-159].tobytes()
        with pytest.raises(VoxsiftError, match="volume"):
            await it.process_frame(FilterUpdateSettingsFrame({"volume": 11}))
        await it.stop()
        await it.stop()
        assert await it.filter(b"ab") == b"ab"

    asyncio.run(scenario(VoxsiftFilter()))


def test_livekit_follows_the_frames_rate_and_channels():
    rtc = pytest.importorskip("livekit.rtc")
    from voxsift.integrations.livekit import VoxsiftProcessor

    with pytest.raises(VoxsiftError, match="latency"):
        VoxsiftProcessor(latency_ms=0)
    processor = VoxsiftProcessor()
    for rate, channels in ((16000, 1), (48000, 2), (48000, 2)):
        samples = PCM.reshape(-1, channels)
        frames = [
            processor._process(rtc.AudioFrame(x.tobytes(), rate, channels, len(x), userdata={"n": 1}))
            for x in (samples[:0], *np.split(samples, 100))
        ]
        assert b"".join(frame.data.tobytes() for frame in frames) == expected(rate, samples).tobytes()
        assert frames[-1].userdata == {"n": 1}
        processor._close()
    with pytest.raises(VoxsiftError):
        processor._process(rtc.AudioFrame.create(4000, 1, 40))
    assert "sample rate" in str(processor.error)


def test_livekit_cleans_a_real_track():
    rtc = pytest.importorskip("livekit.rtc")
    from voxsift.integrations.livekit import VoxsiftProcessor

    noise, processor = PCM - (example()[0] * 32768).astype(np.int16), VoxsiftProcessor()

    async def scenario():
        source = rtc.AudioSource(16000, 1, queue_size_ms=3000)
        track = rtc.LocalAudioTrack.create_audio_track("microphone", source)
        stream = rtc.AudioStream(track, sample_rate=16000, noise_cancellation=processor)
        await source.capture_frame(rtc.AudioFrame(noise.tobytes(), 16000, 1, len(noise)))
        heard = [np.array((await anext(stream)).frame.data) for _ in range(150)]
        await stream.aclose()
        await source.aclose()
        return np.concatenate(heard)

    assert 0 < asyncio.run(scenario())[-8000:].std() < 0.2 * noise.std()
    assert processor.error is None
