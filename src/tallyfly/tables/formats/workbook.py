"""One sheet of a workbook. A sheet holds a million rows at most, and is loaded whole."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from python_calamine import CellError, CellErrorType

from tallyfly.base.matching import listed
from tallyfly.base.threads import spans
from tallyfly.errors import InvalidValueError, TallyflyWarning
from tallyfly.tables.formats.extra_headings import count_extra_headings
from tallyfly.tables.formats.frames import array_of, as_text
from tallyfly.tables.formats.header import find_header
from tallyfly.tables.formats.options import Reading
from tallyfly.tables.formats.sheet_marks.marks import Marks, Place
from tallyfly.tables.formats.table import PIECE_FIELDS, Grid, RawPiece
from tallyfly.tables.formats.table_file import TableFile
from tallyfly.tables.formats.workbook_file import read_sheet

_USUAL_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")


class WorkbookTable(Grid):
    def __init__(self, file: TableFile, reading: Reading, expected: Sequence[str]) -> None:
        sheet = read_sheet(file, reading.sheet, expected)
        header = find_header(sheet.head, expected, sheet.title)
        super().__init__(sheet.title, sheet.head[header], reading)
        self._rows = sheet.rows
        self._head = sheet.head
        self._first = header + 1  # the row under the header
        self._uncalculated = [(row, column) for row, column in sheet.marks.uncalculated if row >= self._first]
        for row, column in sheet.marks.uncalculated:
            if row == header:
                raise InvalidValueError(_never_calculated(f"{self.place(row + 1)}, column {column + 1}"))
        self._apply(sheet.marks)
        self._note_hidden(sheet.marks.hidden_rows)

    def _apply(self, marks: Marks) -> None:
        mended: dict[Place, Any] = {at: CellError(CellErrorType.Other, text) for at, text in marks.errors.items()}
        mended.update(dict.fromkeys(self._uncalculated))
        for (row, column), value in mended.items():
            if row < len(self._rows) and column < len(self.names):
                self._rows[row][column] = value
        for (top, left), (bottom, _) in marks.merges:
            if top >= self._first and left < len(self.names):  # a value merged down several rows is in each of them
                for below in self._rows[top + 1 : bottom + 1]:
                    below[left] = self._rows[top][left]

    def _note_hidden(self, hidden: Sequence[range]) -> None:
        """A filter is a way of looking at a table, and is often left on. Excel's own CSV has the hidden rows too."""
        rows = (row for span in hidden for row in range(max(span.start, self._first), min(span.stop, len(self._rows))))
        numbers = [row + 1 for row in rows if any(value is not None for value in self._rows[row])]
        if numbers:
            message = (
                f"{self.title}: {len(numbers):,} hidden or filtered-out row(s) are read like the rest "
                f"({listed(numbers, 4)}); delete any that should not count"
            )
            warnings.warn(message, TallyflyWarning, stacklevel=2)

    def _raw_pieces(self, wanted: Sequence[int]) -> Iterator[RawPiece]:
        in_use = set(wanted)
        for row, column in self._uncalculated:
            if column in in_use:
                self.policy.refuse(_never_calculated(f"{self.place(row + 1)}, column {self.names[column]!r}"))
        return super()._raw_pieces(wanted)

    def _grid_pieces(self) -> Iterator[RawPiece]:
        first = self._first + count_extra_headings(self, self._head, self._first - 1)
        body = self._rows[first:]
        # A column has a type only while no cell is of another, so without `infer`, each cell is read by itself.
        as_array = array_of if self.reading.infer else as_text
        for rows in spans(len(body), max(256, PIECE_FIELDS // len(self.names))):
            arrays = [as_array(_with_error_texts(column)) for column in zip(*body[rows], strict=True)]
            yield RawPiece(arrays, first + 1 + np.arange(rows.start, rows.stop), rows.stop / len(body))


def _with_error_texts(column: Sequence[Any]) -> list[Any]:
    if CellError not in set(map(type, column)):
        return list(column)
    return [_text_of_error(value) if isinstance(value, CellError) else value for value in column]


def _text_of_error(error: CellError) -> str:
    """New kinds keep being added, and LibreOffice saves them in its user's language."""
    return error.value if error.value in _USUAL_ERRORS else "#VALUE!"


def _never_calculated(place: str) -> str:
    return (
        f"{place} has a formula that was never calculated; open and save the workbook in a spreadsheet program "
        "(in LibreOffice, press Ctrl+Shift+F9 before saving)"
    )
