"""`isolate`. The tests that take `corpus` are on real recordings."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import voxsift
from benchmarks.sets import clips, load, read
from helpers import change_db, error_db, example, noisy, streamed
from voxsift.evaluation.scores import si_sdr

each_model = pytest.mark.parametrize("latency_ms", [None, 20])
GAP = slice(72000, 112000)


@pytest.fixture(scope="module")
def interviews(corpus):
    """A dry talker who is silent from 4 to 7 s, and another across a room, 10 dB down."""
    speech = [pair.clean / pair.clean.std() for pair in load(corpus, "dns")[:8]]
    response = read(next((corpus / "dev/rooms").glob("medium-far-a.*")))[0]
    listening = np.interp(np.arange(160000), [63000, 64000, 112000, 113000], [1, 0, 0, 1])
    far = [signal.fftconvolve(x, response)[:160000] for x in speech[4:]]
    return [(near * listening, other * (0.3 / other.std())) for near, other in zip(speech, far, strict=False)]


@each_model
def test_a_far_talker_goes_only_when_asked_and_only_beside_a_near_one(interviews, latency_ms):
    def gap(x, **options):
        return change_db(voxsift.enhance(x, 16000, latency_ms=latency_ms, **options)[GAP], x[GAP])

    assert np.mean([gap(near + far, isolate=True) for near, far in interviews]) < -12
    assert np.mean([gap(near + far) for near, far in interviews]) > -5
    assert np.mean([gap(far, isolate=True) for _, far in interviews]) > -4


@each_model
def test_a_profile_picks_one_of_two_close_talkers(corpus, latency_ms):
    sentences, arctic = clips(corpus / "dev/arctic/test"), sorted((corpus / "dev/arctic/enrol").iterdir())
    voices = [np.concatenate(part)[:128000] for part in (sentences[:20], sentences[20:])]
    both = sum(x / x.std() for x in voices)
    for folder, x in zip(arctic, voices, strict=True):
        profile = voxsift.learn_voice(np.concatenate(clips(folder, 16000))[:160000], 16000)
        kept = voxsift.enhance(both, 16000, isolate=True, voice=profile, latency_ms=latency_ms)
        assert si_sdr(x, kept) > si_sdr(x, both) + 3


def test_a_stream_isolates_as_enhance_does():
    options = {"isolate": True, "dereverb": True, "latency_ms": 10}
    stream = voxsift.Stream(16000, **options)
    assert (
        error_db(streamed(stream, noisy(), [333])[stream.latency :], voxsift.enhance(noisy(), 16000, **options)) < -100
    )


def test_what_cannot_isolate_says_so():
    voice = voxsift.learn_voice(example(16000, 9)[0], 16000)
    older = replace(voice, arrays={name: x for name, x in voice.arrays.items() if name != "entries"})
    np.testing.assert_array_equal(*(voxsift.enhance(noisy(), 16000, voice=profile) for profile in (voice, older)))
    for options, cause in (
        ({"voice": older}, "learn it again"),
        ({"method": "parametric"}, "cannot isolate"),
        ({"method": voxsift.Guided(guide=False)}, "needs the network"),
    ):
        with pytest.raises(voxsift.VoxsiftError, match=cause):
            voxsift.enhance(noisy(), 16000, isolate=True, **options)


def test_a_file_in_which_the_profiles_owner_never_speaks_fails(corpus, tmp_path):
    source = corpus / "dev/noise/test/jet.flac"
    voice = voxsift.learn_voice(clips(corpus / "dev/arctic/test")[:8], 16000)
    with pytest.raises(voxsift.VoxsiftError, match="does not seem to speak"):
        voxsift.enhance_file(source, tmp_path / "out.flac", isolate=True, voice=voice)
    assert not list(tmp_path.iterdir())
