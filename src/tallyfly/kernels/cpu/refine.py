"""Products with the 0/1 code matrix H, and the steps of conjugate gradients.

Tables are [position, class], with the classes padded to a multiple of LANES. positions[cell + 1] is a cell's
position, and position 0 takes every cell that has none.
"""

from typing import Any

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.vectors import convert, full, load, store

LANES = 4
GROUP = 4  # slots whose tables stay in cache together


@helper
def _start(cells: np.ndarray, slot: int, row: int, positions: np.ndarray, width: int) -> Any:
    return positions[np.uint64(max(cells[np.uint64(slot), np.uint64(row)] + 1, 0))] * width


@kernel
def gather(cells: np.ndarray, first: int, positions: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """out += H table, for the rows of `cells` from `first`."""
    (n_rows, width), n_slots = out.shape, len(cells)
    for slot in range(0, n_slots, GROUP):
        for row in range(n_rows):
            a = _start(cells, slot, first + row, positions, width)
            b = _start(cells, slot + 1, first + row, positions, width) if slot + 1 < n_slots else 0
            c = _start(cells, slot + 2, first + row, positions, width) if slot + 2 < n_slots else 0
            d = _start(cells, slot + 3, first + row, positions, width) if slot + 3 < n_slots else 0
            for at in range(0, width, LANES):
                total = load(table, a + at, LANES) + load(table, b + at, LANES)
                total = total + (load(table, c + at, LANES) + load(table, d + at, LANES))
                store(out, row * width + at, load(out, row * width + at, LANES) + total)


@kernel
def scatter(cells: np.ndarray, positions: np.ndarray, values: np.ndarray, table: np.ndarray) -> None:
    """table += Hᵀ values."""
    n_rows, width = values.shape
    for slot in range(len(cells)):
        for row in range(n_rows):
            start = _start(cells, slot, row, positions, width)
            for at in range(0, width if start else 0, LANES):
                value = convert(load(values, row * width + at, LANES), np.int64)
                store(table, start + at, load(table, start + at, LANES) + value)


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
