"""Winner-take-all: one warp reads a row once, from left to right, and keeps the entries that may yet win.

They wait in a pool of keys (integers that sort as the values do) and columns. When it fills, a bisection keeps
the k largest and gives a floor that later entries must beat. The pool is always in order of column, so the
lowest column wins a tie and the winners need no sorting.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from tallyfly.kernels.cuda import launching, warp
from tallyfly.kernels.cuda.jit import WARP, WARPS, helper, kernel

LOADS = 8  # that each lane has in flight
RUN = LOADS * WARP  # the entries that are sifted together
MAX_COLUMNS = 2**31 - 2 * RUN  # columns are int32


class Pools(NamedTuple):
    """Each row's pool has `capacity` entries, in shared memory or else in an array that the caller lends."""

    capacity: int
    shared: bool
    entry_bytes: int

    @property
    def shared_bytes(self) -> int:
        return self.capacity * self.entry_bytes * self.shared

    @property
    def lent_bytes(self) -> int:
        return self.capacity * self.entry_bytes * (not self.shared)


def pools_for(k: int, key_type: type, room: int) -> Pools:
    """`room` is the shared memory that one row may have. A smaller pool is cut back more often."""
    entry_bytes = np.dtype(key_type).itemsize + 4
    ample, least = 2 * k + 6 * WARP, k + k // 4 + 2 * WARP
    fitting = room // entry_bytes
    return Pools(min(ample, fitting), True, entry_bytes) if fitting >= least else Pools(ample, False, entry_bytes)


@helper
def float32_key(value: Any) -> Any:
    """Both zeros get one key, and NaN the highest of all."""
    real = np.float32(value)
    size = np.int32(np.float32(real).view(np.int32) & 0x7FFFFFFF)
    return np.int32(-size) if real < np.float32(0) else size


@helper
def _float64_key(value: Any) -> Any:
    size = np.float64(value).view(np.int64) & 0x7FFFFFFFFFFFFFFF
    return -size if value < 0 else size


@helper
def _integer_key(value: Any) -> Any:
    return np.int64(value)


@helper
def _uint64_key(value: Any) -> Any:
    return np.int64(value ^ np.uint64(2**63))


def _keys_for(dtype: np.dtype) -> tuple[Any, type]:
    """The function from a value to its key, and the keys' type."""
    if dtype.itemsize <= (4 if dtype.kind == "f" else 2):
        return float32_key, np.int32
    return _float64_key if dtype.kind == "f" else _uint64_key if dtype == np.uint64 else _integer_key, np.int64


@helper
def _append(keys: Any, columns: Any, held: Any, wanted: bool, key: Any, column: Any) -> Any:
    before, n = warp.rank(wanted)
    if wanted:
        at = np.uint32(held + before)
        keys[at], columns[at] = key, column
    return np.int32(held + n)


@helper
def _bisect(keys: Any, held: Any, k: Any, most: Any) -> tuple[Any, Any]:
    """A level that k keys reach, and how many that merely equal it fit among `most`. No lane branches on a key."""
    low = high = keys[0]
    at = np.uint32(warp.lane())
    while at < np.uint32(held):
        low, high, at = min(low, keys[at]), max(high, keys[at]), np.uint32(at + WARP)
    low, high = warp.lowest(low), warp.highest(high)
    reaching, above = held, np.int32(0)  # the keys ≥ low, and the keys > high
    while reaching > most and low < high:
        middle = keys.dtype.type((low | high) - ((low ^ high) >> 1))  # their mean rounded up, which cannot overflow
        count, at = np.int32(0), np.uint32(warp.lane())
        while at < np.uint32(held):
            count, at = np.int32(count + (keys[at] >= middle)), np.uint32(at + WARP)
        count = warp.total(count)
        enough = count >= k
        low, reaching = cuda.selp(enough, middle, low), cuda.selp(enough, count, reaching)
        high, above = cuda.selp(enough, high, keys.dtype.type(middle - 1)), cuda.selp(enough, above, count)
    return low, np.int32(most - above)


@helper
def keep_largest(keys: Any, columns: Any, held: Any, k: Any, most: Any) -> tuple[Any, Any]:
    """Cuts a pool back to its best k to `most` entries. Returns their number, and a floor that they all reach."""
    warp.sync()
    floor, ties = _bisect(keys, held, k, most)
    kept, start = np.int32(0), np.int32(0)
    while start < held:
        at = np.int32(start + warp.lane())
        inside, place = at < held, np.uint32(min(at, np.int32(held - 1)))
        key, column = keys[place], columns[place]
        tied = inside & (key == floor)
        before, n_tied = warp.rank(tied)
        warp.sync()
        kept = _append(keys, columns, kept, (inside & (key > floor)) | (tied & (before < ties)), key, column)
        ties, start = np.int32(ties - n_tied), np.int32(start + WARP)
    warp.sync()
    return kept, floor


@helper
def make_room(keys: Any, columns: Any, held: Any, k: Any) -> tuple[Any, Any]:
    """Only the last cut must leave exactly k, and one that may leave a few more takes half the rounds."""
    return keep_largest(keys, columns, held, k, np.int32(k + ((len(keys) - k) >> 3)))


def sifter(key_of: Any) -> Any:
    @helper
    def sift(
        values: Any, at: Any, first: Any, stop: Any, keys: Any, columns: Any, held: Any, floor: Any, k: Any
    ) -> Any:
        """Offers the pool up to RUN columns from `first`, which is at values[at]. Returns its new size and floor.

        The first k columns enter whatever their keys, so the floor may start as the lowest key.
        """
        n: Any = np.int32(stop - first)
        promising = np.int32(0)  # a bit for each load that some lane wants kept
        if n >= RUN and first >= k:
            beats = cuda.local.array(LOADS, np.bool_)
            for load in range(LOADS):  # every load comes before the first vote, which would wait for it
                beats[load] = key_of(values[np.uint32(at + warp.lane()) + np.uint64(load * WARP)]) > floor
            for load in range(LOADS):
                promising = np.int32(promising | np.int32(warp.anyone(beats[load])) << load)
        else:
            promising = np.int32((1 << min(LOADS, (n + WARP - 1) // WARP)) - 1)
        while promising:
            if held > np.int32(len(keys) - WARP):
                held, floor = make_room(keys, columns, held, k)
            offset = np.int32((np.int32(cuda.ffs(promising)) - 1) * WARP + warp.lane())
            key, column = key_of(values[np.uint32(at + min(offset, np.int32(n - 1)))]), np.int32(first + offset)
            held = _append(keys, columns, held, (offset < n) & ((key > floor) | (column < k)), key, column)
            promising = np.int32(promising & (promising - 1))
        return held, floor

    return sift


@cache
def _winners_kernel(key_of: Any, key_type: Any, shared: bool) -> Any:
    sift, lowest_key, key_words = sifter(key_of), np.iinfo(key_type).min, np.dtype(key_type).itemsize // 4

    @kernel()
    def winners(A: Any, first_row: int, capacity: int, lent_keys: Any, lent_columns: Any, fault: Any, out: Any) -> None:
        row, n, k = warp.first_task(), np.int32(A.shape[1]), np.int32(out.shape[1])
        if row >= len(out):
            return
        if shared:
            at, past_keys = warp.warp_in_block() * capacity, WARPS * capacity * key_words
            keys = cuda.shared.array(0, np.dtype(key_type))[at : at + capacity]
            columns = cuda.shared.array(0, np.dtype(np.int32))[past_keys + at : past_keys + at + capacity]
        else:
            keys, columns = lent_keys[row], lent_columns[row]
        values, held, floor, first = A[first_row + row], np.int32(0), key_type(lowest_key), np.int32(0)
        while first < n:
            held, floor = sift(values, first, first, n, keys, columns, held, floor, k)
            first = np.int32(first + RUN)
        keep_largest(keys, columns, held, k, k)
        for i in range(warp.lane(), k, WARP):
            out[row, i] = columns[i]
            if math.isnan(np.float64(values[columns[i]])):  # a NaN always wins, so only winners need the test
                cuda.atomic.min(fault, 0, row)

    return winners


def winner_pools(dtype: np.dtype, k: int) -> Pools:
    return pools_for(k, _keys_for(dtype)[1], launching.shared_limit() // (2 * WARPS))  # leaves room for a second block


def lend(pools: Pools, n_rows: int, borrow: Any) -> tuple[Any, Any]:
    """Keys and columns for pools that are not in shared memory, from `borrow(name, shape, dtype)`."""
    shape = (1, 1) if pools.shared else (n_rows, pools.capacity)
    return borrow("keys", shape, f"i{pools.entry_bytes - 4}"), borrow("columns", shape, np.int32)


def winner_take_all(stream: Any, A: Any, first_row: int, borrow: Any, fault: Any, out: Any) -> None:
    """out[row] = the winners of A[first_row + row], ascending. Lowers fault[0] to any `row` that has a NaN."""
    pools = winner_pools(A.dtype, out.shape[1])
    function = _winners_kernel(*_keys_for(A.dtype), pools.shared)
    arguments = A, first_row, pools.capacity, *lend(pools, len(out), borrow), fault, out
    launching.launch(function, stream, -(-len(out) // WARPS), WARPS, WARPS * pools.shared_bytes, *arguments)
