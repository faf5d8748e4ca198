"""Readouts, computed from the tally as it stands, so that learning one row costs nothing more at the next predict.

A vector holds one cell's counts for 16 classes. A block of rows visits GROUP RAMs at a time, whose counts stay in
cache. Every row sums in the same order, so its votes do not depend on the batch.
"""

from typing import Any

import numpy as np

from tallyfly.kernels.cells import BAYES, BLEACH, CLASS_LANES, DECAY, GROUP
from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import CACHED_BYTES, aligned
from tallyfly.kernels.cpu.vectors import convert, full, load, prefetch, reinterpret, store, where

LANES = CLASS_LANES
AHEAD = 24  # rows
_ONE = 1023 << 52  # the bits of 1.0
_MANTISSA = (1 << 52) - 1


@helper
def _start(cell: int, n: int) -> int:
    return max(cell + 1, 0) * n


@helper
def _find_starts(cells: np.ndarray, first: int, n: int, starts: np.ndarray) -> None:
    """starts[probe, ram, row] is where the counts are for a group of RAMs. Those past the last read zeros."""
    for probe in range(len(starts)):
        for ram in range(GROUP):
            slot = (first + ram) * len(starts) + probe
            line = starts[probe, ram]
            for row in range(cells.shape[1]):
                line[row] = _start(cells[np.uint64(slot), row], n) if slot < len(cells) else 0


@helper
def _ask_for(starts: np.ndarray, row: int, buffer: np.ndarray) -> None:
    for probe in range(len(starts)):
        for ram in range(GROUP):
            start = starts[np.uint64(probe), ram, np.uint64(row)]
            prefetch(buffer, start)
            prefetch(buffer, start + LANES - 1)  # a vector mostly straddles two lines


@helper
def _counts(starts: np.ndarray, row: int, buffer: np.ndarray, at: int, cap: Any) -> Any:
    """For each RAM of the group, the least of its probes, for 16 classes from `at`."""
    a = b = c = d = e = f = g = h = cap
    for probe in range(len(starts)):
        found = starts[probe, :, np.uint64(row)]
        a, b = min(a, load(buffer, found[0] + at, LANES)), min(b, load(buffer, found[1] + at, LANES))
        c, d = min(c, load(buffer, found[2] + at, LANES)), min(d, load(buffer, found[3] + at, LANES))
        e, f = min(e, load(buffer, found[4] + at, LANES)), min(f, load(buffer, found[5] + at, LANES))
        g, h = min(g, load(buffer, found[6] + at, LANES)), min(h, load(buffer, found[7] + at, LANES))
    return a, b, c, d, e, f, g, h


@kernel
def tabulate_powers(squares: np.ndarray) -> np.ndarray:
    """powers[i, byte] = γ^(byte × 256^i), given squares[j] = γ^(2^j)."""
    powers = np.empty((max(1, -(-len(squares) // 8)), 256))
    powers.ravel()[:] = 1.0
    for j in range(len(squares)):
        line = powers[j // 8]
        size = 1 << j % 8
        for low in range(size):
            line[size + low] = line[low] * squares[j]
    return powers


@helper
def power(count: int, powers: np.ndarray) -> float:
    weight = powers[0, count & 255]
    for i in range(1, 8):  # a fixed length, which unrolls into branches that never change
        if i == len(powers):
            break
        weight *= powers[i, count >> 8 * i & 255]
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
    n_rows, n = out.shape
    cap = full(buffer.dtype, most, LANES)
    padded = -(-n // LANES) * LANES
    far = buffer.nbytes > CACHED_BYTES
    sums = aligned(n_rows * padded, np.float64)
    products = aligned(len(sums) if kind == BAYES else 0, np.float64)
    sums[:] = 0.0
    products[:] = 1.0
    powers = tabulate_powers(terms if kind == DECAY else terms[:0])
    found = aligned(GROUP * LANES, buffer.dtype)
    starts = np.empty((depth, GROUP, (n_rows + AHEAD) | 8), np.int64)  # lines a power of two apart would collide
    starts.ravel()[:] = 0
    for first in range(0, len(cells) // depth, GROUP):
        _find_starts(cells, first, n, starts)
        for row in range(n_rows):
            if far:
                _ask_for(starts, row + AHEAD, buffer)
            for at in range(0, n, LANES):
                total = load(sums, row * padded + at, LANES)
                counts = _counts(starts, row, buffer, at, cap)
                if kind == BLEACH:
                    votes = full(buffer.dtype, 0, LANES)
                    for ram in range(GROUP):
                        votes = where(counts[ram] >= np.int64(terms[0]), votes + 1, votes)
                    total = total + convert(votes, np.float64)
                elif kind == BAYES:
                    product = load(products, row * padded + at, LANES)
                    gain = load(terms, at, LANES)
                    for ram in range(GROUP):  # noise makes some counts negative
                        product = product * (convert(max(counts[ram], 0), np.float64) * gain + 1)
                    bits = reinterpret(product, np.int64)
                    store(products, row * padded + at, reinterpret((bits & _MANTISSA) | _ONE, np.float64))
                    total = total + convert(convert((bits - _ONE) >> 52, np.int32), np.float64)
                else:
                    for ram in range(GROUP):
                        store(found, ram * LANES, max(counts[ram], 0))
                    for label in range(min(LANES, n - at)):
                        vote = sums[np.uint64(row * padded + at + label)]
                        for ram in range(GROUP):
                            vote += 1 - power(found[np.uint64(ram * LANES + label)], powers)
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
    top = votes[0]
    n_top = 0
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
    n = votes.shape[1]
    n_rams = len(cells) // depth
    cap = full(buffer.dtype, most, LANES)
    raised = aligned(n + LANES, np.int64)
    lowest = aligned(n + LANES, np.int64)
    for row in range(len(votes)):
        tied = _is_tied(votes[row])
        bleach = 1
        if not tied:
            continue
        while tied:
            for at in range(0, n, LANES):
                total = full(np.int32, 0, LANES)
                least = cap
                for ram in range(n_rams):
                    count = cap
                    for slot in range(ram * depth, (ram + 1) * depth):
                        count = min(count, load(buffer, _start(cells[np.uint64(slot), np.uint64(row)], n) + at, LANES))
                    total = where(count > bleach, total + 1, total)
                    least = where(count > bleach, min(least, count), least)
                store(raised, at, total)
                store(lowest, at, least)
            tied = _is_tied(raised[:n])
            bleach = most
            for label in range(n):  # no vote changes below the least count that is left
                bleach = min(bleach, lowest[label])
        has_votes = False
        for label in range(n):
            has_votes |= raised[label] > 0
        if has_votes or not fall_back:
            for label in range(n):
                votes[row, label] = raised[label]
