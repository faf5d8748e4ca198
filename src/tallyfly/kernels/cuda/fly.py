"""FlyHash: projection and winner-take-all in one kernel. A block has a tile of WARP rows, and as many warps.

Clusters and their `wiring` are as on the CPU; see kernels/cpu/projection.py.

It takes the clusters a RUN at a time, in two turns. First each lane is a row and each warp sums BLOCK of them, so that
every read of the tile is one whole column, with no bank conflict. Then each warp is a row, and sifts that row's
sums into its pool. Sums pass from one turn to the next in shared memory, and go nowhere else.

Shared memory holds sums[row, RUN + 1], then tile[column, row], then the pools. A tile or pools that do not fit
stay in main memory.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from tallyfly.kernels.cpu.projection import BLOCK
from tallyfly.kernels.cuda import launching, select, warp
from tallyfly.kernels.cuda.jit import WARP, helper, kernel
from tallyfly.kernels.cuda.select import RUN, keep_largest, make_room

assert RUN == BLOCK * WARP, "the warps must sum one run between them"
_PITCH = RUN + 1  # odd, so that the rows' sums for one cell are in different banks
_SUMS = WARP * _PITCH
_LOWEST_KEY = np.iinfo(np.int32).min
_sift = select.sifter(select.float32_key)


class Placement(NamedTuple):
    """What is in shared memory."""

    tile_shared: bool
    pools: select.Pools
    shared_bytes: int


def placement_for(n_columns: int, k: int) -> Placement:
    limit = launching.shared_limit()
    with_tile = 4 * (_SUMS + n_columns * WARP)
    tile_shared = with_tile <= limit and n_columns * WARP <= 2 ** _input_bits(True)
    used = with_tile if tile_shared else 4 * _SUMS
    pools = select.pools_for(k, np.int32, (limit - used) // WARP)
    return Placement(tile_shared, pools, used + WARP * pools.shared_bytes)


def _input_bits(tile_shared: bool) -> int:
    return 16 if tile_shared else 32


def pack_wiring(inputs: np.ndarray, placement: Placement) -> np.ndarray:
    """(clusters, fan-in) columns as wiring[block]: 64-bit words of its clusters' first inputs, then their second…

    With a shared tile an input is its column's place there, which saves the inner loop a multiplication.
    """
    n_blocks = -(-len(inputs) // BLOCK)
    fan_in = inputs.shape[1]
    padded = np.zeros((n_blocks * BLOCK, fan_in), f"u{_input_bits(placement.tile_shared) // 8}")
    padded[: len(inputs)] = inputs * (WARP if placement.tile_shared else 1)
    return padded.reshape(n_blocks, BLOCK, fan_in).transpose(0, 2, 1).reshape(n_blocks, -1).view(np.uint64)


@cache
def _winners_kernel(tile_shared: bool, pools_shared: bool, has_branches: bool) -> Any:
    bits = _input_bits(tile_shared)
    per_word = 64 // bits
    mask = np.uint64(2**bits - 1)
    step = BLOCK // per_word
    place_step = WARP if tile_shared else 1

    @helper
    def read(shared: Any, features: Any, row: Any, words: Any, at: Any, j: int) -> Any:
        """For this lane's row, cluster j's input among those at words[at]."""
        word = words[np.uint64(at) + np.uint64(j // per_word)]
        place = np.uint32(word >> np.uint64(j % per_word * bits) & mask)
        return shared[np.uint64(_SUMS) + np.uint32(place + warp.lane())] if tile_shared else features[place, row]

    @helper
    def add_run(shared: Any, features: Any, row: Any, words: Any, start: Any, turn: Any, stop: Any, sums: Any) -> None:
        for j in range(BLOCK):
            sums[j] = 0
        at = np.uint32(start * step)
        while at < np.uint32(turn * step):
            for j in range(BLOCK):
                sums[j] += read(shared, features, row, words, at, j)
            at = np.uint32(at + step)
        while at < np.uint32(stop * step):
            for j in range(BLOCK):
                sums[j] -= read(shared, features, row, words, at, j)
            at = np.uint32(at + step)

    @helper
    def project(shared: Any, features: Any, row: Any, words: Any, n_added: Any, ends: Any) -> None:
        totals = cuda.local.array(BLOCK, np.float32)
        add_run(shared, features, row, words, 0, n_added[0], ends[0], totals)
        if has_branches:
            branch = cuda.local.array(BLOCK, np.float32)
            for run in range(1, len(ends)):
                add_run(shared, features, row, words, ends[run - 1], ends[run - 1] + n_added[run], ends[run], branch)
                for j in range(BLOCK):
                    totals[j] += abs(branch[j])
        for j in range(BLOCK):
            shared[np.uint32(warp.lane() * _PITCH + warp.warp_in_block() * BLOCK) + np.uint64(j)] = totals[j]

    @helper
    def cell_of(features: Any, row: Any, cluster: Any, wiring: Any, n_added: Any, ends: Any) -> Any:
        """The one of a winning cluster's cells that its branches' signs pick."""
        block, j = divmod(int(cluster), BLOCK)
        cell = int(cluster)
        for run in range(len(ends) - 1, 0, -1):
            total = np.float32(0)
            for t in range(ends[run - 1], ends[run]):
                place = wiring[block, t * step + j // per_word] >> np.uint64(j % per_word * bits) & mask
                value = features[np.int64(place) // place_step, row]
                total += value if t < ends[run - 1] + n_added[block, run] else -value
            cell = 2 * cell + (1 if total < 0 else 0)
        return cell

    @kernel(warps=WARP, alone=True)
    def winners(
        features: Any,
        wiring: Any,
        n_added: Any,
        ends: Any,
        n_clusters: int,
        capacity: int,
        lent_keys: Any,
        lent_columns: Any,
        by_slot: bool,
        out: Any,
    ) -> None:
        n_columns, n_rows = features.shape
        me = warp.warp_in_block()
        first_row = np.int64(cuda.blockIdx.x) * WARP
        k = np.int32(out.shape[0] if by_slot else out.shape[1])
        if first_row >= n_rows:
            return
        # Lanes and warps past the last row redo it or sit out, but still come to every barrier.
        lane_row = np.uint32(min(first_row + warp.lane(), n_rows - 1))
        row = min(first_row + me, n_rows - 1)
        has_row = first_row + me < n_rows
        shared = cuda.shared.array(0, np.dtype(np.float32))
        if tile_shared:
            for column in range(me, n_columns, WARP):
                shared[_SUMS + column * WARP + warp.lane()] = features[column, lane_row]
        if pools_shared:
            at = _SUMS + n_columns * WARP * tile_shared + 2 * capacity * me
            pool = cuda.shared.array(0, np.dtype(np.int32))[at:]
            keys, columns = pool[:capacity], pool[capacity:]
        else:
            keys, columns = lent_keys[row], lent_columns[row]

        held = np.int32(0)
        floor = np.int32(_LOWEST_KEY)
        first = np.int32(0)
        stop = np.int32(n_clusters)
        while first < stop:
            # All pools are cut back together: one at a time, each would keep the other warps waiting.
            if cuda.syncthreads_or(np.int32(held > np.int32((k + capacity) >> 1))) and held > k:
                held, floor = make_room(keys, columns, held, k)
            block = np.uint32(np.uint32(first) // BLOCK + me)
            if block < len(wiring):
                project(shared, features, lane_row, wiring[block], n_added[block], ends)
            cuda.syncthreads()
            if has_row:
                held, floor = _sift(shared, np.int32(me * _PITCH), first, stop, keys, columns, held, floor, k)
            first = np.int32(first + RUN)
        if has_row:
            keep_largest(keys, columns, held, k, k)
            for i in range(warp.lane(), k, WARP):
                cell = cell_of(features, row, columns[i], wiring, n_added, ends) if has_branches else columns[i]
                out[(i, row) if by_slot else (row, i)] = cell

    return winners


def fly_winners(
    stream: Any,
    features: Any,
    wiring: Any,
    n_clusters: int,
    placement: Placement,
    borrow: Any,
    by_slot: bool,
    out: Any,
) -> None:
    """The winners of features[column, row], ascending, in out[slot, row] if `by_slot` and else in out[row, slot]."""
    pools = placement.pools
    n_rows = features.shape[1]
    function = _winners_kernel(placement.tile_shared, pools.shared, len(wiring[2]) > 1)
    arguments = features, *wiring, n_clusters, pools.capacity, *select.lend(pools, n_rows, borrow), by_slot, out
    launching.launch(function, stream, -(-n_rows // WARP), WARP, placement.shared_bytes, *arguments)
