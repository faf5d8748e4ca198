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
from tallyfly.tables.formats.signatures import refuse_misnamed
from tallyfly.tables.formats.statistical import StatisticalTable
from tallyfly.tables.formats.suffixes import PARQUET, STATISTICAL, TEXT, WORKBOOKS, ZIP
from tallyfly.tables.formats.table import Table
from tallyfly.tables.formats.table_file import TableFile, ZippedFile

_UNZIPPED = (*TEXT, *PARQUET, *WORKBOOKS, *STATISTICAL)
TABLE_SUFFIXES = (*_UNZIPPED, *ZIP)


def open_table(source: Any, reading: Reading, expected: Sequence[str] = ()) -> Table:
    """A path, read by its extension, or a data frame. `expected` names help to find the sheet and the header."""
    if is_frame(source):
        return MemoryTable.of_frame(source, reading)
    if not isinstance(source, str | os.PathLike):
        raise InvalidTypeError(f"a table must be a path or a data frame, not a {type(source).__name__}")
    file = _table_file(source)
    if file.is_named(PARQUET):
        from tallyfly.tables.formats.parquet import ParquetTable

        return ParquetTable(file, reading)
    if file.is_named(WORKBOOKS):
        from tallyfly.tables.formats.workbook import WorkbookTable

        return WorkbookTable(file, reading, expected)
    if file.is_named(STATISTICAL):
        return StatisticalTable(file, reading)
    return DelimitedTable(file, reading, expected)


def _table_file(path: files.Path) -> TableFile:
    file = TableFile(path)
    with files.access("read", path), open(path, "rb", opener=_without_waiting) as opened:
        is_regular = stat.S_ISREG(os.fstat(opened.fileno()).st_mode)
    require(is_regular, f"{file.name} is not a regular file; save the table as one")
    refuse_misnamed(file)
    if file.is_named(ZIP):
        file = ZippedFile(path, _UNZIPPED)
        refuse_misnamed(file)
    return file


def _without_waiting(path: str, flags: int) -> int:
    """Opening a pipe would otherwise wait for a writer."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
