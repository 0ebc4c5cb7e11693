"""The network of `guided` in PyTorch, over many steps at once, and its export to run-time layers."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from voxsift.kernels.simd import WIDTH
from voxsift.methods.guided.cells import CELLS
from voxsift.methods.guided.features import FEATURES
from voxsift.methods.guided.network import (
    AHEAD,
    BAND_WIDTH,
    BANDS,
    FULL_WIDTH,
    GROUP,
    GROUP_WIDTH,
    GROUPS,
    LOOK_AHEAD,
    OUTPUTS,
    SQUEEZED,
)

Memory = list[Tensor]
"""The output and the cell of each LSTM, each (batch, rows, width)."""


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.place = nn.Parameter(torch.zeros(2, GROUPS * GROUP_WIDTH))
        self.embed = nn.Linear(GROUP * FEATURES, GROUP_WIDTH)
        self.encode = nn.ModuleList(nn.Linear(3 * GROUP_WIDTH, GROUP_WIDTH) for _ in range(2))
        self.down = nn.Linear(2 * GROUP_WIDTH, BAND_WIDTH)
        self.first, self.second = (nn.LSTM(BAND_WIDTH, BAND_WIDTH) for _ in range(2))
        self.first_out, self.second_out = (nn.Linear(BAND_WIDTH, BAND_WIDTH) for _ in range(2))
        self.squeeze = nn.Linear(BAND_WIDTH, SQUEEZED)
        self.full = nn.LSTM(BANDS * SQUEEZED, FULL_WIDTH)
        self.full_out = nn.Linear(FULL_WIDTH, BANDS * SQUEEZED + WIDTH)  # and the log-odds of speech
        self.spread = nn.Linear(SQUEEZED, BAND_WIDTH)
        self.up = nn.Linear(BAND_WIDTH, 2 * GROUP_WIDTH)
        self.up_ahead = nn.Linear(BAND_WIDTH, 2 * GROUP_WIDTH, bias=False)
        self.next_skip = nn.Linear(GROUP_WIDTH, GROUP_WIDTH, bias=False)
        self.decode = nn.Linear(3 * GROUP_WIDTH, GROUP_WIDTH)
        # Row 0 is what the heads share; each adds a row of its own.
        self.head = nn.Parameter(torch.zeros(4, GROUP_WIDTH + 1, GROUP * OUTPUTS))
        with torch.no_grad():
            self.head[0].normal_(std=0.01)
            self.up_ahead.weight *= 0.1
            self.next_skip.weight *= 0.1
            for lstm in (self.first, self.full, self.second):  # spread the time constants from the start
                width = lstm.hidden_size
                lstm.get_parameter("bias_hh_l0")[width : 2 * width] = torch.linspace(-1, 3, width)

    @staticmethod
    def blank_memory(batch: int) -> Memory:
        shapes = (BANDS, BAND_WIDTH), (1, FULL_WIDTH), (BANDS, BAND_WIDTH)
        return [torch.zeros(batch, *shape) for shape in shapes for _ in range(2)]

    def forward(self, features: Tensor, memory: Memory, mode: int, stride: int) -> tuple[Tensor, Tensor, Memory]:
        """From `features`, (steps, batch, CELLS, FEATURES): the outputs, (steps, batch, CELLS, OUTPUTS), less
        the last LOOK_AHEAD steps in that mode; the log-odds of speech, (steps, batch); and the new memory."""
        steps, batch = features.shape[:2]
        after: Memory = []

        def recur(lstm: nn.LSTM, x: Tensor) -> Tensor:
            h, c = memory[len(after) : len(after) + 2]
            y, state = lstm(x.flatten(1, 2), (h.flatten(0, 1)[None], c.flatten(0, 1)[None]))
            after.extend(part.detach().view_as(h) for part in state)
            return y.view(steps, batch, *h.shape[1:])

        place = (self.place[0] + (1 - 1 / stride) * self.place[1]).view(GROUPS, -1) + self.embed.bias
        skip = functional.linear(features.view(steps, batch, GROUPS, -1), self.embed.weight).add_(place).relu_()
        for layer in self.encode:
            skip = _convolve(layer, skip)
        trunk = self.down(skip.view(steps, batch, BANDS, -1))
        trunk = trunk + self.first_out(recur(self.first, trunk))
        full = self.full_out(recur(self.full, self.squeeze(trunk).view(steps, batch, 1, -1)))[:, :, 0]
        trunk = trunk + self.spread(full[..., : BANDS * SQUEEZED].reshape(steps, batch, BANDS, -1))
        trunk = trunk + self.second_out(recur(self.second, trunk))

        plane = skip + self.up(trunk).view_as(skip)
        if mode == AHEAD:
            plane = plane[:-LOOK_AHEAD] + self.next_skip(skip[1 : 1 - LOOK_AHEAD])
            plane = plane + self.up_ahead(trunk[LOOK_AHEAD:]).view_as(plane)
        head = self.head[0] + self.head[1 + mode]
        outputs = functional.linear(_convolve(self.decode, plane), head[:-1].T, head[-1])
        return outputs.view(-1, batch, CELLS, OUTPUTS), full[..., BANDS * SQUEEZED], after

    @torch.no_grad()
    def export(self) -> dict[str, np.ndarray]:
        """The layers that `voxsift.methods.guided.network.select_weights` takes."""
        layers = {name: _layer(getattr(self, name)) for name in _PLAIN} | {
            "place": self.place,
            "encode": torch.cat([_layer(layer) for layer in self.encode]),
            "first": torch.cat([_gates(self.first), _layer(self.first_out)]),
            "second": torch.cat([_gates(self.second), _layer(self.second_out)]),
            "full": _gates(self.full),
            "head": self.head[:1] + self.head[1:],
        }
        return {name: layer.detach().cpu().contiguous().numpy() for name, layer in layers.items()}

    @torch.no_grad()
    def restore(self, exported: dict[str, np.ndarray]) -> None:
        """Become the network that `exported` came from."""
        layers = {name: torch.tensor(layer) for name, layer in exported.items()}
        for name in _PLAIN:
            _set_layer(getattr(self, name), layers[name])
        for layer, rows in zip(self.encode, layers["encode"].chunk(len(self.encode)), strict=True):
            _set_layer(layer, rows)
        for name in ("first", "second"):
            _set_gates(getattr(self, name), layers[name][: -BAND_WIDTH - 1])
            _set_layer(getattr(self, f"{name}_out"), layers[name][-BAND_WIDTH - 1 :])
        _set_gates(self.full, layers["full"])
        self.place.copy_(layers["place"])
        shared = layers["head"].mean(0, keepdim=True)
        self.head.copy_(torch.cat([shared, layers["head"] - shared]))


_PLAIN = "embed", "down", "squeeze", "full_out", "spread", "up", "up_ahead", "next_skip", "decode"


def _convolve(layer: nn.Module, plane: Tensor) -> Tensor:
    weight = layer.get_parameter("weight").view(GROUP_WIDTH, 1, 3, GROUP_WIDTH).permute(0, 3, 1, 2)
    convolved = functional.conv2d(plane.permute(0, 3, 1, 2), weight, layer.get_parameter("bias"), padding=(0, 1))
    return plane + convolved.relu_().permute(0, 2, 3, 1)


def _layer(linear: nn.Module) -> Tensor:
    return torch.vstack([parameter.t() for parameter in linear.parameters()])


def _gates(lstm: nn.LSTM) -> Tensor:
    from_input, from_state, bias, more_bias = lstm.parameters()
    return torch.cat(torch.vstack([from_input.T, bias + more_bias, from_state.T]).chunk(4, dim=1))


def _set_layer(linear: nn.Module, rows: Tensor) -> None:
    weight, *bias = linear.parameters()
    weight.copy_(rows[: weight.shape[1]].T)
    for parameter in bias:
        parameter.copy_(rows[-1])


def _set_gates(lstm: nn.LSTM, rows: Tensor) -> None:
    from_input, from_state, bias, more_bias = lstm.parameters()
    joined = torch.cat(rows.chunk(4), dim=1)
    from_input.copy_(joined[: lstm.input_size].T)
    bias.copy_(joined[lstm.input_size])
    more_bias.zero_()
    from_state.copy_(joined[lstm.input_size + 1 :].T)
