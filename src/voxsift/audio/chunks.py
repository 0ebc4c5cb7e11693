"""The parts of WAV and AIFF headers that libsndfile misreads or does not carry over."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from voxsift.errors import VoxsiftError

# These describe the samples, or only pad.
_OWN = {
    b"fmt ",
    b"data",
    b"fact",
    b"ds64",
    b"PEAK",
    b"levl",
    b"MD5 ",
    b"JUNK",
    b"PAD ",
    b"FLLR",
    b"COMM",
    b"SSND",
    b"FVER",
}
_ORDER = {b"RIFF": "<", b"RF64": "<", b"RIFX": ">", b"FORM": ">"}
_EXTENSIBLE = b"\xfe\xff"
_PLACEHOLDER = 0x7FFF0000  # programs that write to a pipe state 0, or this much or more


def runs_to_the_end(path: Path) -> bool:
    """Whether this is a WAV file whose stated length is a placeholder, short of the samples that follow."""
    with path.open("rb") as file:
        if file.read(4) not in (b"RIFF", b"RF64"):
            return False
        found = list(_chunks(file))
    name, start, size = found[-1] if found else (b"", 0, 0)
    return name == b"data" and (size == 0 or size >= _PLACEHOLDER) and path.stat().st_size > start + size + 1


def check_sample_slots(path: Path) -> None:
    """Refuse 24-bit samples that sit at the low end of 4-byte slots: both libraries would return noise."""
    with path.open("rb") as file:
        if file.read(4) not in (b"RIFF", b"RF64"):
            return
        heads = {name: file.read(min(size, 1 << 16)) for name, _, size in _chunks(file) if name in (b"fmt ", b"data")}
    header = heads.get(b"fmt ", b"").ljust(20, b"\0")
    tag, channels, _, _, slot, bits, _, valid = struct.unpack_from("<HHIIHHHH", header)
    if slot == 4 * channels:
        data = heads.get(b"data", b"")
        low_end = any(data[::4]) and set(data[3::4]) <= {0, 0xFF}
        if (tag in (1, 0xFFFE) and bits == 24) or (tag == 0xFFFE and valid == 24 and low_end):
            raise VoxsiftError("its 24-bit samples are stored in 4-byte slots, which cannot be read reliably")


def carry_over(source: Path, target: Path) -> None:
    """Append the tags, markers and broadcast data of `source` to `target`, and copy its speaker positions."""
    with source.open("rb") as old, target.open("rb+") as new:
        magic, order = new.read(4), _ORDER.get(old.read(4))
        if order is None or order != _ORDER.get(magic):
            return
        present = {name: start for name, start, _ in _chunks(new)}
        for name, start, size in _chunks(old):
            if name == b"fmt " and (header := old.read(24))[:2] == _EXTENSIBLE:
                new.seek(present[name])
                if new.read(2) == _EXTENSIBLE:
                    new.seek(present[name] + 20)
                    new.write(header[20:])
            elif name not in _OWN and start + size <= source.stat().st_size:
                new.write(b"\0" * (new.seek(0, 2) % 2) + name + struct.pack(f"{order}I", size) + old.read(size))
        new.write(b"\0" * (new.seek(0, 2) % 2))
        length = new.tell() - 8
        new.seek(present[b"ds64"] if magic == b"RF64" else 4)
        new.write(struct.pack("<Q" if magic == b"RF64" else f"{order}I", length))


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's name, start and size, with the file at its start."""
    file.seek(0)
    order, at, long_size = _ORDER[file.read(4)], 12, None
    while file.seek(at) and len(header := file.read(8)) == 8 and all(32 <= byte < 127 for byte in header[:4]):
        name, size = struct.unpack(f"{order}4sI", header)
        if name == b"ds64":
            long_size = int.from_bytes(file.read(16)[8:], "little")
        size = long_size if name == b"data" and long_size is not None else size
        yield name, at + 8, size
        at = min(at + 8 + size + size % 2, file.seek(0, 2))
