"""WiSARD addresses and cells, straight from the values: the thermometer's bits are never stored.

Bit i of a RAM's address is X[row, columns[ram, i]] > thresholds[ram, i], taken for 64 rows at a time on a
transposed tile. Addresses are 32-bit words, lowest first. Results are laid out [slot, row].
"""

from typing import Any

import numpy as np

from tallyfly.kernels.cells import IGNORED, MIX_1, MIX_2
from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import aligned, fill_tile
from tallyfly.kernels.cpu.vectors import bitmask, convert, count_bits, full, load, reinterpret, store, where

LANES = 64
CUT_LANES = 32


@helper
def _half_word(tile: np.ndarray, columns: np.ndarray, thresholds: np.ndarray, ram: int, first: int) -> Any:
    bits = full(np.uint16, 0, LANES)
    for i in range(min(first + 16, columns.shape[1]) - 1, first - 1, -1):
        at = np.uint64(ram), np.uint64(i)
        bits = bits + bits
        bits = where(load(tile, columns[at] * LANES, LANES) > thresholds[at], bits + 1, bits)
    return convert(bits, np.uint32)


@helper
def _mix(h: Any) -> Any:
    h = (h ^ (h >> 16)) * MIX_1
    h = (h ^ (h >> 13)) * MIX_2
    return h ^ (h >> 16)


@helper
def _put(out: np.ndarray, slot: int, first: int, rows: int, values: Any, spare: np.ndarray) -> None:
    if rows == LANES:
        store(out, slot * out.shape[1] + first, values)
    else:
        store(spare, 0, values)
        for row in range(rows):
            out[slot, first + row] = spare[row]


@kernel
def levels_reached(X: np.ndarray, cuts: np.ndarray, out: np.ndarray) -> None:
    """out[row, column] = how many of cuts[column] the value is above. Their number is a multiple of CUT_LANES."""
    for row in range(len(X)):
        for column in range(X.shape[1]):
            value = full(np.float64, X[row, column], CUT_LANES)
            n = 0
            for at in range(column * cuts.shape[1], (column + 1) * cuts.shape[1], CUT_LANES):
                n += count_bits(bitmask(value > load(cuts, at, CUT_LANES)))
            out[row, column] = n


@kernel
def tuple_codes(
    X: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    salts: np.ndarray,
    width: int,
    kept: int,
    ignore_zero: bool,
    out: np.ndarray,
    out_first: int,
) -> None:
    """Writes the cell of each probe to out[ram * depth + probe, out_first + row], with depth = salts.shape[1].

    A slot owns `width` cells. The address's low `kept` bits stay as they are, and a hash of it gives the rest. With
    no salts, the addresses themselves go to out[word * n_rams + ram, out_first + row].
    """
    n_rams, depth = salts.shape
    n_words = -(-columns.shape[1] // 32)
    buckets = width >> kept
    tile = aligned(X.shape[1] * LANES, thresholds.dtype)
    words = aligned(n_words * LANES, np.uint32)
    spare = aligned(LANES, np.int32)
    for first in range(0, len(X), LANES):
        rows = fill_tile(X, first, tile, LANES)
        for ram in range(n_rams):
            lit = full(np.uint32, 0, LANES)
            for w in range(n_words):
                word = _half_word(tile, columns, thresholds, ram, 32 * w)
                if 32 * w + 16 < columns.shape[1]:
                    word = word | (_half_word(tile, columns, thresholds, ram, 32 * w + 16) << 16)
                if depth:
                    store(words, w * LANES, word)
                    lit = lit | word
                else:
                    _put(out, w * n_rams + ram, out_first + first, rows, word, spare)
            for probe in range(depth):
                slot = ram * depth + probe
                cell = (load(words, 0, LANES) & ((1 << kept) - 1)) + slot * width
                if buckets > 1:
                    h = full(np.uint32, salts[ram, probe], LANES)
                    for w in range(n_words):
                        h = _mix(h ^ load(words, w * LANES, LANES))
                    cell = cell + (convert((convert(h, np.uint64) * buckets) >> 32, np.uint32) << kept)
                signed = reinterpret(cell, np.int32)
                if ignore_zero:
                    signed = where(lit > 0, signed, IGNORED)
                _put(out, slot, out_first + first, rows, signed, spare)
