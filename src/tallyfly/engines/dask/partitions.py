"""A Dask array's blocks of rows, or a data frame's partitions, as parts."""

from contextlib import AbstractContextManager
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from tallyfly.base import files
from tallyfly.errors import InvalidTypeError, InvalidValueError, require
from tallyfly.jobs.parts import Chunk, Take
from tallyfly.plans.plan import Plan
from tallyfly.rows.arrays import is_frame
from tallyfly.rows.labels import as_labels
from tallyfly.tables.batches import Batches
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.formats.frames import MemoryTable
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.inputs import as_rows
from tallyfly.tables.report import Report
from tallyfly.tables.surveys import Survey, profile_table


def has_names(X: Any) -> bool:
    return is_frame(X) and all(isinstance(name, str) for name in X.columns)


def table_reader(frame: Any, plan: Plan) -> Batches | None:
    """Only where there are categories to judge: plain numbers are read quicker in place."""
    if has_names(frame) and plan.columns and any(column.is_indicator for column in plan.columns):
        return Batches(MemoryTable.of_frame(frame, Reading()), plan.columns)
    return None


class Partition:
    def __init__(self, number: int, X: Any, y: Any) -> None:
        self._number, self._X = number, X
        self._y = X[y] if isinstance(y, str) else y
        self._n_rows = X.shape[0]

    def _named(self) -> AbstractContextManager[None]:
        return files.blame(f"partition {self._number}", InvalidValueError)

    def _labels(self) -> np.ndarray | None:
        if self._y is None:
            return None
        labels = as_labels(self._y, self._n_rows)
        if is_frame(self._X) and isinstance(self._y, pd.Series):
            require(self._X.index.equals(self._y.index), "X and y have different rows; take both from one data frame")
        return labels

    def feed(self, plan: Plan, take: Take) -> Report:
        with self._named():
            labels = self._labels()
            if not self._n_rows:
                return Report()
            batches = table_reader(self._X, plan)
            if batches is None:
                take(Chunk(self._X, labels))
                return Report(n_rows=self._n_rows)
            start = 0
            for batch in batches.unjudged():
                stop = start + len(batch.X)
                take(Chunk(batch.X, None if labels is None else labels[start:stop]))
                start = stop
            return batches.report

    def survey(self, choices: Choices, labelled: bool) -> Survey | None:
        if not self._n_rows:
            return None
        with self._named():
            X, named, labels, label_at = self._X, has_names(self._X), self._labels(), None
            table = MemoryTable.of_frame(X, Reading()) if named else MemoryTable.of_array(as_rows(X), Reading())
            if labelled and labels is not None:
                name = getattr(labels, "name", None)
                choices = choices.without_label(name, table.names)
                label_at = table.add_column(name or "", np.asarray(labels))
            found = profile_table(table, label_at, choices)
        found.named = named
        return found


def whole_rows(X: Any) -> Any:
    if isinstance(X, dd.DataFrame):
        return X
    if not isinstance(X, da.Array):
        raise InvalidTypeError(f"X must be a Dask array or data frame, not a {type(X).__name__}")
    require(X.ndim == 2 and X.shape[1] > 0, f"X must have rows and a known number of columns, not shape {X.shape}")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def blocks(collection: Any) -> list[Any]:
    delayed = collection.to_delayed()
    return delayed if isinstance(delayed, list) else delayed.ravel().tolist()


def partitions(X: Any, y: Any) -> list[Any]:
    """A delayed `Partition` for each. `y` may be None, or the name of one of a frame's columns."""
    X = whole_rows(X)
    rows = blocks(X)
    if y is None or isinstance(y, str):
        require(y is None or (is_frame(X) and y in X.columns), f"X has no column {y!r} to take the labels from")
        labels = [y] * len(rows)
    else:
        labels = blocks(_split_like(X, y))
        require(
            len(labels) == len(rows),
            f"X has {len(rows)} partitions and y has {len(labels)}; they must be split at the same rows",
        )
    return [dask.delayed(Partition, pure=False)(i, *pair) for i, pair in enumerate(zip(rows, labels, strict=True))]


def _split_like(X: Any, y: Any) -> Any:
    sizes_known = isinstance(X, da.Array) and not np.isnan(X.shape[0])
    if not dask.is_dask_collection(y):
        require(sizes_known, "y must be a Dask array or series that is split like X, or the name of a column")
        y = da.from_array(np.asarray(as_labels(y, X.shape[0])), (X.chunks[0],))
    if sizes_known and isinstance(y, da.Array) and not np.isnan(y.shape[0]):
        require(len(y) == len(X), f"X and y have inconsistent numbers of samples: {len(X)} rows and {len(y)} labels")
        return y.rechunk({0: X.chunks[0]})
    return y
