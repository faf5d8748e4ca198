"""Readouts, as the CPU's `sum_votes` and `break_ties` define them, with the same operations in the same order."""

import math
from typing import Any

import numpy as np
from numba import cuda

from tallyfly.kernels.cells import BAYES, BLEACH, GROUP
from tallyfly.kernels.cuda import warp
from tallyfly.kernels.cuda.jit import WARP, helper, kernel
from tallyfly.kernels.cuda.launching import launch_over

_ONE = 1023 << 52  # the bits of 1.0
_MANTISSA = (1 << 52) - 1
_LOG_2 = math.log(2)


@helper
def _count(cells: Any, ram: int, row: int, depth: int, buffer: Any, n: int, label: int, most: int) -> int:
    """The least of a RAM's probes for one class of n. Noise can make a count negative, which reads as 0."""
    count = most
    for slot in range(ram * depth, (ram + 1) * depth):
        cell: Any = np.int64(cells[np.uint64(slot), np.uint64(row)])
        count = min(count, int(buffer[np.uint64(max(cell + 1, 0) * n + label)]))
    return max(count, 0)


@helper
def _power(count: int, squares: Any) -> float:
    """γ^count, where squares[i] = γ^(2^i): the product of a factor for each byte of the count."""
    weight = 1.0
    factor = 1.0
    i = 0
    while count and i < len(squares):
        if count & 1:
            factor = warp.times(factor, squares[i])
        count = count >> 1
        i = i + 1
        if i % 8 == 0:
            weight = warp.times(weight, factor)
            factor = 1.0
    return warp.times(weight, factor)


@kernel()
def _sum_votes(kind: int, terms: Any, cells: Any, depth: int, buffer: Any, most: int, out: Any) -> None:
    """A thread is one class of one row, so that neighbours read neighbouring counts."""
    n = out.shape[1]
    n_rams = len(cells) // depth
    for at in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        row, label = divmod(at, n)
        total = 0.0
        product = 1.0
        for ram in range(n_rams):
            count = _count(cells, ram, row, depth, buffer, n, label, most)
            if kind == BLEACH:
                total += 1.0 if count >= terms[0] else 0.0
            elif kind == BAYES:
                product = warp.times(product, warp.times(np.float64(count), terms[label]) + 1.0)
                if ram % GROUP == GROUP - 1 or ram == n_rams - 1:
                    bits = np.float64(product).view(np.int64)
                    product = np.int64((bits & _MANTISSA) | _ONE).view(np.float64)
                    total += (bits - _ONE) >> 52
            else:
                total += 1.0 - _power(count, terms)
        out[row, label] = warp.times(total, _LOG_2) + math.log(product) if kind == BAYES else total


def sum_votes(stream: Any, kind: int, terms: Any, cells: Any, depth: int, buffer: Any, most: int, out: Any) -> None:
    launch_over(_sum_votes, stream, -(-out.size // WARP), kind, terms, cells, depth, buffer, most, out)


@helper
def _above(bleach: int, cells: Any, row: int, depth: int, buffer: Any, n: int, label: int, most: int) -> Any:
    """How many RAMs have a count above `bleach`, and the least such count that this lane saw."""
    votes = np.int32(0)
    least = most
    for ram in range(warp.lane(), len(cells) // depth, WARP):
        count = _count(cells, ram, row, depth, buffer, n, label, most)
        if count > bleach:
            votes = np.int32(votes + 1)
            least = min(least, count)
    return np.int64(warp.total(votes)), least


@helper
def _lead(top: int, n_top: int, votes: int) -> tuple[int, int]:
    """The most votes, and how many classes have them, after one more class."""
    return max(top, votes), 1 if votes > top else n_top + (votes == top)


@kernel()
def _break_ties(cells: Any, depth: int, buffer: Any, most: int, fall_back: bool, votes: Any) -> None:
    """A warp has one row, and its lanes share out the RAMs."""
    n = votes.shape[1]
    for row in range(warp.first_task(), len(votes), warp.task_step()):
        top = 0
        n_top = 0
        bleach = 0
        least = 1
        for label in range(n):
            top, n_top = _lead(top, n_top, np.int64(votes[row, label]))
        while top > 1 and n_top > 1:
            top = 0
            n_top = 0
            bleach = least
            least = most
            for label in range(n):
                raised, lane_least = _above(bleach, cells, row, depth, buffer, n, label, most)
                top, n_top = _lead(top, n_top, raised)
                least = min(least, lane_least)
            least = warp.lowest(least)
        if bleach and (top or not fall_back):
            warp.sync()
            for label in range(n):
                raised, _ = _above(bleach, cells, row, depth, buffer, n, label, most)
                if warp.lane() == 0:
                    votes[row, label] = raised


def break_ties(stream: Any, cells: Any, depth: int, buffer: Any, most: int, fall_back: bool, votes: Any) -> None:
    launch_over(_break_ties, stream, len(votes), cells, depth, buffer, most, fall_back, votes)
