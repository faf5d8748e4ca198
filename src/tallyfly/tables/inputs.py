"""Whatever a caller passes as X, as `Rows`."""

from importlib import import_module
from typing import Any

import numpy as np

from tallyfly.errors import InvalidTypeError, InvalidValueError
from tallyfly.rows.arrays import array_rows, is_categorical, is_frame
from tallyfly.rows.blocks import FrameRows, Rows
from tallyfly.rows.column import Column, Columns, in_feature_order


def as_rows(X: Any, columns: Columns | None = None) -> Rows:
    """If the `columns` are known, those of a data frame are picked by name and read by their kinds."""
    if isinstance(X, Rows):
        return X
    if hasattr(X, "__dask_graph__"):
        raise InvalidTypeError("X is a Dask collection, whose rows would all gather here; use tallyfly.engines.dask")
    if is_frame(X):
        if not all(X.shape):
            raise InvalidValueError(f"X has {X.shape[0]} rows and {X.shape[1]} columns; it needs at least one of each")
        return _frame_rows(X, columns)
    if columns and (fields := _fields_with_text(X, columns)) is not None:
        return import_module("tallyfly.tables.batches").rows_in_memory(fields, columns)
    return array_rows(X)


def _fields_with_text(X: Any, columns: Columns) -> np.ndarray | None:
    """A list of rows, or an array of objects, that has a cell for each column."""
    listed = isinstance(X, list | tuple) and not all(column.kind == "number" for column in columns)
    if not (listed or (isinstance(X, np.ndarray) and X.dtype.kind in "OU")):
        return None
    fields = np.asarray(X, object)
    return fields if fields.ndim == 2 and fields.size and fields.shape[1] == len(columns) else None


def _frame_rows(frame: Any, columns: Columns | None) -> Rows:
    """A frame of plain numbers under its exact names is read in place. Any other is read as a file would be."""
    labels = list(frame.columns)
    if len(set(labels)) < len(labels):
        raise InvalidValueError(f"X has two columns named {next(x for x in labels if labels.count(x) > 1)!r}")
    if not all(isinstance(label, str) for label in labels):
        by_number = columns is not None and {column.name for column in columns} <= set(map(str, labels))
        if not by_number and (arrays := _numbers(frame, labels)):
            return FrameRows(arrays, None)
        if columns and not by_number and len(columns) == len(labels):
            return as_rows(frame.to_numpy(object), columns)
    elif columns is None:
        if arrays := _numbers(frame, labels):
            kinds: list[Any] = ["boolean" if array.dtype == bool else "number" for array in arrays]
            return FrameRows(arrays, tuple(map(Column, labels, kinds)))
    elif {column.name for column in columns}.issubset(labels):
        ordered = tuple(in_feature_order(columns))
        arrays = _numbers(frame, [column.name for column in ordered])
        if arrays and all(map(_is_read_as_it_is, ordered, arrays)):
            return FrameRows(arrays, ordered)
    if columns is None:
        return import_module("tallyfly.tables.sample").frame_rows(frame)
    return import_module("tallyfly.tables.batches").rows_in_memory(frame, columns)


def _is_read_as_it_is(column: Column, array: np.ndarray) -> bool:
    return not column.missing and (column.kind == "number" or (column.kind == "boolean" and array.dtype == bool))


def _numbers(frame: Any, labels: list[Any]) -> list[np.ndarray] | None:
    arrays = []
    for label in labels:
        series = frame[label]
        if is_categorical(series.dtype) or (array := np.asarray(series)).dtype.kind not in "biuf":
            return None
        arrays.append(array)
    return arrays
