"""The shape of a network, and its file.

Cells go in groups of four through convolutions along frequency; pairs of groups form bands; blocks of LSTMs follow the
bands through time; a decoder returns to groups. A stored layer is a matrix whose last row is its bias, and layers of
one name are stacked. A file holds the array `isolates` only if its network was trained for that option.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from voxsift.errors import VoxsiftError
from voxsift.kernels.simd import WIDTH
from voxsift.methods.guided.cells import CELLS
from voxsift.methods.guided.dictionaries import AR_ORDER, ENVELOPES
from voxsift.methods.guided.features import FEATURES, PLAIN_FEATURES

GROUP = 4
GROUPS, BANDS = CELLS // GROUP, CELLS // GROUP // 2
SQUEEZED = 16
OUTPUTS = 8
"""Per cell; `voxsift.methods.guided.gains` says what they mean."""
LOOK_AHEAD = 3
STANDARD, LOW_DELAY, AHEAD = range(3)
"""The decoder has a head for each way of running."""
VERSION = 1


class Shape(NamedTuple):
    """The widths are multiples of 16."""

    features: int = PLAIN_FEATURES
    group_width: int = 32
    band_width: int = 48
    full_width: int = 96
    directions: str = "F"
    """A letter for each block: F if it goes forward in time, and B if backward, which only files allow."""

    @property
    def blocks(self) -> int:
        return len(self.directions)

    @property
    def causal(self) -> bool:
        return "B" not in self.directions

    def mode(self, stride: int) -> int:
        """The head that serves `stride` frames per step."""
        return LOW_DELAY if stride > 1 else STANDARD if self.causal else AHEAD

    @staticmethod
    def of(arrays: Mapping[str, np.ndarray]) -> "Shape":
        (inputs, group), band, full = arrays["embed"].shape, arrays["down"].shape[1], arrays["full"].shape[1]
        directions = "".join("B" if backward else "F" for backward in arrays.get("backward", [False]))
        return Shape(inputs // GROUP, group, band, full, directions)

    def arrays(self) -> dict[str, tuple[int, ...]]:
        """What a weights file holds."""
        (features, group, band, full, _), blocks = self, self.blocks
        shared = blocks * (4 * (2 * band + 1) + band + 1), band  # four gates, each input, bias, state; then the output
        return {
            "ar": (ENVELOPES, AR_ORDER + 1),
            "place": (2, GROUPS * group),  # each group's own bias, and how it changes at low delay
            "embed": (GROUP * features + 1, group),
            "encode": (2 * (3 * group + 1), group),
            "down": (2 * group + 1, band),
            "first": shared,
            "squeeze": (blocks * (band + 1), SQUEEZED),
            "full": (blocks * 4 * (BANDS * SQUEEZED + 1 + full), full),
            "full_out": (blocks * (full + 1), BANDS * SQUEEZED + WIDTH),  # and the log-odds of speech
            "spread": (blocks * (SQUEEZED + 1), band),
            "second": shared,
            "up": (band + 1, 2 * group),
            "up_ahead": (band, 2 * group),
            "next_skip": (group, group),
            "decode": (3 * group + 1, group),
            "head": (3, group + 1, GROUP * OUTPUTS),
        }


def load_weights(path: str | Path) -> dict[str, np.ndarray]:
    """The arrays of a weights file, if their shapes agree: the kernels do not check them."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if int((file.metadata() or {}).get("version", 1)) > VERSION:
                raise ValueError("they are from a later release; upgrade voxsift")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        shape = Shape.of(arrays)
        if not 0 < shape.features <= FEATURES or not shape.blocks or any(x % WIDTH or not x for x in shape[1:4]):
            raise ValueError(f"{shape} cannot be run")
        for name, expected in shape.arrays().items():
            if arrays[name].shape != expected or not np.isfinite(arrays[name]).all():
                raise ValueError(f"{name} must be finite, of shape {expected}")
    except (OSError, TypeError, ValueError, LookupError, safetensors.SafetensorError) as error:
        raise VoxsiftError(f"{path}: not weights for guided ({error})") from None
    return arrays


def serialised(arrays: dict[str, np.ndarray]) -> bytes:
    return safetensors.numpy.save(arrays, {"version": str(VERSION)})
