"""What each kind of memory can hold, and what it cannot do."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tallyfly.errors import InvalidValueError, require
from tallyfly.sums.index import Index

_ROUNDING = 1e-15  # of a sum in float64


@dataclass(frozen=True)
class Memory:
    """A fixed table of counts, in equal partitions. Each subclass says how it differs."""

    n_partitions: int
    cells_each: int  # how many cells a row counts in, in each partition
    skips_zero: bool  # a row counts in none where its address is zero
    by_class: bool  # or where the RAM is another class's

    @property
    def _counts_every_row(self) -> bool:
        return not self.skips_zero and not self.by_class

    def new_index(self) -> Index | None:
        """What turns addresses into cells, where the encoder does not."""
        return None

    def most_writers(self, wanted: int) -> int:
        """How many threads may each write to slots of their own. Within one partition, two slots may hold one cell."""
        return wanted if self.cells_each == 1 else 1

    def largest_counts(self, class_rows: np.ndarray) -> np.ndarray:
        return class_rows

    def largest_sums(self, class_rows: np.ndarray) -> np.ndarray:
        """Of a partition's counts, for each class."""
        return class_rows * float(self.cells_each) * (1 + _ROUNDING)

    def least_sums(self, class_rows: np.ndarray) -> np.ndarray:
        if not self._counts_every_row:
            return np.zeros(len(class_rows))
        return self._least_sums_of_all_rows(class_rows)

    def _least_sums_of_all_rows(self, class_rows: np.ndarray) -> np.ndarray:
        return class_rows * float(self.cells_each) * (1 - _ROUNDING)

    def widest_disagreement(self, noise_bound: float) -> float:
        """Between two partitions' sums for a class, if noise moves each by at most this much."""
        return 2 * noise_bound if self._counts_every_row else math.inf

    def is_overfull(self, table: np.ndarray, partitions: Iterable[np.ndarray], class_rows: np.ndarray) -> bool:
        """Whether taking out a row that was never counted has left more counts than rows.

        That needs a row with several cells in a partition, or none: otherwise each partition sums to the rows.
        """
        if self.cells_each > 1:
            return bool(table.max() > class_rows.min() and (table > class_rows).any())
        if self.skips_zero:
            return any((partition.sum(axis=0) > class_rows).any() for partition in partitions)
        return False

    def require_can_forget(self) -> None:
        pass

    def require_can_be_private(self) -> None:
        pass

    def require_can_be_sealed(self) -> None:
        pass

    def require_can_be_refined(self) -> None:
        require(not self.by_class, "refinement needs one mapping for all classes")

    def require_can_reach(self, bleach: int) -> None:
        pass


class BloomMemory(Memory):
    """Says only whether a count is above zero."""

    def largest_counts(self, class_rows: np.ndarray) -> np.ndarray:
        return np.minimum(class_rows, 1)

    def _least_sums_of_all_rows(self, class_rows: np.ndarray) -> np.ndarray:
        return self.largest_counts(class_rows).astype(np.float64)

    def require_can_forget(self) -> None:
        raise _needs_counts("a bloom memory cannot forget")

    def require_can_be_private(self) -> None:
        raise _needs_counts("a bloom memory has no counts to add noise to")

    def require_can_be_sealed(self) -> None:
        raise _needs_counts("a bloom memory has no counts to add under a mask")

    def require_can_be_refined(self) -> None:
        raise _needs_counts("a bloom memory cannot be refined")

    def require_can_reach(self, bleach: int) -> None:
        if bleach > 1:
            raise _needs_counts(f"no count reaches bleach={bleach} in a bloom memory")


def _needs_counts(fault: str) -> InvalidValueError:
    return InvalidValueError(f"{fault}; use `memory='counting-bloom'`")


@dataclass(frozen=True)
class DictMemory(Memory):
    """Has a cell for each address that it has seen, and grows."""

    key_bits: int

    def new_index(self) -> Index:
        return Index(self.n_partitions, self.key_bits, self.skips_zero)

    def require_can_be_private(self) -> None:
        raise InvalidValueError("a dict memory cannot be private, since its keys reveal rows; use `memory='table'`")

    def require_can_be_sealed(self) -> None:
        raise InvalidValueError(
            "a dict memory cannot be sealed, since its size depends on the rows; use `memory='table'`"
        )
