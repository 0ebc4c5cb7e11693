"""Each page's examples run, in order, in a folder that holds the files they name."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers import example, noisy, write
from media import encode

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Those after a comment need a server, a device or hours; the comment says what runs them."""
    return re.findall(r"(?ms)(?<!-->\n)^```(python|sh)\n(.*?)^```", page.read_text())


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    if not shutil.which("bash"):
        pytest.skip("bash is not installed")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    speech, x = example(16000, 9)
    files = {"talk": x, "fan": x - speech, "me": speech, "recordings/a": noisy(), "originals/a": example()[0]}
    for name, samples in files.items():
        write(tmp_path / f"{name}.wav", samples)
    encode(tmp_path / "talk.m4a", x, 16000, "aac")
    encode(tmp_path / "film.mp4", np.array(x), 16000, "aac", video=True)
    names = {}
    for language, code in examples(page):
        if language == "sh":
            done = subprocess.run(["bash", "-e", "-o", "pipefail", "-c", code], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            continue
        for extra in re.findall(r"(?m)^from (pipecat|livekit|torch)", code):
            pytest.importorskip(extra)
        exec(code, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_tables_are_filled(page):
    text = page.read_text()
    assert "-->\n<!-- end -->" not in text
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_imports_point_one_way():
    table = re.findall(r"(?m)^\| ((?:`[a-z]+`(?:, )?)+) \| [^|]+ \|$", (ROOT / "docs/architecture.md").read_text())
    order = re.findall(r"\w+", " ".join(table))
    assert set(order) == {path.parent.name for path in (ROOT / "src/voxsift").glob("*/__init__.py")}
    for position, folder in enumerate(order):
        for path in (ROOT / "src/voxsift" / folder).rglob("*.py"):
            assert not set(re.findall(r"from voxsift\.(\w+)", path.read_text())) & set(order[position + 1 :]), path
