"""A self-contained web page on which to hear and see one file's cleaning. Its size is bounded."""

import base64
import html
import io
import json
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np
import soundfile
import soxr

from voxsift.atomic import atomic_path
from voxsift.audio.recording import Track
from voxsift.frames.analysis import spectrogram
from voxsift.frames.framing import half_overlapped

EXCERPT_SECONDS = 60
_COLUMNS, _ROWS, _RANGE_DB = 1000, 200, 75
_LEVEL_SECONDS = 0.05
_TINY = 1e-30


class Report:
    """Keeps the first minute of sound, and the levels of all of it at a resolution that halves as it grows."""

    def __init__(self, name: str, method: str) -> None:
        self._name, self._method, self._rate = name, method, 16000
        self._excerpt: list[np.ndarray] = []
        self._energies = np.zeros((2 * _COLUMNS, 2))
        self._heard = self._span = 0

    def listen(self, track: Track, noisy: np.ndarray, cleaned: np.ndarray) -> None:
        noisy = np.nan_to_num(noisy, posinf=0, neginf=0)
        self._rate, self._span = track.rate, self._span or round(_LEVEL_SECONDS * track.rate)
        if (room := EXCERPT_SECONDS * track.rate - self._heard) > 0:
            self._excerpt.append(np.stack([noisy[:room], cleaned[:room]], axis=1))
        while self._heard + len(noisy) > self._span * len(self._energies):
            halved = self._energies.reshape(-1, 2, 2).sum(axis=1)
            self._energies, self._span = np.vstack([halved, np.zeros_like(halved)]), 2 * self._span
        column = (self._heard + np.arange(len(noisy))) // self._span
        for side, x in enumerate((cleaned, noisy - cleaned)):
            self._energies[:, side] += np.bincount(column, np.mean(x**2, axis=1), len(self._energies))
        self._heard += len(noisy)

    def write(self, path: Path) -> None:
        both = np.concatenate(self._excerpt)
        before, after = both[:, :, np.argmax(np.sum(both[:, 0] ** 2, axis=0))].T  # the loudest channel
        sounds = {"before": before, "after": after, "removed": before - after}
        spectra = {name: self._spectrogram(sound) for name, sound in sounds.items()}
        peak = max(1.0, *(np.abs(x).max(initial=0) for x in sounds.values()))
        loudest = max(spectra["before"].max(), 10 * np.log10(_TINY) + _RANGE_DB)
        span = max(self._span, 1)
        counts = np.minimum(span, self._heard - np.arange(0, self._heard, span))
        levels = 10 * np.log10(self._energies[: len(counts)] / counts[:, None] + _TINY)
        data = {
            "seconds": self._heard / self._rate,
            "excerpt": len(before) / self._rate,
            "topKhz": min(self._rate, 32000) / 2000,
            "levels": np.round(levels.T, 1).tolist(),
            "totals": np.round(10 * np.log10(self._energies.sum(axis=0) / max(self._heard, 1) + _TINY), 1).tolist(),
            "shape": spectra["before"].shape,
            "pictures": {
                name: _encoded(np.clip(255 * (1 + (x - loudest) / _RANGE_DB), 0, 255).astype(np.uint8).tobytes())
                for name, x in spectra.items()
            },
            "sounds": {name: self._mp3(sound / peak) for name, sound in sounds.items()},
        }
        template = Template((files(__package__) / "report.html").read_text("utf-8"))
        page = template.safe_substitute(name=html.escape(self._name), method=self._method, data=json.dumps(data))
        with atomic_path(path) as draft:
            draft.write_text(page, "utf-8", "replace")

    def _spectrogram(self, sound: np.ndarray) -> np.ndarray:
        """(columns, rows) in dB, up to 16 kHz."""
        framing = half_overlapped(self._rate, 32, None, taper=1)
        power = np.abs(spectrogram(np.pad(sound, (0, framing.size)), framing)[1:, framing.frequencies <= 16000]) ** 2
        for axis, most in enumerate((_COLUMNS, _ROWS)):
            edges = np.unique(np.linspace(0, power.shape[axis], most + 1).astype(int))
            power = np.add.reduceat(power, edges[:-1], axis) / np.expand_dims(np.diff(edges), 1 - axis)
        return 10 * np.log10(power + _TINY)

    def _mp3(self, sound: np.ndarray) -> str:
        """At a constant bit rate, in which browsers seek exactly."""
        resampled = soxr.resample(np.ascontiguousarray(sound), self._rate, 32000)
        soundfile.write(
            file := io.BytesIO(), resampled, 32000, format="MP3", bitrate_mode="CONSTANT", compression_level=0.75
        )
        return _encoded(file.getvalue())


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
