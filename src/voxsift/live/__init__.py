"""Live audio: pipes and sound devices."""

from typing import Literal

SampleFormat = Literal["u8", "s16le", "s16be", "s24le", "s32le", "f32le", "f64le", "mulaw", "alaw"]
