"""Readouts, computed from the tally as it stands, so that learning one row costs nothing more at the next predict.

A vector holds 16 classes' counts for one row or, if the classes are few, two classes' for each of eight rows. Rows
visit GROUP RAMs at a time, whose counts stay in cache. Every row sums in the same order, so its votes do not depend on
the batch.
"""

from typing import Any

import numpy as np

from tallyfly.kernels.cells import BAYES, BLEACH, CLASS_LANES, DECAY, GROUP
from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import CACHE_LINE, CACHED_BYTES, aligned, fetch_next
from tallyfly.kernels.cpu.vectors import LINES, convert, full, load, load_lines, prefetch, reinterpret, store, where

LANES = CLASS_LANES
AHEAD = 24  # rows
_PAIR = LANES // LINES
_FEW_CLASSES = 4
_BAND = 192  # rows, whose places in a group's counts stay in the first cache
_PITCH = _BAND + AHEAD
_MOST_SWEPT_BYTES = 2**19
_MOST_TABULATED = 2**16
_ONE = 1023 << 52  # the bits of 1.0
_MANTISSA = (1 << 52) - 1


@helper
def _start(cell: int, n: int) -> int:
    return max(cell + 1, 0) * n


@helper
def _find_starts(cells: np.ndarray, first_slot: int, top: int, n: int, starts: np.ndarray) -> None:
    """starts[slot * _PITCH + row] is where a band's counts are. Rows and slots past the last read zeros."""
    n_rows = min(_PITCH, cells.shape[1] - top)
    for slot in range(first_slot, first_slot + len(starts) // _PITCH):
        at = (slot - first_slot) * _PITCH
        n_real = n_rows if slot < len(cells) else 0
        row = 0
        while row + LINES <= n_real:
            own = convert(load(cells, slot * cells.shape[1] + top + row, LINES), np.int64)
            store(starts, at + row, max(own + 1, 0) * n)
            row += LINES
        for blank in range(row, n_rows, LINES):
            store(starts, at + blank, full(np.int64, 0, LINES))
        while row < n_real:
            starts[np.uint64(at + row)] = _start(cells[np.uint64(slot), np.uint64(top + row)], n)
            row += 1


@helper
def _ask_for(starts: np.ndarray, row: int, n_rows: int, n: int, buffer: np.ndarray) -> None:
    for first in range(row, len(starts), _PITCH):
        for at in range(first, first + n_rows):
            prefetch(buffer, np.int64(starts[np.uint64(at)]))
            prefetch(buffer, np.int64(starts[np.uint64(at)]) + n - 1)  # they often straddle two lines


@helper
def _find_counts(reading: Any, row: int, label: int, found: np.ndarray) -> None:
    """found[ram * LANES] is a vector of the least of each RAM's probes. Noise makes some counts negative."""
    starts, depth, buffer, most, is_paired = reading
    for probe in range(depth):
        first = probe * _PITCH + row
        if is_paired:
            for ram in range(GROUP):
                counts = load_lines(buffer, label, starts, first + ram * depth * _PITCH, 1, _PAIR)
                _keep_least(counts, probe, most, found, ram)
        else:
            for ram in range(GROUP):
                start = np.int64(starts[np.uint64(first + ram * depth * _PITCH)])
                _keep_least(load(buffer, start + label, LANES), probe, most, found, ram)


@helper
def _keep_least(counts: Any, probe: int, most: int, found: np.ndarray, ram: int) -> None:
    cap = load(found, ram * LANES, LANES) if probe else full(found.dtype, most, LANES)
    store(found, ram * LANES, min(max(counts, 0), cap))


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


@helper
def _add_decayed(found: np.ndarray, powers: np.ndarray, vote_of: np.ndarray, sums: np.ndarray, at: int, n: int) -> None:
    for i in range(n):
        vote = sums[np.uint64(at + i)]
        if len(vote_of):
            for ram in range(GROUP):
                vote += vote_of[np.uint32(found[np.uint64(ram * LANES + i)])]
        else:
            for ram in range(GROUP):
                vote += 1 - power(np.int64(found[np.uint64(ram * LANES + i)]), powers)
        sums[np.uint64(at + i)] = vote


@helper
def _add_bleached(found: np.ndarray, bleach: int, sums: np.ndarray, at: int) -> None:
    votes = full(found.dtype, 0, LANES)
    for ram in range(GROUP):
        votes = where(load(found, ram * LANES, LANES) >= bleach, votes + 1, votes)
    store(sums, at, load(sums, at, LANES) + convert(votes, np.float64))


@helper
def _multiply_bayes(found: np.ndarray, gains: Any, sums: np.ndarray, products: np.ndarray, at: int) -> None:
    product = load(products, at, LANES)
    for ram in range(GROUP):
        product = product * (convert(load(found, ram * LANES, LANES), np.float64) * gains + 1)
    bits = reinterpret(product, np.int64)
    store(products, at, reinterpret((bits & _MANTISSA) | _ONE, np.float64))
    store(sums, at, load(sums, at, LANES) + convert(convert((bits - _ONE) >> 52, np.int32), np.float64))


@kernel
def sum_votes(
    kind: int, terms: np.ndarray, cells: np.ndarray, depth: int, buffer: np.ndarray, most: int, out: np.ndarray
) -> None:
    """out[row, class] = the sum over RAMs of a function of c = min(count, most).

    BLEACH: c ≥ terms[0]. DECAY: 1 - γ^c, where terms[i] = γ^(2^i). BAYES: log(1 + c × terms[class]), as a product
    whose exponent is moved aside after each group, so that one logarithm serves all RAMs.
    """
    n_rows, n = out.shape
    is_paired = n <= _FEW_CLASSES and n_rows > 1
    height = LINES if is_paired else 1  # a vector's rows
    width = LANES // height  # and its classes
    n_vectors = -(-n // width)
    padded = n_vectors * width
    sums = aligned((n_rows + -n_rows % height) * padded, np.float64)
    products = aligned(len(sums) if kind == BAYES else 0, np.float64)
    gains = aligned(height * padded if kind == BAYES else 0, np.float64)
    sums[:] = 0.0
    products[:] = 1.0
    for at in range(len(gains)):
        gains[at] = terms[at // LANES * width + (at & width - 1)]
    powers = tabulate_powers(terms if kind == DECAY else terms[:0])
    vote_of = aligned(most + 1 if kind == DECAY and most < min(cells.size * n, _MOST_TABULATED) else 0, np.float64)
    for count in range(len(vote_of)):
        vote_of[count] = 1 - power(count, powers)

    found = aligned(GROUP * LANES, buffer.dtype)
    starts = aligned(GROUP * depth * _PITCH, np.uint64)
    reading = starts, depth, buffer, most, is_paired
    part = len(buffer) * GROUP * depth // max(len(cells), 1)  # about a group's counts, as slots own cells in turn
    is_swept = part * buffer.itemsize <= min(_MOST_SWEPT_BYTES, GROUP * n_rows * CACHE_LINE // 4)
    is_far = not is_swept and buffer.nbytes > CACHED_BYTES
    row_part = part // max(n_rows, 1) + 1
    for group in range(-(-len(cells) // (GROUP * depth))):
        next_counts = (group + 1) * part
        next_cells = (group + 1) * GROUP * depth * n_rows
        for top in range(0, n_rows, _BAND):
            _find_starts(cells, group * GROUP * depth, top, n, starts)
            for row in range(top, min(top + _BAND, n_rows), height):
                next_cells = fetch_next(cells, next_cells, (group + 1) * GROUP * depth * n_rows + row * GROUP)
                if is_swept:
                    next_counts = fetch_next(buffer, next_counts, (group + 1) * part + row * row_part)
                if is_far and row + AHEAD < n_rows:
                    _ask_for(starts, row - top + AHEAD, height, padded, buffer)
                for vector in range(n_vectors):
                    label = vector * width
                    at = row * padded + label * height
                    _find_counts(reading, row - top, label, found)
                    if kind == BLEACH:
                        _add_bleached(found, np.int64(terms[0]), sums, at)
                    elif kind == BAYES:
                        _multiply_bayes(found, load(gains, label * height, LANES), sums, products, at)
                    else:
                        n_lanes = LANES if is_paired else min(LANES, n - label)
                        _add_decayed(found, powers, vote_of, sums, at, n_lanes)

    for row in range(n_rows):
        for label in range(n):
            at = (row & -height) * padded + (label & -width) * height + (row & height - 1) * width + (label & width - 1)
            out[row, label] = sums[at] * np.log(2) + np.log(products[at]) if kind == BAYES else sums[at]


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
