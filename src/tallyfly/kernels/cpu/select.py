"""Winner-take-all: the k largest of a row, by bisection on order-preserving integer keys."""

from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import overload

from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import aligned
from tallyfly.kernels.cpu.vectors import bitmask, full, load, store

LANES = 16
LOWEST_KEY, HIGHEST_KEY = -(2**63), 2**63 - 1


def order_key(value: Any) -> int:
    """An int64 that sorts as the value does; both zeros get the same key."""
    raise NotImplementedError("only kernels call this")


@overload(order_key)
def _order_key(value):  # type: ignore[no-untyped-def]  # Numba wants the same signature as the implementations
    if isinstance(value, types.Integer):
        return lambda value: value
    real, integer = (np.float32, np.int32) if value.bitwidth == 32 else (np.float64, np.int64)
    magnitude = np.iinfo(integer).max

    def key(value):  # type: ignore[no-untyped-def]
        bits = np.int64(real(value).view(integer))
        return bits if bits >= 0 else -(bits & magnitude)

    return key


@helper
def _count_reaching(keys: np.ndarray, n: int, level: int) -> int:
    count = 0
    for i in range(n):
        count += keys[i] >= level
    return count


@helper
def _bisect(keys: np.ndarray, n: int, k: int, low: int, high: int) -> int:
    """A level in [low, high] that exactly k keys reach or, if ties allow none, the k-th largest key."""
    while low < high:
        middle = (low | high) - ((low ^ high) >> 1)  # the mean, rounded up, with no overflow
        count = _count_reaching(keys, n, middle)
        low = middle if count >= k else low
        high = high if count > k else middle - (count < k)
    return low


@helper
def keep_largest(keys: np.ndarray, ids: np.ndarray, n: int, k: int, low: int, high: int) -> None:
    """Moves the ids of the k largest of n keys to the front, in order; the earliest wins a tie.

    The k-th largest key lies in [low, high].
    """
    level = _bisect(keys, n, k, low, high)
    open_ties = k
    for i in range(n):
        open_ties -= keys[i] > level
    kept = np.uint64(0)
    for i in range(n):
        tie = (keys[i] == level) & (open_ties > 0)
        ids[kept] = ids[i]
        kept += np.uint64((keys[i] > level) | tie)
        open_ties -= tie


@helper
def _fold(A: np.ndarray, row: int, peaks: np.ndarray) -> bool:
    """Sets peaks[g] to the maximum of a share of the row's entries, and tells whether the row has a NaN."""
    first, width, groups = row * A.shape[1], A.shape[1], len(peaks)
    probe = full(A.dtype, 0, LANES)
    ordered, group = probe >= probe, 0
    for column in range(0, width - LANES + 1, LANES):
        values = load(A, first + column, LANES)
        ordered = ordered & (values >= values)
        store(peaks, group, values if column < groups else max(values, load(peaks, group, LANES)))
        group = group + LANES if group + LANES < groups else 0
    has_nan = bitmask(ordered) != 2**LANES - 1
    for column in range(width - width % LANES, width):
        has_nan |= A[row, column] != A[row, column]
    return has_nan


@helper
def _key_range(keys: np.ndarray, n: int) -> tuple[int, int]:
    low = high = keys[0]
    for i in range(n):
        low, high = min(low, keys[i]), max(high, keys[i])
    return low, high


@helper
def _floor(peaks: np.ndarray, keys: np.ndarray, k: int) -> Any:
    """A peak that at least k peaks, and so at least k entries of the row, reach."""
    for group in range(len(peaks)):
        keys[group] = order_key(peaks[group])
    low, high = _key_range(keys, len(peaks))
    level, least = _bisect(keys, len(peaks), k, low, high), high
    for group in range(len(peaks)):
        least = min(least, keys[group] if keys[group] >= level else high)
    group = 0
    while keys[group] != least:
        group += 1
    return peaks[group]


@kernel
def winner_take_all(A: np.ndarray, out: np.ndarray) -> int:
    """Writes each row's winners to `out`, ascending. Returns the first row with a NaN, or -1.

    One pass keeps the maxima of about 4k groups, whose k-th largest is a floor that few entries reach. A second
    pass, from cache, collects those, and an exact bisection finishes on them.
    """
    width, k = A.shape[1], out.shape[1]
    whole = width - width % LANES
    peaks = aligned(min(whole, -(-4 * k // LANES) * LANES), A.dtype)
    keys = aligned(width, np.int64)
    ids = aligned(width, np.int64)
    for row in range(len(A)):
        if _fold(A, row, peaks):
            return row
        n, unfiltered = 0, 0
        if len(peaks) >= k:
            floor, unfiltered = full(A.dtype, _floor(peaks, keys, k), LANES), whole
            for column in range(0, whole, LANES):
                passed = bitmask(load(A, row * width + column, LANES) >= floor)
                while passed:
                    ids[n] = column + trailing_zeros(passed)
                    passed &= passed - 1
                    n += 1
        for column in range(unfiltered, width):
            ids[n] = column
            n += 1
        for i in range(n):
            keys[i] = order_key(A[row, ids[i]])
        low, high = _key_range(keys, n)
        keep_largest(keys, ids, n, k, low, high)
        for i in range(k):
            out[row, i] = ids[i]
    return -1
