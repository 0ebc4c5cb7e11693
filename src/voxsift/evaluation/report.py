"""A web page on which to hear and see one file's cleaning. Its size is bounded."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soxr

from voxsift.audio.files import blaming, open_recording
from voxsift.audio.recording import Track
from voxsift.evaluation.page import encoded, playable, write_page
from voxsift.finishing.blocks import Cutter, finite
from voxsift.finishing.gauge import STRETCH_SECONDS, Gauge
from voxsift.finishing.peaks import REACH, peak_in
from voxsift.frames.analysis import spectrogram
from voxsift.frames.framing import half_overlapped

PARTS, PART_SECONDS = 6, 10
_COLUMNS, _ROWS, _RANGE_DB = 1000, 200, 75
_LEVEL_SECONDS = 0.05
_MOST_WARNINGS = 50
_TINY = 1e-30


class _Part(NamedTuple):
    change: float
    start: int  # in seconds
    channel: int
    before: np.ndarray
    removed: np.ndarray


class Report:
    """Keeps the stretches from which most was removed, and all levels at a resolution that halves as they grow."""

    def __init__(self, name: str, method: str) -> None:
        self._name, self._method, self._rate = name, method, 0
        self._parts: list[_Part] = []
        self._energies = np.zeros((2 * _COLUMNS, 2))
        self._heard = self._span = 0

    def listen(self, track: Track, noisy: np.ndarray, mixed: np.ndarray, cleaned: np.ndarray) -> None:
        """Take blocks that line up. `mixed` is `noisy` with the channels of `cleaned`."""
        if not self._rate:
            self._rate, self._span = track.rate, round(_LEVEL_SECONDS * track.rate)
            self._gauge, self._cutter = _Gauge(track), Cutter(PART_SECONDS * track.rate)
        self._gauge.add(noisy)
        for stretch in self._cutter.add(finite(np.hstack([mixed, cleaned]))):
            self._take(*np.hsplit(stretch, 2))

    def write(self, path: Path, row: Mapping[str, Any]) -> None:
        """`row` has the fields of `enhance --json`. What the page calls After is read back from its output."""
        for stretch in self._cutter.finish():
            self._take(*np.hsplit(stretch, 2))
        rate, parts = self._rate, sorted(self._parts, key=lambda part: part.start)
        before, removed = (_joined([getattr(part, name) for part in parts]) for name in ("before", "removed"))
        after, gauge = _read_back(Path(row["output"]), parts, rate)
        sounds = {"before": before, "after": np.resize(after, len(before)), "removed": removed}
        spectra = {name: self._spectrogram(sound) for name, sound in sounds.items()}
        loudest = max(spectra["before"].max(), spectra["after"].max(), 10 * np.log10(_TINY) + _RANGE_DB)
        counts = np.minimum(self._span, self._heard - np.arange(0, self._heard, self._span))
        spans: list[list[float]] = []
        for part in parts:
            start = spans.pop()[0] if spans and spans[-1][1] == part.start else part.start
            spans.append([start, part.start + len(part.before) / rate])
        data = {
            "method": self._method,
            "warnings": row["warnings"][:_MOST_WARNINGS],
            "figures": {"Before": self._gauge.figures(), "After": gauge.figures()},
            "seconds": self._heard / rate,
            "excerpt": len(before) / rate,
            "parts": spans,
            "topKhz": min(rate, 32000) / 2000,
            "levels": _decibels(self._energies[: len(counts)].T / counts),
            "totals": _decibels(self._energies.sum(axis=0) / max(self._heard, 1)),
            "shape": spectra["before"].shape,
            "pictures": {
                name: encoded(np.clip(255 * (1 + (x - loudest) / _RANGE_DB), 0, 255).astype(np.uint8).tobytes())
                for name, x in spectra.items()
            },
            "sounds": playable({name: (sound, rate) for name, sound in sounds.items()}),
        }
        write_page(path, "report.html", self._name, data)

    def _take(self, noisy: np.ndarray, cleaned: np.ndarray) -> None:
        removed = noisy - cleaned
        while self._heard + len(noisy) > self._span * len(self._energies):
            halved = self._energies.reshape(-1, 2, 2).sum(axis=1)
            self._energies, self._span = np.vstack([halved, np.zeros_like(halved)]), 2 * self._span
        column = (self._heard + np.arange(len(noisy))) // self._span
        powers = [np.einsum("tc,tc->t", x, x) / x.shape[1] for x in (cleaned, removed)]
        for side, power in enumerate(powers):
            self._energies[:, side] += np.bincount(column, power, len(self._energies))
        channel = int(np.einsum("tc,tc->c", noisy, noisy).argmax())
        sounds = noisy[:, channel].copy(), removed[:, channel].copy()
        self._parts.append(_Part(float(powers[1].sum()), self._heard // self._rate, channel, *sounds))
        self._parts = sorted(self._parts, key=lambda part: -part.change)[:PARTS]
        self._heard += len(noisy)

    def _spectrogram(self, sound: np.ndarray) -> np.ndarray:
        """(columns, rows) in dB, up to 16 kHz."""
        framing = half_overlapped(self._rate, 32, None, taper=1)
        power = np.abs(spectrogram(np.pad(sound, (0, framing.size)), framing)[1:, framing.frequencies <= 16000]) ** 2
        for axis, most in enumerate((_COLUMNS, _ROWS)):
            edges = np.unique(np.linspace(0, power.shape[axis], most + 1).astype(int))
            power = np.add.reduceat(power, edges[:-1], axis) / np.expand_dims(np.diff(edges), 1 - axis)
        return 10 * np.log10(power + _TINY)


class _Gauge:
    """A track's loudness in LUFS, true peak in dBTP and share of clipped samples."""

    def __init__(self, track: Track) -> None:
        self._cutter = Cutter(round(track.rate * STRETCH_SECONDS), REACH)
        self._gauge, self._peak = Gauge(track.rate, track.channels), 0.0

    def add(self, block: np.ndarray) -> None:
        self._take(self._cutter.add(finite(block)))

    def figures(self) -> list[float | None]:
        self._take(self._cutter.finish())
        peak = 20 * float(np.log10(self._peak)) if self._peak else None
        return [self._gauge.loudness, peak, self._gauge.clipped_share]

    def _take(self, stretches: list[np.ndarray]) -> None:
        for stretch in stretches:
            self._peak = peak_in(stretch, self._peak)
            self._gauge.add(stretch[REACH:-REACH])


def _read_back(path: Path, parts: list[_Part], rate: int) -> tuple[np.ndarray, _Gauge]:
    """The same `parts` of the file at `path`, joined and at `rate`, and the gauge of all of it."""
    with blaming(path):
        track = open_recording(path).tracks[0]
        gauge, pieces, at = _Gauge(track), [], 0
        for block in track.blocks():
            gauge.add(block)
            for part in parts:
                start, end = (max(0, (part.start + seconds) * track.rate - at) for seconds in (0, PART_SECONDS))
                if start < min(end, len(block)):
                    pieces.append(finite(block[start:end, min(part.channel, track.channels - 1)].copy()))
            at += len(block)
    return soxr.resample(_joined(pieces), track.rate, rate), gauge


def _joined(pieces: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.float32), *pieces])


def _decibels(power: np.ndarray) -> list:
    return np.round(10 * np.log10(power + _TINY), 1).tolist()
