"""The fixed dictionaries of `guided`: how profiles are learned, and how they are laid on the cells."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from voxsift.dsp.codebook import ar_codebook, lloyd
from voxsift.dsp.lpc import ar_envelopes
from voxsift.dsp.pitch import pitch_track
from voxsift.frames.analysis import spectrogram
from voxsift.kernels.simd import aligned
from voxsift.methods.guided.cells import BIN_HZ, CELLS, CENTRES_HZ, POOLING, RATE, frames_for

ENVELOPES, AR_ORDER, NOISE_ENTRIES = 32, 16, 32
_MOST_SECONDS = 120  # of a longer noise, an even sample of the frames is enough
COMBS = COMB_CELLS = 64
"""Harmonics are modelled below 2 kHz. The last comb is flat."""
PITCHES_HZ = np.geomspace(70, 400, COMBS - 1)

Arrays = Mapping[str, np.ndarray]


class Dictionaries(NamedTuple):
    """Shared by all channels. Each `_t` is a transposed copy."""

    envelopes: np.ndarray  # (ENVELOPES, CELLS), rows sum to 1
    envelopes_t: np.ndarray
    combs: np.ndarray  # (COMBS, COMB_CELLS), rows average 1
    combs_t: np.ndarray
    noise: np.ndarray  # (entries, CELLS), rows sum to 1; no rows without a noise profile
    in_range: np.ndarray  # (COMBS,): from -1 to 1, how usual each pitch is for the voice; 0 without one
    hints: np.ndarray  # (2, CELLS): constant network inputs that sum up the noise and the voice profile


def learn_voice_arrays(clips: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """An AR codebook, and evenly spaced quantiles of the pitch (none if nothing was voiced)."""
    pitches = np.concatenate([pitch_track(clip, RATE, PITCHES_HZ[0], PITCHES_HZ[-1]) for clip in clips])
    return {
        "ar": ar_codebook(clips, frame=512, order=AR_ORDER, size=ENVELOPES),
        "pitch_hz": np.quantile(pitches, np.linspace(0.03, 0.97, 32)) if len(pitches) else pitches,
    }


def learn_noise_arrays(clips: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Typical magnitude spectra, by Lloyd's algorithm under the Hellinger distance, and the RMS spectrum."""
    peak, framing = max(np.abs(clip).max() for clip in clips), frames_for(RATE, None)
    thinning = 1 + sum(map(len, clips)) // (_MOST_SECONDS * RATE)
    powers = [np.abs(spectrogram(clip / peak, framing)[2::thinning]) ** 2 @ POOLING for clip in clips]
    magnitudes = np.sqrt(np.vstack(powers))
    totals = magnitudes.sum(axis=1)
    audible = totals > 0.1 * totals.mean()
    shapes = np.sqrt(magnitudes[audible] / totals[audible, None])
    return {
        "entries": lloyd(shapes, NOISE_ENTRIES, iterations=4)[0] ** 2,
        "rms": np.sqrt(np.mean(magnitudes**2, axis=0)),
        "frequencies": CENTRES_HZ,
    }


def voice_envelopes(voice: Arrays, rate: float = RATE) -> np.ndarray:
    """(ENVELOPES, CELLS) magnitudes."""
    return np.sqrt(ar_envelopes(voice["ar"], np.minimum(CENTRES_HZ, rate / 2), rate))


def lay_out(
    rate: int, general: Arrays, voice: Arrays | None, noises: Sequence[Arrays], speed: float = 1
) -> Dictionaries:
    """The dictionaries for audio at `rate`. Training plays a voice at another `speed`."""
    heard = rate / 2 >= CENTRES_HZ
    envelopes = _unit_sum(voice_envelopes(general))
    if voice is not None:
        envelopes = _widened(_unit_sum(voice_envelopes(voice, RATE * speed)), envelopes)
    envelopes = _unit_sum(heard * envelopes)
    in_range, hints = np.zeros(COMBS), np.zeros((2, CELLS))
    if noises:
        rms = np.mean([_unit_sum(noise["rms"] * heard) for noise in noises], axis=0)
        hints[0] = 1 + 0.3 * np.log(CELLS * rms + 0.01)
    if voice is not None and len(voice["pitch_hz"]):
        log_pitch = np.log(voice["pitch_hz"] * speed)
        density = np.exp(-0.5 * ((np.log(PITCHES_HZ)[:, None] - log_pitch) / 0.07) ** 2).mean(axis=1) + 1e-9
        in_range[:-1] = 2 * np.sqrt(density / density.max()) - 1
        hints[1] = 1
        hints[1, :COMB_CELLS] = np.log(density @ _COMBS[:-1] / density.sum())
        hints[1, COMB_CELLS::2] = 2 * (np.median(log_pitch) - np.log(160))
    noise = _unit_sum(np.vstack([np.empty((0, CELLS)), *(noise["entries"] for noise in noises)]) * heard)
    arrays = envelopes, envelopes.T, _COMBS, _COMBS.T, noise, in_range, hints
    return Dictionaries(*map(aligned, arrays))


def _widened(own: np.ndarray, general: np.ndarray) -> np.ndarray:
    """A voice learned from narrow-band audio would take its upper band for noise. So there, each envelope goes on
    as the general one that is most like it below."""
    share = own.max(axis=0) / general.max(axis=0)
    if share[-1] > 0.02:
        return own
    top = 1 + np.flatnonzero(share > 0.4)[-1]
    gaps = np.log(own[:, None, :top] / general[:, :top])
    nearest = gaps.var(axis=2).argmin(axis=1)
    scales = np.exp(gaps[np.arange(len(own)), nearest, -16:].mean(axis=1, keepdims=True))
    return np.hstack([own[:, :top], scales * general[nearest, top:]])


def _unit_sum(rows: np.ndarray) -> np.ndarray:
    rows = rows + 1e-12 * rows.max(initial=0)
    return rows / rows.sum(axis=-1, keepdims=True)


def _combs() -> np.ndarray:
    """A bump at each harmonic, as wide as the window's main lobe plus the step between pitches."""
    frequencies, pitches = np.arange(COMB_CELLS) * BIN_HZ, PITCHES_HZ[:, None]
    nearest = np.maximum(1, np.rint(frequencies / pitches)) * pitches
    combs = 0.08 + np.exp(-0.5 * (frequencies - nearest) ** 2 / (22**2 + (0.012 * frequencies) ** 2))
    return np.vstack([combs / combs.mean(axis=1, keepdims=True), np.ones(COMB_CELLS)])


_COMBS = _combs()
