"""Readouts, computed from the tally as it stands, so that learning one row costs nothing more at the next predict.

A vector holds one cell's counts for 16 classes. A block of rows visits GROUP RAMs at a time, whose counts stay in
cache. Every row sums in the same order, so its votes do not depend on the batch.
"""

from typing import Any

import numpy as np

from tallyfly.kernels.cells import BAYES, BLEACH, CLASS_LANES, DECAY
from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import aligned
from tallyfly.kernels.cpu.vectors import convert, full, load, prefetch, reinterpret, store, where

LANES = CLASS_LANES
GROUP = 8
CACHED_BYTES, AHEAD = 2**22, 12  # a larger tally's counts are asked for this many rows ahead
_ONE = 1023 << 52  # the bits of 1.0
_MANTISSA = (1 << 52) - 1


@helper
def _count(cells: np.ndarray, ram: int, row: int, depth: int, buffer: np.ndarray, n: int, at: int, cap: Any) -> Any:
    """The least of a RAM's probes, for 16 classes from `at` of n."""
    count = min(cap, load(buffer, max(cells[np.uint64(ram * depth), np.uint64(row)] + 1, 0) * n + at, LANES))
    for slot in range(ram * depth + 1, (ram + 1) * depth):
        count = min(count, load(buffer, max(cells[np.uint64(slot), np.uint64(row)] + 1, 0) * n + at, LANES))
    return max(count, 0)  # noise makes some negative


@helper
def _power(count: int, powers: np.ndarray, terms: np.ndarray, bits_known: int) -> float:
    """γ^count, by its bits from the lowest up: the same product, however many of them `powers` covers."""
    if count < len(powers):
        return powers[np.uint64(count)]
    weight = powers[np.uint64(count & (len(powers) - 1))]
    for i in range(bits_known, len(terms)):
        weight *= terms[i] if count >> i & 1 else 1.0
    return weight


def respond(rule: Any, cells: np.ndarray, depth: int, buffer: np.ndarray, out: np.ndarray) -> None:
    """Writes out[row, class] under a readout's rule."""
    sum_votes(rule.kind, rule.terms, cells, depth, buffer, rule.most, out)
    if rule.rising:
        break_ties(cells, depth, buffer, rule.most, rule.fall_back, out)


@kernel
def sum_votes(
    kind: int, terms: np.ndarray, cells: np.ndarray, depth: int, buffer: np.ndarray, most: int, out: np.ndarray
) -> None:
    """out[row, class] = the sum over RAMs of a function of c = min(count, most).

    BLEACH: c ≥ terms[0]. DECAY: 1 - γ^c, where terms[i] = γ^(2^i). BAYES: log(1 + c × terms[class]), as a product
    whose exponent is moved aside after each group, so that one logarithm serves all RAMs.
    """
    (n_rows, n), n_rams, cap = out.shape, len(cells) // depth, full(buffer.dtype, most, LANES)
    padded, far = -(-n // LANES) * LANES, buffer.nbytes > CACHED_BYTES
    sums, products = aligned(n_rows * padded, np.float64), aligned(n_rows * padded * (kind == BAYES), np.float64)
    sums[:], products[:] = 0.0, 1.0
    bits_known = min(len(terms), 12 if cells.size > 2**13 else 8) * (kind == DECAY)
    powers, found = np.ones(2**bits_known), np.empty(GROUP * LANES, buffer.dtype)
    for i in range(bits_known):
        for low in range(2**i):
            powers[2**i + low] = powers[low] * terms[i]
    for first in range(0, n_rams, GROUP):
        rams = range(first, min(first + GROUP, n_rams))
        for row in range(n_rows):
            for slot in range(rams.start * depth, rams.stop * depth if far and row + AHEAD < n_rows else 0):
                prefetch(buffer, (cells[np.uint64(slot), np.uint64(row + AHEAD)] + 1) * n)
            for at in range(0, n, LANES):
                total = load(sums, row * padded + at, LANES)
                if kind == BLEACH:
                    votes = full(buffer.dtype, 0, LANES)
                    for ram in rams:
                        count = _count(cells, ram, row, depth, buffer, n, at, cap)
                        votes = where(count >= np.int64(terms[0]), votes + 1, votes)
                    total = total + convert(votes, np.float64)
                elif kind == BAYES:
                    product, gain = load(products, row * padded + at, LANES), load(terms, at, LANES)
                    for ram in rams:
                        count = _count(cells, ram, row, depth, buffer, n, at, cap)
                        product = product * (convert(count, np.float64) * gain + 1)
                    bits = reinterpret(product, np.int64)
                    store(products, row * padded + at, reinterpret((bits & _MANTISSA) | _ONE, np.float64))
                    total = total + convert(convert((bits - _ONE) >> 52, np.int32), np.float64)
                else:
                    for ram in rams:
                        store(found, (ram - first) * LANES, _count(cells, ram, row, depth, buffer, n, at, cap))
                    for label in range(min(LANES, n - at)):
                        vote = sums[np.uint64(row * padded + at + label)]
                        for i in range(len(rams)):
                            vote += 1 - _power(found[np.uint64(i * LANES + label)], powers, terms, bits_known)
                        sums[np.uint64(row * padded + at + label)] = vote
                    continue
                store(sums, row * padded + at, total)
    for row in range(n_rows):
        for label in range(n):
            out[row, label] = sums[row * padded + label]
            if kind == BAYES:
                out[row, label] = out[row, label] * np.log(2) + np.log(products[row * padded + label])


@helper
def _is_tied(votes: np.ndarray) -> bool:
    top, n_top = votes[0], 0
    for i in range(len(votes)):
        top = max(top, votes[i])
    for i in range(len(votes)):
        n_top += votes[i] == top
    return top > 1 and n_top > 1


@kernel
def break_ties(
    cells: np.ndarray, depth: int, buffer: np.ndarray, most: int, fall_back: bool, votes: np.ndarray
) -> None:
    """Given the votes at bleach 1, raises each tied row's bleach until one class leads or none has two votes.

    With `fall_back`, a tie that lasts until no vote is left keeps the votes it began with.
    """
    n, n_rams, cap = votes.shape[1], len(cells) // depth, full(buffer.dtype, most, LANES)
    raised, lowest = np.empty(n + LANES, np.int64), np.empty(n + LANES, np.int64)
    for row in range(len(votes)):
        tied, bleach = _is_tied(votes[row]), 1
        if not tied:
            continue
        while tied:
            for at in range(0, n, LANES):
                total, least = full(np.int32, 0, LANES), cap
                for ram in range(n_rams):
                    count = _count(cells, ram, row, depth, buffer, n, at, cap)
                    total = where(count > bleach, total + 1, total)
                    least = where(count > bleach, min(least, count), least)
                store(raised, at, total)
                store(lowest, at, least)
            tied, bleach = _is_tied(raised[:n]), most
            for label in range(n):  # no vote changes below the least count that is left
                bleach = min(bleach, lowest[label])
        if raised[:n].any() or not fall_back:
            for label in range(n):
                votes[row, label] = raised[label]
