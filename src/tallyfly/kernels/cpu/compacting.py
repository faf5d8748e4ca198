"""Keeps once each row of counts that many cells have: mostly a count of 1 or 2 in a single class."""

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import CACHE_LINE, aligned
from tallyfly.kernels.cpu.vectors import prefetch

_RECENT_BITS = 16
_IN_A_LINE = CACHE_LINE // 4
_ODD = np.uint64(0x9E3779B97F4A7C15)


@helper
def _are_equal(rows: np.ndarray, first: int, second: int) -> bool:
    differences = 0
    for label in range(rows.shape[1]):
        differences |= rows[np.uint64(first), label] ^ rows[np.uint64(second), label]
    return differences == 0


@kernel
def keep_distinct(places: np.ndarray, values: np.ndarray, rows: np.ndarray, row_of_cell: np.ndarray) -> int:
    """Writes each occupied cell's counts to `rows`, all 0 so far, unless a row has them. Returns how many are used.

    Only the latest row of each hash is looked at. So a rare one may be kept twice, and no file can make this slow.
    """
    n_classes = rows.shape[1]
    recent = aligned(1 << _RECENT_BITS, np.int32)
    recent[:] = -1
    n_rows = 0
    i = 0
    while i < len(places):
        cell = places[i] // n_classes
        start = cell * n_classes
        mixed = np.uint64(0)
        while i < len(places) and places[i] < start + n_classes:
            rows[np.uint64(n_rows), np.uint64(places[i] - start)] = values[i]
            mixed = (mixed + np.uint64(values[i] * n_classes + places[i] - start)) * _ODD
            mixed ^= mixed >> np.uint64(32)
            i += 1
        slot = mixed >> np.uint64(64 - _RECENT_BITS)
        if recent[slot] >= 0 and _are_equal(rows, recent[slot], n_rows):
            for label in range(n_classes):
                rows[np.uint64(n_rows), label] = 0
        else:
            recent[slot] = n_rows
            n_rows += 1
        row_of_cell[cell] = recent[slot]
    return n_rows


@kernel
def find_rows(cells: np.ndarray, row_of_cell: np.ndarray, out: np.ndarray) -> None:
    """out[slot, row] = row_of_cell[cell + 1], where all cells below 0 share the first entry."""
    n_slots, n_rows = cells.shape
    cells_of_a_slot = len(row_of_cell) // n_slots
    for slot in range(n_slots):
        coming = (slot + 1) * cells_of_a_slot
        for row in range(n_rows):
            if row * _IN_A_LINE < cells_of_a_slot:  # the next RAM's entries arrive while these are read
                prefetch(row_of_cell, coming + row * _IN_A_LINE)
            at = np.uint64(slot), np.uint64(row)
            out[at] = row_of_cell[np.uint64(max(cells[at] + 1, 0))]
