"""A tally as it is opened from a model's file, which may never do more than predict."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallyfly.base import limits
from tallyfly.kernels.cells import CLASS_LANES, UNSEEN
from tallyfly.kernels.cpu.compacting import find_rows, keep_distinct
from tallyfly.sums.counts import Counts
from tallyfly.sums.tally import Tally, type_for

_MOST_OF_FULL = 0.5  # a smaller saving does not repay looking up each cell twice


class _Distinct(NamedTuple):
    buffer: np.ndarray  # laid out as a tally's, with a row where that has a cell
    row_of_cell: np.ndarray  # at cell + 1; UNSEEN for an empty cell, and at 0


class CompactTally(Tally):
    """Votes are read from the distinct rows of counts. The full table is made when anything else asks for it."""

    def __init__(self, counts: Counts, distinct: _Distinct) -> None:
        super().__init__(counts.layout)
        del self.buffer  # which was never written, and so took no memory
        self._class_rows = counts.class_rows
        self._distinct: _Distinct | None = distinct

    @cached_property
    def buffer(self) -> np.ndarray:  # type: ignore[override]
        assert self._distinct
        buffer = self._allocate(self.n_cells, self._distinct.buffer.dtype.type)
        self._expand(self._distinct, _table_in(buffer, self.layout.n_classes)[1:])
        return buffer

    def first_cells(self, n_cells: int) -> np.ndarray:
        if self._distinct is None:
            return super().first_cells(n_cells)
        table = np.empty((min(n_cells, self.n_cells), self.layout.n_classes), self._distinct.buffer.dtype)
        self._expand(self._distinct, table)
        return table

    def for_votes(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._distinct is None:
            return super().for_votes(cells)
        cells = np.ascontiguousarray(cells)  # a GPU's are copied only now
        rows = np.empty(cells.shape, np.int32)
        find_rows(cells, self._distinct.row_of_cell, rows)
        return rows, self._distinct.buffer

    def occupied(self) -> np.ndarray:
        if self._distinct is None:
            return super().occupied()
        return np.flatnonzero(self._distinct.row_of_cell[1:] != UNSEEN)

    def _expand(self, distinct: _Distinct, table: np.ndarray) -> None:
        rows = _table_in(distinct.buffer, self.layout.n_classes)
        rows.take(distinct.row_of_cell[1 : len(table) + 1] + 1, axis=0, out=table, mode="clip")  # else it is buffered

    def _make_writable(self) -> None:
        super()._make_writable()
        self._distinct = None


def compact_tally(counts: Counts) -> CompactTally | None:
    """None where the full table would take little more memory, as with few classes or few empty cells."""
    layout = counts.layout
    if counts.noise or layout.n_cells is None:
        return None
    n_classes = layout.n_classes
    dtype = np.dtype(type_for(counts.class_rows))
    most_bytes = _MOST_OF_FULL * layout.n_entries * dtype.itemsize - 4 * layout.n_cells
    if most_bytes <= 0:
        return None
    most_entries = (1 + min(layout.n_cells, len(counts.places))) * n_classes + CLASS_LANES
    limits.require_memory(
        most_entries * dtype.itemsize + 4 * layout.n_cells, "its tally", "open it on a larger machine"
    )
    buffer = np.zeros(most_entries, dtype)
    row_of_cell = np.full(layout.n_cells + 1, UNSEEN, np.int32)
    n_rows = keep_distinct(counts.places, counts.values, _table_in(buffer, n_classes)[1:], row_of_cell[1:])
    buffer.resize((1 + n_rows) * n_classes + CLASS_LANES, refcheck=False)  # in place; no view of it is left
    return CompactTally(counts, _Distinct(buffer, row_of_cell)) if buffer.nbytes < most_bytes else None


def _table_in(buffer: np.ndarray, n_classes: int) -> np.ndarray:
    """With the row of zeros first."""
    return buffer[:-CLASS_LANES].reshape(-1, n_classes)
