"""A network in training: its updates, its running average and its checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from voxsift.atomic import atomic_path
from voxsift.methods.guided.cells import stride_of
from voxsift.training.lanes import Batch, Lanes
from voxsift.training.muon import Muon
from voxsift.training.network import Network
from voxsift.training.objective import clean_spectra, distortion, overlap_add, presence_error

_WARM_UP_STEPS = 100
_COOLING = 0.7  # the share of the steps over which the learning rate falls to nearly zero


class Trainer:
    """Takes `network` through `steps` updates, from where `checkpoint` left off. `weights` are `distortion`'s."""

    def __init__(
        self,
        network: Network,
        checkpoint: Path,
        steps: int,
        learning_rate: float,
        weights: tuple[float, float],
        device: str,
        bfloat16: bool,
    ) -> None:
        self._network, self._checkpoint, self._steps, self._peak = network.to(device), checkpoint, steps, learning_rate
        self._weights, self._device, self._bfloat16 = weights, torch.device(device), bfloat16
        self._average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(1 - min(50 / steps, 1)))
        matrices = {name: p for name, p in network.named_parameters() if "weight" in name}
        others = [p for name, p in network.named_parameters() if name not in matrices]
        self._optimisers = Muon(matrices.values(), 0, 0.02, bfloat16), torch.optim.Adam(others, betas=(0.9, 0.99))
        self._stateful: list[Any] = [network, self._average, *self._optimisers]
        self.progress: dict[str, Any] = {"step": 0, "mixtures": 0, "seconds": 0.0}
        if checkpoint.exists():
            self.progress, states = torch.load(checkpoint, map_location=device)
            for thing, state in zip(self._stateful, states, strict=True):
                thing.load_state_dict(state)

    def update(self, batches: Sequence[Lanes]) -> None:
        step = self.progress["step"] = self.progress["step"] + 1
        rate = self._peak * min(step / _WARM_UP_STEPS, 1, (1 - step / self._steps) / _COOLING + 0.01)
        self._network.zero_grad()
        for lanes in batches:
            (self._loss(self._network, lanes) / len(batches)).backward()
        if torch.nn.utils.clip_grad_norm_(self._network.parameters(), 0.3).isfinite():
            for optimiser, share in zip(self._optimisers, (1, 1 / 3), strict=True):
                optimiser.param_groups[0]["lr"] = rate * share
                optimiser.step()
            self._average.update_parameters(self._network)

    @torch.no_grad()
    def score(self, lanes: Lanes, batches: int) -> float:
        """The running average's mean loss."""
        return sum(self._loss(self._average, lanes).item() for _ in range(batches)) / batches

    def export(self) -> dict[str, np.ndarray]:
        """The running average's layers."""
        return self._average.module.export()  # type: ignore[operator]

    def save(self) -> None:
        with atomic_path(self._checkpoint) as temporary:
            torch.save((self.progress, [thing.state_dict() for thing in self._stateful]), temporary)

    def _loss(self, network: torch.nn.Module, lanes: Lanes) -> torch.Tensor:
        batch = Batch(*(tensor.to(self._device) for tensor in lanes.advance()))
        memory = [state.to(self._device) for state in lanes.memory]
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bfloat16):
            outputs, presence, memory = network(batch.features, memory, lanes.mode, stride_of(lanes.framing))
        lanes.memory = [state.float() for state in memory]
        spectra, gains = clean_spectra(outputs.float(), batch, lanes.mode, lanes.framing)
        lanes.adapt(gains)
        error = distortion(overlap_add(spectra, lanes.framing), batch.clean, *self._weights)
        return error + 0.005 * presence_error(presence.float(), batch.clean)


def has_bfloat16(device: str) -> bool:
    """Whether `device` multiplies bfloat16 natively. Elsewhere PyTorch emulates it, many times slower than float32."""
    if torch.device(device).type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "bf16"))
