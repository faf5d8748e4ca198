"""Tables that are in memory already: pandas and Polars frames, and arrays."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import compress
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallyfly.base import threads
from tallyfly.rows.arrays import is_categorical, is_numeric, is_only_for_python
from tallyfly.rows.blocks import Rows
from tallyfly.rows.distinct import distinct_objects
from tallyfly.tables.columns.numbers import text_of_number
from tallyfly.tables.formats.arrow_types import Stored, in_one_piece, in_order_met, plain, values_and_picks
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.table import PIECE_FIELDS, Item, RawPiece, Table

_LEAST_TASK = 2**13  # fields of a column: fewer are not worth waking a thread for
_MANY_OBJECTS = 2**11  # fewer are as soon converted one by one
_PROBED_OBJECTS = 256


def text_of(value: Any) -> str | None:
    """A typed field among others of another type, as text that can be read in one way only."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        return text_of_number(float(value))
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def array_of(values: Any) -> pa.Array:
    """Of one type if the values are, and otherwise text."""
    if hasattr(values, "to_arrow"):
        values = values.to_list() if is_only_for_python(values.dtype) else values.to_arrow()
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
        array = pa.array(values, from_pandas=True)
        if not _is_mixed(values, array):
            return array
    return as_text(values)


def _is_mixed(values: Any, array: pa.Array) -> bool:
    """Arrow silently takes True for 1, cuts a time down to its date, and reads a number among dates as 1970."""
    if getattr(values, "dtype", object) != object or pa.types.is_string(array.type):  # noqa: E721 (dtypes by value)
        return False
    kinds = set(map(type, compress(values, array.is_valid().to_numpy(zero_copy_only=False))))
    return len(kinds) > 1 and (bool in kinds or not all(issubclass(kind, Number) for kind in kinds))


def as_text(values: Any) -> pa.Array:
    texts = (None if _is_null(value) else text_of(value) for value in values)
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())


def _is_null(value: Any) -> bool:
    """As in a column of one type. Spelled out, it could be a category, and only because another row's type differs."""
    return type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and math.isnan(value))


def _stored(values: Any) -> Stored:
    """A frame's text is mostly categories, so all that follows is done once for each distinct value."""
    dtype: Any = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and hasattr(values, "iloc"):
        values = values.to_numpy()  # Arrow takes longer to look a Series over than to convert it
    if hasattr(dtype, "ordered") and is_categorical(dtype):  # of pandas, whose codes Arrow is slow to take
        return in_order_met(array_of(dtype.categories), values.array.codes)
    if isinstance(dtype, np.dtype) and dtype.hasobject and _objects_recur(np.asarray(values)):
        objects, repeats = distinct_objects(np.asarray(values))
        distinct, picks = _coded(array_of(objects))
        return Stored(distinct, repeats if picks is None else picks.take(repeats))
    return _coded(array_of(values))


def _objects_recur(objects: np.ndarray) -> bool:
    """Whether it pays to convert each only once. Some ways of making a column give every row an object of its own."""
    if len(objects) < _MANY_OBJECTS:
        return False
    first = objects[:_PROBED_OBJECTS]
    return 2 * len(set(map(id, first))) <= len(first)


def _coded(array: pa.Array) -> Stored:
    array = in_one_piece(array)
    if pa.types.is_nested(array.type) and array.null_count == len(array):  # no value, and so none to refuse
        array = pa.nulls(len(array))
    if not (pa.types.is_string(array.type) or pa.types.is_large_string(array.type)):
        return values_and_picks(array)
    coded = pc.dictionary_encode(array, null_encoding="encode")
    return Stored(plain(coded.dictionary), coded.indices.to_numpy())


class MemoryTable(Table):
    """Rows are numbered from 0, as Python does. `cut(rows, positions)` gives those fields of those columns."""

    n_threads = 1  # that convert its columns

    def __init__(
        self, names: Sequence[str], n_rows: int, cut: Callable[[slice, Sequence[int]], list[Any]], reading: Reading
    ) -> None:
        super().__init__("X", names, reading)
        self.n_rows = n_rows
        self._cut = cut
        self._converted: dict[int, Stored] = {}  # of a table that is one piece, for a second pass

    @classmethod
    def of_frame(cls, frame: Any, reading: Reading, n_threads: int = 1) -> "MemoryTable":
        labels = list(frame.columns)

        def cut(rows: slice, wanted: Sequence[int]) -> list[Any]:
            if not hasattr(frame, "iloc"):
                return [frame[labels[i]][rows] for i in wanted]
            if rows.stop - rows.start == len(frame) and frame.columns.is_unique:  # much the quickest way
                return [frame[labels[i]] for i in wanted]
            return [frame.iloc[rows, i] for i in wanted]

        table = cls(list(map(str, labels)), frame.shape[0], cut, reading)
        dtypes = list(frame.dtypes)
        table.categorical = frozenset(i for i, dtype in enumerate(dtypes) if is_categorical(dtype))
        if not all(is_categorical(dtype) or is_numeric(dtype) for dtype in dtypes):  # only text takes long
            table.n_threads = n_threads
        return table

    @classmethod
    def of_array(cls, X: np.ndarray | Rows, reading: Reading) -> "MemoryTable":
        def cut(rows: slice, wanted: Sequence[int]) -> list[Any]:
            block = X.block(rows) if isinstance(X, Rows) else X[rows]
            return [block[:, i] for i in wanted]

        return cls(list(map(str, range(X.n_features if isinstance(X, Rows) else X.shape[1]))), len(X), cut, reading)

    def add_column(self, name: str, values: np.ndarray) -> int:
        """Puts it last, and returns its position."""
        cut = self._cut
        last = len(self.names)

        def cut_with_it(rows: slice, wanted: Sequence[int]) -> list[Any]:
            others = iter(cut(rows, [i for i in wanted if i != last]))
            return [values[rows] if i == last else next(others) for i in wanted]

        self._cut = cut_with_it
        self.names.append(name)
        return last

    def made_ahead(self, items: Iterator[Item]) -> Iterator[Item]:
        """There is nothing to parse, so a thread would not repay its start."""
        return items

    def _raw_pieces(self, wanted: Sequence[int]) -> Iterator[RawPiece]:
        pieces = threads.spans(self.n_rows, max(256, PIECE_FIELDS // len(wanted)))
        for rows in pieces:
            converted = self._converted if len(pieces) == 1 else {}
            lacking = [at for at in wanted if at not in converted]
            n_threads = self.n_threads if rows.stop - rows.start >= _LEAST_TASK else 1
            converted.update(zip(lacking, threads.run(_stored, self._cut(rows, lacking), n_threads), strict=True))
            arrays = [converted[at] for at in wanted]
            yield RawPiece(arrays, np.arange(rows.start, rows.stop), rows.stop / self.n_rows)
