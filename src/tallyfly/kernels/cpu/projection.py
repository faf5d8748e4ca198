"""The sums of a Fly encoder's cells: for a tile of rows, for one row, or for one cell.

wiring[block, t, j] is input t of cell block * BLOCK + j, as column * STEP, plus 1 if it is subtracted. The cells of a
block add their first n_added[block] inputs and subtract the rest.
"""

from typing import Any

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.lanewise import LANES
from tallyfly.kernels.cpu.tiles import aligned
from tallyfly.kernels.cpu.vectors import full, load, load_packed, store

BLOCK = 8
STEP = 8  # so that x86 addressing scales an index to its column's offset for free


def pack_wiring(inputs: np.ndarray, subtracts: np.ndarray, n_columns: int) -> np.ndarray:
    """Lays out (cells, fan-in) column numbers for `fly_winners`."""
    packed = np.empty((-(-len(inputs) // BLOCK) * BLOCK, inputs.shape[1]), np.uint32)
    packed[: len(inputs)] = inputs * STEP + subtracts
    packed[len(inputs) :] = subtracts[-1]
    dtype = np.uint16 if n_columns * STEP <= 2**16 else np.uint32
    return np.ascontiguousarray(packed.reshape(-1, BLOCK, inputs.shape[1]).transpose(0, 2, 1), dtype)


@helper
def _sum_inputs(tile: np.ndarray, wiring: np.ndarray, block: int, start: int, stop: int, sign: int) -> Any:
    """Of each cell in a block."""
    unit = np.uint64(LANES // STEP)
    a = full(tile.dtype, 0, LANES)
    b = c = d = e = f = g = h = a
    for t in range(block * wiring.shape[1] + start, block * wiring.shape[1] + stop):
        a = a + load(tile, (load_packed(wiring, t * BLOCK, 0) - np.uint64(sign)) * unit, LANES)
        b = b + load(tile, (load_packed(wiring, t * BLOCK, 1) - np.uint64(sign)) * unit, LANES)
        c = c + load(tile, (load_packed(wiring, t * BLOCK, 2) - np.uint64(sign)) * unit, LANES)
        d = d + load(tile, (load_packed(wiring, t * BLOCK, 3) - np.uint64(sign)) * unit, LANES)
        e = e + load(tile, (load_packed(wiring, t * BLOCK, 4) - np.uint64(sign)) * unit, LANES)
        f = f + load(tile, (load_packed(wiring, t * BLOCK, 5) - np.uint64(sign)) * unit, LANES)
        g = g + load(tile, (load_packed(wiring, t * BLOCK, 6) - np.uint64(sign)) * unit, LANES)
        h = h + load(tile, (load_packed(wiring, t * BLOCK, 7) - np.uint64(sign)) * unit, LANES)
    return a, b, c, d, e, f, g, h


@helper
def project(tile: np.ndarray, wired: Any, first: int, stop: int, sums: np.ndarray) -> None:
    wiring, n_added = wired
    for block in range(first, stop):
        added = _sum_inputs(tile, wiring, block, 0, n_added[block], 0)
        subtracted = _sum_inputs(tile, wiring, block, n_added[block], wiring.shape[1], 1)
        for j in range(BLOCK):
            store(sums, ((block - first) * BLOCK + j) * LANES, added[j] - subtracted[j])


@helper
def exact_sum(features: np.ndarray, row: int, wiring: np.ndarray, cell: int) -> Any:
    block = np.uint64(cell // BLOCK)
    j = np.uint64(cell % BLOCK)
    total = np.float32(0)
    for t in range(wiring.shape[1]):
        value = features[np.uint64(row), np.uint64(wiring[block, t, j] // STEP)]
        total += -value if wiring[block, t, j] & 1 else value
    return total


@kernel
def activations(features: np.ndarray, wiring: np.ndarray, out: np.ndarray) -> None:
    """Every cell's float32 sum for one row: quicker than a tile that would be nearly empty."""
    signed = aligned(len(features) * STEP, np.float32)
    size = wiring.shape[1] * BLOCK
    for column in range(len(features)):
        signed[column * STEP] = features[column]
        signed[column * STEP + 1] = -features[column]
    for block in range(len(wiring)):
        a = b = c = d = e = f = g = h = np.float32(0)
        for at in range(block * size, (block + 1) * size, BLOCK):
            a, b = a + signed[load_packed(wiring, at, 0)], b + signed[load_packed(wiring, at, 1)]
            c, d = c + signed[load_packed(wiring, at, 2)], d + signed[load_packed(wiring, at, 3)]
            e, f = e + signed[load_packed(wiring, at, 4)], f + signed[load_packed(wiring, at, 5)]
            g, h = g + signed[load_packed(wiring, at, 6)], h + signed[load_packed(wiring, at, 7)]
        for j, total in enumerate((a, b, c, d, e, f, g, h)):
            out[np.uint64(block * BLOCK + j)] = total
