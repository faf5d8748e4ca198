"""Ranks integers for a tile of rows at once. Arrays are laid out [item * LANES + row], and hold values in (-top, top).

-top pads them, and is never chosen.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tallyfly.kernels.cpu.jit import helper, routine
from tallyfly.kernels.cpu.vectors import bits_in, convert, count_bits, full, halves, load, opaque, store, where

LANES = 32
WORD = 64  # the items whose marks make one word
TOGETHER = 4  # items that are counted side by side
_STRETCH = 2**14  # so many items cannot wrap a 16-bit count
_ALWAYS_WRITTEN = 3
WRITTEN_AHEAD = 8


@helper
def top_of(values: np.ndarray) -> int:
    return 2**15 if bits_in(values) == 16 else 2**23


@helper
def pad(values: np.ndarray, start: int, n: int) -> None:
    """From item `start` to the end of the word that holds n items."""
    for item in range(start, -(-n // WORD) * WORD):
        store(values, item * LANES, full(values.dtype, -top_of(values), LANES))


@helper
def count_reaching(values: np.ndarray, n: int, level: Any) -> Any:
    """Of n values, and the padding after them."""
    total = full(np.int32, 0, LANES)
    one = opaque(1)
    at = 0
    while at < n * LANES:
        a = b = c = d = full(values.dtype, 0, LANES)
        stop = min(n * LANES, at + _STRETCH * LANES)
        while at < stop:
            a = where(load(values, at, LANES) >= level, a + one, a)
            b = where(load(values, at + LANES, LANES) >= level, b + one, b)
            c = where(load(values, at + 2 * LANES, LANES) >= level, c + one, c)
            d = where(load(values, at + 3 * LANES, LANES) >= level, d + one, d)
            at += TOGETHER * LANES
        total = total + convert((a + b) + (c + d), np.int32)
    return total


@routine
def kth_largest(values: np.ndarray, n: int, k: int, least_step: int) -> Any:
    """Rounded down to a multiple of `least_step`, or -top if there is none. It is fixed a bit at a time."""
    step = top_of(values)
    level = full(values.dtype, -step, LANES)
    while step >= least_step:
        trial = level + step
        level = where(count_reaching(values, n, trial) >= k, trial, level)
        step >>= 1
    return level


@helper
def _two_largest(firsts: Any, seconds: Any) -> Any:
    """Of two pairs, each in order."""
    return max(firsts[0], firsts[1]), max(min(firsts[0], firsts[1]), max(seconds[0], seconds[1]))


@helper
def keep_two_largest(eight: Any, peaks: np.ndarray, item: int) -> None:
    """Of a vector of eight items and the two peaks from `item` on, in their place."""
    a, b = halves(eight)
    first, second = _two_largest(halves(max(a, b)), halves(min(a, b)))
    best, next_best = _two_largest(halves(first), halves(second))
    at = item * LANES
    best, next_best = _two_largest((best, load(peaks, at, LANES)), (next_best, load(peaks, at + LANES, LANES)))
    store(peaks, at, best)
    store(peaks, at + LANES, next_best)


@routine
def mark(values: np.ndarray, n: int, low: Any, high: Any, marks: Any) -> None:
    """Sets a bit in `words` for each padded value from `low` to `high`, and one in `filled` for each word with any."""
    words, filled = marks
    none = full(np.uint64, 0, LANES)
    any_in = none
    one = opaque(1)
    for word in range(-(-n // WORD)):
        bits = none
        for shift in range(0, WORD, 16):
            some = full(np.uint16, 0, LANES)
            for i in range(16):
                value = load(values, (word * WORD + shift + i) * LANES, LANES)
                some = where((value >= low) & (high >= value), some + (one << i), some)
            bits = bits | (convert(some, np.uint64) << shift)
        store(words, word * LANES, bits)
        if word % WORD == 0:
            any_in = none
        any_in = where(bits > 0, any_in | (1 << word % WORD), any_in)
        store(filled, word // WORD * LANES, any_in)


@helper
def list_marked(marks: Any, n: int, row: int, first: int, is_dense: bool, out: np.ndarray, at: int) -> int:
    """Writes `first` + each of one row's marked items from out[at] on, and returns where they end.

    Rather than guess how many a word holds, it writes a few whether they are there or not.
    """
    words, filled = marks
    for part in range(-(-n // (WORD * WORD))):
        left = np.int64(filled[np.uint64(part * LANES + row)])
        while left:
            word = part * WORD + trailing_zeros(left)
            left &= left - 1
            bits = np.int64(words[np.uint64(word * LANES + row)])
            base = first + word * WORD
            place = at
            at += count_bits(bits)
            for i in range(_ALWAYS_WRITTEN):
                out[np.uint64(place + i)] = base + trailing_zeros(bits)
                bits &= bits - 1
            place += _ALWAYS_WRITTEN
            if is_dense:
                for i in range(WRITTEN_AHEAD - _ALWAYS_WRITTEN):
                    out[np.uint64(place + i)] = base + trailing_zeros(bits)
                    bits &= bits - 1
                place += WRITTEN_AHEAD - _ALWAYS_WRITTEN
            while bits:
                out[np.uint64(place)] = base + trailing_zeros(bits)
                bits &= bits - 1
                place += 1
    return at
