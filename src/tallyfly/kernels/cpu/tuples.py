"""WiSARD addresses and cells, straight from the values: the thermometer's bits are never stored.

Rows are taken in tiles of 64. A *ladder* is some rising thresholds of one column, and a value's level on it is how
many of them it is above. Levels are bytes, laid out [tile, ladder * LANES + row], so that a wire reads a whole tile
with one comparison. Addresses are 32-bit words, lowest first. Results are laid out [slot, row].
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tallyfly.kernels.cells import IGNORED, MIX_1, MIX_2
from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import aligned, fetch_next, fill_tile
from tallyfly.kernels.cpu.vectors import convert, full, lane, load, opaque, reinterpret, store, where

LANES = 64
TOP_LEVEL = 127  # levels are signed, which more CPUs can compare
BYTE_WIRES = 8
_BAND = 16 * LANES  # rows that one RAM takes in turn, so that its wires stay in registers


class Ladders(NamedTuple):
    columns: np.ndarray
    starts: np.ndarray  # of each one's thresholds, and then their number
    thresholds: np.ndarray  # in the type that values are compared in
    missing_levels: np.ndarray


class Wires(NamedTuple):
    """Bit i of a RAM's address is set if the level at places[ram, i] in a tile is above rungs[ram, i].

    Both are padded to a multiple of BYTE_WIRES.
    """

    places: np.ndarray
    rungs: np.ndarray


class Addressing(NamedTuple):
    """A slot owns `width` cells. An address's low `kept` bits stay as they are, and a hash of it gives the rest."""

    salts: np.ndarray  # [ram, probe]
    width: int
    kept: int
    ignore_zero: bool


@helper
def climb(values: Any, ladders: Ladders, ladder: int) -> Any:
    """The levels of a vector of LANES values."""
    kind = ladders.thresholds.dtype
    level = full(kind, 0, LANES)
    one = opaque(1)
    for at in range(ladders.starts[ladder], ladders.starts[ladder + 1]):
        level = where(values > ladders.thresholds[np.uint64(at)], level + one, level)
    return where(values == values, level, ladders.missing_levels[ladder])


@kernel
def find_levels(X: np.ndarray, ladders: Ladders, levels: np.ndarray) -> None:
    tile = aligned(X.shape[1] * LANES, ladders.thresholds.dtype)
    for first in range(0, len(X), LANES):
        fill_tile(X, first, tile, LANES)
        for ladder in range(len(ladders.columns)):
            values = load(tile, ladders.columns[ladder] * LANES, LANES)
            store(levels, first * len(ladders.columns) + ladder * LANES, climb(values, ladders, ladder))


@helper
def _read_wires(levels: np.ndarray, tiles: Any, wires: Wires, ram: int, planes: np.ndarray) -> None:
    """planes[byte * _BAND + row] is a byte of the RAM's address, for the rows of these tiles."""
    places, rungs = wires
    one = opaque(1)
    none = full(np.uint8, 0, LANES)
    for byte in range(places.shape[1] // BYTE_WIRES):
        first = ram * places.shape[1] + byte * BYTE_WIRES
        own_places = load(places, first, BYTE_WIRES)
        own_rungs = load(rungs, first, BYTE_WIRES)
        for tile in range(tiles[0], tiles[1]):
            bits = none
            for i in range(BYTE_WIRES):
                is_lit = load(levels, tile * levels.shape[1] + lane(own_places, i), LANES) > lane(own_rungs, i)
                bits = where(is_lit, bits + (one << i), bits)
            store(planes, byte * _BAND + (tile - tiles[0]) * LANES, bits)


@helper
def _word(planes: np.ndarray, word: int, row: int) -> Any:
    at = 4 * word * _BAND + row
    value = full(np.uint32, 0, LANES)
    for byte in range(4):
        value = value | (convert(load(planes, at + byte * _BAND, LANES), np.uint32) << 8 * byte)
    return value


@helper
def _mix(h: Any) -> Any:
    h = (h ^ (h >> 16)) * MIX_1
    h = (h ^ (h >> 13)) * MIX_2
    return h ^ (h >> 16)


@helper
def _bucket(h: Any, n_buckets: int) -> Any:
    """h × n_buckets / 2³²."""
    if n_buckets & (n_buckets - 1):
        return convert((convert(h, np.uint64) * n_buckets) >> 32, np.uint32)
    return h >> (32 - trailing_zeros(n_buckets))


@helper
def _cells(planes: np.ndarray, row: int, addressing: Addressing, slot: int, salt: int) -> Any:
    _, width, kept, ignore_zero = addressing
    lit = _word(planes, np.int64(0), row)
    cells = (lit & ((1 << kept) - 1)) + slot * width
    h = _mix(lit ^ salt)
    for word in range(1, len(planes) // (4 * _BAND)):
        more = _word(planes, word, row)
        h = _mix(h ^ more)
        lit = lit | more
    if width >> kept > 1:
        cells = cells + (_bucket(h, width >> kept) << kept)
    signed = reinterpret(cells, np.int32)
    return where(lit > 0, signed, IGNORED) if ignore_zero else signed


@helper
def _put(out: np.ndarray, at: int, n_rows: int, values: Any, spare: np.ndarray) -> None:
    if n_rows >= LANES:
        store(out, at, values)
        return
    store(spare, 0, values)
    for row in range(n_rows):
        store(out, at + row, load(spare, row, 1))


@kernel
def tuple_codes(
    levels: np.ndarray, n_rows: int, wires: Wires, addressing: Addressing, out: np.ndarray, out_first: int
) -> None:
    """Writes the cell of each probe to out[ram * depth + probe, out_first + row], with depth = salts.shape[1].

    With no salts, the addresses themselves go to out[word * n_rams + ram, out_first + row].
    """
    n_rams, depth = addressing.salts.shape
    n_words = -(-wires.places.shape[1] // 32)
    planes = aligned(4 * n_words * _BAND, np.uint8)
    planes[:] = 0
    spare = aligned(LANES, np.int32)
    for top in range(0, n_rows, _BAND):
        height = min(_BAND, n_rows - top)
        for ram in range(n_rams):
            _read_wires(levels, (top // LANES, -(-(top + height) // LANES)), wires, ram, planes)
            for i in range(depth or n_words):
                slot = ram * depth + i if depth else i * n_rams + ram
                first = slot * out.shape[1] + out_first + top
                for row in range(0, height, LANES):
                    if depth:
                        codes = _cells(planes, row, addressing, slot, addressing.salts[ram, i])
                    else:
                        codes = reinterpret(_word(planes, i, row), np.int32)
                    below = first + row + out.shape[1]
                    fetch_next(out, below, below + LANES)
                    _put(out, first + row, height - row, codes, spare)
