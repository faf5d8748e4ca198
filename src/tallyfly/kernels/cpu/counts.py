"""Counting. `cells` is laid out [slot, row], so that one RAM's counts stay in cache for a block of rows."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import CACHE_LINE, CACHED_BYTES, aligned, fetch_next
from tallyfly.kernels.cpu.vectors import bitmask, convert, lane, load, prefetch

LANES = 8
AHEAD = 48  # how many places ahead memory is asked for
_SAMPLED = 128


@helper
def _add(counts: np.ndarray, place: int, step: int, lowest: int) -> int:
    if place >= 0:  # a cell below 0 gives a place below 0
        counts[np.uint64(place)] += step
        if step < 0:
            return min(lowest, counts[np.uint64(place)])
    return lowest


@helper
def _extent(cells: np.ndarray, n_classes: int) -> tuple[int, int]:
    """About where a slot's counts start and stop, by its first cells."""
    low: Any = 2**31
    high: Any = 0
    for i in range(min(len(cells), _SAMPLED)):
        low = min(low, np.int64(np.uint32(cells[i])))
        high = max(high, np.int64(cells[i]))
    return min(low, high) * n_classes, high * n_classes


@kernel
def add_counts(cells: np.ndarray, labels: np.ndarray, step: int, counts: np.ndarray, applied: np.ndarray) -> int:
    """Adds `step` for each row and slot, and marks the slots done. Returns the lowest count written, at most 0."""
    flat = counts.ravel()
    n_rows = len(labels)
    n_classes = counts.shape[1]
    whole = n_rows - n_rows % LANES
    lowest = 0
    for slot in range(len(cells)):
        coming = min(slot + 1, len(cells) - 1)
        start, stop = _extent(cells[coming], n_classes)
        is_swept = (stop - start) * counts.itemsize <= n_rows * CACHE_LINE // 4
        is_far = not is_swept and counts.nbytes > CACHED_BYTES
        row_part = (stop - start) // max(whole, 1) + 1
        next_counts = start
        for row in range(0, whole, LANES):  # places are read before any store, since a load may wait behind one
            own = convert(load(labels, row, LANES), np.int64)
            places = convert(load(cells, slot * n_rows + row, LANES), np.int64) * n_classes + own
            prefetch(cells, (slot + 1) * n_rows + row)
            if is_swept:  # the next slot's counts arrive while these are added
                next_counts = fetch_next(flat, next_counts, start + row * row_part)
            elif is_far:
                ahead = convert(load(cells, coming * n_rows + row, LANES), np.int64) * n_classes + own
                for i in range(LANES):
                    prefetch(flat, lane(ahead, i))
            for i in range(LANES):
                lowest = _add(flat, lane(places, i), step, lowest)
        for row in range(whole, n_rows):
            lowest = _add(flat, cells[slot, row] * n_classes + labels[row], step, lowest)
        applied[slot] = True
    return lowest


@kernel
def add_at(counts: np.ndarray, places: np.ndarray, values: np.ndarray) -> int:
    """Returns a number at least as large as any count written, and within twice the largest."""
    bits = 0
    for i in range(len(places)):
        prefetch(counts, places[min(i + AHEAD, len(places) - 1)])
        total = counts[np.uint64(places[i])] + values[i]
        counts[np.uint64(places[i])] = total
        bits |= abs(total)
    return bits


@kernel
def nonzero(counts: np.ndarray) -> np.ndarray:
    """As np.flatnonzero, but 32 counts at a time."""
    n, whole = 0, len(counts) - len(counts) % 32
    for at in range(len(counts)):
        n += counts[at] > 0
    places, n = aligned(n, np.int64), 0
    for at in range(0, whole, 32):
        found = bitmask(load(counts, at, 32) > 0)
        while found:
            places[n] = at + trailing_zeros(found)
            found &= found - 1
            n += 1
    for at in range(whole, len(counts)):
        if counts[at] > 0:
            places[n] = at
            n += 1
    return places


@kernel
def any_in_rows(counts: np.ndarray) -> np.ndarray:
    found = np.empty(len(counts), np.bool_)
    for cell in range(len(counts)):
        bits = 0
        for label in range(counts.shape[1]):
            bits |= counts[cell, label]
        found[cell] = bits != 0
    return found


@helper
def _size_of(count: int) -> int:
    if count <= 16:
        return count
    halvings = 0
    while count > 3:
        count >>= 1
        halvings += 1
    return count + 9 + 2 * halvings


def by_size(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many of the counts above 0 are of each size, and their sum. Past 16, a size spans half an octave."""
    n_counts = np.zeros(144, np.int64)
    totals = np.zeros(144)
    _add_by_size(counts, np.zeros((8, 256), np.int64), n_counts, totals)
    return n_counts, totals


@kernel
def _add_by_size(counts: np.ndarray, small: np.ndarray, n_counts: np.ndarray, totals: np.ndarray) -> None:
    """Small counts go to `small` with no branch on 0, and in turns, so that no addition waits for the last."""
    for i in range(len(counts)):
        count = np.int64(counts[i]) if counts[i] > 0 else 0
        if count < 256:
            small[np.uint64(i & 7), np.uint64(count)] += 1
        else:
            n_counts[_size_of(count)] += 1
            totals[_size_of(count)] += count
    for count in range(1, 256):
        size = _size_of(count)
        for turn in range(len(small)):
            n_counts[size] += small[turn, count]
            totals[size] += small[turn, count] * count
