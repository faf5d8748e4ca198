"""The one way that cells are counted: threads write to one table at once, each in slots where no other is."""

import threading
from collections import deque
from typing import NamedTuple

import numpy as np

from tallyfly.base import threads
from tallyfly.errors import require
from tallyfly.kernels.cpu.counts import add_counts
from tallyfly.sums.layout import Layout

NOT_LEARNED = "cannot forget these rows: a count would go below zero, so not all of them were learned"
_LEAST_STRIPE = 2**18  # counts
_STRIPES_FOR_EACH_THREAD = 4  # so that a thread seldom waits for one


class _Stripe(NamedTuple):
    slots: slice
    lock: threading.Lock


class _Block(NamedTuple):
    cells: np.ndarray  # [slot, row]
    labels: np.ndarray
    step: int
    applied: np.ndarray  # the slots that have been counted


class Stripes:
    def __init__(self, table: np.ndarray, layout: Layout, n_rows: int, n_threads: int, keeps_blocks: bool) -> None:
        """Unless it `keeps_blocks`, its `undo` can only empty the table."""
        self._table = table
        self._blocks: list[_Block] | None = [] if keeps_blocks else None
        wanted = 1
        if n_threads > 1:
            wanted = min(_STRIPES_FOR_EACH_THREAD * n_threads, 1 + n_rows * layout.k // _LEAST_STRIPE)
        width = -(-layout.k // layout.memory.most_writers(wanted))
        self._stripes = [_Stripe(slots, threading.Lock()) for slots in threads.spans(layout.k, width)]

    def count(self, cells: np.ndarray, labels: np.ndarray, step: int, n_threads: int = 1) -> None:
        """Adds (step 1) or subtracts (step -1) a block of rows. Several threads may call it at once."""
        block = _Block(cells, labels, step, np.zeros(len(cells), bool))
        if self._blocks is not None:
            self._blocks.append(block)
        waiting = deque(self._stripes)
        threads.run(lambda _: self._count_stripe(block, _take_free(waiting)), self._stripes, n_threads)

    def _count_stripe(self, block: _Block, stripe: _Stripe) -> None:
        slots = stripe.slots
        with stripe.lock:
            lowest = add_counts(block.cells[slots], block.labels, block.step, self._table, block.applied[slots])
        require(lowest >= 0, NOT_LEARNED)

    def undo(self) -> None:
        if self._blocks is None:
            self._table[:] = 0
            return
        for cells, labels, step, applied in self._blocks:
            add_counts(cells[applied], labels, -step, self._table, applied)


def _take_free(waiting: deque[_Stripe]) -> _Stripe:
    """One that no other block is being counted in, if there is any."""
    stripe = waiting.popleft()
    for _ in range(len(waiting)):
        if not stripe.lock.locked():
            break
        waiting.append(stripe)
        stripe = waiting.popleft()
    return stripe
