"""WAV, AIFF and their kin, through soundfile."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NoReturn

import numpy as np
import soundfile

from voxsift.audio.containers import chunked, layout_of
from voxsift.audio.containers.boxes import STEP
from voxsift.audio.formats import Format, suffixes_of
from voxsift.audio.recording import BITS, BLOCK, FLOATS, Contents, Findings, Recording, Stream, Track
from voxsift.errors import VoxsiftError

_LARGEST_RIFF = 2**32 - 2**24  # leaves room for tags
_PLAIN = {name: BITS.get(name, 16) // 8 for name in ("PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "PCM_32", *FLOATS)}
_WIDTHS = _PLAIN | {"ULAW": 1, "ALAW": 1}
_SYSTEM_ERROR = 2


def native(path: Path) -> bytes | str:
    """`path` as libsndfile can open it, even if its name is not valid text."""
    return os.fsencode(path.absolute()) if os.name == "posix" else str(path.absolute())


def probe(path: Path) -> Recording | None:
    """The recording at `path`, if its content is in a format that the table gives to soundfile."""
    with layout_of(path) as layout:
        body = layout.body
        chunked.check_sample_slots(body)
        if not (found := layout.container.samples(body)):
            return None
        start, end, stated = found
        # libsndfile knows BW64 only by its older name, and no tag before a header.
        odd = body.start > 0 or body[:4] == b"BW64"
        header = io.BytesIO(body[:4].replace(b"BW64", b"RF64") + body[4 : min(start, STEP) + 4096]) if odd else None
    try:
        sound = soundfile.SoundFile(header or native(path))
    except soundfile.LibsndfileError:
        return None
    with sound:
        rate, channels, subtype, frames = sound.samplerate, sound.channels, sound.subtype, sound.frames
        container, endian, tags = sound.format, sound.endian, sound.copy_metadata()
    width = _WIDTHS.get(subtype, 0) * channels
    if not suffixes_of(container) or subtype.startswith("MPEG") or ((odd or stated < end) and not width):
        return None
    findings, dtype = Findings(), "float64" if BITS.get(subtype, 0) >= 32 and subtype != "FLOAT" else "float32"

    def blocks() -> Iterator[np.ndarray]:
        with soundfile.SoundFile(native(path)) as file:
            while len(block := file.read(BLOCK // channels, dtype, always_2d=True)):
                yield block

    def bare(first: int, last: int) -> Iterator[np.ndarray]:
        """Reads these frames where they are, whatever the header says."""
        order = endian if endian != "FILE" else "BIG" if container in ("AIFF", "AU", "CAF") else "LITTLE"
        coding = {"samplerate": rate, "channels": channels, "subtype": subtype, "endian": order, "format": "RAW"}
        with path.open("rb") as file:
            file.seek(body.start + start + first * width)
            for at in range(first, last, BLOCK // channels):
                count = min(BLOCK // channels, last - at)
                block = soundfile.read(io.BytesIO(file.read(count * width)), dtype=dtype, always_2d=True, **coding)[0]
                if len(block) < count:
                    raise VoxsiftError("it could not be read to its end")
                yield block

    read: Callable[[], Iterator[np.ndarray]] = blocks
    if width and (odd or stated < end or abs(frames * width - (end - start)) > width + 8):
        claimed, frames = (stated - start) // width, (end - start) // width
        if 0 < claimed < frames and all(map(_is_junk, bare(claimed, frames))):
            findings.changes[f"{end - stated} bytes after its samples are not sound, and are left out"] = None
            frames = claimed
        elif 0 < claimed < frames:
            findings.notes.append(f"its header states {claimed / rate:.2f} s, but all {frames / rate:.2f} s were read")
        read = partial(bare, 0, frames)
    track = Track(rate, channels, frames / rate, subtype, lambda: map(findings.narrowed, read()))
    return Recording(path, container, [track], tags, findings, endian)


def _is_junk(block: np.ndarray) -> bool:
    """Text and compressed data, taken for samples, are louder than any recording."""
    return not np.fmin(np.abs(block), 1).mean() < 0.3


def contents_of(recording: Recording) -> Contents:
    """Its length is that of the samples that are there, since the header is checked against them."""
    track = recording.tracks[0]
    lossless = track.subtype in _PLAIN or track.subtype.startswith("ALAC")
    stream = Stream(0, "audio", "PCM" if track.subtype in _WIDTHS else track.subtype, rate=track.rate)
    stream.channels, stream.seconds, stream.subtype = track.channels, track.seconds or 0, track.subtype * lossless
    stream.integer = track.subtype not in FLOATS
    return Contents([stream], recording.tags)


def write(like: Recording, blocks: Iterable[np.ndarray], path: Path, row: Format) -> None:
    """Write `blocks` with the sample type of `like`, which soundfile has read, and its tags if the format changes."""
    track, same = like.tracks[0], like.container in row.soundfile
    container = like.container if same else row.soundfile[0]
    subtype = subtype_for(track, container)
    bits = BITS.get(subtype, 16)
    if (track.seconds or 0) * track.rate * track.channels * bits / 8 > _LARGEST_RIFF:
        if container == "AIFF":
            raise VoxsiftError("AIFF cannot hold more than 4 GiB; write .wav or .flac")
        container = "RF64" if container in ("WAV", "WAVEX") else container
    endian = like.endian if container == like.container else "FILE"
    endian = endian if soundfile.check_format(container, subtype, endian) else "FILE"
    with (
        explaining(path),
        soundfile.SoundFile(native(path), "w", track.rate, track.channels, subtype, endian, container) as file,
    ):
        if not same and container in ("WAV", "RF64", "AIFF", "CAF"):
            for name, text in like.tags.items():
                setattr(file, name, text)
        for block in blocks:
            if subtype in ("ULAW", "ALAW"):  # libsndfile wraps the most negative value
                block = np.maximum(block, -0.9999)
            write_whole(file, block if subtype in FLOATS else quantised(block, bits), path)


def subtype_for(track: Track, container: str) -> str:
    if soundfile.check_format(container, track.subtype):
        return track.subtype
    return "PCM_24" if BITS.get(track.subtype, 16) > 16 else "PCM_16"


def quantised(block: np.ndarray, bits: int) -> np.ndarray:
    """Rounded and saturated to `bits`, at the top of int32. The libraries would truncate, or wrap."""
    scale = 2.0 ** (bits - 1)
    scaled = np.rint(np.multiply(block, scale, dtype=np.float32 if bits <= 24 else np.float64))
    return np.clip(scaled, -scale, scale - 1, out=scaled).astype(np.int32) << (32 - bits)


def write_whole(file: soundfile.SoundFile, block: np.ndarray, path: Path) -> None:
    try:
        file.write(block)
    except AssertionError:  # soundfile's word for a short write
        fail_short(path)


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    """libsndfile says only "System error" of a write that fails."""
    try:
        yield
    except soundfile.LibsndfileError as error:
        if error.code == _SYSTEM_ERROR:
            fail_short(path)
        raise


def fail_short(path: Path) -> NoReturn:
    """Raise for an output that lacks its end. Writing more to it makes the system name the cause."""
    with path.open("ab") as file:
        file.write(bytes(STEP))
    raise VoxsiftError("the output could not be written whole")
