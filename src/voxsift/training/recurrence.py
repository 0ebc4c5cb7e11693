"""An LSTM for GPUs that goes through all its steps in one kernel. Ours are so narrow that a kernel for each step would
spend its time starting. Triton comes with PyTorch's builds for CUDA on Linux."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.nn import functional

_ROWS = tl.constexpr(16)


def recur(lstm: nn.LSTM, x: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """`lstm(x, state)`, with no gradient through either state."""
    from_input, from_state, bias, more_bias = lstm.parameters()
    gates = functional.linear(x, from_input, bias + more_bias)
    outputs, last_cell = _Recurrence.apply(gates, from_state.to(gates.dtype), *state)
    return outputs, (outputs[-1], last_cell)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, gates: Tensor, weight: Tensor, output: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        size = 1 + len(gates), *output.shape[1:]
        sums, outputs, cells = torch.empty_like(gates), gates.new_empty(size), cell.new_empty(size)
        outputs[:1], cells[:1] = output, cell
        _launch(_forward, gates, sums, weight, outputs, cells)
        context.save_for_backward(sums, weight, outputs, cells)
        context.mark_non_differentiable(last_cell := cells[-1].clone())
        return outputs[1:], last_cell

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        sums, weight, outputs, cells = context.saved_tensors
        of_gates = torch.empty_like(sums)
        _launch(_backward, of_gates, sums, weight, gradients[0].contiguous(), cells)
        return of_gates, of_gates.flatten(0, 1).T @ outputs[:-1].flatten(0, 1), None, None


def _launch(kernel: Any, gates: Tensor, *others: Tensor) -> None:
    steps, rows, width = *gates.shape[:2], gates.shape[2] // 4
    padded = triton.next_power_of_2(width)
    kernel[triton.cdiv(rows, _ROWS.value),](gates, *others, steps, rows, width, padded, num_warps=max(4, padded // 16))


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _four(at: tl.tensor, apart: tl.constexpr, mask: tl.tensor) -> tl.tuple:
    return (
        tl.load(at, mask, 0),
        tl.load(at + apart, mask, 0),
        tl.load(at + 2 * apart, mask, 0),
        tl.load(at + 3 * apart, mask, 0),
    )


@triton.jit
def _put_four(at: tl.tensor, apart: tl.constexpr, mask: tl.tensor, values: tl.tuple) -> None:
    for gate in tl.static_range(4):
        tl.store(at + gate * apart, values[gate], mask)


@triton.jit
def _forward(
    gates: tl.tensor,
    sums: tl.tensor,
    weight: tl.tensor,
    outputs: tl.tensor,
    cells: tl.tensor,
    steps: tl.constexpr,
    rows: tl.tensor,
    width: tl.constexpr,
    padded: tl.constexpr,
) -> None:
    """Fill `sums`, which are `gates` plus the state's share, and all but the first of `outputs` and `cells`."""
    row, unit = tl.program_id(0) * _ROWS + tl.arange(0, _ROWS)[:, None], tl.arange(0, padded)[None, :]
    mask, other = (row < rows) & (unit < width), tl.arange(0, padded)[:, None]
    w = _four(weight + unit * width + other, width * width, (unit < width) & (other < width))
    h, c = tl.load(outputs + row * width + unit, mask, 0), tl.load(cells + row * width + unit, mask, 0)
    for t in tl.range(steps, num_stages=3):
        at, after = (t * rows + row) * 4 * width + unit, ((t + 1) * rows + row) * width + unit
        x = _four(gates + at, width, mask)
        admit, keep = x[0] + tl.dot(h, w[0]), x[1] + tl.dot(h, w[1])
        new, show = x[2] + tl.dot(h, w[2]), x[3] + tl.dot(h, w[3])
        c = tl.sigmoid(keep) * c + tl.sigmoid(admit) * _tanh(new)
        h = (tl.sigmoid(show) * _tanh(c)).to(h.dtype)
        _put_four(sums + at, width, mask, (admit, keep, new, show))
        tl.store(outputs + after, h, mask)
        tl.store(cells + after, c, mask)


@triton.jit
def _backward(
    of_gates: tl.tensor,
    sums: tl.tensor,
    weight: tl.tensor,
    of_outputs: tl.tensor,
    cells: tl.tensor,
    steps: tl.constexpr,
    rows: tl.tensor,
    width: tl.constexpr,
    padded: tl.constexpr,
) -> None:
    """Fill `of_gates`. Each name with `of_` is the gradient of that thing."""
    row, unit = tl.program_id(0) * _ROWS + tl.arange(0, _ROWS)[:, None], tl.arange(0, padded)[None, :]
    mask, other = (row < rows) & (unit < width), tl.arange(0, padded)[:, None]
    w = _four(weight + other * width + unit, width * width, (unit < width) & (other < width))
    c = tl.load(cells + (steps * rows + row) * width + unit, mask, 0)
    of_h, of_c = tl.zeros_like(c), tl.zeros_like(c)
    for done in tl.range(steps, num_stages=3):
        line = (steps - 1 - done) * rows + row
        x = _four(sums + line * 4 * width + unit, width, mask)
        admit, keep = tl.sigmoid(x[0].to(c.dtype)), tl.sigmoid(x[1].to(c.dtype))
        new, show, shown = _tanh(x[2].to(c.dtype)), tl.sigmoid(x[3].to(c.dtype)), _tanh(c)
        c = tl.load(cells + line * width + unit, mask, 0)
        of_h += tl.load(of_outputs + line * width + unit, mask, 0)
        of_c += of_h * show * (1 - shown * shown)
        of_x = (
            (of_c * new * admit * (1 - admit)).to(w[0].dtype),
            (of_c * c * keep * (1 - keep)).to(w[0].dtype),
            (of_c * admit * (1 - new * new)).to(w[0].dtype),
            (of_h * shown * show * (1 - show)).to(w[0].dtype),
        )
        _put_four(of_gates + line * 4 * width + unit, width, mask, of_x)
        of_h = tl.dot(of_x[0], w[0]) + tl.dot(of_x[1], w[1]) + tl.dot(of_x[2], w[2]) + tl.dot(of_x[3], w[3])
        of_c *= keep
