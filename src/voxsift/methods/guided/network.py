"""The network at run time, one step at a time. `voxsift.training.network` is its trainable twin.

Products are in 16-bit integers, which needs nothing of training. Activations are flat, row after row.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from voxsift.kernels.jit import inner
from voxsift.kernels.simd import add_product, aligned, narrowed, packed, sigmoid, tanh, zeros
from voxsift.methods.guided.cells import CELLS
from voxsift.methods.guided.weights import BANDS, GROUP, GROUPS, LOOK_AHEAD, OUTPUTS, SQUEEZED, Shape

_UNIT, _STATE_UNIT = 512, 32767
"""What 1 is as an integer: in activations, which saturate at 64, and in the output of an LSTM."""
_HALVED = np.array([0.5, 0.5, 1, 0.5], "f4")[:, None, None]  # a gate, sigmoid(x), is (1 + tanh(x / 2)) / 2
_LINEAR, _RECTIFIED = np.float32(-np.inf), np.float32(0)


class Recurrent(NamedTuple):
    """One LSTM of each block."""

    from_input: np.ndarray  # (blocks, 4 gates, ...)
    from_state: np.ndarray
    out: np.ndarray  # (blocks, ...)


class Weights(NamedTuple):
    """Layers are `packed`. Those that make activations are scaled by `_UNIT`."""

    place: np.ndarray  # (GROUPS * width,): each group's own bias
    embed: np.ndarray
    encode: np.ndarray  # (2, ...)
    down: np.ndarray
    first: Recurrent
    squeeze: np.ndarray  # (blocks, ...)
    full: Recurrent
    spread: np.ndarray  # (blocks, ...)
    second: Recurrent
    up: np.ndarray
    up_ahead: np.ndarray
    next_skip: np.ndarray
    decode: np.ndarray
    head: np.ndarray


class Activity(NamedTuple):
    """`cells` and `sums` are float32, and the others int16."""

    states: np.ndarray  # (blocks, 3 LSTMs, size)
    cells: np.ndarray  # likewise
    skips: np.ndarray  # (steps, plane with a row of zeros at each end): the encoder's output at the latest steps
    trunks: np.ndarray  # (steps, BANDS * band width): the last block's
    padded: np.ndarray  # another such plane
    scratch: np.ndarray  # (2, size)
    sums: np.ndarray  # (4, size)
    groups: np.ndarray  # `scratch`, with the four cells of a group as one number
    wide_groups: np.ndarray  # `sums`, likewise


def select_weights(arrays: Mapping[str, np.ndarray], mode: int, stride: int) -> Weights:
    """The stored layers, with the head of `mode` and the bias for `stride` frames per step."""
    shape = Shape.of(arrays)

    def pack(layers: np.ndarray, unit_in: float = _UNIT, unit_out: float = _UNIT) -> np.ndarray:
        """A layer with an even number of rows has no bias."""
        depth, width = layers.shape[-2] // 2 * 2, layers.shape[-1]
        flat = layers.reshape(-1, *layers.shape[-2:]) * np.float32(unit_out)
        each = np.array([packed(x[:depth] / np.float32(unit_in), x[depth:].sum(axis=0)) for x in flat])
        return aligned(each.reshape(*layers.shape[:-2], -1, width), np.int32)

    def stack(name: str, count: int = shape.blocks) -> np.ndarray:
        return arrays[name].reshape(count, -1, arrays[name].shape[1])

    def recurrent(gates: np.ndarray, out: np.ndarray) -> Recurrent:
        width = gates.shape[2]
        from_input, from_state = np.split(gates.reshape(shape.blocks, 4, -1, width) * _HALVED, [-width], axis=2)
        return Recurrent(pack(from_input, unit_out=1), pack(from_state, _STATE_UNIT, 1), pack(out, _STATE_UNIT))

    # Inputs and outputs are stored cell by cell, and used with the four cells of a group together.
    inputs = np.arange(GROUP * shape.features).reshape(GROUP, -1).T.ravel()
    outputs = np.arange(GROUP * OUTPUTS).reshape(GROUP, -1).T.ravel()
    shared = {name: np.split(stack(name), [-shape.band_width - 1], axis=1) for name in ("first", "second")}
    return Weights(
        place=aligned(_UNIT * (arrays["place"][0] + (1 - 1 / stride) * arrays["place"][1])),
        embed=pack(arrays["embed"][[*inputs, -1]]),
        encode=pack(stack("encode", 2)),
        first=recurrent(*shared["first"]),
        full=recurrent(stack("full"), stack("full_out")),
        second=recurrent(*shared["second"]),
        head=pack(arrays["head"][mode][:, outputs], unit_out=1),
        **{name: pack(stack(name)) for name in ("squeeze", "spread")},
        **{name: pack(arrays[name]) for name in ("down", "up", "up_ahead", "next_skip", "decode")},
    )


def start_activity(w: Weights, steps: int) -> Activity:
    """It remembers `steps`, which must cover the look-ahead."""
    blocks, trunk, padded = len(w.squeeze), BANDS * w.down.shape[1], (GROUPS + 2) * w.embed.shape[1]
    size = max(trunk, padded, w.full.from_state.shape[3], 2 * GROUPS * len(w.embed), CELLS * OUTPUTS) // 32 * 32 + 32
    states, skips, trunks, plane, scratch = (
        zeros(*shape, dtype=np.int16)
        for shape in ((blocks, 3, size), (steps, padded), (steps, trunk), (padded,), (2, size))
    )
    cells, sums = zeros(*states.shape), zeros(4, size)
    return Activity(states, cells, skips, trunks, plane, scratch, sums, scratch.view(np.int64), sums.view(complex))


@inner
def encode(features: np.ndarray, w: Weights, a: Activity) -> np.float32:
    """Take one step's `features`, (rows, CELLS), into the network's memory. Returns the probability of speech."""
    skip, trunk, speech = a.skips[0], a.trunks[0], np.float32(0)
    embed(features, w, a, skip, trunk)
    for block in range(len(w.squeeze)):
        speech = follow(trunk, block, w, a)
    return speech


@inner
def embed(features: np.ndarray, w: Weights, a: Activity, skip: np.ndarray, trunk: np.ndarray) -> None:
    """Fill `skip`, a padded plane, and `trunk`. This has no memory."""
    count, width, x = (len(w.embed) - 2) // 2, w.embed.shape[1], a.sums[0]
    for i in range(count):
        row = a.scratch[0, i * CELLS :]
        for c in range(CELLS):
            row[c] = narrowed(np.float32(_UNIT) * features[i, c])
    for group in range(GROUPS):
        by_group = a.groups[1, group * count :]
        for i in range(count):
            by_group[i] = a.groups[0, np.uint64(i * GROUPS + group)]
    add_product(a.scratch[1], GROUP * count, w.embed, x, GROUPS, True)
    plane = skip[width:]
    for i in range(GROUPS * width):
        plane[i] = narrowed(max(x[i] + w.place[i], _RECTIFIED))
    for layer in range(len(w.encode)):
        _convolve(skip, w.encode[layer], x)
    add_product(plane, 2 * width, w.down, x, BANDS, True)
    _put(x, trunk, len(trunk))


@inner
def follow(trunk: np.ndarray, block: int, w: Weights, a: Activity) -> np.float32:
    """Move one block on by a step, and add its answer to `trunk`. Returns its probability of speech."""
    width, x, narrow = w.down.shape[1], a.sums[0], a.scratch[0]
    _lstm(trunk, width, w.first, block, 0, a, BANDS)
    _add(x, _LINEAR, trunk, len(trunk))

    add_product(trunk, width, w.squeeze[block], x, BANDS, True)
    _put(x, narrow, BANDS * SQUEEZED)
    _lstm(narrow, 0, w.full, block, 1, a, 1)
    speech = sigmoid(x[BANDS * SQUEEZED] / np.float32(_UNIT))
    _put(x, narrow, BANDS * SQUEEZED)
    add_product(narrow, SQUEEZED, w.spread[block], x, BANDS, True)
    _add(x, _LINEAR, trunk, len(trunk))

    _lstm(trunk, width, w.second, block, 2, a, BANDS)
    _add(x, _LINEAR, trunk, len(trunk))
    return speech


@inner
def repeat(a: Activity, step: int) -> None:
    """Let a step of digital silence look like the one before, to the steps that look ahead to it."""
    for ring in (a.skips, a.trunks):
        for i in range(ring.shape[1]):
            ring[step % len(ring), i] = ring[(step - 1) % len(ring), i]


@inner
def decode(w: Weights, a: Activity, step: int, ahead: bool, outputs: np.ndarray) -> None:
    """Fill `outputs`, (OUTPUTS, CELLS), for `step`. If `ahead`, LOOK_AHEAD later steps have been encoded."""
    width, band_width, x = w.embed.shape[1], w.down.shape[1], a.sums[0]
    plane, skip = a.padded[width:], a.skips[step % len(a.skips), width:]
    add_product(a.trunks[step % len(a.skips)], band_width, w.up, x, BANDS, True)
    if ahead:
        add_product(a.trunks[(step + LOOK_AHEAD) % len(a.skips)], band_width, w.up_ahead, x, BANDS, False)
        add_product(a.skips[(step + 1) % len(a.skips), width:], width, w.next_skip, x, GROUPS, False)
    for i in range(GROUPS * width):
        plane[i] = narrowed(x[i] + np.float32(skip[i]))
    _convolve(a.padded, w.decode, x)
    add_product(plane, width, w.head, x, GROUPS, True)
    for i in range(OUTPUTS):
        for group in range(GROUPS):
            a.wide_groups[1, i * GROUPS + group] = a.wide_groups[0, group * OUTPUTS + i]
    for i in range(OUTPUTS):
        for c in range(CELLS):
            outputs[i, c] = a.sums[1, i * CELLS + c]


@inner
def _put(x: np.ndarray, out: np.ndarray, count: int) -> None:
    for i in range(count):
        out[i] = narrowed(x[i])


@inner
def _add(x: np.ndarray, least: np.float32, out: np.ndarray, count: int) -> None:
    for i in range(count):
        out[i] = narrowed(np.float32(out[i]) + max(x[i], least))


@inner
def _convolve(padded: np.ndarray, layer: np.ndarray, scratch: np.ndarray) -> None:
    """Add the rectified convolution over three neighbouring groups."""
    width = layer.shape[1]
    add_product(padded, width, layer, scratch, GROUPS, True)
    _add(scratch, _RECTIFIED, padded[width:], GROUPS * width)


@inner
def _lstm(x: np.ndarray, stride: int, layers: Recurrent, block: int, which: int, a: Activity, rows: int) -> None:
    """Move an LSTM on by a step, and leave its output layer's answer in `a.sums[0]`."""
    width, h, c = layers.from_state.shape[3], a.states[block, which], a.cells[block, which]
    for gate in range(4):
        add_product(x, stride, layers.from_input[block, gate], a.sums[gate], rows, True)
        add_product(h, width, layers.from_state[block, gate], a.sums[gate], rows, False)
    admit, keep, new, show = a.sums[0], a.sums[1], a.sums[2], a.sums[3]
    one, half = np.float32(1), np.float32(0.5)
    for i in range(rows * width):
        c[i] = half * ((one + tanh(keep[i])) * c[i] + (one + tanh(admit[i])) * tanh(new[i]))
    for i in range(rows * width):
        h[i] = narrowed(np.float32(_STATE_UNIT / 2) * (one + tanh(show[i])) * tanh(c[i]))
    add_product(h, width, layers.out[block], a.sums[0], rows, True)
