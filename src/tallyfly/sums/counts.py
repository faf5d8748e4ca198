"""A tally's counts as they travel: the entries that are not zero (or all, if noisy), in one canonical order."""

import hashlib
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from tallyfly.base import limits
from tallyfly.base.records import Within
from tallyfly.encoders.base import Positive
from tallyfly.errors import InvalidValueError, require
from tallyfly.kernels.cpu.bitmaps import partition_totals
from tallyfly.sums.privacy import Noise

RowCount = Annotated[int, Within(least=0, most=limits.MAX_ROWS)]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What two tallies must have in common to be added, and enough to add them without the plan."""

    n_classes: Annotated[int, Within(least=1, most=limits.MAX_CLASSES)]
    n_cells: Annotated[int, Within(least=1, most=limits.MAX_CELLS)] | None  # None: a dict, which grows
    n_partitions: Annotated[int, Within(least=1, most=limits.MAX_RAMS * limits.MAX_DEPTH)]  # equal runs of cells
    cells_each: Positive  # how many cells a row counts in, in each partition
    skips_zero: bool = False  # a row counts in none where its address is zero
    by_class: bool = False  # or where the RAM is another class's
    one_bit: bool = False  # a Bloom filter, which says only whether a count is above zero
    key_bits: Annotated[int, Within(least=0, most=limits.MAX_WIRES)] = 0  # the length of a dict's addresses

    def __post_init__(self) -> None:
        require((self.n_cells is None) == (self.key_bits > 0), "a dict, and only a dict, has keys")
        if (self.n_cells or 0) * self.n_classes > limits.MAX_ENTRIES:
            raise InvalidValueError(
                f"a tally of {self.n_cells:,} cells × {self.n_classes:,} classes is too large for memory: "
                f"the limit is {limits.MAX_ENTRIES:,} counts"
            )
        require((self.n_cells or 0) % self.n_partitions == 0, "the cells must divide into the partitions")
        require(self.k <= (self.n_cells or self.n_partitions), "a row cannot count in more cells than there are")

    @property
    def key_words(self) -> int:
        return -(-self.key_bits // 32)

    @property
    def k(self) -> int:
        """The most cells that one row counts in."""
        return self.n_partitions * self.cells_each

    @property
    def can_be_private(self) -> bool:
        return self.n_cells is not None and not self.one_bit

    def rows_from(self, count_sums: np.ndarray) -> np.ndarray:
        """The numbers of rows that sums of noisy counts suggest."""
        return np.clip(np.rint(count_sums / self.k), 0, limits.MAX_ROWS // self.n_classes).astype(np.int64)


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
        return self.layout.n_cells or (0 if self.keys is None else self.keys.shape[1])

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
        digest = hashlib.sha256()
        for part in (self.class_rows, self.places, self.values, self.keys, self.starts):
            if part is not None:
                digest.update(np.ascontiguousarray(part, part.dtype.newbyteorder("<")).data)
        return digest.hexdigest()[:32]
