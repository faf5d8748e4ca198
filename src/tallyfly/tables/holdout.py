"""A split by hash: a row falls on the same side whatever other rows, order or format its table has."""

from dataclasses import dataclass

import numpy as np

from tallyfly.base.matching import loose, name_key
from tallyfly.encoders.draws import mix
from tallyfly.errors import require
from tallyfly.rows.column import Columns
from tallyfly.rows.column_rows import ColumnRows
from tallyfly.rows.people import person_hashes, text_hashes
from tallyfly.sharing.split import Hashing

NEWEST_HASHING: Hashing = "float32"
_NOISE_BITS = 7  # a workbook's 15 digits blur this many of a float64's bits


@dataclass(frozen=True)
class Holdout:
    fraction: float
    held_out: bool = False  # whether the rows wanted are those kept back, or the rest
    hashing: Hashing = "exact"  # that of models which record none

    def __post_init__(self) -> None:
        require(0 < self.fraction < 1, f"`holdout=` must be a fraction above 0 and below 1, not {self.fraction}")

    def wanted(self, rows: ColumnRows, persons: np.ndarray | None) -> np.ndarray:
        """Which rows are on the wanted side: by their persons if there are any, and otherwise by their values."""
        hashes = row_hashes(rows.values, rows.columns, self.hashing) if persons is None else person_hashes(persons)
        is_held_out = hashes >> 11 < int(self.fraction * 2**53)
        return is_held_out == self.held_out


def row_hashes(values: np.ndarray, columns: Columns, hashing: Hashing) -> np.ndarray:
    """Of values[column, row]. Columns and categories enter by name, so a plan with more categories splits alike."""
    total = np.zeros(values.shape[1], np.uint64)
    for column, salt, found in zip(columns, text_hashes(name_key(c.name) for c in columns), values, strict=True):
        present = ~np.isnan(found)
        if column.categories:
            words = text_hashes(map(loose, column.categories))[found[present].astype(np.int64)]
        else:
            numbers = found[present] if hashing == "exact" else _as_float32(found[present])
            words = (numbers + 0.0).view(np.uint64)  # -0.0 becomes 0.0
        total[present] += mix(words ^ salt)
    return mix(total)


def _as_float32(numbers: np.ndarray) -> np.ndarray:
    """The lowest bits are rounded off first. Otherwise a workbook would tip a number halfway between two float32s."""
    bits = (numbers.view(np.uint64) + 2 ** (_NOISE_BITS - 1)) >> _NOISE_BITS << _NOISE_BITS
    with np.errstate(over="ignore"):
        return bits.view(np.float64).astype(np.float32).astype(np.float64)
