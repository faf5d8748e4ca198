"""FlyHash: projection and winner-take-all in one pass over tiles of rows.

The result is defined by float32 sums in wiring order, but few of those are ever taken. A tile holds integers, whose
sums lie within a known margin of the float32 ones. Clusters that clear the k-th largest integer sum by that margin
win, those that miss it by as much lose, and only the few in between are summed in float32 and ranked.

Clusters are summed a chunk at a time. The two largest sums of each small group give a floor that k sums reach, and
few more. Those join the candidates: their sums are in pool[item * LANES + row], and their clusters in who[row, item].
"""

from typing import Any, NamedTuple

import numpy as np

from tallyfly.kernels.cpu import lanewise
from tallyfly.kernels.cpu.jit import helper, kernel, routine
from tallyfly.kernels.cpu.lanewise import LANES, WORD
from tallyfly.kernels.cpu.projection import (
    BLOCK,
    IN_DOUBT,
    MOST_BRANCHES,
    exact_sum,
    project,
    project_branches,
    project_bytes,
)
from tallyfly.kernels.cpu.select import HIGHEST_KEY, LOWEST_KEY, keep_largest, order_key
from tallyfly.kernels.cpu.tiles import aligned, fetch_next, transpose
from tallyfly.kernels.cpu.vectors import full, lane, load, store, where

_CHUNK = 8192  # clusters, whose sums stay in the second cache
_FLOOR_STEP = 8  # a floor need not be exact


class Sifting(NamedTuple):
    n_clusters: int
    k: int
    doubt: int  # see `project`
    chunk: int  # clusters, in whole blocks
    group_bits: int  # see `project`
    n_peaks: int
    is_dense: bool  # whether a word of marks holds several candidates


def sifting_for(n_clusters: int, k: int, margin: int) -> Sifting:
    n_chunks = max(1, round(n_clusters / max(_CHUNK, 32 * k)))
    n_blocks = -(-n_clusters // (n_chunks * BLOCK))  # in a chunk
    group_bits = (2 * n_blocks // (3 * k) | 1).bit_length() - 1  # for 3k to 6k peaks
    n_peaks = 2 * -(-n_blocks >> group_bits)
    chunk = n_blocks * BLOCK
    return Sifting(n_clusters, k, margin // 2 + 1, chunk, group_bits, n_peaks, WORD * k > chunk)


class Tiles(NamedTuple):
    values: np.ndarray  # [tile, column * LANES + lane]
    margins: np.ndarray  # for each lane of each tile
    n_rows: int
    rows_in_lane: int  # 2 if they are bytes
    features: np.ndarray  # [row, column] in float32, unless every margin is 0


@routine
def _collect(found: Any, n: int, first: int, rows: int, margin: Any, sifting: Sifting, marks: Any) -> None:
    """Adds those of a chunk's n sums that may yet win to the candidates. held[LANES] is the most that a row has."""
    sums, peaks, pool, who, held = found
    top = lanewise.top_of(sums)
    rank = sifting.k + -n % BLOCK  # what fills the last block may be among the peaks
    floor = lanewise.kth_largest(peaks, sifting.n_peaks, rank, np.int64(_FLOOR_STEP))
    lanewise.pad(sums, n, n)
    lanewise.mark(sums, n, max(floor, margin + (1 - top)) - margin, full(sums.dtype, top - 1, LANES), marks)
    for row in range(rows):
        start = row * (len(who) // LANES)
        stop = lanewise.list_marked(marks, n, row, first, sifting.is_dense, who, start + held[row])
        at = held[row] * LANES + row
        for i in range(start + held[row], stop):
            pool[np.uint64(at)] = sums[np.uint64((who[np.uint64(i)] - first) * LANES + row)]
            at += LANES
        held[row] = stop - start
        held[LANES] = max(held[LANES], stop - start)
    lengths = load(held, 0, LANES)
    for i in range(held[LANES]):
        store(pool, i * LANES, where(lengths > i, load(pool, i * LANES, LANES), -top))


@routine
def _settle(found: Any, own: int, n_close: int, n_losers: int, is_exact: bool, source: Any, spare: Any) -> None:
    """Ranks one lane's candidates that are too close to call by their float32 sums, and sinks the losers."""
    sums, _, pool, who, _ = found
    features, row, wiring = source
    close, keys = spare
    sunk = -lanewise.top_of(sums)
    low = HIGHEST_KEY
    high = LOWEST_KEY
    for i in range(n_close):
        cluster = np.int64(who[np.uint64(own * (len(who) // LANES) + close[i])])
        key = 0 if is_exact else order_key(exact_sum(features, row, wiring, cluster)[0])
        keys[i] = key
        low = min(low, key)
        high = max(high, key)
        pool[np.uint64(close[i] * LANES + own)] = sunk
    keep_largest(keys, close, n_close, n_close - n_losers, low, high)
    for i in range(n_close - n_losers):
        pool[np.uint64(close[i] * LANES + own)] = -1 - sunk


@helper
def _write_winners(found: Any, own: int, least: int, winners: np.ndarray) -> None:
    """One lane's candidates that reach `least`. Each of the others is overwritten by the next."""
    pool, who = found[2:4]
    first = own * (len(who) // LANES)
    n = 0
    for i in range(len(winners)):  # a fixed length, which unrolls
        winners[np.uint64(n)] = who[np.uint64(first + i)]
        n += pool[np.uint64(i * LANES + own)] >= least
    i = len(winners)
    while n < len(winners):
        winners[np.uint64(n)] = who[np.uint64(first + i)]
        n += pool[np.uint64(i * LANES + own)] >= least
        i += 1


@routine
def _name_cells(patterns: np.ndarray, own: int, source: Any, winners: np.ndarray, doubtful: np.ndarray) -> None:
    """Patterns that are in doubt are put right afterwards, so that the first loop has no branch."""
    features, row, wiring = source
    n_branches = len(wiring[2]) - 1
    n_doubtful = np.int64(0)
    for i in range(len(winners)):
        cluster = np.int64(winners[i])
        pattern = np.int64(patterns[np.uint64(cluster * LANES + own)])
        winners[i] = cluster << n_branches | pattern & ~IN_DOUBT
        doubtful[np.uint64(n_doubtful)] = i
        n_doubtful += pattern >> MOST_BRANCHES
    for i in doubtful[:n_doubtful]:
        cluster = np.int64(winners[np.uint64(i)] >> n_branches)
        winners[np.uint64(i)] = cluster << n_branches | exact_sum(features, row, wiring, cluster)[1]


@helper
def _find_candidates(tiles: Tiles, number: int, wiring: Any, sifting: Sifting, scratch: Any) -> None:
    parts, marks, patterns, _ = scratch
    tile = tiles.values[number]
    n_parts = tiles.rows_in_lane
    rows = min(n_parts * LANES, tiles.n_rows - number * n_parts * LANES)
    margin = load(tiles.margins, number * LANES, LANES)
    for part in range(n_parts):
        _, peaks, _, _, held = parts[part]
        lanewise.pad(peaks, np.int64(0), sifting.n_peaks)
        store(held, 0, full(np.int32, 0, WORD))
    for first in range(0, sifting.n_clusters, sifting.chunk):
        n = min(sifting.chunk, sifting.n_clusters - first)
        blocks = first // BLOCK, -(-(first + n) // BLOCK), sifting.group_bits
        if n_parts == 2:
            project_bytes(tile, wiring, blocks, parts[0][:2], parts[1][:2])
        elif len(wiring[2]) == 1:
            project(tile, wiring, blocks, parts[0][:2])
        else:
            project_branches(tile, wiring, blocks, parts[0][:2], sifting.doubt, patterns)
        for part in range(n_parts):
            _collect(parts[part], n, first, -((part - rows) // n_parts), margin, sifting, marks)


@helper
def _choose(tiles: Tiles, number: int, wiring: Any, k: int, scratch: Any, winners: np.ndarray, target: Any) -> None:
    """Writes winners[row in the tile]. Meanwhile it fetches out[slot, at + row], where they are to go."""
    out, at = target
    parts, marks, patterns, spare = scratch
    n_parts = tiles.rows_in_lane
    margin = load(tiles.margins, number * LANES, LANES)
    for part in range(n_parts):
        found = parts[part]
        _, _, pool, _, held = found
        longest = np.int64(held[LANES])
        lanewise.pad(pool, longest, longest)
        level = lanewise.kth_largest(pool, longest, k, np.int64(1))
        n_losers = lanewise.count_reaching(pool, longest, level - margin) - k
        lanewise.mark(pool, longest, level - margin, level + margin, marks)
        for own in range(-((part - len(winners)) // n_parts)):
            row = own * n_parts + part
            source = tiles.features, number * LANES + own, wiring
            if lane(n_losers, own):
                zero = np.int64(0)
                n_close = lanewise.list_marked(marks, longest, own, zero, np.bool_(False), spare[0], zero)
                _settle(found, own, n_close, np.int64(lane(n_losers, own)), lane(margin, own) == 0, source, spare)
            _write_winners(found, own, np.int64(lane(level - margin, own)), winners[row])
            if len(wiring[2]) > 1:
                _name_cells(patterns, own, source, winners[row], spare[0])
            for slot in range(row, len(out), LANES):
                fetch_next(out, slot * out.shape[1] + at, slot * out.shape[1] + at + LANES)


@kernel
def _new_found(tiles: np.ndarray, sifting: Sifting, room: int) -> Any:
    """For the rows in one byte of the lanes, or in all: a chunk's sums, peaks, pool, who and held."""
    sums = aligned((sifting.chunk + WORD) * LANES, tiles.dtype)
    peaks = aligned((sifting.n_peaks + WORD) * LANES, tiles.dtype)
    return sums, peaks, aligned(room * LANES, tiles.dtype), aligned(room * LANES, np.int32), aligned(WORD, np.int32)


@kernel
def fly_winners(tiles: Tiles, wiring: Any, sifting: Sifting, winners: np.ndarray, out: np.ndarray, at: int) -> None:
    """Writes each row's winning cells, ascending, to winners[row].

    If `out` has any slots, `winners` is scratch for one tile, and they go to out[slot, at + row].
    """
    n_parts = tiles.rows_in_lane
    room = (sifting.n_clusters // WORD + 2 | 1) * WORD  # odd, or rows of `who` would collide in the cache
    parts = _new_found(tiles.values, sifting, room), _new_found(tiles.values, sifting, room * (n_parts - 1))
    marks = aligned(room // WORD * LANES, np.uint64), aligned(room // WORD * LANES, np.uint64)
    spare = aligned(room, np.int32), aligned(room, np.int64)
    scratch = parts, marks, aligned(room * LANES, np.uint8), spare
    for number in range(len(tiles.values)):
        first = number * n_parts * LANES
        start = 0 if len(out) else first
        own = winners[start : start + min(n_parts * LANES, tiles.n_rows - first)]
        _find_candidates(tiles, number, wiring, sifting, scratch)
        _choose(tiles, number, wiring, sifting.k, scratch, own, (out, at + first))
        if len(out):
            transpose(own, np.int64(0), len(own), out, at + first, out.shape[1])
