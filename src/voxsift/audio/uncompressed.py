"""WAV, AIFF and their kin, through soundfile."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile

from voxsift.audio.chunks import carry_over
from voxsift.audio.formats import Format, suffixes_of
from voxsift.audio.recording import BLOCK, Recording, Track
from voxsift.errors import VoxsiftError

_BITS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_24": 24, "PCM_32": 32, "FLOAT": 32, "DOUBLE": 64, "ALAC_24": 24, "ALAC_32": 32}
_LARGEST_RIFF = 2**32 - 2**24  # leaves room for tags


def native(path: Path) -> bytes | str:
    """`path` as libsndfile can open it, even if its name is not valid text."""
    return os.fsencode(path.absolute()) if os.name == "posix" else str(path.absolute())


def probe(path: Path) -> Recording | None:
    """The recording at `path`, if its content is in a format that the table gives to soundfile."""
    with path.open("rb") as file:
        if file.read(4) not in (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b".snd", b"caff", b"NIST"):
            return None
    try:
        sound = soundfile.SoundFile(native(path))
    except soundfile.LibsndfileError:
        return None

    def blocks() -> Iterator[np.ndarray]:
        with soundfile.SoundFile(native(path)) as file:
            while len(block := file.read(BLOCK // file.channels, "float32", always_2d=True)):
                yield block

    with sound:
        if not suffixes_of(sound.format) or sound.subtype.startswith("MPEG"):
            return None
        track = Track(sound.samplerate, sound.channels, sound.frames / sound.samplerate, sound.subtype, blocks)
        return Recording(path, sound.format, [track], sound.copy_metadata())


def write(like: Recording, blocks: Iterable[np.ndarray], path: Path, row: Format) -> None:
    """Write `blocks` with the sample type and tags of `like`, which soundfile has read."""
    track, same = like.tracks[0], like.container in row.soundfile
    container = like.container if same else row.soundfile[0]
    subtype = (
        track.subtype
        if soundfile.check_format(container, track.subtype)
        else "PCM_24"
        if track.subtype in ("PCM_32", "FLOAT", "DOUBLE")
        else "PCM_16"
    )
    bits = _BITS.get(subtype, 16)
    if (track.seconds or 0) * track.rate * track.channels * bits / 8 > _LARGEST_RIFF:
        if container == "AIFF":
            raise VoxsiftError("AIFF cannot hold more than 4 GiB; write .wav or .flac")
        container = "RF64" if container in ("WAV", "WAVEX") else container
    endian = soundfile.info(native(like.path)).endian if container == like.container else "FILE"
    endian = endian if soundfile.check_format(container, subtype, endian) else "FILE"
    with soundfile.SoundFile(native(path), "w", track.rate, track.channels, subtype, endian, container) as file:
        if container == "CAF" or (not same and container in ("WAV", "RF64", "AIFF")):
            for name, text in like.tags.items():
                setattr(file, name, text)
        for block in blocks:
            if subtype in ("ULAW", "ALAW"):  # libsndfile wraps the most negative value
                block = np.maximum(block, -0.9999)
            file.write(block if subtype in ("FLOAT", "DOUBLE") else quantised(block, bits))
    if same:
        carry_over(like.path, path)


def quantised(block: np.ndarray, bits: int) -> np.ndarray:
    """Rounded and saturated to `bits`, at the top of int32. The libraries would truncate, or wrap."""
    scale = 2.0 ** (bits - 1)
    scaled = np.rint(np.multiply(block, scale, dtype=np.float32 if bits <= 24 else np.float64))
    return np.clip(scaled, -scale, scale - 1, out=scaled).astype(np.int32) << (32 - bits)
