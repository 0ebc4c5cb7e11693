"""Non-negative matrix factorisation by multiplicative updates: spectra ~ activations @ entries.

Under the Itakura-Saito divergence, with model = activations @ entries, the update is (parametric paper, 18)

    activations *= ((spectra / model^2) @ entries') / ((1 / model) @ entries')

and under Kullback-Leibler it has spectra / model and 1 in their place. The entries' update is the mirror image.
Momentum, which the paper does not have, carries a share of each step's logarithm into the next,
wherever the two point the same way.
"""

from typing import Literal, NamedTuple

import numpy as np

from voxsift.kernels.jit import inner, kernel
from voxsift.kernels.simd import add_product, aligned, exp, log, padded

Divergence = Literal["itakura-saito", "kullback-leibler"]

_BLOCK = 16  # frames at a time, so that the work stays in cache
_FLOOR = np.float32(1e-12)
_SPECTRUM_FLOOR = 1e-9


class Entries(NamedTuple):
    """A dictionary laid out for the kernels."""

    rows: np.ndarray  # (entries, padded bins)
    columns: np.ndarray  # (bins, padded entries)


def pack(entries: np.ndarray) -> Entries:
    """Lay out positive `entries`, (entries, bins)."""
    return Entries(_widened(entries), _widened(entries.T))


def fit_activations(spectra: np.ndarray, entries: Entries, iterations: int, momentum: float = 0) -> np.ndarray:
    """The Itakura-Saito activations, (frames, entries), of float32 `spectra`, from a flat start.

    Frames are independent of each other and of their level. A frame of zeros gets zeros.
    """
    activations = np.empty((len(spectra), len(entries.rows)), np.float32)
    _fit(spectra, *entries, iterations, np.float32(momentum), activations)
    return activations


def train_entries(
    spectra: np.ndarray, count: int, divergence: Divergence, iterations: int = 50, momentum: float = 0.8
) -> tuple[np.ndarray, np.ndarray]:
    """Learn `count` entries, whose rows sum to one, and their activations, from a seeded start."""
    level, (frames, bins) = spectra.mean(dtype=np.float64), spectra.shape
    random = np.random.default_rng(0)
    target = _widened(np.maximum(spectra / np.float32(level), np.float32(_SPECTRUM_FLOOR)))
    mean = target[:, :bins].mean(axis=0)
    entries = pack(random.uniform(0.5, 1.5, (count, bins)) * (mean + 1e-3))
    activations = _widened(
        random.uniform(0.5, 1.5, (frames, count)) * target.sum(axis=1, keepdims=True) / (count * bins)
    )
    _train(target, *entries, activations, divergence == "itakura-saito", iterations, np.float32(momentum))
    sums = entries.rows[:, :bins].sum(axis=1)
    return entries.rows[:, :bins] / sums[:, None], activations[:, :count] * (sums * np.float32(level))


def _widened(matrix: np.ndarray) -> np.ndarray:
    """Padded with zeros to a width that `add_product` takes."""
    return aligned(np.pad(matrix, ((0, 0), (0, padded(matrix.shape[1]) - matrix.shape[1]))))


@kernel
def _fit(
    spectra: np.ndarray, rows: np.ndarray, columns: np.ndarray, iterations: int, momentum: np.float32, out: np.ndarray
) -> None:
    (bins, width), count = columns.shape, len(rows)
    target, levels = np.zeros((_BLOCK, rows.shape[1]), np.float32), np.empty(_BLOCK, np.float32)
    activations, velocity = np.empty((_BLOCK, width), np.float32), np.empty((_BLOCK, width), np.float32)
    terms, sums = np.empty(2 * target.size, np.float32), np.empty(2 * activations.size, np.float32)
    for start in range(0, len(spectra), _BLOCK):
        frames = min(_BLOCK, len(spectra) - start)
        for t in range(frames):
            spectrum, total = spectra[start + t], 0.0
            for k in range(bins):
                total += spectrum[k]
            levels[t] = total / bins
            unit = np.float32(bins / total) if total > 1e-30 else np.float32(0)
            for k in range(bins):
                target[t, k] = max(spectrum[k] * unit, np.float32(_SPECTRUM_FLOOR))
            for k in range(width):
                activations[t, k], velocity[t, k] = 1 / count, 0
        flat = target.reshape(-1), activations.reshape(-1), velocity.reshape(-1)
        for iteration in range(iterations):
            # The first step mostly sets the scale, and is not worth repeating.
            _update_activations(*flat, rows, columns, frames, True, momentum * np.float32(iteration > 0), terms, sums)
        for t in range(frames):
            for k in range(count):
                out[start + t, k] = activations[t, k] * levels[t]


@kernel
def _train(
    target: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    activations: np.ndarray,
    itakura_saito: bool,
    iterations: int,
    momentum: np.float32,
) -> None:
    (bins, width), (count, length) = columns.shape, rows.shape
    velocity, entry_velocity = np.zeros(activations.size, np.float32), np.zeros(rows.size, np.float32)
    terms, sums = np.empty(2 * _BLOCK * length, np.float32), np.empty(2 * _BLOCK * width, np.float32)
    transposed, flat_target, flat_activations = (
        np.empty(count * _BLOCK, np.float32),
        target.reshape(-1),
        activations.reshape(-1),
    )
    for iteration in range(iterations):
        carried = momentum * np.float32(iteration / (iteration + 3))
        numerator, denominator = np.zeros(rows.size, np.float32), np.zeros(rows.size, np.float32)
        totals = np.zeros(count, np.float32)
        for start in range(0, len(target), _BLOCK):
            frames = min(_BLOCK, len(target) - start)
            y, h = flat_target[start * length :], flat_activations[start * width :]
            _update_activations(
                y, h, velocity[start * width :], rows, columns, frames, itakura_saito, carried, terms, sums
            )
            _gradient_terms(y, h, rows, width, frames, itakura_saito, terms)
            for k in range(count):
                for t in range(frames):
                    transposed[k * _BLOCK + t] = h[t * width + k]
                    totals[k] += h[t * width + k]
            halves = terms[: 2 * frames * length].reshape(2 * frames, length)
            add_product(transposed, _BLOCK, halves[:frames], numerator, count)
            if itakura_saito:
                add_product(transposed, _BLOCK, halves[frames:], denominator, count)
        if not itakura_saito:
            for i in range(rows.size):
                denominator[i] = totals[i // length]
        _step(rows.reshape(-1), entry_velocity, numerator, denominator, rows.size, carried)
        for k in range(count):
            mass = drift = np.float32(0)
            for f in range(bins):
                columns[f, k] = rows[k, f]
                mass += rows[k, f]
                drift += rows[k, f] * entry_velocity[k * length + f]
            for f in range(bins):  # momentum in an entry's scale would run away against its activations'
                entry_velocity[k * length + f] -= drift / mass


@inner
def _update_activations(
    y: np.ndarray,
    h: np.ndarray,
    velocity: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    frames: int,
    itakura_saito: bool,
    momentum: np.float32,
    terms: np.ndarray,
    sums: np.ndarray,
) -> None:
    length, width = rows.shape[1], columns.shape[1]
    size = frames * width
    _gradient_terms(y, h, rows, width, frames, itakura_saito, terms)
    for i in range(2 * size):
        sums[i] = 0
    # Under Kullback-Leibler every frame has the same denominator.
    add_product(terms, length, columns, sums, 2 * frames if itakura_saito else frames + 1)
    denominator = sums[size:]
    if not itakura_saito:
        for t in range(1, frames):
            for k in range(width):
                denominator[t * width + k] = denominator[k]
    _step(h, velocity, sums, denominator, size, momentum)


@inner
def _gradient_terms(
    y: np.ndarray, h: np.ndarray, rows: np.ndarray, width: int, frames: int, itakura_saito: bool, terms: np.ndarray
) -> None:
    """The negative parts of the divergence's gradient in the model, for all frames, then the positive parts."""
    size = frames * rows.shape[1]
    positive = terms[size:]
    for i in range(size):
        terms[i] = _FLOOR
    add_product(h, width, rows, terms, frames)
    if itakura_saito:
        for i in range(size):
            positive[i] = inverse = np.float32(1) / terms[i]
            terms[i] = y[i] * inverse * inverse
        return
    for i in range(size):
        terms[i] = y[i] / terms[i]
    for i in range(rows.shape[1]):  # the same for every frame, so only the first is read
        positive[i] = 1


@inner
def _step(
    x: np.ndarray, velocity: np.ndarray, numerator: np.ndarray, denominator: np.ndarray, size: int, momentum: np.float32
) -> None:
    tiny, limit = np.float32(1e-30), np.float32(1.5)
    if momentum == 0:
        for i in range(size):
            x[i] = max(x[i] * numerator[i] / (denominator[i] + tiny), _FLOOR)
        return
    for i in range(size):
        plain = log((numerator[i] + tiny) / (denominator[i] + tiny))
        change = plain + (momentum * velocity[i] if plain * velocity[i] > 0 else np.float32(0))
        velocity[i] = min(max(change, -limit), limit)
        x[i] = max(x[i] * exp(change), _FLOOR)
