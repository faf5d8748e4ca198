"""Lets threads count into one table at once, each in slots where no other is."""

import threading

import numpy as np

from tallyfly.base import threads
from tallyfly.errors import require
from tallyfly.kernels.cpu.counts import add_counts
from tallyfly.sums.tally import NOT_LEARNED, Tally


class Stripes:
    def __init__(self, tally: Tally, n_threads: int) -> None:
        layout = tally.layout
        n_stripes = 4 * n_threads if layout.cells_each == 1 else 1  # else two slots may hold the same cell
        self._table, self._applied = tally.table, np.empty(layout.k, bool)
        self._stripes = [(slots, threading.Lock()) for slots in threads.spans(layout.k, -(-layout.k // n_stripes))]

    def count(self, cells: np.ndarray, labels: np.ndarray, step: int) -> None:
        """After an error the table is of no use."""
        left = list(self._stripes)
        while left:
            slots, lock = left.pop(next((i for i, (_, lock) in enumerate(left) if not lock.locked()), 0))
            with lock:
                require(add_counts(cells[slots], labels, step, self._table, self._applied[slots]) >= 0, NOT_LEARNED)
