"""A tally's counts as they travel: the entries that are not zero (or all, if noisy), in one canonical order."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from tallyfly.base import limits
from tallyfly.base.records import Within
from tallyfly.kernels.cpu.bitmaps import partition_totals
from tallyfly.sums.layout import Layout
from tallyfly.sums.privacy import Noise
from tallyfly.sums.vectors import digest_of_arrays

RowCount = Annotated[int, Within(least=0, most=limits.MAX_ROWS)]


@dataclass(frozen=True)
class Extent:
    """The sizes that a file declares for its counts, checked before they are expanded."""

    n_cells: Annotated[int, Within(least=0, most=limits.MAX_CELLS)]
    class_rows: tuple[RowCount, ...] | None  # None if the counts are noisy


@dataclass(frozen=True)
class Counts:
    layout: Layout
    class_rows: np.ndarray  # estimates, if there is noise
    places: np.ndarray  # cell × n_classes + class, ascending
    values: np.ndarray
    keys: np.ndarray | None = None  # a dict's addresses, [word, cell], sorted within each RAM
    starts: np.ndarray | None = None  # a dict's first cell of each RAM, then the number of cells
    noise: Noise | None = None

    @classmethod
    def from_noisy(cls, table: np.ndarray, layout: Layout, noise: Noise) -> "Counts":
        class_rows = layout.rows_from(partition_totals(table[None])[0][0])
        return cls(layout, class_rows, np.arange(table.size), table.flatten(), noise=noise)

    @property
    def n_cells(self) -> int:
        return self.keys.shape[1] if self.keys is not None else (self.layout.n_cells or 0)

    @property
    def n_rows(self) -> int:
        """With noise, from all counts at once: the classes' estimates are clipped at 0, so their sum is too high."""
        if not self.noise:
            return int(self.class_rows.sum())
        return min(max(round(self.values.sum(dtype=np.float64) / self.layout.k), 0), limits.MAX_ROWS)

    @property
    def extent(self) -> Extent:
        return Extent(self.n_cells, None if self.noise else tuple(self.class_rows.tolist()))

    def dense(self) -> np.ndarray:
        n_classes = self.layout.n_classes
        limits.require_memory(8 * self.n_cells * n_classes, "the table of counts", "merge the share instead")
        table = np.zeros(self.n_cells * n_classes, np.int64)
        table[self.places] = self.values
        return table.reshape(self.n_cells, n_classes)

    def digest(self) -> str:
        parts = self.class_rows, self.places, self.values, self.keys, self.starts
        return digest_of_arrays(part for part in parts if part is not None)
