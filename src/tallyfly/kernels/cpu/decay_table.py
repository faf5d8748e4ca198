"""A decay's votes for one or two classes, from a table of every cell's. They are those of `sum_votes`, bit for bit.

Looking up a count and then its vote takes twice as long, so many rows repay the table.
"""

from typing import Any

import numpy as np

from tallyfly.base import threads
from tallyfly.kernels.cells import CLASS_LANES, DECAY, IGNORED
from tallyfly.kernels.cpu.jit import helper, kernel
from tallyfly.kernels.cpu.tiles import aligned, fetch_next
from tallyfly.kernels.cpu.vectors import lane, load, store
from tallyfly.kernels.cpu.votes import power, tabulate_powers

_MOST_CLASSES = 2
_MOST_ENTRIES = 2**22
_LOOKUPS_TO_REPAY = 16  # for each entry
_TOGETHER = 4  # slots, whose votes stay in the second cache beside the next ones'
_STRETCH = 16  # rows
_CELLS_IN_A_TASK = 2**16


def is_repaid(kind: int, depth: int, n_classes: int, n_entries: int, n_lookups: int) -> bool:
    is_possible = kind == DECAY and depth == 1 and n_classes <= _MOST_CLASSES
    return is_possible and n_entries <= min(_MOST_ENTRIES, n_lookups // _LOOKUPS_TO_REPAY)


def table_for(squares: np.ndarray, buffer: np.ndarray, n_classes: int, most: int, n_threads: int) -> np.ndarray:
    """votes[cell - IGNORED, class], from a tally's buffer."""
    counts = buffer[n_classes:-CLASS_LANES].reshape(-1, n_classes)
    votes = np.zeros((len(counts) - IGNORED, _MOST_CLASSES))

    def fill(span: slice) -> None:
        _tabulate(squares, counts[span], most, votes[-IGNORED:][span])

    threads.run(fill, threads.spans(len(counts), _CELLS_IN_A_TASK), n_threads)
    return votes


@kernel
def _tabulate(squares: np.ndarray, counts: np.ndarray, most: int, votes: np.ndarray) -> None:
    powers = tabulate_powers(squares)
    for label in range(counts.shape[1]):
        for cell in range(len(counts)):
            votes[cell, label] = 1 - power(min(max(np.int64(counts[cell, label]), 0), most), powers)


@helper
def _vote(cells: np.ndarray, row: int, votes: np.ndarray) -> Any:
    return load(votes, (cells[np.uint64(row)] - IGNORED) * _MOST_CLASSES, _MOST_CLASSES)


@kernel
def sum_tabulated(cells: np.ndarray, votes: np.ndarray, out: np.ndarray) -> None:
    """Slots own the cells in turn, so the next ones' votes are fetched meanwhile."""
    n_rows, n = out.shape
    sums = aligned(n_rows * _MOST_CLASSES, np.float64)
    sums[:] = 0.0
    part = votes.size * _TOGETHER // len(cells)
    row_part = min(part // max(n_rows, 1) + 1, 8 * _TOGETHER)
    whole = len(cells) - len(cells) % _TOGETHER
    for first in range(0, whole, _TOGETHER):
        next_cells = first_cell = (first + _TOGETHER) * n_rows
        next_votes = first_vote = (first // _TOGETHER + 1) * part
        a, b, c, d = cells[first], cells[first + 1], cells[first + 2], cells[first + 3]
        for top in range(0, n_rows, _STRETCH):
            next_cells = fetch_next(cells, next_cells, first_cell + top * _TOGETHER)
            next_votes = fetch_next(votes, next_votes, first_vote + min(top * row_part, part))
            for row in range(top, min(top + _STRETCH, n_rows)):
                total = load(sums, row * _MOST_CLASSES, _MOST_CLASSES) + _vote(a, row, votes)
                total = total + _vote(b, row, votes) + _vote(c, row, votes) + _vote(d, row, votes)
                store(sums, row * _MOST_CLASSES, total)
    for row in range(n_rows):
        total = load(sums, row * _MOST_CLASSES, _MOST_CLASSES)
        for slot in range(whole, len(cells)):
            total = total + _vote(cells[slot], row, votes)
        for label in range(n):
            out[row, label] = lane(total, label)
