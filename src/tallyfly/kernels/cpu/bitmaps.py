"""The loops that write, read and check a file's counts. Bit i of a bitmap is bit i % 8 of byte i // 8."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tallyfly.kernels.cpu.jit import kernel
from tallyfly.kernels.cpu.tiles import aligned


@kernel
def set_bits(places: np.ndarray, bitmap: np.ndarray) -> None:
    for place in places:
        bitmap[np.uint64(place >> 3)] |= 1 << (place & 7)


@kernel
def from_planes(planes: np.ndarray, plus: int, running: bool) -> np.ndarray:
    """The numbers in planes[byte, i], each with `plus` added; or, if `running`, their running sum less 1."""
    numbers = aligned(planes.shape[1], np.int64)
    for start in range(0, len(numbers), 2**11):  # a stretch at a time, which stays in cache
        stretch = numbers[start : start + 2**11]
        stretch[:] = plus
        for byte in range(len(planes)):
            plane = planes[byte, start : start + 2**11]
            for i in range(len(stretch)):
                stretch[i] += np.int64(plane[i]) << 8 * byte
        if running:
            total = numbers[start - 1] if start else -1
            for i in range(len(stretch)):
                total += stretch[i]
                stretch[i] = total
            if total > 2**61:  # far outside any tally, and about to wrap
                numbers[start:] = 2**61
                break
    return numbers


@kernel
def where_set(bitmap: np.ndarray, n_set: int) -> np.ndarray:
    places, n, whole = aligned(n_set, np.int64), 0, len(bitmap) // 8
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
    n, inverse, i, sums = len(most), 1 / len(most), 0, np.zeros(len(most))
    for partition in range(len(ends)):
        first = i
        while i < len(places) and places[i] < ends[partition]:
            own = places[i] - np.int64((places[i] + 0.5) * inverse) * n  # places[i] % n, without a division
            if values[i] > most[np.uint64(own)]:
                return partition
            sums[np.uint64(own)] += values[i]
            i += 1
        for label in range(n if i > first or partition == 0 or low[n] else 0):
            if not low[label] <= sums[label] <= high[label]:
                return partition
            sums[label] = 0
    return -1


@kernel
def partition_totals(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sums and the maxima of table[partition, cell, class], over cells."""
    sums, peaks = np.zeros(table.shape[::2]), table[:, 0].copy()
    for partition in range(len(table)):
        for cell in range(table.shape[1]):
            for label in range(table.shape[2]):
                sums[partition, label] += table[partition, cell, label]
                peaks[partition, label] = max(peaks[partition, label], table[partition, cell, label])
    return sums, peaks
