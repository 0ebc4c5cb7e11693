"""Choosing how a track is encoded: as it was, as far as the format and the user's wishes allow."""

from typing import Any, NamedTuple

import av

from voxsift.audio.formats import Format, Target
from voxsift.audio.recording import BITS, FLOATS, Stream, Track
from voxsift.errors import VoxsiftError

_ENCODERS = {"mp3": "libmp3lame", "opus": "libopus"}
_KEPT = {"aac", "ac3", "alac", "eac3", "flac", "mp2", "mp3", "opus", "vorbis", "wavpack", "wmav2"}
_PCM = {"PCM_24": "s24", "PCM_32": "s32", "FLOAT": "f32", "DOUBLE": "f64"}
_PCM_BITS = {"u8": 8, "s8": 8, "s1": 16, "s2": 24, "s3": 32, "s6": 32, "f3": None, "f6": None}
# What stands in for a lossless codec that cannot be written.
_LOSSLESS = {"matroska": "flac", "mp4": "alac", "mov": "alac", "caf": "pcm_{}le", "asf": "pcm_{}le"}
_FIXED_STEPS = "ac3", "eac3", "mp2"  # whose encoders pick a bit rate that suits the channels


class Coding(NamedTuple):
    name: str
    rate: int
    layout: str
    format: str
    bits: int | None
    bit_rate: int | None

    @property
    def gain(self) -> float:
        """Makes up for LAME, which turns the sound down by up to 5% at all but its highest bit rates."""
        if self.name != "libmp3lame":
            return 1.0
        kbps = (self.bit_rate or 0) / 1000 if self.rate > 24000 else 0
        return 1 / (0.95 if kbps <= 176 else 0.97 if kbps <= 208 else 0.98 if kbps <= 240 else 1)


def encoder_for(track: Track, row: Format, same: bool) -> av.Codec:
    if same and (track.codec.startswith("pcm_") or track.codec in (["alac"] if row.muxer == "caf" else _KEPT)):
        return av.Codec(_ENCODERS.get(track.codec, track.codec), "w")
    name = _LOSSLESS.get(row.muxer or "", row.codec) if same and track.lossless else row.codec
    return av.Codec(name.format(_PCM.get(track.subtype, "s16")), "w")


def choose(track: Track, old: Any, found: Stream, target: Target) -> Coding:
    """`track` is as it is to be written. It was decoded by `old`, if by PyAV, and measured as `found`."""
    codec = encoder_for(track, target.row, target.same)
    name = codec.name
    if track.channels > 2 and name in ("libmp3lame", "mp2", "wmav2"):
        raise VoxsiftError(f"{codec.canonical_name} holds at most 2 channels, and there are {track.channels}")
    rates = codec.audio_rates or [min(track.rate, 48000) if name == "wmav2" else track.rate]
    if target.rate and target.rate not in rates:
        raise VoxsiftError(f"{codec.canonical_name} holds only {', '.join(map(str, sorted(rates)))} Hz")
    rate = min((r for r in rates if r >= track.rate), default=max(rates))
    layout = old.layout.name if old and old.channels == track.channels else "channels"
    if "channels" in layout:  # a count, with no speaker positions
        layout = f"{track.channels}{'c' if track.channels <= 8 else 'C'}"
    layout = av.AudioLayout("5.1" if name == "libopus" and layout == "5.1(side)" else layout).name

    offered = [sample.name for sample in codec.audio_formats or []]
    bits = bits_for(track, codec, target.same)
    wanted = "flt" if bits is None else "s16" if bits == 16 else "s32"
    sample = next((sample for sample in offered if sample.startswith(wanted)), offered[0])
    if codec.lossless or name.startswith("pcm_"):
        target.refuse_bit_rate()
        return Coding(name, rate, layout, sample, bits, None)
    bit_rate = target.bit_rate or (_former(old, found, track) if track.codec == codec.canonical_name else None)
    if not bit_rate and name not in (*_FIXED_STEPS, "vorbis"):
        bit_rate = min(96_000 if name == "libopus" else 128_000, 5 * rate) * track.channels
    return Coding(name, rate, layout, sample, bits, bit_rate)


def bits_for(track: Track, codec: av.Codec, same: bool) -> int | None:
    """To round the samples to, unless the encoder takes floats."""
    bits = BITS.get(track.subtype, 16)
    if codec.name.startswith("pcm_"):
        return _PCM_BITS.get(codec.name[4:6], 24 if bits > 16 else 16)
    if not codec.lossless or (track.subtype in FLOATS and codec.name == "wavpack"):
        return None
    if bits == 32 and (codec.name == "wavpack" or (same and codec.name == "flac")):  # few programs read such FLAC
        return 32
    return 24 if bits > 16 else 16


def _former(old: Any, found: Stream, track: Track) -> int | None:
    """The input's bit rate. Headers state none, or a wrong one, often enough that it is measured."""
    name, stated = track.codec, old.bit_rate or 0
    if name in _FIXED_STEPS:
        return stated if (track.rate, track.channels) == (found.rate, found.channels) else None
    trusted = stated and (name == "vorbis" or not found.bit_rate or 0.85 < stated / found.bit_rate < 1.15)
    bit_rate = round((stated if trusted else found.bit_rate) * min(1, 2 * track.channels / found.channels))
    if name == "opus" and bit_rate:
        return min(max(bit_rate, 6000), 256_000 * track.channels)
    return max(bit_rate, 24_000) if name == "wmav2" else bit_rate
