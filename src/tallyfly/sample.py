"""A table with no plan yet: one pass to learn what its columns are, and one to read them."""

from typing import Any

import numpy as np

from tallyfly.batches import Batches, Selection, gather
from tallyfly.columns.choosing import Choices, choose_columns
from tallyfly.columns.column import Column, ranked
from tallyfly.columns.matching import tidy
from tallyfly.io.tables.frames import MemoryTable
from tallyfly.io.tables.options import Reading
from tallyfly.io.tables.table import Table
from tallyfly.rows import ColumnRows
from tallyfly.surveys import Progress, profile_table


def sample_batches(
    table: Table,
    label: str | None,
    choices: Choices,
    selection: Selection,
    by_position: bool,
    progress: Progress = lambda _: None,
) -> Batches:
    """The table under the columns and classes that it has itself. `by_position` keeps the columns' order."""
    if selection.person:
        choices = Choices([*choices.ignore, selection.person], choices.keep, choices.categorical)
    found = profile_table(table, label, choices, progress)
    columns = [column for column, _ in choose_columns(found.profiles, found.n_rows)]
    label_column, classes = (Column(found.label, "label"), found.classes) if found.label else (None, ())
    return Batches(table, tuple(columns) if by_position else ranked(columns), label_column, classes, selection)


def frame_sample(frame: Any, choices: Choices | None = None) -> ColumnRows:
    """With no `choices`, as in `fit`, every column of a numeric type is used, whatever it looks like."""
    table = MemoryTable.of_frame(frame, Reading())
    if choices is None:
        numeric = (np.asarray(frame[label].head(1)).dtype.kind in "biuf" for label in frame.columns)
        kept = [
            name
            for i, (name, keep) in enumerate(zip(table.names, numeric, strict=True))
            if keep and i not in table.categorical
        ]
        choices = Choices(keep=list(filter(tidy, kept)))
    return gather(sample_batches(table, None, choices, Selection(), by_position=True))[0]
