"""Counts by cell and class, laid out for the kernels. An exact tally and a noisy one both keep theirs so."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, Self, TypeVar

import numpy as np

from tallyfly.base import limits
from tallyfly.kernels.cells import CLASS_LANES
from tallyfly.sums.counts import Counts
from tallyfly.sums.layout import Layout
from tallyfly.sums.privacy import Noise
from tallyfly.sums.stripes import Stripes

Value = TypeVar("Value")
_MOST_REMEMBERED = 16


class CountTable(ABC):
    def __init__(self, layout: Layout, noise: Noise, dtype: type) -> None:
        self.layout = layout
        self.noise = noise
        self.buffer = self._allocate(layout.n_cells or 0, dtype)  # laid out as kernels/cells.py says
        self._derived: dict[Hashable, Any] = {}  # a change in the counts replaces it

    @property
    def n_cells(self) -> int:
        return self.layout.n_cells or 0

    @property
    def grows(self) -> bool:
        """Whether new rows can bring new cells, which one thread at a time must enter."""
        return self.layout.n_cells is None

    @property
    def table(self) -> np.ndarray:
        """A view of the counts, [cell, class]."""
        n_classes = self.layout.n_classes
        return self.buffer[n_classes : (self.n_cells + 1) * n_classes].reshape(self.n_cells, n_classes)

    @property
    @abstractmethod
    def class_rows(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def most(self) -> int:
        """No count is to be read as more than this."""

    @abstractmethod
    def absorb(self, counts: Counts) -> None: ...

    @abstractmethod
    def export(self) -> Counts: ...

    @abstractmethod
    def _prepare_for(self, change: np.ndarray) -> None:
        """Refuses this change in the classes' rows, or makes the counts wide enough for it and writable."""

    @abstractmethod
    def _commit(self, change: np.ndarray) -> None:
        """Takes note that the counts have changed. It may still refuse."""

    def remembered(self, key: Hashable, derive: Callable[[], Value]) -> Value:
        """What `derive` makes of the counts, worked out once until they change."""
        derived = self._derived
        if key not in derived:
            kept = derived if len(derived) < _MOST_REMEMBERED else {}
            derived = self._derived = kept | {key: derive()}
        return derived[key]

    def cells_of(self, codes: np.ndarray, insert: bool = False, n_threads: int = 1) -> np.ndarray:
        """A circuit's output as [slot, row] cells, which it already is unless the memory is a dict."""
        return codes

    def first_cells(self, n_cells: int) -> np.ndarray:
        """So much of `table`, only to be read."""
        return self.table[:n_cells]

    def for_votes(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Cells and a buffer in which the kernels find these cells' counts."""
        return cells, self.buffer

    def change(
        self, change: np.ndarray, write: Callable[[Stripes], object], n_threads: int = 1, undoable: bool = True
    ) -> None:
        """Has `write` count rows in or out, which makes this change in the classes' rows.

        After an error or Ctrl-C the counts are as they were. That keeps the cells until the end, so a long change is
        not `undoable`: make it on an empty table, or on a copy.
        """
        self._prepare_for(change)
        stripes = Stripes(self.table, self.layout, abs(int(change.sum())), n_threads, undoable)
        before = dict(self.__dict__)
        try:
            write(stripes)
            self._commit(change)
        except BaseException:
            stripes.undo()
            self.__dict__ = before
            raise

    def count(self, cells: np.ndarray, labels: np.ndarray, step: int, n_threads: int) -> None:
        """Adds (step 1) or subtracts (step -1) one block of rows."""
        change = step * np.bincount(labels, minlength=self.layout.n_classes)
        self.change(change, lambda stripes: stripes.count(cells, labels, step, n_threads), n_threads)

    def copy(self) -> Self:
        self._require_memory(self.n_cells, self.buffer.dtype.type)
        return copy.deepcopy(self)

    def _require_memory(self, n_cells: int, dtype: type) -> None:
        n_classes = self.layout.n_classes
        n_bytes = n_cells * n_classes * np.dtype(dtype).itemsize
        what = f"a tally of {n_cells:,} cells × {n_classes:,} classes"
        limits.require_memory(n_bytes, what, "use fewer cells, RAMs or a smaller width")

    def _allocate(self, n_cells: int, dtype: type) -> np.ndarray:
        self._require_memory(n_cells, dtype)
        return np.zeros((n_cells + 1) * self.layout.n_classes + CLASS_LANES, dtype)

    def _make_writable(self) -> None:
        if not self.buffer.flags.writeable:  # as after joblib maps a pickle into memory
            self.__dict__ = self.copy().__dict__
