"""Whatever a caller passes as X, read a block at a time so that no large input is ever copied whole."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from tallyfly.errors import InvalidTypeError, InvalidValueError

BLOCK_BYTES = 2**22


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

    names: tuple[str, ...] | None = None

    def __init__(self, table: Any, dtype: np.dtype) -> None:
        self._table, self.dtype = table, np.dtype(_working_type(dtype))
        self._may_be_infinite = dtype.kind == "f"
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
        if check and self._may_be_infinite and (infinite := np.isinf(block)).any():
            raise self._refusal(infinite, rows, features, "infinity; use NaN for a missing value")
        return block

    def used_block(self, rows: slice, features: np.ndarray | None) -> np.ndarray:
        """Like `block`, but also refuses infinity in the features left out, so that no seed decides what is valid."""
        if features is not None and self._may_be_infinite:
            self.block(rows)
        return self.block(rows, features, check=features is None)

    def finite_block(self, rows: slice) -> np.ndarray:
        """Some rows in float32, with nothing missing."""
        with np.errstate(over="ignore"):
            block = self.block(rows, check=False).astype(np.float32, copy=False)
        if self._may_be_infinite and not (finite := np.isfinite(block)).all():
            raise self._refusal(~finite, rows, None, "NaN, infinity or too large for float32")
        return read_only(block)

    def _refusal(
        self, faulty: np.ndarray, rows: slice | np.ndarray, features: np.ndarray | None, fault: str
    ) -> InvalidValueError:
        row, column = np.argwhere(faulty)[0]
        row = rows.start + row if isinstance(rows, slice) else rows[row]
        column = column if features is None else features[column]
        name = repr(self.names[column]) if self.names else column
        return InvalidValueError(f"row {row}, column {name} of X is {fault}")

    def block_height(self, features: np.ndarray | None = None) -> int:
        return max(32, BLOCK_BYTES // (self.n_features * self.dtype.itemsize))


class _SparseRows(Rows):
    def _cut(self, rows: slice | np.ndarray, features: np.ndarray | None) -> np.ndarray:
        piece = self._table[rows]
        return (piece if features is None else piece[:, features]).toarray()

    def used_block(self, rows: slice, features: np.ndarray | None) -> np.ndarray:
        starts = self._table.indptr
        if np.isinf(self._table.data[starts[rows.start] : starts[rows.stop]]).any():
            self.block(rows)
        return self.block(rows, features)

    def block_height(self, features: np.ndarray | None = None) -> int:
        width = self.n_features if features is None else len(features)
        return max(32, BLOCK_BYTES // (width * self.dtype.itemsize))


class _FrameRows(Rows):
    """Holds a frame's columns as arrays, which for columns of plain numbers copies nothing."""

    def __init__(self, columns: list[np.ndarray], names: tuple[str, ...] | None) -> None:
        dtype = np.result_type(*{column.dtype for column in columns})
        super().__init__(np.broadcast_to(0, (len(columns[0]), len(columns))), dtype)
        self._columns, self.names = columns, names

    def _cut(self, rows: slice | np.ndarray, features: np.ndarray | None) -> np.ndarray:
        columns = self._columns if features is None else [self._columns[i] for i in features]
        return np.array([column[rows] for column in columns], self.dtype).T


def as_rows(X: Any, names: Sequence[str] | None = None) -> Rows:
    """If the columns' `names` are known, those of a data frame are picked by name."""
    if isinstance(X, Rows):
        return X
    if hasattr(X, "columns") and getattr(X, "shape", (0,))[0] and len(X.columns):
        return _frame_rows(X, names)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    if not (isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype.kind in "biuf"):
        X = _checked(X)
    return _SparseRows(X, X.dtype) if scipy.sparse.issparse(X) else Rows(np.asarray(X), X.dtype)


def _checked(X: Any) -> Any:
    try:
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
        if X.dtype.kind in "mM":
            raise TypeError("it holds dates or durations")
        return X if X.dtype.kind in "biuf" else X.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidTypeError(f"X must be a table of numbers: {error}") from None


def _frame_rows(frame: Any, wanted: Sequence[str] | None) -> Rows:
    labels = list(frame.columns)
    named = all(isinstance(label, str) for label in labels)
    if len(set(labels)) < len(labels):
        raise InvalidValueError(f"X has two columns named {next(x for x in labels if labels.count(x) > 1)!r}")
    if named and wanted is not None:
        if missing := set(wanted).difference(labels):
            raise InvalidValueError(f"X lacks the plan's column {next(x for x in wanted if x in missing)!r}")
        labels = list(wanted)
    return _FrameRows([_numbers(frame[label], label) for label in labels], tuple(labels) if named else None)


def _numbers(column: Any, label: object) -> np.ndarray:
    values = np.asarray(column)
    if values.dtype.kind in "biuf":
        return values
    try:
        if values.dtype.kind != "O":
            raise TypeError(f"it holds {values.dtype}")
        return column.to_numpy(np.float64, na_value=np.nan) if hasattr(column, "isna") else values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidTypeError(f"column {label!r} of X must hold numbers: {error}") from None
