"""NIST SPHERE, whose header is lines of text."""

from collections.abc import Iterator

from voxsift.audio.containers.boxes import Edit, Parts, Samples, View, tag

_OWN = b"sample_", b"channel_count"


def samples(view: View) -> Samples:
    size = view[8:15].strip()
    return Samples(min(int(size) if size.isdigit() else 1024, len(view)), len(view), len(view))


def parts(view: View) -> Parts:
    return (tag(line.split()[0], line.split(None, 2)[-1]) for line in _lines(view) if not line.startswith(_OWN))


def carry(old: View, new: View) -> Iterator[Edit]:
    lines = [*_lines(new), *(line for line in _lines(old) if not line.startswith(_OWN)), b"end_head\n"]
    text = b"\n".join(lines)
    size = 1024 * ((len(text) + 16) // 1024 + 1)
    yield 0, samples(new).start, (b"NIST_1A\n%7d\n%s" % (size, text)).ljust(size)


def _lines(view: View) -> list[bytes]:
    return [line for line in view[16 : samples(view).start].partition(b"end_head")[0].splitlines() if line.strip()]
