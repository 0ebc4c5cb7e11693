"""The fixed dictionaries of `guided`: how profiles are learned, and how they are laid on the cells."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from voxsift.dsp.codebook import ar_codebook, lloyd
from voxsift.dsp.lpc import ar_envelopes
from voxsift.dsp.pitch import pitch_track
from voxsift.frames.analysis import spectrogram
from voxsift.kernels.simd import aligned
from voxsift.methods.guided.cells import BIN_HZ, CELLS, CENTRES_HZ, POOLING, RATE, frames_for
from voxsift.methods.guided.matching import Exemplars, exemplars

ENVELOPES, AR_ORDER, NOISE_ENTRIES, VOICE_ENTRIES = 32, 16, 32, 64
_MOST_SECONDS = 120
COMBS = COMB_CELLS = 64
"""Harmonics are modelled below 2 kHz. The last comb is flat."""
PITCHES_HZ = np.geomspace(70, 400, COMBS - 1)
NOISE_HINT, PITCH_HINT, SPREAD_HINT, ROOM_HINT, ISOLATE_HINT, VOICE_HINT = range(6)
"""Rows of `Dictionaries.hints`."""

Arrays = Mapping[str, np.ndarray]


class Dictionaries(NamedTuple):
    """Shared by all channels. Each `_t` is a transposed copy."""

    envelopes: np.ndarray  # (ENVELOPES, CELLS), rows sum to 1
    envelopes_t: np.ndarray
    combs: np.ndarray  # (COMBS, COMB_CELLS), rows average 1
    combs_t: np.ndarray
    noise: np.ndarray  # (entries, CELLS), rows sum to 1; no rows without a noise profile
    noise_t: np.ndarray
    in_range: np.ndarray  # (COMBS,): from -1 to 1, how usual each pitch is for the voice; 0 without one
    hints: np.ndarray  # (6, CELLS): the network's constant inputs
    noise_exemplars: Exemplars
    voice_exemplars: Exemplars  # none unless that voice is to be isolated


def learn_voice_arrays(clips: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """An AR codebook, evenly spaced quantiles of the pitch (none if nothing was voiced), and typical spectra."""
    pitches = np.concatenate([pitch_track(clip, RATE, PITCHES_HZ[0], PITCHES_HZ[-1]) for clip in clips])
    return {
        "ar": ar_codebook(clips, frame=512, order=AR_ORDER, size=ENVELOPES),
        "pitch_hz": np.quantile(pitches, np.linspace(0.03, 0.97, 32)) if len(pitches) else pitches,
        "entries": _typical(_magnitudes(clips, _MOST_SECONDS // 4), VOICE_ENTRIES, 0.5),
    }


def learn_noise_arrays(clips: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Typical spectra, and the RMS spectrum."""
    magnitudes = _magnitudes(clips, _MOST_SECONDS)
    return {
        "entries": _typical(magnitudes, NOISE_ENTRIES, 0.1),
        "rms": np.sqrt(np.mean(magnitudes**2, axis=0)),
        "frequencies": CENTRES_HZ,
    }


def voice_envelopes(voice: Arrays, rate: float = RATE) -> np.ndarray:
    """(ENVELOPES, CELLS) magnitudes."""
    return np.sqrt(ar_envelopes(voice["ar"], np.minimum(CENTRES_HZ, rate / 2), rate))


def lay_out(
    rate: int,
    general: Arrays,
    voice: Arrays | None,
    noises: Sequence[Arrays],
    speed: float = 1,
    *,
    dereverb: bool = False,
    isolate: bool = False,
) -> Dictionaries:
    """The dictionaries for audio at `rate`. Training plays a voice at another `speed`."""
    heard = rate / 2 >= CENTRES_HZ
    envelopes = _unit_sum(voice_envelopes(general))
    if voice is not None:
        envelopes = _widened(_unit_sum(voice_envelopes(voice, RATE * speed)), envelopes)
    envelopes = _unit_sum(heard * envelopes)
    noise = _unit_sum(np.vstack([np.empty((0, CELLS)), *(noise["entries"] for noise in noises)]) * heard)
    in_range, hints, own = np.zeros(COMBS), np.zeros((6, CELLS)), noise[:0]
    hints[ROOM_HINT], hints[ISOLATE_HINT] = dereverb, isolate
    if noises:
        hints[NOISE_HINT] = _outline([_unit_sum(noise["rms"] * heard) for noise in noises])
        hints[SPREAD_HINT] = 4 * np.log(exemplars(noise).roots).std(axis=0)
    if voice is not None and len(voice["pitch_hz"]):
        log_pitch = np.log(voice["pitch_hz"] * speed)
        density = np.exp(-0.5 * ((np.log(PITCHES_HZ)[:, None] - log_pitch) / 0.07) ** 2).mean(axis=1) + 1e-9
        in_range[:-1] = 2 * np.sqrt(density / density.max()) - 1
        hints[PITCH_HINT] = 1
        hints[PITCH_HINT, :COMB_CELLS] = np.log(density @ _COMBS[:-1] / density.sum())
        hints[PITCH_HINT, COMB_CELLS::2] = 2 * (np.median(log_pitch) - np.log(160))
    if voice is not None and isolate:
        own = _unit_sum(heard * np.array([np.interp(CENTRES_HZ / speed, CENTRES_HZ, x) for x in voice["entries"]]))
        hints[VOICE_HINT] = _outline(own)
    arrays = envelopes, envelopes.T, _COMBS, _COMBS.T, noise, noise.T, in_range, hints
    return Dictionaries._make([*map(aligned, arrays), exemplars(noise), exemplars(own)])


def _magnitudes(clips: Sequence[np.ndarray], most_seconds: int) -> np.ndarray:
    """(frames, CELLS). Of longer audio, an even sample of the frames is enough."""
    peak, framing = max(np.abs(clip).max() for clip in clips), frames_for(RATE, None)
    thinning = 1 + sum(map(len, clips)) // (most_seconds * RATE)
    return np.sqrt(np.vstack([np.abs(spectrogram(x / peak, framing)[2::thinning]) ** 2 @ POOLING for x in clips]))


def _typical(magnitudes: np.ndarray, count: int, least: float) -> np.ndarray:
    """Lloyd's algorithm under the Hellinger distance, on the frames above a share `least` of the mean."""
    totals = magnitudes.sum(axis=1)
    audible = totals > least * totals.mean()
    return lloyd(np.sqrt(magnitudes[audible] / totals[audible, None]), count, iterations=4)[0] ** 2


def _outline(shapes: ArrayLike) -> np.ndarray:
    return 1 + 0.3 * np.log(CELLS * np.mean(np.asarray(shapes), axis=0) + 0.01)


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
