"""The room stage takes out late reverberation, and leaves dry voices be."""

from functools import cache

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve

import voxsift
from benchmarks.sets import clips, read
from helpers import change_db, error_db, example, lag, noisy
from voxsift.evaluation.scores import si_sdr
from voxsift.frames.analysis import Analyser
from voxsift.frames.framing import Framing
from voxsift.frames.synthesis import Synthesiser
from voxsift.stages.base import Feed
from voxsift.stages.plan import all_together
from voxsift.stages.room import Room

RATE = 16000
TAIL = slice(6 * RATE + 800, None)
FRAMING = Framing(RATE, 512, 160)
each_form = pytest.mark.parametrize("causal", [False, True])


def through(x, causal, plan=None, pieces=1):
    x = x.reshape(len(x), -1)
    spectra, dry = Analyser(FRAMING, x.shape[1]).process(np.pad(x, ((0, 320), (0, 0))))
    room = Room(Feed(FRAMING, x.shape[1]), causal=causal, plan=plan)
    out = np.concatenate([*map(room.process, np.array_split(spectra, pieces)), *room.finish()])
    return Synthesiser(FRAMING, x.shape[1]).process(out, dry, 0.0)[: len(x)]


@cache
def hall():
    """The direct sound at two microphones, and that with a tail that starts at 40 ms and is 5 dB weaker."""
    rng, dry = np.random.default_rng(0), example(RATE, 8, 0)[0]
    tails = rng.standard_normal((4000, 2)) * np.geomspace(1, 0.01, 4000)[:, None]
    tails[:640] = 0
    tails *= 10 ** (-5 / 20) / np.linalg.norm(tails, axis=0)
    return dry, dry[:, None] + fftconvolve(dry[:, None], tails, axes=0)[: len(dry)]


@each_form
def test_it_takes_out_the_tail_and_more_so_with_two_microphones(causal):
    (dry, x), late = hall(), slice(4 * RATE, None)
    before, one, two = (
        si_sdr(dry[late], y[late, 0]) for y in (x, through(x, causal), through(x, causal, all_together(2)))
    )
    assert one > before + 1.5
    assert two > one + 0.5


@each_form
def test_channels_without_a_plan_are_alone_and_calls_can_be_any_length(causal):
    _, x = hall()
    assert error_db(through(x, causal, pieces=37)[:, 1:], through(x[:, 1], causal)) < -100


@each_form
def test_dry_speech_passes(corpus, causal):
    for folder in ("arctic/test", "dns/clean"):
        for path in sorted((corpus / "dev" / folder).iterdir())[:4]:
            x = soundfile.read(path)[0]
            assert si_sdr(x, through(x, causal)[:, 0]) > 25


@each_form
def test_a_held_note_survives_in_a_room(causal):
    times = np.arange(3 * RATE) / RATE
    note = sum(np.sin(2 * np.pi * 220 * n * times) / n for n in range(1, 12))
    x = hall()[1][:, 0]
    y = through(np.r_[x, x.std() * (note + 0.01 * np.random.default_rng(0).standard_normal(len(note)))], causal)
    assert y[-RATE:].std() > 10 ** (-3 / 20) * x.std() * note.std()


@pytest.mark.parametrize(("method", "rate"), [("guided", 8000), ("guided", 44100), ("mmse-ggp", 16000)])
@pytest.mark.parametrize("latency_ms", [None, 5])
def test_the_option_keeps_length_timing_and_silence(method, rate, latency_ms):
    x = np.r_[noisy(rate), np.zeros(rate // 2)]
    x[rate] = np.nan
    y = voxsift.enhance(x, rate, method=method, latency_ms=latency_ms, dereverb=True)
    assert lag(y, voxsift.enhance(x, rate, method=method, latency_ms=latency_ms)) == 0
    assert not y[-rate // 4 :].any()


@pytest.mark.parametrize("latency_ms", [None, 20])
def test_the_network_takes_out_more_of_a_measured_room_than_the_linear_stage(corpus, latency_ms):
    response = read(next((corpus / "dev/rooms").glob("large-far-a.*")))[0]
    gains = []
    for dry in clips(corpus / "dev/dns/clean")[:3]:
        x = fftconvolve(np.r_[dry[: 6 * RATE], np.zeros(RATE)], response[response.argmax() :])[: 7 * RATE]
        linear = voxsift.enhance(through(x, latency_ms is not None)[:, 0], RATE, latency_ms=latency_ms)
        both = voxsift.enhance(x, RATE, latency_ms=latency_ms, dereverb=True)
        gains.append(change_db(both[TAIL], linear[TAIL]) - change_db(both, linear))
    assert np.mean(gains) < -3


@pytest.mark.parametrize("latency_ms", [None, 20])
def test_the_option_takes_out_what_the_method_keeps(latency_ms):
    (dry, x), late = hall(), slice(4 * RATE, None)
    kept, dried = (voxsift.enhance(x, RATE, latency_ms=latency_ms, dereverb=flag)[late, 0] for flag in (False, True))
    assert si_sdr(dry[late], dried) > si_sdr(dry[late], kept) + 1
