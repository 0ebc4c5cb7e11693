"""How audibly two spectrograms differ: a differentiable sketch of the ideas behind PESQ.

Power is gathered in bands a Bark apart or closer and turned into loudness by Zwicker's law. Small differences are
masked, added sound counts for more than lost sound, and the worst moments dominate.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from voxsift.methods.guided.cells import BIN_HZ, BINS

_LISTENING_LEVEL = 4e6  # band power per unit of bin power, for speech of unit deviation


@cache
def _bands(device: torch.device) -> list[Tensor]:
    """The pooling matrix, and each band's width in Bark and threshold of hearing (Terhardt's formula)."""
    edges = np.unique(np.rint(700 * np.expm1(np.linspace(np.log1p(80 / 700), np.log1p(8000 / 700), 49)) / BIN_HZ))
    khz = (edges - 0.5) * BIN_HZ / 1000
    widths = np.diff(13 * np.arctan(0.76 * khz) + 3.5 * np.arctan((khz / 7.5) ** 2))
    centres, bins = (khz[:-1] + khz[1:]) / 2, np.arange(BINS)[:, None]
    threshold_db = 3.64 * centres**-0.8 - 2 * np.exp(-0.6 * (centres - 3.3) ** 2) - 5
    pooling = ((edges[:-1] <= bins) & (bins < edges[1:])) * _LISTENING_LEVEL * 0.31 / widths
    return [torch.tensor(x, dtype=torch.float32, device=device) for x in (pooling, widths, 10 ** (threshold_db / 10))]


def disturbance(power: Tensor, reference: Tensor) -> Tensor:
    """(lanes,), from powers (lanes, frames, BINS): 0 for the same sound, about 3 for very noisy speech."""
    pooling, widths, threshold = _bands(power.device)
    ours, theirs = power @ pooling, reference @ pooling
    heard, meant = (0.187 * ((threshold + x) ** 0.23 - (2 * threshold) ** 0.23).clamp(min=0) for x in (ours, theirs))
    difference = ((heard - meant).abs() - 0.25 * torch.minimum(heard, meant)).clamp(min=0) * widths
    excess = ((ours + 50) / (theirs + 50)) ** 1.2
    added = (difference * excess.clamp(max=12) * torch.sigmoid(2 * (excess - 3))).sum(dim=2)
    either = ((difference.square().sum(dim=2) + 1e-6) * widths.sum()).sqrt()
    return 0.14 * _worst(either) + 0.025 * _worst(added)


def _worst(frames: Tensor) -> Tensor:
    """The fourth-power mean of values that level off near 45."""
    return ((45 * torch.tanh(frames / 45)) ** 4 + 1e-4).mean(dim=1) ** 0.25
