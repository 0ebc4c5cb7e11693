import json
import re
import shutil

import numpy as np
import pytest

from helpers import example, noisy, write
from voxsift.evaluation import overview
from voxsift.evaluation.overview import write_overview

NAME = "<img src=x onerror=alert(1)> $data <!--<script>.wav"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a page, which must raise no error and ask for nothing."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request))
    yield lambda path: page.goto(path.as_uri()) and page
    assert not trouble


def data_of(path):
    return json.loads(re.search(r"(?m)^const data = (.*);$", path.read_text())[1])


def test_the_report_is_bounded_and_holds_the_stretches_that_changed_most(cli, tmp_path):
    sizes = []
    for repeats in (0, 35, 100):
        x = np.tile(noisy(8000), repeats) / 4
        x[172 * 8000 : 185 * 8000] *= 3
        write(tmp_path / "a.wav", x, 8000)
        assert cli("enhance", "a.wav", "--report", "r.html", "--overwrite", "--method", "mmse-ggp")[0] == 0
        sizes.append((tmp_path / "r.html").stat().st_size)
    assert sizes[0] < sizes[1]
    assert sizes[2] < 1.05 * sizes[1] < 5e6
    parts = data_of(tmp_path / "r.html")["parts"]
    assert sum(end - start for start, end in parts) == 60
    assert any(start <= 170 and end >= 190 for start, end in parts)


def test_the_report_shows_the_figures_and_switches_players_without_losing_the_place(cli, tmp_path, visit):
    x = noisy(16000, 6)
    write(tmp_path / NAME, (x / np.quantile(np.abs(x), 0.98)).clip(-1, 1))
    cli("enhance", NAME, "--report", "r.html", "--loudness", "-19", "--rate", 8000, "--keep", "50-60")
    page = visit(tmp_path / "r.html")
    assert page.inner_text("h1") == NAME
    assert "a stretch to keep starts at 50 s" in page.inner_text("#warnings")
    before, after = (list(map(float, re.findall(r"-?[\d.]+", row))) for row in page.locator("tr").all_inner_texts()[1:])
    assert (before[1] > 0, before[2]) == (True, pytest.approx(2, abs=0.2))
    assert (after[0], after[1] < -1, after[2]) == (pytest.approx(-19, abs=0.2), True, 0)
    boxes = "boxes => boxes.map(box => box.getBoundingClientRect())"
    labels, drawn = (page.locator(kinds).evaluate_all(boxes) for kinds in ("text, figcaption", "polyline, canvas"))
    for a, b in ((a, b) for a in labels for b in drawn):
        assert a["right"] <= b["left"] or a["bottom"] <= b["top"] + 1 or a["top"] >= b["bottom"] - 1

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


def test_a_folders_report_sorts_and_plays(cli, tmp_path, visit):
    speech, x = example()
    for name, samples in {"b10.wav": (x + 2 * speech) / 3, "b9.wav": (x + 5 * speech) / 6, NAME: x - speech}.items():
        write(tmp_path / "set" / name, samples)
    (tmp_path / "set/c.wav").write_text("not sound")
    assert cli("enhance", "set", "-o", "out", "--report", "r.html", "--jobs", 1)[0] == 1
    page = visit(tmp_path / "r.html")
    names = page.locator("td span").all_inner_texts
    assert names() == ["c.wav", NAME, "b10.wav", "b9.wav"]
    assert "4 files: 1 failed, 1 no-speech, 2 noisy" in page.inner_text("#summary")
    for heading, order in [
        ("File", [NAME, "b9.wav", "b10.wav", "c.wav"]),
        ("SNR, dB", [NAME, "b10.wav", "b9.wav", "c.wav"]),
        ("SNR, dB", ["b9.wav", "b10.wav", NAME, "c.wav"]),
    ]:
        page.click(f"th >> text={heading}")
        assert names() == order
    for label in ("Before", "After"):
        page.click(f"td >> text={label}")
        page.evaluate("() => new Promise(done => playing.audio.ontimeupdate = () => playing.audio.duration && done())")
        assert page.evaluate("() => [playing.audio.paused, Math.round(playing.audio.duration)]") == [False, 2]
        assert page.locator("[aria-pressed=true]").all_inner_texts() == [label]


def test_a_report_also_holds_the_recordings_that_an_earlier_run_did(cli, tmp_path):
    write(tmp_path / "set/a.wav", noisy())
    (tmp_path / "set/a.txt").write_text("the words")
    for page in ("first.html", "again.html"):
        assert cli("enhance", "set", "--copy-others", "--report", page, "--jobs", 1)[0] == 0
    first, again = (data_of(tmp_path / page) for page in ("first.html", "again.html"))
    assert ([row["name"] for row in first["rows"]], again) == (["a.wav"], first)


@pytest.mark.parametrize("command", ["assess", "enhance"])
def test_a_report_is_no_more_readable_than_its_folder(cli, tmp_path, command):
    write(tmp_path / "set/a.wav", noisy()).parent.chmod(0o700)
    assert cli(command, "set", "--report", "r.html", "--jobs", 1)[0] == 0
    assert (tmp_path / "r.html").stat().st_mode & 0o777 == 0o600


def test_a_folders_report_is_bounded_and_plays_the_worst_of_each_kind(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(overview, "MOST_PLAYED", 7)
    write(tmp_path / "a.wav", noisy()[:4000])
    row = json.loads(cli("assess", "a.wav", "--json", "--report", "r.html")[1])
    assert list(data_of(tmp_path / "r.html")["rows"][0]["sounds"]) == ["Play"]
    assert cli("assess", "a.wav", "--report", "r.html")[0] == 1
    rows = [row | {"snr_db": i, "verdict": "noisy" if i >= 6000 else "no-speech"} for i in range(20000)]
    write_overview(
        tmp_path / "r.html", [row | {"warnings": ["long" * 99]} for row in reversed(rows)], [], overwrite=True
    )
    data = data_of(tmp_path / "r.html")
    assert [row["values"][1] for row in data["rows"] if row["sounds"]] == [0, 1, 2, 3, 4, 6000, 6001]
    assert (len(data["rows"]), data["total"]) == (5000, 20000)
    assert (tmp_path / "r.html").stat().st_size < 2e6


def test_with_mono_a_talker_on_a_later_track_does_not_count_as_removed(cli, tmp_path):
    speech = example(16000, 6)[0]
    write(tmp_path / "a.wav", np.stack([np.r_[speech, 0 * speech], np.r_[0 * speech, speech]], axis=1))
    assert cli("enhance", "a.wav", "--mono", "--max-reduction", 1, "--report", "r.html")[0] == 0
    kept, removed = data_of(tmp_path / "r.html")["totals"]
    assert removed < kept - 15
