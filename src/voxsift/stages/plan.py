"""What the microphones stage has decided about each channel in each frame, for the stages that follow it.

A plan is a ring, (frames, channels, 2), whose length is a power of two: each channel's LEADER, and its BOND to that.
A channel that follows no other is its own leader. Leaders come before their followers.
"""

import numpy as np

from voxsift.dsp.regression import LARGEST_SCENE
from voxsift.kernels.jit import inner

LEADER, BOND = range(2)
APART, LOOSE, SCENE, COPY, INVERSE = range(-1, 4)
"""Bonds: it is known to be a track of its own; nothing tells the two apart yet; they hear one scene; they have been
equal, or opposite, from the start."""

FRAMES = 1 << 16
"""More than one call and all later stages can hold back."""


def each_alone(channels: int) -> np.ndarray:
    return np.array([[(c, LOOSE) for c in range(channels)]], np.int8)


def all_together(channels: int) -> np.ndarray:
    return np.array([[(0, SCENE)] * channels], np.int8)


@inner
def scene_of(row: np.ndarray, first: int, weakest: int) -> int:
    """The channels that `first` leads in one frame of a plan, by a bond from `weakest` to SCENE, as bits from it up."""
    scene = int(row[first, LEADER] == first or row[first, BOND] < weakest)
    for c in range(first + 1, min(first + LARGEST_SCENE, len(row))):
        if row[c, LEADER] == first and weakest <= row[c, BOND] <= SCENE:
            scene |= 1 << (c - first)
    return scene
