"""`isolate`. The tests that take `corpus` are on real recordings."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import signal

import voxsift
from benchmarks.sets import clips, load, read
from helpers import COMMAND, change_db, error_db, example, noisy, reaches, streamed, write
from voxsift.evaluation.scores import si_sdr
from voxsift.store.profile import BUNDLED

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
def test_a_far_talker_stays_down_while_the_near_one_is_silent_for_half_a_minute(interviews, latency_ms):
    changes = []
    for near, far in interviews:
        x = np.r_[near[:64000], np.zeros(30 * 16000)] + np.resize(far, 34 * 16000)
        changes.append(change_db(voxsift.enhance(x, 16000, isolate=True, latency_ms=latency_ms)[-80000:], x[-80000:]))
    assert np.median(changes) < -12


@pytest.mark.parametrize("name", ["guided", "dereverb", "files"])
def test_weights_that_never_learned_to_isolate_refuse_to(name):
    with pytest.raises(voxsift.VoxsiftError, match="trained with --isolate"):
        voxsift.enhance(
            np.zeros(99), 16000, isolate=True, method=voxsift.Guided(weights=BUNDLED / f"{name}.safetensors")
        )


@each_model
def test_a_far_talker_who_speaks_first_gives_way_within_a_second(interviews, latency_ms):
    changes = []
    for near, far in interviews:
        onset = np.argmax(np.abs(near) > 1)
        x = far + np.r_[np.zeros(48000), near[onset : onset + 16000], np.zeros(96000)]
        y = voxsift.enhance(x, 16000, isolate=True, latency_ms=latency_ms)
        changes.append(change_db(y[65000:96000], x[65000:96000]))
    reaches(-np.median(changes), 12)


@each_model
def test_a_near_talker_who_gets_10_db_quieter_is_kept(interviews, latency_ms):
    changes = []
    for near, far in interviews:
        quieter = near * np.where(np.arange(len(near)) < GAP.start, 1, 10**-0.5)
        y = voxsift.enhance(quieter + 0.5 * far, 16000, isolate=True, latency_ms=latency_ms)
        changes.append(change_db(y[GAP.stop :], quieter[GAP.stop :]))
    assert min(changes) >= -3


def test_speech_probability_means_the_kept_talker(interviews):
    def speaking(x, isolate):
        stream = voxsift.Stream(16000, isolate=isolate)
        heard = [(stream.process(block), stream.speech_probability)[1] for block in x.reshape(-1, 160)]
        return np.greater(heard, 0.5).repeat(160)

    alone, together = (np.array([speaking(near + far, on) for near, far in interviews]) for on in (True, False))
    assert alone[:, GAP].mean() < 0.05 < 0.5 < min(alone[:, :64000].mean(), together[:, GAP].mean())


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


def test_the_command_and_the_pipe_take_both_options(cli):
    x, options = noisy().astype("<f4"), {"isolate": True, "dereverb": True}
    assert cli("enhance", write(Path("a.wav"), x, subtype="FLOAT"), "--isolate", "--dereverb")[0] == 0
    assert error_db(read(Path("a.clean.wav"))[0], voxsift.enhance(x, 16000, **options)) < -100
    command = [*COMMAND, "stream", "--rate", "16000", "--format", "f32le", "--isolate", "--dereverb"]
    piped = np.frombuffer(subprocess.run(command, input=x.tobytes(), capture_output=True, check=True).stdout, "<f4")
    stream = voxsift.Stream(16000, **options)
    assert error_db(piped[-len(x) :], streamed(stream, x, [160])[stream.latency :]) < -80


@pytest.mark.parametrize("option", ["--isolate", "--dereverb"])
def test_skipping_clean_files_does_not_skip_what_a_verdict_cannot_judge(cli, option):
    source = write(Path("a.wav"), example(16000, 6)[0])
    for name, more in (("copied.wav", []), ("cleaned.wav", [option])):
        assert cli("enhance", source, "-o", name, "--skip-clean", *more)[0] == 0
    assert source.read_bytes() == Path("copied.wav").read_bytes() != Path("cleaned.wav").read_bytes()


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


@pytest.mark.parametrize("preset", ["listen", "asr"])
def test_a_file_in_which_the_profiles_owner_never_speaks_fails(corpus, tmp_path, preset):
    source = corpus / "dev/noise/test/jet.flac"
    voice = voxsift.learn_voice(clips(corpus / "dev/arctic/test")[:8], 16000)
    with pytest.raises(voxsift.VoxsiftError, match="does not seem to speak"):
        voxsift.enhance_file(source, tmp_path / "out.flac", isolate=True, voice=voice, preset=preset)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("owner", "stranger"), [("f-1221", "m-4077"), ("f-4446", "m-1188"), ("m-1188", "f-4446")])
def test_a_stranger_goes_from_the_first_word_of_a_file(corpus, tmp_path, owner, stranger):
    speakers = corpus / "dev/speakers"
    with pytest.raises(voxsift.VoxsiftError, match="does not seem to speak"):
        voxsift.enhance_file(
            speakers / stranger / "test.flac", tmp_path / "a.wav", isolate=True, voice=speakers / owner / "enrol.opus"
        )
