import csv
import io
import json
from dataclasses import asdict

import numpy as np
import pytest
import soundfile
import soxr
from scipy import signal

import voxsift
from helpers import example, noisy, write
from voxsift.engine.assess import assess_blocks


def mixed(snr_db, rate=16000):
    speech, x = example(rate, 4.0)
    return speech + (x - speech) * np.float32(10 ** ((5 - snr_db) / 20))


def test_the_snr_is_found_and_decides_the_verdict():
    for snr_db in (0, 10, 20):
        found = voxsift.assess(mixed(snr_db), 16000)
        assert found.snr_db == pytest.approx(snr_db, abs=2.5)
        if snr_db:  # a synthetic voice deep in noise need not pass for speech
            assert (found.verdict, 0.5 < found.speech_share < 0.98) == ("noisy", True)
    alone = voxsift.assess(mixed(5) - example(16000, 4.0)[0], 16000)
    assert (alone.verdict, alone.speech_share < 0.1, alone.snr_db < -10) == ("no-speech", True, True)


def test_verdicts_on_recordings(corpus):
    speech, rate = soundfile.read(corpus / "dev/speakers/f-237/test.flac")
    noise = np.random.default_rng(0).standard_normal(len(speech)) * speech.std()
    rumble = 0.2 * speech.std() * np.sin(2 * np.pi * 25 * np.arange(len(speech)) / rate)
    signals = speech, speech + rumble, speech + noise / 10, speech + 2.5 * noise, np.r_[np.tile(noise, 6), speech]
    found = [voxsift.assess(x, rate) for x in signals]
    assert [x.verdict for x in found] == ["clean", "clean", "noisy", "hopeless", "hopeless"]
    assert found[1].snr_db == pytest.approx(17, abs=3)


def test_nine_in_ten_noises_are_no_speech_and_thin_voices_are_speech(corpus):
    def speaks(x, rate):
        return voxsift.assess(x, rate).verdict != "no-speech"

    noises = sorted(corpus.glob("train/noise/esc*/**/*.opus"))[::25]
    assert np.mean([speaks(*soundfile.read(path)) for path in noises]) <= 0.1
    telephone = signal.butter(4, [300, 3400], "bandpass", fs=8000, output="sos")
    for path in sorted((corpus / "train/speech/librispeech").iterdir())[::40]:
        speech, rate = soundfile.read(path, 80000)
        x = signal.sosfilt(telephone, np.diff(soxr.resample(speech, rate, 8000)))
        assert speaks(x + np.random.default_rng(0).normal(0, x.std() / 4, len(x)), 8000)


def test_telephone_speech_no_louder_than_its_noise_is_speech(corpus):
    verdicts = [voxsift.assess(*soundfile.read(path)).verdict for path in sorted(corpus.glob("dev/noizeus/*-0dB/*"))]
    assert verdicts.count("noisy") >= 0.85 * len(verdicts) > 0


def test_clean_speech_is_clean_though_it_starts_within_a_word(corpus):
    verdicts = []
    for path in sorted((corpus / "dev/arctic/test").iterdir())[::4]:
        speech, rate = soundfile.read(path)
        verdicts.append(voxsift.assess(speech[np.argmax(speech > speech.max() / 3) :], rate).verdict)
    assert verdicts.count("clean") >= 0.9 * len(verdicts)


def test_the_result_depends_on_neither_blocks_nor_layout_nor_level():
    x = noisy(channels=2)
    expected = voxsift.assess(x, 16000)
    assert (
        assess_blocks(np.array_split(x, 37), 16000, 2) == voxsift.assess(x.T.astype(float), 16000, axis=-1) == expected
    )
    louder = asdict(voxsift.assess(1000 * x, 16000))
    assert louder == pytest.approx(asdict(expected) | {"loudness_lufs": expected.loudness_lufs + 60}, abs=0.03)


def test_clipping_and_bandwidth():
    x = mixed(20)
    top = np.quantile(np.abs(x), 0.98)
    assert voxsift.assess(x.clip(-top, top), 16000).clipped_share == pytest.approx(0.02, abs=0.002)
    plain, telephone = voxsift.assess(x, 16000), soxr.resample(mixed(20, 8000), 8000, 44100)
    assert (plain.clipped_share, plain.bandwidth_hz) == (0, 8000)
    for stored in (telephone, (telephone * 3000).astype(np.int16)):
        assert voxsift.assess(stored, 44100).bandwidth_hz == pytest.approx(4000, abs=250)


@pytest.mark.parametrize("x", [np.zeros(0), np.ones(1), np.ones(900), np.zeros((16000, 3)), np.full(16000, np.nan)])
def test_nothing_is_no_speech_with_finite_figures(x):
    found = asdict(voxsift.assess(x, 16000))
    assert json.loads(json.dumps(found, allow_nan=False))["verdict"] == "no-speech"


def test_the_command_lists_files_in_order_and_names_what_failed(cli, tmp_path):
    for name, snr_db in (("a", 20), ("b", 10), ("sub/c", 15)):
        write(tmp_path / f"set/{name}.wav", mixed(snr_db), subtype="FLOAT")
    (tmp_path / "set/bad.wav").write_text("not sound")
    status, out, err = cli("assess", "set", "gone.wav", "--json", "--jobs", 2)
    rows = [json.loads(line) for line in out.splitlines()]
    assert [row["input"][-5:] for row in rows] == ["a.wav", "b.wav", "d.wav", "c.wav", "e.wav"]
    expected = asdict(voxsift.assess(mixed(10), 16000))
    assert {name: rows[1][name] for name in expected} == pytest.approx(expected, abs=0.011)
    assert (status, rows[2]["verdict"], rows[4]["error"]) == (1, None, "gone.wav: no such file")
    assert "3 noisy, 2 failed" in err
    status, out, _ = cli("assess", "set/a.wav")
    assert (status, out.splitlines()[1].split()[::6]) == (0, ["noisy", "set/a.wav"])


def test_names_stay_text_in_csv(cli, tmp_path):
    names = ["=1+1.wav", "@a.wav", "+a.wav", " =a.wav", "007", "1e5", "a,b;=c.wav", "1-2.wav"]
    for name in names:
        write(tmp_path / name, noisy()[:1000], format="WAV")
    rows = list(csv.DictReader(io.StringIO(cli("assess", *names, "=gone.wav", "--csv", "--jobs", 1)[1])))
    assert [row["input"] for row in rows[:-1]] == [f"./{name}" for name in names[:6]] + names[6:]
    assert rows[-1]["error"] == "./=gone.wav: no such file"
    assert float(rows[0]["snr_db"]) < 0
