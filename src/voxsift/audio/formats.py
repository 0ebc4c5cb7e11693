"""The one table of file formats. soundfile handles uncompressed files, and PyAV the rest."""

from pathlib import Path
from typing import NamedTuple

from voxsift.errors import VoxsiftError


class Format(NamedTuple):
    demuxer: str
    """FFmpeg's name for the container when reading."""
    muxer: str | None
    """And when writing, if it can be written."""
    codec: str = ""
    """The encoder when the input's own does not apply. `{}` stands for a PCM sample type."""
    soundfile: tuple[str, ...] = ()
    """libsndfile's names for it, the usual one first."""
    holds: str = "audio"
    """One track ("audio"), a picture too ("cover"), more tracks too ("tracks"), or any streams ("video")."""


class Target(NamedTuple):
    """An output, and what the user asked of it."""

    path: Path
    row: Format
    same: bool
    """Whether it has the input's format, and so keeps its codecs."""
    rate: int | None
    bit_rate: int | None

    def refuse_bit_rate(self) -> None:
        if self.bit_rate:
            raise VoxsiftError("a bit rate can be chosen only for a lossy format, such as .mp3, .m4a or .opus")


_MP4, _MATROSKA = "mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm"
_WAV = Format("wav", "wav", "pcm_{}le", ("WAV", "WAVEX", "RF64"))
_AIFF = Format("aiff", "aiff", "pcm_{}be", ("AIFF",))
_OGG = Format("ogg", "ogg", "vorbis", holds="cover")
_TRANSPORT = Format("mpegts", "mpegts", "aac", holds="video")

FORMATS = {
    ".wav": _WAV,
    ".wave": _WAV,
    ".bwf": _WAV,
    ".rf64": _WAV._replace(soundfile=("RF64",)),
    ".w64": Format("w64", "w64", "pcm_{}le", ("W64",)),
    ".aiff": _AIFF,
    ".aif": _AIFF,
    ".aifc": _AIFF,
    ".au": Format("au", "au", "pcm_{}be", ("AU",)),
    ".caf": Format("caf", "caf", "pcm_{}le", ("CAF",)),
    ".sph": Format("nistsphere", None, "", ("NIST",)),
    ".flac": Format("flac", "flac", "flac", holds="cover"),
    ".wv": Format("wv", "wv", "wavpack"),
    ".ogg": _OGG,
    ".oga": _OGG,
    ".opus": _OGG._replace(codec="libopus"),
    ".ogv": _OGG._replace(holds="video"),
    ".mp3": Format("mp3", "mp3", "libmp3lame", holds="cover"),
    ".mp2": Format("mp3", "mp2", "mp2"),
    ".aac": Format("aac", "adts", "aac"),
    ".ac3": Format("ac3", "ac3", "ac3"),
    ".mp4": Format(_MP4, "mp4", "aac", holds="video"),
    ".m4a": Format(_MP4, "mp4", "aac", holds="tracks"),
    ".m4b": Format(_MP4, "mp4", "aac", holds="tracks"),
    ".m4v": Format(_MP4, "mp4", "aac", holds="video"),
    ".mov": Format(_MP4, "mov", "aac", holds="video"),
    ".3gp": Format(_MP4, "3gp", "aac", holds="video"),
    ".mkv": Format(_MATROSKA, "matroska", "libopus", holds="video"),
    ".mka": Format(_MATROSKA, "matroska", "libopus", holds="tracks"),
    ".webm": Format(_MATROSKA, "webm", "libopus", holds="video"),
    ".weba": Format(_MATROSKA, "webm", "libopus", holds="tracks"),
    ".avi": Format("avi", "avi", "pcm_{}le", holds="video"),
    ".flv": Format("flv", "flv", "aac", holds="video"),
    ".ts": _TRANSPORT,
    ".mts": _TRANSPORT,
    ".m2ts": _TRANSPORT,
    ".mpg": Format("mpeg", "vob", "mp2", holds="video"),
    ".wmv": Format("asf", "asf", "wmav2", holds="video"),
    ".wma": Format("asf", "asf", "wmav2"),
    ".amr": Format("amr", None),
    ".ape": Format("ape", None),
}


def suffixes_of(container: str) -> list[str]:
    """The extensions of a container as either library names it, the usual one first."""
    return [suffix for suffix, row in FORMATS.items() if container == row.demuxer or container in row.soundfile]


def written_suffix(suffix: str) -> str:
    """The extension of the cleaned copy of a file: its own, unless that format can only be read."""
    row = FORMATS.get(suffix.lower())
    return ".wav" if row and not (row.muxer or row.soundfile) else suffix
