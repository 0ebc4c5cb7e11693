"""The network at run time, one step at a time. `voxsift.training.network` is its trainable twin.

Cells go in groups of four through convolutions along frequency; pairs of groups form bands; an LSTM that
the bands share, one LSTM across all bands and another shared one follow time; a decoder returns to groups.
Activations are flat, row after row. A layer is a matrix whose last row is its bias.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from voxsift.kernels.jit import inner
from voxsift.kernels.simd import WIDTH, add_product, aligned, copy_lanes, sigmoid, tanh
from voxsift.methods.guided.cells import CELLS
from voxsift.methods.guided.features import FEATURES

GROUP = 4
GROUPS, BANDS = CELLS // GROUP, CELLS // GROUP // 2
GROUP_WIDTH, BAND_WIDTH, SQUEEZED, FULL_WIDTH = 32, 48, 16, 96
OUTPUTS = 8
"""Per cell; `voxsift.methods.guided.gains` says what they mean."""
LOOK_AHEAD = 3
STANDARD, LOW_DELAY, AHEAD = range(3)
"""The decoder has a head for each way of running."""

_PLANE = GROUPS * GROUP_WIDTH
_RING = LOOK_AHEAD + 1


class Weights(NamedTuple):
    place: np.ndarray  # (1, GROUPS * GROUP_WIDTH): each group's own bias
    embed: np.ndarray
    encode: np.ndarray  # two convolutions, stacked
    down: np.ndarray
    first: np.ndarray  # an LSTM: its four gates and its output layer, stacked
    squeeze: np.ndarray
    full: np.ndarray
    spread: np.ndarray
    second: np.ndarray
    full_out: np.ndarray  # and the log-odds of speech
    up: np.ndarray
    up_ahead: np.ndarray
    next_skip: np.ndarray
    decode: np.ndarray
    head: np.ndarray


class Activity(NamedTuple):
    memory: np.ndarray  # (6, BANDS * BAND_WIDTH): the output and the cell of each LSTM
    skips: np.ndarray  # (_RING, padded plane): the encoder's output at the latest steps
    trunks: np.ndarray  # (_RING, BANDS * BAND_WIDTH): the last LSTM's
    padded: np.ndarray  # a plane with a row of zeros at each end
    work: np.ndarray


def select_weights(arrays: Mapping[str, np.ndarray], mode: int, stride: int) -> Weights:
    """The stored layers, with the head of `mode` and the bias for `stride` frames per step."""
    layers = {name: arrays[name] for name in Weights._fields}
    layers["place"] = layers["place"][:1] + (1 - 1 / stride) * layers["place"][1:]
    layers["head"] = layers["head"][mode]
    return Weights(**{name: aligned(layer) for name, layer in layers.items()})


def start_activity() -> Activity:
    bands, padded = BANDS * BAND_WIDTH, _PLANE + 2 * GROUP_WIDTH
    shapes = (6, bands), (_RING, padded), (_RING, bands), (padded,), (6, CELLS * FEATURES)
    return Activity(*(aligned(np.zeros(shape)) for shape in shapes))


@inner
def encode(features: np.ndarray, w: Weights, a: Activity, step: int) -> float:
    """Take one step's features into the network's memory. Returns the probability of speech."""
    skip, trunk, x, y = a.skips[step % _RING], a.trunks[step % _RING], a.work[4], a.work[5]
    plane = skip[GROUP_WIDTH:]
    for c in range(CELLS):
        for i in range(FEATURES):
            x[c * FEATURES + i] = features[i, c]
    _dense(x, GROUP * FEATURES, w.embed, plane, GROUPS)
    for i in range(_PLANE):
        plane[i] = max(plane[i] + w.place[0, i], np.float32(0))
    depth = 3 * GROUP_WIDTH + 1
    for layer in range(2):
        _convolve(skip, w.encode[layer * depth : (layer + 1) * depth], x)
    _dense(plane, 2 * GROUP_WIDTH, w.down, trunk, BANDS)

    _lstm(trunk, BAND_WIDTH, w.first, a.memory[0], a.memory[1], a.work, BANDS)
    _dense(a.memory[0], BAND_WIDTH, w.first[-BAND_WIDTH - 1 :], x, BANDS)
    _add(x, trunk, BANDS * BAND_WIDTH)

    _dense(trunk, BAND_WIDTH, w.squeeze, x, BANDS)
    _lstm(x, BANDS * SQUEEZED, w.full, a.memory[2], a.memory[3], a.work, 1)
    _dense(a.memory[2], 0, w.full_out, y, 1)
    speech = sigmoid(y[BANDS * SQUEEZED])
    _dense(y, SQUEEZED, w.spread, x, BANDS)
    _add(x, trunk, BANDS * BAND_WIDTH)

    _lstm(trunk, BAND_WIDTH, w.second, a.memory[4], a.memory[5], a.work, BANDS)
    _dense(a.memory[4], BAND_WIDTH, w.second[-BAND_WIDTH - 1 :], x, BANDS)
    _add(x, trunk, BANDS * BAND_WIDTH)
    return speech


@inner
def repeat(a: Activity, step: int) -> None:
    """Stand in for `encode` at a step of digital silence, which leaves the memory alone."""
    for ring in (a.skips, a.trunks):
        for i in range(ring.shape[1]):
            ring[step % _RING, i] = ring[(step - 1) % _RING, i]


@inner
def decode(w: Weights, a: Activity, step: int, ahead: bool, outputs: np.ndarray) -> None:
    """Fill `outputs`, (OUTPUTS, CELLS), for `step`. If `ahead`, LOOK_AHEAD later steps have been encoded."""
    plane, x = a.padded[GROUP_WIDTH:], a.work[4]
    _dense(a.trunks[step % _RING], BAND_WIDTH, w.up, plane, BANDS)
    _add(a.skips[step % _RING, GROUP_WIDTH:], plane, _PLANE)
    if ahead:
        add_product(a.trunks[(step + LOOK_AHEAD) % _RING], BAND_WIDTH, w.up_ahead, plane, BANDS)
        add_product(a.skips[(step + 1) % _RING, GROUP_WIDTH:], GROUP_WIDTH, w.next_skip, plane, GROUPS)
    _convolve(a.padded, w.decode, x)
    _dense(plane, GROUP_WIDTH, w.head, x, GROUPS)
    for c in range(CELLS):
        for i in range(OUTPUTS):
            outputs[i, c] = x[c * OUTPUTS + i]


@inner
def _dense(x: np.ndarray, stride: int, layer: np.ndarray, out: np.ndarray, rows: int) -> None:
    bias, width = layer[-1], layer.shape[1]
    for row in range(rows):
        for i in range(0, width, WIDTH):
            copy_lanes(bias, i, out, row * width + i)
    add_product(x, stride, layer[:-1], out, rows)


@inner
def _add(x: np.ndarray, out: np.ndarray, count: int) -> None:
    for i in range(count):
        out[i] += x[i]


@inner
def _convolve(padded: np.ndarray, layer: np.ndarray, scratch: np.ndarray) -> None:
    """Add the rectified convolution over three neighbouring groups."""
    _dense(padded, GROUP_WIDTH, layer, scratch, GROUPS)
    plane = padded[GROUP_WIDTH:]
    for i in range(_PLANE):
        plane[i] += max(scratch[i], np.float32(0))


@inner
def _lstm(
    x: np.ndarray, inputs: int, layer: np.ndarray, h: np.ndarray, c: np.ndarray, gates: np.ndarray, rows: int
) -> None:
    width = layer.shape[1]
    depth = inputs + 1 + width
    for gate in range(4):
        start = gate * depth
        _dense(x, inputs, layer[start : start + inputs + 1], gates[gate], rows)
        add_product(h, width, layer[start + inputs + 1 : start + depth], gates[gate], rows)
    admit, keep, new, show = gates[0], gates[1], gates[2], gates[3]
    for i in range(rows * width):
        c[i] = sigmoid(keep[i]) * c[i] + sigmoid(admit[i]) * tanh(new[i])
    for i in range(rows * width):
        h[i] = sigmoid(show[i]) * tanh(c[i])
