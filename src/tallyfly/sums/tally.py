"""The tally: integer counts by cell and class, the only learned state of a one-pass model."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tallyfly.base import limits, threads
from tallyfly.errors import InvalidValueError, require
from tallyfly.kernels.cells import CLASS_LANES, UNSEEN
from tallyfly.kernels.cpu.counts import add_at, add_counts, any_in_rows, nonzero
from tallyfly.sums.counts import Counts, Layout
from tallyfly.sums.index import Index
from tallyfly.sums.privacy import Noise

_TYPES = {np.int16: 2**15 - 1, np.int32: 2**31 - 1, np.int64: limits.MAX_ROWS}
_LEAST_TASK = 2**19  # counts
NOT_LEARNED = "cannot forget these rows: a count would go below zero, so not all of them were learned"


class Tally:
    """No count can pass its class's rows, so those decide the integer type, which widens before it could wrap."""

    noise: Noise | None = None

    def __init__(self, layout: Layout) -> None:
        self.layout, self.class_rows = layout, np.zeros(layout.n_classes, np.int64)
        self.index = None if layout.n_cells else Index(layout.n_partitions, layout.key_bits)
        self.buffer = self._allocate(layout.n_cells or 0, np.int16)  # laid out as kernels/cells.py says

    @property
    def n_cells(self) -> int:
        return self.layout.n_cells or (self.index.n_cells if self.index else 0)

    @property
    def table(self) -> np.ndarray:
        """A view of the counts, [cell, class]."""
        n = self.layout.n_classes
        return self.buffer[n : (self.n_cells + 1) * n].reshape(self.n_cells, n)

    @property
    def most(self) -> int:
        """No count is to be read as more than this."""
        return 1 if self.layout.one_bit else max(1, int(self.class_rows.max()))

    def copy(self) -> "Tally":
        self._require_memory(self.n_cells, self.buffer.dtype.type)
        return copy.deepcopy(self)

    def _require_memory(self, n_cells: int, dtype: type) -> None:
        n = self.layout.n_classes
        what = f"a tally of {n_cells:,} cells × {n:,} classes"
        limits.require_memory(n_cells * n * np.dtype(dtype).itemsize, what, "use fewer cells, RAMs or a smaller width")

    def _allocate(self, n_cells: int, dtype: type) -> np.ndarray:
        self._require_memory(n_cells, dtype)
        return np.zeros((n_cells + 1) * self.layout.n_classes + CLASS_LANES, dtype)

    def _reallocate(self, n_cells: int, dtype: type) -> None:
        buffer, n = self._allocate(n_cells, dtype), self.layout.n_classes
        if self.class_rows.any():
            buffer[n : n + self.table.size] = self.table.ravel()
        self.buffer = buffer

    @property
    def _capacity(self) -> int:
        return (len(self.buffer) - CLASS_LANES) // self.layout.n_classes - 1

    def _reserve(self, n_cells: int) -> None:
        if n_cells > self._capacity:
            self._reallocate(max(n_cells, self._capacity * 3 // 2), self.buffer.dtype.type)

    def prepare_for(self, change: np.ndarray) -> np.ndarray:
        """The classes' rows after a change in them, with the counts made wide enough and writable."""
        class_rows = self.class_rows + change
        if class_rows.min() < 0:
            raise InvalidValueError(NOT_LEARNED)
        if class_rows.sum(dtype=np.float64) > limits.MAX_ROWS:
            raise InvalidValueError(f"a tally holds at most {limits.MAX_ROWS:,} rows")
        largest = class_rows.max()
        if largest > _TYPES[self.buffer.dtype.type]:
            self._reallocate(self._capacity, next(dtype for dtype, most in _TYPES.items() if largest <= most))
        self._make_writable()
        return class_rows

    def _make_writable(self) -> None:
        if not self.buffer.flags.writeable:  # as after joblib maps a pickle into memory
            self.buffer, self.index = np.array(self.buffer), copy.deepcopy(self.index)

    def cells_of(self, codes: np.ndarray, insert: bool = False, n_threads: int = 1) -> np.ndarray:
        """An encoder's output as [slot, row] cells, which it already is unless the memory is a dict."""
        if self.index is None:
            return codes
        if insert:
            self._make_writable()
        n_rams, n_rows = self.layout.n_partitions, codes.shape[1]
        addresses, starts = codes.view(np.uint32).reshape(-1, n_rams * n_rows), np.arange(n_rams + 1) * n_rows
        if insert:
            cells = self.index.insert(addresses, starts, self.layout.skips_zero, self._reserve, n_threads)
        else:
            cells = self.index.look_up(addresses, starts, self.layout.skips_zero, n_threads)
        return cells.reshape(n_rams, n_rows)

    def count(self, cells: np.ndarray, labels: np.ndarray, step: int, n_threads: int) -> None:
        """Adds (step 1) or subtracts (step -1) rows. After an error or Ctrl-C, the counts are as they were."""
        class_rows = self.prepare_for(step * np.bincount(labels, minlength=self.layout.n_classes))
        if step < 0 and self.index and (cells == UNSEEN).any():
            raise InvalidValueError(NOT_LEARNED)
        n_threads = n_threads if self.layout.cells_each == 1 else 1  # else two slots may hold the same cell
        parts = threads.even_spans(len(cells), _LEAST_TASK // len(labels), len(cells), n_threads)
        table, applied, done = self.table, np.zeros(len(cells), bool), False
        try:
            lowest = threads.run(lambda s: add_counts(cells[s], labels, step, table, applied[s]), parts, n_threads)
            if min(lowest) < 0:
                raise InvalidValueError(NOT_LEARNED)
            if step < 0:
                self._require_left_by(class_rows)
            self.class_rows, done = class_rows, True
        except BaseException:
            if not done:
                add_counts(cells[applied], labels, -step, table, applied)
            raise

    @contextmanager
    def changing(self, change: np.ndarray) -> Iterator[None]:
        """For a caller that alters `table` itself, by this change in the classes' rows.

        After an error an empty tally is empty again, and any other is of no use.
        """
        class_rows = self.prepare_for(change)
        try:
            yield
            if change.min() < 0:
                self._require_left_by(class_rows)
        except BaseException:
            self.buffer[:] = 0
            raise
        self.class_rows = class_rows

    def _require_left_by(self, class_rows: np.ndarray) -> None:
        """Forgetting a row that was never learned can leave more counts than rows, which no file may hold.

        That needs a row with several cells in a partition, or none: otherwise each partition sums to the rows.
        """
        layout, table = self.layout, self.table
        if layout.cells_each > 1:
            fits = table.max() <= class_rows.min() or (table <= class_rows).all()
        elif layout.skips_zero:
            rams = (table[cells] for cells in self.index.cells_by_ram()) if self.index else None
            fits = all((ram.sum(axis=0) <= class_rows).all() for ram in rams or np.split(table, layout.n_partitions))
        else:
            return
        require(fits, "cannot forget these rows: more counts than rows would be left, so not all of them were learned")

    def add(self, other: "Tally") -> None:
        if other.index:
            return self.absorb(other.export())
        class_rows = self.prepare_for(other.class_rows)
        np.add(self.table, other.table, out=self.table)  # far quicker than by way of the entries that are not zero
        self.class_rows = class_rows

    def absorb(self, counts: Counts) -> None:
        class_rows = self.prepare_for(counts.class_rows)
        places, n = counts.places, self.layout.n_classes
        if self.index and counts.keys is not None and counts.starts is not None:
            cells = self.index.insert(counts.keys.copy("C"), counts.starts, False, self._reserve, 1)
            places = cells[places // n].astype(np.int64) * n + places % n
        add_at(self.table.ravel(), places, counts.values)
        self.class_rows = class_rows

    def occupied(self) -> np.ndarray:
        """The cells with a count, in the order of a file."""
        wanted = any_in_rows(self.table)
        return self.index.sorted_cells(wanted)[0] if self.index else np.flatnonzero(wanted)

    def export(self) -> Counts:
        table, keys, starts = self.table, None, None
        if self.index:
            order, keys, starts = self.index.sorted_cells(any_in_rows(table))
            table = table.take(order, 0)
        flat = table.ravel()
        places = nonzero(flat)
        values = np.minimum(flat[places], self.most).astype(np.int64)
        return Counts(self.layout, self.class_rows.copy(), places, values, keys, starts)
