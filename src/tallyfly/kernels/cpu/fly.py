"""FlyHash: projection and winner-take-all in one pass over tiles of 32 rows.

The result is defined by float32 sums in wiring order, but few of those are ever taken. Each row is rounded to
integers, whose sums are twice as many to a vector and lie within a known margin of the float32 ones. Cells that
clear the k-th largest integer sum by that margin win, those that miss it by as much lose, and only the few in
between are summed in float32 and ranked.

wiring[block, t, j] is input t of cell block * BLOCK + j, as column * STEP, plus 1 if it is subtracted. The cells of a
block add their first n_added[block] inputs and subtract the rest. Scratch arrays are laid out [item * LANES + row].
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tallyfly.kernels.cells import N_ALARMS
from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.select import HIGHEST_KEY, LOWEST_KEY, keep_largest, order_key
from tallyfly.kernels.cpu.tiles import aligned, fill_tile
from tallyfly.kernels.cpu.vectors import bitmask, convert, full, load, reinterpret, store, where

LANES = 32
BLOCK = 8
STEP = 8  # so that x86 addressing scales an index to its column's offset for free
NARROW_FAN_IN = 160  # beyond this, 16-bit sums leave too many cells undecided
NARROW_COUNT = 2**14 - 1
LARGEST = float(np.finfo(np.float32).max)


def pack_wiring(inputs: np.ndarray, subtracts: np.ndarray, n_columns: int) -> np.ndarray:
    """Lays out (cells, fan-in) column numbers for `fly_winners`."""
    packed = np.empty((-(-len(inputs) // BLOCK) * BLOCK, inputs.shape[1]), np.uint32)
    packed[: len(inputs)] = inputs * STEP + subtracts
    packed[len(inputs) :] = subtracts[-1]
    dtype = np.uint16 if n_columns * STEP <= 2**16 else np.uint32
    return np.ascontiguousarray(packed.reshape(-1, BLOCK, inputs.shape[1]).transpose(0, 2, 1), dtype)


def rounding_for(fan_in: int, k: int) -> tuple[np.ndarray, int]:
    """The largest integer sum (in an array of the sums' type), and how far two sums may be out of order.

    Rounding moves each input by at most 1/2, and each float32 addition errs by at most 2⁻²⁴ of the largest sum.
    """
    narrow = fan_in <= NARROW_FAN_IN and k <= NARROW_COUNT
    limit = np.array([32000], np.int16) if narrow else np.array([2**22], np.int32)
    return limit, fan_in + int(2.1 * fan_in * int(limit[0]) * 2.0**-24) + 1


@helper
def scaled(value: float, centre: float, gain: float, reach: float) -> float:
    value = (value - centre) * gain
    return -reach if value < -reach else reach if value > reach else value


@helper
def as_feature(value: float) -> Any:
    return np.float32(min(max(value, -LARGEST), LARGEST) if value == value else 0.0)


@kernel
def standardise(
    X: np.ndarray, centre: np.ndarray, gain: np.ndarray, reach: np.ndarray, by_row: bool, alarm: float, out: np.ndarray
) -> None:
    """Centres, scales and clips in float64 and rounds once to float32. A missing value becomes 0.

    An `alarm` is written after the features of any row that is clipped.
    """
    values = np.empty(X.shape[1])
    for row in range(len(X)):
        for column in range(len(values)):
            values[column] = scaled(X[row, column], centre[column], gain[column], reach[column])
        if alarm:
            clipped = False
            for column in range(len(values)):
                clipped |= abs(values[column]) >= reach[column]
            if clipped:
                out[row, len(values) : len(values) + N_ALARMS] = alarm
        mean = 0.0
        if by_row:
            present = 0
            for value in values:
                mean += value if value == value else 0.0
                present += value == value
            mean /= present
        for column in range(len(values)):
            out[row, column] = as_feature(values[column] - mean)


@helper
def _round_tile(floats: np.ndarray, tile: np.ndarray, fan_in: int, repeats: int, limit: int) -> int:
    """Scales each lane by a power of two so that no sum passes `limit`. Returns the lanes that lost nothing."""
    zero = full(np.float32, 0, LANES)
    largest, total = zero, zero
    for at in range(0, len(floats), LANES):
        size = max(load(floats, at, LANES), zero - load(floats, at, LANES))
        largest, total = max(largest, size), total + size
    reach = max(min(largest * fan_in, total * (1.1 * repeats)), 1e-30)
    exponent = reinterpret(reach * (1 / limit), np.int32) >> 23
    scale = reinterpret((full(np.int32, 253, LANES) - exponent) << 23, np.float32)
    scale = where(reach < 1e38, scale, 0)  # sums may overflow, so leave every cell undecided
    lossy = zero > zero
    for at in range(0, len(floats), LANES):
        value = load(floats, at, LANES)
        exact = convert(value, np.float64) * convert(scale, np.float64)
        nearest = (exact + 1.5 * 2.0**52) - 1.5 * 2.0**52
        lossy = lossy | (nearest > exact) | (nearest < exact)
        store(tile, at, convert(nearest, np.int32))
    return bitmask(scale > 0) & ~bitmask(lossy)


@helper
def _project(tile: np.ndarray, wiring: np.ndarray, n_added: np.ndarray, sums: np.ndarray, peaks: np.ndarray) -> None:
    """Every cell's sum, and the maximum of each block."""
    unit = LANES // STEP
    for block in range(len(wiring)):
        a = b = c = d = e = f = g = h = full(tile.dtype, 0, LANES)
        for t in range(n_added[block]):
            a = a + load(tile, wiring[block, t, 0] * unit, LANES)
            b = b + load(tile, wiring[block, t, 1] * unit, LANES)
            c = c + load(tile, wiring[block, t, 2] * unit, LANES)
            d = d + load(tile, wiring[block, t, 3] * unit, LANES)
            e = e + load(tile, wiring[block, t, 4] * unit, LANES)
            f = f + load(tile, wiring[block, t, 5] * unit, LANES)
            g = g + load(tile, wiring[block, t, 6] * unit, LANES)
            h = h + load(tile, wiring[block, t, 7] * unit, LANES)
        for t in range(n_added[block], wiring.shape[1]):
            a = a - load(tile, wiring[block, t, 0] * unit - unit, LANES)
            b = b - load(tile, wiring[block, t, 1] * unit - unit, LANES)
            c = c - load(tile, wiring[block, t, 2] * unit - unit, LANES)
            d = d - load(tile, wiring[block, t, 3] * unit - unit, LANES)
            e = e - load(tile, wiring[block, t, 4] * unit - unit, LANES)
            f = f - load(tile, wiring[block, t, 5] * unit - unit, LANES)
            g = g - load(tile, wiring[block, t, 6] * unit - unit, LANES)
            h = h - load(tile, wiring[block, t, 7] * unit - unit, LANES)
        for j, total in enumerate((a, b, c, d, e, f, g, h)):
            store(sums, (block * BLOCK + j) * LANES, total)
        store(peaks, block * LANES, max(max(max(a, b), max(c, d)), max(max(e, f), max(g, h))))


@helper
def _kth_largest(values: np.ndarray, n: int, k: int, top: int) -> Any:
    """For each lane, the k-th largest of n values in (-top, top), fixed one bit at a time with no branch."""
    zero = full(values.dtype, 0, LANES)
    level, step = zero - top, top
    while step:
        trial, count = level + step, zero
        for start in range(0, n, NARROW_COUNT + 1):  # capping after each stretch keeps a 16-bit count from wrapping
            stop, other = min(n, start + NARROW_COUNT + 1), zero
            for i in range(start, stop - 1, 2):
                count = where(load(values, i * LANES, LANES) >= trial, count + 1, count)
                other = where(load(values, (i + 1) * LANES, LANES) >= trial, other + 1, other)
            if stop % 2:
                count = where(load(values, (stop - 1) * LANES, LANES) >= trial, count + 1, count)
            count = min(count + other, k)
        level, step = where(count >= k, trial, level), step >> 1
    return level


@helper
def _floor(sums: np.ndarray, peaks: np.ndarray, n_cells: int, k: int, top: int) -> Any:
    """For each lane, a level that k cells reach, and not many more."""
    groups = n_cells // BLOCK
    if 2 * groups < 3 * k:
        return _kth_largest(sums, n_cells, k, top)
    while groups >= 8 * k:
        groups //= 2
        for at in range(0, groups * LANES, LANES):
            store(peaks, at, max(load(peaks, at, LANES), load(peaks, at + groups * LANES, LANES)))
    return _kth_largest(peaks, groups, k, top)


@helper
def _find_hits(sums: np.ndarray, n_cells: int, floor: Any, lanes: int, live: np.ndarray, hits: np.ndarray) -> Any:
    """Lists the places in `sums` that reach their lane's floor. Writes ahead rather than branch."""
    n_live = np.uint64(0)
    for cell in range(n_cells):
        passed = bitmask(load(sums, cell * LANES, LANES) >= floor) & lanes
        live[n_live] = cell << LANES | passed
        n_live += np.uint64(passed != 0)
    n = np.uint64(0)
    for entry in live[:n_live]:
        first, passed = (entry >> LANES) * LANES, entry & (2**LANES - 1)
        while passed:
            for _ in range(3):
                hits[n] = first + trailing_zeros(passed)
                n += np.uint64(passed != 0)
                passed &= passed - 1
    return np.int64(n)


@helper
def _deal(hits: np.ndarray, sums: np.ndarray, top: int, held: np.ndarray, pool: np.ndarray, who: np.ndarray) -> int:
    """Deals the hits to their lanes, pads the lanes to one length, and returns it."""
    held[:] = 0
    for hit in hits:
        lane = np.uint64(hit % LANES)
        at = np.uint64(held[lane] * LANES) + lane
        pool[at], who[at] = sums[hit], hit // LANES
        held[lane] += 1
    longest, lengths = 0, load(held, 0, LANES)
    for length in held:
        longest = max(longest, length)
    for i in range(longest):
        store(pool, i * LANES, where(lengths > i, load(pool, i * LANES, LANES), -top))
    return longest


@helper
def exact_sum(features: np.ndarray, row: int, wiring: np.ndarray, cell: int) -> Any:
    block, j = np.uint64(cell // BLOCK), np.uint64(cell % BLOCK)
    total = np.float32(0)
    for t in range(wiring.shape[1]):
        value = features[np.uint64(row), np.uint64(wiring[block, t, j] // STEP)]
        total += -value if wiring[block, t, j] & 1 else value
    return total


@kernel
def activations(features: np.ndarray, wiring: np.ndarray, out: np.ndarray) -> None:
    """Every cell's float32 sum for one row: quicker than a tile that would be nearly empty."""
    signed = np.empty(len(features) * STEP, np.float32)
    signed[::STEP], signed[1::STEP] = features, -features
    for block in range(len(wiring)):
        a = b = c = d = e = f = g = h = np.float32(0)
        for t in range(wiring.shape[1]):
            a, b = a + signed[wiring[block, t, 0]], b + signed[wiring[block, t, 1]]
            c, d = c + signed[wiring[block, t, 2]], d + signed[wiring[block, t, 3]]
            e, f = e + signed[wiring[block, t, 4]], f + signed[wiring[block, t, 5]]
            g, h = g + signed[wiring[block, t, 6]], h + signed[wiring[block, t, 7]]
        for j, total in enumerate((a, b, c, d, e, f, g, h)):
            out[np.uint64(block * BLOCK + j)] = total


@kernel
def fly_winners(
    features: np.ndarray,
    wiring: np.ndarray,
    n_added: np.ndarray,
    n_cells: int,
    repeats: int,
    limit: np.ndarray,
    margin: int,
    out: np.ndarray,
) -> None:
    """Writes each row's winning cells to `out`, ascending. A cell reads one column at most `repeats` times."""
    k, size, kind = out.shape[1], len(wiring) * BLOCK * LANES, limit.dtype
    top = 2**15 if limit.itemsize == 2 else 2**23
    floats, tile = aligned(features.shape[1] * LANES, np.float32), aligned(features.shape[1] * LANES, kind)
    sums, peaks, pool = aligned(size, kind), aligned(size // BLOCK, kind), aligned(size, kind)
    hits, who = np.empty(size + 1, np.uint32), np.empty(size, np.uint32)
    live, keys, ids = np.empty(n_cells, np.int64), np.empty(n_cells, np.int64), np.empty(n_cells, np.int64)
    held, levels = np.empty(LANES, np.int32), np.empty(LANES, np.int32)
    for first in range(0, len(features), LANES):
        rows = fill_tile(features, first, floats, LANES)
        lossless = _round_tile(floats, tile, wiring.shape[1], repeats, limit[0])
        _project(tile, wiring, n_added, sums, peaks)
        floor = _floor(sums, peaks, n_cells, k, top) - margin
        n_hits = _find_hits(sums, n_cells, floor, (1 << rows) - 1, live, hits)
        longest = _deal(hits[:n_hits], sums, top, held, pool, who)
        store(levels, 0, _kth_largest(pool, longest, k, top))
        for lane in range(rows):
            slack = 0 if lossless >> lane & 1 else margin
            n = np.uint64(0)
            for i in range(held[lane]):
                at = np.uint64(i * LANES + lane)
                keys[n], ids[n] = pool[at] - levels[lane], who[at]
                n += np.uint64(pool[at] - levels[lane] >= -slack)
            if np.int64(n) > k:
                low, high = HIGHEST_KEY, LOWEST_KEY
                for i in range(np.int64(n)):
                    if keys[i] > slack:
                        keys[i] = HIGHEST_KEY
                    else:
                        if slack:
                            keys[i] = order_key(exact_sum(features, first + lane, wiring, ids[i]))
                        low, high = min(low, keys[i]), max(high, keys[i])
                keep_largest(keys, ids, np.int64(n), k, low, high)
            for i in range(k):
                out[first + lane, i] = ids[i]
