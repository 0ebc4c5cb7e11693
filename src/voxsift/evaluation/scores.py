"""Scores of a processed signal against the clean one. All take two mono arrays of one length."""

import warnings
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import soxr

from voxsift.dsp.mel import dct_matrix, mel_filters
from voxsift.errors import VoxsiftError
from voxsift.frames.cutting import cut

_LIMIT_DB = 100.0
_PESQ_SECONDS = 20


def pesq(clean: np.ndarray, test: np.ndarray, rate: int) -> float:
    """Wide band at 16 kHz, or narrow band for 8 kHz audio. Over 20 s, the mean of equal stretches with speech:
    the reference code overruns its table of utterances on long signals."""
    import pesq as library

    target = 16000 if rate > 8000 else 8000
    clean, test = (soxr.resample(x, rate, target) if rate != target else x for x in (clean, test))
    count = -(-len(clean) // (_PESQ_SECONDS * target))
    scores = []
    for reference, degraded in zip(np.array_split(clean, count), np.array_split(test, count), strict=True):
        if reference.any():
            try:
                scores.append(library.pesq(target, reference, degraded, "wb" if target == 16000 else "nb"))
            except library.NoUtterancesError:
                continue
            except (library.PesqError, ValueError):
                raise VoxsiftError("too short or silent") from None
    if not scores:
        raise VoxsiftError("no speech found")
    return float(np.mean(scores))


def stoi(clean: np.ndarray, test: np.ndarray, rate: int, extended: bool = False) -> float:
    import pystoi

    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        try:
            return float(pystoi.stoi(clean, test, rate, extended))
        except (RuntimeWarning, ValueError):
            raise VoxsiftError("too little speech") from None


def si_sdr(clean: np.ndarray, test: np.ndarray, rate: int = 0) -> float:
    """Scale-invariant signal-to-distortion ratio in dB, with the means removed."""
    clean, test = (x - x.mean(dtype=np.float64) for x in (clean.astype(np.float64), test.astype(np.float64)))
    target = clean * (clean @ test) / (clean @ clean)
    return _decibels(target @ target, np.sum((test - target) ** 2))


def sdr(clean: np.ndarray, test: np.ndarray, rate: int = 0) -> float:
    """BSS Eval's SDR in dB, which forgives a filter of 512 taps."""
    from fast_bss_eval.numpy import sdr as bss_sdr

    if not test.any():
        return -_LIMIT_DB
    clean, test = (x[None] / np.linalg.norm(x) for x in (clean.astype(float), test.astype(float)))
    return float(bss_sdr(clean, test, clamp_db=_LIMIT_DB)[0])


def segmental_snr(clean: np.ndarray, test: np.ndarray, rate: int) -> float:
    """The mean SNR of 30 ms frames that overlap by three quarters, each held within -10 to 35 dB."""
    speech, error = (np.sum(_frames(x, round(0.03 * rate), 4) ** 2, axis=1) for x in (clean, clean - test))
    tiny = 1e-12 * speech.mean()
    return float(np.mean(np.clip(10 * np.log10((speech + tiny) / (error + tiny)), -10, 35)))


def mel_cepstral_distance(clean: np.ndarray, test: np.ndarray, rate: int) -> float:
    """In dB: 8.686 sqrt(sum of squared errors in c1..c12 / 24), over frames within 30 dB of the loudest."""
    errors, energy = cepstral_errors(clean, test, rate)
    return float(np.mean(20 / np.log(10) * np.sqrt(np.sum(errors[energy > 1e-3 * energy.max(), 1:] ** 2, axis=1) / 24)))


def cepstral_errors(clean: np.ndarray, test: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Each 32 ms frame's errors in c0..c12, from 24 mel bands of magnitude below 8 kHz, and its clean energy."""
    size = round(0.032 * rate)
    frequencies = np.fft.rfftfreq(size, 1 / rate)
    frequencies = frequencies[frequencies <= 8000]
    ours, theirs = (np.abs(np.fft.rfft(_frames(x, size, 2)))[:, : len(frequencies)] for x in (test, clean))
    logs = [np.log(x @ mel_filters(frequencies, 24) + 1e-3 * theirs.mean()) for x in (ours, theirs)]
    return (logs[0] - logs[1]) @ dct_matrix(24, 13), np.sum(theirs**2, axis=1)


SCORES: dict[str, Callable[[np.ndarray, np.ndarray, int], float]] = {
    "pesq": pesq,
    "stoi": stoi,
    "estoi": lambda clean, test, rate: stoi(clean, test, rate, extended=True),
    "si_sdr": si_sdr,
    "sdr": sdr,
    "segmental_snr": segmental_snr,
    "mcd": mel_cepstral_distance,
}
_LIBRARIES = {"pesq": "pesq", "stoi": "pystoi", "estoi": "pystoi", "sdr": "fast_bss_eval"}


def uninstalled() -> list[str]:
    """The scores whose library is missing."""
    return [name for name, module in _LIBRARIES.items() if not find_spec(module)]


def _frames(x: np.ndarray, size: int, overlap: int) -> np.ndarray:
    if len(x) < size:
        raise VoxsiftError("too short")
    return cut(x, size, size // overlap) * np.hanning(size + 2)[1:-1]


def _decibels(signal: float, noise: float) -> float:
    if not signal:
        return -_LIMIT_DB
    return float(10 * np.log10(signal / max(noise, signal * 10 ** (-_LIMIT_DB / 10))))
