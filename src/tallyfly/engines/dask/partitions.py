"""A Dask array's block of rows, or a data frame's partition, as a part."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pandas as pd

from tallyfly.base import files
from tallyfly.errors import InvalidValueError, require
from tallyfly.jobs.parts import Chunk, Take
from tallyfly.plans.plan import Plan
from tallyfly.rows.arrays import is_frame
from tallyfly.rows.labels import as_labels
from tallyfly.tables.batches import Batches
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.formats.frames import MemoryTable
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.frame_people import repeats_in_frame
from tallyfly.tables.inputs import as_rows
from tallyfly.tables.report import Report
from tallyfly.tables.surveys import Survey, profile_table


def has_names(X: Any) -> bool:
    return is_frame(X) and all(isinstance(name, str) for name in X.columns)


def has_categories(X: Any, plan: Plan) -> bool:
    """Whether X may hold values that the plan does not know, which only the whole table can judge."""
    return has_names(X) and any(column.is_indicator for column in plan.columns or ())


class Partition:
    def __init__(self, number: int, X: Any, y: Any) -> None:
        self._number = number
        self._X = X
        self._y = X[y] if isinstance(y, str) else y
        self._n_rows = X.shape[0]

    def _named(self) -> AbstractContextManager[None]:
        return files.blame(f"partition {self._number}", InvalidValueError)

    def _labels(self) -> np.ndarray | None:
        if self._y is None:
            return None
        if is_frame(self._X) and isinstance(self._y, pd.Series):
            require(self._X.index.equals(self._y.index), "X and y have different rows; take both from one data frame")
        return as_labels(self._y, self._n_rows)

    def feed(self, plan: Plan, take: Take) -> Report:
        with self._named():
            labels = self._labels()
            if not self._n_rows:
                return Report()
            repeats = repeats_in_frame(self._X) if plan.is_public else None
            people = Report(repeats=repeats) if repeats else Report()
            if not has_categories(self._X, plan):  # plain numbers are read quicker in place
                take(Chunk(self._X, labels))
                return Report(n_rows=self._n_rows) + people
            assert plan.columns
            batches = Batches(MemoryTable.of_frame(self._X, Reading()), plan.columns)
            start = 0
            for batch in batches.unjudged():
                stop = start + len(batch.X)
                take(Chunk(batch.X, None if labels is None else labels[start:stop]))
                start = stop
            return batches.report + people

    def survey(self, choices: Choices, labelled: bool) -> Survey | None:
        if not self._n_rows:
            return None
        named = has_names(self._X)
        with self._named():
            labels = self._labels()
            if named:
                table = MemoryTable.of_frame(self._X, Reading())
            else:
                table = MemoryTable.of_array(as_rows(self._X), Reading())
            label_at = None
            if labelled and labels is not None:
                name = getattr(labels, "name", None)
                choices = choices.without_label(name, table.names)
                label_at = table.add_column(name or "", np.asarray(labels))
            found = profile_table(table, label_at, choices)
        found.named = named
        return found
