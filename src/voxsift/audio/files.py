"""One interface to both libraries. PyAV is imported only for the files that need it."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from voxsift.audio import chunks, uncompressed
from voxsift.audio.formats import FORMATS, Format, suffixes_of, written_suffix
from voxsift.audio.recording import Audit, Recording
from voxsift.errors import VoxsiftError


def open_recording(path: Path) -> Recording:
    """Read the header of the file at `path`. Its content decides the format, not its name."""
    if not path.is_file():
        raise VoxsiftError("it is not a file" if path.exists() else "no such file")
    if not path.stat().st_size:
        raise VoxsiftError("the file is empty")
    chunks.check_sample_slots(path)
    if not chunks.runs_to_the_end(path) and (recording := uncompressed.probe(path)):
        return recording
    import av

    from voxsift.audio import decoding

    try:
        return decoding.probe(path)
    except av.FFmpegError as error:
        raise VoxsiftError(f"not audio in a known format, or damaged ({error.strerror})") from None


def read_whole(path: Path) -> tuple[np.ndarray, int]:
    """The first track as float32 (samples, channels), and its rate. Damaged audio is refused."""
    with blaming(path):
        recording = open_recording(path)
        track = recording.tracks[0]
        samples = np.concatenate([np.empty((0, track.channels), np.float32), *track.blocks()])
        if recording.losses:
            raise VoxsiftError(recording.losses[0])
        return samples, track.rate


def is_audio(path: Path) -> bool:
    """Whether the content of the file at `path` has sound that can be read, whatever its name."""
    try:
        with blaming(path):
            return bool(open_recording(path))
    except VoxsiftError:
        return False


def write_like(
    like: Recording,
    signals: Sequence[Iterable[np.ndarray]],
    path: Path,
    suffix: str,
    *,
    rate: int | None = None,
    bitrate: float | None = None,
    channels: int | None = None,
) -> Audit:
    """Write `signals` to `path`, keeping all else of `like`, and say what the result lacks.

    Args:
        like: The input.
        signals: One for each of its tracks: float32 blocks (samples, channels).
        path: Where to write.
        suffix: Picks the format. One that is empty, or is the input's own, keeps the input's true format.
        rate: That of the signals, if not that of their tracks.
        bitrate: In kb/s, for each track. Only for lossy codecs.
        channels: How many the signals have, if not as many as their tracks.
    """
    bit_rate = None if bitrate is None else round(1000 * bitrate)
    tracks = [
        replace(track, rate=rate or track.rate, channels=channels or track.channels, bit_rate=bit_rate)
        for track in like.tracks
    ]
    _write(replace(like, tracks=tracks), signals, path, suffix)
    return Audit(list(dict.fromkeys(like.losses)), [])


def _write(like: Recording, signals: Sequence[Iterable[np.ndarray]], path: Path, suffix: str) -> None:
    own = suffixes_of(like.container)
    suffix = suffix.lower()
    if suffix in ("", like.path.suffix.lower()) and suffix not in own:
        suffix = like.path.suffix.lower() if like.path.suffix.lower() in own else written_suffix(own[0])
    row = writable(suffix)
    if row.soundfile and like.tracks[0].stream is None:
        return uncompressed.write(like, signals[0], path, row)
    if row.muxer is None:
        raise VoxsiftError(f"{suffix} can be written only from WAV or AIFF")
    if not row.soundfile and not any(map(len, like.tracks[0].blocks())):
        raise VoxsiftError(f"it holds no samples, and an empty {suffix} file would not be valid")
    from voxsift.audio import encoding

    named = like.path.suffix.lower()
    same = suffix in own and (named not in own or FORMATS[named].muxer == row.muxer != "ogg" or named == suffix)
    return encoding.write(like, signals if row.holds in ("tracks", "video") else signals[:1], path, row, same)


def writable(suffix: str) -> Format:
    if suffix.lower() not in FORMATS or written_suffix(suffix) != suffix:
        raise VoxsiftError(f"cannot write the format {suffix!r}; use .wav, .flac, .mp3, .m4a, .ogg, .opus or the like")
    return FORMATS[suffix.lower()]


@contextmanager
def blaming(name: Path | str) -> Iterator[None]:
    """Turn whatever the libraries say about a file into one line that names it."""
    try:
        yield
    except Exception as error:
        if isinstance(error, soundfile.LibsndfileError):
            cause = error.error_string
        elif isinstance(error, getattr(sys.modules.get("av"), "FFmpegError", OSError) | OSError):
            cause = error.strerror or str(error)
        elif isinstance(error, VoxsiftError):
            cause = str(error).removeprefix(f"{name}: ").removeprefix(f"{Path(name).absolute()}: ")
        else:
            raise
        raise VoxsiftError(f"{name}: {cause}") from error
