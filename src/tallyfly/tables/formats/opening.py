"""Opens whatever a caller has as a table."""

import os
import stat
from collections.abc import Sequence
from typing import Any

from tallyfly.base import files
from tallyfly.errors import InvalidTypeError, require
from tallyfly.rows.arrays import is_frame
from tallyfly.tables.formats.delimited import DelimitedTable
from tallyfly.tables.formats.frames import MemoryTable
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.table import Table

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TEXT = (".csv", ".tsv", ".csv.gz", ".tsv.gz")  # a file of any other name is tried as text too
TABLE_SUFFIXES = (*TEXT, *PARQUET, *WORKBOOKS)


def open_table(source: Any, reading: Reading, expected: Sequence[str] = ()) -> Table:
    """A path, read by its extension, or a data frame. `expected` names help to find the sheet and the header."""
    if is_frame(source):
        return MemoryTable.of_frame(source, reading)
    if not isinstance(source, str | os.PathLike):
        raise InvalidTypeError(f"a table must be a path or a data frame, not a {type(source).__name__}")
    name = os.fspath(source)
    with files.access("read", source), open(source, "rb", opener=_without_waiting) as file:
        require(stat.S_ISREG(os.fstat(file.fileno()).st_mode), f"{name} is not a regular file; save the table as one")
    if name.lower().endswith(PARQUET):
        from tallyfly.tables.formats.parquet import ParquetTable

        return ParquetTable(source, reading)
    if name.lower().endswith(WORKBOOKS):
        from tallyfly.tables.formats.workbook import WorkbookTable

        return WorkbookTable(source, reading, expected)
    return DelimitedTable(source, reading, expected)


def _without_waiting(path: str, flags: int) -> int:
    """Opening a pipe would otherwise wait for a writer."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
