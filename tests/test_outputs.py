"""What a job may replace, who may read what it writes, and what it outlives."""

import errno
import json
import os
import random
import signal
import socket
import stat
import sys
from pathlib import Path

import pytest

import voxsift
from helpers import names, noisy, write
from voxsift.atomic import atomic_path
from voxsift.jobs import cleaning, plan, workers
from voxsift.jobs.ledger import Entry, Ledger
from voxsift.store.fingerprint import fingerprint

FILES = ["a.wav", "b.flac", "sub/c.wav"]


@pytest.fixture
def folder(tmp_path):
    for i, name in enumerate(FILES):
        write(tmp_path / "in" / name, noisy()[100 * i : 8000])
    return tmp_path / "in"


@pytest.fixture
def run(cli):
    """Runs `enhance`, and returns each input's line of JSON."""

    def run(words, jobs=1):
        out = cli("enhance", *words.split(), "--json", "--jobs", jobs)[1]
        return {row["input"]: row for row in map(json.loads, out.splitlines())}

    return run


@pytest.fixture
def meanwhile(monkeypatch):
    """Has something happen once, when a draft has been written and is not yet named."""

    def arrange(action):
        def write_like(*arguments, **keywords):
            monkeypatch.setattr(cleaning, "write_like", plain)
            audit = plain(*arguments, **keywords)
            action()
            return audit

        plain = cleaning.write_like
        monkeypatch.setattr(cleaning, "write_like", write_like)

    return arrange


def contents(folder):
    return {name: (folder / name).read_bytes() for name in names(folder)}


def statuses(rows):
    return [row["status"] for _, row in sorted(rows.items())]


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("seed", range(4))
def test_in_place_cleans_once_however_the_files_are_named(run, folder, seed):
    once = {name: voxsift.enhance_file(folder / name, Path("once", name)).read_bytes() for name in FILES}
    Path("alias").symlink_to("in/sub")
    spellings = ["in", "in/sub", "in/a.wav", f"{folder}/b.flac", "in/sub/../a.wav", "alias", "alias/c.wav", "./in/"]
    choose, done = random.Random(seed), 0
    for words in [*(" ".join(choose.sample(spellings, choose.randint(1, 3))) for _ in range(5)), "in"]:
        found = statuses(run(f"{words} --in-place"))
        assert set(found) <= {"done", "skipped"}
        done += found.count("done")
    with pytest.warns(UserWarning, match="cleaned already"):
        voxsift.enhance_file(folder / "sub/c.wav", in_place=True)
    assert all("--overwrite" in row["error"] for row in run("in --in-place --max-reduction 3").values())
    assert (done, contents(folder)) == (3, once)
    assert statuses(run("in --in-place --overwrite")) == ["done"] * 3


@pytest.mark.parametrize("where", ["--in-place", "-o out"])
def test_two_runs_at_once_clean_each_file_once(run, folder, meanwhile, where):
    second = {}
    meanwhile(lambda: second.update(run(f"in {where}")))
    assert (statuses(run(f"in {where}")), statuses(second)) == (["skipped"] * 3, ["done"] * 3)
    assert names(folder) == FILES


def test_a_run_leaves_the_drafts_of_a_living_one(tmp_path):
    with pytest.raises(voxsift.VoxsiftError, match="appeared"), atomic_path(tmp_path / "x") as first:
        with atomic_path(tmp_path / "x") as second:
            second.write_text("second")
        assert first.exists()
    assert contents(tmp_path) == {"x": b"second"}


@pytest.mark.parametrize(
    ("words", "settings"),
    [
        ("", "6dc398a878e98925007ca23e3dd92e03"),
        ("--max-reduction 3 --latency 10 --noise-from 0-1", "fa8f06856db21f611774bd9fcdc2b02f"),
        ("--method mmse-ggp --link-channels", "95d3ca56650161f2eed903a73b75b8fc"),
        ("--set cancel_hum=false", "f5a41fc1d5e51cb91f025880d0e985b3"),
        ("", "1e1ac5dfbe69832ac578d0e18f9c159d"),
        ("--set cancel_hum=false --dereverb --loudness -16", "e392c127ec0cb865e344426a31e6a6b3"),
    ],
)
def test_earlier_ledgers_are_honoured(run, tmp_path, words, settings):
    """The first four are from 0.1.0. The rest are in the present form, which must outlast any change of settings."""
    source, target = write(tmp_path / "in/sub/a.wav", noisy()), write(tmp_path / "out/sub/a.wav", noisy() / 2)
    Path("out/.voxsift-done").write_text("\n" + json.dumps([fingerprint(source), settings, fingerprint(target)]))
    assert statuses(run(f"in -o out {words}")) == ["skipped"]
    assert statuses(run("in -o out --max-reduction 1")) == ["failed"]
    Path("out/.voxsift-done").rename("out/.voxsift-done-in-place")
    assert statuses(run(f"out/sub/a.wav --in-place {words}")) == ["skipped"]


def test_a_ledger_keeps_its_whole_lines_among_any_damage(tmp_path):
    choose, path = random.Random(0), tmp_path / "ledger"
    reader, entries = Ledger(path), []
    for _ in range(200):
        entry = Entry(*(choose.randbytes(16).hex() for _ in range(3)), "1.0")
        junk = choose.choice([b"[" * 9000, b"[[], {}, 1]", choose.randbytes(50), json.dumps(entry).encode()[:-9]])
        with path.open("ab") as ledger:
            ledger.write(b"\n" + junk)
        assert not reader.entries(entry.output)
        if choose.random() < 0.05:
            path.unlink()
            Ledger(path).record(entry)
            assert not any(reader.entries(old.output) for old in entries)
            entries.clear()
        Ledger(path).record(entry)
        entries.append(entry)
        assert all(reader.entries(entry.output) == {entry} for entry in entries)


def test_in_place_leaves_links_and_read_only_files_alone(run, folder, tmp_path):
    outside = write(tmp_path / "outside/d.wav", noisy())
    (folder / "file.wav").symlink_to(outside)
    (folder / "folder").symlink_to(outside.parent)
    (folder / "within.wav").symlink_to("sub/c.wav")
    (tmp_path / "twin.wav").hardlink_to(folder / "a.wav")
    (folder / "b.flac").chmod(0o444)
    before, rows = contents(tmp_path), run("in --in-place")
    for name, cause in {"file.wav": "link", "folder": "link", "a.wav": "hard link", "b.flac": "read-only"}.items():
        assert cause in rows.pop(f"in/{name}")["error"]
    assert (statuses(rows), (folder / "within.wav").is_symlink()) == (["done"], True)
    changed = {name for name, _ in contents(tmp_path).items() ^ before.items()}
    assert changed <= {"in/sub/c.wav", "in/within.wav"}


@pytest.mark.parametrize(
    "command",
    [
        "enhance a.wav -o out.wav --removed kept.wav",
        "enhance a.wav -o out.wav --report kept.json",
        "learn noise a.wav -o kept.voxsift",
    ],
)
def test_overwrite_spares_every_read_only_output(cli, command):
    write(Path("a.wav"), noisy())
    (kept := Path(command.split()[-1])).write_text("precious")
    kept.chmod(0o444)
    status, _, error = cli(*command.split(), "--overwrite")
    assert (status, kept.read_text(), Path("out.wav").exists()) == (1, "precious", False)
    assert "read-only" in error


def test_overwrite_does_not_reach_through_a_link_in_the_output_folder(run, folder):
    Path("out").mkdir()
    Path("mine.wav").write_text("mine")
    Path("out/a.wav").symlink_to("../mine.wav")
    Path("out/b.flac").symlink_to("../new.flac")
    assert statuses(run("in -o out --overwrite")) == ["failed", "failed", "done"]
    assert (Path("mine.wav").read_text(), Path("new.flac").exists()) == ("mine", False)


@pytest.mark.parametrize("suffix", ["wav", "mp3", "ogg"])
def test_no_output_is_more_readable_than_its_input(run, folder, meanwhile, suffix):
    (folder / "a.wav").chmod(0o600)
    (folder / "b.flac").chmod(0o444)
    (folder / "sub").chmod(0o700)
    write(Path(f"old.{suffix}"), noisy()).chmod(0o666)
    drafts = []
    meanwhile(lambda: drafts.extend(map(mode, Path().glob(".*.voxsift-part"))))
    run(f"in/a.wav -o old.{suffix} --overwrite --removed r.{suffix} --report r.html")
    run(f"in -o out --format {suffix}")
    assert {*drafts, *map(mode, [f"old.{suffix}", f"r.{suffix}", "r.html", f"out/a.{suffix}"])} == {0o600}
    assert (mode(f"out/b.{suffix}"), mode("out/sub")) == (mode(folder / "sub/c.wav") & 0o644, 0o700)


def test_in_place_keeps_owner_mode_and_attributes(run, folder):
    source = folder / "a.wav"
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), [os.getegid(), *os.getgroups()][-1])
    os.chown(source, *owner)
    source.chmod(0o640)
    os.setxattr(source, "user.take", b"third")
    assert statuses(run("in/a.wav --in-place")) == ["done"]
    assert (source.stat()[4:6], mode(source), os.getxattr(source, "user.take")) == (owner, 0o640, b"third")
    run("in/a.wav -o b.wav")
    assert mode("b.wav") == (0o640 if Path("b.wav").stat().st_gid == owner[1] else 0o600)


def test_in_place_is_refused_if_the_attributes_cannot_stay(run, folder, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    os.setxattr(folder / "a.wav", "user.take", b"third")
    monkeypatch.setattr(os, "setxattr", refuse)
    before = contents(folder)
    assert "not replaced" in run("in/a.wav --in-place")["in/a.wav"]["error"]
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("words", "saved"),
    [
        ("in/a.wav", "in/a.clean.wav"),
        ("in/a.wav", "in/a.wav"),
        ("in/a.wav --in-place", "in/a.wav"),
        ("in/a.wav -o in/b.flac --overwrite", "in/b.flac"),
        ("in/a.wav --removed r.wav", "r.wav"),
        ("in -o out", "out/a.wav"),
        ("in -o out", "out/b.flac"),
        ("in/a.wav in/b.flac", "in/b.clean.flac"),
    ],
)
def test_a_file_saved_during_the_run_stays(run, folder, meanwhile, tmp_path, words, saved):
    meanwhile(lambda: Path(saved).write_text("mine"))
    assert statuses(run(words)).count("failed") == 1
    assert Path(saved).read_text() == "mine"
    assert not any("voxsift-part" in name for name in names(tmp_path))


def test_an_edit_that_keeps_size_and_time_is_seen_in_python_too(folder, meanwhile):
    source = folder / "a.wav"
    edited, status = source.read_bytes()[:-2] + b"xx", source.stat()
    meanwhile(lambda: (source.write_bytes(edited), os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))))
    with pytest.raises(voxsift.VoxsiftError, match="changed during the run"):
        voxsift.enhance_file(source, in_place=True)
    assert source.read_bytes() == edited


def test_losses_are_told_and_stop_a_replacement(cli, run, folder):
    source = write(folder / "cut.flac", noisy())
    source.write_bytes(damaged := source.read_bytes()[:-3000])
    status, out, err = cli("enhance", source, "--json")
    assert (status, [loss in err for loss in json.loads(out)["losses"]][:1]) == (0, [True])
    row = run("in --in-place")["in/cut.flac"]
    assert (row["status"], row["losses"][0] in row["error"], source.read_bytes()) == ("failed", True, damaged)


def test_whatever_is_passed_over_is_counted(cli, folder):
    write(folder / "a.clean.flac", noisy())
    for name in ("notes.txt", "sub/._c.wav"):
        (folder / name).write_text("hello")
    (folder / "again").symlink_to("sub")
    status, out, err = cli("enhance", "in", "--jobs", "1", "--json")
    assert (status, names(Path("in.clean")), "3 cleaned" in err, "4 passed over" in err) == (0, FILES, True, True)
    assert json.loads(out.splitlines()[0]).items() >= {"input": "in/a.clean.flac", "status": "skipped"}.items()


def test_a_bad_folder_link_or_target_fails_alone(run, folder, monkeypatch):
    def scandir(path, plain=os.scandir):
        if Path(path).name == "locked":  # as root could read any mode
            raise PermissionError(errno.EACCES, "Permission denied")
        return plain(path)

    for name in ("locked/x.wav", "under/y.wav", "z.wav"):
        write(folder / name, noisy()[:4000])
    (folder / "loop.wav").symlink_to("loop.wav")
    (folder / "sub/up").symlink_to("../..")
    Path("out/a.wav").mkdir(parents=True)
    Path("out/under").write_text("a file")
    Path("out/z.wav").symlink_to("z.wav")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        rows = run("in -o out")
    assert [name for name, row in sorted(rows.items()) if row["status"] == "done"] == ["in/b.flac", "in/sub/c.wav"]
    assert (len(rows), "is a folder" in rows["in/a.wav"]["error"]) == (7, True)
    assert rows["in/locked"]["error"] == "in/locked: Permission denied"


def fatal_at_7(number):
    if number % 10 == 7:
        os.kill(os.getpid(), signal.SIGKILL if number == 7 else signal.SIGTERM)
    return -number


def test_only_what_kills_its_worker_fails():
    futures = sorted(workers.spread(fatal_at_7, range(20), workers=2), key=lambda pair: pair[0])
    assert [None if future.exception() else future.result() for _, future in futures] == [
        None if number % 10 == 7 else -number for number in range(20)
    ]
    assert "worker died" in str(futures[7][1].exception())


def test_windows_gets_no_more_workers_than_it_allows(monkeypatch):
    monkeypatch.setattr(workers, "_on_cores", lambda work, items, count: [count])
    monkeypatch.setattr(sys, "platform", "win32")
    assert list(workers.spread(abs, [], workers=128)) == [61]


def test_names_that_differ_in_case_are_refused_only_where_the_disk_joins_them(cli, tmp_path, monkeypatch):
    for name in ("Talk.wav", "talk.flac"):
        write(tmp_path / "in" / name, noisy()[:4000])
    words = "enhance", "in", "--format", "wav", "--jobs", "1", "-o"
    assert (cli(*words, "out")[0], names(Path("out"))) == (0, ["Talk.wav", "talk.wav"])

    class Folding(type(tmp_path)):
        def exists(self):
            return any(self.name.casefold() == other.name.casefold() for other in self.parent.iterdir())

    monkeypatch.setattr(plan, "Path", Folding)
    assert "would both be written" in cli(*words, "mac")[2]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


def test_a_useless_scheduler_is_named(cli, folder, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 1)
    empty = distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", protocol="tcp")
    with empty, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{deaf.getsockname()[1]}"
        causes = {empty.scheduler_address: "no workers", f"http://{place}": "tcp://", f"tcp://{place}": "Timed out"}
        for address, cause in causes.items():
            status, _, err = cli("enhance", "in", "--scheduler", address)
            assert (status, cause in err, err.count("\n")) == (1, True, 1)
