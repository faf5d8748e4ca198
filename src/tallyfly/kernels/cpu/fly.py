"""FlyHash: projection and winner-take-all in one pass over tiles of 32 rows.

The result is defined by float32 sums in wiring order, but few of those are ever taken. Each row is rounded to
integers, whose sums are twice as many to a vector and lie within a known margin of the float32 ones. Cells that
clear the k-th largest integer sum by that margin win, those that miss it by as much lose, and only the few in
between are summed in float32 and ranked.

Sums are kept only if they reach a floor, which is guessed from a pilot of the first cells. If fewer than k reach it,
the tile is done again with every cell in the pilot.
"""

from typing import Any, NamedTuple

import numpy as np

from tallyfly.kernels.cpu import lanewise
from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.lanewise import LANES, NARROW_COUNT, WORD
from tallyfly.kernels.cpu.projection import BLOCK, exact_sum, project
from tallyfly.kernels.cpu.select import HIGHEST_KEY, LOWEST_KEY, keep_largest, order_key
from tallyfly.kernels.cpu.tiles import aligned, fill_tile
from tallyfly.kernels.cpu.vectors import bitmask, convert, full, lane, load, reinterpret, store, where

NARROW_FAN_IN = 160  # beyond this, 16-bit sums leave too many cells undecided
_LANE_NUMBERS = np.arange(LANES)


class Tiling(NamedTuple):
    n_features: int  # the other columns are constants
    n_cells: int
    k: int
    repeats: int  # how often a cell may read one column
    limit: np.ndarray  # the largest integer sum, in an array of the sums' type
    margin: int  # how far two sums may be out of order
    pilot_blocks: int
    pilot_rank: int  # how many of its cells the floor lets through


def tiling_for(n_features: int, n_cells: int, k: int, fan_in: int, repeats: int) -> Tiling:
    """Rounding moves each input by at most 1/2, and each float32 addition errs by at most 2⁻²⁴ of the largest sum."""
    narrow = fan_in <= NARROW_FAN_IN and k <= NARROW_COUNT
    limit = np.array([32000], np.int16) if narrow else np.array([2**22], np.int32)
    margin = fan_in + int(2.1 * fan_in * int(limit[0]) * 2.0**-24) + 1
    n_blocks = -(-n_cells // BLOCK)
    # A quarter of the cells holds this many of the winners for about one row in 5,000.
    pilot = (-(-n_blocks // 4), round(k / 4 + 1.5 * k**0.5) + 2) if n_cells >= max(4096, 48 * k) else (n_blocks, k)
    return Tiling(n_features, n_cells, k, repeats, limit, margin, *pilot)


@helper
def _round_tile(floats: np.ndarray, tile: np.ndarray, fan_in: int, tiling: Tiling) -> Any:
    """Scales each lane by a power of two so that no sum passes the limit. Returns its margin: 0 if nothing was lost."""
    zero = full(np.float32, 0, LANES)
    largest = zero
    total = zero
    offset = zero
    for at in range(0, len(floats), LANES):
        size = max(load(floats, at, LANES), zero - load(floats, at, LANES))
        if at < tiling.n_features * LANES:
            largest = max(largest, size)
            total = total + size
        else:  # a cell reads one constant
            offset = max(offset, size)
    reach = max(min(largest * fan_in, total * (1.1 * tiling.repeats)) + offset, 1e-30)
    exponent = reinterpret(reach * (1 / tiling.limit[0]), np.int32) >> 23
    scale = reinterpret((full(np.int32, 253, LANES) - exponent) << 23, np.float32)
    scale = where(reach < 1e38, scale, 0)  # sums may overflow, so leave every cell undecided
    lossy = reach >= 1e38
    for at in range(0, len(floats), LANES):
        exact = convert(load(floats, at, LANES), np.float64) * convert(scale, np.float64)
        nearest = (exact + 1.5 * 2.0**52) - 1.5 * 2.0**52
        lossy = lossy | (nearest > exact) | (nearest < exact)
        store(tile, at, convert(nearest, np.int32))
    return where(lossy, full(tile.dtype, tiling.margin, LANES), 0)


@helper
def _settle(hands: Any, own: int, level: int, margin: int, n_losers: int, exact: Any, spare: np.ndarray) -> None:
    """Ranks one lane's cells within `margin` of its k-th largest sum by their float32 sums, and sinks the losers."""
    held, pool, who = hands
    features, row, wiring = exact
    close = spare[0]
    keys = spare[1]
    n = 0
    low = HIGHEST_KEY
    high = LOWEST_KEY
    for i in range(held[own]):
        at = np.uint64(i * LANES + own)
        if np.uint64(pool[at] - level + margin) <= np.uint64(2 * margin):
            close[n] = at
            pool[at] = level - margin - 1
            n += 1
    for i in range(n):
        keys[i] = key = order_key(exact_sum(features, row, wiring, who[close[i]])) if margin else 0
        low, high = min(low, key), max(high, key)
    keep_largest(keys, close, n, n - n_losers, low, high)
    for at in close[: n - n_losers]:
        pool[at] = level


@helper
def _write(chosen: np.ndarray, first: int, rows: int, by_slot: bool, out: np.ndarray) -> None:
    k = out.shape[1 - by_slot]
    if by_slot and rows == LANES:
        for slot in range(k):
            store(out, slot * out.shape[1] + first, load(chosen, slot * LANES, LANES))
        return
    for row in range(first, first + rows):
        for slot in range(k):
            at = (np.uint64(slot), np.uint64(row)) if by_slot else (np.uint64(row), np.uint64(slot))
            out[at] = chosen[np.uint64(slot * LANES + row - first)]


@kernel
def fly_winners(features: np.ndarray, wired: Any, tiling: Tiling, by_slot: bool, out: np.ndarray, at: int) -> None:
    """Writes each row's winning cells, ascending, to out[at + row, slot], or `by_slot` to out[slot, at + row]."""
    wiring = wired[0]
    n_cells = tiling.n_cells
    k = tiling.k
    kind = tiling.limit.dtype
    top = 2**15 if tiling.limit.itemsize == 2 else 2**23
    size = len(wiring) * BLOCK * LANES
    floats = aligned(features.shape[1] * LANES, np.float32)
    tile = aligned(features.shape[1] * LANES, kind)
    sums = aligned(size, kind)
    pool = aligned(size, kind)
    held = aligned(LANES, np.int32)
    hits = aligned(size + lanewise.WRITTEN_AHEAD, np.uint32)
    words = aligned(n_cells + WORD, np.uint64)
    hands = (held, pool, aligned(size, np.uint32))
    spare = np.empty((2, n_cells), np.int64)
    floors = aligned(WORD, kind)
    chosen = aligned((k + 1) * LANES, np.int32)
    lanes = convert(load(_LANE_NUMBERS, 0, LANES), np.int32)
    guess = full(kind, 0, LANES)
    for first in range(0, len(features), LANES):
        rows = fill_tile(features, first, floats, LANES)
        margin = _round_tile(floats, tile, wiring.shape[1], tiling)
        for n_blocks, rank in ((tiling.pilot_blocks, tiling.pilot_rank), (len(wiring), k)):
            held[:] = 0
            for block in range(0, len(wiring), n_blocks):
                project(tile, wired, block, min(block + n_blocks, len(wiring)), sums)
                n = min(n_blocks * BLOCK, n_cells - block * BLOCK)
                if block == 0:
                    guess = lanewise.floor_for(sums, n, rank, top, pool)
                    for half in (0, LANES):
                        store(floors, half, where(lanes < rows, guess - margin, top - 1))
                lanewise.deal(hits, lanewise.find_hits(sums, n, floors, words, hits), sums, block * BLOCK, hands)
            longest = lanewise.pad(hands, top)
            level = lanewise.kth_largest(pool, longest, k, top)
            if not bitmask((level < guess) & (lanes < rows)):
                break
        least = where(lanes < rows, level - margin, top - 1)
        n_losers = lanewise.count_reaching(pool, longest, least) - k
        for i in range(rows):
            if lane(n_losers, i):
                exact = features, first + i, wiring
                _settle(hands, i, lane(level, i), lane(margin, i), lane(n_losers, i), exact, spare)
        lanewise.choose(hands, longest, least, lanes, hits, chosen)
        _write(chosen, at + first, rows, by_slot, out)
