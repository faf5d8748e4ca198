"""Products with the 0/1 code matrix H.

Tables are [position, class], with the classes padded by `padded_width`. positions[cell + 1] is a cell's
position, and position 0 takes every cell that has none. Cells past the end of `positions` share its last entry.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.vectors import convert, load, prefetch, store, take

LANES, WIDEST = 4, 16
GROUP = 8  # slots whose tables stay in cache together
AHEAD = 16  # rows


@kernel
def locate(cells: np.ndarray, positions: np.ndarray) -> None:
    """Replaces each cell by its position."""
    flat, last = cells.ravel(), len(positions) - 1
    whole = len(flat) - len(flat) % GROUP
    for at in range(0, whole, GROUP):
        store(flat, at, take(positions, min(max(load(flat, at, GROUP) + 1, 0), last)))
    for at in range(whole, len(flat)):
        flat[at] = positions[min(max(flat[at] + 1, 0), last)]


@helper
def _start(places: np.ndarray, slot: int, row: int, width: int) -> Any:
    return places[np.uint64(slot), np.uint64(row)] * width


@helper
def _ask_for(table: np.ndarray, start: int, lanes: int) -> None:
    prefetch(table, start)
    prefetch(table, start + lanes // 2)
    prefetch(table, start + lanes - 1)


def padded_width(n_classes: int) -> int:
    step = LANES if n_classes <= WIDEST else WIDEST
    return -(-n_classes // step) * step


@cache
def products(lanes: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """`gather` and `scatter`, compiled for vectors of this many classes."""

    @kernel
    def gather(places: np.ndarray, first: int, table: np.ndarray, out: np.ndarray) -> None:
        """out += H table, for the rows of places[slot, row] from `first`."""
        n_rows, width = out.shape
        for group in range(0, len(places), GROUP):
            slots = range(group, min(group + GROUP, len(places)))
            for row in range(n_rows):
                coming = first + min(row + AHEAD, n_rows - 1)
                for at in range(0, width, lanes):
                    total = load(out, row * width + at, lanes)
                    for slot in slots:
                        _ask_for(table, _start(places, slot, coming, width) + at, lanes)
                        total = total + load(table, _start(places, slot, first + row, width) + at, lanes)
                    store(out, row * width + at, total)

    @kernel
    def scatter(places: np.ndarray, values: np.ndarray, table: np.ndarray) -> None:
        """table += Hᵀ values."""
        n_rows, width = values.shape
        for group in range(0, len(places), GROUP):
            slots = range(group, min(group + GROUP, len(places)))
            for row in range(n_rows):
                coming = min(row + AHEAD, n_rows - 1)
                for at in range(0, width, lanes):
                    value = convert(load(values, row * width + at, lanes), np.int64)
                    for slot in slots:
                        _ask_for(table, _start(places, slot, coming, width) + at, lanes)
                    for slot in slots:
                        start = _start(places, slot, row, width)
                        if start:
                            store(table, start + at, load(table, start + at, lanes) + value)

    return gather, scatter
