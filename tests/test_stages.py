"""The stages on either side of a method."""

import numpy as np
import pytest
from scipy import signal

import voxsift
from helpers import error_db, example
from voxsift.frames.analysis import spectrogram
from voxsift.frames.framing import Framing
from voxsift.stages.base import Feed
from voxsift.stages.hum import Hum


def plain_hum(spectra, framing):
    """The hum stage in float64, with all harmonics as one vector."""
    hz = np.array([50, 60, 100, 120, 150, 180, 200, 240, 250, 300, 350, 360, 400, 420, 450, 480.0])
    tones = np.exp(2j * np.pi * np.outer(hz, np.arange(framing.size) - framing.size / 2) / framing.rate)
    cosines, sines = (np.fft.rfft(x * framing.analysis_window)[:, :32] for x in (tones.real, -tones.imag))
    out, age, share, amplitude = spectra.astype(complex), 0, np.zeros(16), np.zeros(16, complex)
    for t, bins in enumerate(out[:, :32]):
        amplitude = amplitude * np.exp(2j * np.pi * hz * framing.hop / framing.rate)
        if not bins.any():
            age, share = 0, np.zeros(16)
            continue
        bins -= (share * amplitude.real) @ cosines + (share * amplitude.imag) @ sines
        if t % round(0.01 * framing.rate / framing.hop) or (age := age + 1) < 4:
            continue
        real, imag = ((x.conj() @ bins).real / np.sum(abs(x) ** 2, axis=1) for x in (cosines, sines))
        heard = real + 1j * imag + share * amplitude
        if age == 4:
            amplitude, slip = heard, np.zeros(16)
            variance = error_power = heard_power = 2 * abs(heard) ** 2
            continue
        error, power = heard - amplitude, abs(amplitude) ** 2
        error_power = 0.7 * error_power + 0.3 * abs(error) ** 2
        heard_power = 0.7 * heard_power + 0.3 * abs(heard) ** 2
        harmful = error_power > 2.5 * heard_power
        variance = variance + (2e-8 * hz**2 + 0.05 * harmful) * power
        noise = 2 * np.maximum(error_power, abs(error) ** 2)
        gain = np.minimum(variance / (variance + noise), np.where(share, 0.1, 1))
        slip = np.where(harmful, 0.8, 1) * slip + share * gain**2 / 4 * (error / amplitude).imag
        slip = np.clip(slip, -3e-4 * hz, 3e-4 * hz)
        amplitude = (amplitude + gain * error) * (1 - slip**2 / 2 + 1j * slip)
        variance = (1 - gain) ** 2 * variance + gain**2 * noise
        trusted = age > 150 or (age > 20 and share[:2].max() == 1)
        share = np.clip(abs(amplitude) ** 2 / (3 * variance) - 1, 0, 1) * (trusted | (hz <= 60))
    return out


@pytest.mark.parametrize(
    ("framing", "mains"),
    [(Framing(16000, 512, 160), 50.02), (Framing(44100, 1408, 88), 60), (Framing(8000, 256, 80), 0)],
)
def test_the_hum_stage_equals_its_plain_form(framing, mains):
    x = example(framing.rate, 5)[1]
    t = np.arange(len(x)) / framing.rate
    hum = x.std() * (t < 4) * sum(np.sin(2 * np.pi * mains * k * t) / k for k in (1, 2, 3, 7))
    spectra = spectrogram((x + hum) * (abs(t - 2.1) > 0.1), framing)
    stage = Hum(Feed(framing, 2))
    ours = np.concatenate([stage.process(piece) for piece in np.array_split(np.stack([0 * spectra, spectra], 1), 7)])
    assert not ours[:, 0].any()
    assert np.linalg.norm(ours[:, 1] - plain_hum(spectra, framing)) < 1e-4 * np.linalg.norm(spectra)
    assert (error_db(abs(ours[:, 1]), abs(spectra)) > -10) if mains else (error_db(abs(ours[:, 1]), abs(spectra)) < -40)


@pytest.mark.parametrize("latency_ms", [None, 20, 5])
def test_hiss_above_speech_that_has_no_treble_stays_down(latency_ms):
    speech = np.pad(signal.resample(example(16000, 4)[0], 4 * 48000), (12000, 0))
    x = speech + np.random.default_rng(0).normal(0, speech.std() / 30, len(speech))
    high = signal.butter(12, 11000, "highpass", fs=48000, output="sos")
    before, after = (signal.sosfilt(high, y)[12000:] for y in (x, voxsift.enhance(x, 48000, latency_ms=latency_ms)))
    assert after.reshape(-1, 2400).std(axis=1).max() < 0.1 * before.std()
