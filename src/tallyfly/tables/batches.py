"""A table read under a plan, in batches that an estimator can count or answer."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from tallyfly.base import threads
from tallyfly.base.matching import find_columns, name_key, tidy
from tallyfly.errors import InvalidTypeError, InvalidValueError, require
from tallyfly.plans.plan import Plan
from tallyfly.rows.arrays import is_frame
from tallyfly.rows.column import Column, Columns
from tallyfly.rows.column_rows import ColumnRows
from tallyfly.rows.labels import Label
from tallyfly.tables.columns.fields import Fields
from tallyfly.tables.columns.identifiers import holds_ids
from tallyfly.tables.columns.policy import STRICT, Policy
from tallyfly.tables.columns.reader import ColumnReader, LabelReader
from tallyfly.tables.formats.frames import MemoryTable
from tallyfly.tables.formats.header import names_found
from tallyfly.tables.formats.opening import open_table
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.table import Piece, Table, reading_under
from tallyfly.tables.persons import PersonReader
from tallyfly.tables.repeats import RepeatsByColumn, people_columns
from tallyfly.tables.report import Report
from tallyfly.tables.selection import Selection

BATCH_VALUES = 2**21  # in a batch's columns, or in its scores for each class
_NO_FRACTION = re.compile(r"\.0+(?!\d)")

Labels = Literal["needed", "if present", "unused"]


class Batch(NamedTuple):
    """Some of a table's rows: `X` and `y` are for an estimator's `partial_fit` or `predict`."""

    X: ColumnRows
    y: np.ndarray | None
    class_numbers: np.ndarray | None
    persons: np.ndarray | None  # each row's id, for `groups=`
    carried: np.ndarray  # [column, row], the text of the columns to carry through
    done: float  # the part of the table that has been read

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> "Batch":
        """The parts, put end to end."""
        if len(parts) == 1:
            return parts[0]

        def join(arrays: Sequence[Any]) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays, axis=-1)

        is_guessed = any(part.X.is_guessed for part in parts)
        X = ColumnRows(join([part.X.values for part in parts]), parts[0].X.columns, is_guessed)
        return cls(
            X.of_persons(join([part.X.persons for part in parts])),
            join([part.y for part in parts]),
            join([part.class_numbers for part in parts]),
            join([part.persons for part in parts]),
            join([part.carried for part in parts]),
            parts[-1].done,
        )

    def subset(self, rows: slice | np.ndarray) -> "Batch":
        """The rows in a slice or a mask."""

        def cut(array: np.ndarray | None) -> Any:
            if array is None:
                return None
            if isinstance(rows, slice):
                return array[..., rows]
            return array.compress(rows, axis=-1)  # indexing would turn the values' layout

        X = ColumnRows(cut(self.X.values), self.X.columns, self.X.is_guessed).of_persons(cut(self.X.persons))
        return Batch(X, cut(self.y), cut(self.class_numbers), cut(self.persons), cut(self.carried), self.done)


class BatchSource(ABC):
    """Iterate once. What only the whole table shows is refused after the last batch, so write nothing until then."""

    @abstractmethod
    def unjudged(self) -> Iterator[Batch]:
        """The batches, leaving it to the caller to judge the `report`."""

    @property
    @abstractmethod
    def report(self) -> Report:
        """What the reading has found. It is whole after the last batch."""

    def __iter__(self) -> Iterator[Batch]:
        yield from self.unjudged()
        self.report.judge()


class Batches(BatchSource):
    """One table's rows, a batch at a time. Make it with `Batches.open`, and iterate once.

    What only the whole table shows is refused after the last batch, so write nothing until then.
    """

    def __init__(
        self,
        table: Table,
        columns: Columns,
        label: Column | None = None,
        classes: Sequence[Label] = (),
        selection: Selection = Selection(),  # noqa: B008 (frozen)
        policy: Policy = STRICT,
    ) -> None:
        table.read_by(policy)
        self.table = table
        self.columns = columns
        self.label = label
        self.classes = np.array(classes)
        self._selection = selection
        self._policy = policy
        self._readers = [ColumnReader(column, policy) for column in columns]
        self._label_reader = LabelReader(label, classes, policy) if label else None
        self._person_reader = PersonReader(policy)
        names = [column.name for column in columns]
        features = table.find(names)
        label_at = table.find([label.name]) if label else []
        seeks_people = selection.seek_people or selection.splits_by_row
        sought = people_columns(table.names, label_at) if seeks_people else []
        self._repeats = RepeatsByColumn.named([table.names[at] for at in sought])
        self._ids_at = []
        if selection.finds_persons and not selection.person:
            self._ids_at = _id_columns(table.names, features + label_at)[:1]
        self._wanted = features + table.find(selection.names) + sought + self._ids_at + label_at
        if label:
            is_feature = self._wanted[-1] in features
            require(not is_feature, f"column {label.name!r} is one of the plan's features, so it cannot be the label")
        find_columns(names, selection.allow_unknown, "the plan")  # a misspelling is refused before the long read
        self._class_rows = np.zeros(len(classes), np.int64)
        self._n_rows = 0
        self._n_other_side = 0
        self._n_unusable = 0

    @classmethod
    def open(
        cls,
        source: Any,
        plan: Plan,
        reading: Reading = Reading(),  # noqa: B008 (frozen)
        selection: Selection = Selection(),  # noqa: B008 (frozen)
        labels: Labels = "needed",
        label: str | None = None,
        policy: Policy = STRICT,
    ) -> "Batches":
        """Opens a table, to be read under a plan.

        Parameters
        ----------
        source : path or data frame
            The table.
        plan : Plan
            It says which columns are read, and how.
        reading : Reading
            The options that settle what the table leaves ambiguous.
        selection : Selection
            Which rows are wanted, and which other columns go along with them.
        labels : {"needed", "if present", "unused"}
            Whether to read the label. Where it is read, rows without one are skipped.
        label : str, optional
            The label's column, where the plan names none or another.
        policy : Policy
            Whether what does not fit is refused (the default) or passed over.

        Returns
        -------
        Batches
            An iterable of batches, each with `X` and `y`.
        """
        table = open_table(source, reading_under(policy, reading), expected_names(plan, selection, label))
        return cls.of_table(table, plan, selection, labels, label, policy)

    @classmethod
    def of_table(
        cls,
        table: Table,
        plan: Plan,
        selection: Selection = Selection(),  # noqa: B008 (frozen)
        labels: Labels = "needed",
        label: str | None = None,
        policy: Policy = STRICT,
    ) -> "Batches":
        """Like `open`, for a table that is open already."""
        name = label or plan.label
        not_features = selection.names
        has_label = False
        if name and (label or names_found(table.names, [name])):
            not_features.append(name)
            has_label = True
        columns = plan.columns or _by_position(table, plan, not_features)
        classes = plan.classes or ()
        if not plan.classifies or labels == "unused" or (labels == "if present" and not has_label):
            return cls(table, columns, None, classes, selection, policy)
        if name is None:
            raise InvalidValueError("the plan does not say which column holds the classes; name it with `label=`")
        label_column = replace(plan.label_column or Column(name, "label"), name=name)
        return cls(table, columns, label_column, classes, selection, policy)

    @property
    def report(self) -> Report:
        return Report(
            self.table.title,
            self._selection,
            self._policy,
            tuple(reader.report for reader in self._readers),
            self._label_reader.report if self._label_reader else None,
            +Counter(dict(zip(self.classes.tolist(), self._class_rows.tolist(), strict=True))),
            self._n_rows,
            self._n_other_side,
            self._n_unusable,
            self.table.n_empty_rows,
            self.table.reading.missing,
            self.table.has_guessed,
            self._repeats,
        )

    def unjudged(self) -> Iterator[Batch]:
        if isinstance(self.table, MemoryTable):
            return self._batches()
        height = max(256, BATCH_VALUES // max(len(self.columns), len(self.classes)))
        return self.table.made_ahead(_regrouped(self._batches(), height))

    def _batches(self) -> Iterator[Batch]:
        if person := self._selection.person:
            self._person_reader.set_aside_doubtful(self._policy.ids_to_vet(self._whole_column(person)))
        amounts = {i for i, reader in enumerate(self._readers) if reader.needs_only_numbers}
        # The pieces are unnamed, so that a refusal's traceback keeps no file open.
        for piece in self.table.pieces(self._wanted, amounts.__contains__):
            batch = self._read(piece)
            if batch is None:
                continue
            batch = self._on_our_side(self._usable(batch))
            self._n_rows += len(batch.X)
            if batch.class_numbers is not None:
                self._class_rows += np.bincount(batch.class_numbers, minlength=len(self.classes))
            if len(batch.X):
                yield batch

    def _read(self, piece: Piece) -> Batch | None:
        """The piece's rows that have a label, or all of them if none is read."""
        y = numbers = None
        if self._label_reader:
            found = self._label_reader.read(piece.fields[-1])
            is_labelled = ~np.isnan(found)
            if not is_labelled.any():
                return None
            piece = piece.where(is_labelled)
            numbers = found[is_labelled].astype(np.int32)
            y = self.classes[numbers]
        remaining = iter(piece.fields)
        values = np.empty((len(self._readers), len(piece.row_numbers)))
        for own, reader in zip(values, self._readers, strict=True):
            own[:] = reader.read(next(remaining))
        X = ColumnRows(values, self.columns, self.table.has_guessed)
        carried = np.array([_carried(next(remaining)) for _ in self._selection.carry], object).reshape(-1, len(X))
        persons = self._persons(next(remaining)) if self._selection.person else None
        self._repeats = self._repeats.including([next(remaining).array for _ in self._repeats.columns])
        X.persons = _found_ids(next(remaining)) if self._ids_at else persons
        return Batch(X, y, numbers, persons, carried, piece.done)

    def _persons(self, fields: Fields) -> np.ndarray:
        if self._selection.holdout:
            self._person_reader.refuse_rounded(fields)
        return self._person_reader.read(fields)

    def _whole_column(self, name: str) -> Iterator[Fields]:
        for piece in self.table.pieces(self.table.find([name])):
            yield piece.fields[0]

    def _usable(self, batch: Batch) -> Batch:
        usable = np.ones(len(batch.X), bool) if self.label else self._policy.unlabelled_rows_to_use(batch.X.values)
        if batch.persons is not None:
            usable &= batch.persons != ""
        self._n_unusable += int(np.count_nonzero(~usable))
        return batch if usable.all() else batch.subset(usable)

    def _on_our_side(self, batch: Batch) -> Batch:
        holdout = self._selection.holdout
        if holdout is None:
            return batch
        wanted = holdout.wanted(batch.X, batch.persons)
        self._n_other_side += int(np.count_nonzero(~wanted))
        return batch.subset(wanted)


def expected_names(plan: Plan, selection: Selection, label: str | None) -> list[str]:
    """The names by which to find a table's sheet and header."""
    names = [column.name for column in plan.columns or ()]
    if label_name := label or plan.label:
        names.append(label_name)
    return names + selection.names


def gather(batches: Iterable[Batch]) -> tuple[ColumnRows, np.ndarray | None]:
    """Every row in memory."""
    whole = Batch.joined(list(batches))
    return whole.X, whole.y


def rows_in_memory(X: Any, columns: Columns, n_threads: int = 1) -> ColumnRows:
    """Of a data frame, or of an array with a field for each column."""
    if is_frame(X):
        table = MemoryTable.of_frame(X, Reading(), n_threads)
    else:
        table = MemoryTable.of_array(X, Reading())
        table.names = [column.name for column in columns]
    return gather(Batches(table, columns))[0]


def field_alone(column: Column, field: Any) -> float | None:
    """Its value, unless reading it finds something to report."""
    table = MemoryTable.of_array(np.full((1, 1), field, object), Reading())
    reader = ColumnReader(column, STRICT)
    values = reader.read(next(table.pieces([0])).fields[0])
    return None if reader.report.has_doubtful_values else float(values[0])


def _by_position(table: Table, plan: Plan, others: Sequence[str]) -> Columns:
    """A plan made from arrays has no names, so the table must have just its features, in order."""
    aside = set(map(name_key, others))
    names = [name for name in table.names if tidy(name) and name_key(name) not in aside]
    require(
        len(names) == plan.encoder.n_features,
        f"the plan was made from arrays, so {table.title} must have exactly its {plan.encoder.n_features} features in "
        f"order, beside the column named by `label=`, not {len(names)}",
    )
    return tuple(Column(name, "number") for name in names)


def _id_columns(names: Sequence[str], taken: Sequence[int]) -> list[int]:
    """A plain `id` comes last, since beside `patient` it numbers the rows."""
    found = [at for at, name in enumerate(names) if holds_ids(name) and at not in taken]
    return sorted(found, key=lambda at: name_key(names[at]) in ("id", "uid"))


def _found_ids(fields: Fields) -> np.ndarray:
    """No one asked for them, so ids of a type that is not text or numbers are passed over."""
    try:
        return np.array(fields.ids, object)[fields.positions]
    except InvalidTypeError:
        return np.full(len(fields), "", object)


def _carried(fields: Fields) -> np.ndarray:
    """Arrow would write a time as 12:30:00.000000."""
    texts = fields.ids
    if pa.types.is_timestamp(fields.array.type):
        texts = [_NO_FRACTION.sub("", text) for text in texts]
    return np.array(texts, object)[fields.positions]


def _regrouped(batches: Iterator[Batch], height: int) -> Iterator[Batch]:
    """Rows are counted fastest in batches larger than a piece of text."""
    waiting: list[Batch] = []
    for batch in batches:
        if waiting and sum(len(part.X) for part in waiting) + len(batch.X) > height:
            yield Batch.joined(waiting)
            waiting = []
        if len(batch.X) > height:
            yield from map(batch.subset, threads.spans(len(batch.X), height))
        else:
            waiting.append(batch)
    if waiting:
        yield Batch.joined(waiting)
