"""Tables of numbers, read a block at a time so that no large input is ever copied whole."""

import copy
from typing import Any, Self

import numpy as np

from tallyfly.base.threads import spans
from tallyfly.errors import InvalidValueError
from tallyfly.rows.column import Columns, column_numbers, feature_order

BLOCK_BYTES = 2**22
INFINITY = "infinity; use NaN for a missing value"


def _working_type(dtype: np.dtype) -> type:
    """The cheapest of the kernels' three types that holds every value of `dtype`."""
    if dtype.kind in "bu" and dtype.itemsize == 1:
        return np.uint8
    return np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64


def read_only(array: np.ndarray) -> np.ndarray:
    """Some input is read-only, so all is made so: Numba would compile each kernel once for either kind."""
    view = array.view()
    view.flags.writeable = False
    return view


class Rows:
    """A table of numbers. Subclasses say how to cut a piece out of their kind of table."""

    columns: Columns | None = None  # what the features were made from, if that had names
    is_sparse = False
    is_resident = False  # whether it is in a GPU's memory, so that a block is a copy from there
    is_guessed = False  # whether some rows settled how others were read, as by showing the decimal mark
    persons: np.ndarray | None = None  # each row's id, so that rows which judge a fit are not those of its own people

    def __init__(self, table: Any, dtype: np.dtype) -> None:
        self._table = table
        self.dtype = np.dtype(_working_type(dtype))
        self.may_be_infinite = dtype.kind == "f"
        self.n_rows, self.n_features = table.shape

    def __len__(self) -> int:
        return self.n_rows

    def _cut(self, rows: slice | np.ndarray, features: np.ndarray | None) -> np.ndarray:
        if features is None:
            return self._table[rows]
        return self._table[rows].take(features, 1) if isinstance(rows, slice) else self._table[np.ix_(rows, features)]

    def block(self, rows: slice | np.ndarray, features: np.ndarray | None = None, check: bool = True) -> np.ndarray:
        """Some rows as a C-ordered array of `dtype`. Infinity is refused unless `check` is off."""
        with np.errstate(over="ignore"):
            block = read_only(np.ascontiguousarray(self._cut(rows, features), self.dtype))
        if check and self.may_be_infinite and (infinite := np.isinf(block)).any():
            raise self._refusal(infinite, rows, features, INFINITY)
        return block

    def used_block(self, rows: slice | np.ndarray, features: np.ndarray | None) -> np.ndarray:
        """Like `block`, but also refuses infinity in the features left out, so that no seed decides what is valid."""
        if features is not None and self.may_be_infinite:
            self.block(rows)
        return self.block(rows, features, check=features is None)

    def finite_block(self, rows: slice) -> np.ndarray:
        """Some rows in float32, with nothing missing."""
        with np.errstate(over="ignore"):
            block = self.block(rows, check=False).astype(np.float32, copy=False)
        if self.dtype != np.uint8 and not (finite := np.isfinite(block)).all():
            raise self._refusal(~finite, rows, None, "NaN, infinity or too large for float32")
        return read_only(block)

    def sparse_block(self, rows: slice | np.ndarray, finite: bool = False) -> Any:
        """If `is_sparse`, some rows in canonical CSR, checked as by `block` or `finite_block`."""
        raise NotImplementedError

    def are_all_alike(self) -> bool:
        first = self.block(slice(0, 1))
        parts = [slice(1, min(len(self), 9)), *spans(len(self), self.block_height())]  # a few rows nearly always tell
        blocks = (self.block(part) for part in parts)
        return all(np.array_equal(block, np.broadcast_to(first, block.shape), equal_nan=True) for block in blocks)

    def require_width(self, n_features: int, estimator_name: str) -> None:
        if self.n_features != n_features:
            raise InvalidValueError(  # in the words that scikit-learn checks for
                f"X has {self.n_features} features, but {estimator_name} is expecting {n_features} features as input"
            )

    def require_finite(self) -> None:
        for span in spans(len(self), self.block_height()):
            self.finite_block(span)

    def subset(self, kept: np.ndarray) -> "Rows":
        return _KeptRows(self, kept)

    def of_persons(self, persons: np.ndarray | None) -> Self:
        named: Self = copy.copy(self)
        named.persons = persons
        return named

    def _refusal(
        self, faulty: np.ndarray, rows: slice | np.ndarray, features: np.ndarray | None, fault: str
    ) -> InvalidValueError:
        row, column = np.argwhere(faulty)[0]
        row = rows.start + row if isinstance(rows, slice) else rows[row]
        column = column if features is None else features[column]
        return InvalidValueError(f"row {row}, column {self._name_of(column)} of X is {fault}")

    def _name_of(self, feature: int) -> str:
        return repr(self.columns[feature].name) if self.columns else str(feature)

    def block_height(self, features: np.ndarray | None = None) -> int:
        return max(32, BLOCK_BYTES // (self.n_features * self.dtype.itemsize))


class SparseRows(Rows):
    is_sparse = True

    def _piece(self, rows: slice | np.ndarray) -> Any:
        piece = self._table[rows]
        if piece.nnz and not 0 <= piece.indices.min() <= piece.indices.max() < self.n_features:
            raise InvalidValueError("X is a malformed sparse matrix: it has an entry outside its columns")
        return piece

    def _cut(self, rows: slice | np.ndarray, features: np.ndarray | None) -> np.ndarray:
        piece = self._piece(rows)
        return (piece if features is None else piece[:, features]).toarray()

    def used_block(self, rows: slice | np.ndarray, features: np.ndarray | None) -> np.ndarray:
        piece = self.sparse_block(rows)
        return read_only((piece if features is None else piece[:, features]).toarray())

    def sparse_block(self, rows: slice | np.ndarray, finite: bool = False) -> Any:
        piece = self._piece(rows)
        piece.sum_duplicates()
        with np.errstate(over="ignore"):
            piece.data = piece.data.astype(self.dtype, copy=False)
            faulty = ~np.isfinite(piece.data.astype(np.float32)) if finite else np.isinf(piece.data)
        if faulty.any():
            row = np.arange(self.n_rows)[rows][np.searchsorted(piece.indptr, faulty.argmax(), "right") - 1]
            (self.finite_block if finite else self.block)(slice(row, row + 1))  # which refuses it by name
        return piece

    def sparse_spans(self) -> list[slice]:
        """Spans whose entries fill about a block."""
        return spans(len(self), max(1, len(self) * BLOCK_BYTES // (12 * self._table.nnz + 4 * len(self))))

    def require_finite(self) -> None:
        for span in self.sparse_spans():
            self.sparse_block(span, finite=True)

    def block_height(self, features: np.ndarray | None = None) -> int:
        width = self.n_features if features is None else len(features)
        return max(32, BLOCK_BYTES // (width * self.dtype.itemsize))


class FrameRows(Rows):
    """Holds a frame's columns as arrays, which for columns of plain numbers copies nothing."""

    def __init__(self, arrays: list[np.ndarray], columns: Columns | None) -> None:
        dtype = np.result_type(*{array.dtype for array in arrays})
        super().__init__(np.broadcast_to(0, (len(arrays[0]), len(arrays))), dtype)
        self._arrays = arrays
        self.columns = columns

    def _cut(self, rows: slice | np.ndarray, features: np.ndarray | None) -> np.ndarray:
        arrays = self._arrays if features is None else [self._arrays[i] for i in features]
        return np.array([array[rows] for array in arrays], self.dtype).T


class _View(Rows):
    """Other rows, seen differently."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self.n_rows = rows.n_rows
        self.n_features = rows.n_features
        self.columns = rows.columns
        self.dtype = rows.dtype
        self.may_be_infinite = rows.may_be_infinite
        self.is_guessed = rows.is_guessed
        self.persons = rows.persons


class _ReorderedRows(_View):
    """An array's features, in the order in which the encoder sees them."""

    def __init__(self, rows: Rows, order: np.ndarray) -> None:
        super().__init__(rows)
        self._order = order

    def block(self, rows: slice | np.ndarray, features: np.ndarray | None = None, check: bool = True) -> np.ndarray:
        return self._rows.block(rows, self._order if features is None else self._order[features], check)


class _KeptRows(_View):
    def __init__(self, rows: Rows, kept: np.ndarray) -> None:
        super().__init__(rows)
        self._kept = kept
        self.n_rows = len(kept)
        self.is_sparse = rows.is_sparse
        self.persons = None if rows.persons is None else rows.persons[kept]

    def block(self, rows: slice | np.ndarray, features: np.ndarray | None = None, check: bool = True) -> np.ndarray:
        return self._rows.block(self._kept[rows], features, check)

    def used_block(self, rows: slice | np.ndarray, features: np.ndarray | None) -> np.ndarray:
        return self._rows.used_block(self._kept[rows], features)

    def sparse_block(self, rows: slice | np.ndarray, finite: bool = False) -> Any:
        return self._rows.sparse_block(self._kept[rows], finite)

    def block_height(self, features: np.ndarray | None = None) -> int:
        return self._rows.block_height(features)


def in_encoder_order(rows: Rows, columns: Columns | None) -> Rows:
    """Rows without names follow the columns as they are listed."""
    if not columns or columns[0].rank is None or rows.columns or rows.n_features != len(column_numbers(columns)):
        return rows
    return _ReorderedRows(rows, feature_order(columns))
