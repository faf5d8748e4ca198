"""The loops that write, read and check a file's counts. Bit i of a bitmap is bit i % 8 of byte i // 8."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tallyfly.kernels.cpu.jit import kernel


@kernel
def set_bits(places: np.ndarray, bitmap: np.ndarray) -> None:
    for place in places:
        bitmap[np.uint64(place >> 3)] |= 1 << (place & 7)


@kernel
def where_set(bitmap: np.ndarray, n_set: int) -> np.ndarray:
    places, n, whole = np.empty(n_set, np.int64), 0, len(bitmap) // 8
    for word in range(whole + 1):
        bits = np.int64(0)
        for byte in range(8 if word < whole else len(bitmap) % 8):
            bits |= np.int64(bitmap[np.uint64(8 * word + byte)]) << 8 * byte
        while bits:
            places[n] = 64 * word + trailing_zeros(bits)
            bits &= bits - 1
            n += 1
    return places


@kernel
def first_impossible(
    places: np.ndarray, values: np.ndarray, ends: np.ndarray, most: np.ndarray, low: np.ndarray, high: np.ndarray
) -> int:
    """The first partition with a count above most[class], or a class's sum outside low to high; else -1.

    Partition p holds the ascending places below ends[p].
    """
    n, i, sums = len(most), 0, np.zeros(len(most))
    for partition in range(len(ends)):
        first = i
        while i < len(places) and places[i] < ends[partition]:
            own = np.uint64(places[i]) % np.uint64(n)
            if values[i] > most[own]:
                return partition
            sums[own] += values[i]
            i += 1
        for label in range(n if i > first or partition == 0 or low[n] else 0):
            if not low[label] <= sums[label] <= high[label]:
                return partition
            sums[label] = 0
    return -1
