"""Winner-take-all on integer sums in (-top, top), for a tile of rows at once.

Arrays are laid out [item * LANES + row]. `hands` holds each row's candidates, in order of cell: how many it has
(held), their sums (pool) and their cells (who).
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tallyfly.kernels.cpu.jit import helper
from tallyfly.kernels.cpu.vectors import bitmask, count_bits, full, lane, load, store, where

LANES, WORD = 32, 64
NARROW_COUNT = 2**14 - 1
WRITTEN_AHEAD = 4


@helper
def kth_largest(values: np.ndarray, n: int, k: int, top: int) -> Any:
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
def floor_for(sums: np.ndarray, n_cells: int, k: int, top: int, peaks: np.ndarray) -> Any:
    """For each lane, a level that k cells reach, and not many more: the k-th largest of some groups' maxima."""
    size = n_cells // (4 * k)
    if size < 2:
        return kth_largest(sums, n_cells, k, top)
    for group in range(n_cells // size):
        peak = load(sums, group * size * LANES, LANES)
        for cell in range(group * size + 1, (group + 1) * size):
            peak = max(peak, load(sums, cell * LANES, LANES))
        store(peaks, group * LANES, peak)
    return kth_largest(peaks, n_cells // size, k, top)


@helper
def find_hits(sums: np.ndarray, n_cells: int, floors: np.ndarray, words: np.ndarray, hits: np.ndarray) -> Any:
    """Lists the places in `sums` that reach their lane's floor, which `floors` holds twice."""
    n_words, floor, n = -(-n_cells // 2), load(floors, 0, WORD), np.uint64(0)
    for word in range(n_words):
        words[np.uint64(word)] = bitmask(load(sums, word * WORD, WORD) >= floor)
    words[n_words - 1] &= np.uint64(2**LANES - 1) if n_cells % 2 else ~np.uint64(0)
    words[n_words : n_words + WORD] = 0
    for first in range(0, n_words, WORD):
        filled = bitmask(load(words, first, WORD) > 0)
        while filled:
            word, filled = first + trailing_zeros(filled), filled & (filled - 1)
            passed, ahead = np.int64(words[np.uint64(word)]), n
            n += np.uint64(count_bits(passed))
            while passed:  # writes ahead rather than branch
                for _ in range(WRITTEN_AHEAD):
                    hits[ahead] = word * WORD + trailing_zeros(passed)
                    passed, ahead = passed & (passed - 1), ahead + np.uint64(1)
    return np.int64(n)


@helper
def deal(hits: np.ndarray, n: int, sums: np.ndarray, first_cell: int, hands: Any) -> None:
    """Deals the hits to their lanes. Each is read before the last one's stores, since a load may wait behind one."""
    (held, pool, who), coming = hands, hits[0]
    for i in range(n):
        hit, coming = coming, hits[np.uint64(i + 1)]
        own = np.uint64(hit % LANES)
        at, value = np.uint64(held[own] * LANES) + own, sums[hit]
        held[own] += 1
        pool[at], who[at] = value, first_cell + hit // LANES


@helper
def pad(hands: Any, top: int) -> int:
    """Pads the lanes to one length, and returns it."""
    held, pool, _ = hands
    longest, lengths = 0, load(held, 0, LANES)
    for length in held:
        longest = max(longest, length)
    for i in range(longest):
        store(pool, i * LANES, where(lengths > i, load(pool, i * LANES, LANES), -top))
    return longest


@helper
def count_reaching(pool: np.ndarray, longest: int, level: Any) -> Any:
    count = full(np.int32, 0, LANES)
    for i in range(longest):
        count = where(load(pool, i * LANES, LANES) >= level, count + 1, count)
    return count


@helper
def choose(hands: Any, longest: int, level: Any, lanes: Any, places: np.ndarray, chosen: np.ndarray) -> None:
    """Packs the cells that reach `level` to the front of their lanes. Each of the others is overwritten by the next."""
    (_, pool, who), place = hands, lanes
    for at in range(0, longest * LANES, LANES):
        store(places, at, place)
        place = where(load(pool, at, LANES) >= level, place + LANES, place)
    for at in range(0, longest * LANES, 8):
        targets, cells = load(places, at, 8), load(who, at, 8)
        for i in range(8):
            chosen[lane(targets, i)] = lane(cells, i)
