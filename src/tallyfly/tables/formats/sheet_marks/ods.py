"""The marks in an OpenDocument workbook, whose rows and cells state how often they repeat, and not where they are."""

import re
import zipfile
from itertools import product
from xml.parsers import expat

from tallyfly.tables.formats.sheet_marks.marks import Marks, Place, blocks_of

_SIGNS = (rb'rows-spanned="(?!1")', rb'visibility="[cf]', rb':display="false"', rb"table:formula=")
_CELLS = ("table:table-cell", "table:covered-table-cell")
_ERROR = re.compile(r"#[A-Z][A-Z/0.!?]+|Err:\d+")


def marks_of(archive: zipfile.ZipFile, sheet: str, last: Place) -> Marks:
    """`last` is the sheet's last cell with a value: the empty rows and cells after it repeat up to a million times."""
    scan = _Scan(sheet, last)
    if any(re.search(sign, block) for block in blocks_of(archive, "content.xml") for sign in _SIGNS):
        with archive.open("content.xml") as xml:
            scan.parser.ParseFile(xml)
    return scan.marks


class _Scan:
    def __init__(self, sheet: str, last: Place) -> None:
        self.marks = Marks()
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self._sheet = sheet
        self._last = last
        self._is_in_sheet = False
        self._groups_closed: list[bool] = []
        self._rows = range(0)
        self._columns = range(0)
        self._formula: dict[str, str] | None = None  # the attributes of the cell that is open, if it has a formula
        self._shown: list[str] | None = None  # that cell's text

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if name == "table:table":
            self._is_in_sheet = attributes.get("table:name") == self._sheet
        elif not self._is_in_sheet:
            return
        elif name in _CELLS:
            self._start_cell(attributes)
        elif name == "table:table-row":
            self._rows = _following(self._rows, attributes.get("table:number-rows-repeated"))
            self._columns = range(0)
            if attributes.get("table:visibility", "visible") != "visible" or any(self._groups_closed):
                self.marks.hidden_rows.append(self._rows)
        elif name == "table:table-row-group":
            self._groups_closed.append(attributes.get("table:display") == "false")
        elif name == "text:p" and self._formula:
            self._shown = []
            self.parser.CharacterDataHandler = self._shown.append

    def _start_cell(self, attributes: dict[str, str]) -> None:
        self._columns = _following(self._columns, attributes.get("table:number-columns-repeated"))
        if "table:formula" in attributes:
            self._formula = attributes
            self._shown = None
        height = int(attributes.get("table:number-rows-spanned", 1))
        if height > 1:
            self.marks.merges += [((row, column), (row + height - 1, column)) for row, column in self._places()]

    def _end(self, name: str) -> None:
        if self._formula and name in _CELLS:
            self._end_formula(self._formula)
            self._formula = None
            self.parser.CharacterDataHandler = None
        elif name == "table:table-row-group" and self._is_in_sheet:
            self._groups_closed.pop()

    def _end_formula(self, attributes: dict[str, str]) -> None:
        shown = "".join(self._shown or ())
        if self._shown is None and "office:value-type" not in attributes:
            self.marks.uncalculated += self._places()
        elif attributes.get("office:value") == "0" and _ERROR.fullmatch(shown):
            self.marks.errors.update(dict.fromkeys(self._places(), shown))

    def _places(self) -> list[Place]:
        last_row, last_column = self._last
        rows = range(self._rows.start, min(self._rows.stop, max(last_row, self._rows.start) + 1))
        columns = range(self._columns.start, min(self._columns.stop, last_column + 1))
        return list(product(rows, columns))


def _following(previous: range, repeats: str | None) -> range:
    return range(previous.stop, previous.stop + int(repeats or 1))
