import os
from pathlib import Path

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("VOXSIFT_CORPUS"):
        pytest.skip("VOXSIFT_CORPUS is not set")
    return Path(os.environ["VOXSIFT_CORPUS"]).resolve()


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder: returns its status, output and error output."""
    from voxsift.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return status, out, "".join(line for line in err.splitlines(True) if "compiling" not in line)

    return run
