"""Counting. `cells` is laid out [slot, row], so that one RAM's counts stay in cache for a block of rows."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.vectors import bitmask, convert, lane, load, prefetch

LANES = 8
AHEAD = 48  # how many places ahead memory is asked for


@helper
def _add(counts: np.ndarray, place: int, step: int, lowest: int) -> int:
    if place >= 0:  # a cell below 0 gives a place below 0
        counts[np.uint64(place)] += step
        if step < 0:
            return min(lowest, counts[np.uint64(place)])
    return lowest


@kernel
def add_counts(cells: np.ndarray, labels: np.ndarray, step: int, counts: np.ndarray, applied: np.ndarray) -> int:
    """Adds `step` for each row and slot, and marks the slots done. Returns the lowest count written, at most 0."""
    lowest, flat, n_rows, whole = 0, counts.ravel(), len(labels), len(labels) - len(labels) % LANES
    for slot in range(len(cells)):
        for row in range(0, whole, LANES):  # places are read before any store, since a load may wait behind one
            found = convert(load(cells, slot * n_rows + row, LANES), np.int64)
            places = found * counts.shape[1] + convert(load(labels, row, LANES), np.int64)
            for i in range(LANES):
                lowest = _add(flat, lane(places, i), step, lowest)
        for row in range(whole, n_rows):
            lowest = _add(flat, cells[slot, row] * counts.shape[1] + labels[row], step, lowest)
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
    places, n = np.empty(n, np.int64), 0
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


@kernel
def counts_on_arrival(cells: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    """What each row would find in its cells if the rows before it had been counted. `counts` ends as it began."""
    for row in range(cells.shape[1]):
        for slot in range(len(cells)):
            out[row, slot] = counts[cells[slot, row]]
            counts[cells[slot, row]] += 1
    for cell in cells.ravel():
        counts[cell] -= 1


@kernel
def novelty_to_others(cells: np.ndarray, counts: np.ndarray, powers: np.ndarray, decay: float, out: np.ndarray) -> None:
    """Each row's mean decay^count, with one count less if no cell is empty. powers[c] is decay^c."""
    own, out[:] = np.ones(len(out), np.int64), 0
    for slot in range(len(cells)):
        for row in range(len(out)):
            own[row] &= counts[np.uint64(cells[slot, row])] > 0
    for slot in range(len(cells)):
        for row in range(len(out)):
            count = max(counts[np.uint64(cells[slot, row])] - own[row], 0)
            out[row] += powers[count] if count < len(powers) else decay ** np.float64(count)
    out /= len(cells)


@kernel
def recovering_weights(
    cells: np.ndarray,
    weights: np.ndarray,
    as_of: np.ndarray,
    clock: int,
    decay: float,
    recovery: float,
    learn: bool,
    out: np.ndarray,
) -> None:
    """Each row's mean weight, then its lesson if `learn`.

    weights[cell] held when `as_of[cell]` rows had been seen; the recovery since is added when the cell is read.
    """
    for row in range(cells.shape[1]):
        total = 0.0
        for slot in range(len(cells)):
            cell = cells[slot, row]
            weight = min(1.0, weights[cell] + recovery * (clock - as_of[cell]))
            total += weight
            if learn:
                weights[cell], as_of[cell] = weight * decay, clock + 1
        out[row] = total / len(cells)
        clock += learn
