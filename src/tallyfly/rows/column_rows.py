"""A table's rows as its columns were read: a category is one number, however many features it stands for."""

from functools import lru_cache

import numpy as np

from tallyfly.kernels.cpu.columns import spread_columns
from tallyfly.rows.blocks import Rows, read_only
from tallyfly.rows.column import Columns, column_order, feature_order


@lru_cache(maxsize=16)
def _layout_of(columns: Columns) -> np.ndarray:
    """See `ColumnRows.layout`. Kept, since working it out takes as long as scoring a row."""
    places = column_order(columns)
    n_categories = np.array([len(columns[at].categories) for at in places])
    n_features = np.maximum(n_categories, 1)
    return read_only(np.column_stack([places, np.cumsum(n_features) - n_features, n_categories]))


class ColumnRows(Rows):
    """Holds values[column, row] as `ColumnReader` gives them, and spreads categories into features block by block."""

    columns: Columns

    def __init__(self, values: np.ndarray, columns: Columns, is_guessed: bool = False) -> None:
        self.values = read_only(np.ascontiguousarray(values, np.float64))
        self.columns = columns
        self.is_guessed = is_guessed
        # For each column in the encoder's order: its place in `values`, its first feature, and its categories (or 0).
        self.layout = _layout_of(columns)
        _, first, n_categories = self.layout[-1].tolist()
        self.n_features = first + max(n_categories, 1)
        self.n_rows = values.shape[1]
        self.dtype = self.values.dtype
        self.may_be_infinite = False

    @property
    def has_categories(self) -> bool:
        return bool(self.layout[:, 2].any())

    def extremes(self) -> "ColumnRows":
        """Two rows, of each column's lowest and highest value. Categories have no order, and are missing there."""
        ends = np.full((len(self.values), 2), np.nan)
        for place in self.layout[self.layout[:, 2] == 0, 0].tolist():
            ends[place] = np.fmin.reduce(self.values[place]), np.fmax.reduce(self.values[place])
        return ColumnRows(ends, self.columns)

    def _cut(self, rows: slice | np.ndarray, features: np.ndarray | None) -> np.ndarray:
        numbers = np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else np.array(rows, np.int64)
        wanted = self.layout
        places = np.arange(self.n_features)
        if features is not None:
            places[:] = -1
            places[features] = np.arange(len(features))
            wanted = read_only(wanted[np.maximum.reduceat(places, wanted[:, 1]) >= 0])
        block = np.zeros((len(numbers), self.n_features if features is None else len(features)))
        spread_columns(self.values, numbers, wanted, places, block)
        return block

    def _name_of(self, feature: int) -> str:
        place = self.layout[np.searchsorted(self.layout[:, 1], feature, "right") - 1, 0]
        return repr(self.columns[place].name)

    def subset(self, kept: np.ndarray) -> "ColumnRows":
        rows = ColumnRows(self.values.take(kept, axis=1), self.columns, self.is_guessed)
        rows.persons = None if self.persons is None else self.persons[kept]
        return rows

    def as_listed(self) -> np.ndarray:
        """Every feature, in the order in which the columns are listed."""
        return np.array(self.block(slice(None), np.argsort(feature_order(self.columns))))
