import json
import shutil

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


def test_the_report_is_bounded(cli, tmp_path):
    sizes = []
    for repeats in (0, 40, 160):
        write(tmp_path / "a.wav", np.tile(noisy(8000), repeats), 8000)
        assert cli("enhance", "a.wav", "--report", "r.html", "--overwrite", "--method", "mmse-ggp")[0] == 0
        sizes.append((tmp_path / "r.html").stat().st_size)
    assert sizes[0] < sizes[1]
    assert sizes[2] < 1.05 * sizes[1] < 5e6


def test_the_report_switches_players_without_losing_the_place(cli, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    name = "<img src=x onerror=alert(1)> $data.wav"
    write(tmp_path / name, noisy(16000, 6))
    cli("enhance", name, "--report", "r.html")
    with playwright.sync_playwright() as driver:
        page, trouble = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request))
        page.goto((tmp_path / "r.html").as_uri())
        assert page.inner_text("h1") == name
        page.locator("figure").nth(1).click()
        page.click("button[data-sound=removed]")
        assert page.evaluate("() => players.removed.currentTime") == pytest.approx(3, abs=0.05)
        page.click("#play")
        page.click("button[data-sound=before]")
        state = page.evaluate(
            "() => [players.before.paused, players.removed.paused, players.before.currentTime, players.before.duration]"
        )
        assert state[:2] == [False, True]
        assert 2.95 < state[2] < state[3] == pytest.approx(6, abs=0.2)
        assert not trouble
