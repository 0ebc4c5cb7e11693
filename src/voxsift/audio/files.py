"""One interface to both libraries. PyAV is imported only for the files that need it."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile

from voxsift.audio import uncompressed
from voxsift.audio.audit import Audit, Request, Signal, differences
from voxsift.audio.containers import carry_over
from voxsift.audio.formats import FORMATS, Format, Target, suffixes_of, written_suffix
from voxsift.audio.recording import FLOATS, Contents, Recording, Track
from voxsift.errors import VoxsiftError

_WEBM = "vp8", "vp9", "av1", "opus", "vorbis", "webvtt"
_FULL_SCALE = 1 + 2**-15
_HIGHEST_KBPS = 6144
_LAST_FRAME = 1024  # samples that a lossy codec may drop at the end


def open_recording(path: Path) -> Recording:
    """Read the header of the file at `path`. Its content decides the format, not its name."""
    if not path.is_file():
        raise VoxsiftError("it is not a file" if path.exists() else "no such file")
    if not path.stat().st_size:
        raise VoxsiftError("the file is empty")
    if recording := uncompressed.probe(path):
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
        for damage in recording.findings.damage:
            raise VoxsiftError(damage)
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
    if bitrate is not None and not 1 <= bitrate <= _HIGHEST_KBPS:
        raise VoxsiftError(f"the bit rate must be from 1 to {_HIGHEST_KBPS} kb/s, not {bitrate}")
    old = _contents(like)
    row, same = _format(like, suffix.lower())
    if (
        row.muxer == "webm"
        and suffix.lower() in ("", like.path.suffix.lower())
        and not all(s.codec in _WEBM for s in old.streams)
    ):
        row = row._replace(muxer="matroska")  # browsers record H.264 and PCM under WebM's name
    target = Target(path, row, same, rate, None if bitrate is None else round(1000 * bitrate))
    tracks = [replace(t, rate=rate or t.rate, channels=channels or t.channels) for t in like.tracks]
    tracks = tracks if row.holds in ("tracks", "video") else tracks[:1]
    meters = [_Meter(signal) for signal in signals[: len(tracks)]]
    _write(replace(like, tracks=tracks), old, meters, target)
    asked = [
        Signal(track.stream or 0, track.rate, track.channels, meter.length / track.rate, track.start)
        for track, meter in zip(tracks, meters, strict=True)
    ]
    new = _read_back(like, target, asked)
    request = Request(asked, same, sound_only=row.holds != "video")
    losses = [*like.losses, *differences(like.path, old, path, new, request)]
    sounds = [stream for stream in new.streams if stream.kind == "audio"]
    notes = [*like.findings.notes]
    if clipped := sum(meter.over for meter, sound in zip(meters, sounds, strict=True) if sound.integer):
        peak = 20 * np.log10(max(meter.peak for meter in meters))
        notes.append(f"{clipped} samples were clipped, the highest by {peak:.1f} dB")
    if target.bit_rate and sounds[0].seconds > 1 and not 2 / 3 < sounds[0].bit_rate / target.bit_rate < 3 / 2:
        notes.append(f"{sounds[0].codec} gave {sounds[0].bit_rate / 1000:.0f} kb/s, where {bitrate:g} were asked for")
    return Audit(list(dict.fromkeys(losses)), notes)


def coding(like: Recording, track: Track, suffix: str) -> Literal["integer", "float", "lossy"]:
    """How `write_like` would store the samples of `track`. Only floats keep those past full scale as they are."""
    row, same = _format(like, suffix.lower())
    if row.soundfile and track.stream is None:
        return "float" if uncompressed.subtype_for(track, row.soundfile[0]) in FLOATS else "integer"
    from voxsift.audio.codecs import bits_for, encoder_for

    codec = encoder_for(track, row, same)
    return "integer" if bits_for(track, codec, same) else "float" if codec.lossless else "lossy"


class _Meter:
    """A signal that counts its samples as they pass, and those past full scale."""

    def __init__(self, signal: Iterable[np.ndarray]) -> None:
        self.signal, self.length, self.over, self.peak = signal, 0, 0, 0.0

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self.signal:
            self.length += len(block)
            if (peak := float(max(block.max(initial=0), -block.min(initial=0)))) > _FULL_SCALE:
                self.over += int(np.count_nonzero(np.abs(block) > _FULL_SCALE))
                self.peak = max(self.peak, peak)
            yield block


def _format(like: Recording, suffix: str) -> tuple[Format, bool]:
    """The format to write, and whether it is the input's own."""
    own, named = suffixes_of(like.container), like.path.suffix.lower()
    unchanged = suffix in ("", named)
    if unchanged and suffix not in own:
        suffix = named if named in own else written_suffix(own[0])
    row = writable(suffix)
    if row.muxer is None and like.tracks[0].stream is not None:
        raise VoxsiftError(f"{suffix} can be written only from WAV or AIFF")
    same = suffix in own and (named not in own or FORMATS[named].muxer == row.muxer != "ogg" or named == suffix)
    if unchanged and like.tracks[0].codec in ("mp2", "mp3") and like.container == "mp3":
        row = FORMATS[f".{like.tracks[0].codec}"]
    if unchanged and like.tags.get("major_brand") == "qt  ":
        row = FORMATS[".mov"]
    # Content decides: a file that is called .m4a, .mka or .ogg may have a picture, and keeps it.
    filmable = any(other.muxer == row.muxer and other.holds == "video" for other in FORMATS.values())
    return row._replace(holds="video") if unchanged and same and filmable else row, same


def _write(like: Recording, contents: Contents, signals: Sequence[Iterable[np.ndarray]], target: Target) -> None:
    row = target.row
    if row.soundfile and like.tracks[0].stream is None:
        target.refuse_bit_rate()
        return uncompressed.write(like, signals[0], target.path, row)
    if not row.soundfile and not any(map(len, like.tracks[0].blocks())):
        raise VoxsiftError("it holds no samples, and an empty file of that format would not be valid")
    from voxsift.audio import encoding

    return encoding.write(like, contents, signals, target)


def _contents(recording: Recording) -> Contents:
    if recording.tracks[0].stream is None:
        return uncompressed.contents_of(recording)
    from voxsift.audio import census

    return census.contents_of(recording.path)


def _read_back(like: Recording, target: Target, asked: list[Signal]) -> Contents:
    """Give the output the input's tags, and see that all its sound is there."""
    carry_over(like.path, path := target.path)
    if like.tracks[0].stream is None and (recording := uncompressed.probe(path)):
        contents = uncompressed.contents_of(recording)
    else:
        from voxsift.audio import census

        contents = census.contents_of(path, decoding=True)
    sounds = [stream for stream in contents.streams if stream.kind == "audio"]
    if len(sounds) != len(asked) or any(
        sound.seconds < signal.seconds - (2 if sound.subtype else _LAST_FRAME) / signal.rate
        for sound, signal in zip(sounds, asked, strict=True)
    ):
        uncompressed.fail_short(path)
    return contents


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
