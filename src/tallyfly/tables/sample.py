"""A table with no plan yet: one pass to learn what its columns are, and one to read them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tallyfly.base.progress import Progress
from tallyfly.rows.arrays import is_frame, is_numeric
from tallyfly.rows.column import Column, ranked
from tallyfly.rows.column_rows import ColumnRows
from tallyfly.rows.labels import named
from tallyfly.tables.batches import Batch, Batches, gather
from tallyfly.tables.columns.choosing import Choices, choose_columns
from tallyfly.tables.columns.hasty import HastyProfile, TooHasty
from tallyfly.tables.formats.frames import MemoryTable
from tallyfly.tables.formats.opening import open_table
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.table import Table
from tallyfly.tables.selection import Selection
from tallyfly.tables.surveys import profile_table


def sample_batches(
    table: Table,
    label: str | None,
    choices: Choices,
    selection: Selection,
    by_position: bool,
    progress: Progress = lambda _: None,
) -> Batches:
    """The table under the columns and classes that it has itself. `by_position` keeps the columns' order."""
    choices = choices.ignoring(selection.person)
    profiled = partial(profile_table, table, label, choices, progress, by_class=False)
    try:
        found = profiled(kind=HastyProfile)
    except TooHasty:
        found = profiled()
    columns = [column for column, _ in choose_columns(found.profiles, found.n_rows)]
    label_column = Column(found.label, "label") if found.label else None
    classes = found.classes if found.label else ()
    selection = replace(selection, finds_persons=True)
    return Batches(table, tuple(columns) if by_position else ranked(columns), label_column, classes, selection)


def labelled_rows(batches: Iterable[Batch], label: Column | None) -> tuple[ColumnRows, np.ndarray | None]:
    X, y = gather(batches)
    return X, named(y, label.name) if label and y is not None else None


def table_sample(source: Any, y: Any, label: str | None, choices: Choices, by_position: bool) -> tuple[ColumnRows, Any]:
    """A file's or a frame's rows, with `y` or else the labels in its `label` column."""
    table = open_table(source, Reading(), [label] if label else [])
    if y is not None:
        choices = choices.without_label(label or getattr(y, "name", None), table.names)
        label = None
    batches = sample_batches(table, label, choices, Selection(), by_position or is_frame(source))
    X, found = labelled_rows(batches, batches.label)
    return X, y if found is None else found


def frame_rows(frame: Any, n_threads: int) -> ColumnRows:
    """For `fit`, which uses every column of a numeric type, whatever it looks like."""
    table = MemoryTable.of_frame(frame, Reading(), n_threads)
    table.numeric = frozenset(at for at, dtype in enumerate(frame.dtypes) if is_numeric(dtype))
    return gather(sample_batches(table, None, Choices(), Selection(), by_position=True))[0]
