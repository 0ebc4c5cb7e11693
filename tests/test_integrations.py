"""Against the real packages, when their extras are installed."""

import asyncio
import threading
from pathlib import Path

import numpy as np
import pytest

from helpers import example, noisy, streamed
from voxsift import Stream, VoxsiftError

PCM = (noisy() * 32768).astype(np.int16)


def expected(rate, samples=PCM, **options):
    return streamed(Stream(rate, *samples.shape[1:], **options), samples, [len(samples) // 100])[: len(samples)]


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


def through_pipecat(processor, frames):
    from pipecat.frames.frames import InputAudioRawFrame
    from pipecat.tests.utils import run_test

    down, up = asyncio.run(run_test(processor, frames_to_send=frames, start_timeout=30))
    assert not up
    return [frame for frame in down if isinstance(frame, InputAudioRawFrame)]


def user_frames(user, source, rate, samples):
    from pipecat.frames.frames import UserAudioRawFrame

    channels = samples.size // len(samples)
    frames = [UserAudioRawFrame(x.tobytes(), rate, channels, user_id=user) for x in np.split(samples, 20)]
    for frame in frames:
        frame.transport_source = source
    return frames


def test_pipecat_keeps_each_source_of_each_user_apart():
    pytest.importorskip("pipecat")
    from voxsift.integrations.pipecat import VoxsiftProcessor

    sources = {
        ("a", "microphone"): (16000, PCM),
        ("b", "microphone"): (16000, 0 * PCM),
        ("a", "screenAudio"): (16000, PCM[::-1]),
        ("c", "microphone"): (48000, PCM.reshape(-1, 2)),
    }
    turns = zip(*(user_frames(*source, *sound) for source, sound in sources.items()), strict=True)
    down = through_pipecat(VoxsiftProcessor(), [frame for turn in turns for frame in turn])
    for source, sound in sources.items():
        heard = b"".join(frame.audio for frame in down if (frame.user_id, frame.transport_source) == source)
        assert heard == expected(*sound).tobytes()


def test_pipecat_switches_reach_later_users_and_idle_users_are_forgotten(monkeypatch):
    pytest.importorskip("pipecat")
    from pipecat.frames.frames import FilterUpdateSettingsFrame
    from pipecat.tests.utils import SleepFrame

    from voxsift.integrations import pipecat

    monkeypatch.setattr(pipecat, "_IDLE_SECONDS", 0)
    talk = [frame for user in "aba" for frame in user_frames(user, None, 16000, PCM)]
    frames = [FilterUpdateSettingsFrame({"max_reduction_db": 6}), SleepFrame(0.5), *talk]
    down = through_pipecat(pipecat.VoxsiftProcessor(), frames)
    assert b"".join(frame.audio for frame in down) == 3 * expected(16000, max_reduction_db=6).tobytes()


@pytest.fixture
def compiled(monkeypatch):
    """No adapter's stream is built until this event is set, as on a cold cache."""
    event = threading.Event()

    def slow(*arguments, **options):
        assert event.wait(20), "the event loop was blocked"
        return Stream(*arguments, **options)

    monkeypatch.setattr("voxsift.integrations.streams.Stream", slow)
    yield event
    event.set()


def test_pipecat_does_not_block_the_loop_or_its_setup_while_compiling(compiled, monkeypatch, caplog):
    pytest.importorskip("pipecat")
    from voxsift.integrations import pipecat

    async def built():
        return pipecat.VoxsiftProcessor()

    async def scenario():
        early, patient = pipecat.VoxsiftFilter(), pipecat.VoxsiftFilter()
        await early.start(16000)
        assert await early.filter(PCM.tobytes()) == PCM.tobytes()
        assert "uncleaned" in caplog.text
        monkeypatch.setattr(pipecat, "_PATIENCE_SECONDS", 100)
        asyncio.get_running_loop().call_later(0.05, compiled.set)
        await patient.start(16000)
        assert await patient.filter(PCM.tobytes()) == expected(16000).tobytes()

    monkeypatch.setattr(pipecat, "_PATIENCE_SECONDS", 0.01)
    down = through_pipecat(asyncio.run(built()), user_frames("a", None, 16000, PCM))
    assert b"".join(frame.audio for frame in down) == PCM.tobytes()
    asyncio.run(scenario())


def test_livekit_does_not_block_the_loop_while_compiling(compiled):
    rtc = pytest.importorskip("livekit.rtc")
    from voxsift.integrations.livekit import VoxsiftProcessor

    async def scenario():
        with pytest.raises(VoxsiftError, match="latency"):
            VoxsiftProcessor(latency_ms=0)
        processor, frame = VoxsiftProcessor(), rtc.AudioFrame(PCM.tobytes(), 16000, 1, len(PCM))
        processor.stream.max_reduction_db = 6
        assert processor._process(frame).data.tobytes() == PCM.tobytes()
        assert (processor.stream.latency, processor.stream.speech_probability) == (0, 0)
        compiled.set()
        await processor.ready()
        assert processor._process(frame).data.tobytes() == expected(16000, max_reduction_db=6).tobytes()
        assert processor.stream.latency == Stream(16000).latency

    asyncio.run(scenario())


def test_adapters_isolate_and_refuse_an_older_profile_at_once():
    pytest.importorskip("pipecat")
    rtc = pytest.importorskip("livekit.rtc")
    from voxsift.integrations import livekit, pipecat

    options = {"isolate": True, "dereverb": True}
    frame = livekit.VoxsiftProcessor(**options)._process(rtc.AudioFrame(PCM.tobytes(), 16000, 1, len(PCM)))
    down = through_pipecat(pipecat.VoxsiftProcessor(**options), user_frames("a", None, 16000, PCM))
    assert frame.data.tobytes() == b"".join(x.audio for x in down) == expected(16000, **options).tobytes()

    async def built():
        livekit.VoxsiftProcessor(isolate=True, voice=Path(__file__).parent / "profiles/v1-guided-voice.profile")

    with pytest.raises(VoxsiftError, match="learn it again"):
        asyncio.run(built())


def test_adapters_give_one_channel_for_mono():
    pytest.importorskip("pipecat")
    rtc = pytest.importorskip("livekit.rtc")
    from voxsift.integrations import livekit, pipecat

    pair = (noisy(channels=2) * 32768).astype(np.int16)
    mono = Stream(16000, 2, mono=True).process(pair).ravel()
    frame = livekit.VoxsiftProcessor(mono=True)._process(rtc.AudioFrame(pair.tobytes(), 16000, 2, len(pair)))
    assert (frame.num_channels, frame.data.tobytes()) == (1, mono.tobytes())
    down = through_pipecat(pipecat.VoxsiftProcessor(mono=True), user_frames("a", None, 16000, pair))
    assert {(frame.num_channels, frame.num_frames) for frame in down} == {(1, len(pair) // 20)}
    assert b"".join(frame.audio for frame in down) == mono.tobytes()
    it = pipecat.VoxsiftFilter(2, mono=True)
    asyncio.run(it.start(16000))
    assert asyncio.run(it.filter(pair.tobytes())) == mono.repeat(2).tobytes()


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
