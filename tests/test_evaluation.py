import json

import numpy as np
import pytest

from helpers import example, noisy, write
from voxsift.evaluation import scores


def test_scores_of_known_errors():
    random = np.random.default_rng(0)
    clean, noise = random.standard_normal((2, 160000))
    assert scores.si_sdr(clean, 3 * (clean + 0.1 * noise) + 5) == pytest.approx(20, abs=0.1)
    assert scores.segmental_snr(clean, 1.1 * clean, 16000) == pytest.approx(20)
    assert scores.segmental_snr(clean, clean, 16000) == 35
    assert scores.mel_cepstral_distance(clean, 2 * clean, 16000) < 0.01
    assert scores.mel_cepstral_distance(clean, np.convolve(clean, [1, 0.5])[:-1], 16000) > 2
    assert (scores.si_sdr(clean, clean), scores.si_sdr(clean, 0 * clean)) == (100, -100)


def test_sdr_forgives_a_short_filter():
    pytest.importorskip("fast_bss_eval")
    clean, noise = np.random.default_rng(0).standard_normal((2, 160000))
    assert scores.sdr(clean, np.convolve(clean, [0, 0.6, 0.8])[:-2] + 0.1 * noise) == pytest.approx(20, abs=0.2)


def test_pairs_match_by_name_and_trouble_is_reported(cli, tmp_path):
    speech = example()[0]
    for name in ("a", "sub/b", "rate", "length", "late", "alone", "tiny"):
        write(tmp_path / f"clean/{name}.flac", speech[4000:4100] if name == "tiny" else speech)
    for name, x, rate in [
        ("a.wav", noisy(), 16000),
        ("sub/b.clean.aiff", speech, 16000),
        ("sub/b.wav", noisy(), 16000),
        ("late.wav", np.roll(noisy(), 319), 16000),
        ("rate.wav", speech, 8000),
        ("length.wav", noisy()[:-99], 16000),
        ("tiny.wav", noisy()[4000:4100], 16000),
        ("extra.wav", speech, 16000),
    ]:
        write(tmp_path / "test" / name, x, rate)
    status, out, err = cli("evaluate", "clean", "test", "--json")
    result = json.loads(out)
    assert (status, [file["name"] for file in result["files"]]) == (1, ["a", "late", "length", "sub/b", "tiny"])
    assert result["files"][0]["si_sdr"] == pytest.approx(5, abs=0.3)
    assert result["files"][3]["si_sdr"] > 50
    assert result["mean"]["si_sdr"] == pytest.approx(np.mean([file["si_sdr"] for file in result["files"]]))
    for problem in (
        "alone: unpaired",
        "extra: unpaired",
        "rate: the sample rates differ",
        "length: the lengths differ",
        "late: it is 319 samples late",
        "tiny: no mcd: too short",
        "the mean mcd is of 4 of the 5 files",
    ):
        assert problem in err
    status, out, _ = cli("evaluate", "clean/a.flac", "test/a.wav")
    assert (status, out.split()[:7]) == (0, list(scores.SCORES))


def test_the_known_scores_of_the_dns_set(cli, corpus):
    pytest.importorskip("pesq")
    mean = json.loads(cli("evaluate", corpus / "dev/dns/clean", corpus / "dev/dns/noisy", "--json")[1])["mean"]
    assert [mean[name] for name in ("pesq", "stoi", "si_sdr")] == pytest.approx([1.703, 0.918, 8.946], abs=6e-4)
