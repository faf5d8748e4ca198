"""The terms of sliding tuples, for a tile of rows at once. encoders/sliding.py says what they are.

Arrays are laid out [item * LANES + row]. A tile is float32 whatever the rows were, so most of this is compiled once.
"""

from typing import Any, NamedTuple

import numpy as np

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import aligned, fill_tile
from tallyfly.kernels.cpu.vectors import SQUARE, convert, full, load, square_root, store, transpose_square, where

LANES = 32
TUPLE_SIZE = 4
N_ADDRESSES = 2**TUPLE_SIZE - 1  # address 0 is not counted
HIGHEST_TERM = 127  # of int8
FRACTION_BITS = 32
_MOST_ADDRESSES = 255  # that are counted at once, in bytes
_MOST_RECENT = (2**16 - 1) // 9  # that are pooled in 16 bits, at the greatest weight, before they move to 32


class Wiring(NamedTuple):
    features: np.ndarray  # [tuple, bit, 2]: what a bit reads at the first place; the same twice for a lone value
    thresholds: np.ndarray  # float32[tuple, bit]
    places: np.ndarray  # [tuple, 2]: how many places it takes, down and across
    regions: np.ndarray  # [tuple, 2]
    strides: tuple[int, int]  # in features, of one place down and of one across


@helper
def _scale(tile: np.ndarray, centres: np.ndarray, gains: np.ndarray, out: np.ndarray) -> None:
    for feature in range(len(centres)):
        for at in range(feature * LANES, (feature + 1) * LANES, SQUARE):
            values = convert(load(tile, at, SQUARE), np.float64)
            store(out, at, (values - centres[feature]) * gains[feature])


@helper
def _wire(wiring: Wiring, number: int, bit: int) -> Any:
    first, second = wiring.features[number, bit, 0], wiring.features[number, bit, 1]
    return first * LANES, second * LANES, wiring.thresholds[number, bit]


@helper
def _address(tile: np.ndarray, wires: Any, shift: int) -> Any:
    """Of one tuple, moved on by `shift` entries of the tile. A comparison with NaN is false."""
    address = full(np.uint8, 0, LANES)
    for bit in range(TUPLE_SIZE):
        first, second, threshold = wires[bit]
        values = load(tile, first + shift, LANES)
        if second != first:
            values = values - load(tile, second + shift, LANES)
        address = where(values > threshold, address + (1 << bit), address)
    return address


@helper
def _patch_start(patch: int, n_places: int, n_regions: int) -> int:
    return (patch * n_places + n_regions) // (2 * n_regions)


@helper
def _count(addresses: np.ndarray, n: int, seen: np.ndarray) -> None:
    """seen[address - 1] = how often it is among the first n."""
    for address in range(1, N_ADDRESSES + 1, 5):  # five at a time share a load
        a = b = c = d = e = full(np.uint8, 0, LANES)
        for at in range(0, n * LANES, LANES):
            some = load(addresses, at, LANES)
            a = where(some == address, a + 1, a)
            b = where(some == address + 1, b + 1, b)
            c = where(some == address + 2, c + 1, c)
            d = where(some == address + 3, d + 1, d)
            e = where(some == address + 4, e + 1, e)
        found = a, b, c, d, e
        for i in range(5):
            store(seen, (address - 1 + i) * LANES, found[i])


@helper
def _weight(patch: int, region: int) -> int:
    """A region weighs its own two patches by 3, and the patch on either side by 1."""
    return 3 if patch // 2 == region else 1


@helper
def _pool(seen: np.ndarray, down: int, across: int, regions: np.ndarray, counts: np.ndarray) -> None:
    """Adds what was seen in patch (down, across) to counts[region, address - 1]."""
    for y in range(max(0, (down - 1) // 2), min(regions[0], (down + 3) // 2)):
        for x in range(max(0, (across - 1) // 2), min(regions[1], (across + 3) // 2)):
            weight = _weight(down, y) * _weight(across, x)
            start = (y * regions[1] + x) * N_ADDRESSES * LANES
            for at in range(0, N_ADDRESSES * LANES, LANES):
                store(counts, start + at, load(counts, start + at, LANES) + load(seen, at, LANES) * weight)


@helper
def _move(recent: np.ndarray, counts: np.ndarray) -> None:
    for at in range(0, len(counts), LANES):
        store(counts, at, load(counts, at, LANES) + convert(load(recent, at, LANES), np.int32))
        store(recent, at, full(np.uint16, 0, LANES))


@helper
def _slide(tile: np.ndarray, wiring: Wiring, number: int, scratch: Any, counts: np.ndarray) -> None:
    """Counts one tuple's addresses, patch by patch."""
    addresses, seen, recent = scratch
    n_recent = 0
    places = wiring.places[number]
    regions = wiring.regions[number]
    wires = _wire(wiring, number, 0), _wire(wiring, number, 1), _wire(wiring, number, 2), _wire(wiring, number, 3)
    for down in range(2 * regions[0]):
        top = _patch_start(down, places[0], regions[0])
        bottom = _patch_start(down + 1, places[0], regions[0])
        for across in range(2 * regions[1]):
            left = _patch_start(across, places[1], regions[1])
            right = _patch_start(across + 1, places[1], regions[1])
            waiting = 0
            for y in range(top, bottom):
                for x in range(left, right):
                    shift = (y * wiring.strides[0] + x * wiring.strides[1]) * LANES
                    store(addresses, waiting * LANES, _address(tile, wires, shift))
                    waiting += 1
                    if waiting == _MOST_ADDRESSES or (y == bottom - 1 and x == right - 1):
                        _count(addresses, waiting, seen)
                        if n_recent + waiting > _MOST_RECENT:
                            _move(recent, counts)
                            n_recent = 0
                        _pool(seen, down, across, regions, recent)
                        n_recent += waiting
                        waiting = 0
    _move(recent, counts)


@helper
def _roots(counts: np.ndarray, square: int, factors: np.ndarray, roots: np.ndarray) -> None:
    """Scales each row's counts to add up to at most `square`, and takes their roots. Every step rounds down."""
    totals = full(np.int64, 0, LANES)
    for at in range(0, len(counts), LANES):
        totals = totals + convert(load(counts, at, LANES), np.int64)
    store(factors, 0, totals)
    for row in range(LANES):
        factors[row] = (square << FRACTION_BITS) // max(factors[row], 1)
    for at in range(0, len(counts), SQUARE):
        scaled = convert(load(counts, at, SQUARE), np.int64) * load(factors, at % LANES, SQUARE)
        squares = min(convert(scaled >> FRACTION_BITS, np.int32), HIGHEST_TERM**2)
        store(roots, at, convert(square_root(convert(squares, np.float32)), np.int32))  # exact, at this size


@helper
def _untile(roots: np.ndarray, out: np.ndarray) -> None:
    """out[row, term] = roots[term * LANES + row]."""
    n_rows, n_terms = out.shape
    whole_rows = n_rows - n_rows % SQUARE
    whole_terms = n_terms - n_terms % SQUARE
    for row in range(0, whole_rows, SQUARE):
        for term in range(0, whole_terms, SQUARE):
            transpose_square(roots, term * LANES + row, LANES, out, row * n_terms + term, n_terms)
    for row in range(n_rows):
        for term in range(whole_terms if row < whole_rows else 0, n_terms):
            out[np.uint64(row), np.uint64(term)] = roots[np.uint64(term * LANES + row)]


@kernel
def _tile_terms(tile: np.ndarray, wiring: Wiring, square: int, scratch: Any, out: np.ndarray) -> None:
    for_sliding, counts, factors, roots = scratch
    regions = wiring.regions
    counts[:] = 0
    start = 0
    for number in range(len(regions)):
        stop = start + regions[number, 0] * regions[number, 1] * N_ADDRESSES * LANES
        _slide(tile, wiring, number, for_sliding, counts[start:stop])
        start = stop
    _roots(counts, square, factors, roots)
    _untile(roots, out)


@kernel
def sliding_terms(
    X: np.ndarray, centres: np.ndarray, gains: np.ndarray, wiring: Wiring, square: int, out: np.ndarray
) -> None:
    """Writes int8 out[row, term]. There is a centre and a gain for each feature."""
    n_terms = out.shape[1]
    raw = aligned(X.shape[1] * LANES, X.dtype)
    tile = aligned(X.shape[1] * LANES, np.float32)
    addresses = aligned(_MOST_ADDRESSES * LANES, np.uint8)
    seen = aligned(N_ADDRESSES * LANES, np.uint16)
    recent = aligned(n_terms * LANES, np.uint16)
    recent[:] = 0
    counts = aligned(n_terms * LANES, np.int32)
    factors = aligned(LANES, np.int64)
    roots = aligned(n_terms * LANES, np.int8)
    scratch = (addresses, seen, recent), counts, factors, roots
    for first in range(0, len(X), LANES):
        fill_tile(X, first, raw, LANES)
        _scale(raw, centres, gains, tile)
        _tile_terms(tile, wiring, square, scratch, out[first : first + LANES])
