"""What a file really is, by its first bytes. Exports are often named for the program that is to open them."""

import re
import zipfile
from contextlib import suppress
from typing import NamedTuple

from tallyfly.errors import InvalidFileError
from tallyfly.tables.formats import suffixes
from tallyfly.tables.formats.sheet_marks.package import part_named
from tallyfly.tables.formats.table_file import ZIP_FAULTS, TableFile

_RESAVE = "open it in a spreadsheet program, and save it as .xlsx or CSV"
_EXPORT = "export the table as CSV"
_UNPACK = "unpack it first"
_BLANK = rb"(?:\xef\xbb\xbf)?\s*"
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x19]")
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_NOT_TEXT = (*suffixes.PARQUET, *suffixes.WORKBOOKS, *suffixes.STATISTICAL, *suffixes.ZIP, ".gz")


class _Kind(NamedTuple):
    words: str
    suffixes: tuple[str, ...]  # under which it is read
    remedy: str


def _readable(words: str, endings: tuple[str, ...], usual: str | None = None) -> _Kind:
    return _Kind(words, endings, f"rename it to end in {usual or endings[0]}")


_ZIP = _readable("a zip", suffixes.ZIP)
_ZIPPED_KINDS = {
    "xl/workbook.xml": _readable("an Excel workbook", suffixes.WORKBOOKS, ".xlsx"),
    "xl/workbook.bin": _readable("an Excel workbook", suffixes.WORKBOOKS, ".xlsb"),
    "mimetype": _readable("an OpenDocument file", suffixes.WORKBOOKS, ".ods"),
    "word/document.xml": _Kind("a Word document", (), _EXPORT),
    "Index/Document.iwa": _Kind("an Apple Numbers or Pages file", (), _EXPORT),
}
_SIGNATURES = {
    rb"PK(\x03\x04|\x05\x06)": _ZIP,
    rb"PAR1[\x00-\x08\x15]": _readable("a Parquet file", suffixes.PARQUET),
    rb"\xd0\xcf\x11\xe0": _readable("an Excel workbook or another Office file", suffixes.WORKBOOKS, ".xls"),
    rb"\x1f\x8b": _Kind("compressed with gzip", (".gz",), "unpack it or, if it holds text, rename it to end in .gz"),
    rb"\$FL[23]@": _readable("an SPSS file", (".sav", ".zsav")),
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00": _readable("a Stata file", suffixes.STATA),
    rb"\x00{12}\xc2\xea\x81\x60": _readable("a SAS file", (".sas7bdat",)),
    rb"HEADER RECORD\*{7}LIB": _readable("a SAS transport file", (".xpt",)),
    rb"(\*\*COMPRESSED\*\* ){2}": _Kind("a SAS CPORT file", (), "restore it in SAS with PROC CIMPORT"),
    _BLANK + rb"(?i:<(!doctype html|html|head|meta|body|table|style|div)[\s>])": _Kind(
        "a web page (HTML)", (), _RESAVE
    ),
    _BLANK + rb"MIME-Version:": _Kind("a web page (MHTML)", (), _RESAVE),
    _BLANK + rb"<(\?xml|Workbook)\s": _Kind("XML", (), _RESAVE),
    _BLANK + rb'(\[\s*)?\{\s*"[^"]*"\s*:': _Kind("JSON", (), _EXPORT),
    rb"%PDF-": _Kind("a PDF document", (), _EXPORT),
    rb"\{\\rtf": _Kind("an RTF document", (), _EXPORT),
    rb"SQLite format 3\x00": _Kind("an SQLite database", (), _EXPORT),
    rb"\x00\x01\x00\x00Standard (Jet|ACE)": _Kind("an Access database", (), _EXPORT),
    rb"ARROW1\x00": _Kind("an Arrow (Feather) file", (), "save the table as Parquet"),
    rb"\x89HDF": _Kind("an HDF5 file", (), _EXPORT),
    rb"\x93NUMPY": _Kind("a NumPy array", (), _EXPORT),
    rb"BZh[1-9]1AY&SY": _Kind("compressed with bzip2", (), _UNPACK),
    rb"\xfd7zXZ": _Kind("compressed with xz", (), _UNPACK),
    rb"\x28\xb5\x2f\xfd": _Kind("compressed with Zstandard", (), _UNPACK),
    rb"7z\xbc\xaf": _Kind("a 7-Zip archive", (), _UNPACK),
    rb"Rar!\x1a": _Kind("a RAR archive", (), _UNPACK),
}


def refuse_misnamed(file: TableFile) -> None:
    """Refuses a file that is plainly not what its name says. What is in doubt is left to its reader."""
    with file.streamed() as stream:
        start = stream.read(1024)
    if not start:
        raise InvalidFileError(f"{file.name} is empty")
    if start.startswith(_UTF16_MARKS):
        start = start.decode("utf-16", "ignore").encode()
    kind = next((kind for signature, kind in _SIGNATURES.items() if re.match(signature, start)), None)
    if kind is _ZIP:
        kind = _kind_of_zip(file)
    if kind and not file.is_named(kind.suffixes):
        raise InvalidFileError(f"{file.name} is really {kind.words}; {kind.remedy}")
    is_text = kind is None and not _BINARY.search(start)
    if is_text and file.is_named(_NOT_TEXT) and not file.is_named(".por"):  # SPSS's portable files are text
        raise InvalidFileError(f"{file.name} is really plain text, such as CSV or TSV; rename it to end in .csv")


def _kind_of_zip(file: TableFile) -> _Kind | None:
    with file.seekable() as stream, suppress(*ZIP_FAULTS, UnicodeError), zipfile.ZipFile(stream) as archive:
        return next((kind for part, kind in _ZIPPED_KINDS.items() if part_named(archive, part)), _ZIP)
    return None if file.is_named(_NOT_TEXT) else _ZIP  # a damaged one
