"""A folder or glob of tables, as parts. Each file is read as it would be alone."""

import glob
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tallyfly.base import files
from tallyfly.base.matching import listed
from tallyfly.errors import InvalidValueError, TallyflyWarning, require
from tallyfly.jobs.parts import Findings
from tallyfly.plans.plan import Plan
from tallyfly.tables.batches import Batch, Batches, Selection
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.formats.opening import open_table
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.parquet import ParquetTable
from tallyfly.tables.formats.suffixes import PARQUET
from tallyfly.tables.formats.table import Table
from tallyfly.tables.formats.table_file import TableFile
from tallyfly.tables.surveys import Survey, profile_table

PART_ROWS = 2**20  # a Parquet file is cut between row groups, after at least this many rows
_SUFFIXES = (*PARQUET, ".csv", ".tsv", ".csv.gz", ".tsv.gz")


def table_files(data: Sequence[Path]) -> list[Path]:
    """The files that paths, folders and globs stand for, each once. Within a folder or glob they go by name."""
    found: dict[str, Path] = {}
    for path in data:
        for file in _expanded(path):
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _expanded(path: Path) -> list[Path]:
    if os.path.isdir(path):
        inside = _walk(path)
    elif not os.path.exists(path) and glob.escape(str(path)) != str(path):
        matches = map(Path, sorted(glob.glob(str(path), recursive=True)))
        wanted = (match for match in matches if not any(map(_is_hidden, set(match.parts) - set(path.parts))))
        inside = [file for match in wanted for file in _walk(match)]
    else:
        return [path]
    if others := [str(file) for file in inside if not file.name.lower().endswith(_SUFFIXES)]:
        warnings.warn(f"not Parquet or CSV by name, so not read: {listed(others, 3)}", TallyflyWarning, stacklevel=2)
    require(len(inside) > len(others), f"there is no Parquet or CSV file in {path}")
    return [file for file in inside if file.name.lower().endswith(_SUFFIXES)]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_"))  # such as Spark's _SUCCESS and _temporary


def _walk(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    with files.access("read", path):
        entries = sorted(entry for entry in path.iterdir() if not _is_hidden(entry.name))
    return [file for entry in entries for file in _walk(entry)]


@dataclass(frozen=True)
class FilePart:
    path: Path
    reading: Reading
    selection: Selection
    label: str | None
    needs_labels: bool = True
    groups: range | None = None  # of a Parquet file, if not all
    on_worker: bool = False

    def split(self) -> list["FilePart"]:
        """For workers, whose working folder may be another."""
        whole = replace(self, path=self.path.absolute(), on_worker=True)
        if not self.path.name.lower().endswith(PARQUET):
            return [whole]
        sizes = ParquetTable(TableFile(self.path), self.reading).row_group_sizes
        starts, n_rows, n_left = [0], 0, sum(sizes)
        for group, size in enumerate(sizes):
            if n_rows >= PART_ROWS and 2 * n_left >= PART_ROWS:
                starts, n_rows = [*starts, group], 0
            n_rows, n_left = n_rows + size, n_left - size
        spans = map(range, starts, [*starts[1:], len(sizes)])
        return [replace(whole, groups=span) for span in spans] if len(starts) > 1 else [whole]

    def _own(self, table: Table) -> Table:
        return table if self.groups is None else ParquetTable(TableFile(self.path), self.reading, self.groups)

    def open(self, plan: Plan) -> Batches:
        labels: Any = "needed" if self.needs_labels else "unused"
        batches = Batches.open(self.path, plan, self.reading, self.selection, labels, self.label)
        batches.table = self._own(batches.table)
        return batches

    def batches(self, plan: Plan, findings: Findings) -> Iterator[Batch]:
        batches = self.open(plan)
        with _unless_empty(batches.table):
            yield from batches.unjudged(ahead=not self.on_worker)  # a worker's cores are all spoken for
        findings.note(batches)

    def feed(self, plan: Plan, take: Callable[[Any, Any], object]) -> Findings:
        findings = Findings()
        for batch in self.batches(plan, findings):
            take(batch.X, batch.y)
        return findings

    def survey(self, choices: Choices, labelled: bool) -> Survey | None:
        expected = [*filter(None, [self.label]), *self.selection.names]
        table = self._own(open_table(self.path, self.reading, expected))
        choices = choices.ignoring(self.selection.person).ignoring(None if labelled else self.label)
        with _unless_empty(table):
            found = profile_table(table, self.label if labelled else None, choices, whole=False)
            return found if found.n_rows else None
        return None


class FolderBatches(Batches):
    """Several files as one table, read one after another."""

    def __init__(self, parts: Sequence[FilePart], plan: Plan, title: str) -> None:
        vars(self).update(vars(parts[0].open(plan)))
        self.parts, self._plan, self.table.title = parts, plan, title

    def unjudged(self, ahead: bool = True) -> Iterator[Batch]:
        findings = Findings()
        for n_done, part in enumerate(self.parts):
            for batch in part.batches(self._plan, findings):
                yield batch._replace(done=(n_done + batch.done) / len(self.parts))
        findings.credit(self)


@contextmanager
def _unless_empty(table: Table) -> Iterator[None]:
    """A file with no rows is a fault by itself, but usual among many."""
    try:
        yield
    except InvalidValueError:
        if any(len(piece.row_numbers) for piece in table._raw_pieces([0])):
            raise
