"""Whatever a caller passes as X, as `Rows`."""

import warnings
from typing import Any

import numpy as np

from tallyfly.base.packages import needing_packages
from tallyfly.devices.device import Device
from tallyfly.errors import InvalidTypeError, InvalidValueError, TallyflyWarning, require
from tallyfly.plans.plan import Plan
from tallyfly.rows.arrays import array_rows, is_frame, is_numeric, is_only_for_python
from tallyfly.rows.blocks import FrameRows, Rows
from tallyfly.rows.column import Column, Columns, in_feature_order
from tallyfly.tables.columns.report import MANY_ROWS
from tallyfly.tables.few_rows import few_rows


def rows_under(plan: Plan, device: Device, X: Any) -> Rows:
    rows = rows_on(device, X, plan.columns)
    if rows.columns and not plan.columns:
        require(len(rows.columns) == rows.n_features, "this plan was made from arrays, so X must hold numbers")
        message = "the plan names no columns, so X's are taken in order; to match them by name, use a schema"
        warnings.warn(message, TallyflyWarning, stacklevel=4)
    return rows


def rows_on(device: Device, X: Any, columns: Columns | None = None) -> Rows:
    """Rows that are in the device's own memory stay there."""
    resident = device.resident_rows(X)
    return as_rows(X, columns, device.n_threads) if resident is None else resident


def as_rows(X: Any, columns: Columns | None = None, n_threads: int = 1) -> Rows:
    """If the `columns` are known, those of a data frame are picked by name and read by their kinds."""
    if isinstance(X, Rows):
        return X
    if hasattr(X, "__dask_graph__"):
        raise InvalidTypeError("X is a Dask collection, whose rows would all gather here; use tallyfly.engines.dask")
    if is_frame(X):
        if not all(X.shape):
            raise InvalidValueError(f"X has {X.shape[0]} rows and {X.shape[1]} columns; it needs at least one of each")
        return _frame_rows(X, columns, n_threads)
    if columns and (fields := _fields_with_text(X, columns)) is not None:
        return _read_as_a_table(fields, columns, n_threads)
    return array_rows(X)


def _fields_with_text(X: Any, columns: Columns) -> np.ndarray | None:
    """A list of rows, or an array of objects, that has a field for each column."""
    listed = isinstance(X, list | tuple) and not all(column.kind == "number" for column in columns)
    if not (listed or (isinstance(X, np.ndarray) and X.dtype.kind in "OU")):
        return None
    fields = np.asarray(X, object)
    return fields if fields.ndim == 2 and fields.size and fields.shape[1] == len(columns) else None


def _frame_rows(frame: Any, columns: Columns | None, n_threads: int) -> Rows:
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
        if len(frame) < MANY_ROWS and (rows := few_rows(frame, labels, columns)):
            return rows
        ordered = tuple(in_feature_order(columns))
        has_categories = any(column.categories for column in columns)
        arrays = None if has_categories else _numbers(frame, [column.name for column in ordered])
        if arrays and all(map(_is_read_as_it_is, ordered, arrays)):
            return FrameRows(arrays, ordered)
    return _read_as_a_table(frame, columns, n_threads)


def _read_as_a_table(X: Any, columns: Columns | None, n_threads: int) -> Rows:
    with needing_packages("reading text or categories", "or give the plan's features as an array of numbers"):
        from tallyfly.tables import batches, sample  # they import Arrow, which arrays of numbers must not pay for

    return sample.frame_rows(X, n_threads) if columns is None else batches.rows_in_memory(X, columns, n_threads)


def _is_read_as_it_is(column: Column, array: np.ndarray) -> bool:
    return not column.missing and (column.kind == "number" or (column.kind == "boolean" and array.dtype == bool))


def _numbers(frame: Any, labels: list[Any]) -> list[np.ndarray] | None:
    arrays = []
    for label in labels:
        series = frame[label]
        if not is_numeric(series.dtype) or is_only_for_python(series.dtype):
            return None
        if (array := np.asarray(series)).dtype.kind not in "biuf":
            return None
        arrays.append(array)
    return arrays
