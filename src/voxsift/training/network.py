"""The network of `guided` in PyTorch, over many steps at once, and its export to run-time layers."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from voxsift.kernels.simd import WIDTH
from voxsift.methods.guided.cells import CELLS
from voxsift.methods.guided.weights import AHEAD, BANDS, GROUP, GROUPS, LOOK_AHEAD, OUTPUTS, SQUEEZED, Shape
from voxsift.training.devices import fits_fused

Memory = list[Tensor]
"""The output and the cell of each LSTM, each (batch, rows, width)."""


def blank_memory(shape: Shape, batch: int) -> Memory:
    band, full = (BANDS, shape.band_width), (1, shape.full_width)
    return [torch.zeros(batch, *size) for size in (band, band, full, full, band, band) * shape.blocks]


class Block(nn.Module):
    """An LSTM that the bands share, one across all bands, and another shared one."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.first, self.second = (nn.LSTM(shape.band_width, shape.band_width) for _ in range(2))
        self.first_out, self.second_out = (nn.Linear(shape.band_width, shape.band_width) for _ in range(2))
        self.squeeze = nn.Linear(shape.band_width, SQUEEZED)
        self.full = nn.LSTM(BANDS * SQUEEZED, shape.full_width)
        self.full_out = nn.Linear(shape.full_width, BANDS * SQUEEZED + WIDTH)  # and the log-odds of speech
        self.spread = nn.Linear(SQUEEZED, shape.band_width)
        with torch.no_grad():
            for lstm in (self.first, self.full, self.second):  # spread the time constants from the start
                width = lstm.hidden_size
                lstm.get_parameter("bias_hh_l0")[width : 2 * width] = torch.linspace(-1, 3, width)
            for layer in (self.first_out, self.spread, self.second_out):  # so that adding a block changes nothing
                layer.weight.zero_()
                layer.bias.zero_()

    def forward(self, trunk: Tensor, memory: Memory) -> tuple[Tensor, Tensor, Memory]:
        """From `trunk`, (steps, batch, BANDS, width): the same, the log-odds of speech, and the new memory."""
        steps, batch = trunk.shape[:2]
        after: Memory = []

        def recur(lstm: nn.LSTM, x: Tensor) -> Tensor:
            h, c = memory[len(after) : len(after) + 2]
            y, state = _recur(lstm, x.flatten(1, 2), (h.flatten(0, 1)[None], c.flatten(0, 1)[None]))
            after.extend(part.detach().view_as(h) for part in state)
            return y.view(steps, batch, *h.shape[1:])

        trunk = trunk + self.first_out(recur(self.first, trunk))
        full = self.full_out(recur(self.full, self.squeeze(trunk).view(steps, batch, 1, -1)))[:, :, 0]
        spread, speech = full.split([BANDS * SQUEEZED, WIDTH], dim=-1)
        trunk = trunk + self.spread(spread.reshape(steps, batch, BANDS, -1))
        return trunk + self.second_out(recur(self.second, trunk)), speech[..., 0], after

    def layers(self) -> dict[str, Tensor]:
        return {name: _layer(getattr(self, name)) for name in ("squeeze", "full_out", "spread")} | {
            "first": torch.cat([_gates(self.first), _layer(self.first_out)]),
            "second": torch.cat([_gates(self.second), _layer(self.second_out)]),
            "full": _gates(self.full),
        }

    def set_layers(self, layers: dict[str, Tensor]) -> None:
        for name in ("squeeze", "full_out", "spread"):
            _set_layer(getattr(self, name), layers[name])
        for name in ("first", "second"):
            gates, out = layers[name].tensor_split([-self.first.hidden_size - 1])
            _set_gates(getattr(self, name), gates)
            _set_layer(getattr(self, f"{name}_out"), out)
        _set_gates(self.full, layers["full"])


class Network(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, width = shape, shape.group_width
        self.place = nn.Parameter(torch.zeros(2, GROUPS * width))
        self.embed = nn.Linear(GROUP * shape.features, width)
        self.encode = nn.ModuleList(nn.Linear(3 * width, width) for _ in range(2))
        self.down = nn.Linear(2 * width, shape.band_width)
        self.blocks = [Block(shape) for _ in range(shape.blocks)]
        self.trunk = nn.ModuleList(self.blocks)
        self.up = nn.Linear(shape.band_width, 2 * width)
        self.up_ahead = nn.Linear(shape.band_width, 2 * width, bias=False)
        self.next_skip = nn.Linear(width, width, bias=False)
        self.decode = nn.Linear(3 * width, width)
        # Row 0 is what the heads share; each adds a row of its own.
        self.head = nn.Parameter(torch.zeros(4, width + 1, GROUP * OUTPUTS))
        with torch.no_grad():
            self.head[0].normal_(std=0.01)
            self.up_ahead.weight *= 0.1
            self.next_skip.weight *= 0.1

    def forward(self, features: Tensor, memory: Memory, mode: int, stride: int) -> tuple[Tensor, Tensor, Memory]:
        """From `features`, (steps, batch, CELLS, features): the outputs, (steps, batch, CELLS, OUTPUTS), less
        the last LOOK_AHEAD steps in that mode; the log-odds of speech, (steps, batch); and the new memory."""
        steps, batch = features.shape[:2]
        place = (self.place[0] + (1 - 1 / stride) * self.place[1]).view(GROUPS, -1) + self.embed.bias
        skip = functional.linear(features.view(steps, batch, GROUPS, -1), self.embed.weight)
        skip = skip.add_(place.to(skip.dtype)).relu_()
        for layer in self.encode:
            skip = _convolve(layer, skip)
        trunk, after = self.down(skip.view(steps, batch, BANDS, -1)), []
        for index, (block, direction) in enumerate(zip(self.blocks, self.shape.directions, strict=True)):
            if direction == "B":  # it starts from the last chunk's state, so it learns what long stretches do to one
                trunk, _, states = block(trunk.flip(0), memory[6 * index :])
                trunk = trunk.flip(0)
            else:
                trunk, speech, states = block(trunk, memory[6 * index :])
            after += states

        plane = skip + self.up(trunk).view_as(skip)
        if mode == AHEAD:
            plane = plane[:-LOOK_AHEAD] + self.next_skip(skip[1 : 1 - LOOK_AHEAD])
            plane = plane + self.up_ahead(trunk[LOOK_AHEAD:]).view_as(plane)
        head = self.head[0] + self.head[1 + mode]
        outputs = functional.linear(_convolve(self.decode, plane), head[:-1].T, head[-1])
        return outputs.view(-1, batch, CELLS, OUTPUTS), speech, after

    @torch.no_grad()
    def export(self) -> dict[str, np.ndarray]:
        """The layers of a weights file."""
        blocks = [block.layers() for block in self.blocks]
        layers = {name: _layer(getattr(self, name)) for name in _PLAIN} | {
            "place": self.place,
            "encode": torch.cat([_layer(layer) for layer in self.encode]),
            "head": self.head[:1] + self.head[1:],
            "backward": torch.tensor([direction == "B" for direction in self.shape.directions]),
            **{name: torch.cat([block[name] for block in blocks]) for name in blocks[0]},
        }
        return {name: layer.detach().cpu().contiguous().numpy() for name, layer in layers.items()}

    @torch.no_grad()
    def restore(self, exported: dict[str, np.ndarray]) -> None:
        """Compute what the network of `exported` does. It may be narrower, and have fewer features or blocks."""
        smaller = Network(Shape.of(exported))
        smaller._load({name: torch.tensor(layer) for name, layer in exported.items()})
        for name, theirs in smaller.named_parameters():
            ours, layer = self.get_parameter(name), name.split(".")[0]
            if layer == "head":
                ours.zero_()
                ours[:, : theirs.shape[1] - 1], ours[:, -1] = theirs[:, :-1], theirs[:, -1]
                continue
            rows = 4 if name.endswith("_l0") else _ROW_RUNS.get(layer, 1)
            columns = _COLUMN_RUNS.get(layer, 1) if ours.ndim > 1 else 1
            new, old = (x.view(rows, len(x) // rows, columns, -1) for x in (ours, theirs))
            new[:, : old.shape[1]] = 0  # the old units ignore the new ones, which keep their random weights
            new[:, : old.shape[1], :, : old.shape[3]] = old

    def _load(self, layers: dict[str, Tensor]) -> None:
        for name in _PLAIN:
            _set_layer(getattr(self, name), layers[name])
        for layer, rows in zip(self.encode, layers["encode"].chunk(len(self.encode)), strict=True):
            _set_layer(layer, rows)
        for index, block in enumerate(self.blocks):
            block.set_layers({name: layers[name].chunk(len(self.blocks))[index] for name in block.layers()})
        self.place.copy_(layers["place"])
        shared = layers["head"].mean(0, keepdim=True)
        self.head.copy_(torch.cat([shared, layers["head"] - shared]))


_PLAIN = "embed", "down", "up", "up_ahead", "next_skip", "decode"
# How many equal runs a parameter's rows or columns come in, each of which grows with the width.
_ROW_RUNS = {"up": 2, "up_ahead": 2}
_COLUMN_RUNS = {"place": GROUPS, "embed": GROUP, "encode": 3, "down": 2, "decode": 3}


def _recur(lstm: nn.LSTM, x: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    if x.is_cuda and torch.is_autocast_enabled("cuda") and fits_fused(x.device, lstm.hidden_size):
        from voxsift.training.recurrence import recur

        return recur(lstm, x, state)
    return lstm(x, state)


def _convolve(layer: nn.Module, plane: Tensor) -> Tensor:
    weight = layer.get_parameter("weight").view(plane.shape[-1], 1, 3, -1).permute(0, 3, 1, 2)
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
