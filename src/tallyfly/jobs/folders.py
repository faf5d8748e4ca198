"""A folder or glob of tables, as parts. Each file is read as it would be alone."""

import glob
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from tallyfly.base import files
from tallyfly.base.matching import listed
from tallyfly.errors import TallyflyWarning, require
from tallyfly.jobs.parts import Take, feed_batches
from tallyfly.plans.plan import Plan
from tallyfly.tables.batches import Batch, Batches, BatchSource, expected_names
from tallyfly.tables.columns.choosing import Choices
from tallyfly.tables.formats.opening import open_table
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.parquet import ParquetTable
from tallyfly.tables.formats.suffixes import PARQUET, TEXT
from tallyfly.tables.formats.table import Table
from tallyfly.tables.formats.table_file import TableFile
from tallyfly.tables.report import Report
from tallyfly.tables.selection import Selection
from tallyfly.tables.surveys import Survey, profile_table

PART_ROWS = 2**20  # a Parquet file is cut between row groups, after at least this many rows
_SUFFIXES = (*PARQUET, *TEXT)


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


def _spans_of_groups(sizes: Sequence[int]) -> list[range]:
    starts = [0]
    n_rows = 0
    n_left = sum(sizes)
    for group, size in enumerate(sizes):
        if n_rows >= PART_ROWS and 2 * n_left >= PART_ROWS:
            starts.append(group)
            n_rows = 0
        n_rows += size
        n_left -= size
    return [range(start, stop) for start, stop in pairwise([*starts, len(sizes)])]


@dataclass(frozen=True)
class FilePart:
    """A file, or some of its row groups. Having no rows is no fault in a part."""

    path: Path
    reading: Reading
    selection: Selection
    label: str | None
    needs_labels: bool = True
    groups: range | None = None  # of a Parquet file, if not all

    def split(self) -> list["FilePart"]:
        """For workers, whose working folder may be another, and whose cores are all spoken for."""
        whole = replace(self, path=self.path.absolute(), reading=replace(self.reading, ahead=False))
        if not self.path.name.lower().endswith(PARQUET):
            return [whole]
        spans = _spans_of_groups(ParquetTable(TableFile(self.path), self.reading).row_group_sizes)
        return [replace(whole, groups=span) for span in spans] if len(spans) > 1 else [whole]

    def _table(self, expected: Sequence[str]) -> Table:
        if self.groups is None:
            return open_table(self.path, self.reading, expected)
        return ParquetTable(TableFile(self.path), self.reading, self.groups)

    def open(self, plan: Plan) -> Batches:
        table = self._table(expected_names(plan, self.selection, self.label))
        return Batches.of_table(table, plan, self.selection, "needed" if self.needs_labels else "unused", self.label)

    def inferring_nothing(self) -> "FilePart":
        return replace(self, reading=replace(self.reading, infer=False))

    def feed(self, plan: Plan, take: Take) -> Report:
        return feed_batches(self.open(plan), take)

    def survey(self, choices: Choices, labelled: bool) -> Survey | None:
        table = self._table([*filter(None, [self.label]), *self.selection.names])
        choices = choices.ignoring(self.selection.person)
        if not labelled:
            choices = choices.ignoring(self.label)
        found = profile_table(table, self.label if labelled else None, choices, whole=False)
        return found if found.n_rows else None


class FolderBatches(BatchSource):
    """Several files as one table, read one after another."""

    def __init__(self, parts: Sequence[FilePart], plan: Plan, title: str) -> None:
        self._parts = parts
        self._plan = plan
        self._report = replace(parts[0].open(plan).report, title=title)  # a first file that cannot fit is refused now

    @property
    def report(self) -> Report:
        return self._report

    def unjudged(self) -> Iterator[Batch]:
        for n_done, part in enumerate(self._parts):
            batches = part.open(self._plan)
            for batch in batches.unjudged():
                yield batch._replace(done=(n_done + batch.done) / len(self._parts))
            self._report += batches.report
