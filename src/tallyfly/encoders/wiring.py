"""Which input bits form each RAM's tuple. All return (RAMs, tuple size) bit numbers; -1 pads a short tuple."""

from collections.abc import Sequence

import numpy as np

from tallyfly.encoders import draws
from tallyfly.encoders.draws import Purpose

MAX_WEIGHT = 10_000
_R2_STEPS = np.array([0xC13FA9A9, 0x91E10DA5])  # 1/p and 1/p² of the plastic number, in 32-bit fixed point


def padded(mapping: Sequence[Sequence[int]], tuple_size: int) -> np.ndarray:
    bits = np.full((len(mapping), tuple_size), -1)
    for ram, inputs in enumerate(mapping):
        bits[ram, : len(inputs)] = inputs
    return bits


def permuted(n_bits: int, n_rams: int | None, tuple_size: int, seed: int) -> np.ndarray:
    """Cuts one permutation of the bits into tuples or, for a given number of RAMs, as many as that takes."""
    needed = n_rams * tuple_size if n_rams else n_bits
    n_permutations = -(-needed // n_bits)
    order = draws.distinct_below(n_bits, seed, Purpose.INPUTS, n_permutations, min(n_bits, needed))
    bits = np.full(-(-needed // tuple_size) * tuple_size, -1)
    bits[:needed] = order.ravel()[:needed]
    return bits.reshape(-1, tuple_size)


def whole_weights(weights: np.ndarray) -> tuple[int, ...]:
    scaled = np.ceil(weights / weights.max() * MAX_WEIGHT - 1e-6)
    return tuple(scaled.astype(int).clip(1).tolist())


def weighted(weights: Sequence[int], resolution: int, n_rams: int, tuple_size: int, seed: int) -> np.ndarray:
    """Draws each wire on its own: a feature in proportion to its weight, then one of its bits."""
    edges = np.cumsum(weights)
    picks = draws.raw(seed, Purpose.INPUTS, n_rams, tuple_size) % np.uint64(edges[-1] * resolution)
    places, levels = np.divmod(picks.view(np.int64), resolution)
    return np.searchsorted(edges, places, "right") * resolution + levels


def dealt(weights: Sequence[int], resolution: int, n_rams: int, tuple_size: int, seed: int) -> np.ndarray:
    """Gives each feature its part of the wires to within one, spread evenly over its bits, and shuffles them.

    So any run of features that weighs as much as one wire is read, however few the wires are.
    """
    n_wires = n_rams * tuple_size
    edges = np.cumsum(weights)
    whole, rest = divmod(int(edges[-1]), 2 * n_wires)
    halves = 2 * np.arange(n_wires) + 1
    features = np.searchsorted(edges, halves * whole + halves * rest // (2 * n_wires), "right")
    turns = np.arange(n_wires) - np.searchsorted(features, features)
    levels = (2 * turns + 1) * resolution // (2 * np.bincount(features)[features])
    order = np.argsort(draws.raw(seed, Purpose.INPUTS, n_wires))
    return (features * resolution + levels)[order].reshape(n_rams, tuple_size)


def windowed(
    shape: Sequence[int], side: int, margin: int, resolution: int, n_rams: int, tuple_size: int, seed: int
) -> np.ndarray:
    """Draws each tuple from one square of the image, so that a RAM sees a local pattern.

    The squares step through the image by the R2 sequence, which spreads even a few of them evenly.
    """
    height, width, channels = (*shape, 1)[:3]
    inner = np.array([height, width]) - 2 * margin
    tall, wide = np.minimum(inner, side)
    per_pixel = channels * resolution
    spots = (draws.words(seed, Purpose.WINDOWS, 2) + np.arange(n_rams)[:, None] * _R2_STEPS) % 2**32
    corners = margin + (spots * (inner - (tall, wide) + 1) >> 32)
    available = tall * wide * per_pixel
    picks = draws.distinct_below(available, seed, Purpose.INPUTS, n_rams, min(tuple_size, available))
    row, within = np.divmod(picks, wide * per_pixel)
    bits = np.full((n_rams, tuple_size), -1)
    bits[:, : picks.shape[1]] = ((corners[:, :1] + row) * width + corners[:, 1:]) * per_pixel + within
    return bits
