"""Products with the 0/1 code matrix H, and the steps of conjugate gradients.

Tables are [position, class], with the classes padded by `padded_width`. positions[cell + 1] is a cell's
position, and position 0 takes every cell that has none. Cells past the end of `positions` share its last entry.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.vectors import convert, full, load, prefetch, store, take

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


@helper
def _real(table: np.ndarray, at: int) -> Any:
    return convert(load(table, at, LANES), np.float64)


@helper
def _size(values: Any) -> Any:
    return max(values, full(np.float64, 0, LANES) - values)


@kernel
def measure(direction: np.ndarray, product: np.ndarray, residual: np.ndarray, ridge: float) -> np.ndarray:
    """For each class, with A d = product + ridge × d: d·Ad and d·residual."""
    width = direction.shape[1]
    sums = np.zeros((2, width))
    for start in range(0, direction.size, width):
        for at in range(0, width, LANES):
            d = _real(direction, start + at)
            store(sums, at, load(sums, at, LANES) + d * (_real(product, start + at) + d * ridge))
            store(sums, width + at, load(sums, width + at, LANES) + d * _real(residual, start + at))
    return sums


@kernel
def advance(
    direction: np.ndarray,
    product: np.ndarray,
    residual: np.ndarray,
    weights: np.ndarray,
    scaling: np.ndarray,
    ridge: float,
    steps: np.ndarray,
) -> np.ndarray:
    """Moves along the direction. For each class, with z = scaling × the new residual: z·Ad, max |z| and max |d|."""
    width = direction.shape[1]
    sums = np.zeros((3, width))
    for position in range(len(direction)):
        for at in range(0, width, LANES):
            here, step = position * width + at, load(steps, at, LANES)
            d = _real(direction, here)
            moved = _real(product, here) + d * ridge
            store(weights, here, _real(weights, here) + d * step)
            store(residual, here, _real(residual, here) - moved * step)
            z = _real(residual, here) * scaling[position]
            store(sums, at, load(sums, at, LANES) + z * moved)
            store(sums, width + at, max(load(sums, width + at, LANES), _size(z)))
            store(sums, 2 * width + at, max(load(sums, 2 * width + at, LANES), _size(d)))
    return sums


@kernel
def turn(direction: np.ndarray, residual: np.ndarray, scaling: np.ndarray, new: np.ndarray, old: np.ndarray) -> None:
    """direction = new × z + old × direction, cut to whole numbers."""
    width = direction.shape[1]
    for position in range(len(direction)):
        for at in range(0, width, LANES):
            here = position * width + at
            z = _real(residual, here) * scaling[position]
            store(direction, here, z * load(new, at, LANES) + _real(direction, here) * load(old, at, LANES))
