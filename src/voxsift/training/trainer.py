"""A network in training: its updates, its running average and its checkpoint."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from voxsift.atomic import atomic_path
from voxsift.training.devices import Repeater
from voxsift.training.lanes import Lanes
from voxsift.training.network import Network
from voxsift.training.objective import Emphasis, clean_spectra, distortion, overlap_add, presence_error
from voxsift.training.shampoo import Shampoo

_WARM_UP_STEPS = 100
_COOLING = 0.7  # the share of the run over which the learning rate falls to nearly zero
_PRESENCE_WEIGHT = 0.05
_AVERAGED = 0.15  # the share of the steps so far that the running average remembers


class Trainer:
    """Updates `network`, from where `checkpoint` left off."""

    def __init__(
        self,
        network: Network,
        checkpoint: Path,
        learning_rate: float,
        emphasis: Emphasis,
        device: str,
        bfloat16: bool,
    ) -> None:
        self._average = copy.deepcopy(network).to(device).requires_grad_(False)
        self._network, self._checkpoint, self._peak = network.to(device), checkpoint, learning_rate
        self._emphasis, self._device, self._bfloat16 = emphasis, torch.device(device), bfloat16
        self._repeat, self._learners = Repeater(self._device), dict[Lanes, Callable[[], None]]()
        matrices = {name: p for name, p in network.named_parameters() if "weight" in name}
        others = [p for name, p in network.named_parameters() if name not in matrices]
        self._rates = torch.zeros((), device=device), torch.zeros((), device=device)
        self._optimisers = (
            Shampoo(matrices.values(), self._rates[0], 0.02),
            torch.optim.Adam(others, self._rates[1], (0.9, 0.99), fused=True, capturable=self._device.type == "cuda"),
        )
        self._stateful: list[Any] = [network, self._average, *self._optimisers]
        self.progress: dict[str, Any] = {"step": 0, "mixtures": 0, "seconds": 0.0}
        if checkpoint.exists():
            self.progress, states = torch.load(checkpoint, map_location=device)
            for thing, state in zip(self._stateful, states, strict=True):
                thing.load_state_dict(state)
            for optimiser, rate in zip(self._optimisers, self._rates, strict=True):
                for group in optimiser.param_groups:
                    group["lr"] = rate

    def update(self, batches: Sequence[Lanes], done: float) -> None:
        """One step, when a share `done` of the run is over."""
        step = self.progress["step"] = self.progress["step"] + 1
        for rate, peak in zip(self._rates, (self._peak, self._peak / 3), strict=True):
            rate.fill_(peak * min(step / _WARM_UP_STEPS, 1, (1 - done) / _COOLING + 0.01))
        for lanes in batches:
            lanes.advance()
            self._repeat(self._learners.setdefault(lanes, partial(self._learn, lanes, 1 / len(batches))))
        self._repeat(self._step)
        if step % (20 if self._device.type == "cpu" else 80) == 2:  # beside a GPU's steps, this is slow
            self._optimisers[0].refresh()
        follow = torch.optim.swa_utils.get_ema_multi_avg_fn(max(0, 1 - 1 / (_AVERAGED * step)))
        follow(list(self._average.parameters()), list(self._network.parameters()), None)

    def score(self, lanes: Lanes, batches: int) -> float:
        """The running average's mean loss."""
        total = 0.0
        for _ in range(batches):
            lanes.advance()
            total += self._loss(self._average, lanes).item()
        return total / batches

    def export(self) -> dict[str, np.ndarray]:
        """The running average's layers."""
        return self._average.export()

    def save(self) -> None:
        with atomic_path(self._checkpoint) as temporary:
            torch.save((self.progress, [thing.state_dict() for thing in self._stateful]), temporary)

    def _learn(self, lanes: Lanes, share: float) -> None:
        (share * self._loss(self._network, lanes)).backward()

    def _step(self) -> None:
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 0.3)
        for parameter in self._network.parameters():
            if parameter.grad is not None:
                parameter.grad.nan_to_num_(0, 0, 0)  # a batch that overflowed counts for nothing
        for optimiser in self._optimisers:
            optimiser.step()
        self._network.zero_grad(set_to_none=False)

    def _loss(self, network: Network, lanes: Lanes) -> torch.Tensor:
        batch, memory = lanes.batch()
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bfloat16, cache_enabled=False):
            outputs, presence, memory = network(batch.features, memory, lanes.mode, lanes.framing.stride)
        lanes.remember(memory)
        cleaned = overlap_add(clean_spectra(outputs.float(), batch, lanes.mode, lanes.framing), lanes.framing)
        snr, loudness, false_alarm = self._emphasis
        misjudged = presence_error(presence.float(), batch.clean, false_alarm)
        return distortion(cleaned, batch.clean, snr, loudness) + _PRESENCE_WEIGHT * misjudged
