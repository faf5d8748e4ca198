"""Opening a workbook safely, whichever of the formats it really has, and choosing its sheet."""

import io
import shutil
import struct
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

import python_calamine as calamine

from tallyfly.base.matching import Matcher, listed
from tallyfly.errors import InvalidFileError, InvalidValueError, require
from tallyfly.tables.formats.frames import text_of
from tallyfly.tables.formats.header import HEAD_ROWS, most_names_found
from tallyfly.tables.formats.sheet_marks import compound, ods, xls, xlsb, xlsx
from tallyfly.tables.formats.sheet_marks.marks import Marks
from tallyfly.tables.formats.sheet_marks.package import part_named
from tallyfly.tables.formats.table_file import ZIP_FAULTS, TableFile, refuse_unsafe

MAX_CELLS = 2**25
_FAULTS = (calamine.CalamineError, *ZIP_FAULTS, ElementTree.ParseError, expat.ExpatError, struct.error)


class Sheet(NamedTuple):
    title: str
    head: list[list[str]]  # the first rows, as text
    rows: list[list[Any]]
    marks: Marks


def read_sheet(file: TableFile, asked: str | int | None, expected: Sequence[str]) -> Sheet:
    """The sheet asked for, or else the only one that could be the table."""
    with _blame(file.name), file.seekable() as stream:
        container = _container(stream, file.name)
        is_ods = isinstance(container, zipfile.ZipFile) and "content.xml" in container.namelist()
        with _book(stream, container) as book:

            def sheet_named(name: str) -> Any:
                return book.get_sheet_by_name(name, load_merged_cells=not is_ods)

            if asked is None:
                sheet = _likeliest([sheet_named(name) for name in _worksheets(book)], book, expected, file.name)
            else:
                sheet = sheet_named(_name_of(asked, book.sheet_names, file.name))
            names = book.sheet_names
        if isinstance(container, compound.CompoundFile):
            marks = xls.marks_of(container, names.index(sheet.name))
        elif is_ods:
            marks = ods.marks_of(container, sheet.name, sheet.end or (0, 0))
        elif part_named(container, "xl/workbook.xml"):
            marks = xlsx.marks_of(container, sheet.name)
        else:
            marks = xlsb.marks_of(container, sheet.name)
        if not is_ods:
            marks.merges = sheet.merged_cell_ranges
        title = file.name if len(names) == 1 else f"{file.name}, sheet {sheet.name!r}"
        return Sheet(title, _head(sheet), sheet.to_python(False, preserve_errors=True, empty_as_none=True), marks)


@contextmanager
def _blame(name: str) -> Iterator[None]:
    try:
        yield
    except InvalidValueError:
        raise
    except calamine.PasswordError:
        raise InvalidFileError(f"{name} is protected by a password; save a copy without one") from None
    except (*_FAULTS, LookupError, ValueError) as error:
        raise InvalidFileError(f"{name} is not a sound workbook: {error}") from None


def _container(stream: IO[bytes], name: str) -> zipfile.ZipFile | compound.CompoundFile:
    is_compound = stream.read(len(compound.SIGNATURE)) == compound.SIGNATURE
    stream.seek(0)
    if is_compound:
        file = compound.CompoundFile(stream.read())
        if xls.is_encrypted(file):
            raise calamine.PasswordError
        return file
    archive = zipfile.ZipFile(stream)
    refuse_unsafe(archive.infolist(), name, "save it as CSV")
    if "content.xml" in archive.namelist() and b"encryption-data" in archive.read("META-INF/manifest.xml"):
        raise calamine.PasswordError
    for height, width in xlsx.sheet_sizes(archive):
        # A sheet is allocated as a rectangle, so one stray cell far away would take all memory.
        require(
            height * width <= MAX_CELLS,
            f"{name} has a sheet of {height:,} rows × {width:,} columns, past the limit of {MAX_CELLS:,} cells; "
            "delete any stray cell far from the table, or save it as CSV",
        )
    return archive


def _book(stream: IO[bytes], container: zipfile.ZipFile | compound.CompoundFile) -> Any:
    stream.seek(0)
    try:
        return calamine.CalamineWorkbook.from_filelike(stream)
    except calamine.CalamineError:
        if not isinstance(container, zipfile.ZipFile):
            raise
    # A zip describes each part twice, and calamine refuses any difference. Some writers' two times are a tick apart.
    return calamine.CalamineWorkbook.from_filelike(_repacked(container))


def _repacked(archive: zipfile.ZipFile) -> io.BytesIO:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
        for name in dict.fromkeys(archive.namelist()):
            with archive.open(name) as source, copy.open(name, "w") as target:
                shutil.copyfileobj(source, target)
    packed.seek(0)
    return packed


def _head(sheet: Any) -> list[list[str]]:
    return [list(map(_heading, row)) for row in sheet.to_python(skip_empty_area=False, nrows=HEAD_ROWS)]


def _heading(value: Any) -> str:
    text = text_of(value) or ""
    return text.removesuffix("e0") if isinstance(value, float) else text


def _name_of(asked: str | int, names: Sequence[str], title: str) -> str:
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    found = Matcher((name, name) for name in names).find(str(asked)) or by_number.get(str(asked))
    if found is None:
        raise InvalidValueError(f"{title} has no sheet {asked!r}; `sheet=` takes one of {listed(names, 12)}")
    return found


def _worksheets(book: Any) -> list[str]:
    return [entry.name for entry in book.sheets_metadata if entry.typ == calamine.SheetTypeEnum.WorkSheet]


def _likeliest(sheets: Sequence[Any], book: Any, expected: Sequence[str], title: str) -> Any:
    shown = {entry.name for entry in book.sheets_metadata if entry.visible == calamine.SheetVisibleEnum.Visible}

    def merit(sheet: Any) -> tuple[int, bool, bool]:
        n_names = most_names_found(_head(sheet), expected)
        return n_names, sheet.name in shown, sheet.width > 1 and sheet.height > 1

    merits = {sheet: merit(sheet) for sheet in sheets if sheet.height}
    require(merits, f"{title} is empty")
    best = [sheet for sheet in merits if merits[sheet] == max(merits.values())]
    if len(best) > 1:
        names = listed(sheet.name for sheet in best)
        raise InvalidValueError(f"{title} has several tables ({names}); choose with `sheet=`")
    return best[0]
