"""From the network's outputs to cleaned samples, differentiably, and how far those are from the speech."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from voxsift.frames.framing import Framing
from voxsift.methods.guided.cells import BINS, CELL_OF_BIN, CELLS, FINE, POOLING
from voxsift.methods.guided.features import LOG_ODDS, phase_turn
from voxsift.methods.guided.weights import AHEAD, LOW_DELAY
from voxsift.training.chunks import Batch
from voxsift.training.loudness import disturbance

_SIZE = 512
_EXCESS = 0.6  # an error that leaves noise in counts this much of one that takes speech out


class Emphasis(NamedTuple):
    """The weights of the loss's terms, beside the spectral error."""

    snr: float
    loudness: float
    false_alarm: float


class _Tables(NamedTuple):
    pooling: Tensor
    spreading: Tensor  # from cells to the bins above FINE
    turn: Tensor
    window: Tensor


def clean_spectra(outputs: Tensor, batch: Batch, mode: int, framing: Framing) -> Tensor:
    """The twin of `voxsift.methods.guided.gains`: cleaned spectra, (lanes, frames, BINS)."""
    steps, stride, tables = len(outputs), framing.stride, _tables(framing, outputs.device)
    a, b, *rest = outputs.permute(3, 1, 0, 2).contiguous()
    odds = a + (1 + b) * batch.features[:steps, :, :, LOG_ODDS].transpose(0, 1)
    now = batch.spectra[:, 1 : 1 + steps * stride]
    taps = [torch.tanh(output[..., :FINE]) for output in rest[: {LOW_DELAY: 1, AHEAD: 5}.get(mode, 3)]]
    twist = taps[0].repeat_interleave(stride, dim=1) if stride > 1 else taps[0]
    fine = now[..., :FINE] * torch.complex(torch.ones_like(twist), twist)
    if mode == LOW_DELAY:
        power = ((now.real**2 + now.imag**2) @ tables.pooling).unflatten(1, (steps, stride))
        change = (0.5 * torch.log(power / batch.magnitudes[:, :, None] ** 2 + 0.01)).clamp_(max=3)
        age = torch.arange(stride, device=outputs.device)[:, None] / stride
        frame_gains = torch.sigmoid(odds[:, :, None] + (1 + rest[1][:, :, None]) * change + rest[2][:, :, None] * age)
        frame_gains = frame_gains.flatten(1, 2)
    else:
        frame_gains, turn = torch.sigmoid(odds), tables.turn
        fine = fine + torch.complex(taps[1], taps[2]) * (batch.spectra[:, :steps, :FINE] * turn)
        if mode == AHEAD:
            fine = fine + torch.complex(taps[3], taps[4]) * (batch.spectra[:, 2 : 2 + steps, :FINE] * turn.conj())
    per_bin = torch.cat([frame_gains[..., :FINE], frame_gains @ tables.spreading], dim=-1)
    unscaled = torch.view_as_real(torch.cat([fine, now[..., FINE:BINS]], dim=-1))
    return torch.complex(unscaled[..., 0] * per_bin, unscaled[..., 1] * per_bin)


def overlap_add(spectra: Tensor, framing: Framing) -> Tensor:
    """(lanes, samples), from the first sample of the first frame's newest hop."""
    hop = framing.hop
    ends = torch.fft.irfft(spectra)[..., -2 * hop :] * _tables(framing, spectra.device).window
    return (ends[:, :-1, hop:] + ends[:, 1:, :hop]).flatten(1)


def distortion(cleaned: Tensor, clean: Tensor, snr_weight: float, loudness_weight: float) -> Tensor:
    """The squared error of spectra compressed by 0.3, 70% magnitude and 30% complex, plus the weighted
    level of the error in dB, plus the weighted audible difference in loudness."""
    clean = clean[:, : cleaned.shape[1]]
    (power, ours, real, imag), (true_power, theirs, true_real, true_imag) = _spectra(cleaned), _spectra(clean)
    complex_error = (real - true_real).square().mean() + (imag - true_imag).square().mean()
    error_db = 10 * torch.log10((cleaned - clean).square().mean(dim=1) + 1e-3)
    spectral = 0.7 * functional.leaky_relu(theirs - ours, _EXCESS).square().mean() / _EXCESS + 0.3 * complex_error
    return spectral + snr_weight * error_db.mean() + loudness_weight * disturbance(power, true_power).mean()


def presence_error(log_odds: Tensor, clean: Tensor, false_alarm: float) -> Tensor:
    """Cross-entropy against whether each step's speech is within 25 dB of its usual level. A step without speech
    counts `false_alarm` times."""
    power = functional.avg_pool1d(clean.square().unflatten(1, (len(log_odds), -1)).mean(dim=2), 3, 1, 1)
    speech = (power > 10**-2.5).float()
    return functional.binary_cross_entropy_with_logits(log_odds.T, speech, speech + false_alarm * (1 - speech))


@cache
def _tables(framing: Framing, device: torch.device) -> _Tables:
    spreading, turn = np.eye(CELLS, dtype="f4")[:, CELL_OF_BIN[FINE:]], phase_turn(framing)[:FINE].astype("c8")
    return _Tables(*(torch.tensor(x, device=device) for x in (POOLING, spreading, turn, framing.synthesis_window)))


def _spectra(samples: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The power, then the compressed magnitude, real part and imaginary part."""
    window = torch.hann_window(_SIZE, device=samples.device)
    frames = functional.pad(samples, (_SIZE // 4, _SIZE // 2)).unfold(1, _SIZE, _SIZE // 2) * (window / window.norm())
    real, imag = torch.view_as_real(torch.fft.rfft(frames)).permute(3, 0, 1, 2).contiguous()
    power = real * real + imag * imag
    log_power = torch.log(power + 1.5e-6)
    scale = torch.exp(-0.35 * log_power)
    return power, torch.exp(0.15 * log_power), real * scale, imag * scale
