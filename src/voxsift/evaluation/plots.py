"""Figures, through Matplotlib."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from voxsift.atomic import atomic_path
from voxsift.errors import VoxsiftError


def plot_envelopes(
    panels: Mapping[str, tuple[np.ndarray, np.ndarray]], path: Path, sources: Sequence[Path] = ()
) -> None:
    """One panel per title, of frequencies in Hz and magnitudes (entries, bins), each scaled to a mean of 0 dB."""
    figure = Figure(figsize=(6.5 * len(panels), 4), layout="constrained")
    for axes, (title, (frequencies, magnitudes)) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        decibels = 20 * np.log10(np.maximum(magnitudes / magnitudes.max(axis=1, keepdims=True), 1e-4))
        axes.plot(frequencies / 1000, (decibels - decibels.mean(axis=1, keepdims=True)).T, linewidth=0.9, alpha=0.8)
        axes.set(title=title, xlabel="Frequency, kHz", ylabel="Level, dB", xlim=(0, frequencies[-1] / 1000))
    save(figure, path, sources)


def save(figure: Figure, path: Path, sources: Sequence[Path] = ()) -> None:
    kind = path.suffix[1:].lower()
    if kind not in figure.canvas.get_supported_filetypes():
        raise VoxsiftError(f"cannot write the image format {path.suffix!r}; use .png, .svg or .pdf")
    with atomic_path(path, sources) as draft:
        figure.savefig(draft, format=kind, dpi=90)
