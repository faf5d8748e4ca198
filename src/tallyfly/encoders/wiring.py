"""Which input bits form each RAM's tuple. All return (RAMs, tuple size) bit numbers; -1 pads a short tuple."""

from collections.abc import Sequence

import numpy as np

from tallyfly.encoders import draws
from tallyfly.encoders.draws import Purpose


def padded(mapping: Sequence[Sequence[int]], tuple_size: int) -> np.ndarray:
    bits = np.full((len(mapping), tuple_size), -1)
    for ram, inputs in enumerate(mapping):
        bits[ram, : len(inputs)] = inputs
    return bits


def permuted(n_bits: int, n_rams: int | None, tuple_size: int, seed: int) -> np.ndarray:
    """Cuts one permutation of the bits into tuples or, for a given number of RAMs, as many as that takes."""
    needed = n_rams * tuple_size if n_rams else n_bits
    order = draws.distinct_below(n_bits, seed, Purpose.INPUTS, -(-needed // n_bits), min(n_bits, needed))
    bits = np.full(-(-needed // tuple_size) * tuple_size, -1)
    bits[:needed] = order.ravel()[:needed]
    return bits.reshape(-1, tuple_size)


def windowed(shape: Sequence[int], side: int, resolution: int, n_rams: int, tuple_size: int, seed: int) -> np.ndarray:
    """Draws each tuple from one square of the image, so that a RAM sees a local pattern."""
    height, width, channels = (*shape, 1)[:3]
    tall, wide, per_pixel = min(side, height), min(side, width), channels * resolution
    corners = draws.below(np.array([height - tall + 1, width - wide + 1]), seed, Purpose.WINDOWS, n_rams, 2)
    available = tall * wide * per_pixel
    picks = draws.distinct_below(available, seed, Purpose.INPUTS, n_rams, min(tuple_size, available))
    row, within = np.divmod(picks, wide * per_pixel)
    bits = np.full((n_rams, tuple_size), -1)
    bits[:, : picks.shape[1]] = ((corners[:, :1] + row) * width + corners[:, 1:]) * per_pixel + within
    return bits
