"""The shape of a tally, as files record it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from tallyfly.base import limits
from tallyfly.base.records import Within
from tallyfly.encoders.base import Positive
from tallyfly.errors import InvalidValueError, require
from tallyfly.sums.memory import BloomMemory, DictMemory, Memory
from tallyfly.sums.privacy import Sensitivity


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What two tallies must have in common to be added, and enough to add them without the plan."""

    n_classes: Annotated[int, Within(least=1, most=limits.MAX_CLASSES)]
    n_cells: Annotated[int, Within(least=1, most=limits.MAX_CELLS)] | None  # None: a dict, which grows
    n_partitions: Annotated[int, Within(least=1, most=limits.MAX_RAMS * limits.MAX_DEPTH)]  # equal runs of cells
    cells_each: Positive  # how many cells a row counts in, in each partition
    # These four are how a file names its memory. Code asks `memory`.
    skips_zero: bool = False
    by_class: bool = False
    one_bit: bool = False
    key_bits: Annotated[int, Within(least=0, most=limits.MAX_WIRES)] = 0  # the length of a dict's addresses

    def __post_init__(self) -> None:
        require((self.n_cells is None) == (self.key_bits > 0), "a dict, and only a dict, has keys")
        require(not (self.one_bit and self.key_bits), "a memory cannot be both a dict and a Bloom filter")
        if self.n_entries > limits.MAX_ENTRIES:
            raise InvalidValueError(
                f"a tally of {self.n_cells:,} cells × {self.n_classes:,} classes is too large for memory: "
                f"the limit is {limits.MAX_ENTRIES:,} counts"
            )
        require((self.n_cells or 0) % self.n_partitions == 0, "the cells must divide into the partitions")
        require(self.k <= (self.n_cells or self.n_partitions), "a row cannot count in more cells than there are")

    @cached_property
    def memory(self) -> Memory:
        shape = self.n_partitions, self.cells_each, self.skips_zero, self.by_class
        if self.key_bits:
            return DictMemory(*shape, self.key_bits)
        return BloomMemory(*shape) if self.one_bit else Memory(*shape)

    @property
    def n_entries(self) -> int:
        """Cells × classes; 0 for a dict."""
        return (self.n_cells or 0) * self.n_classes

    @property
    def key_words(self) -> int:
        return -(-self.key_bits // 32)

    @property
    def k(self) -> int:
        """The most cells that one row counts in."""
        return self.n_partitions * self.cells_each

    @property
    def sensitivity(self) -> Sensitivity:
        return Sensitivity.of_ones(self.k)

    def rows_from(self, count_sums: np.ndarray) -> np.ndarray:
        """The numbers of rows that sums of noisy counts suggest."""
        return np.clip(np.rint(count_sums / self.k), 0, limits.MAX_ROWS // self.n_classes).astype(np.int64)
