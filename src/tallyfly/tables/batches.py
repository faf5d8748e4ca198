"""A table read under a plan, in batches that an estimator can count or answer."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from tallyfly.base import files, threads
from tallyfly.base.matching import MISSING, find_columns, loose, name_key, tidy
from tallyfly.errors import InvalidValueError, TallyflyWarning, require
from tallyfly.plans.plan import Plan
from tallyfly.rows.arrays import is_frame
from tallyfly.rows.blocks import ColumnRows
from tallyfly.rows.column import Column, Columns
from tallyfly.rows.labels import Label
from tallyfly.rows.people import person_key
from tallyfly.tables.columns.fields import Fields
from tallyfly.tables.columns.reader import ColumnReader, LabelReader
from tallyfly.tables.formats.frames import MemoryTable
from tallyfly.tables.formats.header import names_found
from tallyfly.tables.formats.opening import open_table
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.table import Piece, Table
from tallyfly.tables.holdout import Holdout, row_hashes, text_hashes
from tallyfly.tables.surveys import warn_unlabelled

BATCH_VALUES = 2**21  # in a batch's columns, or in its scores for each class
_LEAST_TO_NOTE = 20  # rows
_NO_FRACTION = re.compile(r"\.0+(?!\d)")


class Batch(NamedTuple):
    X: ColumnRows
    y: np.ndarray | None
    class_numbers: np.ndarray | None
    persons: np.ndarray | None  # a 64-bit hash of each row's person
    carried: np.ndarray  # [column, row], the text of the columns to carry through
    done: float  # the part of the table that has been read

    @classmethod
    def joined(cls, parts: Sequence["Batch"], rows: slice | np.ndarray = slice(None)) -> "Batch":
        """These rows of the parts, put end to end."""

        def join(arrays: Sequence[Any]) -> Any:
            if arrays[0] is None:
                return None
            return (arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=-1))[..., rows]

        X, *others, done = zip(*parts, strict=True)
        y, class_numbers, persons, carried = map(join, others)
        return cls(ColumnRows(join([x.values for x in X]), X[0].columns), y, class_numbers, persons, carried, done[-1])


@dataclass(frozen=True)
class Selection:
    """Which rows are wanted, and what of them beside the features."""

    person: str | None = None
    holdout: Holdout | None = None
    carry: Sequence[str] = ()
    allow_unknown: Sequence[str] = ()  # columns whose values may be mostly unknown

    @property
    def names(self) -> list[str]:
        return [*self.carry, *filter(None, [self.person])]


class Batches:
    """Iterate once. What only the whole table shows is refused after the last batch, so write nothing until then."""

    def __init__(
        self,
        table: Table,
        columns: Columns,
        label: Column | None = None,
        classes: Sequence[Label] = (),
        selection: Selection = Selection(),
    ) -> None:
        self.table, self.columns, self.classes, self._selection = table, columns, np.array(classes), selection
        self.readers = [ColumnReader(column) for column in columns]
        self.label = LabelReader(label, classes) if label else None
        names = [column.name for column in columns]
        self._wanted = table.find(names) + table.find(selection.names) + table.find([label.name] if label else [])
        if label and self._wanted[-1] in self._wanted[: len(columns)]:
            raise InvalidValueError(f"column {label.name!r} is one of the plan's features, so it cannot be the label")
        self._lenient = find_columns(names, selection.allow_unknown, "the plan")
        self.n_rows = self.n_other_side = 0  # those given, and those that the holdout left out

    @classmethod
    def open(
        cls,
        source: Any,
        plan: Plan,
        reading: Reading = Reading(),  # noqa: B008 (frozen)
        selection: Selection = Selection(),
        labels: Literal["needed", "if present", "unused"] = "needed",
        label: str | None = None,
    ) -> "Batches":
        """Of a path or a data frame. `label` names the label's column, where the plan names none or another."""
        name = label or plan.label
        named = [column.name for column in plan.columns or ()]
        table = open_table(source, reading, [*named, *filter(None, [name]), *selection.names])
        is_present = name is not None and bool(label or names_found(table.names, [name]))
        columns = plan.columns or _by_position(table, plan, [*selection.names, *[str(name)] * is_present])
        if plan.classes is None or labels == "unused" or (labels == "if present" and not is_present):
            return cls(table, columns, None, plan.classes or (), selection)
        if name is None:
            raise InvalidValueError("the plan does not say which column holds the classes; name it with --label")
        label_column = replace(plan.label_column or Column(name, "label"), name=name)
        return cls(table, columns, label_column, plan.classes, selection)

    def __iter__(self) -> Iterator[Batch]:
        yield from self.unjudged()
        self.judge()

    def unjudged(self, ahead: bool = True) -> Iterator[Batch]:
        """With `ahead`, a file is read on another thread while the caller counts."""
        batches = self._batches()
        if isinstance(self.table, MemoryTable):
            return batches
        regrouped = _regrouped(batches, max(256, BATCH_VALUES // max(len(self.columns), len(self.classes))))
        return threads.ahead(regrouped) if ahead else regrouped

    def _batches(self) -> Iterator[Batch]:
        for piece in self.table.pieces(self._wanted):  # unnamed, so that a refusal's traceback keeps no file open
            if batch := self._batch(piece):
                yield batch

    def _batch(self, piece: Piece) -> Batch | None:
        numbers, n = None, len(self.columns)
        if self.label:
            found = self.label.read(piece.fields[-1])
            piece, numbers = piece.where(~np.isnan(found)), found[~np.isnan(found)].astype(np.int32)
        if not len(piece.fields[0]):
            return None
        values = np.array([reader.read(fields) for reader, fields in zip(self.readers, piece.fields, strict=False)])
        others, selection = piece.fields[n:], self._selection
        persons = _persons(others[len(selection.carry)]) if selection.person else None
        carried = np.array([_carried(fields) for fields in others[: len(selection.carry)]], object)
        y, X = None if numbers is None else self.classes[numbers], ColumnRows(values, self.columns)
        batch = Batch(X, y, numbers, persons, carried.reshape(-1, len(X)), piece.done)
        if selection.holdout:
            hashes = row_hashes(values, self.columns) if persons is None else persons
            batch = Batch.joined([batch], selection.holdout.wanted(hashes))
        self.n_rows, self.n_other_side = self.n_rows + len(batch.X), self.n_other_side + len(X) - len(batch.X)
        return batch if len(batch.X) else None

    @property
    def n_unlabelled(self) -> int:
        return self.label.n_missing if self.label else 0

    def judge(self) -> None:
        """Refuses a table that does not fit the plan, and warns of what could not be used."""
        title = self.table.title
        for i, reader in enumerate(self.readers):
            if reader.is_mostly_unknown and i not in self._lenient:
                raise InvalidValueError(
                    f"{title}: {reader.unknown_in_words}; recode them, give the plan aliases for them, or count them "
                    f"as missing with --allow-unknown {reader.column.name!r}"
                )
        require(self.n_rows or self.n_other_side, f"no row of {title} has a label")
        require(self.n_rows, f"--holdout leaves none of the {self.n_other_side:,} rows of {title} to use")
        for doubt in self._doubts():
            warnings.warn(f"{title}: {doubt}", TallyflyWarning, stacklevel=2)
        warn_unlabelled(self.n_unlabelled, title)

    def _doubts(self) -> Iterator[str]:
        for reader in self.readers:
            name, n_present = reader.column.name, reader.n_rows - reader.n_missing
            if reader.n_unknown:
                yield f"{reader.unknown_in_words}, and count as missing"
            elif reader.n_rows >= _LEAST_TO_NOTE and not n_present:
                yield f"column {name!r} has no values"
            elif n_present >= _LEAST_TO_NOTE and 2 * reader.n_outside > n_present:
                yield f"most values in column {name!r} are outside the plan's bounds; check their unit"
        if (holdout := self._selection.holdout) and not self._selection.person:
            total = self.n_rows + self.n_other_side
            part = (self.n_rows if holdout.held_out else self.n_other_side) / total
            if abs(part - holdout.fraction) > max(0.05, 2 / total**0.5):
                yield f"{part:.0%} of the rows are held out, since equal rows go together; --person COL splits by an id"


def gather(batches: Iterable[Batch]) -> tuple[ColumnRows, np.ndarray | None]:
    """Every row in memory."""
    whole = Batch.joined(list(batches))
    return whole.X, whole.y


def read_table(
    source: Any, plan: Any, *, label: str | None = None, allow_unknown: Sequence[str] = (), **reading: Any
) -> tuple[np.ndarray, np.ndarray | None]:
    """A file's features and labels under a plan (or a model, or a plan's path), as the command line reads them.

    Rows with no label are skipped. If the table has no label column, y is None and every row is kept.
    """
    if files.is_source(plan):
        from tallyfly.estimators.entry import load  # loading is built on this

        plan = load(plan)
    plan = getattr(plan, "plan_", plan)
    require(isinstance(plan, Plan), f"read_table needs a plan or a fitted model, not a {type(plan).__name__}")
    selection = Selection(allow_unknown=[allow_unknown] if isinstance(allow_unknown, str) else allow_unknown)
    rows, y = gather(Batches.open(source, plan, Reading(**reading), selection, "if present", label))
    return rows.as_listed(), y


def rows_in_memory(X: Any, columns: Columns) -> ColumnRows:
    """Of a data frame, or of an array with a cell for each column."""
    table = MemoryTable.of_frame(X, Reading()) if is_frame(X) else MemoryTable.of_array(X, Reading())
    if not is_frame(X):
        table.names = [column.name for column in columns]
    return gather(Batches(table, columns))[0]


def _by_position(table: Table, plan: Plan, others: Sequence[str]) -> Columns:
    """A plan made from arrays has no names, so the table must have just its features, in order."""
    aside = set(map(name_key, others))
    names = [name for name in table.names if tidy(name) and name_key(name) not in aside]
    require(
        len(names) == plan.encoder.n_features,
        f"the plan was made from arrays, so {table.title} must have exactly its {plan.encoder.n_features} features in "
        f"order, beside the --label column, not {len(names)}",
    )
    return tuple(Column(name, "number") for name in names)


def _carried(fields: Fields) -> np.ndarray:
    """A workbook has only floats. Arrow would write a long id as 1.2345678901e+10, and a time as 12:30:00.000000."""
    texts = list(map(loose, fields.texts)) if pa.types.is_floating(fields.array.type) else fields.texts
    if pa.types.is_timestamp(fields.array.type):
        texts = [_NO_FRACTION.sub("", text) for text in texts]
    return np.array(texts, object)[fields.positions]


def _persons(fields: Fields) -> np.ndarray:
    for position, text in enumerate(fields.texts):
        if tidy(text) in MISSING:
            raise fields.refusal(position, "names no person; every row needs one for --person")
    return text_hashes(map(person_key, map(loose, fields.texts)))[fields.positions]


def _regrouped(batches: Iterator[Batch], height: int) -> Iterator[Batch]:
    """Rows are counted fastest in batches larger than a piece of text."""
    waiting: list[Batch] = []
    for batch in batches:
        if waiting and sum(len(part.X) for part in waiting) + len(batch.X) > height:
            yield Batch.joined(waiting)
            waiting = []
        if len(batch.X) > height:
            yield from (Batch.joined([batch], rows) for rows in threads.spans(len(batch.X), height))
        else:
            waiting.append(batch)
    if waiting:
        yield Batch.joined(waiting)
