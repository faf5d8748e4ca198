"""One sheet of a workbook. A sheet holds a million rows at most, and is loaded whole."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import python_calamine as calamine

from tallyfly.base import files
from tallyfly.base.matching import Matcher, listed
from tallyfly.base.threads import spans
from tallyfly.errors import InvalidFileError, InvalidValueError, require, require_at_most
from tallyfly.tables.formats.frames import array_of, as_text, text_of
from tallyfly.tables.formats.header import HEAD_ROWS, find_header, names_found
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.table import PIECE_FIELDS, Grid, RawPiece

MAX_CELLS = 2**25
MAX_EXPANDED_BYTES = 2**31
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})([0-9]{1,9})"[^<>]*(?<!/)><(?!/)')


class WorkbookTable(Grid):
    def __init__(self, path: files.Path, reading: Reading, expected: Sequence[str]) -> None:
        name = os.fspath(path)
        with _blame(name), files.access("read", path):
            _refuse_oversized(name)
            with calamine.CalamineWorkbook.from_path(name) as book:
                sheet = _choose_sheet(book, name, reading.sheet, expected)
                title = name if len(book.sheet_names) == 1 else f"{name}, sheet {sheet.name!r}"
                head = _head(sheet)
                self._rows: list[Any] = sheet.to_python(False, preserve_errors=True, empty_as_none=True)
        self._header = find_header(head, expected, title)
        for (top, left), (bottom, _) in sheet.merged_cell_ranges if _has_merges(name) else ():
            if top > self._header and left < len(head[0]):  # a value merged down several rows is in each of them
                for row in self._rows[top + 1 : bottom + 1]:
                    row[left] = self._rows[top][left]
        super().__init__(title, head[self._header], reading)

    def _grid_pieces(self) -> Iterator[RawPiece]:
        body = self._rows[self._header + 1 :]
        for rows in spans(len(body), max(256, PIECE_FIELDS // len(self.names))):
            # A column has a type only while no cell is of another, so without `infer`, each cell is read by itself.
            arrays = [(array_of if self.reading.infer else as_text)(list(c)) for c in zip(*body[rows], strict=True)]
            yield RawPiece(arrays, self._header + 2 + np.arange(rows.start, rows.stop), rows.stop / len(body))


def _has_merges(name: str) -> bool:
    """Whether calamine can tell which cells are merged."""
    return not name.lower().endswith(".ods")


@contextmanager
def _blame(name: str) -> Iterator[None]:
    try:
        yield
    except calamine.PasswordError:
        raise InvalidFileError(f"{name} is protected by a password; save a copy without one") from None
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InvalidFileError(f"{name} is not a sound workbook: {error}") from None


def _refuse_oversized(name: str) -> None:
    """A sheet is allocated as a rectangle, so one stray cell far away would take all memory."""
    if not zipfile.is_zipfile(name):
        return
    with zipfile.ZipFile(name) as archive:
        require_at_most(sum(part.file_size for part in archive.infolist()), MAX_EXPANDED_BYTES, f"{name}, unpacked,")
        for part in filter(re.compile(r"xl/worksheets/[^/]*\.xml").fullmatch, archive.namelist()):
            width, height, tail = 0, 0, b""
            with archive.open(part) as xml:
                while block := xml.read(2**22):
                    if fields := _FILLED_CELL.findall(tail + block):
                        width = max(width, *map(_column_number, {letters for letters, _ in fields}))
                        height = max(height, int(fields[-1][1]))
                    tail = block[-256:]
            require(
                width * height <= MAX_CELLS,
                f"{name} has a sheet of {height:,} rows × {width:,} columns, past the limit of {MAX_CELLS:,} cells; "
                "delete any stray cell far from the table, or save it as CSV",
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _head(sheet: Any) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=HEAD_ROWS)
    return [[(text_of(field) or "").removesuffix("e0" * isinstance(field, float)) for field in row] for row in rows]


def _choose_sheet(book: Any, name: str, asked: str | int | None, expected: Sequence[str]) -> Any:
    """The sheet asked for, or else the only one that could be the table."""
    names, sheet_named = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=_has_merges(name))
    if asked is not None:
        found = Matcher((title, title) for title in names).find(str(asked))
        found = found or {str(number): title for number, title in enumerate(names, 1)}.get(str(asked))
        require(found, f"{name} has no sheet {asked!r}; --sheet takes one of {listed(names, 12)}")
        return sheet_named(found)
    merits = {}
    for entry in book.sheets_metadata:
        if entry.typ == calamine.SheetTypeEnum.WorkSheet and (sheet := sheet_named(entry.name)).height:
            n_names = max((names_found(row, expected) for row in _head(sheet)), default=0)
            is_shown = entry.visible == calamine.SheetVisibleEnum.Visible
            merits[sheet] = n_names, is_shown, sheet.width > 1 and sheet.height > 1
    require(merits, f"{name} is empty")
    best = [sheet for sheet, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        raise InvalidValueError(f"{name} has several tables ({listed(s.name for s in best)}); choose with --sheet")
    return best[0]
