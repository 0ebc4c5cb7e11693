"""WavPack, which keeps the chunks of the WAV file that it was made from in its first and last blocks."""

import io

from voxsift.audio.containers import chunked
from voxsift.audio.containers.boxes import STEP, Parts, Stray, View, walk

_BEFORE_SAMPLES, _AFTER_SAMPLES = b"\x21", b"\x22"


def parts(view: View) -> Parts:
    """Those of that WAV file, without its samples."""
    blocks = [block for block in walk(view, _block, 0, len(view)) if not (block.at and view.number(block.at + 20, 4))]
    wanted = (box for block in blocks for box in walk(view, _item, block.start, block.end, 2))
    found = {box.name: view[box.start : min(box.end, box.start + STEP)] for box in wanted}
    if (header := found.get(_BEFORE_SAMPLES, b"")).startswith(b"RIFF"):
        wav = View(io.BytesIO(header[:-4] + bytes(4) + found.get(_AFTER_SAMPLES, b"")))
        yield from (part for part in chunked.parts(wav) if not isinstance(part, Stray) and part.text != b"")


def _block(data: bytes) -> tuple[bytes, int, int] | None:
    return (b"", 32, int.from_bytes(data[4:8], "little") - 24) if data.startswith(b"wvpk") else None


def _item(data: bytes) -> tuple[bytes, int, int]:
    """Two bits of its first byte say that its size takes three bytes, and that it is odd."""
    header = 4 if data[0] & 0x80 else 2
    return bytes([data[0] & 0x3F]), header, 2 * int.from_bytes(data[1:header], "little") - (data[0] >> 6 & 1)
