"""The tally: exact counts by cell and class."""

from collections.abc import Iterator

import numpy as np

from tallyfly.base import limits
from tallyfly.errors import InvalidValueError, require
from tallyfly.kernels.cells import CLASS_LANES, UNSEEN
from tallyfly.kernels.cpu.counts import add_at, any_in_rows, nonzero
from tallyfly.sums.count_table import CountTable
from tallyfly.sums.counts import Counts
from tallyfly.sums.layout import Layout
from tallyfly.sums.privacy import Noise
from tallyfly.sums.stripes import NOT_LEARNED

_LARGEST_OF_TYPE = {np.int16: 2**15 - 1, np.int32: 2**31 - 1, np.int64: limits.MAX_ROWS}
_OVERFULL = "cannot forget these rows: more counts than rows would be left, so not all of them were learned"


def type_for(class_rows: np.ndarray) -> type:
    """The narrowest in which no count of so many rows can wrap."""
    return next(dtype for dtype, most in _LARGEST_OF_TYPE.items() if class_rows.max() <= most)


class Tally(CountTable):
    """No count can pass its class's rows, so those decide the integer type, which widens before it could wrap."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout, Noise(), np.int16)
        self._class_rows = np.zeros(layout.n_classes, np.int64)
        self._index = layout.memory.new_index()

    @property
    def n_cells(self) -> int:
        return self._index.n_cells if self._index else super().n_cells

    @property
    def class_rows(self) -> np.ndarray:
        return self._class_rows

    @property
    def most(self) -> int:
        return max(1, int(self.layout.memory.largest_counts(self._class_rows).max()))

    def cells_of(self, codes: np.ndarray, insert: bool = False, n_threads: int = 1) -> np.ndarray:
        if insert:
            self._make_writable()
        if self._index is None:
            return codes
        n_rams = self.layout.n_partitions
        n_rows = codes.shape[1]
        addresses = codes.view(np.uint32).reshape(-1, n_rams * n_rows)
        starts = np.arange(n_rams + 1) * n_rows
        if insert:
            cells = self._index.insert(addresses, starts, self._reserve, n_threads)
        else:
            cells = self._index.look_up(addresses, starts, n_threads)
        return cells.reshape(n_rams, n_rows)

    def count(self, cells: np.ndarray, labels: np.ndarray, step: int, n_threads: int) -> None:
        if step < 0 and self._index:
            require(not (cells == UNSEEN).any(), NOT_LEARNED)
        super().count(cells, labels, step, n_threads)

    def add(self, other: "Tally") -> None:
        if other.grows:
            self.absorb(other.export())
            return
        self._prepare_for(other.class_rows)
        np.add(self.table, other.table, out=self.table)  # far quicker than by way of the entries that are not zero
        self._commit(other.class_rows)

    def absorb(self, counts: Counts) -> None:
        self._prepare_for(counts.class_rows)
        places = counts.places
        if self._index and counts.keys is not None and counts.starts is not None:
            n_classes = self.layout.n_classes
            cells = self._index.insert_keys(counts.keys, counts.starts, self._reserve)
            places = cells[places // n_classes].astype(np.int64) * n_classes + places % n_classes
        add_at(self.table.ravel(), places, counts.values)
        self._commit(counts.class_rows)

    def occupied(self) -> np.ndarray:
        """The cells with a count, in the order of a file."""
        wanted = any_in_rows(self.table)
        return self._index.sorted_cells(wanted)[0] if self._index else np.flatnonzero(wanted)

    def export(self) -> Counts:
        table = self.table
        keys = starts = None
        if self._index:
            order, keys, starts = self._index.sorted_cells(any_in_rows(table))
            table = table.take(order, 0)
        flat = table.ravel()
        places = nonzero(flat)
        values = np.minimum(flat[places], self.most).astype(np.int64)
        return Counts(self.layout, self._class_rows.copy(), places, values, keys, starts)

    def _prepare_for(self, change: np.ndarray) -> None:
        class_rows = self._class_rows + change
        require(class_rows.min() >= 0, NOT_LEARNED)
        if class_rows.sum(dtype=np.float64) > limits.MAX_ROWS:
            raise InvalidValueError(f"a tally holds at most {limits.MAX_ROWS:,} rows")
        self._make_writable()
        if class_rows.max() > _LARGEST_OF_TYPE[self.buffer.dtype.type]:
            self._reallocate(self._capacity, type_for(class_rows))

    def _commit(self, change: np.ndarray) -> None:
        class_rows = self._class_rows + change
        if change.min() < 0:  # no file may hold more counts than rows
            require(not self.layout.memory.is_overfull(self.table, self._partitions(), class_rows), _OVERFULL)
        self._class_rows = class_rows
        self._derived = {}

    def _partitions(self) -> Iterator[np.ndarray]:
        table = self.table
        if self._index:
            yield from (table[cells] for cells in self._index.cells_by_ram())
        else:
            yield from np.split(table, self.layout.n_partitions)

    @property
    def _capacity(self) -> int:
        return (len(self.buffer) - CLASS_LANES) // self.layout.n_classes - 1

    def _reserve(self, n_cells: int) -> None:
        if n_cells > self._capacity:
            self._reallocate(max(n_cells, self._capacity * 3 // 2), self.buffer.dtype.type)

    def _reallocate(self, n_cells: int, dtype: type) -> None:
        buffer = self._allocate(n_cells, dtype)
        if self._class_rows.any():
            start = self.layout.n_classes
            buffer[start : start + self.table.size] = self.table.ravel()
        self.buffer = buffer
