"""The marks in an xlsx or xlsm workbook, and the size of its sheets."""

import re
import zipfile
from xml.etree import ElementTree
from xml.parsers import expat

from tallyfly.tables.formats.sheet_marks.marks import Marks, blocks_of, local_name
from tallyfly.tables.formats.sheet_marks.package import related_part, required_part

_TRUE = ("1", "true")
_HIDDEN_ROW = re.compile(rb'row (?:r="([0-9]+)")?[^<>]*hidden=.[1t]')
_FORMULA = rb"f>"
_FORMULA_WITH_NO_RESULT = rb"f>\s*<(?:/|(?:\w+:)?v\s*(?:/>|></))"
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})([0-9]{1,9})"[^<>]*(?<!/)><(?!/)')
_SHEET_PART = re.compile(r"xl/worksheets/[^/]*\.xml")


def marks_of(archive: zipfile.ZipFile, sheet: str) -> Marks:
    relations = {}
    is_stale = False
    for element in ElementTree.fromstring(archive.read(required_part(archive, "xl/workbook.xml"))).iter():
        attributes = {local_name(name): value for name, value in element.items()}
        if local_name(element.tag) == "sheet":
            relations[attributes["name"]] = attributes["id"]
        elif local_name(element.tag) == "calcPr":
            is_stale = attributes.get("fullCalcOnLoad") in _TRUE
    part = related_part(archive, "workbook.xml", relations[sheet])
    doubtful_formula = _FORMULA if is_stale else _FORMULA_WITH_NO_RESULT
    hidden: set[bytes] = set()
    for block in blocks_of(archive, part):
        hidden.update(_HIDDEN_ROW.findall(block))
        is_row_unnumbered = b"" in hidden
        if is_row_unnumbered or re.search(doubtful_formula, block):
            return _parsed_marks(archive, part, is_stale)
    return Marks(hidden_rows=[range(number - 1, number) for number in sorted(map(int, hidden))])


def _parsed_marks(archive: zipfile.ZipFile, part: str, is_stale: bool) -> Marks:
    scan = _Scan(is_stale)
    with archive.open(part) as xml:
        scan.parser.ParseFile(xml)
    return scan.marks


class _Scan:
    """A writer that cannot calculate leaves the result out, or puts 0 and asks that the workbook be calculated."""

    def __init__(self, is_stale: bool) -> None:
        self.marks = Marks()
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start
        self._is_stale = is_stale
        self._row = -1
        self._cell: dict[str, str] = {}
        self._reference = ""  # of the last cell in the row that states its place
        self._n_cells_after = 0
        self._result: list[str] | None = None

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        if name == "c":
            self._cell = attributes
            self._reference = attributes.get("r", self._reference)
            self._n_cells_after = 0 if "r" in attributes else self._n_cells_after + 1
        elif name == "row":
            self._row = int(attributes.get("r", self._row + 2)) - 1
            self._reference = ""
            self._n_cells_after = 0
            if attributes.get("hidden") in _TRUE:
                self.marks.hidden_rows.append(range(self._row, self._row + 1))
        elif name == "f":
            self._result = None
            self.parser.EndElementHandler = self._end_in_formula_cell
        elif name in ("v", "is") and self.parser.EndElementHandler:
            self._result = []
            self.parser.CharacterDataHandler = self._result.append

    def _end_in_formula_cell(self, name: str) -> None:
        if name.rpartition(":")[2] != "c":
            return
        self.parser.EndElementHandler = None
        self.parser.CharacterDataHandler = None
        if not self._is_calculated():
            column = _column_number(self._reference.rstrip("0123456789").encode()) + self._n_cells_after - 1
            self.marks.uncalculated.append((self._row, column))

    def _is_calculated(self) -> bool:
        if self._result is None:
            return False
        result = "".join(self._result).strip()
        if not result:
            return self._cell.get("t") in ("str", "inlineStr")  # an empty text is a result
        return not (self._is_stale and result == "0")


def sheet_sizes(archive: zipfile.ZipFile) -> list[tuple[int, int]]:
    """The rows and columns of each sheet, from A1 to its last value."""
    sizes = []
    for part in filter(_SHEET_PART.fullmatch, archive.namelist()):
        height = width = 0
        for block in blocks_of(archive, part):
            if cells := _FILLED_CELL.findall(block):
                width = max(width, *map(_column_number, {letters for letters, _ in cells}))
                height = max(height, int(cells[-1][1]))
        sizes.append((height, width))
    return sizes


def _column_number(letters: bytes) -> int:
    """From 1, for A."""
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
